"""The old objects, the lamp schedules, and the command's options for them."""

import numpy as np
import pytest
from scipy import special

import thermart
from support.paintings import run_in_process
from thermart_hardware.virtual.aged.artwork import FREQUENCIES_HZ, generate_aged_panel
from thermart_hardware.virtual.aged.supports import build_wall
from thermart_hardware.virtual.low_rank import compose_scene
from thermart_hardware.virtual.scene.panel import solve_modes
from thermart_hardware.virtual.scene.structure import StructureLabel
from thermart_hardware.virtual.scene.surface import generate_surface
from thermart_hardware.virtual.schedules import SCHEDULE_KINDS, LampSchedule, draw_schedule

SHAPE = (32, 40)


def test_random_objects_have_consistent_labels_and_cover_the_stated_ranges():
    panels = [generate_aged_panel(np.random.default_rng(seed), SHAPE) for seed in range(40)]
    for panel in panels:
        areas_mm2 = np.bincount(panel.labels.ravel())[1:] * panel.pitch_mm**2
        assert areas_mm2 == pytest.approx([defect.area_mm2 for defect in panel.defects])
        assert not panel.labels[panel.structures == StructureLabel.SURROUND].any()
        assert (panel.modes.rates_hz > 0).all() and np.isfinite(panel.modes.maps_k).all()
    assert set(np.unique([panel.structures for panel in panels])) == {0, *StructureLabel}
    assert 0.4 < max(np.mean(panel.labels == 1) for panel in panels) <= 0.76
    for support, low_mm, high_mm in ("panel", 2, 3.3), ("canvas", 0.8, 2.7), ("wall", 15, 28):
        depths_mm = np.concatenate([one.depth_mm for one in panels if one.support == support])
        assert low_mm < depths_mm.max() < high_mm


def test_a_uniform_wall_follows_the_half_space_solution_for_fifteen_minutes():
    conductivity, capacity, loss, shape = 0.7, 1.5e6, 9.0, (8, 8)
    rng = np.random.default_rng(0)
    structure, surface = build_wall(rng, shape, 5.0), generate_surface(rng, shape, gilding=False)
    structure.replace_material(slice(None), np.ones(shape, bool), (conductivity, capacity))
    surface.absorption[:], surface.translucency[:], surface.light[:] = 1, 0, 100
    modes = solve_modes(structure, surface, loss=loss, frequencies_hz=FREQUENCIES_HZ["wall"])
    times_s = np.array([30, 90, 300, 900])
    actual = -np.expm1(-np.outer(times_s, modes.rates_hz)) @ modes.maps_k[:, 4, 4]
    biot = loss * np.sqrt(times_s / (conductivity * capacity))
    assert actual == pytest.approx(200 / loss * (1 - special.erfcx(biot)), rel=0.04)


def test_a_pulse_train_equals_the_panel_stepped_through_it():
    panel = generate_aged_panel(np.random.default_rng(1), SHAPE, support="canvas", gilding=False)
    schedule = LampSchedule.from_durations(3, [4, 10] * 3)
    panel.surface.glare[:], panel.surface.emissivity[:] = 0, 1
    # This seed draws neither lamp inertia nor a draught.
    scene = compose_scene(np.random.default_rng(4), panel, schedule, rise_k=2)
    stepped_k = []
    for is_on in schedule.lamps_on:
        stepped_k.append(panel.compute_temperature_k() - panel.room_k)
        panel.advance_time(1, (is_on, is_on))
    expected_k = 2 * np.mean(stepped_k, axis=(1, 2)) / np.max(stepped_k)
    assert scene.courses @ scene.images.mean((1, 2)) == pytest.approx(expected_k, abs=2e-3)


@pytest.mark.parametrize("kind", SCHEDULE_KINDS)
def test_each_kind_of_schedule_has_its_shape(kind):
    for seed in range(20):
        schedule = draw_schedule(np.random.default_rng(seed), ("panel", "wall")[seed % 2], kind)
        pulse_count = np.sum(np.diff(schedule.lamps_on.astype(int), prepend=0) == 1)
        assert (pulse_count == 1) == (kind == "step") and pulse_count > 0
        assert (set(schedule.levels) != {0, 1}) == (kind == "sine")
        assert 0 <= schedule.levels.min() < schedule.levels.max() <= 1


def run_simulate(tmp_path, *options):
    path = tmp_path / "a.npz"
    run_in_process("simulate", path, "--height=32", "--width=40", "--no-mishaps", *options)
    return thermart.load(path), np.load(path.with_suffix(".truth.npz"))


def test_the_command_makes_a_restored_framed_panel_under_pulses(tmp_path):
    options = "--support=wood", "--restored", "--framed", "--large-gap"
    sequence, truth = run_simulate(tmp_path, *options, "--heat-s=2", "--cool-s=5", "--cycles=3")
    assert np.flatnonzero(sequence.lamps).tolist() == [0, 1, 7, 8, 14, 15]
    assert truth["support"] == "panel"
    assert {StructureLabel.FILL, StructureLabel.SURROUND} <= set(np.unique(truth["structures"]))
    assert np.mean(truth["labels"][truth["structures"] != StructureLabel.SURROUND] == 1) > 0.05


def test_the_command_makes_a_wall_under_lock_in(tmp_path):
    sequence, truth = run_simulate(tmp_path, "--support=wall", "--schedule=square")
    assert truth["support"] == "wall" and truth["depth_mm"].max() > 3
    assert np.count_nonzero(np.diff(sequence.lamps)) >= 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cycles=3"], "needs both"),
        (["--cycles=0", "--heat-s=2", "--cool-s=5"], "--cycles must be"),
        (["--schedule=sine", "--heat-s=2"], "draws its own times"),
    ],
)
def test_conflicting_times_are_refused(tmp_path, options, message):
    with pytest.raises(thermart.ThermartError, match=message):
        run_simulate(tmp_path, *options)
