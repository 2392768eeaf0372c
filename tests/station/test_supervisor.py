"""The safety rules, one by one, on simulated paint whose true temperature is known."""

import itertools

import numpy as np
import pytest
from msgspec.structs import replace

from support.supervisor_harness import PANEL, SLAB, SupervisorHarness
from thermart.domain.plan import PLANS, Limits
from thermart.errors import ThermartError
from thermart.station.safety.lease import PaintReading, StopReason, compute_lease
from thermart_hardware.frame import Frame
from thermart_hardware.lamps import MAX_LEASE_S

FOUR_K_IN_90_S = 0.32
SHORT_PLAN = replace(PLANS["gentle"], baseline_s=2, cool_s=3)


def test_paper_runs_its_whole_time_at_a_rise_of_four_kelvin():
    harness = SupervisorHarness(rate_k_s=FOUR_K_IN_90_S)
    run = harness.start_heating("paper")
    harness.finish_run()
    assert 3.8 < harness.peak_rise_k < 4.2
    assert harness.lamp_s == pytest.approx(90)
    assert harness.now_s - run.origin_s == pytest.approx(280.5)
    assert (run.outcome, harness.fault_codes) == ("complete", [])


@pytest.mark.parametrize(("plan", "target_k"), [("gentle", 3.0), ("fragile", 1.5)])
@pytest.mark.parametrize(("paint", "rate_k_s"), [(PANEL, 0.3), (PANEL, 1.0), (SLAB, 0.1)])
def test_a_plan_ends_at_its_rise(plan, target_k, paint, rate_k_s):
    harness = SupervisorHarness(rate_k_s=rate_k_s, paint=paint)
    run = harness.start_heating(plan)
    harness.finish_run()
    assert harness.peak_rise_k == pytest.approx(target_k, abs=0.25)
    assert harness.event_kinds[:3] == ["lamps_on", "lamps_off", "planned"]
    assert ("sudden" in harness.event_kinds) == (harness.lamp_s < 2.5)
    assert (run.outcome, harness.fault_codes) == ("complete", [])


def test_weak_lamps_heat_for_the_plans_time_without_a_fault():
    harness = SupervisorHarness(rate_k_s=FOUR_K_IN_90_S / 4)
    harness.start_heating()
    harness.finish_run()
    assert (harness.lamp_s, harness.fault_codes) == (pytest.approx(90), [])


def test_fragile_runs_under_a_limit_of_two_kelvin():
    harness = SupervisorHarness(rate_k_s=0.2, limits=Limits(max_rise_k=2))
    harness.start_heating("fragile")
    harness.finish_run()
    assert harness.peak_rise_k == pytest.approx(1.5, abs=0.2)


@pytest.mark.parametrize(
    ("room_c", "limits", "rate_k_s", "expected_text", "max_k"),
    [
        (20, Limits(), 0.7, "a 5 K rise", 5.0),
        (27, Limits(), 0.7, "30 °C", 3.0),
        (20, Limits(max_lamp_s=20), 0.3, "20 s of lamp time", 2.0),
    ],
)
def test_heating_ends_short_of_a_limit_and_names_it(room_c, limits, rate_k_s, expected_text, max_k):
    harness = SupervisorHarness(rate_k_s=rate_k_s, room_c=room_c, limits=limits)
    run = harness.start_heating("paper")
    harness.finish_run()
    assert max_k - 1.2 < harness.peak_rise_k < max_k
    assert [expected_text in event.text for event in run.events if event.kind == "limit"] == [True]
    assert (run.outcome, harness.fault_codes) == ("complete", [])


@pytest.mark.parametrize("rate_k_s", [1.0, 0.6, 0.25])
def test_no_freeze_or_covered_camera_at_any_time_lets_the_rise_pass_the_limit(rate_k_s):
    """A freeze may end with the readings shifted down, which hides heat."""
    delays_s = range(0, int(5 / rate_k_s), 1 if rate_k_s > 0.5 else 3)
    camera_faults = [(1, 0.0), (1, -0.4), (1, -1.0), (2, -1.0), (6, 0.0), "wall"]
    for delay_s, camera_fault in itertools.product(delays_s, camera_faults):
        harness = SupervisorHarness(rate_k_s=rate_k_s, paint=SLAB)
        harness.emissivity = 0.9
        harness.start_heating(replace(SHORT_PLAN, rise_k=None), delay_s)
        if camera_fault == "wall":
            harness.frame_filter = harness.render_wall
        else:
            harness.freeze_frames(*camera_fault)
        harness.finish_run()
        assert harness.peak_rise_k <= 5.0, (delay_s, camera_fault)


@pytest.mark.parametrize("is_uniform", [False, True])
@pytest.mark.parametrize("max_rise_k", [2.0, 5.0])
def test_a_camera_covered_just_after_it_first_saw_warming_ends_the_heating(max_rise_k, is_uniform):
    """So little warming has been measured that its end could be mistaken for weak lamps."""
    fault_count = 0
    for rate_k_s, delay_s in itertools.product([0.06, 0.1, 0.2, 0.3, 0.6, 0.8], [1, 2, 4]):
        harness = SupervisorHarness(
            rate_k_s=rate_k_s, paint=SLAB, limits=Limits(max_rise_k=max_rise_k)
        )
        harness.emissivity = 0.9
        if is_uniform:
            harness.absorption[:] = 1.0
        harness.start_heating(replace(SHORT_PLAN, rise_k=None), delay_s)
        harness.frame_filter = harness.render_wall
        harness.finish_run()
        assert harness.peak_rise_k <= max_rise_k, (rate_k_s, delay_s)
        assert harness.lamp_s < 16, (rate_k_s, delay_s)
        if harness.fault_codes:
            fault_count += 1
            assert harness.fault_codes in (["no_warming"], ["view_changed"]), (rate_k_s, delay_s)
        else:
            # The low limit ended the heating first, at the latest within the current lease.
            assert (max_rise_k, harness.event_kinds[2]) == (2.0, "limit"), (rate_k_s, delay_s)
            assert harness.lamp_s <= delay_s + MAX_LEASE_S, (rate_k_s, delay_s)
    assert fault_count >= 4


@pytest.mark.parametrize("rate_k_s", [1.0, 0.3, 0.06])
@pytest.mark.parametrize(("room_c", "max_k"), [(20, 5.0), (26, 4.0)])
def test_paint_that_reads_a_tenth_low_stays_within_the_limits(rate_k_s, room_c, max_k):
    harness = SupervisorHarness(rate_k_s=rate_k_s, paint=SLAB, room_c=room_c)
    harness.emissivity = 0.9
    harness.start_heating(replace(SHORT_PLAN, rise_k=None, heat_s=120))
    harness.finish_run()
    assert "limit" in harness.event_kinds
    assert max_k - 1.5 < harness.peak_rise_k <= max_k


@pytest.mark.parametrize("plan", ["gentle", "fragile"])
def test_a_sudden_increase_in_lamp_power_stays_within_the_limit(plan):
    for delay_s in range(2, 30, 3):
        harness = SupervisorHarness(rate_k_s=0.1, paint=SLAB)
        harness.start_heating(replace(PLANS[plan], baseline_s=2, cool_s=3), delay_s)
        harness.rate_k_s = 1.0
        harness.finish_run()
        assert harness.peak_rise_k <= 5.0


@pytest.mark.parametrize("step_k", [0.0, 0.3, -0.3])
def test_a_short_freeze_is_no_fault_in_any_phase(step_k):
    harness = SupervisorHarness(rate_k_s=0.25)
    harness.freeze_frames(3, step_k)
    run = harness.start_heating("paper", 20)
    harness.freeze_frames(1, step_k)
    harness.advance_until(lambda: not harness.lamps_on)
    harness.freeze_frames(3, step_k)
    harness.finish_run()
    assert (run.outcome, harness.fault_codes, harness.lamp_s) == ("complete", [], pytest.approx(90))


def test_a_lapsed_lease_ends_the_heating_permanently_but_is_no_fault():
    harness = SupervisorHarness()
    run = harness.start_heating("gentle", 10)
    harness.freeze_frames(3)
    harness.finish_run()
    assert harness.lamp_s == pytest.approx(13)
    assert (run.outcome, harness.fault_codes, harness.event_kinds[-1]) == ("stopped", [], "lapsed")


@pytest.mark.parametrize("value", [np.nan, np.inf, 400.0, 0.0])
def test_one_bad_pixel_is_no_fault_and_no_rise(value):
    def filter_frame(scene):
        scene[5, 7] = value
        return scene

    harness = SupervisorHarness()
    harness.start_heating("gentle", 3)
    harness.frame_filter = filter_frame
    harness.finish_run()
    assert (harness.fault_codes, harness.peak_rise_k) == ([], pytest.approx(3, abs=0.2))


@pytest.mark.parametrize(
    ("inject_fault", "code", "max_cutoff_s"),
    [
        (lambda harness: setattr(harness, "stalled", True), "camera_stale", 3),
        (lambda harness: setattr(harness, "frozen", True), "camera_frozen", 3),
        (
            lambda harness: setattr(harness, "frame_filter", lambda scene: scene * np.nan),
            "camera_invalid",
            1,
        ),
        (
            lambda harness: setattr(harness, "frame_filter", lambda scene: scene - 210),
            "camera_invalid",
            1,
        ),
        (lambda harness: setattr(harness, "frame_filter", harness.render_wall), "view_changed", 1),
        (lambda harness: setattr(harness, "frame_filter", np.fliplr), "view_changed", 1),
        (lambda harness: harness.advance_time(3, suspended=True), "held_up", 3),
    ],
)
def test_a_fault_ends_the_heating_and_latches(inject_fault, code, max_cutoff_s):
    harness = SupervisorHarness()
    run = harness.start_heating("paper", 25)
    inject_fault(harness)
    harness.advance_time(8)
    assert harness.lamp_s <= 25 + max_cutoff_s + 1e-6
    harness.frame_filter, harness.stalled, harness.frozen = None, False, False
    harness.finish_run()
    assert (harness.fault_codes[0], run.outcome) == (code, "fault")
    assert harness.now_s - run.lamps_off_s >= 180
    with pytest.raises(ThermartError, match="a fault is latched"):
        harness.start_run()


def test_old_frames_get_no_lease():
    harness = SupervisorHarness()
    harness.start_heating("paper", 10)
    until_s = harness.supervisor.lease.until_s
    harness.advance_time(2, suspended=True)
    harness.supervisor.process_frame(Frame(harness._pixels, harness.now_s - 1.6), harness.now_s)
    assert harness.supervisor.lease.until_s == until_s


@pytest.mark.parametrize("field", ["time_s", "rise_k", "peak_k", "rate_k_s"])
def test_a_reading_that_is_not_a_number_gets_no_lease(field):
    values = {"time_s": 10.0, "rise_k": 1.0, "peak_k": 294.0, "rate_k_s": 0.05}
    for plan in PLANS.values():
        assert not isinstance(
            compute_lease(PaintReading(**values), plan, Limits(), lamps_on_s=0, now_s=10),
            StopReason,
        )
        invalid = PaintReading(**{**values, field: np.nan})
        assert isinstance(
            compute_lease(invalid, plan, Limits(), lamps_on_s=0, now_s=10), StopReason
        )


@pytest.mark.parametrize("counts_per_kelvin", [None, 40])
def test_lamps_that_warm_nothing_in_view_are_a_fault(counts_per_kelvin):
    harness = SupervisorHarness(rate_k_s=0.0, counts_per_kelvin=counts_per_kelvin)
    harness.start_heating()
    harness.advance_time(25)
    assert harness.fault_codes == ["no_warming"]
    assert round(harness.lamp_s) <= (7 if counts_per_kelvin else 4)


def test_warming_of_under_two_percent_of_the_view_is_a_fault():
    harness = SupervisorHarness()
    harness.absorption[:] = 0.0
    harness.absorption[8:10, 12:16] = 1.0
    harness.start_heating("gentle", 10)
    assert harness.fault_codes == ["no_warming"]


def test_a_beam_on_one_spot_is_guarded_before_any_warming_is_widespread():
    harness = SupervisorHarness(rate_k_s=1.8, paint=SLAB)
    harness.absorption = np.where(harness.absorption == 1, 1.0, 0.0)
    harness.start_heating("paper", 10)
    assert harness.peak_rise_k < 5.5
    assert harness.lamp_s <= 3


def test_lamps_that_fail_during_the_heating_are_a_fault():
    harness = SupervisorHarness()
    harness.start_heating("paper", 30)
    harness.rate_k_s = 0.0
    harness.advance_time(10)
    assert harness.fault_codes == ["no_warming"]


@pytest.mark.parametrize("state", ["idle", "baseline", "cooling", "fault"])
def test_warming_with_the_lamps_off_sounds_the_alarm_in_any_state(state):
    harness = SupervisorHarness()
    if state == "baseline":
        harness.start_run()
    elif state == "cooling":
        harness.start_heating()
        harness.advance_until(lambda: not harness.lamps_on)
    elif state == "fault":
        harness.freeze_frames(8)
    before_k, harness.relay_stuck = harness.rise_k, True
    harness.advance_until(lambda: harness.supervisor.is_alarm_active, timeout_s=30)
    assert harness.rise_k < before_k + 1.0
    assert not harness.lamps_on


@pytest.mark.parametrize("rate_k_s", [FOUR_K_IN_90_S, 0.45])
def test_one_lamp_of_the_two_that_stays_on_sounds_the_alarm(rate_k_s):
    """The paint first cools, and then warms far more slowly than it did under both."""
    harness = SupervisorHarness(rate_k_s=rate_k_s)
    harness.start_heating()
    harness.advance_until(lambda: not harness.lamps_on)
    harness.relay_stuck, harness.rate_k_s = True, rate_k_s / 2
    harness.advance_until(lambda: harness.supervisor.is_alarm_active, timeout_s=330)
    assert harness.peak_rise_k < 5


def test_a_room_that_warms_after_a_run_sounds_no_alarm():
    harness = SupervisorHarness()
    harness.start_heating()
    for _ in range(1200):
        harness.room_k += 3 / 3600
        harness.advance_time(1)
    assert (harness.fault_codes, harness.supervisor.get_start_refusal(SHORT_PLAN)) == ([], None)


def test_heat_from_a_stuck_lamp_is_retained_after_reset():
    harness = SupervisorHarness()
    harness.relay_stuck = True
    harness.advance_time(40)
    harness.relay_stuck = False
    harness.advance_time(3)
    harness.supervisor.reset_faults()
    harness.advance_time(3)
    with pytest.raises(ThermartError, match="above its resting temperature"):
        harness.start_run()


def test_aiming_people_and_a_warming_room_sound_no_alarm():
    harness = SupervisorHarness()
    for second in range(400):
        harness.room_k += 5 / 3600
        harness.frame_filter = [
            None,
            harness.render_occlusion,
            lambda scene: scene + 2 * harness.absorption,
        ][second // 7 % 3]
        harness.advance_time(1)
    assert harness.fault_codes == []


def test_occlusion_restarts_the_baseline():
    harness = SupervisorHarness()
    run = harness.start_run()
    harness.advance_time(8)
    harness.frame_filter = harness.render_occlusion
    harness.advance_time(3)
    assert harness.last_frame.occluded
    harness.frame_filter = None
    assert harness.advance_until(lambda: harness.lamps_on) == 11
    assert harness.event_kinds[0] == "hand"
    harness.finish_run()
    assert run.peak_rise_k == pytest.approx(harness.peak_rise_k, abs=0.2)
    assert run.outcome == "complete"


def test_persistent_occlusion_cancels_the_run():
    harness = SupervisorHarness()
    run = harness.start_run()
    harness.frame_filter = harness.render_occlusion
    harness.finish_run()
    assert (run.outcome, harness.lamp_s) == ("cancelled", 0)


def test_occlusion_ends_the_heating_and_only_its_frames_are_marked():
    harness = SupervisorHarness()
    run = harness.start_heating("gentle", 20)
    occlusion_flags = []
    for view in [harness.render_occlusion] * 3 + [None] * 3:
        harness.frame_filter = view
        harness.advance_time(1)
        occlusion_flags.append(harness.last_frame.occluded)
    harness.finish_run()
    assert occlusion_flags == [True] * 3 + [False] * 3
    assert (harness.lamp_s, harness.fault_codes, harness.event_kinds[-1]) == (
        pytest.approx(21),
        [],
        "hand",
    )
    assert run.peak_rise_k < 2.5


def test_stop_ends_the_heating_and_the_cooling_is_still_recorded():
    harness = SupervisorHarness()
    run = harness.start_heating("gentle", 20)
    harness.supervisor.end_heating(StopReason("stopped", "stop"), harness.now_s)
    assert not harness.lamps_on
    assert harness.advance_until(lambda: run.outcome) == 180


def test_too_little_headroom_is_refused_with_the_warm_spot():
    harness = SupervisorHarness(room_c=26)
    harness.frame_filter = lambda scene: scene + 1.2 * (harness.absorption == 1)
    harness.advance_time(2)
    with pytest.raises(ThermartError, match=r"27\.\d °C.*30 °C.*row (8|9|1[0-5]), column 1[2-9]"):
        harness.start_run()
    assert harness.start_heating("fragile").phase == "heating"


def test_the_baseline_persists_across_a_run_a_reset_and_a_restart():
    harness = SupervisorHarness()
    harness.start_heating(SHORT_PLAN)
    harness.finish_run()
    harness.supervisor.reset_faults()
    harness.restart_supervisor()
    harness.advance_time(2)
    with pytest.raises(ThermartError, match="above its resting temperature"):
        harness.start_run()
    harness.advance_until(lambda: not harness.supervisor.get_start_refusal(SHORT_PLAN))
    assert 0.3 < harness.rise_k < 0.55


def test_a_crash_causes_a_wait_only_if_the_lamps_may_have_been_on():
    for elapsed_s, must_wait in (5, False), (12, True):
        harness = SupervisorHarness()
        harness.start_run()
        harness.advance_time(elapsed_s)
        harness.restart_supervisor()
        harness.advance_time(2)
        assert bool(harness.supervisor.get_start_refusal(SHORT_PLAN)) == must_wait


def test_noise_does_not_revoke_readiness_but_new_heat_does():
    harness = SupervisorHarness()
    harness.start_heating(SHORT_PLAN)
    harness.finish_run()
    harness.advance_until(lambda: not harness.supervisor.get_start_refusal(SHORT_PLAN))
    for _ in range(20):
        harness.advance_time(1)
        assert not harness.supervisor.get_start_refusal(SHORT_PLAN)
    harness.relay_stuck, harness.rate_k_s = True, 0.05
    harness.advance_time(20)
    harness.supervisor.reset_faults()
    assert "above its resting temperature" in harness.supervisor.get_start_refusal(SHORT_PLAN)


def test_consecutive_runs_do_not_accumulate_heat():
    harness = SupervisorHarness(rate_k_s=0.5)
    for _ in range(6):
        harness.advance_until(lambda: not harness.supervisor.get_start_refusal(SHORT_PLAN))
        harness.start_heating(SHORT_PLAN)
        harness.finish_run()
    assert harness.peak_rise_k < 3.2


@pytest.mark.parametrize("drift_k_h", [-5, 2, 5])
def test_room_drift_after_a_run_causes_no_alarm_and_no_lockout(drift_k_h):
    harness = SupervisorHarness()
    harness.start_heating()
    harness.finish_run()
    while harness.supervisor.get_start_refusal(SHORT_PLAN):
        harness.room_k += drift_k_h / 3600
        harness.advance_time(1)
        assert (harness.fault_codes, harness.now_s < 1200) == ([], True)


def test_without_temperatures_only_the_lamp_time_applies_and_the_paint_rests_ten_minutes():
    harness = SupervisorHarness(counts_per_kelvin=40)
    run = harness.start_heating(replace(SHORT_PLAN, heat_s=30))
    harness.finish_run()
    assert (harness.lamp_s, harness.fault_codes, run.peak_rise_k) == (pytest.approx(30), [], None)
    assert harness.advance_until(lambda: not harness.supervisor.get_start_refusal(SHORT_PLAN)) > 590


def test_without_temperatures_a_camera_that_was_being_aimed_at_boot_still_sees_the_lamps():
    harness = SupervisorHarness(counts_per_kelvin=40)
    harness.frame_filter = lambda scene: scene + harness.rng.normal(0, 30, scene.shape)
    harness.restart_supervisor()
    harness.advance_time(4)
    harness.frame_filter = None
    harness.advance_time(4)
    harness.start_heating(replace(SHORT_PLAN, heat_s=30))
    harness.finish_run()
    assert (harness.lamp_s, harness.fault_codes) == (pytest.approx(30), [])


def test_tripod_jitter_is_no_change_of_view():
    harness = SupervisorHarness()
    gilding = np.kron(harness.rng.integers(0, 2, (6, 8)), np.ones((4, 4))) * -4.0
    shifts_px = itertools.cycle([0.0, 0.12])

    def filter_frame(scene):
        scene = scene + gilding
        return scene + next(shifts_px) * (np.roll(scene, 1, axis=1) - scene)

    harness.frame_filter = filter_frame
    harness.advance_time(3)
    harness.start_heating(SHORT_PLAN)
    harness.finish_run()
    assert (harness.fault_codes, harness.event_kinds[2]) == ([], "planned")


def test_warming_that_peaks_at_the_border_is_reported():
    harness = SupervisorHarness()
    harness.absorption = np.tile(np.linspace(0.2, 1, 32), (24, 1))
    harness.start_heating(SHORT_PLAN)
    harness.finish_run()
    assert "border" in harness.event_kinds
