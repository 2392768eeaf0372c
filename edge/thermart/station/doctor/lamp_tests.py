"""The doctor's two tests that switch the lamps on: the blink test and the pulse test."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from thermart.domain.arrays import Float32Array
from thermart.domain.plan import Plan
from thermart.domain.state import Fault
from thermart.errors import ThermartError
from thermart.station.config.schema import Config
from thermart.station.devices import Rig
from thermart.station.doctor import illumination
from thermart.station.doctor.checks import CheckResult
from thermart.station.guarded_rig import GuardedRig
from thermart.station.persistent_state import PersistentState, StateStore
from thermart.station.safety.frame_validator import ValidatedFrame
from thermart.station.safety.lease import PaintReading, StopReason, compute_headroom_k
from thermart.station.safety.run_state import RunStateMachine
from thermart.storage import heat_log
from thermart.storage.repository import generate_inspection_id
from thermart_hardware.clock import Clock
from thermart_hardware.frame import PERIOD_S
from thermart_hardware.lamps import BOTH_OFF, CutoffReason, Lamps

_LEASE_TOLERANCE_S = 0.2
_LEASE_NOT_ENFORCED = Fault(
    "lamp_board", "the board did not end its lease by itself; do not use it"
)

_BLINK_PLAN_NAME = "blink"
_BLINK_S, _BLINK_GAP_S = 0.6, 0.7
# No camera measures a blink's heat, so only this rate limit keeps it from accumulating.
_MAX_BLINK_COUNT, _BLINK_WINDOW_MINUTES = 4, 10

# `cool_s` is long enough for the supervisor to detect a lamp that stays on.
_PULSE_PLAN = Plan(name="pulse", baseline_s=3.0, heat_s=7.0, rise_k=0.6, cool_s=9.0)
_COOLING_TIMEOUT_S = 180.0


def check_persistent_state(state: PersistentState) -> None:
    """Raise `ThermartError` if `state` forbids switching a lamp on."""
    if state.running_id:
        raise ThermartError("the station ended abruptly; start it once before lighting the lamps")
    if state.faults:
        raise ThermartError(
            f"a fault is latched ({state.faults[0].text}); then run `thermart reset`"
        )


def blink_lamps(config: Config, lamps: Lamps, clock: Clock) -> Iterator[CheckResult]:
    """Switch each lamp on for `_BLINK_S`, and leave it to the board's lease to switch it off."""
    if lamps.info.real:
        _check_blink_rate(Path(config.data_dir))
    with _record_in_heat_log(config, _BLINK_PLAN_NAME) as heat:
        for lamp_number, lamp_pair in (1, (True, False)), (2, (False, True)):
            clock.sleep_until(clock.now() + _BLINK_GAP_S)
            until_s = clock.now() + _BLINK_S
            status = lamps.turn_on(lamp_pair, until_s=until_s)
            if status.lamps_on != lamp_pair:
                reason = status.cutoff_reason or "the board did not switch"
                raise ThermartError(f"lamp {lamp_number} was not lit: {reason}")
            heat.lamp_s += _BLINK_S
            if not _verify_lease_expiry(lamps, clock, until_s):
                raise ThermartError(_LEASE_NOT_ENFORCED.text)
            text = f"switched on for {_BLINK_S:g} s, and off by the board itself"
            yield CheckResult("ok", f"lamp {lamp_number}", f"{text}; it alone should have flashed")


class PulseTest:
    """One guarded pulse of each lamp in use, and one more that only the board's lease ends."""

    def __init__(self, config: Config, rig: Rig, store: StateStore) -> None:
        if not (rig.source.is_live and rig.is_radiometric):
            raise ThermartError("a pulse needs a live camera that gives temperatures; try --blink")
        self._config, self._rig, self._store, self._clock = config, rig, store, rig.clock
        self._guard = GuardedRig(rig, config.limits, store)
        self._supervisor = self._guard.supervisor
        self._runs: list[RunStateMachine] = []

    def run(self) -> Iterator[CheckResult]:
        lamps_in_use = self._config.resolve_plan().lamps
        while not (first_frame := self._supervisor.last_clear_frame):
            self._step_or_raise("the camera")
        resting = PaintReading(time_s=0.0, rise_k=0.0, peak_k=float(first_frame.image.max()))
        heating_rates = []
        with _record_in_heat_log(self._config, _PULSE_PLAN.name) as heat:
            try:
                for lamp_number in (number for number in (1, 2) if lamps_in_use[number - 1]):
                    subject = f"lamp {lamp_number}"
                    plan = replace(_PULSE_PLAN, lamps=(lamp_number == 1, lamp_number == 2))
                    run, frames = self._run_pulse(subject, plan)
                    heating_rates.append(_measure_heating_rate(subject, run, frames))
                    lamp_s = run.get_lamp_time_s(self._clock.now())
                    text = f"it warmed the paint by {run.peak_rise_k:.1f} K in {lamp_s:.1f} s"
                    yield CheckResult("ok", subject, text)
                    for event in run.events:
                        if event.kind == "border":
                            yield CheckResult("note", subject, event.text)
                self._run_pulse("the lease", replace(plan, heat_s=PERIOD_S), let_lease_expire=True)
                yield CheckResult("ok", "lease", "with the host silent, the board put the lamp out")
            finally:
                self._guard.end_heating(StopReason("stopped", "the trial was ended"))
                self._guard.save_state()
                heat.lamp_s = sum(run.get_lamp_time_s(self._clock.now()) for run in self._runs)
                heat.peak_rise_k = max([0.0, *(run.peak_rise_k or 0.0 for run in self._runs)])
        headroom_k = compute_headroom_k(resting, self._config.limits)
        yield from illumination.check_illumination(heating_rates, headroom_k)

    def _run_pulse(
        self, subject: str, plan: Plan, *, let_lease_expire: bool = False
    ) -> tuple[RunStateMachine, list[ValidatedFrame]]:
        deadline_s = self._clock.now() + (_COOLING_TIMEOUT_S if self._runs else 0.0)
        while self._guard.get_start_refusal(plan) and self._clock.now() < deadline_s:
            self._step_or_raise(subject)
        run = self._supervisor.start_run(plan, self._clock.now())
        self._runs.append(run)
        self._guard.save_state()
        frames_by_time: dict[float, ValidatedFrame] = {}
        while not run.outcome:
            self._step_or_raise(subject)
            if frame := self._supervisor.last_clear_frame:
                frames_by_time[frame.time_s] = frame
            if let_lease_expire and (lease := run.lease):
                if not _verify_lease_expiry(self._rig.lamps, self._clock, lease.until_s):
                    self._supervisor.latch_fault(_LEASE_NOT_ENFORCED, self._clock.now())
                self._guard.end_heating(lease.expiry_reason)
                self._guard.save_state()
        if run.outcome != "complete":
            reason = next(event.text for event in reversed(run.events) if event.kind != "border")
            raise ThermartError(f"trying {subject}: {reason}")
        return run, list(frames_by_time.values())

    def _step_or_raise(self, subject: str) -> None:
        self._guard.step()
        self._guard.save_state()
        if faults := self._supervisor.faults:
            raise ThermartError(f"trying {subject}: {faults[0].text}; then run `thermart reset`")
        if self._store.error:
            raise ThermartError(self._store.error)


@dataclass
class _AppliedHeat:
    lamp_s: float = 0.0
    peak_rise_k: float | None = None


@contextmanager
def _record_in_heat_log(config: Config, plan_name: str) -> Iterator[_AppliedHeat]:
    """Log a test before its lamps go on, and again on exit with the yielded values."""
    started, data_directory = datetime.now(UTC), Path(config.data_dir)
    entry = heat_log.HeatLogEntry(
        inspection=generate_inspection_id(started),
        started_utc=started.isoformat(timespec="seconds"),
        object="",
        inventory="",
        plan=plan_name,
        simulated=config.lamps.driver == "virtual",
    )
    heat_log.append_entry(data_directory, entry)
    heat = _AppliedHeat()
    try:
        yield heat
        entry = replace(entry, outcome="complete")
    finally:
        entry = replace(entry, lamp_s=heat.lamp_s, peak_rise_k=heat.peak_rise_k)
        heat_log.append_entry(data_directory, entry)


def _verify_lease_expiry(lamps: Lamps, clock: Clock, until_s: float) -> bool:
    """Send nothing until just after `until_s`, and return whether the lamps were off by then."""
    clock.sleep_until(until_s + _LEASE_TOLERANCE_S)
    status = lamps.poll_status()
    lamps.turn_off()
    if status.cutoff_reason not in (None, CutoffReason.LEASE_EXPIRED):
        raise ThermartError(f"the trial ended because {status.cutoff_reason}")
    return status.lamps_on == BOTH_OFF


def _check_blink_rate(data_directory: Path) -> None:
    now, window = datetime.now(UTC), timedelta(minutes=_BLINK_WINDOW_MINUTES)
    recent_count = sum(
        abs(now - datetime.fromisoformat(entry.started_utc)) < window
        for entry in heat_log.read_entries(data_directory)
        if entry.plan == _BLINK_PLAN_NAME and not entry.simulated and entry.lamp_s != 0
    )
    if recent_count >= _MAX_BLINK_COUNT:
        raise ThermartError(
            f"the lamps have blinked {recent_count} times in {_BLINK_WINDOW_MINUTES} minutes with "
            "no camera to guard the paint; wait, or use --pulse"
        )


def _measure_heating_rate(
    subject: str, run: RunStateMachine, frames: list[ValidatedFrame]
) -> Float32Array:
    on_s, off_s = run.lamps_on_s, run.lamps_off_s
    baseline = [frame for frame in frames if on_s - run.plan.baseline_s <= frame.time_s <= on_s]
    heating = [frame for frame in frames if on_s + PERIOD_S / 4 < frame.time_s <= off_s]
    if not (baseline and heating):
        raise ThermartError(f"the camera gave no frame while {subject} was on; pulse again")
    return illumination.fit_heating_rate(baseline, heating, on_s)
