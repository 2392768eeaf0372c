"""Applies the supervisor's lease to the lamp board, and reports the board's status back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from thermart.domain.state import Fault
from thermart.station.safety.lease import Lease, StopReason
from thermart.station.safety.supervisor import Supervisor
from thermart_hardware.clock import Clock
from thermart_hardware.errors import DeviceError
from thermart_hardware.lamps import BOTH_OFF, CutoffReason, Lamps, LampStatus

_STOP_REASONS = {
    CutoffReason.INTERLOCK: StopReason("stopped", CutoffReason.INTERLOCK.value),
    CutoffReason.CAP: StopReason("limit", CutoffReason.CAP.value),
    CutoffReason.RESET: StopReason(
        "board_reset", f"{CutoffReason.RESET.value}; check its power and cable", is_fault=True
    ),
}
_STATE_MISMATCH = StopReason(
    "lamp_board", "the lamp board did not switch as it was told", is_fault=True
)


class LampController:
    """After a device error, nothing is sent until `reconnect`, so the board's lease expires."""

    def __init__(self, lamps: Lamps, supervisor: Supervisor, clock: Clock) -> None:
        self.status = LampStatus(lamps_on=BOTH_OFF)
        self._lamps, self._supervisor, self._clock = lamps, supervisor, clock
        self._sent_lease: Lease | None = None
        self._sent_alarm: bool | None = None
        self._is_connected = True

    def poll_board(self) -> bool:
        """Read the board's status, and return whether its start button was pressed."""
        is_button_pressed = False
        if self._is_connected:
            with self._handle_device_errors():
                status = self._lamps.poll_status()
                is_button_pressed = status.button_pressed
                self._handle_status(status)
        self.apply_lease()
        return is_button_pressed

    def apply_lease(self) -> None:
        """Send a new lease, or turn the lamps off if there is none, and update the alarm."""
        if not self._is_connected:
            return
        with self._handle_device_errors():
            run, lease = self._supervisor.run, self._supervisor.lease
            if run and lease and lease is not self._sent_lease:
                is_first, self._sent_lease = self._sent_lease is None, lease
                if is_first:
                    self._handle_status(self._lamps.turn_on(run.plan.lamps, until_s=lease.until_s))
                else:
                    self._handle_status(self._lamps.renew_lease(until_s=lease.until_s))
            needs_off_command = (
                self._sent_lease or self.status.cutoff_reason or self.status.lamps_on != BOTH_OFF
            )
            if needs_off_command and not self._supervisor.lease:
                self.status = replace(self._lamps.turn_off(), cutoff_reason=None)
                self._sent_lease = None
                if self.status.lamps_on != BOTH_OFF:
                    self._supervisor.end_heating(_STATE_MISMATCH, self._clock.now())
            if self._sent_alarm != self._supervisor.is_alarm_active:
                self._sent_alarm = self._supervisor.is_alarm_active
                self._lamps.set_alarm(self._sent_alarm)

    def reconnect(self) -> None:
        if not self._is_connected:
            with self._handle_device_errors():
                self._lamps.open()
                self._is_connected, self._sent_alarm = True, None

    def _handle_status(self, status: LampStatus) -> None:
        self.status = status
        run, reason = self._supervisor.active_run, None
        if status.cutoff_reason is CutoffReason.RESET:
            self._sent_alarm = None
        if run is None or run.phase == "cooling":
            return
        if status.cutoff_reason is CutoffReason.LEASE_EXPIRED:
            reason = self._sent_lease.expiry_reason if self._sent_lease else None
        elif status.cutoff_reason or status.interlock_open:
            reason = _STOP_REASONS[status.cutoff_reason or CutoffReason.INTERLOCK]
        elif self._sent_lease and status.lamps_on != run.plan.lamps:
            reason = _STATE_MISMATCH
        if reason:
            self._supervisor.end_heating(reason, self._clock.now())

    @contextmanager
    def _handle_device_errors(self) -> Iterator[None]:
        try:
            yield
        except DeviceError as error:
            # No command can reach the lamps, so they count as on until their lease expires.
            lease_end_s = self._sent_lease.until_s if self._sent_lease else 0.0
            lamps_off_s = max(self._clock.now(), lease_end_s)
            self._supervisor.latch_fault(Fault("lamp_board", str(error)), lamps_off_s)
            self.status = LampStatus(lamps_on=BOTH_OFF)
            self._sent_lease, self._is_connected = None, False
            self._lamps.close()
