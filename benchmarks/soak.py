"""Checks consecutive inspections on the virtual rig for lost frames and resource leaks.

Memory, threads and open files are read between runs, for the daemon and its analysis process.
Linux only.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rig import find_worker_pid, run_server

import thermart
from thermart.domain.inspection import Setup
from thermart.domain.state import StationState
from thermart.station.config.loader import load_station_paths
from thermart.station.control.client import ControlClient

SHAPE = (48, 64)
MAX_GROWTH_MB = 5.0
_WARM_UP_RUNS = 10
_TIMEOUT_S = 600
# Weak lamps, so that the paint cools quickly between runs.
_CONFIG = f"""
[virtual]
speed = 1e6
rise_k = 1.5
height = {SHAPE[0]}
width = {SHAPE[1]}
[plan]
baseline_s = 5
heat_s = 10
cool_s = 45
[network]
publish = "tcp://127.0.0.1:0"
"""


class ResourceUsage(NamedTuple):
    memory_mb: float
    thread_count: int
    file_count: int


def measure_usage(pid: int) -> ResourceUsage:
    """Return the minimum of three samples, since a command's thread outlives its reply."""
    samples = []
    for _ in range(3):
        time.sleep(0.02)
        status = dict(re.findall(r"(\w+):\s*(\d+)", Path(f"/proc/{pid}/status").read_text()))
        file_count = len(list(Path(f"/proc/{pid}/fd").iterdir()))
        samples.append(
            ResourceUsage(int(status["VmRSS"]) * 1.024e-3, int(status["Threads"]), file_count)
        )
    return ResourceUsage(*map(min, zip(*samples, strict=True)))


def wait_for_state(
    control: ControlClient, condition: Callable[[StationState], object]
) -> StationState:
    deadline_s = time.monotonic() + _TIMEOUT_S
    while not condition(state := control.get_status()):
        if state.faults or time.monotonic() > deadline_s:
            raise SystemExit(f"the station is stuck in {state.state}: {state.faults}")
        time.sleep(0.05)
    return state


def run_inspection(control: ControlClient, client: thermart.Client) -> tuple[int, int]:
    """Run one inspection, and return its frame count and the number of lost frames.

    A frame counts as lost unless it was recorded, analysed and received, with identical values.
    """
    control.start_inspection(Setup(object="Soak"))
    received = {}
    while (message := client.receive(_TIMEOUT_S)) and message.kind != "result":
        if message.header["index"] is not None:
            received[message.header["time_s"]] = message.arrays["frame"]
    run = wait_for_state(control, lambda state: state.run and state.run.analysed is not None).run
    if not (message and run and run.outcome == "complete"):
        raise SystemExit(f"an inspection did not complete: {run}")
    recorded = thermart.load(run.folder)
    frame_count = round(recorded.times_s[-1]) + 1
    intact_count = sum(
        np.array_equal(received.get(time_s, []), frame)
        for time_s, frame in zip(recorded.times_s, recorded.frames, strict=True)
    )
    return frame_count, frame_count - min(
        intact_count, message.header["summary"]["input"]["frames"]
    )


def check_usage_growth(name: str, usages: list[ResourceUsage]) -> bool:
    """Print the median usage after the warm-up and at the end. Return False if it grew."""
    settled = np.array(usages[min(_WARM_UP_RUNS, len(usages) // 2) :])
    window = max(len(settled) // 9, 1)
    early, late = (
        ResourceUsage(*np.median(part, axis=0)) for part in (settled[:window], settled[-window:])
    )
    print(
        f"{name}: {early.memory_mb:.1f} → {late.memory_mb:.1f} MB "
        f"(at most {settled[:, 0].max():.1f}), "
        f"{early.thread_count:g} → {late.thread_count:g} threads, "
        f"{early.file_count:g} → {late.file_count:g} open files"
    )
    growth = ResourceUsage(*np.subtract(late, early))
    return growth.memory_mb < MAX_GROWTH_MB and growth.thread_count <= 0 and growth.file_count <= 0


def run_soak_test(directory: Path, inspection_count: int) -> bool:
    total_frame_count = lost_count = 0
    usages: dict[str, list[ResourceUsage]] = {"Daemon": [], "Analysis": []}
    (directory / "station.toml").write_text(_CONFIG)
    started_s = time.monotonic()
    with (
        run_server(directory, "station", "--config", "station.toml") as (pid, address),
        thermart.Client(address, kinds=["frame", "result"]) as client,
    ):
        control = ControlClient(load_station_paths(directory / "station.toml").control_socket)
        worker = find_worker_pid(pid)
        client.receive(_TIMEOUT_S)
        for _ in range(inspection_count):
            wait_for_state(control, lambda state: not state.not_ready)
            frame_count, missing_count = run_inspection(control, client)
            total_frame_count, lost_count = (
                total_frame_count + frame_count,
                lost_count + missing_count,
            )
            if find_worker_pid(pid) != worker:
                raise SystemExit("the analysis process was restarted")
            usages["Daemon"].append(measure_usage(pid))
            usages["Analysis"].append(measure_usage(worker))
    print(
        f"{inspection_count} simulated inspections of {SHAPE[0]} × {SHAPE[1]} in "
        f"{time.monotonic() - started_s:.0f} s: {lost_count} of {total_frame_count} frames lost"
    )
    is_stable = [check_usage_growth(name, samples) for name, samples in usages.items()]
    return not lost_count and all(is_stable)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100, help="inspections to run")
    if (inspection_count := parser.parse_args().count) < 2:
        parser.error("growth shows only over 2 inspections or more")
    with tempfile.TemporaryDirectory() as directory:
        is_met = run_soak_test(Path(directory), inspection_count)
    print(f"Nothing lost, and nothing grows: {'met' if is_met else 'MISSED'}")
    raise SystemExit(not is_met)


if __name__ == "__main__":
    main()
