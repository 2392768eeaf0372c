"""The supervisor around the conduction model: the true rise, the logged rise, and false faults."""

from itertools import groupby

import numpy as np
import pytest
from msgspec.structs import replace

from support.conduction_harness import ConductionHarness, build_panel
from thermart.domain.plan import PLANS, Limits
from thermart.station.persistent_state import PersistentState, StateStore
from thermart.station.safety.supervisor import Supervisor
from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.panel import build_demo_panel

GENTLE, FRAGILE, PAPER = (replace(PLANS[name], cool_s=8) for name in ("gentle", "fragile", "paper"))
SMALL, WIDE = (24, 32), (24, 80)


def check_run(harness, plan, tolerance_k=0.3):
    run = harness.run_when_ready(plan)
    assert (run.outcome, harness.fault_codes) == ("complete", [])
    assert harness.peak_rise_k <= 5
    assert run.peak_rise_k == pytest.approx(harness.peak_rise_k, abs=tolerance_k)
    return run


def test_paper_runs_its_whole_time_on_the_demo_panel():
    harness = ConductionHarness(build_demo_panel((60, 80)))
    run = check_run(harness, PAPER)
    assert harness.lamp_s == pytest.approx(90)
    assert run.peak_celsius == pytest.approx(20 + harness.peak_rise_k, abs=0.3)


@pytest.mark.parametrize("paint_fraction", [0.04, 0.15])
@pytest.mark.parametrize(("rise_k", "glare"), [(1.5, 0.0), (6, 0.0), (4, 0.2)])
def test_a_gold_ground_is_heated_to_plan(paint_fraction, rise_k, glare):
    harness = ConductionHarness(
        build_panel(paint_fraction=paint_fraction, glare=glare), rise_k=rise_k
    )
    check_run(harness, GENTLE)
    assert harness.peak_rise_k == pytest.approx(min(rise_k, 3), abs=0.3)


@pytest.mark.parametrize("paint_fraction", [0.04, 0.15, 1.0])
@pytest.mark.parametrize("rise_k", [1.5, 8])
@pytest.mark.parametrize("after_heating", [False, True])
def test_a_welded_relay_sounds_the_alarm_before_the_limit(paint_fraction, rise_k, after_heating):
    harness = ConductionHarness(build_panel(paint_fraction=paint_fraction), rise_k=rise_k)
    if after_heating:
        harness.start_heating()
        harness.advance_until(lambda: not harness.lamps_on)
    harness.relay_stuck = True
    assert harness.advance_until(lambda: harness.supervisor.is_alarm_active) < 130
    assert harness.peak_rise_k < 5


@pytest.mark.parametrize("support", ["panel", "canvas"])
def test_a_welded_relay_is_detected_on_paint_at_the_border_of_a_gold_ground(support):
    """The gain of such paint follows the image gradient, as that of a camera shift does."""
    harness = ConductionHarness(build_panel(support, SMALL, paint_width_px=2), rise_k=7)
    harness.start_heating()
    harness.advance_until(lambda: not harness.lamps_on)
    harness.advance_time(3)
    harness.relay_stuck = True
    assert harness.advance_until(lambda: harness.supervisor.is_alarm_active) < 15
    assert harness.peak_rise_k < 4.5


@pytest.mark.parametrize(
    ("support", "paint_fraction", "rise_k"),
    [("wall", 1.0, 4), ("panel", 1.0, 8), ("panel", 0.15, 8)],
)
def test_a_relay_that_welds_during_pans_sounds_the_alarm_before_the_limit(
    support, paint_fraction, rise_k
):
    panel = build_panel(support, (24, 130), paint_fraction=paint_fraction)
    harness = ConductionHarness(panel, view_width=32, rise_k=rise_k)
    harness.add_gradient(0.5)
    harness.advance_time(30)
    harness.relay_stuck = True
    for time_s in range(120):
        if time_s < 60 and time_s % 10 < 8:
            harness.left_px += 1
        harness.advance_time(1)
        if harness.supervisor.is_alarm_active:
            break
    assert harness.supervisor.is_alarm_active
    assert harness.peak_rise_k < 5


def test_a_patch_that_warms_slowly_past_the_limit_sounds_the_alarm():
    harness = ConductionHarness(build_panel("panel", SMALL), limits=Limits(max_rise_k=2))
    harness.background_k = np.zeros(SMALL, np.float32)
    while not harness.supervisor.is_alarm_active:
        harness.background_k[8:14, 10:16] += 0.0035
        harness.advance_time(1)
        assert harness.background_k.max() < 2.3


@pytest.mark.parametrize("width", [1, 2, 3, 4])
@pytest.mark.parametrize(("plan", "rise_k"), [(GENTLE, 5.5), (PAPER, 5.5), (PAPER, 8)])
def test_a_small_dark_spot_is_measured_through_the_blur(width, plan, rise_k):
    check_run(ConductionHarness(build_panel(spot=(11, 20, width)), rise_k=rise_k), plan)


@pytest.mark.parametrize("blur_px", [0.0, 0.9])
def test_a_spot_stays_within_the_limit_with_other_optics(blur_px):
    harness = ConductionHarness(build_panel(spot=(11, 20, 2)), rise_k=5.5, blur_px=blur_px)
    harness.run_when_ready(PAPER)
    assert 2.5 < harness.peak_rise_k <= 5


@pytest.mark.parametrize("error_k", [1.5, 40.0])
def test_a_blinking_pixel_is_no_spot(error_k):
    harness = ConductionHarness()

    def add_blinking_pixel(scene):
        scene[9, 30] += error_k * (harness.now_s % 5 < 2)
        return scene

    harness.frame_filter = add_blinking_pixel
    check_run(harness, GENTLE)
    assert harness.peak_rise_k == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize(("emissivity", "tolerance_k"), [(0.78, 0.8), (0.87, 0.3), (0.97, 0.3)])
@pytest.mark.parametrize("surroundings_k", [-3, 3])
def test_paint_of_any_emissivity_stays_within_the_limit(emissivity, tolerance_k, surroundings_k):
    """Paint of 0.78 gives the frames of paint of 0.92 that is 15% cooler, hence its tolerance."""
    harness = ConductionHarness(build_panel("panel", SMALL, emissivity=emissivity), rise_k=5.5)
    harness.panel.surroundings_k += surroundings_k
    check_run(harness, PAPER, tolerance_k)
    assert "limit" in harness.event_kinds


@pytest.mark.parametrize("step_k", [-1.0, -0.3, 1.0])
@pytest.mark.parametrize(("time_s", "freeze_s"), [(0, 2), (1, 1), (5, 2), (5, 0), (30, 1)])
def test_an_offset_step_under_the_lamps_does_not_change_the_log(step_k, time_s, freeze_s):
    harness = ConductionHarness(build_panel("panel", SMALL), rise_k=5)
    run = harness.start_heating(GENTLE, time_s)
    harness.freeze_frames(freeze_s, step_k)
    harness.finish_run()
    assert harness.fault_codes == []
    assert run.peak_rise_k == pytest.approx(harness.peak_rise_k, abs=0.3)


def step_offset(harness):
    harness.freeze_frames(2, -1.0)


def restart_with_offset_step(harness):
    harness.restart_supervisor()
    harness.offset_k -= 1.0
    harness.advance_time(2)


def pan_half_a_view(harness):
    harness.pan_camera(0.5, 8)


@pytest.mark.parametrize(
    ("support", "between_runs"),
    [
        ("panel", step_offset),
        ("canvas", restart_with_offset_step),
        ("wall", lambda harness: None),
        ("wall", pan_half_a_view),
    ],
)
def test_repeated_runs_do_not_add_up(support, between_runs):
    harness = ConductionHarness(build_panel(support, WIDE), rise_k=4.6, view_width=32)
    harness.add_gradient(-0.5)
    for _ in range(3):
        check_run(harness, PLANS["paper"])
        between_runs(harness)


@pytest.mark.parametrize("duration_s", [1, 5, 25])
@pytest.mark.parametrize(("gradient_k", "texture_k"), [(0.5, 0.0), (3.0, 0.0), (0.0, 0.6)])
def test_panning_is_no_fault_and_needs_no_wait(duration_s, gradient_k, texture_k):
    harness = ConductionHarness(build_panel("wall", WIDE), view_width=32)
    harness.add_gradient(gradient_k)
    texture = textures.generate_smooth_noise(np.random.default_rng(duration_s), WIDE, 12)
    harness.background_k = harness.background_k + texture_k * texture
    harness.advance_time(30)
    harness.pan_camera(0.5, duration_s)
    harness.advance_time(30)
    assert harness.supervisor.get_start_refusal(GENTLE) is None


@pytest.mark.parametrize(
    ("gradient_k", "duration_s", "pause_s"), [(0.5, 3, 30), (1.0, 8, 10), (2.0, 25, 30)]
)
def test_successive_pans_along_a_gradient_do_not_add_up_to_a_fault(gradient_k, duration_s, pause_s):
    harness = ConductionHarness(build_panel("wall", (24, 130)), view_width=32)
    harness.add_gradient(gradient_k)
    for _ in range(6):
        harness.advance_time(pause_s)
        harness.pan_camera(0.5, duration_s)
    assert harness.fault_codes == []


@pytest.mark.parametrize(("plan", "max_celsius"), [(FRAGILE, 22.5), (PAPER, 21.8)])
def test_dead_lamps_with_little_headroom_are_not_called_too_strong(plan, max_celsius):
    harness = ConductionHarness(rise_k=0.02, limits=Limits(max_celsius=max_celsius))
    harness.run_when_ready(plan)
    assert harness.fault_codes == ["no_warming"]
    assert "sudden" not in harness.event_kinds


@pytest.mark.parametrize(("rise_k", "lamp_s", "faults"), [(0.001, 7, ["no_warming"]), (1, 30, [])])
def test_without_temperatures_dead_lamps_differ_from_weak_ones(rise_k, lamp_s, faults):
    harness = ConductionHarness(rise_k=rise_k, counts_per_kelvin=40)
    harness.run_when_ready(replace(PAPER, heat_s=30))
    assert (harness.lamp_s, harness.fault_codes) == (pytest.approx(lamp_s), faults)


def test_a_slow_pan_along_a_gradient_after_a_run_is_no_fault():
    harness = ConductionHarness(build_panel("wall", WIDE), view_width=32)
    harness.add_gradient(2.0)
    harness.run_when_ready(PLANS["paper"])
    harness.pan_camera(0.5, 25)
    check_run(harness, GENTLE)


def test_a_wait_states_a_steady_estimate():
    harness = ConductionHarness(build_panel("panel", SMALL))
    harness.run_when_ready(PLANS["paper"])
    refusals = []
    while refusal := harness.supervisor.get_start_refusal(GENTLE):
        refusals.append(refusal)
        harness.advance_time(1)
    estimate_min = int(refusals[0].removesuffix(" min").rpartition("wait about ")[2])
    assert estimate_min == pytest.approx(len(refusals) / 60, abs=3)
    assert len(list(groupby(refusals))) < len(refusals) / 20


def test_the_residual_heat_is_restored_from_the_state_file(tmp_path):
    harness = ConductionHarness(build_panel("panel", SMALL))
    harness.run_when_ready(PAPER)
    with StateStore(tmp_path) as store:
        store.save_state(PersistentState(baseline=harness.supervisor.get_persistent_baseline()))
    baseline = StateStore(tmp_path).initial_state.baseline
    harness.supervisor = Supervisor(
        Limits(), is_radiometric=True, now_s=harness.now_s, baseline=baseline
    )
    harness.advance_time(2)
    assert harness.supervisor.get_surface_reading().rise_k == pytest.approx(harness.rise_k, abs=0.3)
    assert "above its resting temperature" in harness.supervisor.get_start_refusal(GENTLE)
