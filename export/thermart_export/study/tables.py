"""A study's metrics as the paper's Tables 2 to 4, in Markdown."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from thermart_export.study.schema import HALF_GPCT, HALF_PCT, PCT, StudyResult


def format_tables(study: StudyResult) -> str:
    """Format the means over rounds, with the standard deviation where a method has several."""
    defects = [f"Defect {label}" for label in study.defects]
    snr = {
        method: np.array(
            [[*(scores.snr or ()), scores.mean_snr, scores.pooled_snr] for scores in rounds]
        )
        for method, rounds in study.scores.items()
    }
    with np.errstate(divide="ignore", invalid="ignore"):
        gains = {
            method: 100 * (values / snr[HALF_PCT if method == HALF_GPCT else PCT] - 1)
            for method, values in snr.items()
            if method != PCT
        }
    f_scores = {
        method: np.array([[*(scores.f_score or ()), scores.average_precision] for scores in rounds])
        for method, rounds in study.scores.items()
    }
    diversity = {
        method: np.array(
            [
                [
                    metrics.heating,
                    metrics.cooling,
                    metrics.distinct,
                    metrics.span,
                    metrics.spread,
                    metrics.error,
                ]
                for metrics in rounds
            ]
        )
        for method, rounds in study.variety.items()
    }
    columns = [*defects, "Mean", "All as one"]
    grid = f"cells of {study.design.cell_px} px, β = {study.design.beta:g}"
    return "\n".join(
        [
            _format_table("Table 2. SNR of the best component", columns, snr, ".2f"),
            _format_table(
                "Table 3. Change in SNR from PCT, % (half-size GPCT: from half-size PCT)",
                columns,
                gains,
                ".1f",
            ),
            _format_table(
                f"Table 4. F-score ({grid}, flagged past half of the defect's contrast)",
                [*defects, "Average precision"],
                f_scores,
                ".2f",
            ),
            _format_table(
                "The 120 generated frames",
                ["Heating", "Cooling", "Distinct", "Span", "Spread", "Error"],
                diversity,
                ".3g",
            ),
        ]
    )


def _format_table(
    title: str, columns: list[str], rows: Mapping[str, ArrayLike], format_spec: str
) -> str:
    lines = [
        f"### {title}",
        "",
        _format_row(["Method", *columns]),
        _format_row(["---"] * (len(columns) + 1)),
    ]
    for method, rounds in rows.items():
        cells = [
            f"{column.mean():{format_spec}}"
            + (f" ± {column.std(ddof=1):{format_spec}}" if len(column) > 1 else "")
            for column in np.transpose(rounds)
        ]
        lines.append(_format_row([method, *cells]))
    return "\n".join(lines) + "\n"


def _format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
