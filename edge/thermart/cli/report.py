"""`thermart report`: issue a report on a result directory, or review it in the browser."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from thermart.errors import ThermartError
from thermart.utils.text import escape_control_characters

app = typer.Typer()


@app.command()
def report(
    path: Annotated[Path, typer.Argument(metavar="DIR", help="A result or inspection directory.")],
    web: Annotated[bool, typer.Option("--web", help="Review the findings in a browser.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Only compare the files with their checksums.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The page's port; 0 takes a free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in the browser.")] = True,
    merge_edits: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="First apply an edits file in DIR that is not applied."),
    ] = None,
) -> None:
    """Issue a report with the conservator's edits. Earlier reports are kept."""
    from thermart.storage.inspection_directory import InspectionDirectory

    directory = InspectionDirectory(path)
    if check and merge_edits:
        raise ThermartError("--check changes nothing, so it cannot be given with --merge-edits")
    if merge_edits:
        directory.merge_edits_file(merge_edits.name)
    if check:
        if altered := directory.find_altered_files():
            raise ThermartError(f"changed or missing in {path}: {', '.join(map(repr, altered))}")
        print(f"Every file in {path} matches its checksum.")
    elif web:
        from thermart.web.server import serve_review_page

        with serve_review_page(path, port=port) as page:
            print(f"Review at {page.url} (Ctrl-C ends)", flush=True)
            if browser:
                page.open_browser()
            page.wait_until_interrupted()
    else:
        from thermart.report.revisions import issue_report

        report_path = issue_report(path)
        for notice in directory.read_snapshot().notices:
            print(escape_control_characters(f"thermart: {notice}"), file=sys.stderr)
        print(report_path)
