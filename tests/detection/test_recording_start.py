"""Recordings that do not begin with the painting at rest and in view."""

import functools
from dataclasses import replace

import numpy as np
import pytest

import thermart
from support.sequences import simulate_inspection, slice_sequence
from thermart.analysis import metrics
from thermart.analysis.excitation import find_phases
from thermart.analysis.preprocessing.leading_frames import LeadingFrameDetector
from thermart.pipeline.analysis import Analysis

ONSET_INDEX = 5


def get_codes(summary):
    return {note.code for note in summary.quality}


@functools.cache
def analyze_intact():
    return thermart.analyze(simulate_inspection(), []).summary


@pytest.mark.parametrize("has_lamps", [True, False])
def test_only_a_start_before_the_heating_is_at_rest(has_lamps):
    sequence = simulate_inspection()
    means = sequence.frames.mean(axis=(1, 2), dtype=float)
    for start in [*range(10), *range(10, 50, 4), 33, 35]:
        lamps = sequence.lamps[start:] if has_lamps else None
        phases = find_phases(sequence.times_s[start:], means[start:], lamps)
        assert phases.starts_at_rest == (start <= ONSET_INDEX), start


@pytest.mark.parametrize("has_lamps", [True, False])
@pytest.mark.parametrize(
    ("start", "path"),
    [(12, "detector"), (27, "model-free"), (34, "model-free"), (40, "model-free")],
)
def test_a_late_start_gives_no_depth_limits_or_dose(start, path, has_lamps):
    sequence = slice_sequence(simulate_inspection(), slice(start, None))
    summary = thermart.analyze(sequence if has_lamps else replace(sequence, lamps=None), []).summary
    assert (summary.path, summary.reach.deepest_mm) == (path, None)
    assert summary.slice_depths_mm is None
    assert all(finding.depth_mm is finding.gap_mm is None for finding in summary.findings)
    assert summary.dose.peak_rise_k is summary.dose.kelvin_seconds is summary.dose.lamp_s is None
    assert "no-rest-frame" in get_codes(summary)


@pytest.mark.parametrize("has_lamps", [True, False])
def test_a_cooling_before_the_heating_is_no_baseline(has_lamps):
    times_s = np.arange(120.0)

    def compute_pulse_k(on_s):
        return np.subtract(*np.sqrt(np.maximum([times_s - on_s, times_s - on_s - 30], 0))) / 2

    lamps = (times_s >= 10) & (times_s < 40) if has_lamps else None
    assert find_phases(times_s, 293 + compute_pulse_k(10), lamps).starts_at_rest
    levels_k = 293 + compute_pulse_k(10) + compute_pulse_k(-35)
    assert not find_phases(times_s, levels_k, lamps).starts_at_rest


@pytest.mark.parametrize("start", [1, 30])
def test_an_independent_panel_cut_during_heating(shared, start):
    sequence = slice_sequence(thermart.load(shared / "reference/inserts.npz"), slice(start, None))
    result, truth = thermart.analyze(sequence, []), np.load(shared / "reference/inserts.truth.npz")
    matches = metrics.match_findings(result.maps["findings"], truth["labels"])
    assert len(matches.found) >= 4
    assert not matches.false
    assert result.summary.dose.peak_rise_k is None
    assert result.summary.path == "detector"
    assert all(finding.depth_mm is None for finding in result.findings)


def test_a_blank_first_frame_with_the_lamps_on_loses_only_the_rise(shared):
    sequence = thermart.load(shared / "reference/inserts.npz")
    frames = np.array(sequence.frames)
    frames[0] = 0
    result = thermart.analyze(replace(sequence, frames=frames), [])
    truth = np.load(shared / "reference/inserts.truth.npz")
    matches = metrics.match_findings(result.maps["findings"], truth["labels"])
    assert (len(matches.found), matches.false, result.summary.dose.peak_rise_k) == (5, [], None)
    for label, finding_id in matches.found.items():
        low_mm, high_mm = result.findings[finding_id - 1].depth_mm
        assert low_mm <= truth["depth_mm"][label - 1] <= high_mm


def corrupt_first_frames(kind, frame_count):
    frames = simulate_inspection().frames.copy()
    prefix = frames[:frame_count]
    noise = np.random.default_rng(0).normal(0, 0.04, prefix.shape)
    match kind:
        case "zero":
            prefix[:] = 0
        case "lens cap":
            prefix[:] = 290 + noise
        case "hand":
            prefix[:, 24:, :20] = (305 + noise)[:, 24:, :20]
        case "torn":
            prefix[:, 24:] = np.nan
        case "zero, then hand":
            prefix[:, 24:, :20], prefix[0] = 305, 0
    return replace(simulate_inspection(), frames=frames)


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("kind", ["zero", "lens cap", "hand", "torn", "zero, then hand"])
def test_only_leading_outliers_are_dropped(kind, count):
    summary, expected = (
        thermart.analyze(corrupt_first_frames(kind, count), []).summary,
        analyze_intact(),
    )
    assert summary.settings["frames_used"] == 80 - count
    assert get_codes(summary) - get_codes(expected) == {"leading-frames"}
    assert summary.dose.peak_rise_k == pytest.approx(expected.dose.peak_rise_k, abs=0.1)
    assert summary.visible_fraction == pytest.approx(expected.visible_fraction, abs=0.02)


def test_outliers_that_hide_the_whole_baseline_leave_no_rise():
    summary = thermart.analyze(corrupt_first_frames("zero", 15), []).summary
    assert (summary.settings["frames_used"], summary.reach.deepest_mm) == (65, None)
    assert (summary.dose.peak_rise_k, summary.dose.lamp_s) == (None, 30)


def test_live_and_offline_analysis_agree_on_leading_outliers():
    sequence = corrupt_first_frames("hand", 3)
    analysis = Analysis((48, 64), unit="kelvin", methods=["pct"], pitch_mm=sequence.pitch_mm)
    for record in sequence.iter_records():
        analysis.push(record)
        analysis.get_preview()
    live, offline = (
        analysis.finalize(frames=iter(sequence.frames)),
        thermart.analyze(sequence, "pct"),
    )
    assert live.summary.input.sha256 == offline.summary.input.sha256
    assert all(np.array_equal(live.maps[name], values) for name, values in offline.maps.items())


@pytest.mark.parametrize("unit", ["kelvin", "counts"])
@pytest.mark.parametrize("event", ["hand", "blank", "shutter", "camera jump"])
def test_valid_frames_before_a_disturbance_are_kept(event, unit):
    frames = simulate_inspection().frames.copy()
    match event:
        case "hand":
            frames[2:8, 24:, :20] = 305
        case "blank":
            frames[2:4] = 0
        case "shutter":
            frames[2], frames[3:] = frames[1], frames[3:] - 1
        case "camera jump":
            frames[15:] = np.roll(frames[15:], 1, axis=2)
    detector = LeadingFrameDetector(unit=unit)
    for frame in frames:
        detector.push(frame, is_flagged=False)
    assert detector.count_outliers() == 0


def test_the_first_frames_after_a_flash_are_kept():
    rng = np.random.default_rng(0)
    rise = 4 / np.sqrt(np.arange(60) + 0.2)[:, None, None] + rng.normal(0, 0.01, (60, 24, 32))
    rise[0] += rng.normal(0, 0.5, (6, 8)).repeat(4, axis=0).repeat(4, axis=1)
    detector = LeadingFrameDetector(unit="kelvin")
    for frame in np.float32(293 + rise):
        detector.push(frame, is_flagged=False)
    assert detector.count_outliers() == 0


def test_real_recordings_lose_only_an_occluded_frame(shared):
    occluded = thermart.load(shared / "samples/reported/card-in-first-frame", unit="celsius")
    assert thermart.analyze(occluded, []).summary.settings["frames_used"] == 14
    plate = thermart.analyze(shared / "samples/cfrp-cooling.npz", [])
    assert "leading-frames" not in get_codes(plate.summary)
