"""Commands sent to the station on this machine. This module must not import Typer."""

from pathlib import Path

from thermart.cli.formatting import find_lamp_fault, format_json, format_status
from thermart.errors import ThermartError
from thermart.station.control.client import ControlClient
from thermart.station.control.discovery import find_control_socket

DEFAULT_CONFIG = Path("station.toml")


def create_control_client(config_path: Path) -> ControlClient:
    socket_path = find_control_socket(config_path)
    return ControlClient(socket_path, start_hint="; start one with `thermart station`")


def stop_heating(config_path: Path) -> None:
    """Turn the lamps off, and raise if the station cannot confirm that they are."""
    state = create_control_client(config_path).stop_heating()
    if fault := find_lamp_fault(state):
        raise ThermartError(f"look at the lamps, and unplug them if they shine: {fault.text}")
    print("The lamps are off" + ("; the cooling is recorded." if state.state == "cooling" else "."))


def print_status(config_path: Path, *, as_json: bool) -> None:
    state = create_control_client(config_path).get_status()
    print(format_json(state) if as_json else "\n".join(format_status(state)))
