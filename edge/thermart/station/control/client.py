"""The commands and the client of the local control socket. Imports no NumPy or ZeroMQ."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType

from thermart.domain.inspection import Region, Setup
from thermart.domain.state import StationState
from thermart.errors import ThermartError

MAX_REQUEST_BYTES = 48 * 2**20
_MAX_SOCKET_PATH_BYTES = 100


class _Command(msgspec.Struct, frozen=True, tag_field="command"):
    pass


class StatusCommand(_Command, frozen=True, tag="status"):
    pass


class StartCommand(_Command, frozen=True, tag="start"):
    """`sent_s` is `time.monotonic()`, which lets the station refuse a delayed start."""

    sent_s: float
    setup: Setup = Setup()


class StopCommand(_Command, frozen=True, tag="stop"):
    pass


class ResetCommand(_Command, frozen=True, tag="reset"):
    pass


class SetupChanges(msgspec.Struct, frozen=True, kw_only=True):
    """New values for some fields of a `Setup`. `photo` is a PNG or JPEG of the camera's view."""

    object: str | UnsetType = UNSET
    inventory: str | UnsetType = UNSET
    operator: str | UnsetType = UNSET
    plan: str | UnsetType | None = UNSET
    region: Region | UnsetType | None = UNSET
    pitch_mm: float | UnsetType | None = UNSET
    support: str | UnsetType | None = UNSET
    photo: bytes | UnsetType | None = UNSET

    @classmethod
    def from_setup(cls, setup: Setup, photo: bytes | None = None) -> SetupChanges:
        """Return the changes that replace every field."""
        return cls(**msgspec.structs.asdict(setup), photo=photo)


class UpdateSetupCommand(_Command, frozen=True, tag="update_setup"):
    """`setup_id` is the state's `next_setup_id` at the time when the changes were typed."""

    changes: SetupChanges
    setup_id: str | None = None


class GetSetupPhotoCommand(_Command, frozen=True, tag="get_setup_photo"):
    pass


class PressCommand(_Command, frozen=True, tag="press"):
    pass


class EditCommand(_Command, frozen=True, tag="edit"):
    """`request` is the JSON form of a `report.edit_operations.EditRequest`."""

    inspection: str
    request: Any


class ReportCommand(_Command, frozen=True, tag="report"):
    """`expected_version` is a `storage.inspection_directory.InspectionVersion`."""

    inspection: str
    expected_version: tuple[str, int, tuple[int, ...]] | None = None


Command = (
    StatusCommand
    | StartCommand
    | StopCommand
    | ResetCommand
    | UpdateSetupCommand
    | GetSetupPhotoCommand
    | PressCommand
    | EditCommand
    | ReportCommand
)


class CommandReply(msgspec.Struct, frozen=True, omit_defaults=True):
    """The reply to any command: `error`, or else `state`, a report's `file`, or a `photo`."""

    error: str | None = None
    state: StationState | None = None
    file: str | None = None
    photo: bytes | None = None


@contextmanager
def open_socket_address(path: Path) -> Iterator[str]:
    """Yield an address of the socket at `path` within the kernel's limit of about 100 bytes."""
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH_BYTES:
        yield str(path)
        return
    directory_descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{directory_descriptor}/{path.name}"
    finally:
        os.close(directory_descriptor)


class StationNotRunningError(ThermartError):
    """Nothing listens at the control socket."""


class CommandRefusedError(ThermartError):
    """The station replied with an error."""


class ControlClient:
    """Sends commands to the station on this machine. A refusal raises `CommandRefusedError`.

    `start_hint` is appended to the message of `StationNotRunningError`.
    """

    def __init__(
        self, socket_path: Path | str, *, timeout_s: float = 30.0, start_hint: str = ""
    ) -> None:
        self._start_hint = start_hint
        self._path = Path(socket_path)
        self._timeout_s = timeout_s

    def get_status(self) -> StationState:
        return self._request_state(StatusCommand())

    def start_inspection(self, setup: Setup) -> StationState:
        """Start an inspection. This switches the lamps on, so no page may call it."""
        return self._request_state(StartCommand(time.monotonic(), setup))

    def stop_heating(self) -> StationState:
        """End the heating; the cooling is still recorded."""
        return self._request_state(StopCommand())

    def reset_faults(self) -> StationState:
        """Clear the latched faults."""
        return self._request_state(ResetCommand())

    def prepare_setup(self, setup: Setup, photo: bytes | None = None) -> StationState:
        """Replace the pending set-up. `photo` is a PNG or JPEG of the camera's view."""
        return self.update_setup(SetupChanges.from_setup(setup, photo))

    def update_setup(self, changes: SetupChanges, setup_id: str | None = None) -> StationState:
        """Change some fields of the pending set-up, and keep the others."""
        return self._request_state(UpdateSetupCommand(changes, setup_id))

    def get_setup_photo(self) -> bytes | None:
        """Return the photograph of the pending set-up."""
        return self._send_command(GetSetupPhotoCommand()).photo

    def press_button(self) -> StationState:
        """Press the virtual controller's button. Refused where the lamps are real."""
        return self._request_state(PressCommand())

    def apply_edit(self, inspection_id: str, request: Any) -> None:
        """Apply one edit operation to the inspection `inspection_id`."""
        self._send_command(EditCommand(inspection_id, request))

    def issue_report(
        self, inspection_id: str, expected_version: tuple[str, int, tuple[int, ...]] | None = None
    ) -> Path:
        """Issue a report on the inspection `inspection_id`, and return its path."""
        return Path(self._send_command(ReportCommand(inspection_id, expected_version)).file or "")

    def _request_state(self, command: Command) -> StationState:
        return msgspec.convert(self._send_command(command).state, StationState)

    def _send_command(self, command: Command) -> CommandReply:
        line = msgspec.json.encode(command) + b"\n"
        if len(line) > MAX_REQUEST_BYTES:
            raise ThermartError(
                f"the request has {len(line) / 2**20:.0f} MB; "
                f"the limit is {MAX_REQUEST_BYTES // 2**20} MB"
            )
        try:
            with (
                socket.socket(socket.AF_UNIX) as connection,
                open_socket_address(self._path) as address,
            ):
                connection.settimeout(self._timeout_s)
                connection.connect(address)
                connection.sendall(line)
                with connection.makefile("rb") as stream:
                    reply_line = stream.readline()
        except FileNotFoundError, ConnectionRefusedError:
            raise StationNotRunningError(
                f"no station is running at {self._path}{self._start_hint}"
            ) from None
        except PermissionError:
            raise ThermartError(
                f"you may not use {self._path}; only the station's user and group can"
            ) from None
        except TimeoutError:
            raise ThermartError(f"the station did not answer in {self._timeout_s:g} s") from None
        except ConnectionError:
            reply_line = b""
        if not reply_line.endswith(b"\n"):
            raise ThermartError("the station closed the connection without a reply")
        reply = msgspec.json.decode(reply_line, type=CommandReply)
        if reply.error is not None:
            raise CommandRefusedError(reply.error)
        return reply
