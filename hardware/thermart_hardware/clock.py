"""The clock that a station and its devices share."""

import time
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """Return the monotonic time in seconds."""

    def sleep_until(self, time_s: float) -> None: ...


class RealClock:
    """Monotonic time, the same in every process of a machine."""

    def now(self) -> float:
        return time.monotonic()

    def sleep_until(self, time_s: float) -> None:
        time.sleep(max(0.0, time_s - self.now()))


class VirtualClock:
    """Time that advances only in `sleep_until`, called by one thread; any thread may read it.

    The virtual camera sleeps until its next frame, so the reader of frames drives the clock, and
    a slow host can neither miss a frame nor let a lease expire. `speed` is the maximum ratio of
    virtual to real time (infinite by default), and may be changed at any time.
    """

    def __init__(self, speed: float = float("inf")) -> None:
        self.speed = speed
        self._now_s = 0.0
        self._last_wakeup_s = time.monotonic()

    def now(self) -> float:
        return self._now_s

    def sleep_until(self, time_s: float) -> None:
        if time_s <= self._now_s:
            return
        wakeup_s = self._last_wakeup_s + (time_s - self._now_s) / self.speed
        self._last_wakeup_s = max(wakeup_s, time.monotonic())
        RealClock().sleep_until(wakeup_s)
        self._now_s = time_s
