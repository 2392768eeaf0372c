"""`thermart.Client`: the Python API for a station's messages and requests."""

import threading
import time
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from thermart.domain.listing import Listing
from thermart.errors import ThermartError
from thermart.wire.address import Address
from thermart.wire.auth import load_credentials
from thermart.wire.message_buffer import ConflatingQueue
from thermart.wire.protocol import (
    CHUNK_BYTES,
    KINDS,
    FetchRequest,
    FilesRequest,
    ListRequest,
    Message,
    Packet,
    RemoteFile,
    StopRequest,
)
from thermart.wire.subscriber import Endpoint, RequestConnection, Subscriber

_FILE_REQUEST_TIMEOUT_S = 120.0
_STOP_TIMEOUT_S = 10.0
_MAX_UNREAD_RESULTS = 16
_MAX_UNREAD_BYTES = 64 << 20


class Client:
    """A subscriber: iterate over it for the station's messages.

    It starts with the newest message of each kind, retries until the station is reachable, and
    catches up after outages. A reader that falls more than two seconds behind skips frames and
    live maps, never a result. Iteration raises `ThermartError` if the station refuses the keys.
    All methods may be called from any thread.

    Parameters
    ----------
    address : str
        The station's `publish` address, such as "tcp://127.0.0.1:5556".
    key, server_key : path, optional
        Your private key file and the station's public one, for a station that has keys.
    kinds : iterable of str, optional
        The kinds of message to receive; all by default. The others are never sent.
    """

    def __init__(
        self,
        address: str,
        *,
        key: Path | str | None = None,
        server_key: Path | str | None = None,
        kinds: Iterable[str] | None = None,
    ) -> None:
        requested_kinds = (
            KINDS if kinds is None else (kinds,) if isinstance(kinds, str) else tuple(kinds)
        )
        if unknown_kinds := set(requested_kinds) - set(KINDS):
            raise ThermartError(
                f"unknown kind {min(unknown_kinds)!r} in kinds; choose from {', '.join(KINDS)}"
            )
        connect_address = Address.parse(address).connect_address
        if not connect_address.port:
            raise ThermartError(
                f"address {address!r} has port 0; `thermart status` shows the station's actual port"
            )
        self._endpoint = Endpoint(connect_address, load_credentials(key, server_key))
        self._queue = ReceiveQueue(self._endpoint, requested_kinds)
        # The thread holds no reference to the client, so garbage collection stops it too.
        self._close = weakref.finalize(self, self._queue.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Message:
        if (message := self.receive()) is None:
            raise StopIteration
        return message

    def close(self) -> None:
        """Disconnect, and end the iteration."""
        self._close()

    def receive(self, timeout_s: float | None = None) -> Message | None:
        """Return the next message, or None after `timeout_s` or once the client is closed."""
        return self._queue.get_message(timeout_s)

    @property
    def connected(self) -> bool:
        return self._queue.subscriber.connected

    @property
    def problem(self) -> str | None:
        """The connection error; None while connected, and during the first attempt."""
        return self._queue.subscriber.connection_error

    def stop(self) -> None:
        """End the heating. Raises unless the station acknowledges the request."""
        with RequestConnection(self._endpoint) as connection:
            connection.send_request(StopRequest(), timeout_s=_STOP_TIMEOUT_S)

    def inspections(self) -> list[Listing]:
        """List the station's finished inspections, oldest first."""
        with RequestConnection(self._endpoint) as connection:
            return list(
                connection.send_request(ListRequest(), timeout_s=_FILE_REQUEST_TIMEOUT_S)[
                    0
                ].inspections
            )

    def files(self, inspection: str) -> list[RemoteFile]:
        """List the files of a finished inspection, with their hashes."""
        with RequestConnection(self._endpoint) as connection:
            return list(
                connection.send_request(
                    FilesRequest(inspection), timeout_s=_FILE_REQUEST_TIMEOUT_S
                )[0].files
            )

    def read_file(self, inspection: str, file: RemoteFile, *, offset: int = 0) -> Iterator[bytes]:
        """Yield chunks of `file` from `offset`. `fetch_inspection` also verifies the hash."""
        with RequestConnection(self._endpoint) as connection:
            while offset < file.bytes:
                request = FetchRequest(inspection, file.name, offset)
                _, parts = connection.send_request(
                    request, timeout_s=_FILE_REQUEST_TIMEOUT_S, reply_bytes=CHUNK_BYTES
                )
                if not (chunk := b"".join(parts)):
                    return
                offset += len(chunk)
                yield chunk


class ReceiveQueue:
    """Buffers unread messages of `kinds`, which a `Subscriber` receives on its own thread."""

    def __init__(self, endpoint: Endpoint, kinds: tuple[str, ...]) -> None:
        self._closed, self._kinds = endpoint.closed, kinds
        self._messages = ConflatingQueue[Message](_MAX_UNREAD_BYTES)
        self._changed = threading.Condition()
        self._error: Exception | None = None
        self._result_count = 0
        self._last_result_header: object = None
        self.subscriber = Subscriber(endpoint, kinds, self._put_packet)
        self._thread = threading.Thread(
            target=self._run_subscriber, name="thermart-client", daemon=True
        )
        self._thread.start()

    def get_message(self, timeout_s: float | None) -> Message | None:
        with self._changed:
            self._changed.wait_for(lambda: self._messages or self._closed.is_set(), timeout_s)
            if self._error:
                raise self._error
            return self._messages.pop() if self._messages and not self._closed.is_set() else None

    def close(self) -> None:
        self._closed.set()
        if self._thread is not threading.current_thread():
            self._thread.join(10)

    def _run_subscriber(self) -> None:
        try:
            self.subscriber.run()
        except Exception as error:
            self._error = error
        self._closed.set()
        self.subscriber.connected = False
        with self._changed:
            self._changed.notify_all()

    def _put_packet(self, packet: Packet, snapshot: bool) -> None:
        message, topic = packet.to_message(snapshot=snapshot), packet.topic
        if message.kind not in self._kinds:
            return
        if message.kind == "result":
            # A restarted station publishes its last result again.
            if snapshot and message.header == self._last_result_header:
                return
            self._last_result_header = message.header
            self._result_count += 1
            # Distinct topics keep the queue from conflating results.
            topic += b"/%d" % (self._result_count % _MAX_UNREAD_RESULTS)
        with self._changed:
            self._messages.add(message, topic=topic, size=packet.size, now_s=time.monotonic())
            self._changed.notify()
