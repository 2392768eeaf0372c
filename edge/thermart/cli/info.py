"""`thermart info`: describe a file."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from thermart.cli.options import add_read_options
from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions

app = typer.Typer()


@app.command()
@add_read_options
def info(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE", help="Files or directories.")],
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    *,
    options: ReadOptions,
) -> None:
    """Describe a recording, a camera's file or a directory of frames.

    Reads Thermart's recordings; FLIR .seq, .csq, .fff and radiometric JPEG; InfraTec .irb and
    IRBIS text; Cedip .ptw; TC001 .raw; TIFF; PNG; CSV and text; .npy and .npz; MATLAB .mat; HDF5;
    Optris .ravi; and video.
    """
    from thermart.cli.sequence_info import collect_sequence_info, format_sequence_info
    from thermart.recordings.loader import load
    from thermart.utils.text import escape_control_characters

    has_failed = False
    for path in paths:
        try:
            sequence = load(path, options)
            if as_json:
                print(json.dumps(collect_sequence_info(sequence)))
                continue
            lines = [f"  {label:<12}{text}" for label, text in format_sequence_info(sequence)]
            print(*map(escape_control_characters, [str(path), *lines]), sep="\n")
        except ThermartError as error:
            print(f"thermart: {error}", file=sys.stderr)
            has_failed = True
    raise typer.Exit(has_failed)
