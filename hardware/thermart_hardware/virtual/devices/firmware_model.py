"""A model of the lamp controller's firmware, with time as an argument."""

from collections.abc import Callable

from thermart_hardware.lamps import protocol
from thermart_hardware.lamps.base import MAX_LEASE_S, CutoffReason

CAP_S = 125
REST_MS = 60_000


class FirmwareModel:
    """`on_switch(time_ms, mask)` is called on each change of the outputs, with its exact time."""

    def __init__(self, now_ms: int, on_switch: Callable[[int, int], None]) -> None:
        self._on_switch = on_switch
        self._booted_ms = self._now_ms = self._last_switch_ms = self._lease_end_ms = now_ms
        self._pressed_ms = now_ms - protocol.MAX_PRESS_AGE_MS
        self._lamps = self._press_count = self._used_ms = 0
        self._ending: CutoffReason | None = CutoffReason.RESET
        self._interlock_open = False
        self.alarm = False
        on_switch(now_ms, 0)

    def run_until(self, now_ms: int) -> None:
        if self._lamps:
            cap_ms = self._now_ms + 1000 * CAP_S - self._used_ms
            on_until_ms = min(now_ms, self._lease_end_ms, cap_ms)
            self._used_ms += on_until_ms - self._now_ms
            self._now_ms = on_until_ms
            if on_until_ms == cap_ms:
                self._end_heating(CutoffReason.CAP)
            elif on_until_ms == self._lease_end_ms:
                self._end_heating(CutoffReason.LEASE_EXPIRED)
        self._now_ms = now_ms
        if not self._lamps and now_ms - self._last_switch_ms >= REST_MS:
            self._used_ms = 0

    def press_button(self) -> None:
        self._press_count = (self._press_count + 1) % 256
        self._pressed_ms = self._now_ms

    def set_interlock(self, is_open: bool) -> None:
        self._interlock_open = is_open
        if is_open:
            self._end_heating(CutoffReason.INTERLOCK)

    def handle_line(self, line: bytes) -> bytes:
        words = protocol.decode_line(line) if len(line) < protocol.MAX_LINE_LENGTH else []
        numbers = words[:1] + words[2:]
        if len(words) < 2 or not all(n.isdigit() and int(n) < protocol.CLOCK_WRAP for n in numbers):
            return self._encode_report(0)
        tag, *arguments = map(int, numbers)
        match words[1], arguments:
            case "GET", []:
                pass
            case "OFF", []:
                self._set_outputs(0)
                report = self._encode_report(tag)
                self._ending = CutoffReason.INTERLOCK if self._interlock_open else None
                return report
            case "ON", [mask, from_ms, lease_ms] if mask <= 3:
                if not self._lamps and not self._ending and mask:
                    self._grant_lease(mask, from_ms, lease_ms)
            case "KEEP", [from_ms, lease_ms]:
                if self._lamps:
                    self._grant_lease(self._lamps, from_ms, lease_ms)
            case "ALARM", [enabled] if enabled <= 1:
                self.alarm = bool(enabled)
            case _:
                tag = 0
        return self._encode_report(tag)

    def _grant_lease(self, mask: int, from_ms: int, lease_ms: int) -> None:
        elapsed_ms = (self._get_clock_ms() - from_ms) % protocol.CLOCK_WRAP
        remaining_ms = min(lease_ms, int(1000 * MAX_LEASE_S)) - elapsed_ms
        if self._used_ms >= 1000 * CAP_S:
            self._end_heating(CutoffReason.CAP)
        elif remaining_ms <= 0:
            self._end_heating(CutoffReason.LEASE_EXPIRED)
        else:
            self._lease_end_ms = self._now_ms + remaining_ms
            self._set_outputs(mask)

    def _end_heating(self, reason: CutoffReason) -> None:
        self._set_outputs(0)
        self._ending = self._ending or reason

    def _set_outputs(self, mask: int) -> None:
        if mask != self._lamps:
            self._lamps, self._last_switch_ms = mask, self._now_ms
            self._on_switch(self._now_ms, mask)

    def _get_clock_ms(self) -> int:
        return (self._now_ms - self._booted_ms) % protocol.CLOCK_WRAP

    def _encode_report(self, tag: int) -> bytes:
        report = protocol.StatusReport(
            tag=tag,
            version=protocol.VERSION,
            clock_ms=self._get_clock_ms(),
            lamps=self._lamps,
            ending=protocol.CUTOFF_REASONS.index(self._ending),
            interlock_open=int(self._interlock_open),
            presses=self._press_count,
            press_age_ms=min(self._now_ms - self._pressed_ms, protocol.MAX_PRESS_AGE_MS),
            cap_s=CAP_S,
        )
        return protocol.encode_line(*report)
