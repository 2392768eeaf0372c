"""`thermart analyze`: result directories from recordings and imported files."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from thermart.cli.options import add_read_options, parse_region
from thermart.domain.manifest import REPORT_FILE
from thermart.domain.methods import DEFAULT_METHODS, MAX_COMPONENT_COUNT, METHODS, parse_methods
from thermart.domain.support import SUPPORTS, validate_support
from thermart.errors import InputFileError, ThermartError
from thermart.recordings.options import ReadOptions
from thermart.utils.text import escape_control_characters

app = typer.Typer()


@app.command()
@add_read_options
def analyze(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="Recordings, camera files or directories of frames."),
    ],
    output_directory: Annotated[
        Path,
        typer.Option(
            "--out",
            metavar="DIR",
            help="The result directory; of several files, each gets its own.",
        ),
    ],
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help=f"Any of {', '.join(METHODS)}, in place of {' and '.join(DEFAULT_METHODS)}. "
            "Repeat it for more. Findings are always made.",
        ),
    ] = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A CAE, generator or detector from `thermart export`."),
    ] = None,
    photo: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A photograph of exactly the camera's view."),
    ] = None,
    region: Annotated[
        str | None,
        typer.Option(metavar="TOP,LEFT,HEIGHT,WIDTH", help="Analyse only these pixels."),
    ] = None,
    width_mm: Annotated[
        float | None,
        typer.Option(help="Width of the camera's whole view, also with --region; or --pitch-mm."),
    ] = None,
    support: Annotated[
        str | None,
        typer.Option(
            metavar="|".join(SUPPORTS),
            help="What the paint lies on. By default, as set up or as before, or else inferred.",
        ),
    ] = None,
    components: Annotated[
        int, typer.Option(help=f"Maps for each method, up to {MAX_COMPONENT_COUNT}.")
    ] = 8,
    *,
    options: ReadOptions,
) -> None:
    """Find defects in recordings, and write their maps and reports."""
    methods, parsed_region = parse_methods(method or DEFAULT_METHODS), parse_region(region)
    validate_support(support)
    if width_mm is not None and not 0 < width_mm < 1e6:
        raise ThermartError(f"--width-mm must be above 0 and below 1000000, got {width_mm:g}")
    if width_mm is not None and options.pitch_mm is not None:
        raise ThermartError("--width-mm and --pitch-mm both set the scale; give one")

    with _suspend_garbage_collection():
        from thermart.cli.batch import BatchAnalyzer, assign_directories
        from thermart.cli.formatting import format_summary
        from thermart.cli.progress import show_analysis_progress

    batch = BatchAnalyzer(
        methods, model or (), options, photo, parsed_region, width_mm, components, support=support
    )
    failure_count = 0
    directories = assign_directories(files, output_directory)
    for file, directory in directories.items():
        try:
            with show_analysis_progress(file) as report_progress:
                review, notices = batch.analyze_file(file, directory, report_progress)
        except Exception as error:
            if len(directories) == 1:
                raise
            failure_count += 1
            cause = str(error) or type(error).__name__
            line = cause if isinstance(error, InputFileError) else f"{file}: {cause}"
            print(escape_control_characters(f"thermart: {line}"), file=sys.stderr, flush=True)
        else:
            lines = *format_summary(review.summary), *notices, f"Report: {directory / REPORT_FILE}"
            print(
                *map(escape_control_characters, lines),
                sep="\n",
                end="\n\n" if len(directories) > 1 else "\n",
            )
    if len(directories) > 1:
        print(f"Analysed {len(directories) - failure_count} of {len(directories)} files.")
    if failure_count:
        raise typer.Exit(1)


@contextmanager
def _suspend_garbage_collection() -> Iterator[None]:
    """Modules never become garbage, and scanning them takes a tenth of a short run."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
