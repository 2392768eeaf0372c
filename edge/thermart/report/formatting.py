"""Formatting of numbers, findings and outcomes, shared by the report and the page."""

import math
import re
from collections import Counter
from datetime import UTC, datetime

from thermart.analysis.detection.interruption import add_interruption_note
from thermart.analysis.detection.quality import CUT_SHORT_CODE
from thermart.domain.summary import DetectionLimits, Summary
from thermart.report.review import Review, ReviewedFinding

DECISION_LABELS = {"open": "Not reviewed", "accepted": "Accepted", "rejected": "Rejected"}
KIND_LABELS = {
    "detachment": "Detachment",
    "fill": "Fill",
    "nail": "Nail",
    "knot": "Knot",
    "joint": "Joint",
    "bar": "Bar",
    "surround": "Surround",
    "other": "Other structure",
}
_ORIGIN_LABELS = {"automatic": "", "drawn": "Drawn by hand", "earlier": "From an earlier analysis"}


def format_number(value: float) -> str:
    """`value` rounded to an integer from 10 up, and to two significant digits below."""
    if abs(value) >= 10:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 1 else f"{value:.2g}"


def format_range_mm(range_mm: tuple[float, float]) -> str:
    """A range such as "0.05–0.2 mm", with each end to two significant digits."""
    low, high = (format_number(value).removesuffix(".0") for value in range_mm)
    return f"{low}–{high} mm"


def format_date(utc: str) -> str:
    """An ISO time stamp as "4 January 2027, 22:40 UTC"."""
    try:
        timestamp = datetime.fromisoformat(utc).astimezone(UTC)
    except ValueError:
        return utc
    return f"{timestamp.day} {timestamp:%B %Y, %H:%M} UTC"


def format_finding(reviewed: ReviewedFinding, pitch_mm: float | None) -> dict[str, str]:
    """The table cells of one finding. Without `pitch_mm`, lengths are in camera pixels."""
    pitch, length_unit, area_unit = (pitch_mm, "mm", "mm²") if pitch_mm else (1.0, "px", "px")
    x_px, y_px = reviewed.position_px
    depth_mm, confidence = reviewed.finding.depth_mm, reviewed.finding.confidence
    gap_mm = reviewed.finding.gap_mm
    is_reclassified = reviewed.origin != "drawn" and reviewed.kind != reviewed.detected_kind
    detected_label = KIND_LABELS[reviewed.detected_kind].lower()
    return {
        "across": f"{format_number(x_px * pitch)} {length_unit}",
        "down": f"{format_number(y_px * pitch)} {length_unit}",
        "area": f"{format_number(reviewed.finding.area_px * pitch**2)} {area_unit}",
        "depth": f"{depth_mm[0]:.1f}–{depth_mm[1]:.1f} mm" if depth_mm else "",
        "confidence": "" if confidence is None else f"{min(confidence, 0.99):.0%}",
        "gap": format_range_mm(gap_mm) if gap_mm else "",
        "edge": "Cut by the edge of the view" if reviewed.finding.touches_edge else "",
        "kind": KIND_LABELS[reviewed.kind],
        "reclassified": f"Reclassified from {detected_label}" if is_reclassified else "",
        "origin": _ORIGIN_LABELS[reviewed.origin],
        "decision": DECISION_LABELS[reviewed.decision],
    }


def encode_reviewed_finding(review: Review, reviewed: ReviewedFinding) -> dict[str, object]:
    """The JSON form of `reviewed` for the page. `x` and `y` are fractions of the view."""
    finding, index, source = reviewed.finding, reviewed.annotation_index, review.summary.input
    x_px, y_px = reviewed.position_px
    return {
        "name": reviewed.name,
        "label": finding.id,
        "origin": reviewed.origin,
        "outline": reviewed.polygon.outline,
        "holes": reviewed.polygon.holes,
        "x": x_px / source.width,
        "y": y_px / source.height,
        "area_px": finding.area_px,
        "confidence": finding.confidence,
        "depth_mm": finding.depth_mm,
        "gap_mm": finding.gap_mm,
        "kind": reviewed.kind,
        "detected_kind": reviewed.detected_kind,
        "decision": reviewed.decision,
        "note": reviewed.note,
        "number": None if index is None else review.snapshot.edits.annotations[index].number,
        "text": format_finding(reviewed, review.details.pitch_mm),
    }


def format_headline(review: Review) -> tuple[str, str]:
    """The outcome as a title and a subtitle. Only detachments count.

    Without any, before or after the review, they are the two parts of the verdict, which
    distinguishes "nothing found" from "could not see".
    """
    findings, summary = review.findings, review.summary
    if not (findings or summary.findings):
        title, *rest = re.split(r"[.:] ", summary.verdict, maxsplit=1)
        return title.removesuffix("."), "".join(part[:1].upper() + part[1:] for part in rest)
    counts: Counter[str] = Counter(reviewed.decision for reviewed in findings)
    rejected_count = counts["rejected"]
    reclassified_count = sum(
        reviewed.origin == "automatic" and not reviewed.is_detected_structure
        for reviewed in review.structures
    )
    exclusions = {"rejected": rejected_count, "reclassified": reclassified_count}
    exclusions = {action: count for action, count in exclusions.items() if count}
    finding_count = len(findings) - rejected_count
    if not finding_count:
        total = sum(exclusions.values())
        subject = "The one finding was" if total == 1 else f"All {total} were"
        return (
            "No findings after review",
            f"{subject} {' or '.join(exclusions)} by the conservator.",
        )
    parts = [
        f"{counts[key]} {DECISION_LABELS[key].lower()}"
        for key in ("open", "accepted")
        if counts[key]
    ]
    subtitle = "Not yet reviewed." if counts["open"] == len(findings) else f"{', '.join(parts)}."
    if exclusions:
        phrases = (f"{count} {action}" for action, count in exclusions.items())
        subtitle += f" Not counted: {', '.join(phrases)}."
    return f"{finding_count} finding{'s' * (finding_count > 1)}", subtitle


def describe_incomplete_run(summary: Summary) -> str:
    """The cause and the consequence of a run that ended early; empty for a complete run."""
    # Results of 0.2.0 lack the note.
    run = summary.inspection
    if run and not any(note.code == CUT_SHORT_CODE for note in summary.quality):
        notes = add_interruption_note((), run, last_frame_s=summary.input.duration_s)
    else:
        notes = summary.quality
    texts = (note.text for note in notes if note.code == CUT_SHORT_CODE)
    return next((f"{text} A complete run may show more damage." for text in texts), "")


def describe_coverage(summary: Summary) -> str:
    """A sentence on the fraction of the analysed area that could not be judged."""
    invisible_fraction = 1 - summary.visible_fraction
    extent = "the chosen region" if summary.settings.get("region") else "the view"
    if invisible_fraction <= 0:
        return f"All of {extent} could be judged."
    percentage = "Less than 1%" if invisible_fraction < 0.01 else f"{invisible_fraction:.0%}"
    return (
        f"{percentage} of {extent} could not be judged and is hatched. Damage there would not show."
    )


def describe_support(summary: Summary) -> str:
    """The support and its provenance; empty if it is unknown."""
    if summary.support is None:
        return ""
    provenance = "as given" if summary.settings.get("support") else "inferred from the recording"
    return f"{summary.support}, {provenance}"


def format_slice_labels(review: Review) -> list[str]:
    """The depth band of each plane of `slices` or, without depths, its rank."""
    slice_count = len(review.snapshot.result.maps.get("slices", ()))
    bands = review.summary.slice_depths_mm or ()
    if len(bands) == slice_count:
        return [f"{format_range_mm(band)} deep" for band in bands]
    return [f"Slice {index + 1} of {slice_count}" for index in range(slice_count)]


def describe_contrast(review: Review) -> str:
    """What the `contrast` map is. Releases without depth slices fitted it to the findings."""
    if "slices" in review.snapshot.result.maps:
        return "The strongest depth slice at each point, in standard deviations of the background."
    return (
        "The measured frames through one filter, in relative units. This earlier analysis tuned "
        "the filter to its findings, so it is no independent evidence."
    )


def format_reach_table(reach: DetectionLimits) -> dict[str, object] | None:
    """The measured limits as a `caption` and `rows` of cells, each led by its heading."""
    if not reach.limits:
        return None
    gap = f"An air gap of {reach.gap_mm:g} mm" if reach.gap_mm else "A gap"
    depths = [f"{limit.depth_mm:.3g} mm" for limit in reach.limits]
    diameters = [f"{limit.diameter_mm:.3g} mm" for limit in reach.limits]
    return {
        "caption": f"{gap} is found nine times in ten on this recording if it is:",
        "rows": [["At most this deep", *depths], ["At least this wide", *diameters]],
    }


def compute_scale_bar(width_px: int, pitch_mm: float | None) -> tuple[str, float]:
    """The label of a round length of about a fifth of the view, and its fraction of the width."""
    width = width_px * (pitch_mm or 1)
    decade = 10 ** math.floor(math.log10(width / 4))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= width / 4 * 1.001)
    return f"{length:g} {'mm' if pitch_mm else 'camera pixels'}", length / width
