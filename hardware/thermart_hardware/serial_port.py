"""A serial port that raises every failure as a one-line `DeviceError`."""

import errno
import os
import select
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import serial

from thermart_hardware.errors import DeviceError

# After a disconnection pyserial raises termios.error, which is not an OSError.
_IO_ERRORS = (OSError, termios.error)
_WRITE_TIMEOUT_S = 0.5
_OPEN_ERROR_MESSAGES: dict[int | None, str] = {
    errno.ENOENT: "does not exist; check the cable, or run `thermart doctor` to list the ports",
    errno.EACCES: "may not be opened by this user; join the group dialout",
    errno.EAGAIN: "is busy: another station or program is using it",
    errno.EBUSY: "is busy: another station or program is using it",
}


class SerialPort:
    """The port at `path`, with `device_name` for error messages."""

    def __init__(self, path: str, baud: int, device_name: str) -> None:
        self.path = path
        self._device_name = device_name
        self._serial = serial.Serial(baudrate=baud, write_timeout=_WRITE_TIMEOUT_S, exclusive=True)

    @property
    def name(self) -> str:
        return f"{self._device_name} {self.path}"

    def open(self) -> None:
        try:
            self._serial.port = self.path
            self._serial.open()
        except (*_IO_ERRORS, ValueError) as error:
            message = _OPEN_ERROR_MESSAGES.get(
                getattr(error, "errno", None), "is not a serial port"
            )
            raise DeviceError(f"{self.name} {message}") from error

    def close(self) -> None:
        with suppress(*_IO_ERRORS):
            self._serial.close()

    def send_request(self, request: bytes) -> None:
        """Discard unread input, which can only be stale, and write `request`."""
        with self._translate_errors():
            self._serial.reset_input_buffer()
            self._serial.write(request)

    def receive_bytes(self, timeout_s: float) -> Iterator[bytes]:
        """Yield all bytes received so far, after each read, until `timeout_s` has elapsed."""
        deadline_s = time.monotonic() + timeout_s
        received = b""
        # The iteration after the deadline reads a reply that arrived while the host was stalled.
        remaining_s = timeout_s
        while remaining_s > 0:
            remaining_s = max(0.0, deadline_s - time.monotonic())
            with self._translate_errors():
                if not select.select([self._serial], [], [], remaining_s)[0]:
                    return
                if not (chunk := os.read(self._serial.fileno(), 4096)):
                    raise OSError(errno.EIO, "end of file")
            received += chunk
            yield received

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except _IO_ERRORS as error:
            raise DeviceError(f"{self.name} is disconnected; check its serial cable") from error
