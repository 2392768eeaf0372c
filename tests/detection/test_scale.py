"""What is stated in millimetres at each pitch, as analysed and as corrected afterwards."""

import functools
from dataclasses import replace

import msgspec
import numpy as np
import pytest

import thermart
from support.sequences import simulate_inspection
from thermart.analysis.detection.rescaling import apply_pitch
from thermart.analysis.detection.working_scale import is_calibrated_pitch
from thermart.domain.summary import DetectionLimits, StructureInfo

UNCALIBRATED_PITCHES_MM = [0.01, 0.15, 12, 100]


@functools.cache
def analyze_at(pitch_mm):
    sequence = replace(simulate_inspection((96, 128)), pitch_mm=pitch_mm)
    return thermart.analyze(sequence, [], support="panel").summary


def store_as_version1(summary, pitch_mm):
    """Return `summary` without findings, as a detector of input version 1 stated it."""
    return msgspec.structs.replace(
        summary,
        findings=(),
        support=None,
        slice_depths_mm=None,
        settings={},
        input=msgspec.structs.replace(summary.input, pitch_mm=pitch_mm),
        reach=DetectionLimits(
            smallest_px=4.5 / (pitch_mm or 0.8),
            smallest_mm=pitch_mm and 4.5,
            deepest_mm=2.5,
            text="4.5 mm",
        ),
        verdict="Nothing found: air gaps would have shown down to 4.5 mm across",
    )


def remove_findings(summary):
    return msgspec.structs.replace(summary, findings=())


def get_codes(summary):
    return {note.code for note in summary.quality}


def assert_no_detector_millimetres(summary):
    assert summary.reach.smallest_mm is summary.reach.deepest_mm is summary.reach.limits is None
    assert summary.slice_depths_mm is None
    assert "mm" not in summary.reach.text + summary.verdict
    assert not summary.verdict.startswith("Nothing found")
    assert all(finding.depth_mm is finding.gap_mm is None for finding in summary.findings)


@pytest.mark.parametrize("pitch_mm", UNCALIBRATED_PITCHES_MM)
def test_an_uncalibrated_pitch_keeps_the_findings_and_states_no_limits(pitch_mm):
    summary = analyze_at(pitch_mm)
    assert len(summary.findings) >= len(analyze_at(None).findings) > 2
    assert_no_detector_millimetres(summary)
    assert "scale-out-of-range" in get_codes(summary)
    for finding in summary.findings:
        assert finding.area_mm2 == pytest.approx(finding.area_px * pitch_mm**2, rel=0.01)
    assert apply_pitch(summary, None) == summary


@pytest.mark.parametrize("pitch_mm", [0.45, 1.2, 3.0])
def test_a_calibrated_pitch_states_limits_that_the_pixels_resolve(pitch_mm):
    summary = analyze_at(pitch_mm)
    assert summary.reach.smallest_mm >= 3 * pitch_mm
    assert all(finding.depth_mm for finding in summary.findings)
    assert apply_pitch(summary, pitch_mm) == summary


def test_fine_pixels_are_calibrated_only_if_binning_leaves_a_large_image():
    assert is_calibrated_pitch((240, 320), 0.25)
    assert not is_calibrated_pitch((60, 80), 0.25)


def test_a_width_in_centimetres_hides_no_finding_in_a_large_frame():
    sequence = simulate_inspection((96, 128))
    frames = np.tile(sequence.frames, (1, 4, 3))
    assert is_calibrated_pitch(frames.shape[1:], 0.22)
    result = thermart.analyze(replace(sequence, frames=frames, pitch_mm=0.22), [])
    assert len(result.findings) >= 12 * 3


@pytest.mark.parametrize("pitch_mm", UNCALIBRATED_PITCHES_MM)
def test_a_correction_to_an_uncalibrated_pitch_withdraws_the_claims(pitch_mm):
    for stored in analyze_at(1.2), remove_findings(analyze_at(1.2)):
        summary = apply_pitch(stored, pitch_mm)
        assert_no_detector_millimetres(summary)
        assert summary.input.pitch_mm == pitch_mm
        assert [finding.area_mm2 for finding in summary.findings] == pytest.approx(
            [finding.area_px * pitch_mm**2 for finding in stored.findings], rel=0.01
        )


def test_a_correction_within_the_range_keeps_depths_and_requests_an_analysis():
    stored = analyze_at(1.2)
    summary = apply_pitch(stored, 2)
    assert [(finding.depth_mm, finding.gap_mm) for finding in summary.findings] == [
        (finding.depth_mm, finding.gap_mm) for finding in stored.findings
    ]
    assert summary.slice_depths_mm == stored.slice_depths_mm is not None
    assert summary.reach.smallest_mm is summary.reach.limits is None
    assert "scale-changed" in get_codes(summary)
    assert apply_pitch(stored, 1.22).reach.limits == stored.reach.limits is not None


@pytest.mark.parametrize("pitch_mm", [0.3, 9])
def test_a_large_correction_within_the_range_withdraws_the_claims(pitch_mm):
    summary = apply_pitch(analyze_at(1.2), pitch_mm)
    assert_no_detector_millimetres(summary)
    assert "scale-changed" in get_codes(summary)


def test_the_areas_of_structures_follow_the_correction():
    fill = StructureInfo(id=1, kind="fill", row=9, column=9, area_px=50, confidence=0.9)
    stored = msgspec.structs.replace(analyze_at(1.2), structures=(fill,))
    assert apply_pitch(stored, 2).structures[0].area_mm2 == 200


def test_a_first_scale_keeps_depths_and_withdraws_limits_measured_at_an_assumed_one():
    summary = apply_pitch(analyze_at(None), 1.2)
    assert all(finding.depth_mm for finding in summary.findings)
    assert summary.reach.deepest_mm is None
    assert "scale-changed" in get_codes(summary)


def test_a_first_scale_turns_version1_limits_into_millimetres():
    summary = apply_pitch(store_as_version1(analyze_at(1.2), None), 0.7)
    assert summary.reach.smallest_mm == 4.5
    assert "4.5 mm across" in summary.verdict
    assert "pixel" not in summary.reach.text


@pytest.mark.parametrize(("stored_mm", "corrected_mm"), [(0.15, None), (10, None), (0.15, 1.5)])
def test_claims_stored_by_an_earlier_release_are_withdrawn(stored_mm, corrected_mm):
    stored = store_as_version1(analyze_at(1.2), stored_mm)
    assert_no_detector_millimetres(apply_pitch(stored, corrected_mm))


def test_model_free_limits_follow_the_correction():
    stored = thermart.analyze(replace(simulate_inspection(), timed=False, pitch_mm=1.0), []).summary
    assert apply_pitch(stored, 10).reach.smallest_mm == 10 * stored.reach.smallest_mm
