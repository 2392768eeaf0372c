"""A lamp controller that implements the real protocol on a pseudo-terminal."""

import os
import select
import threading
import tty
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise

from thermart_hardware.clock import Clock
from thermart_hardware.device import Device
from thermart_hardware.lamps import BOTH_OFF, LampPair, protocol
from thermart_hardware.lamps.thermart import ThermartLamps
from thermart_hardware.virtual.devices.firmware_model import FirmwareModel

_MAX_SWITCH_COUNT = 1000
# Virtual time does not advance while the driver waits, so the timeout can allow for a loaded host.
_REPLY_TIMEOUT_S = 30.0


class VirtualController(Device):
    """The board at `port`, and the lamps wired to it.

    It is powered from construction; `open` connects its cable and `close` disconnects it.
    All bytes in either direction pass through `byte_filter`, which tests replace to corrupt them.
    """

    port: str

    def __init__(self, clock: Clock) -> None:
        self.byte_filter: Callable[[bytes], bytes] = bytes
        self._clock = clock
        self._lock = threading.RLock()
        self._stuck_relays = BOTH_OFF
        self._switches = deque([(-float("inf"), BOTH_OFF)], maxlen=_MAX_SWITCH_COUNT)
        self._thread: threading.Thread | None = None
        self._firmware = FirmwareModel(self._get_time_ms(), self._record_switch)

    def open(self) -> None:
        self._master_fd, self._slave_fd = os.openpty()
        tty.setraw(self._slave_fd)
        os.set_blocking(self._master_fd, False)
        self.port = os.ttyname(self._slave_fd)
        self._stop_read_fd, self._stop_write_fd = os.pipe()
        self._thread = threading.Thread(target=self._serve_port, name="virtual lamps", daemon=True)
        self._thread.start()

    def close(self) -> None:
        if self._thread:
            os.write(self._stop_write_fd, b"x")
            self._thread.join()
            self._thread = None
            for descriptor in (
                self._master_fd,
                self._slave_fd,
                self._stop_read_fd,
                self._stop_write_fd,
            ):
                os.close(descriptor)

    @property
    def switches(self) -> list[tuple[float, LampPair]]:
        """The latest changes of the actual lamp state, each with its time."""
        with self._lock_firmware():
            return list(self._switches)

    @property
    def actual_lamp_state(self) -> LampPair:
        """The lamps that emit light, regardless of the firmware's outputs."""
        return self.switches[-1][1]

    @property
    def alarm(self) -> bool:
        return self._firmware.alarm

    def get_lamp_spans(self, start_s: float, end_s: float) -> list[tuple[float, LampPair]]:
        """Return the actual lamp states from `start_s` to `end_s`, as (duration_s, lamps)."""
        return [
            (duration_s, lamps)
            for (from_s, lamps), (to_s, _) in pairwise([*self.switches, (end_s, BOTH_OFF)])
            if (duration_s := min(to_s, end_s) - max(from_s, start_s)) > 0
        ]

    def press_button(self) -> None:
        """Press and release the start button."""
        with self._lock_firmware() as firmware:
            firmware.press_button()

    def set_interlock(self, is_open: bool) -> None:
        with self._lock_firmware() as firmware:
            firmware.set_interlock(is_open)

    def reset_board(self) -> None:
        """Restart the board, as a brownout would."""
        with self._lock_firmware():
            self._firmware = FirmwareModel(self._get_time_ms(), self._record_switch)

    def set_stuck_relays(self, lamps: LampPair) -> None:
        """Force `lamps` on regardless of the outputs, as if both their relays had welded."""
        with self._lock_firmware():
            self._stuck_relays = lamps
            self._record_switch(self._get_time_ms(), self._mask)

    def _get_time_ms(self) -> int:
        return round(1000 * self._clock.now())

    def _record_switch(self, time_ms: int, mask: int) -> None:
        self._mask = mask
        lamps = protocol.decode_lamp_mask(mask | protocol.encode_lamp_mask(self._stuck_relays))
        if lamps != self._switches[-1][1]:
            self._switches.append((time_ms / 1000, lamps))

    @contextmanager
    def _lock_firmware(self) -> Iterator[FirmwareModel]:
        with self._lock:
            self._firmware.run_until(self._get_time_ms())
            yield self._firmware

    def _serve_port(self) -> None:
        pending = b""
        while (
            self._stop_read_fd
            not in select.select([self._master_fd, self._stop_read_fd], [], [])[0]
        ):
            # Like a UART, this drops unread bytes.
            with suppress(BlockingIOError):
                pending += self.byte_filter(os.read(self._master_fd, 4096))
                *lines, pending = pending.split(b"\n")
                pending = pending[: protocol.MAX_LINE_LENGTH]
                for line in filter(None, lines):
                    with self._lock_firmware() as firmware:
                        reply = firmware.handle_line(line)
                    os.write(self._master_fd, self.byte_filter(reply))


class VirtualLamps(ThermartLamps):
    """The real driver, connected to its own virtual `controller`."""

    def __init__(self, clock: Clock, *, reply_timeout_s: float = _REPLY_TIMEOUT_S) -> None:
        super().__init__("", clock=clock, reply_timeout_s=reply_timeout_s)
        self.controller = VirtualController(clock)

    def open(self) -> None:
        self.controller.open()
        self._port.path = self.controller.port
        super().open()
        self.info = replace(self.info, driver="virtual", model="virtual controller", real=False)

    def close(self) -> None:
        super().close()
        self.controller.close()
