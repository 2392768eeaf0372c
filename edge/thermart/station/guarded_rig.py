"""The safety step, which the control loop and the doctor share: frame, supervisor, lamps."""

from collections.abc import Callable
from typing import NamedTuple

from thermart.domain.plan import Limits, Plan
from thermart.domain.sequence import FrameRecord
from thermart.domain.state import Fault
from thermart.station.devices import Rig
from thermart.station.lamp_controller import LampController
from thermart.station.persistent_state import PersistentState, StateStore
from thermart.station.run_snapshot import RunSnapshot
from thermart.station.safety.lease import StopReason
from thermart.station.safety.supervisor import Supervisor


class StepResult(NamedTuple):
    frame: FrameRecord | None
    is_button_pressed: bool


class GuardedRig:
    """A rig whose lamps follow a supervisor, which starts from `store`'s faults and heat.

    For use by one thread. It never waits for the disk. Call `save_state` after each other method
    that changes it.
    """

    def __init__(self, rig: Rig, limits: Limits, store: StateStore) -> None:
        self._source, self._clock, self._store = rig.source, rig.clock, store
        self.supervisor = Supervisor(
            limits,
            is_radiometric=rig.is_radiometric,
            now_s=rig.clock.now(),
            baseline=store.initial_state.baseline,
            faults=store.initial_state.faults,
        )
        self.lamp_controller = LampController(rig.lamps, self.supervisor, rig.clock)

    def poll_run(self) -> RunSnapshot | None:
        """Return the latest run, active or ended."""
        return self._source.poll_run(self.supervisor)

    def poll_active_run(self) -> RunSnapshot | None:
        run = self.poll_run()
        return run if run and not run.outcome else None

    def get_start_refusal(self, plan: Plan) -> str | None:
        return self._source.get_start_refusal(self.supervisor, plan)

    def start_run(self, plan: Plan) -> RunSnapshot:
        self._source.start_run(self.supervisor, plan)
        run = self.poll_run()
        assert run is not None
        return run

    def step(
        self, *, may_switch_on: bool = True, find_fault: Callable[[], Fault | None] = lambda: None
    ) -> StepResult:
        """Wait about one tick for a frame, and then renew or end the lamps' lease.

        The lamps are switched on only if `may_switch_on`, and once the persistent state is on disk.
        `find_fault` is the caller's own check, which runs just before the lease is applied.
        """
        may_switch_on = may_switch_on and self._store.is_synced
        frame = self._source.read_frame(self.supervisor, may_switch_on=may_switch_on)
        if fault := find_fault():
            self.supervisor.latch_fault(fault, self._clock.now())
        self.lamp_controller.apply_lease()
        return StepResult(frame, self.lamp_controller.poll_board())

    def end_heating(self, reason: StopReason) -> None:
        self.supervisor.end_heating(reason, self._clock.now())
        self.lamp_controller.apply_lease()

    def abort_run(self, outcome: str, reason: str) -> None:
        self._source.abort_run(self.supervisor, outcome, reason)
        self.lamp_controller.apply_lease()

    def reset_faults(self) -> None:
        self.supervisor.reset_faults()
        self.lamp_controller.reconnect()
        self.lamp_controller.apply_lease()

    def save_state(self, running_id: str | None = None) -> None:
        """Queue the faults, the paint's heat and the id of the open recording for the disk."""
        baseline = self.supervisor.get_persistent_baseline()
        self._store.save_state(PersistentState(self.supervisor.faults, running_id, baseline))
