"""The server of the local control socket: one line of JSON as the command, one as the reply."""

import errno
import logging
import os
import shutil
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec

from thermart.errors import ThermartError
from thermart.station.control.client import (
    MAX_REQUEST_BYTES,
    Command,
    CommandReply,
    open_socket_address,
)
from thermart.station.control.discovery import get_discovery_address

_CLIENT_TIMEOUT_S = 5.0

_ConnectionHandler = Callable[[socket.socket], None]

log = logging.getLogger(__name__)


@contextmanager
def serve_control_socket(
    path: Path, group: str | None, handle_command: Callable[[Command], CommandReply]
) -> Iterator[None]:
    """Serve each connection on a thread of its own, so that none can block a `stop`.

    Only this user, and `group` if one is given, can connect.
    """
    with socket.socket(socket.AF_UNIX) as listener:
        _bind_and_listen(listener, path, group)
        with _accept_connections(
            listener, partial(_serve_connection, handle_command=handle_command)
        ):
            try:
                yield
            finally:
                path.unlink(missing_ok=True)


@contextmanager
def serve_discovery_socket(config_path: Path, control_socket: Path) -> Iterator[None]:
    """Send the path `control_socket` to each command that was given `config_path`."""

    def send_path(connection: socket.socket) -> None:
        with suppress(OSError), connection:
            connection.sendall(os.fsencode(control_socket))

    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(get_discovery_address(config_path))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise ThermartError(f"a station is already running with {config_path}") from None
        listener.listen(64)
        with _accept_connections(listener, send_path):
            yield


@contextmanager
def _accept_connections(listener: socket.socket, handler: _ConnectionHandler) -> Iterator[None]:
    closing = threading.Event()
    listener.settimeout(0.25)
    thread = threading.Thread(
        target=_run_accept_loop, args=(listener, handler, closing), name="control", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        closing.set()
        thread.join()


def _bind_and_listen(listener: socket.socket, path: Path, group: str | None) -> None:
    try:
        with open_socket_address(path) as address:
            if path.is_socket():
                with socket.socket(socket.AF_UNIX) as probe:
                    if probe.connect_ex(address) == 0:
                        raise ThermartError(f"a station is already listening at {path}")
                path.unlink()
            listener.bind(address)
        # No client can connect before `listen`, so the permissions apply from the start.
        path.chmod(0o660 if group else 0o600)
        if group:
            shutil.chown(path, group=group)
        listener.listen(64)
    except (OSError, LookupError) as error:
        raise ThermartError(
            f"cannot open the control socket {path}: {error}; see [control] in the config"
        ) from None


def _run_accept_loop(
    listener: socket.socket, handler: _ConnectionHandler, closing: threading.Event
) -> None:
    while not closing.is_set():
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            continue
        except OSError as error:
            log.warning("the control socket cannot accept a connection: %s", error)
            closing.wait(1.0)
        else:
            threading.Thread(
                target=handler, args=(connection,), name="connection", daemon=True
            ).start()


def _serve_connection(
    connection: socket.socket, handle_command: Callable[[Command], CommandReply]
) -> None:
    with suppress(OSError), connection, connection.makefile("rb") as stream:
        connection.settimeout(_CLIENT_TIMEOUT_S)
        line = stream.readline(MAX_REQUEST_BYTES)
        try:
            reply = handle_command(_decode_command(line))
        except (ThermartError, OSError) as error:
            reply = CommandReply(error=str(error))
        connection.sendall(msgspec.json.encode(reply) + b"\n")


def _decode_command(line: bytes) -> Command:
    try:
        command: Command = msgspec.json.decode(line, type=Command)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ThermartError(f"the station cannot read this request: {error}") from None
    return command
