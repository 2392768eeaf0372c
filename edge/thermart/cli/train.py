"""`thermart train`: the paper's two networks, and the two that Thermart ships."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thermart.cli.export import check_model_path, write_model
from thermart.cli.options import add_read_options
from thermart.cli.progress import show_progress
from thermart.recordings.options import ReadOptions
from thermart_training.settings import (
    CaeSettings,
    DenoiserSettings,
    DetectorSettings,
    SnganSettings,
)

if TYPE_CHECKING:
    from thermart_training.checkpoint import Checkpoint

app = typer.Typer()
train = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(train, name="train", help="Train a network, on a GPU if there is one.")

FilesArgument = Annotated[list[Path], typer.Argument(metavar="FILE", help="Sequences to train on.")]
OutputOption = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="For checkpoint.pt and samples.png.")
]
EpochsOption = Annotated[int, typer.Option(help="Passes over the data.")]
BatchSizeOption = Annotated[int, typer.Option("--batch", help="Examples in each step.")]
LearningRateOption = Annotated[float, typer.Option("--rate", help="The learning rate.")]
DropoutOption = Annotated[float, typer.Option(help="In the discriminator.")]
SeedOption = Annotated[int, typer.Option(help="The same seed gives the same network on one CPU.")]
PanelsOption = Annotated[int, typer.Option(help="Simulated panels to train on.")]
ResumeOption = Annotated[
    bool, typer.Option("--resume", help="Continue from the checkpoint in --out.")
]
ExportOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also export the result to this ONNX file.")
]
WidthsOption = Annotated[
    tuple[int, int, int, int],
    typer.Option(metavar="N N N N", help="Channels at the network's levels, finest first."),
]

_CAE, _SNGAN = CaeSettings(), SnganSettings()
_DENOISER, _DETECTOR = DenoiserSettings(), DetectorSettings()


@train.command()
@add_read_options
def cae(
    files: FilesArgument,
    output_directory: OutputOption = Path("cae"),
    epochs: EpochsOption = _CAE.epochs,
    batch_size: BatchSizeOption = _CAE.batch,
    learning_rate: LearningRateOption = _CAE.rate,
    seed: SeedOption = _CAE.seed,
    resume: ResumeOption = False,
    export: ExportOption = None,
    *,
    options: ReadOptions,
) -> None:
    """The paper's convolutional autoencoder, on your own recordings."""
    from thermart_training.cae.task import CaeTask
    from thermart_training.datasets import read_training_sequence
    from thermart_training.trainer import train_network

    settings = CaeSettings.from_options(
        epochs=epochs, batch=batch_size, rate=learning_rate, seed=seed
    )
    create_task = partial(
        CaeTask, [read_training_sequence(file, options) for file in files], settings
    )
    _run_training(
        partial(train_network, create_task, settings, output_directory, resume=resume),
        output_directory,
        export,
    )


@train.command()
@add_read_options
def sngan(
    files: FilesArgument,
    output_directory: OutputOption = Path("sngan"),
    epochs: EpochsOption = _SNGAN.epochs,
    batch_size: BatchSizeOption = _SNGAN.batch,
    learning_rate: LearningRateOption = _SNGAN.rate,
    dropout: DropoutOption = _SNGAN.dropout,
    seed: SeedOption = _SNGAN.seed,
    resume: ResumeOption = False,
    export: ExportOption = None,
    *,
    options: ReadOptions,
) -> None:
    """The paper's SNGAN, on recordings of one painting from one camera position."""
    from thermart_training.datasets import read_training_sequence
    from thermart_training.sngan.task import SnganTask
    from thermart_training.trainer import train_network

    settings = SnganSettings.from_options(
        epochs=epochs, batch=batch_size, rate=learning_rate, dropout=dropout, seed=seed
    )
    create_task = partial(
        SnganTask, [read_training_sequence(file, options) for file in files], settings
    )
    _run_training(
        partial(train_network, create_task, settings, output_directory, resume=resume),
        output_directory,
        export,
    )


@train.command()
def denoiser(
    output_directory: OutputOption = Path("denoiser"),
    panels: PanelsOption = _DENOISER.panels,
    epochs: EpochsOption = _DENOISER.epochs,
    batch_size: BatchSizeOption = _DENOISER.batch,
    learning_rate: LearningRateOption = _DENOISER.rate,
    seed: SeedOption = _DENOISER.seed,
    resume: ResumeOption = False,
    export: ExportOption = None,
) -> None:
    """The shipped denoising CAE, on simulated panels."""
    from thermart_training.denoiser.task import train_denoiser

    settings = DenoiserSettings.from_options(
        panels=panels, epochs=epochs, batch=batch_size, rate=learning_rate, seed=seed
    )
    _run_training(
        partial(train_denoiser, settings, output_directory, resume=resume),
        output_directory,
        export,
        panel_label="panel",
    )


@train.command()
def detector(
    output_directory: OutputOption = Path("detector"),
    panels: PanelsOption = _DETECTOR.panels,
    widths: WidthsOption = _DETECTOR.widths,
    repeats: Annotated[
        int, typer.Option(help="Passes over each simulated recording.")
    ] = _DETECTOR.repeats,
    epochs: Annotated[
        int, typer.Option(help="Parts of the run, with a checkpoint after each.")
    ] = _DETECTOR.epochs,
    batch_size: BatchSizeOption = _DETECTOR.batch,
    learning_rate: LearningRateOption = _DETECTOR.rate,
    seed: SeedOption = _DETECTOR.seed,
    resume: ResumeOption = False,
    export: ExportOption = None,
) -> None:
    """The defect detector, on simulated panels, canvases and walls."""
    from thermart_training.detector.recipe import train_detector

    settings = DetectorSettings.from_options(
        panels=panels,
        widths=widths,
        repeats=repeats,
        epochs=epochs,
        batch=batch_size,
        rate=learning_rate,
        seed=seed,
    )
    _run_training(
        partial(train_detector, settings, output_directory, resume=resume),
        output_directory,
        export,
        panel_label="calibration",
    )


def _run_training(
    job: Callable[..., Checkpoint],
    output_directory: Path,
    export: Path | None,
    *,
    panel_label: str | None = None,
) -> None:
    from thermart_training.checkpoint import CHECKPOINT_NAME
    from thermart_training.sample_grid import SAMPLE_GRID_NAME

    if export:
        check_model_path(export, "choose another --export")
    with show_progress() as report_progress:
        callbacks = {"on_panel": partial(report_progress, panel_label)} if panel_label else {}
        checkpoint = job(on_epoch=partial(report_progress, "epoch"), **callbacks)
    print(f"Checkpoint: {output_directory / CHECKPOINT_NAME}")
    print(f"Samples: {output_directory / SAMPLE_GRID_NAME}")
    if export:
        write_model(checkpoint, export)
    else:
        print(f"Next: thermart export {output_directory}")
