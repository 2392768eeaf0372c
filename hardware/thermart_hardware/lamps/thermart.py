"""The driver for a controller that runs Thermart's firmware."""

from thermart_hardware.errors import DeviceError
from thermart_hardware.lamps import protocol
from thermart_hardware.lamps.base import MAX_LEASE_S, LampPair, LampsInfo, LampStatus
from thermart_hardware.lamps.protocol import StatusReport
from thermart_hardware.lamps.serial_board import MAX_ATTEMPTS, SerialBoard

# Opening the port resets an Uno, which then ignores input for about two seconds.
_MAX_HANDSHAKE_ATTEMPTS = 10
_MAX_VALID_PRESS_AGE_MS = 3000


class ThermartLamps(SerialBoard):
    _BAUD = protocol.BAUD
    _tag = 0

    def _perform_handshake(self) -> None:
        report = self._send_command("OFF", max_attempts=_MAX_HANDSHAKE_ATTEMPTS)
        self._press_count = report.presses
        self.info = LampsInfo(
            driver="thermart",
            model="Thermart controller",
            real=True,
            cap_s=float(report.cap_s),
            controls=True,
        )

    def turn_on(self, lamps: LampPair, *, until_s: float) -> LampStatus:
        return self._send_lease(until_s, "ON", protocol.encode_lamp_mask(lamps))

    def renew_lease(self, *, until_s: float) -> LampStatus:
        return self._send_lease(until_s, "KEEP")

    def turn_off(self) -> LampStatus:
        return _convert_report(self._send_command("OFF"))

    def poll_status(self) -> LampStatus:
        with self._lock:
            report = self._send_command("GET")
            pressed = (
                report.presses != self._press_count
                and report.press_age_ms <= _MAX_VALID_PRESS_AGE_MS
            )
            self._press_count = report.presses
        return _convert_report(report, button_pressed=pressed)

    def set_alarm(self, enabled: bool) -> None:
        self._send_command("ALARM", int(enabled))

    def _send_lease(self, until_s: float, *command: object) -> LampStatus:
        # The lease counts from a reading of the board's own clock, so a request that is delayed
        # or repeated expires no later than one that arrives immediately.
        with self._lock:
            from_ms = self._send_command("GET").clock_ms
            remaining_s = until_s - self._clock.now()
            lease_ms = int(1000 * min(remaining_s, MAX_LEASE_S) + 1e-6) if remaining_s > 0 else 0
            return _convert_report(self._send_command(*command, from_ms, lease_ms))

    def _send_command(self, *command: object, max_attempts: int = MAX_ATTEMPTS) -> StatusReport:
        with self._lock:
            self._tag = self._tag % 9999 + 1
            # The leading newline terminates any noise in the board's line buffer.
            request = b"\n" + protocol.encode_line(self._tag, *command)
            return self._exchange_messages(request, self._find_report, max_attempts)

    def _find_report(self, received: bytes) -> StatusReport | None:
        for line in received.split(b"\n")[:-1]:
            words = protocol.decode_line(line)
            if len(words) < 2 or words[0] != str(self._tag) or not all(map(str.isdigit, words)):
                continue
            numbers = [int(word) for word in words]
            if numbers[1] != protocol.VERSION:
                raise DeviceError(
                    f"{self._port.name} uses protocol {numbers[1]}, not {protocol.VERSION}; "
                    "run `make flash`"
                )
            if len(numbers) == len(StatusReport._fields) and numbers[4] < len(
                protocol.CUTOFF_REASONS
            ):
                return StatusReport(*numbers)
        return None


def _convert_report(report: StatusReport, *, button_pressed: bool = False) -> LampStatus:
    return LampStatus(
        lamps_on=protocol.decode_lamp_mask(report.lamps),
        cutoff_reason=protocol.CUTOFF_REASONS[report.ending],
        interlock_open=bool(report.interlock_open),
        button_pressed=button_pressed,
    )
