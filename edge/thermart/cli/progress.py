"""Progress output of long-running commands."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from thermart.cli.formatting import RESET_HINT
from thermart.domain.manifest import REPORT_FILE
from thermart.domain.state import RunStatus, StationState
from thermart.errors import ThermartError
from thermart.utils.text import escape_control_characters


class ProgressPrinter:
    """Prints the phases and events of one inspection, from successive station states."""

    def __init__(self) -> None:
        self._run: RunStatus | None = None
        self._phase = ""

    def print_update(self, state: StationState) -> bool:
        """Print what changed since the previous state. Return False once the run has ended."""
        run, previous_run = state.run, self._run
        if run is None:
            return not (state.refusal or state.faults)
        if previous_run and previous_run.id != run.id:
            return False
        self._run = run
        for event in run.events[len(previous_run.events) if previous_run else 0 :]:
            print(escape_control_characters(f"  {event.text}"), flush=True)
        if run.analysed is None and state.state != self._phase:
            self._phase = state.state
            print(state.state.capitalize(), flush=True)
        return run.analysed is None and state.state != "fault"

    def print_result(self, state: StationState, directory: Path | None = None) -> None:
        """Print the verdict, and raise on a refusal, a fault or a failed analysis.

        `directory` overrides the run's directory in `state`.
        """
        from thermart.storage.inspection_directory import InspectionDirectory

        run = self._run
        if run is None:
            raise ThermartError(state.refusal or state.faults[0].text)
        if run.analysed or (run.analysed is None and not state.faults):
            directory = directory or Path(run.folder)
            summary = InspectionDirectory(directory).read_summary()
            print(escape_control_characters(f"{run.frames} frames. {summary.verdict}"))
            print(escape_control_characters(f"Report: {directory / REPORT_FILE}"), flush=True)
        if state.faults:
            raise ThermartError(f"{state.faults[0].text}; {RESET_HINT}")
        if run.analysed is False:
            events = [event for event in run.events if event.kind == "analysis"] or run.events
            raise ThermartError(f"no result: {events[-1].text}" if events else "no result")


class ProgressReporter(Protocol):
    def __call__(
        self, job: str, completed: int, total: int, metrics: Mapping[str, float] | None = None
    ) -> None: ...


@contextmanager
def show_progress() -> Iterator[ProgressReporter]:
    """Yield a callback that draws a bar on a terminal, or else prints a line every 10%."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeRemainingColumn()
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=console, disable=not console.is_terminal) as bars:

        def report_progress(
            job: str, completed: int, total: int, metrics: Mapping[str, float] | None = None
        ) -> None:
            parts = [f"{name} {value:.3g}" for name, value in (metrics or {}).items()]
            text = ", ".join([f"{job} {completed}/{total}", *parts])
            if job not in tasks:
                tasks[job] = bars.add_task(text, total=total, completed=completed)
            bars.update(tasks[job], description=text, completed=completed)
            if not console.is_terminal and 10 * completed // total > 10 * (completed - 1) // total:
                print(text, flush=True)

        yield report_progress


@contextmanager
def show_analysis_progress(file: Path) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback for the analysed and the total frame count. It draws only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda completed, total: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[status]}"),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape_control_characters(file.name), total=None, status="reading")

        def report_progress(completed: int, total: int) -> None:
            is_reading = completed < total
            status = f"{completed}/{total} frames" if is_reading else "making maps and report"
            bar.update(task, completed=completed, total=total, status=status)

        yield report_progress
