"""`findings.csv` and `structures.csv`: the tables of a review, for a spreadsheet."""

import csv
import io
from collections.abc import Iterable

from thermart.report.review import Review, ReviewedFinding

_COLUMNS = (
    *("object", "inventory", "operator", "finding", "origin", "decision", "note"),
    *("row", "column", "area_px", "from_left_mm", "from_top_mm", "area_mm2"),
    *("depth_low_mm", "depth_high_mm", "confidence", "simulated", "label"),
    *("gap_low_mm", "gap_high_mm", "touches_edge", "kind", "detected_kind"),
)


def encode_findings_csv(review: Review) -> bytes:
    return _encode_table(review, review.findings)


def encode_structures_csv(review: Review) -> bytes:
    return _encode_table(review, review.structures)


def _encode_table(review: Review, items: list[ReviewedFinding]) -> bytes:
    """One row per item, in UTF-8 with a byte order mark, which Excel requires."""
    details, pitch_mm = review.details, review.details.pitch_mm
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(_COLUMNS)
    for reviewed in items:
        finding, (x_px, y_px) = reviewed.finding, reviewed.position_px
        texts = (
            *(details.object, details.inventory, details.operator),
            *(reviewed.name, reviewed.origin, reviewed.decision, reviewed.note),
        )
        metric_values = (
            (x_px * pitch_mm, y_px * pitch_mm, finding.area_px * pitch_mm**2)
            if pitch_mm
            else (None,) * 3
        )
        numbers = (
            *(finding.row, finding.column, finding.area_px, *metric_values),
            *(*(finding.depth_mm or (None, None)), finding.confidence),
        )
        writer.writerow(
            [_escape_formula(text or "") for text in texts]
            + _round_numbers(numbers)
            + ["yes" if review.summary.simulated else "no", finding.id]
            + _round_numbers(finding.gap_mm or (None, None))
            + ["yes" if finding.touches_edge else "no", reviewed.kind]
            + ["" if reviewed.origin == "drawn" else reviewed.detected_kind]
        )
    return output.getvalue().encode("utf-8-sig")


def _round_numbers(numbers: Iterable[float | None]) -> list[float | str]:
    return ["" if number is None else round(number, 3) for number in numbers]


def _escape_formula(cell: str) -> str:
    """Keep a spreadsheet from evaluating `cell` as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
