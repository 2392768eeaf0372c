"""The resident memory of running processes. Linux only."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_SAMPLE_INTERVAL_S = 0.25


def _read_and_reset_peak_mb(pid: int) -> float:
    """Return the process's peak resident memory (VmHWM), and reset that counter."""
    (peak_kb,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return int(peak_kb) * 1.024e-3


@contextmanager
def sample_peak_memory(*pids: int) -> Iterator[list[list[float]]]:
    """Yield a list that gains a row of each process's peak in MB every `_SAMPLE_INTERVAL_S`.

    A row's sum overestimates the total, since shared pages count once for each process.
    """
    rows: list[list[float]] = []
    stopped = threading.Event()

    def sample_until_stopped() -> None:
        while not stopped.is_set():
            stopped.wait(_SAMPLE_INTERVAL_S)
            rows.append([_read_and_reset_peak_mb(pid) for pid in pids])

    for pid in pids:
        _read_and_reset_peak_mb(pid)
    thread = threading.Thread(target=sample_until_stopped)
    thread.start()
    try:
        yield rows
    finally:
        stopped.set()
        thread.join()
