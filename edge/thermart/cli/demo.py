"""`thermart demo`: a whole inspection with no hardware."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from thermart.cli.options import add_read_options
from thermart.cli.station import catch_termination_signals
from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions

app = typer.Typer()


@app.command()
@add_read_options
def demo(
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", help="The inspection's directory. By default, one in ./inspections."),
    ] = None,
    headless: Annotated[bool, typer.Option("--headless", help="Show no page, and exit.")] = False,
    replay_path: Annotated[
        Path | None,
        typer.Option("--replay", help="Stream this file in place of the virtual painting."),
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Inspect a virtual painting through the real daemon, faster than real time."""
    from thermart.cli.progress import ProgressPrinter
    from thermart.station.demo import open_demo_station

    with ExitStack() as stack:
        termination = stack.enter_context(catch_termination_signals())
        station = stack.enter_context(
            open_demo_station(output_directory, replay_path, options, headless=headless)
        )
        print(f"Publishing at {station.state.address}", flush=True)
        if not headless:
            from thermart.web.server import serve_live_page

            page = stack.enter_context(serve_live_page(station.state.address))
            print(f"The page is at {page.url}", flush=True)
            page.open_browser()

        station.press_button()
        printer = ProgressPrinter()
        station.run(until=lambda state: termination.is_set() or not printer.print_update(state))
        if termination.is_set():
            raise ThermartError("interrupted; the frames so far are kept")
        printer.print_result(station.state, station.run_directory)
        if not headless:
            print("The page stays open, and its button starts another run. Ctrl-C ends the demo.")
            station.run(until=lambda _: termination.is_set())
