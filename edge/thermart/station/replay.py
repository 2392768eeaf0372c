"""The `FrameSource` of a file. It never switches a lamp on, and only logs exceeded limits."""

import time
from dataclasses import replace

from thermart.domain.inspection import REPLAY_PLAN_NAME, RecordedPlan
from thermart.domain.plan import Limits, Plan
from thermart.domain.sequence import FrameRecord, Sequence
from thermart.domain.units import ZERO_CELSIUS_K
from thermart.errors import ThermartError
from thermart.station.acquisition import TICK_S, FrameSource, get_clock_speed
from thermart.station.run_snapshot import RunSnapshot
from thermart.station.safety.frame_validator import FrameValidator, ValidatedFrame
from thermart.station.safety.supervisor import Supervisor
from thermart_hardware.cameras import Camera
from thermart_hardware.clock import Clock
from thermart_hardware.errors import CameraTimeout, EndOfFrames
from thermart_hardware.frame import Frame


class FileSource(FrameSource):
    """Passes the frames and times of `sequence` through unchanged, once for each run.

    `camera` paces the frames on `clock`. A run has the phases that the file's lamp signal states.
    The supervisor gets neither a run nor a frame, so it grants no lease. Its latched faults still
    refuse a start and end a run, but a stop has no heating to end.
    """

    _limit_checker: _LimitChecker

    def __init__(self, sequence: Sequence, camera: Camera, clock: Clock) -> None:
        self._sequence, self._camera, self._clock = sequence, camera, clock
        self._run: RunSnapshot | None = None
        self._frame_index = 0
        self.is_live = self.is_open_loop = False
        self.can_pause, self.notes = True, sequence.notes

    def adapt_plan(self, plan: Plan) -> Plan:
        return Plan(name=REPLAY_PLAN_NAME)

    def describe_plan(self, plan: Plan) -> RecordedPlan:
        return RecordedPlan(name=plan.name, timed=self._sequence.timed)

    def estimate_frame_count(self, plan: Plan) -> int:
        return len(self._sequence.frames)

    def is_ready(self, supervisor: Supervisor) -> bool:
        return True

    def get_start_refusal(self, supervisor: Supervisor, plan: Plan) -> str | None:
        return supervisor.get_start_refusal(plan) if supervisor.faults else None

    def start_run(self, supervisor: Supervisor, plan: Plan) -> None:
        times_s = self._sequence.times_s
        end_s = self._clock.now() + float(times_s[-1] - times_s[0])
        self._run = RunSnapshot(plan=plan, phase_end_s=end_s, end_s=end_s)
        self._frame_index = 0
        self._limit_checker = _LimitChecker(supervisor.limits, self._sequence.unit == "kelvin")
        self._camera.open()

    def read_frame(self, supervisor: Supervisor, *, may_switch_on: bool) -> FrameRecord | None:
        run = self.poll_run(supervisor)
        if run is None or run.outcome:
            time.sleep(TICK_S)
            return None
        try:
            frame = self._camera.read_frame(timeout_s=TICK_S * get_clock_speed(self._clock))
        except CameraTimeout:
            return None
        except EndOfFrames:
            self._run = replace(run, outcome="complete")
            return None
        except ThermartError as error:
            self.abort_run(supervisor, "interrupted", str(error))
            return None
        self._run = self._advance_run(run, frame)
        frozen, obscured = (
            flags is not None and bool(flags[self._frame_index])
            for flags in (self._sequence.frozen, self._sequence.obscured)
        )
        self._frame_index += 1
        lamps = None if frame.lamp is None else (frame.lamp, frame.lamp)
        return FrameRecord(frame.pixels, frame.time_s, lamps, frozen, obscured)

    def abort_run(self, supervisor: Supervisor, outcome: str, reason: str) -> None:
        self._end_run(outcome, outcome, f"the recording ends early because {reason}")

    def poll_run(self, supervisor: Supervisor) -> RunSnapshot | None:
        if supervisor.faults:
            self._end_run("fault", supervisor.faults[0].code, supervisor.faults[0].text)
        return self._run

    def _advance_run(self, run: RunSnapshot, frame: Frame) -> RunSnapshot:
        origin_s = self._clock.now() - frame.time_s
        end_s = origin_s + float(self._sequence.times_s[-1])
        run = replace(run, origin_s=origin_s, phase_end_s=end_s, end_s=end_s)
        if frame.lamp:
            run = replace(run, phase="heating")
        elif frame.lamp is None or run.phase == "heating":
            run = replace(run, phase="cooling")
        for limit in self._limit_checker.find_newly_exceeded(frame):
            run = self._add_event(
                run, "exceeded", f"the replayed file exceeds the limit of {limit}"
            )
        return run

    def _end_run(self, outcome: str, event_kind: str, event_text: str) -> None:
        if self._run and not self._run.outcome:
            self._run = replace(self._add_event(self._run, event_kind, event_text), outcome=outcome)

    def _add_event(self, run: RunSnapshot, kind: str, text: str) -> RunSnapshot:
        return replace(run, events=(*run.events, run.create_event(kind, text, self._clock.now())))


class _LimitChecker:
    """Compares the frames of one replay with `limits`."""

    def __init__(self, limits: Limits, is_radiometric: bool) -> None:
        self._limits = limits
        self._validator = FrameValidator(is_radiometric=True) if is_radiometric else None
        self._first_frame: ValidatedFrame | None = None
        self._previous_frame: Frame | None = None
        self._lamp_time_s = 0.0
        self._reported: set[str] = set()

    def find_newly_exceeded(self, frame: Frame) -> list[str]:
        """Describe each limit that `frame` is the first to exceed."""
        limits = self._limits
        if self._previous_frame and self._previous_frame.lamp:
            self._lamp_time_s += frame.time_s - self._previous_frame.time_s
        self._previous_frame = frame
        checks = {f"{limits.max_lamp_s:g} s of lamp time": self._lamp_time_s > limits.max_lamp_s}
        validated = self._validator.validate_frame(frame) if self._validator else None
        if isinstance(validated, ValidatedFrame):
            self._first_frame = self._first_frame or validated
            rise_k = float((validated.image - self._first_frame.image).max())
            celsius = float(validated.image.max()) - ZERO_CELSIUS_K
            checks[f"a {limits.max_rise_k:g} K rise"] = rise_k > limits.max_rise_k
            checks[f"{limits.max_celsius:g} °C"] = celsius > limits.max_celsius
        exceeded = [text for text, is_over in checks.items() if is_over]
        newly_exceeded = [text for text in exceeded if text not in self._reported]
        self._reported.update(newly_exceeded)
        return newly_exceeded
