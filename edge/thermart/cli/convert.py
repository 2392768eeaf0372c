"""`thermart convert`: export a sequence or a result."""

import re
from pathlib import Path
from typing import Annotated

import typer

from thermart.cli.options import add_read_options
from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions

app = typer.Typer()


@app.command()
@add_read_options
def convert(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="What `info` reads, or a result.")],
    target: Annotated[Path | None, typer.Argument(metavar="TARGET", help="What to write.")] = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", "-o", help="The same as TARGET.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier export.")] = False,
    *,
    options: ReadOptions,
) -> None:
    """Export frames as .npz, .tif (ImageJ), .mat or .h5 (pyThermoNDT), by TARGET's suffix.

    From a result directory, a TARGET ending in .csv gets the findings, and a directory gets those
    and each map as a float TIFF.
    """
    from thermart.recordings.loader import load
    from thermart.recordings.writers import (
        export_sequence,
        is_export_format,
        validate_export_target,
    )
    from thermart.storage.inspection_directory import InspectionDirectory
    from thermart.utils.text import escape_control_characters

    if (target and output_path) or (target := target or output_path) is None:
        raise ThermartError(
            "expected exactly one of TARGET and --out, as in: thermart convert run.seq run.npz"
        )
    if InspectionDirectory(source).has_result() and not is_export_format(target):
        from thermart.report.exporting import export_result

        _validate_result_target(target)
        written_paths, notes = export_result(source, target, replace=force), []
    else:
        validate_export_target(target, replace=force)
        if target.exists() and source.exists() and target.samefile(source):
            raise ThermartError(
                f"the export would replace its own source {source}; choose another TARGET"
            )
        sequence = load(source, options)
        notes = [*sequence.notes, *export_sequence(sequence, target, replace=force)]
        written_paths = [target]
    for line in [
        *(f"note: {note}" for note in notes),
        *(f"wrote {path}" for path in written_paths),
    ]:
        print(escape_control_characters(line))


def _validate_result_target(target: Path) -> None:
    """Raise if the suffix of `target` names a format that a result cannot be exported to."""
    from thermart.recordings.writers import TARGET_SUFFIXES

    # "maps-2027.01" and "run-v1.2" are names of directories.
    has_format_suffix = re.fullmatch(r"\.\d?[a-z][a-z\d]{0,6}", target.suffix.lower())
    if has_format_suffix and target.suffix.lower() != ".csv" and not target.is_dir():
        raise ThermartError(
            f"cannot write {target}: Thermart does not export {target.suffix}; name a .csv for the"
            f" findings, a directory for the maps, or one of {', '.join(TARGET_SUFFIXES)}"
            " for the frames"
        )
