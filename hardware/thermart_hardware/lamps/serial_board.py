"""The base class of drivers for boards on a serial port."""

import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from thermart_hardware.clock import Clock, RealClock
from thermart_hardware.errors import DeviceError
from thermart_hardware.lamps.base import Lamps
from thermart_hardware.serial_port import SerialPort

MAX_ATTEMPTS = 3


class SerialBoard(Lamps):
    """`reply_timeout_s` applies to each attempt of a request."""

    _BAUD: ClassVar[int]

    def __init__(
        self, port: str, *, clock: Clock | None = None, reply_timeout_s: float = 0.5
    ) -> None:
        self._port = SerialPort(port, self._BAUD, "lamp board")
        self._clock = clock or RealClock()
        self._reply_timeout_s = reply_timeout_s
        self._lock = threading.RLock()
        self._is_connected = False

    @abstractmethod
    def _perform_handshake(self) -> None:
        """Send the first request, which turns the lamps off."""

    def open(self) -> None:
        with self._lock:
            self._port.open()
            self._perform_handshake()
            self._is_connected = True

    def close(self) -> None:
        with self._lock:
            if self._is_connected:
                with suppress(DeviceError):
                    self.turn_off()
            self._is_connected = False
            self._port.close()

    def _exchange_messages[T](
        self, request: bytes, find_reply: Callable[[bytes], T | None], max_attempts: int
    ) -> T:
        has_received_data = False
        for _ in range(max_attempts):
            self._port.send_request(request)
            for received in self._port.receive_bytes(self._reply_timeout_s):
                has_received_data = True
                if reply := find_reply(received):
                    return reply
        error = "the serial data is garbled" if has_received_data else "it does not answer"
        raise DeviceError(f"{self._port.name}: {error}; check its cable, power and firmware")
