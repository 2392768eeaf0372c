"""A subscriber's connections to a station."""

import random
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import msgspec
import zmq
from msgspec.structs import replace
from zmq.utils.monitor import recv_monitor_message

from thermart.errors import ThermartError
from thermart.utils.serialization import NewerFormatError
from thermart.utils.text import escape_control_characters
from thermart.wire.address import Address
from thermart.wire.auth import Credentials
from thermart.wire.protocol import (
    Packet,
    Part,
    Reply,
    Request,
    SnapshotRequest,
    decode_message,
    decode_packets,
)
from thermart.wire.sockets import Context, Socket, open_socket

REPLY_TIMEOUT_S = 3.0
SILENCE_TIMEOUT_S = 2.0
MAX_LAG_S = 2.0
_RETRY_INTERVAL_S = 0.2
_HANDSHAKE_RETRY_TIMEOUT_S = 3.0
_MIN_BYTES_PER_S = 20_000
# Far above any real array: a subscription stops delivering after a larger part.
_MAX_PART_BYTES = 1 << 30

_FAILURE_EVENTS = (
    zmq.EVENT_CONNECT_RETRIED
    | zmq.EVENT_DISCONNECTED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)


class UnreachableError(ThermartError):
    """The station did not reply. A retry may succeed."""


class HandshakeError(UnreachableError):
    """The handshake failed: the keys are wrong, or the connection broke during it."""


class UnauthorizedKeyError(HandshakeError):
    """The station rejected the client's key."""


@dataclass(frozen=True)
class Endpoint:
    """A station's address and the credentials for it. Setting `closed` cancels every wait."""

    address: Address
    credentials: Credentials | None
    closed: threading.Event = field(default_factory=threading.Event)


class Connection:
    """One connection that fails instead of reconnecting, so that nothing stale is delivered."""

    def __init__(self, endpoint: Endpoint, socket_type: int, address: Address) -> None:
        self._endpoint = endpoint
        self.socket = open_socket(
            Context.instance(), socket_type, address, max_bytes=_MAX_PART_BYTES
        )
        self.socket.set(zmq.RCVHWM, 16)
        if credentials := endpoint.credentials:
            self.socket.set(zmq.CURVE_PUBLICKEY, credentials.key_pair.public)
            self.socket.set(zmq.CURVE_SECRETKEY, credentials.key_pair.secret)
            self.socket.set(zmq.CURVE_SERVERKEY, credentials.server_public_key)
        self._events: Socket = self.socket.get_monitor_socket(
            _FAILURE_EVENTS, f"inproc://thermart-{secrets.token_hex(8)}"
        )
        self._poller = zmq.Poller()
        self._poller.register(self.socket, zmq.POLLIN)
        self._poller.register(self._events, zmq.POLLIN)
        self.socket.connect(str(address))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.socket.disable_monitor()
        self._events.close(linger=0)
        self.socket.close()

    def receive_parts(self, timeout_s: float) -> list[Part] | None:
        """Return the next message's parts, or None after `timeout_s`. Raises on disconnection."""
        deadline_s = time.monotonic() + timeout_s
        while not self._endpoint.closed.is_set():
            ready = dict(self._poller.poll(200))
            if self.socket in ready or (ready and self.socket.poll(0)):
                return [frame.buffer for frame in self.socket.recv_multipart(copy=False)]
            if ready:
                raise self._create_error(recv_monitor_message(self._events)["event"])
            if time.monotonic() >= deadline_s:
                return None
        raise UnreachableError("this client is closed")

    def _create_error(self, event: int) -> UnreachableError:
        station = f"the station at {self._endpoint.address}"
        if event == zmq.EVENT_CONNECT_RETRIED:
            return UnreachableError(f"{station} does not answer")
        if event == zmq.EVENT_DISCONNECTED:
            return UnreachableError(f"{station} closed the connection")
        if event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
            return UnauthorizedKeyError(
                f"{station} does not admit this key; see `thermart keys admit`"
            )
        if self._endpoint.credentials:
            return HandshakeError(
                f"{station} refused the connection; is --server-key its public key?"
            )
        return HandshakeError(
            f"{station} refused the connection; does it need --key and --server-key?"
        )


class RequestConnection(Connection):
    """A connection to the request port."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint, zmq.DEALER, endpoint.address.request_address)

    def send_request(
        self, request: Request, *, timeout_s: float = REPLY_TIMEOUT_S, reply_bytes: int = 0
    ) -> tuple[Reply, list[Part]]:
        """Send `request`, and wait `timeout_s` plus the time of `reply_bytes` on a slow link."""
        # Again means that the connection has failed; `receive_parts` raises the cause.
        with suppress(zmq.Again):
            self.socket.send(msgspec.json.encode(request), zmq.DONTWAIT)
        parts = self.receive_parts(timeout_s + reply_bytes / _MIN_BYTES_PER_S)
        if parts is None:
            raise self._create_error(zmq.EVENT_CONNECT_RETRIED)
        reply: Reply = decode_message(parts[0], Reply)
        if reply.error is not None:
            raise ThermartError(escape_control_characters(reply.error))
        return reply, parts[1:]


class Subscriber:
    """Passes each packet once, in order, to `on_packet(packet, is_snapshot)`, and reconnects."""

    def __init__(
        self, endpoint: Endpoint, kinds: tuple[str, ...], on_packet: Callable[[Packet, bool], None]
    ) -> None:
        self._endpoint, self._on_packet = endpoint, on_packet
        # States are the heartbeat, so they are requested even if not in `kinds`.
        self._cursor = SnapshotRequest(kinds=tuple({"state", *kinds}))
        self._clock_offset_s = 0.0
        self._closing = False
        self.connected = False
        self.connection_error: str | None = None

    def run(self) -> None:
        """Receive until closed. Raises on repeated handshake failure or a newer protocol."""
        first_refusal_s: float | None = None
        while not self._endpoint.closed.is_set():
            try:
                # A station that is shutting down waits while this connection is open.
                with RequestConnection(self._endpoint) as connection:
                    self._receive_until_closing(connection)
                self.connection_error = f"the station at {self._endpoint.address} has shut down"
            except NewerFormatError:
                raise
            except ThermartError as error:
                # If these keys were accepted before, a failed handshake is a network error.
                key_error_type = UnauthorizedKeyError if self._cursor.stream else HandshakeError
                if not isinstance(error, key_error_type):
                    self.connection_error, first_refusal_s = str(error), None
                elif self.connected or first_refusal_s is None:
                    first_refusal_s = time.monotonic()
                elif time.monotonic() - first_refusal_s > _HANDSHAKE_RETRY_TIMEOUT_S:
                    raise
            self.connected = False
            self._endpoint.closed.wait(_RETRY_INTERVAL_S * random.uniform(1, 2))

    def _receive_until_closing(self, connection: RequestConnection) -> None:
        self._closing = False
        while not self._closing:
            # Subscribe only if the snapshot's transfer time shows enough bandwidth.
            if self._fetch_snapshot(connection) <= MAX_LAG_S / 2 and not self._closing:
                self._read_subscription(connection)

    def _fetch_snapshot(self, connection: RequestConnection) -> float:
        """Deliver one snapshot, and return its transfer time in seconds, less one round trip."""
        requested_s = time.monotonic()
        peek, _ = connection.send_request(replace(self._cursor, peek=True))
        peeked_s = time.monotonic()
        self._clock_offset_s = peeked_s - peek.sent_s
        if not peek.closing:
            self.connected, self.connection_error = True, None
        reply, parts = connection.send_request(self._cursor, reply_bytes=peek.bytes)
        transfer_s = time.monotonic() - peeked_s - (peeked_s - requested_s)
        for packet in decode_packets(parts):
            self._on_packet(packet, True)
        self._cursor = replace(self._cursor, stream=reply.stream, after=reply.seq)
        self._closing = reply.closing
        return transfer_s

    def _read_subscription(self, connection: RequestConnection) -> None:
        """Deliver from the subscription until it times out or lags by over `MAX_LAG_S`."""
        with Connection(self._endpoint, zmq.SUB, self._endpoint.address) as subscription:
            for kind in self._cursor.kinds:
                subscription.socket.subscribe(kind)
            while not self._closing and (parts := subscription.receive_parts(SILENCE_TIMEOUT_S)):
                packet = next(decode_packets(parts))
                envelope = packet.envelope
                lag_s = time.monotonic() - envelope.sent_s - self._clock_offset_s
                if envelope.stream != self._cursor.stream or lag_s > MAX_LAG_S:
                    return
                if any(
                    envelope.previous.get(kind, 0) > self._cursor.after
                    for kind in self._cursor.kinds
                ):
                    self._fetch_snapshot(connection)
                elif envelope.seq > self._cursor.after:
                    self._on_packet(packet, False)
                    self._cursor = replace(self._cursor, after=envelope.seq)
                    self._closing = envelope.closing
