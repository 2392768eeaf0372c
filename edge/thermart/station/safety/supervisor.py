"""Every safety decision of a station, with frames and time as its only inputs."""

from collections.abc import Iterable
from typing import NamedTuple

from thermart.domain.plan import Limits, Plan
from thermart.domain.state import Fault
from thermart.domain.units import ZERO_CELSIUS_K
from thermart.errors import ThermartError
from thermart.station.safety.baseline import BaselineTracker, HeatRecord
from thermart.station.safety.frame_validator import (
    FrameError,
    FrameValidator,
    ValidatedFrame,
    find_maximum,
)
from thermart.station.safety.idle_monitor import IdleMonitor
from thermart.station.safety.lease import MAX_FRAME_AGE_S, Lease, StopReason
from thermart.station.safety.run_state import RunStateMachine, check_start_conditions, format_wait
from thermart_hardware.frame import Frame

LAMP_STUCK = Fault(
    "lamp_stuck",
    "the paint is warming with the lamps off: unplug the lamps, and look for a stuck relay, "
    "sunlight or a heater",
)
# Longer than a shutter's freeze of up to 3 s and the frames on either side of it.
_FRAME_TIMEOUT_S = 5.5
_RUN_ABORT_TIMEOUT_S = 15.0
_SCENE_RESET_GAP_S = 15.0
_MAX_LOOP_STALL_S = 2.5
_PREDICTION_LEAD_S = 2.5
_CAMERA_FAULTS = {
    None: Fault("camera_stale", "the camera has stopped giving fresh frames"),
    FrameError.FROZEN: Fault(FrameError.FROZEN.value, "the camera's picture is frozen"),
    FrameError.INVALID: Fault(
        FrameError.INVALID.value,
        "the camera's frames are not finite, or not plausible temperatures",
    ),
}


class SurfaceReading(NamedTuple):
    """The peak values in the view; a field is None where the camera cannot measure it."""

    rise_k: float | None = None
    peak_celsius: float | None = None
    warm_spot: tuple[int, int] | None = None


class Supervisor:
    """Decides, through `lease`, when the lamps may be on.

    Call `process_frame` on each frame, and `check_deadlines` on each iteration of the loop.
    """

    def __init__(
        self,
        limits: Limits,
        *,
        is_radiometric: bool,
        now_s: float,
        baseline: HeatRecord | None = None,
        faults: Iterable[Fault] = (),
    ) -> None:
        self.limits = limits
        self.tracker = BaselineTracker(baseline, is_radiometric=is_radiometric, now_s=now_s)
        self.faults = tuple(faults)
        self.run: RunStateMachine | None = None
        self._is_radiometric = is_radiometric
        self._validator = FrameValidator(is_radiometric=is_radiometric)
        self._idle_monitor: IdleMonitor | None = None
        self._is_after_heating = False
        self._last_frame_s = self._last_call_s = now_s
        self._frame_count_after_heating = 0
        self._frame_error: FrameError | None = None
        self._predicted_record: HeatRecord | None = None

    @property
    def active_run(self) -> RunStateMachine | None:
        return self.run if self.run and not self.run.outcome else None

    @property
    def lease(self) -> Lease | None:
        return self.run.lease if self.run else None

    @property
    def last_clear_frame(self) -> ValidatedFrame | None:
        """The latest valid frame without occlusion."""
        return self._validator.last_clear_frame

    @property
    def is_alarm_active(self) -> bool:
        return any(fault.code == LAMP_STUCK.code for fault in self.faults)

    def get_surface_reading(self) -> SurfaceReading:
        if not self._is_radiometric or self.last_clear_frame is None:
            return SurfaceReading()
        if self.lease and self.run and (monitor := self.run.monitor):
            rise_k, peak_k = monitor.reading.rise_k, monitor.estimated_peak_k
            position = monitor.peak_position
        else:
            rise_k, (peak_k, position) = (
                self.tracker.estimate_k,
                find_maximum(self.last_clear_frame.image),
            )
        if self.tracker.is_unknown:
            return SurfaceReading(peak_celsius=round(peak_k - ZERO_CELSIUS_K, 2))
        return SurfaceReading(round(rise_k, 2), round(peak_k - ZERO_CELSIUS_K, 2), position)

    def get_persistent_baseline(self) -> HeatRecord | None:
        """Return the record of the paint's heat to restore after a restart."""
        if self.active_run and self.active_run.phase != "cooling" and self._predicted_record:
            # Stored before the lamps are on, in case the measured heat never reaches the disk.
            return self._predicted_record
        return self.tracker.record

    def get_start_refusal(self, plan: Plan) -> str | None:
        """Return the reason why `start_run` would refuse `plan`, or None."""
        if run := self.active_run:
            remaining_s = run.phase_end_s - self._last_call_s
            remaining_s += run.plan.heat_s * (run.phase == "baseline")
            remaining_s += run.plan.cool_s * (run.phase != "cooling")
            return f"an inspection is already running; wait {format_wait(remaining_s)}"
        if self.faults:
            return f"a fault is latched: {self.faults[0].text}"
        if self.last_clear_frame is None:
            return "the camera has not given a usable frame yet; wait a few seconds"
        return check_start_conditions(
            self.last_clear_frame,
            self.tracker,
            plan,
            self.limits,
            is_radiometric=self._is_radiometric,
        )

    def start_run(self, plan: Plan, now_s: float) -> RunStateMachine:
        if refusal := self.get_start_refusal(plan):
            raise ThermartError(refusal)
        self._predicted_record = None
        self.run = RunStateMachine(
            plan, self.limits, self.tracker, is_radiometric=self._is_radiometric, now_s=now_s
        )
        return self.run

    def end_heating(self, reason: StopReason, now_s: float) -> None:
        self._detect_loop_stall(now_s)
        if reason.is_fault:
            self.latch_fault(Fault(reason.kind, reason.text), now_s)
        elif self.run:
            self.run.end_heating(reason, now_s)

    def latch_fault(self, fault: Fault, now_s: float) -> None:
        if all(latched.code != fault.code for latched in self.faults):
            self.faults += (fault,)
            if self.run:
                self.run.end_heating(StopReason(fault.code, fault.text, is_fault=True), now_s)

    def reset_faults(self) -> None:
        """Clear the faults. The residual heat stays, and a cause that remains latches again."""
        if self.is_alarm_active and self._idle_monitor:
            self._idle_monitor.clear_history()
            self.tracker.clear_rewarming()
        self.faults = ()

    def process_frame(
        self, frame: Frame, now_s: float, *, may_switch_on: bool = True
    ) -> ValidatedFrame | FrameError:
        self._detect_loop_stall(now_s)
        run = self.active_run
        if run and run.origin_s is None:
            run.origin_s = frame.time_s
        if run and run.lease:
            run.check_deadlines(now_s)
        is_lamp_frame = bool(
            self.run and self.run.lamps_on_s < frame.time_s < self.run.lamps_off_s + MAX_FRAME_AGE_S
        )
        if (
            not run
            and self.last_clear_frame
            and frame.time_s - self.last_clear_frame.time_s > _SCENE_RESET_GAP_S
        ):
            self._validator.reset_reference()
        rate_k_s = self.limits.max_rate_k_s if is_lamp_frame else 0.0
        validated = self._validator.validate_frame(frame, rate_k_s=rate_k_s, is_idle=not run)
        self._frame_error = validated if isinstance(validated, FrameError) else None
        if isinstance(validated, FrameError):
            if validated is FrameError.INVALID and self.lease:
                self.latch_fault(_CAMERA_FAULTS[validated], now_s)
            return validated

        self._last_frame_s = max(self._last_frame_s, min(frame.time_s, now_s))
        if is_lamp_frame:
            self._idle_monitor, self._is_after_heating = None, True
            self._frame_count_after_heating = (
                0 if self.lease else self._frame_count_after_heating + 1
            )
        else:
            self._monitor_idle_paint(validated, now_s)
        may_switch_on = may_switch_on and self._predicted_record is not None
        self._predict_heat(now_s)
        if self.active_run and (
            fault := self.active_run.process_frame(validated, now_s, may_switch_on=may_switch_on)
        ):
            self.end_heating(fault, now_s)
        return validated

    def check_deadlines(self, now_s: float) -> None:
        self._detect_loop_stall(now_s)
        if self.active_run:
            self.active_run.check_deadlines(now_s)
        frame_age_s = now_s - self._last_frame_s
        if not frame_age_s <= _FRAME_TIMEOUT_S:
            self.latch_fault(_CAMERA_FAULTS[self._frame_error], now_s)
        if self.active_run and frame_age_s > _RUN_ABORT_TIMEOUT_S:
            self.active_run.abort_run("fault", "the camera did not come back", now_s)

    def _predict_heat(self, now_s: float) -> None:
        """Shortly before the lamps go on, set the record that a crash would leave behind."""
        run = self.active_run
        if run and not self._predicted_record and now_s > run.phase_end_s - _PREDICTION_LEAD_S:
            plan, max_rise_k = run.plan, self.limits.max_rise_k
            rise_k = min(plan.rise_k or max_rise_k, max_rise_k)
            self._predicted_record = self.tracker.predict_record(rise_k, plan.heat_s, now_s)

    def _detect_loop_stall(self, now_s: float) -> None:
        """Latch `held_up` if the lamps were on during a long gap between two calls."""
        stall_s, self._last_call_s = now_s - self._last_call_s, now_s
        if stall_s > _MAX_LOOP_STALL_S:
            # Time in which the loop read no frames does not count towards the frame timeout.
            self._last_frame_s = min(self._last_frame_s + stall_s, now_s)
            if self.lease:
                text = f"the station was held up for {stall_s:.0f} s while the lamps were on"
                self.latch_fault(Fault("held_up", text), now_s)

    def _monitor_idle_paint(self, frame: ValidatedFrame, now_s: float) -> None:
        monitor, tracker = self._idle_monitor, self.tracker
        if monitor and monitor.scale == frame.scale:
            monitor.add_frame(frame)
        else:
            limits = self.limits if self._is_radiometric else None
            monitor = IdleMonitor(frame, limits, after_heating=self._is_after_heating)
            self._idle_monitor, self._is_after_heating = monitor, False
            if not self._is_heating_continuous(frame):
                tracker.stop_tracking()
        tracker.process_frame(frame, monitor)
        if monitor.is_warming(tracker.estimate_k) or tracker.is_rewarming(
            monitor, self.limits.max_rise_k
        ):
            tracker.add_unplanned_heating(monitor, now_s)
            self.latch_fault(LAMP_STUCK, now_s)

    def _is_heating_continuous(self, frame: ValidatedFrame) -> bool:
        """Whether the frames up to `frame` continue the heating's last, with no gap or fault."""
        monitor = self.run.monitor if self.run else None
        if monitor is None or frame.occluded or self.faults:
            return False
        return self._frame_count_after_heating >= frame.time_s - monitor.time_s - 1.5
