"""Socket options common to client and server, and the station's bound sockets."""

import random
from contextlib import suppress

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from thermart.errors import ThermartError
from thermart.wire.address import Address
from thermart.wire.auth import KeyPair
from thermart.wire.protocol import MAX_REQUEST_BYTES

Context = zmq.Context[zmq.Socket[bytes]]
Socket = zmq.Socket[bytes]

PEER_TIMEOUT_S = 10
_MAX_QUEUED_MESSAGES = 64
_MAX_QUEUED_REPLIES = 2


def open_socket(context: Context, socket_type: int, address: Address, *, max_bytes: int) -> Socket:
    """Open a socket that closes without lingering, and times out on a dead or stalled peer.

    TCP keepalive detects dead peers. ZeroMQ heartbeats never expire while a send is blocked, and
    expire on a healthy but slow link in the middle of a large message.
    """
    socket = context.socket(socket_type)
    socket.set(zmq.LINGER, 0)
    socket.set(zmq.IPV6, address.is_ipv6)
    socket.set(zmq.MAXMSGSIZE, max_bytes)
    socket.set(zmq.TCP_KEEPALIVE, 1)
    socket.set(zmq.TCP_KEEPALIVE_IDLE, 2)
    socket.set(zmq.TCP_KEEPALIVE_INTVL, 1)
    socket.set(zmq.TCP_MAXRT, PEER_TIMEOUT_S * 1000)
    return socket


class ServerSockets:
    """The PUB and ROUTER sockets, in their own context so that `close` ends every connection.

    With `key_pair`, a connection is encrypted and blocks until `authenticate_peer` accepts it.
    """

    def __init__(self, address: Address, key_pair: KeyPair | None) -> None:
        if key_pair is None and not address.is_loopback:
            raise ThermartError(
                f"{address} can be reached from other machines, so it needs keys: run "
                '`thermart keys create station` and set keys = "keys" under [network]'
            )
        self._context = Context()
        self._connection_count = 0
        self.handshakes = self._context.socket(zmq.REP)
        self.handshakes.bind("inproc://zeromq.zap.01")
        self.messages = self._open_server_socket(
            zmq.PUB, address, key_pair, max_queued=_MAX_QUEUED_MESSAGES
        )
        self.requests = self._open_server_socket(
            zmq.ROUTER, address, key_pair, max_queued=_MAX_QUEUED_REPLIES
        )
        self.events = self.requests.get_monitor_socket(zmq.EVENT_ACCEPTED | zmq.EVENT_DISCONNECTED)
        try:
            for bind_address, socket in (
                (address, self.messages),
                (address.request_address, self.requests),
            ):
                socket.bind(str(bind_address))
        except zmq.ZMQError as error:
            self.close()
            raise ThermartError(
                f"cannot listen on {bind_address}: {zmq.strerror(error.errno or 0)}; "
                "stop the other station, or change `publish` under [network]"
            ) from error
        self.address = address

    @classmethod
    def bind(cls, address: Address, key_pair: KeyPair | None) -> ServerSockets:
        """Like the constructor, but port 0 selects any two free adjacent ports."""
        if address.port:
            return cls(address, key_pair)
        for _ in range(20):
            with suppress(ThermartError):
                return cls(_choose_random_port(address), key_pair)
        return cls(_choose_random_port(address), key_pair)

    def _open_server_socket(
        self, socket_type: int, address: Address, key_pair: KeyPair | None, *, max_queued: int
    ) -> Socket:
        socket = open_socket(self._context, socket_type, address, max_bytes=MAX_REQUEST_BYTES)
        socket.set(zmq.SNDHWM, max_queued)
        socket.set(zmq.RCVHWM, 16)
        if key_pair:
            socket.set(zmq.CURVE_SECRETKEY, key_pair.secret)
            socket.set(zmq.CURVE_SERVER, 1)
            # Without both of these, ZeroMQ accepts any key while no ZAP handler is bound.
            socket.set(zmq.ZAP_DOMAIN, b"thermart")
            socket.set(zmq.ZAP_ENFORCE_DOMAIN, 1)
        return socket

    def authenticate_peer(self, authorized_keys: set[bytes]) -> None:
        """Reply to one pending ZAP request (ZeroMQ RFC 27)."""
        version, request_id, _domain, _peer, _identity, mechanism, *key = (
            self.handshakes.recv_multipart()
        )
        is_authorized = mechanism == b"CURVE" and z85.encode(key[0]) in authorized_keys
        self.handshakes.send_multipart(
            [version, request_id, b"200" if is_authorized else b"400", b"", b"", b""]
        )

    def get_connection_count(self) -> int:
        """Return the number of open connections to the request port."""
        while self.events.poll(0):
            event = recv_monitor_message(self.events)["event"]
            self._connection_count += 1 if event == zmq.EVENT_ACCEPTED else -1
        return self._connection_count

    def close(self, *, linger_s: float = 0) -> None:
        self.requests.disable_monitor()
        self._context.destroy(linger=int(linger_s * 1000))


def _choose_random_port(address: Address) -> Address:
    # Below Linux's ephemeral port range.
    return address._replace(port=random.SystemRandom().randrange(10000, 32000))
