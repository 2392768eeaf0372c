"""Restating a stored summary at a corrected scale, without the frames."""

import math

from msgspec.structs import replace

from thermart.analysis.detection import limits, quality, working_scale
from thermart.analysis.detection.findings import compute_area_mm2
from thermart.analysis.detection.version1 import features as version1_features
from thermart.domain.summary import DetectionLimits, QualityNote, Summary

_ANALYZED_PITCH_KEY = "analyzed_pitch_mm"
# Within this relative change of pitch, the limits move by less than their rounding.
_PITCH_TOLERANCE = 0.05
# The detector is given the pitch, but reads depth mostly from the timing.
_MAX_DEPTH_PITCH_RATIO = 2.0
_TRAINED_WORKING_PITCHES_MM = (0.72, 11.0)
_SCALE_CHANGED = QualityNote(
    code="scale-changed",
    severity="warning",
    text=(
        "The scale was set after the analysis. Areas follow it; depths, gaps and limits that do "
        "not hold at this scale are left out."
    ),
    advice="Analyse the recording again with this scale.",
)


def apply_pitch(summary: Summary, pitch_mm: float | None) -> Summary:
    """Restate `summary` for a pixel width of `pitch_mm`; None keeps the recorded one.

    Areas are recomputed. Depths, gaps and detection limits that the stored analysis does not
    support at that pitch are removed, and the verdict and the notes follow. Pass the summary as
    stored: a second call cannot restore what the first removed.
    """
    analyzed_pitch_mm = summary.settings.get(_ANALYZED_PITCH_KEY, summary.input.pitch_mm)
    pitch_mm = pitch_mm or summary.input.pitch_mm
    if pitch_mm is None:
        return summary
    restated = summary
    if summary.path == "detector":
        restated = _restate_detector_claims(summary, analyzed_pitch_mm, pitch_mm)
    elif summary.reach.smallest_px and pitch_mm != summary.input.pitch_mm:
        detection_limits = limits.describe_model_free_limits(summary.reach.smallest_px, pitch_mm)
        restated = replace(summary, reach=detection_limits)
    if restated == summary and pitch_mm == summary.input.pitch_mm:
        return summary
    return replace(
        restated,
        findings=tuple(
            replace(finding, area_mm2=compute_area_mm2(finding.area_px, pitch_mm))
            for finding in restated.findings
        ),
        structures=tuple(
            replace(structure, area_mm2=compute_area_mm2(structure.area_px, pitch_mm))
            for structure in restated.structures
        ),
        verdict=quality.format_verdict(
            len(restated.findings),
            restated.visible_fraction,
            restated.reach,
            restated.quality,
            has_region=bool(summary.settings.get("region")),
        ),
        input=replace(summary.input, pitch_mm=pitch_mm),
        settings={**summary.settings, _ANALYZED_PITCH_KEY: analyzed_pitch_mm},
    )


def _restate_detector_claims(
    summary: Summary, analyzed_pitch_mm: float | None, pitch_mm: float
) -> Summary:
    """Return `summary` with the depths, limits and notes that hold at `pitch_mm`."""
    region = summary.settings.get("region")
    shape = (
        (region["height"], region["width"])
        if region
        else (summary.input.height, summary.input.width)
    )
    was_rejected = any(note.code == limits.SCALE_NOTE_CODE for note in summary.quality)
    if was_rejected and pitch_mm == summary.input.pitch_mm:
        return summary
    is_version1 = summary.settings.get("detector_input_version", 1) == 1
    scale_rules = version1_features if is_version1 else working_scale
    is_calibrated = scale_rules.is_calibrated_pitch(shape, pitch_mm)
    depths_hold = (
        is_calibrated
        and not was_rejected
        and (analyzed_pitch_mm is None or scale_rules.is_calibrated_pitch(shape, analyzed_pitch_mm))
        and (
            _do_version1_depths_hold(shape, analyzed_pitch_mm, pitch_mm)
            if is_version1
            else _do_depths_hold(shape, analyzed_pitch_mm, pitch_mm, summary.support)
        )
    )
    if analyzed_pitch_mm is None:
        # A version 1 detector's limits in millimetres only improve with pixels finer than assumed.
        is_same_scale = is_version1 and pitch_mm <= limits.DEFAULT_PITCH_MM * (1 + _PITCH_TOLERANCE)
    else:
        is_same_scale = math.isclose(pitch_mm, analyzed_pitch_mm, rel_tol=_PITCH_TOLERANCE)
    limits_hold = depths_hold and is_same_scale
    detection_limits = summary.reach
    if limits_hold:
        detection_limits = _restate_limits(detection_limits, pitch_mm)
    elif detection_limits.deepest_mm is not None or detection_limits.limits is not None:
        detection_limits = limits.UNCALIBRATED_LIMITS

    scale_codes = (limits.SCALE_NOTE_CODE, _SCALE_CHANGED.code)
    notes = [note for note in summary.quality if note.code not in scale_codes]
    if not is_calibrated:
        notes.append(limits.make_scale_note(shape, pitch_mm, scale_rules.PITCH_RANGE_MM))
    elif not limits_hold:
        notes.append(_SCALE_CHANGED)
    restated = replace(summary, reach=detection_limits, quality=tuple(notes))
    if depths_hold:
        return restated
    findings = tuple(replace(finding, depth_mm=None, gap_mm=None) for finding in summary.findings)
    return replace(restated, findings=findings, slice_depths_mm=None)


def _do_depths_hold(
    shape: tuple[int, int], analyzed_pitch_mm: float | None, pitch_mm: float, support: str | None
) -> bool:
    """Return whether the network received pixels of a trained size, and no misleading pitch."""
    binning = shape[1] / working_scale.get_working_shape(shape, analyzed_pitch_mm, support)[1]
    low_mm, high_mm = _TRAINED_WORKING_PITCHES_MM
    ratio = pitch_mm / (analyzed_pitch_mm or pitch_mm)
    is_trained = pitch_mm == analyzed_pitch_mm or low_mm <= binning * pitch_mm <= high_mm
    return is_trained and max(ratio, 1 / ratio) <= _MAX_DEPTH_PITCH_RATIO


def _do_version1_depths_hold(
    shape: tuple[int, int], analyzed_pitch_mm: float | None, pitch_mm: float
) -> bool:
    working_shape = version1_features.get_working_shape(shape, analyzed_pitch_mm)
    return version1_features.get_working_pitch_mm(shape, working_shape, pitch_mm) is not None


def _restate_limits(stored: DetectionLimits, pitch_mm: float) -> DetectionLimits:
    """Return `stored` with the same millimetres, and with its pixels at `pitch_mm`."""
    if stored.gap_mm is not None and stored.limits is not None:
        return limits.describe_measured_limits(stored.gap_mm, stored.limits, pitch_mm)
    if stored.smallest_px is None or stored.deepest_mm is None:
        return stored
    # A version 1 detector's diameters are calibrated in steps of 0.5 mm.
    smallest_mm = stored.smallest_mm or round(2 * stored.smallest_px * limits.DEFAULT_PITCH_MM) / 2
    return limits.describe_detector_limits(smallest_mm, stored.deepest_mm, pitch_mm)
