"""`thermart score`: metrics of maps and findings against the ground truth."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thermart.domain.manifest import MAPS_FILE, RESULT_FILE
from thermart.errors import ThermartError

if TYPE_CHECKING:
    from thermart.analysis.metrics import Scorecard

app = typer.Typer()

TruthOption = Annotated[
    Path,
    typer.Option(
        "--truth", "--mask", metavar="FILE", help="An .npz with `labels`, or an image; 0 is sound."
    ),
]
CellSizeOption = Annotated[int, typer.Option(help="Side of the F-score's cells, in pixels.")]
BetaOption = Annotated[float, typer.Option(help="The F-score's weight on recall.")]


@app.command()
def score(
    result: Annotated[
        Path,
        typer.Argument(metavar="RESULT", help="A result directory, or maps as .npz, .npy or TIFF."),
    ],
    truth: TruthOption,
    cell_px: CellSizeOption = 4,
    beta: BetaOption = 1.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print every metric as JSON.")] = False,
) -> None:
    """Score maps and findings against a mask."""
    import msgspec

    from thermart.analysis.metrics import score_result
    from thermart.recordings.ground_truth import read_arrays, read_ground_truth
    from thermart.utils.text import escape_control_characters

    check_f_score_options(cell_px, beta)
    path = result.with_name(MAPS_FILE) if result.name == RESULT_FILE else result
    maps = {
        name: values
        for name, values in read_arrays(path / MAPS_FILE if path.is_dir() else path).items()
        if values.ndim in (2, 3) and values.size and values.dtype.kind in "buif"
    }
    if "frames" in maps:
        raise ThermartError(f"{result} holds frames; run `thermart analyze` and score its result")
    shapes = {values.shape[-2:] for values in maps.values()}
    if len(shapes) != 1:
        raise ThermartError(
            f"{result} must hold (H, W) or (k, H, W) maps of one size, got sizes {sorted(shapes)}"
        )
    scorecard = score_result(maps, read_ground_truth(truth, *shapes), cell_px=cell_px, beta=beta)
    if as_json:
        # Escaped to ASCII, so that it is valid JSON in any locale.
        print(json.dumps(json.loads(msgspec.json.encode(scorecard)), indent=2))
    else:
        print(*map(escape_control_characters, _format_scorecard(scorecard)), sep="\n")


def check_f_score_options(cell_px: int, beta: float) -> None:
    for option, value in ("--cell-px", cell_px), ("--beta", beta):
        if not 0 < value <= 1000:
            raise ThermartError(f"{option} must be above 0 and at most 1000, not {value}")


def _format_scorecard(scorecard: Scorecard) -> Iterator[str]:
    if scorecard.maps:
        yield f"{'map':<12} {'avg precision':>13} {'mean SNR':>9} {'mean F':>7}  SNR of each defect"
        for name, scores in scorecard.maps.items():
            snr = "-" if scores.mean_snr is None else f"{scores.mean_snr:.2f}"
            f_score = sum(scores.f_score or ()) / len(scorecard.defects)
            snrs = " ".join(f"{value:.2f}" for value in scores.snr or ())
            yield f"{name:<12} {scores.average_precision:13.3f} {snr:>9} {f_score:7.3f}  {snrs}"
        yield "A stack of components is scored by its best, chosen using the ground truth."
        yield (
            f"F-score: cells of {scorecard.cell_px} px, beta {scorecard.beta:g}, "
            "flagged past half of the defect's contrast."
        )
    else:
        yield "The mask marks no defect, so the maps have no scores."
    if matches := scorecard.findings:
        missed = f" (missed: {', '.join(map(str, matches.missed))})" if matches.missed else ""
        yield f"Found {len(matches.found)} of {len(scorecard.defects)} defects{missed}."
        yield f"False findings: {len(matches.false)}."
    if scorecard.iou is not None:
        yield f"Intersection over union of findings and defects: {scorecard.iou:.2f}."
