"""A TCP proxy between a subscriber and a publisher, which a test can throttle or stall."""

import selectors
import socket
import threading
import time
from contextlib import suppress

from thermart.wire.address import Address


class TcpProxy:
    """Forwards both of a station's ports from the same ports on another loopback address."""

    def __init__(self, station_address, *, bytes_per_s=None):
        self._station_address = Address.parse(station_address)
        self._listen_address = self._station_address._replace(host="127.0.0.2")
        self.address, self.bytes_per_s, self.forwarded_bytes = (
            str(self._listen_address),
            bytes_per_s,
            0,
        )
        self._selector = selectors.DefaultSelector()
        self._sockets, self._stalled_sockets = [], set()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._forward_until_closed)

    def __enter__(self):
        for address in (self._listen_address, self._listen_address.request_address):
            self._register_socket(socket.create_server(address), None)
        self._thread.start()
        return self

    def __exit__(self, *exc):
        self._closed.set()
        self._thread.join()
        for connection in self._sockets:
            connection.close()
        self._selector.close()

    def stall_connections(self):
        """Simulate a power cut: the open connections forward nothing more, not even a FIN."""
        self._stalled_sockets = set(self._sockets[2:])

    def _register_socket(self, connection, peer):
        self._sockets.append(connection)
        self._selector.register(connection, selectors.EVENT_READ, peer)

    def _forward_until_closed(self):
        while not self._closed.is_set():
            for key, _ in self._selector.select(0.05):
                if key.data is None:
                    self._accept_connection(key.fileobj)
                elif key.fileobj in self._stalled_sockets or not self._forward_data(
                    key.fileobj, key.data
                ):
                    self._selector.unregister(key.fileobj)

    def _accept_connection(self, listener):
        downstream, _ = listener.accept()
        try:
            upstream = socket.create_connection(
                (self._station_address.host, listener.getsockname()[1])
            )
        except OSError:
            downstream.close()
        else:
            self._register_socket(downstream, upstream)
            self._register_socket(upstream, downstream)

    def _forward_data(self, source, sink):
        with suppress(OSError):
            if data := source.recv(1 << 16):
                sink.sendall(data)
                self.forwarded_bytes += len(data)
                if self.bytes_per_s:
                    time.sleep(len(data) / self.bytes_per_s)
                return True
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
        return False
