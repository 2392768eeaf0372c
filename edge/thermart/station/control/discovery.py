"""Finds a running station from the path of its config, without reading that file.

A station listens on an abstract Unix socket that is named after the config's path, and answers each
connection with the path of its control socket. The kernel removes the name when the process exits.
The socket accepts no command, so the control socket's permissions still decide who may send one.
"""

import hashlib
import os
import socket
from pathlib import Path

from thermart.errors import ThermartError
from thermart.station.control.client import StationNotRunningError

_TIMEOUT_S = 30.0
_MAX_PATH_BYTES = 4096


def get_discovery_address(config_path: Path) -> str:
    """Return the abstract socket's name. The file need not exist."""
    path = Path(os.path.realpath(config_path.parent), config_path.name)
    return "\0thermart-" + hashlib.sha256(os.fsencode(path)).hexdigest()


def find_control_socket(config_path: Path) -> Path:
    """Ask the station started with `config_path` for its socket, or else read that file."""
    if path := _query_station(config_path):
        return path
    from thermart.station.config.loader import load_station_paths

    try:
        return load_station_paths(config_path).control_socket
    except ThermartError as error:
        raise StationNotRunningError(
            f"no station is running with this config, and {error}"
        ) from None


def _query_station(config_path: Path) -> Path | None:
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_TIMEOUT_S)
            connection.connect(get_discovery_address(config_path))
            with connection.makefile("rb") as stream:
                reply = stream.read(_MAX_PATH_BYTES)
    except ConnectionError:
        return None
    except TimeoutError:
        raise ThermartError(f"the station did not answer in {_TIMEOUT_S:g} s") from None
    return Path(os.fsdecode(reply)) if reply else None
