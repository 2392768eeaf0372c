"""A file as the station's frame source."""

import numpy as np
import pytest

from thermart.domain.plan import PLANS
from thermart.domain.state import Fault
from thermart.station.config.schema import CameraConfig, Config, VirtualConfig
from thermart.station.devices import open_rig
from thermart.station.guarded_rig import GuardedRig
from thermart.station.persistent_state import StateStore
from thermart.station.safety.lease import StopReason
from thermart_hardware.lamps import BOTH_OFF

LAMPS_ON = [False] * 2 + [True] * 4 + [False] * 2
PLAN = PLANS["paper"]


@pytest.fixture
def guard(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, (len(LAMPS_ON), 24, 32))
    frames = 293 + 1.5 * np.cumsum(LAMPS_ON)[:, None, None] + noise
    path = tmp_path / "run.npz"
    np.savez(path, frames=frames.astype(np.float32), unit="kelvin", lamps=LAMPS_ON, fps=1)
    camera = CameraConfig(driver="replay", source=str(path))
    config = Config(camera=camera, virtual=VirtualConfig(speed=1e6))
    with StateStore(tmp_path) as store, open_rig(config) as rig:
        yield GuardedRig(rig, config.limits, store)
    assert [lamps for _, lamps in rig.lamps.controller.switches] == [BOTH_OFF]


def test_each_replay_follows_the_files_phases_and_only_logs_an_exceeded_limit(guard):
    for _ in range(2):
        assert guard.get_start_refusal(PLAN) is None
        guard.start_run(PLAN)
        phases = []
        while guard.poll_active_run():
            if guard.step().frame:
                phases.append(guard.poll_run().phase)
            guard.end_heating(StopReason("stopped", "a stop has no heating to end"))
        run = guard.poll_run()
        assert phases == ["baseline"] * 2 + ["heating"] * 4 + ["cooling"] * 2
        assert (run.outcome, run.lamp_time_s, guard.supervisor.faults) == ("complete", 0, ())
        assert [(event.time_s, event.kind) for event in run.events] == [(5, "exceeded")]


def test_a_fault_ends_a_replay_and_refuses_the_next_until_reset(guard):
    guard.start_run(PLAN)
    guard.step(find_fault=lambda: Fault("disk", "the disk is full"))
    run = guard.poll_run()
    assert (run.outcome, [event.kind for event in run.events]) == ("fault", ["disk"])
    assert "the disk is full" in guard.get_start_refusal(PLAN)
    guard.reset_faults()
    assert guard.get_start_refusal(PLAN) is None
