"""Averaging of a sensor's images to one frame per period."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from thermart_hardware.frame import Frame

Words = NDArray[np.uint16]


@dataclass(frozen=True, slots=True)
class Sample:
    """One raw image from the sensor.

    `shuttered` is set if the camera reports that it is recalibrating. `kelvin_per_count` is the
    scale that it reports for this image, or None for counts.
    """

    words: Words
    time_s: float
    shuttered: bool = False
    kelvin_per_count: float | None = None


class FrameAverager:
    """Averages the new images of each period. Repeated and shuttered ones are excluded.

    With `kelvin_per_count`, frames are in kelvin, and a word of zero is no reading.
    """

    def __init__(
        self, shape: tuple[int, int], period_s: float, kelvin_per_count: float | None
    ) -> None:
        self._period_s, self._kelvin_per_count = period_s, kelvin_per_count
        self._previous: Words = np.zeros(shape, np.uint16)
        self._sum = np.zeros(shape, np.uint32)
        self._reading_counts = np.zeros(shape, np.uint16)
        self._end_s: float | None = None
        self._start_period()

    def add_sample(self, sample: Sample) -> Frame | None:
        """Add `sample`; if it starts a new period, return the frame of the previous one."""
        frame = None
        if self._end_s is None:
            self._end_s = sample.time_s + self._period_s
        elif sample.time_s >= self._end_s:
            frame = self._compute_frame()
            self._start_period()
            self._end_s += self._period_s * (1 + (sample.time_s - self._end_s) // self._period_s)
        repeated = np.array_equal(sample.words, self._previous)
        self._previous = sample.words
        self._times_s.append(sample.time_s)
        if not repeated and not sample.shuttered:
            self._sum += sample.words
            self._reading_counts += sample.words != 0
            self._new_times_s.append(sample.time_s)
        return frame

    def _start_period(self) -> None:
        self._times_s: list[float] = []
        self._new_times_s: list[float] = []
        self._sum.fill(0)
        self._reading_counts.fill(0)

    def _compute_frame(self) -> Frame:
        sample_count = len(self._new_times_s)
        total = self._sum if sample_count else self._previous
        if self._kelvin_per_count is None:
            pixels = total / max(sample_count, 1)
        else:
            with np.errstate(invalid="ignore"):
                reading_counts = self._reading_counts if sample_count else total != 0
                pixels = total * self._kelvin_per_count / reading_counts
        time_s = float(np.mean(self._new_times_s or self._times_s))
        return Frame(
            pixels.astype(np.float32), time_s, frozen=not sample_count, sample_count=sample_count
        )
