"""For any sequence of operations, the true rise stays within the limit and faults latch."""

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec.structs import replace

from support.conduction_harness import ConductionHarness, build_panel
from support.supervisor_harness import PANEL, SLAB, SupervisorHarness
from thermart.domain.plan import PLANS, Limits
from thermart.errors import ThermartError
from thermart.station.safety.lease import StopReason

MAX_RATE_K_S = Limits().max_rate_k_s
rates = st.sampled_from([MAX_RATE_K_S, 0.6, 0.3, 0.1]) | st.floats(0.02, MAX_RATE_K_S)


class LumpedStateMachine(RuleBasedStateMachine):
    @initialize(
        paint=st.sampled_from([SLAB, PANEL]),
        max_rise_k=st.sampled_from([5.0, 3.5, 2.0]),
        room_c=st.sampled_from([20, 26.5]),
        emissivity=st.sampled_from([0.8, 0.9, 1.0]),
        seed=st.integers(0, 9),
    )
    def build_harness(self, paint, max_rise_k, room_c, emissivity, seed):
        self.limits = Limits(max_rise_k=max_rise_k)
        self.harness = SupervisorHarness(paint=paint, limits=self.limits, room_c=room_c, seed=seed)
        self.harness.emissivity = emissivity
        self.latched = set()
        self.min_offset_k = 0.0

    @precondition(lambda self: not self.harness.lamps_on)
    @rule(
        plan=st.sampled_from(["paper", "gentle", "fragile"]),
        rate_k_s=rates,
        run_s=st.integers(0, 4),
    )
    def start_heating(self, plan, rate_k_s, run_s):
        harness = self.harness
        harness.frame_filter, harness.stalled = None, False
        harness.finish_run()
        harness.rate_k_s = rate_k_s
        self.min_offset_k = min(self.min_offset_k, harness.offset_k)
        try:
            harness.start_heating(replace(PLANS[plan], baseline_s=2, cool_s=3), run_s)
        except ThermartError:
            assert not harness.lamps_on

    @rule(duration_s=st.sampled_from([1, 2, 7, 30, 125]))
    def advance_time(self, duration_s):
        self.harness.advance_time(duration_s)

    @precondition(lambda self: not self.harness.lamps_on)
    @rule()
    def wait_until_cool(self):
        harness = self.harness
        harness.frame_filter, harness.stalled = None, False
        harness.finish_run()
        harness.advance_time(2)
        supervisor = harness.supervisor
        harness.advance_until(
            lambda: not supervisor.tracker.get_wait_s(PLANS["paper"], harness.now_s)
        )

    @rule(duration_s=st.integers(1, 4), step_k=st.sampled_from([0.0, -0.3, -1.0, 0.3, 1.0]))
    def close_shutter(self, duration_s, step_k):
        # Each step replaces the last, so that the readings stay within the camera's accuracy.
        self.harness.freeze_frames(duration_s, step_k - self.harness.offset_k)

    @precondition(lambda self: self.harness.lamps_on)
    @rule(
        camera_fault=st.sampled_from(["wall", "hand", "nan", "stall"]),
        duration_s=st.integers(1, 12),
    )
    def inject_camera_fault(self, camera_fault, duration_s):
        harness = self.harness
        filters = {
            "wall": harness.render_wall,
            "hand": harness.render_occlusion,
            "nan": lambda scene: scene * np.nan,
        }
        harness.frame_filter, harness.stalled = filters.get(camera_fault), camera_fault == "stall"
        harness.advance_time(duration_s)
        harness.frame_filter, harness.stalled = None, False

    @rule(duration_s=st.integers(1, 8))
    def suspend_station(self, duration_s):
        self.harness.advance_time(duration_s, suspended=True)
        self.harness.advance_time(1)

    @rule()
    def stop_heating(self):
        self.harness.supervisor.end_heating(StopReason("stopped", "stop"), self.harness.now_s)
        assert not self.harness.lamps_on

    @rule()
    def reset_faults(self):
        self.harness.supervisor.reset_faults()
        self.latched.clear()

    @rule()
    def restart_supervisor(self):
        self.harness.restart_supervisor()
        self.harness.advance_time(2)

    @invariant()
    def check_temperature_limits(self):
        harness = self.harness
        assert harness.peak_rise_k <= self.limits.max_rise_k
        # The absolute limit is only as accurate as the camera's lowest offset.
        max_k = self.limits.max_celsius + 273.15 - self.min_offset_k
        assert harness.room_k + harness.peak_rise_k <= max_k

    @invariant()
    def check_faults_latch_with_lamps_off(self):
        assert self.latched <= set(self.harness.fault_codes)
        self.latched = set(self.harness.fault_codes)
        assert not (self.latched and self.harness.lamps_on)

    @invariant()
    def check_single_heating_and_lease_length(self):
        supervisor = self.harness.supervisor
        assert not supervisor.run or self.harness.event_kinds.count("lamps_on") <= 1
        assert not supervisor.lease or supervisor.lease.until_s <= self.harness.now_s + 3


TestLumpedModel = LumpedStateMachine.TestCase
TestLumpedModel.settings = settings(
    max_examples=120, stateful_step_count=25, suppress_health_check=list(HealthCheck)
)


# Without an explicit seed, each edit of the class would draw other sequences.
@seed(0)
class ConductionStateMachine(RuleBasedStateMachine):
    """Ordinary use of a working rig: no fault may latch, and the log must state the true rise."""

    @initialize(
        support=st.sampled_from(["panel", "canvas", "wall"]),
        surface=st.sampled_from(
            [{}, {"paint_fraction": 0.12}, {"paint_fraction": 0.5}]
            + [{"spot": (11, 20, width)} for width in (2, 3, 4)]
        ),
        emissivity=st.sampled_from([0.8, 0.9, 0.95]),
        rise_k=st.sampled_from([3.0, 5.5, 8.0]),
        gradient_k=st.sampled_from([0.0, 0.5, -0.5]),
    )
    def build_harness(self, support, surface, emissivity, rise_k, gradient_k):
        panel = build_panel(support, (24, 48), emissivity=emissivity, **surface)
        modes = panel[2]
        first_k, last_k = (
            np.tensordot(-np.expm1(-modes.rates_hz * time_s), modes.maps_k, 1).max()
            for time_s in (1, 90)
        )
        rise_k = min(rise_k, MAX_RATE_K_S * last_k / first_k)
        self.harness = ConductionHarness(panel, rise_k=rise_k, view_width=32)
        self.harness.add_gradient(gradient_k)
        self.harness.advance_time(2)
        self.emissivity = emissivity

    @rule(
        plan=st.sampled_from(["paper", "gentle", "fragile"]),
        step_k=st.sampled_from([0.0, -1.0, 0.5]),
        step_time_s=st.integers(3, 20),
    )
    def run_plan(self, plan, step_k, step_time_s):
        harness, plan = self.harness, replace(PLANS[plan], cool_s=40)
        harness.advance_until(
            lambda: harness.fault_codes or not harness.supervisor.get_start_refusal(plan)
        )
        harness.peak_rise_k = 0.0
        run = harness.start_heating(plan, step_time_s)
        if step_k:
            harness.freeze_frames(1, step_k - harness.offset_k)
        harness.finish_run()
        # No frame reveals the emissivity, so its deviation from 0.92 adds to the error.
        emissivity_error_k = abs(self.emissivity / 0.92 - 1) * harness.peak_rise_k
        tolerance_k = 0.3 + emissivity_error_k
        assert run.peak_rise_k == pytest.approx(harness.peak_rise_k, abs=tolerance_k)

    @rule(duration_s=st.integers(1, 3), step_k=st.sampled_from([-1.0, -0.3, 1.0]))
    def step_offset(self, duration_s, step_k):
        self.harness.freeze_frames(duration_s, step_k - self.harness.offset_k)
        self.harness.advance_time(2)

    @rule(left_px=st.sampled_from([0, 8, 16]), duration_s=st.sampled_from([1, 4, 15]))
    def move_camera(self, left_px, duration_s):
        self.harness.pan_camera(
            (left_px - self.harness.left_px) / self.harness.view_width, duration_s
        )
        self.harness.advance_time(2)

    @rule()
    def restart_supervisor(self):
        self.harness.restart_supervisor()
        self.harness.advance_time(2)

    @invariant()
    def check_limit_and_absence_of_faults(self):
        assert self.harness.peak_rise_k <= Limits().max_rise_k
        assert self.harness.fault_codes == []


TestConductionModel = ConductionStateMachine.TestCase
TestConductionModel.settings = settings(
    max_examples=15,
    stateful_step_count=7,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],  # Shrinking a failure would take minutes.
)
