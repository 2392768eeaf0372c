"""One inspection at the real daemon on the virtual rig, with a subscriber and the page.

At 270 × 240 × 320 the clock runs slowly enough for every frame to get its live maps. The other
cases run as fast as they can, and the analysis catches up from the recording. Linux only.
"""

import json
import time
import urllib.request
from collections import Counter
from functools import partial
from pathlib import Path

import lower_bounds
import numpy as np
from cases import Case, ResultColumn, format_duration, run_grid
from memory import sample_peak_memory
from rig import find_worker_pid, measure_command_peak_mb, run_server, run_station
from timing import measure_medians, measure_times

import thermart
from thermart.domain.methods import CPCT

MAX_MEMORY_MB = 500
MAX_RESULT_DELAY_S = 1.0
_LIVE_MAP_FPS = 6
_TIMEOUT_S = 900


def measure_case(case: Case, temporary_directory: Path, column: ResultColumn) -> None:
    speed = _LIVE_MAP_FPS if case.is_standard else 1e6
    with run_station(temporary_directory, case.frame_count, case.shape, speed=speed) as (
        pid,
        address,
    ):
        with thermart.Client(address) as client:
            client.receive(_TIMEOUT_S)
            with sample_peak_memory(pid, find_worker_pid(pid)) as peaks_mb:
                measure_command_peak_mb(
                    "inspect", "--config", "station.toml", cwd=temporary_directory
                )
                inspection_id = measure_subscriber(case, client, column)
        total_mb, (daemon_mb, worker_mb) = np.sum(peaks_mb, 1).max(), np.max(peaks_mb, 0)
        column.add_cell("Peak memory", f"{total_mb:.0f} MB")
        column.add_cell("Peak memory\ndaemon; analysis", f"{daemon_mb:.0f}; {worker_mb:.0f} MB")
        if case.shape == (240, 320):
            column.check_target(f"the station in {MAX_MEMORY_MB} MB", total_mb < MAX_MEMORY_MB)
        with run_server(temporary_directory, "watch", address, "--web", "--no-browser") as (_, url):
            measure_page(case, f"{url}api", inspection_id, column)


def measure_subscriber(case: Case, client: thermart.Client, column: ResultColumn) -> str:
    """Read every message up to the result, and return the inspection's id."""
    sent_s, delays_s, message_counts = [], [], Counter[str]()
    while (message := client.receive(_TIMEOUT_S)) and message.kind != "result":
        if message.kind == "frame" and message.header["index"] is not None:
            sent_s.append(message.sent_s)
            delays_s.append(time.monotonic() - message.sent_s)
        elif message.kind == "components":
            message_counts[message.header["method"]] += 1
    if message is None:
        raise SystemExit("the station gave no result")
    now_s, frame_count = time.monotonic(), message.header["summary"]["input"]["frames"]
    column.add_cell("Subscriber: frames received", f"{len(sent_s)} of {frame_count}")
    column.add_cell("Subscriber: frames a second", f"{len(sent_s) / (sent_s[-1] - sent_s[0]):.0f}")
    column.add_cell("Subscriber: live CPCT messages", str(message_counts[CPCT.name]))
    loopback_s = measure_medians(
        {"loopback": partial(lower_bounds.send_on_loopback, 4 * case.shape[0] * case.shape[1])}
    )
    delays = {
        "Subscriber: a frame's delay": np.median(delays_s),
        "bare loopback": loopback_s["loopback"],
    }
    column.add_times(delays)
    column.add_cell("Subscriber: first frame to result", format_duration(now_s - sent_s[0]))
    column.add_cell("Subscriber: last frame to result", format_duration(now_s - sent_s[-1]))
    if case.is_standard:
        column.check_target(
            f"the result in {MAX_RESULT_DELAY_S:g} s", now_s - sent_s[-1] < MAX_RESULT_DELAY_S
        )
    return message.header["inspection"]


def measure_page(case: Case, api_url: str, inspection_id: str, column: ResultColumn) -> None:
    """Time the requests that the page sends to its server."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get_paths(*paths: str) -> bytes:
        return b"".join(opener.open(api_url + path, timeout=_TIMEOUT_S).read() for path in paths)

    while not json.loads(get_paths("/live"))["frame"]:
        time.sleep(0.1)
    prefix, (height, width) = f"/inspections/{inspection_id}", case.shape
    uncached_requests = {
        "Page: open a result": partial(get_paths, f"{prefix}/review", f"{prefix}/layers"),
        "Page: open its recording": partial(get_paths, f"{prefix}/playback"),
    }
    for title, (seconds,) in measure_times(uncached_requests, round_count=1).items():
        column.add_times({title: seconds})
    paths = {
        "the live frame": "/live/frame",
        "a method's map": f"{prefix}/map/pct/3",
        "a recorded frame": f"{prefix}/frame/difference/50",
        "a point's curve": f"{prefix}/curve/{height // 2}/{width // 2}",
    }
    seconds = measure_medians(
        {title: partial(get_paths, path) for title, path in paths.items()},
        round_count=1,
        calls_per_round=5,
    )
    for title, time_s in seconds.items():
        column.add_times({f"Page: {title}": time_s})


if __name__ == "__main__":
    run_grid(measure_case, __doc__)
