"""`thermart study`: the paper's tables and figures, on a sequence with ground truth."""

from pathlib import Path
from typing import Annotated

import typer

from thermart.cli.options import add_read_options
from thermart.cli.progress import show_progress
from thermart.cli.score import BetaOption, CellSizeOption, TruthOption, check_f_score_options
from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions

app = typer.Typer()


@app.command()
@add_read_options
def study(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The sequence to study.")],
    truth: TruthOption,
    output_directory: Annotated[
        Path,
        typer.Option(
            "--out", metavar="DIR", help="Finished and interrupted rounds in it are resumed."
        ),
    ] = Path("study"),
    rounds: Annotated[int, typer.Option(help="Seeded rounds of each network.")] = 5,
    full_rounds: Annotated[
        int, typer.Option(help="Further SNGAN rounds at full size; the others are at half.")
    ] = 1,
    cae_epochs: Annotated[int, typer.Option(help="Epochs of each CAE.")] = 50,
    sngan_epochs: Annotated[int, typer.Option(help="Epochs of each SNGAN.")] = 500,
    seed: Annotated[int, typer.Option(help="Seed of the first round.")] = 0,
    cell_px: CellSizeOption = 4,
    beta: BetaOption = 1.0,
    repair: Annotated[
        bool, typer.Option("--repair", help="First correct shake, freezes and bad pixels.")
    ] = False,
    *,
    options: ReadOptions,
) -> None:
    """Repeat the paper's comparison of PCT, sparse PCT, GPCT and CPCT."""
    from thermart.recordings.ground_truth import read_ground_truth
    from thermart_export.study.experiments import run_study
    from thermart_export.study.schema import StudyDesign
    from thermart_training.datasets import read_training_sequence

    check_f_score_options(cell_px, beta)
    design = StudyDesign(rounds, full_rounds, cae_epochs, sngan_epochs, seed, cell_px, beta)
    sequence = read_training_sequence(file, options, repair=repair)
    labels = read_ground_truth(truth, sequence.frames.shape[1:])
    if not labels.any():
        raise ThermartError(f"{truth} marks no defect, so there is no SNR to compare")
    with show_progress() as report_progress:
        tables = run_study(sequence, labels, design, output_directory, report_progress)
    print(f"{tables}\nTables, figures and study.json: {output_directory}")
