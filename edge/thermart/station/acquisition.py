"""The `FrameSource` protocol, and its implementation for a camera. `replay.py` has a file's."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import msgspec

from thermart.domain.inspection import RecordedPlan
from thermart.domain.plan import Plan
from thermart.domain.sequence import FrameRecord
from thermart.domain.state import Fault
from thermart.station.run_snapshot import RunSnapshot
from thermart.station.safety.frame_validator import FrameError, ValidatedFrame
from thermart.station.safety.lease import MAX_FRAME_AGE_S
from thermart.station.safety.supervisor import Supervisor
from thermart_hardware.cameras import Camera
from thermart_hardware.clock import Clock, VirtualClock
from thermart_hardware.errors import CameraTimeout, DeviceError
from thermart_hardware.frame import PERIOD_S
from thermart_hardware.lamps import BOTH_OFF

TICK_S = 0.1
_REOPEN_INTERVAL_S = 2.0
# High enough that a virtual painting cools quickly, and low enough to leave the CPU idle.
_MAX_IDLE_SPEED = 10.0


class FrameSource(Protocol):
    """Supplies the frames of runs, and decides how each run progresses.

    The lamps follow `supervisor.lease` alone, so they stay off unless a source starts a run on
    the supervisor and passes it fresh frames. Only the control loop's thread may call the methods
    that take `supervisor`.

    Attributes
    ----------
    is_live : bool
        The frames show the paint that this rig's lamps heat.
    is_open_loop : bool
        The lamps heat without a temperature reading, so a plan needs a fixed lamp time.
    can_pause : bool
        No frame is lost and no real paint is heated while the caller waits between reads.
    notes : tuple of str
        Remarks on the input, for the result.
    """

    is_live: bool
    is_open_loop: bool
    can_pause: bool
    notes: tuple[str, ...]

    def adapt_plan(self, plan: Plan) -> Plan:
        """Return the plan that this source runs when `plan` is requested."""

    def describe_plan(self, plan: Plan) -> RecordedPlan:
        """Return an adapted `plan` as the recording stores it."""

    def estimate_frame_count(self, plan: Plan) -> int:
        """Return the largest frame count of a run that is not delayed."""

    def is_ready(self, supervisor: Supervisor) -> bool:
        """Return whether the source has finished starting up."""

    def get_start_refusal(self, supervisor: Supervisor, plan: Plan) -> str | None:
        """Return the reason why `start_run` may not be called between runs, or None."""

    def start_run(self, supervisor: Supervisor, plan: Plan) -> None: ...

    def read_frame(self, supervisor: Supervisor, *, may_switch_on: bool) -> FrameRecord | None:
        """Wait about `TICK_S` for the next frame, and advance the run."""

    def abort_run(self, supervisor: Supervisor, outcome: str, reason: str) -> None:
        """End the active run now, if there is one, without its cooling."""

    def poll_run(self, supervisor: Supervisor) -> RunSnapshot | None:
        """Return the latest run, including the effect of any latched fault."""


def get_clock_speed(clock: Clock) -> float:
    """Return the seconds that pass on `clock` in one real second."""
    return clock.speed if isinstance(clock, VirtualClock) else 1.0


class CameraSource(FrameSource):
    """A real or virtual camera, whose runs the supervisor drives.

    After a device error the camera is reopened, so that the rest of the cooling is recorded.
    """

    def __init__(self, camera: Camera, clock: Clock) -> None:
        self._camera, self._clock, self._info = camera, clock, camera.info
        self._run_speed = get_clock_speed(clock)
        self._device_fault: Fault | None = None
        self._next_reopen_s = 0.0
        self._is_shutter_held = False
        self.is_live, self.notes = True, ()
        self.is_open_loop = camera.info.unit != "kelvin"
        self.can_pause = self._run_speed > 1

    def adapt_plan(self, plan: Plan) -> Plan:
        return plan

    def describe_plan(self, plan: Plan) -> RecordedPlan:
        return msgspec.convert(plan, RecordedPlan, from_attributes=True)

    def estimate_frame_count(self, plan: Plan) -> int:
        return int(plan.duration_s / PERIOD_S) + 2

    def is_ready(self, supervisor: Supervisor) -> bool:
        frame = supervisor.last_clear_frame
        return frame is not None and self._clock.now() - frame.time_s <= MAX_FRAME_AGE_S

    def get_start_refusal(self, supervisor: Supervisor, plan: Plan) -> str | None:
        return supervisor.get_start_refusal(plan)

    def start_run(self, supervisor: Supervisor, plan: Plan) -> None:
        supervisor.start_run(plan, self._clock.now())

    def read_frame(self, supervisor: Supervisor, *, may_switch_on: bool) -> FrameRecord | None:
        """During a run, the record's `time_s` counts from the run's first frame."""
        record = self._read_camera(supervisor, may_switch_on)
        supervisor.check_deadlines(self._clock.now())
        return record

    def abort_run(self, supervisor: Supervisor, outcome: str, reason: str) -> None:
        if run := supervisor.active_run:
            run.abort_run(outcome, reason, self._clock.now())

    def poll_run(self, supervisor: Supervisor) -> RunSnapshot | None:
        if (run := supervisor.run) is None:
            return None
        plan = run.plan
        later_phases_s = {
            "baseline": plan.duration_s - plan.excitation.start_s,
            "heating": plan.duration_s - plan.excitation.end_s,
            "cooling": 0.0,
        }
        return RunSnapshot(
            plan=plan,
            phase=run.phase,
            phase_end_s=run.phase_end_s,
            end_s=run.phase_end_s + later_phases_s[run.phase],
            origin_s=run.origin_s,
            awaits_heating=run.phase == "baseline",
            has_lease=run.lease is not None,
            # After a board failure the lamps count as on until the lease ends, even past the run.
            lamp_time_s=run.get_lamp_time_s(math.inf if run.outcome else self._clock.now()),
            peak_rise_k=run.peak_rise_k,
            peak_celsius=run.peak_celsius,
            events=tuple(run.events),
            outcome=run.outcome,
        )

    def _read_camera(self, supervisor: Supervisor, may_switch_on: bool) -> FrameRecord | None:
        clock, run, speed = self._clock, supervisor.active_run, self._run_speed
        if isinstance(clock, VirtualClock):
            speed = clock.speed = speed if run else min(speed, _MAX_IDLE_SPEED)
        if self._device_fault:
            supervisor.latch_fault(self._device_fault, clock.now())
            self._reopen_camera(supervisor)
            return None
        frame = None
        with self._handle_device_errors(supervisor):
            self._set_shutter_hold(run is not None)
            frame = self._camera.read_frame(timeout_s=min(TICK_S * speed, PERIOD_S))
        if frame is None:
            return None
        validated = supervisor.process_frame(frame, clock.now(), may_switch_on=may_switch_on)
        return FrameRecord(
            frame.pixels,
            frame.time_s - ((run.origin_s or 0.0) if run else 0.0),
            run.get_lamp_state(frame.time_s) if run else BOTH_OFF,
            frozen=validated is FrameError.FROZEN,
            obscured=isinstance(validated, ValidatedFrame) and validated.occluded,
        )

    def _set_shutter_hold(self, is_held: bool) -> None:
        if is_held != self._is_shutter_held:
            self._is_shutter_held = is_held
            if is_held:
                self._camera.hold_shutter()
            else:
                self._camera.release_shutter()

    def _reopen_camera(self, supervisor: Supervisor) -> None:
        if time.monotonic() < self._next_reopen_s:
            self._clock.sleep_until(self._clock.now() + TICK_S)
            return
        camera = self._camera
        with self._handle_device_errors(supervisor):
            camera.close()
            camera.open()
            if (camera.info.shape, camera.info.unit) != (self._info.shape, self._info.unit):
                camera.info = self._info
                raise DeviceError("another camera has been plugged in; restart the station")
            self._device_fault = None

    @contextmanager
    def _handle_device_errors(self, supervisor: Supervisor) -> Iterator[None]:
        try:
            yield
        except CameraTimeout:
            pass  # The supervisor's own deadline detects a camera that stays silent.
        except DeviceError as error:
            self._device_fault = Fault("camera_lost", str(error))
            self._next_reopen_s = time.monotonic() + _REOPEN_INTERVAL_S
            supervisor.latch_fault(self._device_fault, self._clock.now())
