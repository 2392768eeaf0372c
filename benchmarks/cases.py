"""The grid of frame sizes and lengths, and the table that a benchmark prints of it."""

import argparse
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from panels import iter_demo_frames
from timing import measure_medians, measure_times

SIZES = ("120x160", "240x320", "512x640")
FRAME_COUNTS = (270, 2700)
CACHE_DIRECTORY = Path(__file__).resolve().parents[1] / "build" / "bench"
# Peers hold several copies of the frames, and take minutes beyond this.
MAX_PEER_MB = 1000
_MAX_REPEATED_MB = 100


@dataclass(frozen=True)
class Case:
    frame_count: int
    shape: tuple[int, int]

    def __str__(self) -> str:
        return " × ".join(map(str, (self.frame_count, *self.shape)))

    @property
    def is_standard(self) -> bool:
        """Whether this is the size that most targets are stated for."""
        return self == Case(270, (240, 320))

    @property
    def megabytes(self) -> float:
        return 4e-6 * self.frame_count * self.shape[0] * self.shape[1]

    @property
    def path(self) -> Path:
        return CACHE_DIRECTORY / f"{self.frame_count}x{self.shape[0]}x{self.shape[1]}.npz"

    def write_recording(self) -> None:
        """Write `path`: the demo painting in 16-bit centikelvin, as a camera would give it."""
        frames = np.empty((self.frame_count, *self.shape), np.uint16)
        for frame, kelvin in zip(
            frames, iter_demo_frames(self.frame_count, self.shape), strict=True
        ):
            frame[:] = np.rint(kelvin * 100)
        indices = np.arange(self.frame_count)
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        np.savez(
            part := self.path.with_suffix(".part.npz"),
            frames=frames,
            unit="centikelvin",
            times=indices * 270 / self.frame_count,
            lamps=indices < self.frame_count // 3,
            pitch_mm=320 / self.shape[1],
        )
        part.replace(self.path)

    def measure_seconds(self, candidates: Mapping[str, Callable[[], object]]) -> dict[str, float]:
        """Time each candidate: the median of three rounds, or one round for a large case."""
        if self.megabytes < _MAX_REPEATED_MB:
            return measure_medians(candidates, round_count=3)
        return {
            name: times_s[0] for name, times_s in measure_times(candidates, round_count=1).items()
        }


class ResultColumn:
    """One column of the table, and the targets that it missed."""

    def __init__(self) -> None:
        self.cells: dict[str, str] = {}
        self.missed_targets: list[str] = []

    def add_cell(self, name: str, text: str) -> None:
        self.cells[name] = text

    def add_times(self, seconds: Mapping[str, float]) -> None:
        """Add a row for the first entry, and a subrow with the time ratio for each other one."""
        (subject, subject_s), *others = seconds.items()
        self.add_cell(subject, format_duration(subject_s))
        for name, time_s in others:
            self.add_cell(
                f"{subject}\n{name}", f"{format_duration(time_s)} ({time_s / subject_s:.2f} ×)"
            )

    def check_target(self, text: str, is_met: bool) -> None:
        if not is_met:
            self.missed_targets.append(text)


def format_duration(seconds: float) -> str:
    value, unit = (seconds * 1e3, "ms") if seconds < 0.9995 else (seconds, "s")
    return f"{value:.{0 if value >= 10 else 1}f} {unit}"


def create_grid_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sizes", nargs="+", default=SIZES, metavar="HEIGHTxWIDTH")
    parser.add_argument("--frames", nargs="+", default=FRAME_COUNTS, type=int, metavar="COUNT")
    return parser


def run_grid(
    measure_case: Callable[[Case, Path, ResultColumn], None], description: str | None
) -> None:
    """Measure each case that the command line selects, print the table, and exit."""
    options = create_grid_parser(description).parse_args()
    shapes = [tuple(map(int, size.split("x"))) for size in options.sizes]
    columns: dict[Case, ResultColumn] = {}
    # One process per case, so that none inherits another's peak memory.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for case in (Case(count, shape) for count in options.frames for shape in shapes):
            if not case.path.exists():
                pool.submit(case.write_recording).result()
            columns[case] = pool.submit(_measure_column, measure_case, case).result()
    _print_table(columns)
    missed = [
        f"MISSED at {case}: {text}"
        for case, column in columns.items()
        for text in column.missed_targets
    ]
    sys.exit("\n".join(missed) or None)


def _measure_column(
    measure_case: Callable[[Case, Path, ResultColumn], None], case: Case
) -> ResultColumn:
    column = ResultColumn()
    with tempfile.TemporaryDirectory(dir=CACHE_DIRECTORY) as temporary_directory:
        measure_case(case, Path(temporary_directory), column)
    return column


def _print_table(columns: Mapping[Case, ResultColumn]) -> None:
    """Print the table as Markdown with aligned columns."""
    names: list[str] = []
    for result_column in columns.values():
        index = 0
        for name in result_column.cells:
            if name not in names:
                names.insert(index, name)
            index = names.index(name) + 1
    rows = [["", *map(str, columns)], ["---"] * (len(columns) + 1)]
    for name in names:
        _, is_subrow, subrow_name = name.partition("\n")
        cells = (result_column.cells.get(name, "") for result_column in columns.values())
        rows.append([f"↳ {subrow_name}" if is_subrow else name, *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths, strict=True)), "|")
