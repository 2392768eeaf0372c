"""The station's network thread: authenticates peers, handles requests and applies revocations."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import zmq

from thermart.errors import ThermartError
from thermart.wire import auth
from thermart.wire.address import Address
from thermart.wire.file_service import FileService
from thermart.wire.protocol import (
    VERSION,
    FetchRequest,
    FilesRequest,
    ListRequest,
    Part,
    Reply,
    Request,
    SnapshotRequest,
    StopRequest,
    decode_message,
)
from thermart.wire.sockets import ServerSockets, Socket

_POLL_TIMEOUT_S = 0.1
_KEY_RELOAD_INTERVAL_S = 0.25
_MAX_REQUESTS_PER_S = 500
_IDLE_BEFORE_CLOSE_S = 1.0
_LINGER_S = 1.0
_MAX_PENDING_REQUESTS = 128
_MAX_PENDING_PER_PEER = 2

log = logging.getLogger(__name__)


class WireServer:
    """Owns the sockets and their thread, which calls `on_tick`. `send_message` is thread-safe."""

    def __init__(
        self,
        address: Address,
        key_directory: Path | None,
        request_handler: RequestHandler,
        on_tick: Callable[[], None],
    ) -> None:
        self._key_directory, self._request_handler, self._on_tick = (
            key_directory,
            request_handler,
            on_tick,
        )
        self._key_pair = auth.read_station_key_pair(key_directory) if key_directory else None
        self._authorized_keys = self._read_keys()
        self._sockets: ServerSockets | None = ServerSockets.bind(address, self._key_pair)
        self.address = self._sockets.address
        self._send_lock = threading.Lock()
        self._close_deadline_s: float | None = None
        self._thread = threading.Thread(target=self._serve_until_closed, name="wire", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def send_message(self, parts: list[Part]) -> None:
        """Queue a message for every subscriber whose queue is not full."""
        with self._send_lock:
            if self._sockets:
                self._sockets.messages.send_multipart(parts, copy=False)

    def close(self, *, deadline_s: float) -> None:
        """Close once all peers have disconnected, or at the monotonic time `deadline_s`."""
        self._request_handler.last_file_request_s = time.monotonic()
        self._close_deadline_s = deadline_s
        self._thread.join(max(deadline_s - time.monotonic(), 0) + _LINGER_S + 10)

    def _serve_until_closed(self) -> None:
        keys_due_s = 0.0
        while not self._is_ready_to_close():
            try:
                if time.monotonic() >= keys_due_s:
                    keys_due_s = time.monotonic() + _KEY_RELOAD_INTERVAL_S
                    self._reload_keys()
                self._on_tick()
                self._poll_sockets(self._sockets or self._reopen_sockets())
            except Exception as error:
                # Fail closed: the inspection continues, and no peer stays unauthenticated.
                is_expected = isinstance(error, ThermartError)
                log.error("reopening the network ports: %s", error, exc_info=not is_expected)
                self._close_sockets()
                time.sleep(1)
        self._close_sockets(linger_s=_LINGER_S)

    def _is_ready_to_close(self) -> bool:
        connection_count = self._sockets.get_connection_count() if self._sockets else 0
        if self._close_deadline_s is None:
            return False
        is_idle = (
            not connection_count
            and time.monotonic() >= self._request_handler.last_file_request_s + _IDLE_BEFORE_CLOSE_S
        )
        return is_idle or time.monotonic() >= self._close_deadline_s

    def _poll_sockets(self, sockets: ServerSockets) -> None:
        poller = zmq.Poller()
        for source in (sockets.handshakes, sockets.requests, self._request_handler.fileno()):
            poller.register(source, zmq.POLLIN)
        ready = dict(poller.poll(int(_POLL_TIMEOUT_S * 1000)))
        if sockets.handshakes in ready:
            self._reload_keys()
            if self._sockets is not sockets:
                return
            sockets.authenticate_peer(self._authorized_keys)
        if sockets.requests in ready:
            self._request_handler.receive_request(sockets.requests)
        self._request_handler.send_ready_replies(sockets.requests)
        # A flood of requests or handshakes must not starve the control loop or the frame writer.
        time.sleep(1 / _MAX_REQUESTS_PER_S)

    def _read_keys(self) -> set[bytes]:
        if not (self._key_directory and self._key_pair):
            return set()
        return {self._key_pair.public, *auth.read_authorized_keys(self._key_directory).values()}

    def _reload_keys(self) -> None:
        previous_keys, self._authorized_keys = self._authorized_keys, self._read_keys()
        if previous_keys - self._authorized_keys:
            # ZeroMQ checks a key only at the handshake, and cannot drop one peer. Dropping all
            # forces new handshakes; peers that are still authorized catch up from a snapshot.
            log.info("a key was revoked; subscribers must connect again")
            self._close_sockets()

    def _reopen_sockets(self) -> ServerSockets:
        self._sockets = ServerSockets(self.address, self._key_pair)
        return self._sockets

    def _close_sockets(self, *, linger_s: float = 0) -> None:
        with self._send_lock:
            sockets, self._sockets = self._sockets, None
        if sockets:
            self._request_handler.cancel_pending_requests()
            sockets.close(linger_s=linger_s)


def encode_reply(*payload: Part, **fields: Any) -> list[Part]:
    return [msgspec.json.encode(Reply(version=VERSION, **fields)), *payload]


class RequestHandler:
    """Handles requests on the thread that owns the request socket, and file requests on a worker.

    `last_file_request_s` is the monotonic time of the last `list`, `files` or `fetch` request.
    """

    def __init__(
        self,
        file_service: FileService,
        on_stop: Callable[[], object],
        on_snapshot: Callable[[SnapshotRequest], list[Part]],
    ) -> None:
        self._file_service, self._on_stop, self._on_snapshot = file_service, on_stop, on_snapshot
        self.last_file_request_s = 0.0
        self._executor = ThreadPoolExecutor(1, "wire-files")
        self._pending_routes: dict[Future[list[Part]], list[bytes]] = {}
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_reader.setblocking(False)
        self._wakeup_writer.setblocking(False)

    def fileno(self) -> int:
        """Return a descriptor that is readable when `send_ready_replies` has a reply to send."""
        return self._wakeup_reader.fileno()

    def receive_request(self, router: Socket) -> None:
        """Receive one request, and reply to it or submit it to the worker thread."""
        route, data = [router.recv()], router.recv()
        if not data and router.get(zmq.RCVMORE):  # A REQ socket puts an empty part first.
            route, data = [*route, data], router.recv()
        try:
            if router.get(zmq.RCVMORE):
                while router.get(zmq.RCVMORE):
                    router.recv()
                raise ThermartError("the request has several parts; expected one JSON object")
            match request := decode_message(data, Request):
                case StopRequest():
                    self._on_stop()
                    reply = encode_reply()
                case SnapshotRequest():
                    reply = self._on_snapshot(request)
                case _:
                    self._submit_file_request(request, route)
                    return
        except ThermartError as error:
            reply = encode_reply(error=str(error))
        router.send_multipart([*route, *reply], copy=False)

    def send_ready_replies(self, router: Socket) -> None:
        with suppress(BlockingIOError):
            self._wakeup_reader.recv(4096)
        for future in [future for future in self._pending_routes if future.done()]:
            router.send_multipart([*self._pending_routes.pop(future), *future.result()], copy=False)

    def cancel_pending_requests(self) -> None:
        """Cancel the pending requests, whose connections have been closed."""
        while self._pending_routes:
            self._pending_routes.popitem()[0].cancel()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
        self._wakeup_reader.close()
        self._wakeup_writer.close()

    def _submit_file_request(
        self, request: ListRequest | FilesRequest | FetchRequest, route: list[bytes]
    ) -> None:
        self.last_file_request_s = time.monotonic()
        routes = list(self._pending_routes.values())
        if len(routes) >= _MAX_PENDING_REQUESTS or routes.count(route) >= _MAX_PENDING_PER_PEER:
            raise ThermartError(
                f"the station is busy with {len(routes)} requests; retry after its last reply"
            )
        future = self._executor.submit(self._handle_file_request, request)
        self._pending_routes[future] = route
        future.add_done_callback(self._wake_poller)

    def _wake_poller(self, _future: object) -> None:
        with suppress(BlockingIOError):
            self._wakeup_writer.send(b".")

    def _handle_file_request(
        self, request: ListRequest | FilesRequest | FetchRequest
    ) -> list[Part]:
        try:
            match request:
                case ListRequest():
                    return encode_reply(inspections=self._file_service.list_inspections())
                case FilesRequest():
                    return encode_reply(files=self._file_service.list_files(request.inspection))
                case FetchRequest():
                    chunk = self._file_service.read_chunk(
                        request.inspection, request.name, request.offset
                    )
                    return encode_reply(chunk, bytes=len(chunk))
        except ThermartError as error:
            return encode_reply(error=str(error))
        except OSError as error:
            return encode_reply(error=f"the station cannot read that: {error.strerror}")
