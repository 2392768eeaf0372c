"""The state machine of one run: baseline, heating, cooling. It accesses no device or clock."""

import math
from collections import deque
from typing import Literal

from thermart.domain.inspection import Event
from thermart.domain.plan import Limits, Plan
from thermart.domain.units import ZERO_CELSIUS_K
from thermart.station.safety import lease
from thermart.station.safety.baseline import BaselineTracker
from thermart.station.safety.frame_validator import ValidatedFrame, find_maximum
from thermart.station.safety.heating_monitor import NO_WARMING, HeatingMonitor
from thermart.station.safety.lease import Lease, PaintReading, StopReason
from thermart_hardware.frame import PERIOD_S
from thermart_hardware.lamps import BOTH_OFF, LampPair

OCCLUDED = StopReason("hand", "a hand, or something else that is warm, came into view")
_BASELINE_TIMEOUT_S = 60.0
_MIN_CONCLUSIVE_HEATING_S = 2.5
_SHORT_HEATING_TEXT = (
    "the heating lasted only a moment: the lamps are too strong for this headroom, or gilding "
    "mirrors them into the camera; move them further away or to the side"
)


def format_wait(wait_s: float) -> str:
    """Round up to minutes, so that the text does not change with every frame."""
    return f"about {max(math.ceil(wait_s / 60), 1)} min"


def check_start_conditions(
    frame: ValidatedFrame,
    tracker: BaselineTracker,
    plan: Plan,
    limits: Limits,
    *,
    is_radiometric: bool,
) -> str | None:
    """Return the reason why the paint in `frame` may not be heated by `plan`, or None."""
    reading = _read_residual_heat(frame, tracker, frame.time_s)
    missing_k = lease.compute_missing_headroom_k(reading, plan, limits) if is_radiometric else 0.0
    will_cool = missing_k < tracker.estimate_k
    if wait_s := tracker.get_wait_s(plan, frame.time_s, missing_k * will_cool):
        if tracker.is_unknown:
            minute_count = math.ceil(wait_s / 60)
            duration = f"{minute_count} minute{'s' * (minute_count > 1)}"
            return f"the heat in the paint is unknown; let it rest for {duration}"
        return f"the paint is still above its resting temperature; wait {format_wait(wait_s)}"
    if not missing_k:
        return None
    row, column = find_maximum(frame.image)[1]
    refusal = lease.describe_missing_headroom(reading, plan, limits)
    return f"{refusal}; the warm spot is at row {row}, column {column}"


def _read_residual_heat(
    frame: ValidatedFrame, tracker: BaselineTracker, time_s: float
) -> PaintReading:
    bound_k = tracker.bound_k * lease.TYPICAL_EMISSIVITY / lease.MIN_EMISSIVITY
    return PaintReading(
        time_s=time_s,
        rise_k=tracker.estimate_k,
        margin_k=max(bound_k - tracker.estimate_k, 0.0),
        peak_k=float(frame.image.max()),
    )


class RunStateMachine:
    """The lamps must be on exactly while `lease` is set, which is for at most one interval.

    `outcome` is set when the run is over. Events are timed from the run's first frame.
    `peak_rise_k` and `peak_celsius` are the best estimates of the true peaks so far.
    """

    def __init__(
        self,
        plan: Plan,
        limits: Limits,
        tracker: BaselineTracker,
        *,
        is_radiometric: bool,
        now_s: float,
    ) -> None:
        self.plan = plan
        self.phase: Literal["baseline", "heating", "cooling"] = "baseline"
        self.phase_end_s = now_s + plan.baseline_s
        self.lease: Lease | None = None
        self.events: list[Event] = []
        self.outcome: str | None = None
        self.origin_s: float | None = None
        self.lamps_on_s = self.lamps_off_s = float("inf")
        self.peak_rise_k: float | None = None
        self.peak_celsius: float | None = None
        self.monitor: HeatingMonitor | None = None
        self._limits, self._tracker, self._is_radiometric = limits, tracker, is_radiometric
        self._is_cause_pending = self._is_estimate_pending = False
        self._baseline_deadline_s = self.phase_end_s + _BASELINE_TIMEOUT_S
        self._baseline_frames: deque[ValidatedFrame] = deque(maxlen=11)
        self._first_lamp_frame_s = float("inf")
        self._is_occluded = False
        self._pending_outcome = "complete"

    def get_lamp_time_s(self, now_s: float) -> float:
        return 0.0 if self.phase == "baseline" else min(now_s, self.lamps_off_s) - self.lamps_on_s

    def get_lamp_state(self, frame_time_s: float) -> LampPair:
        """Return the lamp state from `frame_time_s`, the time of a frame already processed."""
        are_lamps_on = (
            self._first_lamp_frame_s <= frame_time_s < self.lamps_off_s - lease.MAX_FRAME_AGE_S
        )
        return self.plan.lamps if are_lamps_on else BOTH_OFF

    def add_event(self, kind: str, text: str, now_s: float) -> None:
        time_s = 0.0 if self.origin_s is None else round(now_s - self.origin_s, 3)
        self.events.append(Event(time_s=time_s, kind=kind, text=text))

    def process_frame(
        self, frame: ValidatedFrame, now_s: float, *, may_switch_on: bool
    ) -> StopReason | None:
        """Process a valid frame, and return the fault that it shows, if any."""
        is_fresh = -PERIOD_S / 4 <= now_s - frame.time_s <= lease.MAX_FRAME_AGE_S
        is_new_occlusion, self._is_occluded = (
            frame.occluded and not self._is_occluded,
            frame.occluded,
        )
        if frame.occluded:
            self._baseline_frames.clear()
            if self.lease:
                self.end_heating(OCCLUDED, now_s)
            elif is_new_occlusion:
                consequence = (
                    "starts again" if self.phase == "baseline" else "goes on without these frames"
                )
                self.add_event(
                    OCCLUDED.kind, f"{OCCLUDED.text}; the {self.phase} {consequence}", now_s
                )
            return None
        if self.phase == "baseline":
            if not self._baseline_frames:
                self.phase_end_s = frame.time_s + self.plan.baseline_s
            self._baseline_frames.append(frame)
            if frame.time_s > self.phase_end_s - PERIOD_S / 2 and is_fresh and may_switch_on:
                self._start_heating(frame, now_s)
            return None
        if self.lease:
            return self._continue_heating(frame, now_s, is_fresh)
        if self._is_estimate_pending and self.monitor and frame.time_s >= self.lamps_off_s:
            self._is_estimate_pending = False
            rise_k = self.monitor.estimate_rise_afterwards_k(frame, self.lamps_off_s)
            self._update_peaks(rise_k, float(frame.image.max()))
        if self._tracker.is_tracking and frame.time_s >= self.lamps_off_s + lease.MAX_FRAME_AGE_S:
            self._update_peaks(self._tracker.estimate_k, float(frame.image.max()))
        if self.phase == "cooling" and is_fresh and now_s > self.phase_end_s - PERIOD_S / 2:
            # Ending on a frame, and not between two, lets the result follow without delay.
            self.outcome = self._pending_outcome
        return self._explain_short_heating(frame, now_s)

    def check_deadlines(self, now_s: float) -> None:
        if self.lease and not now_s < self.lease.until_s:
            self.end_heating(self.lease.expiry_reason, now_s)
        elif self.phase == "baseline" and now_s > self._baseline_deadline_s:
            self.end_heating(
                StopReason("refused", "the view was never clear for long enough"), now_s
            )
        elif self.phase == "cooling" and now_s >= self.phase_end_s + PERIOD_S:
            self.outcome = self.outcome or self._pending_outcome

    def end_heating(self, reason: StopReason, now_s: float) -> None:
        """End the heating, or cancel a run that has not heated. The cooling phase continues."""
        if self.outcome:
            return
        if self.phase == "baseline":
            self.add_event(reason.kind, f"called off before heating: {reason.text}", now_s)
            self.outcome = "fault" if reason.is_fault else "cancelled"
        elif self.lease and (monitor := self.monitor):
            self.lamps_off_s, self.lease = min(now_s, self.lease.until_s), None
            self.phase, self.phase_end_s = "cooling", self.lamps_off_s + self.plan.cool_s
            rise_k = monitor.estimate_final_rise_k(self.lamps_off_s)
            self._update_peaks(rise_k, monitor.estimated_peak_k + rise_k - monitor.reading.rise_k)
            reference, pattern = monitor.get_reference_and_pattern(self.lamps_off_s)
            unseen_k = monitor.bound_unseen_gain_k(self.lamps_off_s, self._limits.max_rate_k_s)
            self._tracker.add_heating(
                reference, pattern, unseen_k, self.get_lamp_time_s(now_s), self.lamps_off_s
            )
            self._is_estimate_pending = not monitor.has_seen_warming and not reason.is_fault
            self._is_cause_pending = reason.kind in ("planned", "limit") and (
                self.get_lamp_time_s(now_s) < _MIN_CONCLUSIVE_HEATING_S < self.plan.heat_s
                or (reason.kind == "limit" and not monitor.has_seen_warming)
            )
            self.add_event(
                "lamps_off",
                f"lamps off after {self.get_lamp_time_s(now_s):.1f} s",
                self.lamps_off_s,
            )
            self.add_event(reason.kind, f"the heating ended because {reason.text}", now_s)
            if monitor.peaks_at_border:
                advice = "paint outside it may be warmer, and is not guarded; move the lamps"
                self.add_event(
                    "border", f"warming peaks at the border of the view: {advice}", now_s
                )
            if reason.kind not in ("planned", "limit"):
                self._pending_outcome = "stopped"
        elif reason.is_fault:
            self.add_event(reason.kind, reason.text, now_s)
        if reason.is_fault:
            self._pending_outcome = "fault"

    def abort_run(self, outcome: str, text: str, now_s: float) -> None:
        """End the whole run now, cooling included."""
        if not self.outcome:
            if self.lease:
                self.end_heating(StopReason(outcome, text), now_s)
            self.add_event(outcome, f"the recording ends early because {text}", now_s)
            self.outcome = outcome

    def _start_heating(self, frame: ValidatedFrame, now_s: float) -> None:
        tracker, is_radiometric = self._tracker, self._is_radiometric
        if refusal := check_start_conditions(
            frame, tracker, self.plan, self._limits, is_radiometric=is_radiometric
        ):
            self.end_heating(StopReason("refused", refusal), now_s)
            return
        initial = _read_residual_heat(frame, tracker, now_s)
        granted = self._compute_lease(initial, now_s, now_s)
        if isinstance(granted, StopReason):
            self.end_heating(granted, now_s)
            return
        self.monitor = HeatingMonitor(self._baseline_frames, initial, is_radiometric=is_radiometric)
        self._baseline_frames.clear()
        self.phase, self.lease = "heating", granted
        self.lamps_on_s, self._first_lamp_frame_s = now_s, frame.time_s
        self.phase_end_s = now_s + min(self.plan.heat_s, self._limits.max_lamp_s)
        self.add_event("lamps_on", "lamps on", now_s)

    def _continue_heating(
        self, frame: ValidatedFrame, now_s: float, is_fresh: bool
    ) -> StopReason | None:
        monitor = self.monitor
        assert monitor is not None
        if fault := monitor.process_frame(frame):
            return fault
        self._update_peaks(monitor.reading.rise_k, monitor.estimated_peak_k)
        granted = self._compute_lease(monitor.reading, self.lamps_on_s, now_s)
        if isinstance(granted, Lease):
            if is_fresh:
                self.lease = granted
        elif monitor.is_unconfirmed and self.get_lamp_time_s(now_s) > _MIN_CONCLUSIVE_HEATING_S:
            return NO_WARMING
        else:
            self.end_heating(granted, now_s)
        return None

    def _explain_short_heating(self, frame: ValidatedFrame, now_s: float) -> StopReason | None:
        """Strong lamps and dead ones both end a heating at once; the next frame shows which."""
        if not (self._is_cause_pending and self.monitor and frame.time_s >= self.lamps_off_s):
            return None
        self._is_cause_pending = False
        if self.monitor.has_had_gap or frame.time_s > self.lamps_off_s + lease.MAX_FRAME_AGE_S:
            return None
        if not (self.monitor.has_seen_warming or self.monitor.shows_warming(frame)):
            return NO_WARMING
        if self.monitor.was_glare(frame) and self.peak_rise_k and self.peak_celsius is not None:
            rise_k = self.monitor.estimate_rise_afterwards_k(frame, self.lamps_off_s)
            glare_k = max(self.peak_rise_k - rise_k, 0.0)
            self.peak_rise_k = round(self.peak_rise_k - glare_k, 2)
            self.peak_celsius = round(self.peak_celsius - glare_k, 2)
        if (
            self.monitor.has_seen_warming
            and self.get_lamp_time_s(now_s) < _MIN_CONCLUSIVE_HEATING_S
        ):
            self.add_event("sudden", _SHORT_HEATING_TEXT, now_s)
        return None

    def _update_peaks(self, rise_k: float, temperature_k: float) -> None:
        if self._is_radiometric:
            celsius = round(temperature_k - ZERO_CELSIUS_K, 2)
            self.peak_rise_k = max(round(rise_k, 2), self.peak_rise_k or 0.0)
            self.peak_celsius = max(celsius, self.peak_celsius or celsius)

    def _compute_lease(
        self, reading: PaintReading, lamps_on_s: float, now_s: float
    ) -> Lease | StopReason:
        measured = reading if self._is_radiometric else None
        return lease.compute_lease(
            measured, self.plan, self._limits, lamps_on_s=lamps_on_s, now_s=now_s
        )
