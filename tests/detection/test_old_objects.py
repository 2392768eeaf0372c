"""Large gaps, repairs, frames, canvases, walls and schedules, on small simulated old objects."""

import functools
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import thermart
from thermart.analysis import metrics
from thermart.analysis.image_ops import dilate_mask
from thermart_hardware.virtual.aged import detachments
from thermart_hardware.virtual.aged.artwork import generate_aged_panel
from thermart_hardware.virtual.low_rank import record_schedule
from thermart_hardware.virtual.scene.sensor import SensorNoise
from thermart_hardware.virtual.scene.structure import StructureLabel
from thermart_hardware.virtual.schedules import LampSchedule

SHAPE = (72, 96)
STEP = LampSchedule.from_durations(8, [30, 70])
PULSES = LampSchedule.from_durations(8, [4, 26] * 6)
SQUARE_WAVE = LampSchedule.from_durations(8, [15, 15] * 5 + [15])
SINE_WAVE = LampSchedule(
    np.arange(168.0), np.sin(np.pi * np.maximum(np.arange(168.0) - 8, 0) / 40) ** 2
)
PLAIN = {"large_gap": False, "restored": False, "framed": False, "gilding": False, "impasto": False}
# Each is (row, column, radius_px, depth_mm, gap_mm).
TWO_GAPS = ((24, 30, 7, 0.5, 0.2), (48, 66, 9, 0.8, 0.2))


def mark_unmet(reason):
    """Mark a right result that the shipped detector does not give; the test fails once it does."""
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


@functools.cache
def build_object(gaps, *, support="panel", pitch_mm=1.4, seed=0, **options):
    """Generate an old object whose only gaps are the given discs."""

    def add_gaps(rng, structure, count, *, wall):
        rows, columns = np.indices(SHAPE)
        for row, column, radius_px, depth_mm, gap_mm in gaps:
            mask = np.hypot(rows - row, columns - column) <= radius_px
            mask &= structure.structures != StructureLabel.SURROUND
            structure.add_defect(mask, depth_mm, gap_mm, radiation_w_m2k=5)

    rng = np.random.default_rng([14, 14, 14, 14, seed])
    with mock.patch.object(detachments, "add_small_gaps", add_gaps):
        return generate_aged_panel(
            rng, SHAPE, support=support, pitch_mm=pitch_mm, defect_count=0, **PLAIN | options
        )


def record_object(panel, schedule=STEP, rise_k=3):
    rng = np.random.default_rng(0)
    recording = record_schedule(
        rng, panel, schedule, rise_k=rise_k, noise=SensorNoise(), camera_faults=False
    )
    return thermart.Sequence(
        frames=recording.frames,
        unit="kelvin",
        times_s=recording.times_s,
        lamps=recording.lamps,
        pitch_mm=panel.pitch_mm,
    )


def match_all_gaps(result, panel):
    """Assert that the findings are exactly the gaps, and return (defect, finding) pairs."""
    matches = metrics.match_findings(result.maps["findings"], panel.labels)
    assert (result.summary.path, matches.missed, matches.false) == ("detector", [], [])
    return [(panel.defects[i - 1], result.findings[j - 1]) for i, j in matches.found.items()]


def get_codes(result):
    return {note.code for note in result.summary.quality}


def get_kind_mask(result, *kinds):
    ids = [structure.id for structure in result.summary.structures if structure.kind in kinds]
    return np.isin(result.maps["structures"], ids)


def compute_overlap(first, second):
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize(
    ("depth_mm", "gap_mm"),
    [pytest.param(1.0, 0.12, marks=mark_unmet("only a part is outlined")), (0.4, 0.2)],
)
def test_a_gap_under_a_third_of_the_view_is_one_finding_at_the_edge(depth_mm, gap_mm):
    panel = build_object(((36, 10, 32, depth_mm, gap_mm),), pitch_mm=2.5)
    result = thermart.analyze(record_object(panel), [])
    assert [finding.touches_edge for finding in result.findings] == [True]
    assert compute_overlap(result.maps["findings"] > 0, panel.labels > 0) >= 0.75


@mark_unmet("one sound panel has false findings")
def test_old_repairs_are_structures_and_not_findings():
    listed = []
    for seed in range(3):
        panel = build_object((), restored=True, seed=seed)
        result = thermart.analyze(record_object(panel), [])
        assert not result.findings
        structures = result.summary.structures
        assert {one.id for one in structures} == set(result.maps["structures"].flat) - {0}
        assert all(one.polygon and one.area_mm2 for one in structures)
        repairs = dilate_mask(get_kind_mask(result, "fill", "nail", "knot"), 1)
        for kind in StructureLabel.FILL, StructureLabel.NAIL, StructureLabel.KNOT:
            if (truth := panel.structures == kind).any():
                listed.append(repairs[truth].mean() > 0.3)
    assert np.mean(listed) >= 0.6


def test_the_surround_is_no_finding_no_gilding_and_no_unseen_painting():
    panel = build_object(((30, 40, 6, 0.5, 0.2), (42, 58, 6, 0.8, 0.2)), framed=True)
    result = thermart.analyze(record_object(panel), [])
    match_all_gaps(result, panel)
    surround = panel.structures == StructureLabel.SURROUND
    assert compute_overlap(get_kind_mask(result, "surround"), surround) >= 0.8
    assert "gilded" not in get_codes(result)
    assert result.summary.visible_fraction > 0.97


def test_a_gap_over_a_stretcher_bar_is_found():
    options = {"support": "canvas", "pitch_mm": 2.0}
    seed, bar = next(
        (seed, mask)
        for seed in range(20)
        if (mask := build_object((), seed=seed, **options).structures == StructureLabel.BAR).any()
    )
    pixels = np.argwhere(bar)
    row, column = pixels[np.hypot(*(pixels - (36, 48)).T).argmin()].tolist()
    panel = build_object(((row, column, 7, 0.4, 0.2),), seed=seed, **options)
    result = thermart.analyze(record_object(panel), [], support="canvas")
    match_all_gaps(result, panel)
    assert result.maps["visible"][bar].mean() > 0.97
    assert "gilded" not in get_codes(result)


def test_a_wall_is_inferred_and_its_depth_ranges_hold_the_truth():
    panel = build_object(((24, 26, 14, 5, 1.5), (46, 68, 17, 12, 1.5)), support="wall", pitch_mm=6)
    result = thermart.analyze(record_object(panel, LampSchedule.from_durations(8, [300, 400])), [])
    assert (result.summary.support, result.summary.settings["support"]) == ("wall", None)
    for defect, finding in match_all_gaps(result, panel):
        low_mm, high_mm = finding.depth_mm
        assert high_mm / 3 <= low_mm <= defect.depth_mm <= high_mm


@pytest.mark.parametrize("support", ["wall", None])
def test_a_briefly_heated_wall_gets_no_shallow_depths(support):
    panel = build_object(((24, 26, 14, 14, 2), (46, 68, 17, 20, 2)), support="wall", pitch_mm=6)
    sequence = record_object(panel, LampSchedule.from_durations(8, [90, 180]))
    result = thermart.analyze(sequence, [], support=support)
    assert result.summary.support in ("wall", support)
    assert all(one.depth_mm is None or one.depth_mm[1] >= 10 for one in result.findings)
    assert result.findings or (result.summary.reach.deepest_mm or 0) < 14


@pytest.mark.parametrize("has_lamps", [True, False])
@pytest.mark.parametrize(
    ("schedule", "rise_k"),
    [(PULSES, 1), (SQUARE_WAVE, 2), (SINE_WAVE, 2), (LampSchedule.from_durations(8, [60]), 3)],
    ids=["pulses", "square", "sine", "no cooling"],
)
def test_any_schedule_finds_the_gaps(schedule, rise_k, has_lamps):
    panel = build_object(TWO_GAPS)
    sequence = record_object(panel, schedule, rise_k)
    result = thermart.analyze(sequence if has_lamps else replace(sequence, lamps=None), [])
    assert not any(finding.touches_edge for _, finding in match_all_gaps(result, panel))


@mark_unmet("the gap of 0.03 mm is not found")
def test_a_blister_filled_with_glue_has_a_thinner_gap():
    open_blister, glued_blister = (
        thermart.analyze(record_object(build_object(((36, 48, 12, 0.4, gap_mm),))), []).findings
        for gap_mm in (0.3, 0.03)
    )
    assert len(open_blister) == len(glued_blister) == 1
    assert open_blister[0].gap_mm[0] <= 0.3 <= open_blister[0].gap_mm[1]
    assert glued_blister[0].gap_mm[0] <= 0.03 <= glued_blister[0].gap_mm[1]
    assert glued_blister[0].gap_mm[1] < open_blister[0].gap_mm[0]


@mark_unmet("this sound panel has a spot that is brighter than the gaps")
def test_contrast_shows_each_gap_and_no_bright_spot_on_a_sound_panel():
    panel = build_object(TWO_GAPS)
    result, sound = (
        thermart.analyze(record_object(one), [], support="panel")
        for one in (panel, build_object(()))
    )
    np.testing.assert_array_equal(result.maps["contrast"], result.maps["slices"].max(0))
    assert len(result.summary.slice_depths_mm) == len(result.maps["slices"]) <= 8
    for label in 1, 2:
        assert result.maps["contrast"][panel.labels == label].mean() > sound.maps["contrast"].max()


@mark_unmet("the smaller gap is lost at the fine pitch")
def test_fine_pixels_give_the_findings_of_their_binned_frames():
    panel = build_object(TWO_GAPS, pitch_mm=0.8)
    sequence = record_object(panel, LampSchedule.from_durations(4, [15, 25]))
    frames = sequence.frames.repeat(4, axis=1).repeat(4, axis=2)
    frames += np.random.default_rng(0).standard_normal(frames.shape, np.float32) / 20
    coarse, fine = (
        thermart.analyze(one, [], support="panel").findings
        for one in (sequence, replace(sequence, frames=frames, pitch_mm=0.2))
    )
    assert len(coarse) == len(fine) == 2
    for expected, finding in zip(coarse, fine, strict=True):
        assert finding.area_mm2 == pytest.approx(expected.area_mm2, rel=0.15)
        assert finding.depth_mm == pytest.approx(expected.depth_mm, abs=0.15)
