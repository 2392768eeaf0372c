"""The quality notes and the verdict. Their text is for conservators."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from thermart.analysis.detection.visibility import InvisibilityCause, MasksByCause, assign_causes
from thermart.analysis.excitation import Phases
from thermart.analysis.preprocessing.preprocessor import PreprocessingLog
from thermart.domain.arrays import Float32Array, Float64Array, Mask
from thermart.domain.summary import DetectionLimits, QualityNote

NO_DETECTION_LIMITS = DetectionLimits(text="This run could not have found a defect.")

CUT_SHORT_CODE = "cut-short"
LOW_HEAT_CODE = "too-little-heat"
MORE_HEAT_CODES = (LOW_HEAT_CODE, InvisibilityCause.UNHEATED.value)
"""The notes whose advice is to use more heat."""

_MIN_REPORTED_PERCENT = 0.2
_MAX_LOST_FRACTION = 0.05
_MAX_MOVEMENT_PX = 1.0
_MAX_ILLUMINATION_RATIO = 2.0
_MIN_VISIBLE_FRACTION = 0.5
_UNEVEN_LIGHT_CODE = "uneven-light"
_PANEL_HEAT_ADVICE = (
    "If the paint allows it, use a plan with a larger rise, or bring the lamps nearer."
)
_MORE_HEAT_ADVICE = {
    None: _PANEL_HEAT_ADVICE,
    "panel": _PANEL_HEAT_ADVICE,
    "canvas": (
        "A canvas warms quickly and reacts to heat: if the paint allows it, raise the plan's rise "
        "in small steps, and keep the heating short."
    ),
    "wall": (
        "A wall warms slowly: if the paint allows it, heat for several minutes and record several "
        "minutes of cooling."
    ),
}
_EVEN_LIGHT_ADVICE = "Part of the view is far warmer than the rest: even out the light first."
_DISTURBED_ADVICE = {
    "canvas": "Keep people, draughts and sunlight away from both sides of the canvas during a run.",
    "wall": "Shade the wall from the sun, and keep people and heaters away from it during a run.",
}
# For each cause, the reason and the advice.
_CAUSE_TEXTS = {
    InvisibilityCause.GILDED: (
        "gilding or other metal, which mirrors the room instead of showing its own warmth",
        "Examine gilded areas by another method.",
    ),
    InvisibilityCause.UNHEATED: (
        "it warmed too little",
        "Aim the lamps so that they light the whole view.",
    ),
    InvisibilityCause.DIM: (
        "its reading hardly followed the area around it, being shaded, very pale or reflective",
        "Light shaded areas, and examine reflective ones by another method.",
    ),
    InvisibilityCause.TOO_SMALL: (
        "the frames are too few or too small",
        "Record more frames, or a larger area.",
    ),
    InvisibilityCause.SATURATED: (
        "the camera was saturated",
        "Set the camera to a wider temperature range.",
    ),
    InvisibilityCause.OCCLUDED: (
        "something, such as a hand, was in front of it",
        "Keep out of the camera's view until the cooling has ended.",
    ),
    InvisibilityCause.DISTURBED: (
        "something other than the lamps changed its temperature, such as a hand or a reflection",
        "Keep people, draughts and sunlight away from the painting during a run.",
    ),
    InvisibilityCause.NO_DATA: (
        "the frames hold no values there",
        "Check the camera and the file.",
    ),
    InvisibilityCause.OUT_OF_VIEW: ("it moved out of the camera's view", "Tighten the tripod."),
}


def _describe_extent(has_region: bool, *, has_surround: bool) -> str:
    extent = "the chosen region" if has_region else "the view"
    return f"the painting in {extent}" if has_surround else extent


def make_visibility_notes(
    invisible_masks: MasksByCause, *, has_region: bool, surround: Mask | None = None
) -> list[QualityNote]:
    """Return one note for each cause that hides part of the painting, the largest share first.

    Each pixel has one cause. The shares are of the view or region, less its `surround`.
    """
    masks = assign_causes(invisible_masks, surround)
    surround_count = 0 if surround is None else np.count_nonzero(surround)
    percents = {
        cause: 100 * np.count_nonzero(mask) / max(mask.size - surround_count, 1)
        for cause, mask in masks.items()
    }
    causes = sorted(
        (cause for cause in masks if percents[cause] >= _MIN_REPORTED_PERCENT),
        key=lambda cause: -percents[cause],
    )
    extent = _describe_extent(has_region, has_surround=bool(surround_count))
    return [
        QualityNote(
            code=cause.value,
            severity="warning",
            text=f"Could not see {percent:g}% of {extent}: {_CAUSE_TEXTS[cause][0]}.",
            advice=_CAUSE_TEXTS[cause][1],
        )
        for cause, percent in zip(
            causes, _round_percents([percents[cause] for cause in causes]), strict=True
        )
    ]


def _round_percents(percents: list[float]) -> list[float]:
    """Round to whole numbers, or to tenths below 1; downwards if the sum would exceed 100."""
    scales = np.where(np.array(percents) >= 1, 1, 10)
    rounded = np.rint(percents * scales) / scales
    if rounded.sum() > 100:
        rounded = np.floor(percents * scales) / scales
    return [float(percent) for percent in rounded]


def make_frame_notes(log: PreprocessingLog, times_s: Float64Array) -> list[QualityNote]:
    """Return the notes on corrected, dropped and missing frames. `times_s` lists all received."""
    durations_s = np.diff(times_s)
    periods = np.rint(durations_s / np.median(durations_s)) if durations_s.size else durations_s
    missing_count = int(np.maximum(periods - 1, 0).sum())
    expected_count = len(times_s) + missing_count
    notes = []
    if lost_count := missing_count + log.frozen_count + log.blank_count:
        counts_by_kind = {
            "missing": missing_count,
            "frozen": log.frozen_count,
            "blank": log.blank_count,
        }
        counts_text = ", ".join(
            f"{count} {kind}" for kind, count in counts_by_kind.items() if count
        )
        exceeds_limit = lost_count > _MAX_LOST_FRACTION * expected_count
        notes.append(
            QualityNote(
                code="frames-lost",
                severity="warning" if exceeds_limit else "info",
                text=f"{lost_count} of {expected_count} frames were lost ({counts_text}).",
                advice="Check the camera's cable and its shutter setting." if exceeds_limit else "",
            )
        )
    if log.leading_outlier_count:
        text = (
            "The recording begins with frames that are blank or covered, or show another scene. "
            f"Frames left out: {log.leading_outlier_count}."
        )
        advice = "Clear the camera's view before the recording starts."
        notes.append(
            QualityNote(code="leading-frames", severity="warning", text=text, advice=advice)
        )
    if log.occluded_count:
        text = (
            "Something, such as a hand, was in front of the painting. "
            f"Frames left out: {log.occluded_count}."
        )
        notes.append(
            QualityNote(
                code="obscured",
                severity="warning",
                text=text,
                advice=_CAUSE_TEXTS[InvisibilityCause.OCCLUDED][1],
            )
        )
    if movement_px := float(np.hypot(*(log.max_shift_px - log.min_shift_px))):
        is_large = movement_px > _MAX_MOVEMENT_PX
        notes.append(
            QualityNote(
                code="camera-moved",
                severity="warning" if is_large else "info",
                text=(
                    f"The camera moved by up to {movement_px:.1f} pixels; the frames were "
                    "realigned."
                ),
                advice="Tighten the tripod, and do not walk near it during a run."
                if is_large
                else "",
            )
        )
    if bad_pixel_count := int(log.bad_pixels.sum()):
        text = f"Bad pixels, replaced by their neighbours: {bad_pixel_count}."
        notes.append(QualityNote(code="bad-pixels", severity="info", text=text))
    if log.offset_step_count:
        text = f"Jumps in level, as a shutter leaves them, taken out: {log.offset_step_count}."
        notes.append(QualityNote(code="offset-steps", severity="info", text=text))
    return notes


def make_phase_notes(phases: Phases, *, timed: bool) -> list[QualityNote]:
    """Return the notes on a missing baseline and on inferred phases."""
    notes = []
    if phases.kind != "none" and not phases.starts_at_rest:
        notes.append(
            QualityNote(
                code="no-rest-frame",
                severity="info" if phases.kind == "cooling" else "warning",
                text="No frame is known to show the object at rest, so the frames give no rise.",
                advice="Start recording 10 s before the heating, once the object has cooled.",
            )
        )
    if phases.inferred:
        text = (
            "The recording does not say when the lamps were on, so the phases were found from the "
            f"frames: {phases.text}"
        )
        text += (
            "."
            if timed or phases.kind in ("cooling", "none")
            else " (counting a frame as a second)."
        )
        notes.append(QualityNote(code="phases-inferred", severity="info", text=text))
    return notes


def make_low_heat_note(rise_text: str) -> QualityNote:
    text = f"Too little heat: the paint typically changed by {rise_text}, so defects can be missed."
    return QualityNote(
        code=LOW_HEAT_CODE, severity="warning", text=text, advice=_MORE_HEAT_ADVICE[None]
    )


def reconcile_notes(notes: Iterable[QualityNote], *, support: str | None) -> list[QualityNote]:
    """Return all `notes` of a result with advice that fits the `support` and the other notes."""
    notes = list(notes)
    codes = {note.code for note in notes}
    advice_by_code: dict[str, str] = {}
    if LOW_HEAT_CODE in codes:
        # If part of the view is saturated or far warmer already, more heat would endanger it.
        is_uneven = bool(codes & {InvisibilityCause.SATURATED.value, _UNEVEN_LIGHT_CODE})
        advice = _EVEN_LIGHT_ADVICE if is_uneven else _MORE_HEAT_ADVICE[support]
        advice_by_code = dict.fromkeys(MORE_HEAT_CODES, advice)
    if support in _DISTURBED_ADVICE:
        advice_by_code[InvisibilityCause.DISTURBED.value] = _DISTURBED_ADVICE[support]
    return [replace(note, advice=advice_by_code.get(note.code, note.advice)) for note in notes]


def make_illumination_notes(amplitude: Float32Array, visible: Mask) -> list[QualityNote]:
    """Compare opposite sides by their darkest paint, which discounts most of the picture."""
    height, width = amplitude.shape
    sides: dict[tuple[str, str], tuple[tuple[slice, ...], ...]] = {
        ("left", "right"): (np.s_[:, : width // 4], np.s_[:, -(width // 4) :]),
        ("top", "bottom"): (np.s_[: height // 4, :], np.s_[-(height // 4) :, :]),
    }
    notes = []
    for names, parts in sides.items():
        if not all(visible[side_slice].mean() > 0.2 for side_slice in parts):
            continue
        first, second = (
            float(np.quantile(amplitude[side_slice][visible[side_slice]], 0.85))
            for side_slice in parts
        )
        if (ratio := max(first, second) / max(min(first, second), 1e-12)) > _MAX_ILLUMINATION_RATIO:
            warm_side, cool_side = names if first > second else names[::-1]
            notes.append(
                QualityNote(
                    code=_UNEVEN_LIGHT_CODE,
                    severity="warning",
                    text=(
                        f"Uneven light: the {warm_side} warmed {ratio:.1f} times more than the "
                        f"{cool_side}."
                    ),
                    advice=(
                        f"Unless the {warm_side} is just darker paint, check both lamps and aim "
                        f"them more to the {cool_side}."
                    ),
                )
            )
    return notes


def format_verdict(
    finding_count: int,
    visible_fraction: float,
    limits: DetectionLimits,
    notes: Iterable[QualityNote],
    *,
    has_region: bool,
    has_surround: bool = False,
) -> str:
    """Return a few sentences that distinguish "nothing found" from "could not see".

    `finding_count` excludes structures, and `visible_fraction` excludes the surround.
    """
    warnings = [note for note in notes if note.severity == "warning"]
    causes = [note.text for note in warnings if note.code != CUT_SHORT_CODE]
    ending = " The run was cut short." if len(causes) < len(warnings) else ""
    extent = _describe_extent(has_region, has_surround=has_surround)
    return _describe_outcome(finding_count, visible_fraction, limits, causes, extent) + ending


def _describe_outcome(
    finding_count: int,
    visible_fraction: float,
    limits: DetectionLimits,
    causes: list[str],
    extent: str,
) -> str:
    invisible_text = (
        f" Could not see {1 - visible_fraction:.0%} of {extent}." if visible_fraction < 0.99 else ""
    )
    if finding_count:
        return f"{finding_count} finding{'s' * (finding_count > 1)} to judge.{invisible_text}"
    if visible_fraction < _MIN_VISIBLE_FRACTION:
        opening = "Could not see" + (
            f" most of {extent}, and found nothing in the rest." if visible_fraction else "."
        )
        return " ".join([opening, *causes[:1]])
    if limits.deepest_mm is None:
        return f"Nothing stood out, but this recording cannot rule out defects.{invisible_text}"
    size = (
        f"{limits.smallest_mm:g} mm" if limits.smallest_mm else f"{limits.smallest_px:.0f} pixels"
    )
    gaps = f"air gaps of {limits.gap_mm:g} mm" if limits.gap_mm else "air gaps"
    if limits.limits and limits.limits[0].diameter_mm == limits.limits[-1].diameter_mm:
        reach = f"down to {size} across and {limits.deepest_mm:g} mm deep"
    else:
        wide = (
            f"from {limits.limits[-1].diameter_mm:g} mm across" if limits.limits else "larger ones"
        )
        reach = (
            f"down to {size} across near the surface, and {wide} down to "
            f"{limits.deepest_mm:g} mm deep"
        )
    # A uniform gap has the response of a thinner ground, so no recording can exclude it.
    return (
        f"Nothing found: {gaps} would have shown {reach}. If {extent} were detached all over, no "
        f"outline would show, so that is not ruled out.{invisible_text}"
    )
