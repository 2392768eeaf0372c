"""Times each command on a file, from process start to exit."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import lower_bounds
import numpy as np
from cases import Case, ResultColumn, run_grid
from rig import measure_command_peak_mb, run_station
from timing import measure_medians

MAX_RESPONSE_S = 0.3
MAX_MEMORY_MB = 1000


def measure_case(case: Case, temporary_directory: Path, column: ResultColumn) -> None:
    directories, peaks_mb = [], []

    def run_analyze():
        directories.append(tempfile.mkdtemp(dir=temporary_directory))
        peaks_mb.append(measure_command_peak_mb("analyze", case.path, "--out", directories[-1]))

    # Measured first: a child inherits this process's peak memory, which is still small.
    seconds = case.measure_seconds({"`analyze`": run_analyze})
    peak_mb = max(peaks_mb)
    if case.is_standard:
        matrix = np.load(case.path)["frames"].reshape(case.frame_count, -1) / 100
        seconds = case.measure_seconds(
            {
                "`analyze`": run_analyze,
                "NumPy's SVD": partial(np.linalg.svd, matrix, full_matrices=False),
                "NumPy's SVD, transposed": partial(np.linalg.svd, matrix.T, full_matrices=False),
            }
        )
        column.check_target(
            "`analyze` before NumPy's SVD", seconds["`analyze`"] < seconds["NumPy's SVD"]
        )
    column.add_times(seconds)
    column.add_cell("`analyze`\npeak memory", f"{peak_mb:.0f} MB")
    column.check_target(f"`analyze` in {MAX_MEMORY_MB} MB", peak_mb < MAX_MEMORY_MB)

    column.add_times(
        case.measure_seconds(
            {"`report`": partial(measure_command_peak_mb, "report", directories[-1])}
        )
    )
    info = {"`info`": partial(measure_command_peak_mb, "info", case.path)}
    column.add_times(
        case.measure_seconds({**info, "read the file": partial(lower_bounds.read_file, case.path)})
    )
    target, byte_count = temporary_directory / "frames.h5", int(case.megabytes * 1e6)
    convert = {
        "`convert` to HDF5": partial(
            measure_command_peak_mb, "convert", case.path, target, "--force"
        )
    }
    write_to_disk = partial(lower_bounds.write_and_sync, temporary_directory / "bytes", byte_count)
    column.add_times(case.measure_seconds({**convert, "write and sync as much": write_to_disk}))
    if case.is_standard:
        measure_response_times(case, temporary_directory, column)


def measure_response_times(case: Case, temporary_directory: Path, column: ResultColumn) -> None:
    with run_station(temporary_directory, case.frame_count, case.shape, speed=1):
        candidates = {
            "`--help`": partial(measure_command_peak_mb, "--help"),
            "`status`": partial(
                measure_command_peak_mb,
                "status",
                "--config",
                "station.toml",
                cwd=temporary_directory,
            ),
            "start Python": partial(subprocess.run, [sys.executable, "-c", "pass"]),
        }
        seconds = measure_medians(candidates)
    for name in "`--help`", "`status`":
        column.add_times({name: seconds[name], "start Python": seconds["start Python"]})
        column.check_target(f"{name} in {MAX_RESPONSE_S} s", seconds[name] < MAX_RESPONSE_S)


if __name__ == "__main__":
    run_grid(measure_case, __doc__)
