"""`thermart simulate`: write a simulated inspection and its ground truth."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from thermart.errors import ThermartError

app = typer.Typer()

_MAX_PIXEL_COUNT = 1024 * 1280
_MAX_VALUE_COUNT = 10**9


class Support(StrEnum):
    WOOD = "wood"
    CANVAS = "canvas"
    PLASTER = "plaster"


def _check_range(option: str, value: float | None, minimum: float, maximum: float) -> None:
    if value is not None and not minimum <= value <= maximum:
        raise ThermartError(f"--{option} must be from {minimum:g} to {maximum:g}, not {value:g}")


@app.command()
def simulate(
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="The .npz to write; panel-SEED.npz.")
    ] = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="The same as FILE.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same recording.")] = 0,
    height: Annotated[int, typer.Option(help="In pixels.")] = 240,
    width: Annotated[int, typer.Option(help="In pixels.")] = 320,
    pitch_mm: Annotated[float | None, typer.Option(help="Width of a pixel on the paint.")] = None,
    support: Annotated[Support | None, typer.Option(case_sensitive=False)] = None,
    defect_count: Annotated[
        int | None, typer.Option("--defects", help="At most so many; 0 is sound.")
    ] = None,
    gilding: Annotated[bool | None, typer.Option(help="Gild part of the picture.")] = None,
    rise_k: Annotated[float | None, typer.Option(help="Rise of the warmest paint.")] = None,
    baseline_s: Annotated[int | None, typer.Option(help="Time before the lamps.")] = None,
    heat_s: Annotated[int | None, typer.Option(help="Time under the lamps.")] = None,
    cool_s: Annotated[int | None, typer.Option(help="Time after the lamps.")] = None,
    camera_faults: Annotated[
        bool,
        typer.Option(
            "--mishaps/--no-mishaps",
            help="Allow shake, shutter freezes, lost frames and bad pixels.",
        ),
    ] = True,
    force: Annotated[bool, typer.Option("--force", help="Replace existing files.")] = False,
) -> None:
    """Write a simulated inspection and its ground truth. Omitted options are drawn at random."""
    for limit in (
        ("seed", seed, 0, 2**63),
        ("height", height, 16, 2048),
        ("width", width, 16, _MAX_PIXEL_COUNT // max(height, 16)),
        ("pitch-mm", pitch_mm, 0.1, 5),
        ("defects", defect_count, 0, 100),
        ("rise-k", rise_k, 0.01, 50),
        ("baseline-s", baseline_s, 0, 600),
        ("heat-s", heat_s, 1, 600),
        ("cool-s", cool_s, 1, _MAX_VALUE_COUNT // max(height * width, 10**5)),
    ):
        _check_range(*limit)
    if file and output_path:
        raise ThermartError("give either FILE or --out, not both")
    path = file or output_path or Path(f"panel-{seed}.npz")
    if path.suffix.lower() != ".npz":
        path /= f"panel-{seed}.npz"
    ground_truth_path = path.with_suffix(".truth.npz")

    import numpy as np

    from thermart.domain.sequence import Sequence
    from thermart.recordings.writers import export_sequence, validate_output_path
    from thermart.utils.files import write_atomically
    from thermart_hardware.virtual.scene.panel import generate_panel
    from thermart_hardware.virtual.simulate import record_panel

    path.parent.mkdir(parents=True, exist_ok=True)
    for target in path, ground_truth_path:
        validate_output_path(target, replace=force)
    rng = np.random.default_rng(seed)
    panel = generate_panel(
        rng,
        (height, width),
        pitch_mm=pitch_mm,
        support=support,
        defect_count=defect_count,
        gilding=gilding,
    )
    recording = record_panel(
        rng,
        panel,
        rise_k=rise_k,
        camera_faults=camera_faults,
        baseline_s=baseline_s,
        heat_s=heat_s,
        cool_s=cool_s,
    )
    sequence = Sequence(
        frames=recording.frames,
        unit="kelvin",
        times_s=recording.times_s,
        lamps=recording.lamps,
        pitch_mm=panel.pitch_mm,
        photo=panel.photo,
        simulated=True,
    )
    export_sequence(sequence, path, replace=force)
    with write_atomically(ground_truth_path, replace=force) as temporary_file:
        np.savez_compressed(
            temporary_file,
            version=1,
            labels=panel.labels,
            depth_mm=panel.depth_mm,
            gap_mm=[defect.gap_mm for defect in panel.defects],
            gilded=panel.gilded,
        )
    print(
        f"Simulated {len(recording.frames)} frames of {height} × {width} with "
        f"{len(panel.defects)} defects.\nSequence: {path}\nAnswers: {ground_truth_path}"
    )
