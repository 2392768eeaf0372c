"""Runs the `thermart` command and the station as subprocesses."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from thermart.domain.methods import DEFAULT_METHODS

THERMART_COMMAND = [sys.executable, "-m", "thermart"]


def measure_command_peak_mb(*arguments: object, cwd: Path | None = None) -> float:
    """Run a command, and return its peak memory in MB, or this process's if that is higher."""
    command = [*THERMART_COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"thermart {arguments[0]} failed")
    return usage.ru_maxrss * 1.024e-3


def find_worker_pid(pid: int) -> int:
    """Return the process id of the analysis worker of the station `pid`."""
    children = Path(f"/proc/{pid}/task").glob("*/children")
    (worker,) = (int(child) for path in children for child in path.read_text().split())
    return worker


@contextmanager
def run_server(directory: Path, *arguments: str) -> Iterator[tuple[int, str]]:
    """Start a long-running command, and yield its process id and the address that it prints.

    Its log is printed only on an exception.
    """
    log, command = directory / f"{arguments[0]}.log", [*THERMART_COMMAND, *arguments]
    with (
        log.open("w") as errors,
        subprocess.Popen(
            command, cwd=directory, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as child,
    ):
        try:
            assert child.stdout
            yield child.pid, child.stdout.readline().split()[-1]
        except BaseException:
            print(*log.read_text().splitlines()[-20:], sep="\n")
            raise
        finally:
            child.terminate()


@contextmanager
def run_station(
    directory: Path,
    frame_count: int,
    shape: tuple[int, int],
    *,
    speed: float,
    methods: Sequence[str] = DEFAULT_METHODS,
    curve: bool = False,
) -> Iterator[tuple[int, str]]:
    """Run a station on the virtual rig, whose inspections have about `frame_count` frames."""
    heat_s = min(frame_count // 3, 90)
    (directory / "station.toml").write_text(
        f"[virtual]\nspeed = {speed}\nheight = {shape[0]}\nwidth = {shape[1]}\n"
        f"[plan]\nname = 'paper'\nbaseline_s = 5\nheat_s = {heat_s}\n"
        f"cool_s = {frame_count - heat_s - 5}\n"
        f"[analysis]\nmethods = {list(methods)}\ntimeout_s = 900\n"
        "[network]\npublish = 'tcp://127.0.0.1:0'\n" + "keys = '.'\n" * curve
    )
    with run_server(directory, "station", "--config", "station.toml") as pid_and_address:
        yield pid_and_address
