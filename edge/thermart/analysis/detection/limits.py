"""The wording of detection limits, and of the warning for an uncalibrated pitch."""

import math

from thermart.analysis.detection.working_scale import PITCH_RANGE_MM
from thermart.domain.summary import DepthLimit, DetectionLimits, QualityNote

GAP_MM = 0.1
SHALLOW_DEPTH_MM = 0.5
DEFAULT_PITCH_MM = 0.8
"""The pitch that the detector's limits assume when the recording has no scale."""

SCALE_NOTE_CODE = "scale-out-of-range"
UNCALIBRATED_LIMITS = DetectionLimits(
    text="How small or deep a gap this run could find is not known."
)

_WIDE_GAP_MM = 15.0
_MIN_DIAMETER_PX = 3
_MISSED_GAPS_TEXT = "Smaller, deeper or thinner gaps can be missed."


def make_scale_note(
    shape: tuple[int, ...], pitch_mm: float, pitch_range_mm: tuple[float, float] = PITCH_RANGE_MM
) -> QualityNote:
    """Return the warning for a pitch at which no depths or limits are stated."""
    low_mm, high_mm = pitch_range_mm
    return QualityNote(
        code=SCALE_NOTE_CODE,
        severity="warning",
        text=(
            f"At {pitch_mm:.3g} mm a pixel the analysed area is {shape[1] * pitch_mm:.4g} mm wide. "
            "The detector is not calibrated for this recording at that scale, so gaps can be "
            "missed, and no depth or smallest gap is given."
        ),
        advice=(
            "Check that the width was given in millimetres, and analyse again if it was not. "
            "Otherwise analyse a larger area, or set the camera so that a pixel covers "
            f"{low_mm:g} to {high_mm:g} mm."
        ),
    )


def round_up_diameter(diameter_mm: float) -> float:
    """Round up to 0.5 mm below 10 mm, to 1 mm below 50 mm, and to 5 mm from there."""
    step_mm = 0.5 if diameter_mm < 10 else 1.0 if diameter_mm < 50 else 5.0
    return step_mm * math.ceil(diameter_mm / step_mm - 1e-6)


def _describe_size(diameter_mm: float, pitch_mm: float | None) -> str:
    return f"{diameter_mm:g} mm" if pitch_mm else f"{diameter_mm / DEFAULT_PITCH_MM:.0f} pixels"


def _describe_assumed_pitch(pitch_mm: float | None) -> str:
    return (
        "" if pitch_mm else f" With no scale given, this assumes {DEFAULT_PITCH_MM:g} mm a pixel."
    )


def describe_unmeasured_limits(gap_mm: float) -> DetectionLimits:
    """Return the limits of a view that has too little sound paint for simulated gaps."""
    return DetectionLimits(
        gap_mm=gap_mm,
        text="Too little sound paint is in view to measure how small or deep a gap would show.",
    )


def describe_measured_limits(
    gap_mm: float, depth_limits: tuple[DepthLimit, ...], pitch_mm: float | None
) -> DetectionLimits:
    """Return the limits that were measured with simulated gaps, given from shallow to deep.

    Without `pitch_mm`, `depth_limits` assume `DEFAULT_PITCH_MM`, and are stated only as text.
    """
    opening = f"Simulated air gaps of {gap_mm:g} mm, added to this recording, were"
    stated_limits = depth_limits if pitch_mm else None
    if not depth_limits:
        text = f"{opening} missed too often to state any limit."
        return DetectionLimits(gap_mm=gap_mm, limits=stated_limits, text=text)
    shallowest, deepest = depth_limits[0], depth_limits[-1]
    gaps = ", or ".join(
        f"at least {_describe_size(limit.diameter_mm, pitch_mm)} across and at most "
        f"{limit.depth_mm:g} mm deep"
        for limit in dict.fromkeys([shallowest, deepest])
    )
    return DetectionLimits(
        smallest_px=round(shallowest.diameter_mm / (pitch_mm or DEFAULT_PITCH_MM), 1),
        smallest_mm=shallowest.diameter_mm if pitch_mm else None,
        deepest_mm=deepest.depth_mm,
        gap_mm=gap_mm,
        limits=stated_limits,
        text=(
            f"{opening} found nine times in ten when {gaps}. {_MISSED_GAPS_TEXT}"
            f"{_describe_assumed_pitch(pitch_mm)}"
        ),
    )


def get_wide_gap_mm(smallest_mm: float) -> float:
    """Return the diameter for which the greatest depth is stated."""
    return max(_WIDE_GAP_MM, smallest_mm)


def describe_detector_limits(
    smallest_mm: float, deepest_mm: float, pitch_mm: float | None
) -> DetectionLimits:
    """Return the limits of a version 1 detector, with a diameter that the pixels can resolve."""
    scale_mm = pitch_mm or DEFAULT_PITCH_MM
    smallest_mm = max(smallest_mm, math.ceil(2 * _MIN_DIAMETER_PX * scale_mm) / 2)
    wide_mm = get_wide_gap_mm(smallest_mm)
    gaps = [f"{_describe_size(wide_mm, pitch_mm)} across and {deepest_mm:g} mm deep"]
    if smallest_mm < wide_mm:
        size = _describe_size(smallest_mm, pitch_mm)
        gaps.insert(0, f"{size} across and {SHALLOW_DEPTH_MM:g} mm deep")
    return DetectionLimits(
        smallest_px=round(smallest_mm / scale_mm, 1),
        smallest_mm=smallest_mm if pitch_mm else None,
        deepest_mm=deepest_mm,
        text=(
            "A run like this finds, nine times in ten in simulation, an air gap of "
            f"{GAP_MM:g} mm that is {', or one that is '.join(gaps)}. {_MISSED_GAPS_TEXT}"
            f"{_describe_assumed_pitch(pitch_mm)}"
        ),
    )


def describe_model_free_limits(smallest_px: float, pitch_mm: float | None) -> DetectionLimits:
    """Return the limits of a model-free run, which depend only on its resolution."""
    smallest_px = round(smallest_px, 1)
    smallest_mm = float(f"{smallest_px * pitch_mm:.2g}") if pitch_mm else None
    size = f"{smallest_mm:g} mm" if smallest_mm else f"{smallest_px:.0f} pixels"
    return DetectionLimits(
        smallest_px=smallest_px,
        smallest_mm=smallest_mm,
        text=(
            f"A clear defect can show down to {size} across. The greatest depth is not known, "
            "since it depends on the material and on the heating."
        ),
    )
