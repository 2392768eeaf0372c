"""`thermart export`: a trained network as an ONNX file for the station."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from thermart.errors import ThermartError

if TYPE_CHECKING:
    from thermart_training.checkpoint import Checkpoint

app = typer.Typer()


@app.command()
def export(
    run: Annotated[
        Path,
        typer.Argument(metavar="RUN", help="A directory from `thermart train`, or its checkpoint."),
    ],
    model_path: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="FILE", help="The model file; model.onnx beside the checkpoint."
        ),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite that file.")] = False,
) -> None:
    """Write a trained network as ONNX, checked against torch."""
    from thermart_training.checkpoint import load_checkpoint

    checkpoint = load_checkpoint(run)
    model_path = model_path or (run if run.is_dir() else run.parent) / "model.onnx"
    check_model_path(model_path, "add --replace or choose another --out", replace=replace)
    write_model(checkpoint, model_path)


def check_model_path(path: Path, advice: str, *, replace: bool = False) -> None:
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise ThermartError(f"{path} cannot be a model file; give a name that ends in .onnx")
    if path.exists() and not replace:
        raise ThermartError(f"{path} exists; {advice}")


def write_model(checkpoint: Checkpoint, path: Path) -> None:
    from thermart_export.onnx_export import export_checkpoint

    card = export_checkpoint(checkpoint, path)
    completed, planned = len(checkpoint.history), checkpoint.card.settings["epochs"]
    if completed < planned:
        print(f"This run stopped after {completed} of its {planned} epochs; --resume finishes it.")
    print(f"Model: {path} ({card.kind}; differs from torch by {card.parity:.1g})")
