import numpy as np
import pytest

import thermart
from support.command import run_expecting_error, run_thermart
from thermart_hardware.excitation import Excitation
from thermart_hardware.virtual.scene import pictures
from thermart_hardware.virtual.scene.panel import ROOM_K, build_demo_panel, generate_panel
from thermart_hardware.virtual.scene.surface import generate_surface
from thermart_hardware.virtual.simulate import record_panel, simulate

SHAPE = (48, 64)


def test_the_panel_reaches_the_requested_rise_in_steps_of_any_length():
    single_step, stepped = build_demo_panel(SHAPE, rise_k=3), build_demo_panel(SHAPE, rise_k=3)
    single_step.advance_time(90, (True, True))
    for _ in range(360):
        stepped.advance_time(0.25, (True, True))
    assert single_step.compute_temperature_k().max() - ROOM_K == pytest.approx(3, abs=0.01)
    assert stepped.compute_temperature_k() == pytest.approx(
        single_step.compute_temperature_k(), abs=1e-3
    )
    single_step.advance_time(50_000, (False, False))
    assert single_step.compute_temperature_k() == pytest.approx(ROOM_K, abs=0.01)


def test_each_lamp_warms_its_own_side_most():
    rises = []
    for lamps in (True, False), (False, True):
        panel = build_demo_panel(SHAPE)
        panel.advance_time(30, lamps)
        rises.append(panel.compute_temperature_k() - ROOM_K)
    left_fraction = rises[0] / sum(rises)
    assert left_fraction[:, 0].min() > 0.6 > 0.4 > left_fraction[:, -1].max()


def test_gilding_is_warmer_than_it_looks():
    panel = build_demo_panel(SHAPE)
    panel.advance_time(60, (True, True))
    apparent, true = (
        image[panel.gilded] - ROOM_K
        for image in (panel.compute_apparent_k(), panel.compute_temperature_k())
    )
    assert true.min() > 0.5
    assert (apparent < 0.15 * true).all()


def test_random_panels_cover_the_stated_ranges():
    panels = [generate_panel(np.random.default_rng(seed), (32, 40)) for seed in range(40)]
    defects = [defect for panel in panels for defect in panel.defects]
    assert any(not panel.defects for panel in panels)
    assert 0 < sum(panel.gilded.any() for panel in panels) < 20
    assert (
        min(defect.depth_mm for defect in defects)
        < 0.3
        < 2
        < max(defect.depth_mm for defect in defects)
        <= 3
    )
    assert (
        min(defect.gap_mm for defect in defects)
        < 0.03
        < 0.3
        < max(defect.gap_mm for defect in defects)
    )
    assert all(panel.labels.max() == len(panel.defects) for panel in panels)


def test_a_seed_gives_one_recording():
    first, again, other = (simulate(seed, shape=SHAPE).frames for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first[0], other[0])


def record_demo_panel(**options):
    panel = build_demo_panel(SHAPE)
    return record_panel(np.random.default_rng(5), panel, rise_k=3, cool_s=8, **options)


def test_an_excitation_of_one_step_gives_the_recording_of_baseline_s_and_heat_s():
    expected = record_demo_panel(baseline_s=4, heat_s=9)
    actual = record_demo_panel(excitation=Excitation.from_step(4, 9))
    assert actual.excitation == expected.excitation
    np.testing.assert_array_equal(actual.frames, expected.frames)


def test_pulses_are_recorded_and_reach_rise_k_together():
    excitation = Excitation(((2, 5), (7.5, 10.25), (12, 15)))
    recording = record_demo_panel(excitation=excitation, camera_faults=False)
    assert len(recording.frames) == 23
    assert np.flatnonzero(recording.lamps).tolist() == [2, 3, 4, 8, 9, 10, 12, 13, 14]
    level_k = (recording.clean - recording.clean[0]).mean(axis=(1, 2))
    assert level_k[2] == 0 < level_k[7] < level_k[5] < level_k[10] < level_k[15]

    # The panel keeps its lamp power, so a replay from rest gives the true peak.
    panel = recording.panel
    panel.advance_time(1e6, (False, False))
    for duration_s, is_on in (3, True), (2.5, False), (2.75, True), (1.75, False), (3, True):
        panel.advance_time(duration_s, (is_on, is_on))
    assert panel.compute_temperature_k().max() - panel.room_k == pytest.approx(3, abs=0.01)


def test_a_flash_between_two_frames_heats_the_panel():
    recording = record_demo_panel(excitation=Excitation.from_step(2.2, 0.1), camera_faults=False)
    assert not recording.lamps.any()
    assert (recording.clean[4] - recording.clean[2]).mean() > 0.1


@pytest.mark.parametrize(
    ("intervals_s", "options"),
    [((), {}), (((-1, 2),), {}), (((1, np.inf),), {}), (((1, 2),), {"heat_s": 3})],
)
def test_an_unusable_excitation_is_refused(intervals_s, options):
    with pytest.raises(ValueError, match="excitation"):
        record_demo_panel(excitation=Excitation(intervals_s), **options)


def test_the_command_writes_a_sequence_and_its_ground_truth_and_overwrites_nothing(tmp_path):
    path = tmp_path / "a.npz"
    options = ["--height=40", "--width=56", "--defects=2"]
    options += ["--baseline-s=5", "--heat-s=20", "--cool-s=30"]
    assert run_thermart("simulate", path, *options, "--no-mishaps").returncode == 0
    sequence, truth = thermart.load(path), np.load(tmp_path / "a.truth.npz")
    assert sequence.simulated
    assert sequence.frames.shape == (55, 40, 56)
    assert np.flatnonzero(sequence.lamps).tolist() == list(range(5, 25))
    assert truth["labels"].max() == len(truth["depth_mm"]) == 2
    assert "exists" in run_expecting_error("simulate", path, *options)
    assert "--rise-k" in run_expecting_error("simulate", tmp_path / "b.npz", "--rise-k", "nan")


def test_pure_white_paint_has_a_finite_absorption(monkeypatch):
    monkeypatch.setattr(pictures, "generate_picture", lambda *_: np.ones((8, 8, 3), np.float32))
    # The colour weights of this seed sum to more than 1 in float32.
    surface = generate_surface(np.random.default_rng(559), (8, 8), gilding=False)
    assert np.isfinite(surface.absorption).all()
