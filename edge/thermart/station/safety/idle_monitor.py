"""Detects warming while the lamps should be off, and distinguishes it from other changes."""

import math
from bisect import bisect_left
from collections import deque
from itertools import combinations, pairwise
from statistics import fmean
from typing import NamedTuple

import cv2
import numpy as np

from thermart.domain.arrays import Float32Array
from thermart.domain.plan import Limits
from thermart.domain.units import ZERO_CELSIUS_K
from thermart.station.safety.cells import (
    Mask,
    compute_correlation,
    get_nth_largest,
    get_paint_level,
)
from thermart.station.safety.frame_validator import ValidatedFrame
from thermart.station.safety.lease import TYPICAL_EMISSIVITY
from thermart_hardware.frame import PERIOD_S

# A room or a drifting camera changes by less than 6 K an hour.
MAX_DRIFT_K_S = 6 / 3600
_HISTORY_FRAME_COUNT = 125
_MIN_STEP_K, _MIN_OFFSET_STEP_K = 0.1, 0.06
_MOVED_FRACTION = 0.05
# Just after a heating, paint cools as abruptly as a step.
_SETTLING_FRAME_COUNT = 4
_MIN_CELL_COUNT = 3
_MIN_PATTERN_CORRELATION, _MIN_SHIFT_CORRELATION = 0.68, 0.5
# Each window in seconds, with the gain in kelvin that counts in a small part of the view.
_FAST_WINDOWS = ((3.0, math.inf), (6.0, 1.5), (12.0, 0.8))
_MEDIUM_WINDOW_S, _SLOW_WINDOW_S = 30.0, 120.0
_WIDESPREAD_GAIN_K, _LOCAL_GAIN_K = 0.25, 0.6
_PAN_FRAME_COUNT, _PLATEAU_FRAME_COUNT = 15, 7
_MIN_PAN_GAIN_K, _PLATEAU_TOLERANCE_K, _MAX_PLATEAU_FRACTION = 0.12, 0.015, 0.05


class _Sample(NamedTuple):
    time_s: float
    cells: Float32Array
    level: Float32Array


class IdleMonitor:
    """Tracks consecutive frames with the lamps off, starting at `first`.

    Attributes
    ----------
    level : (rows, columns)
        The cells with every step removed. A shutter, a hand or a quick turn of the camera changes
        a cell within two frames; a lamp and cooling change it gradually.
    is_continuous : bool
        The latest frame shows the same paint as the one before it.
    """

    def __init__(
        self, first: ValidatedFrame, limits: Limits | None, *, after_heating: bool
    ) -> None:
        self.level, self.scale, self.is_continuous = first.cells, first.scale, True
        self._limits = limits
        self._samples = deque([_Sample(first.time_s, first.cells, first.cells)])
        self._rates: deque[Float32Array] = deque([np.zeros_like(first.cells)] * 5, maxlen=5)
        self._jitter_k = np.full_like(first.cells, 0.02)
        self._settling_frame_count = _SETTLING_FRAME_COUNT * after_heating
        self._excess_k = self._gain_k = self._rate_k_s = np.zeros_like(first.cells)
        self._onset_cells = first.cells

    def add_frame(self, frame: ValidatedFrame) -> None:
        previous = self._samples[-1]
        elapsed_s = max(frame.time_s - previous.time_s, PERIOD_S / 4)
        has_gap = elapsed_s > 1.5 * PERIOD_S
        change = frame.cells - previous.cells
        self._rates.append(change / elapsed_s)
        self._rate_k_s = np.partition(self._rates, 2, axis=0)[2]
        expected = self._rate_k_s * min(elapsed_s, 5 * PERIOD_S)
        deviation = change - expected
        offset_k = float(np.median(deviation))
        is_offset_step = has_gap or abs(offset_k) > _MIN_OFFSET_STEP_K + float(
            np.abs(expected).mean()
        )
        deviation -= offset_k * is_offset_step
        threshold = np.maximum(6 * self._jitter_k, _MIN_STEP_K) + np.abs(expected)
        is_step = np.abs(deviation) > threshold
        has_moved = is_step.mean() > _MOVED_FRACTION or (is_offset_step and not has_gap)
        increment = expected if has_moved else expected + deviation * ~is_step
        if self._settling_frame_count:
            self._settling_frame_count -= 1
            increment = np.where(change < _MIN_STEP_K, change, increment)
            self.is_continuous = not (has_gap or frame.occluded)
        else:
            self._jitter_k += 0.1 * (np.minimum(np.abs(deviation), threshold) - self._jitter_k)
            self.is_continuous = not (has_moved or frame.occluded or elapsed_s > 6 * PERIOD_S)

        self.level = self.level + increment
        self._excess_k = np.maximum(self._excess_k + increment - MAX_DRIFT_K_S * elapsed_s, 0)
        self._gain_k = (self._gain_k + increment) * (self._excess_k > 0)
        earlier = self._samples[max(len(self._samples) - 3, 0)].cells
        self._onset_cells = np.where(self._excess_k > _MIN_STEP_K, self._onset_cells, earlier)
        self._samples.append(_Sample(frame.time_s, frame.cells, self.level))
        if len(self._samples) > _HISTORY_FRAME_COUNT:
            self._samples.popleft()
        if self._has_pan_ended():
            # The gains of successive pans along a gradient must not add up to an alarm.
            self._samples = deque(list(self._samples)[-_PLATEAU_FRAME_COUNT:])
            self._excess_k = self._gain_k = np.zeros_like(self.level)

    def clear_history(self) -> None:
        """Base later decisions only on frames from now on."""
        self._samples = deque([self._samples[-1]])

    def get_unexplained_gain(self) -> Float32Array:
        """Return each cell's gain since it began to warm faster than a room does."""
        # The first frames of a warming were removed as a step, and are restored here.
        gain_k = self._samples[-1].cells - self._onset_cells
        max_gain_k = 2 * self._gain_k + 5 * PERIOD_S * np.maximum(self._rate_k_s, 0)
        return np.asarray(np.clip(gain_k, self._gain_k, max_gain_k), np.float32)

    def is_region_warming(self, region: Mask, window_s: float) -> bool:
        """Whether the mean of `region` rose in each third of the last `window_s` seconds."""
        window = self._get_window(window_s)
        means = [sample.level[region].mean() for sample in window]
        return bool(window) and bool(np.diff(means).min() > 0) and not _is_shift(window)

    def is_warming(self, residual_k: float) -> bool:
        """Whether any part of the view warms as under a lamp; it already holds `residual_k`."""
        if float(self._excess_k.max()) < _WIDESPREAD_GAIN_K / 2:
            return False
        medium, slow = self._get_window(_MEDIUM_WINDOW_S), self._get_window(_SLOW_WINDOW_S)
        # Nobody aims a camera in one direction for the whole slow window.
        if slow and self._compute_gain(slow, _MIN_CELL_COUNT) > _LOCAL_GAIN_K:
            return True
        quarter = self.level.size // 4
        if medium:
            if self._is_past_limit(medium, residual_k):
                return True
            is_gain = (
                self._compute_gain(medium, quarter) > _WIDESPREAD_GAIN_K
                or self._compute_gain(medium, _MIN_CELL_COUNT) > _LOCAL_GAIN_K
            )
            # Panning along a gradient raises all cells equally; lamps leave a pattern.
            if is_gain and _has_fixed_pattern(medium) and not _is_motion(medium):
                return True
        for window_s, min_local_gain_k in _FAST_WINDOWS:
            # No step lasts for three frames, so these windows need none removed.
            fast = [sample._replace(level=sample.cells) for sample in self._get_window(window_s)]
            if (
                fast
                and (
                    self._compute_gain(fast, quarter) > _WIDESPREAD_GAIN_K
                    or self._compute_gain(fast, _MIN_CELL_COUNT) > min_local_gain_k
                )
                and _has_fixed_pattern(fast)
                and not _is_motion(fast)
            ):
                return True
        return False

    def _has_pan_ended(self) -> bool:
        """Whether a gain has ended in a plateau. Heated paint would go on warming, or cool."""
        samples = self._samples
        if len(samples) <= _PLATEAU_FRAME_COUNT + 1:
            return False
        start = samples[max(len(samples) - _PLATEAU_FRAME_COUNT - _PAN_FRAME_COUNT - 1, 0)]
        gain = _smooth_cells(samples[-_PLATEAU_FRAME_COUNT - 1].level - start.level)
        region = gain >= get_nth_largest(gain, gain.size // 4)
        gain_k = float(gain[region].mean())
        plateau_k = float((self.level - samples[-_PLATEAU_FRAME_COUNT].level)[region].mean())
        tolerance_k = _PLATEAU_TOLERANCE_K + _MAX_PLATEAU_FRACTION * gain_k
        if gain_k <= _MIN_PAN_GAIN_K or abs(plateau_k) >= tolerance_k:
            return False
        # During a pan under a lamp, `region` can level off while other cells go on warming.
        change = _smooth_cells(samples[-1].cells - samples[-_PLATEAU_FRAME_COUNT].cells)
        return get_paint_level(change) < _MIN_STEP_K

    def _is_past_limit(self, window: list[_Sample], residual_k: float) -> bool:
        if self._limits is None:
            return False
        is_rising = (_compute_sustained_gain(window) > 4 * self._jitter_k) & (
            self._excess_k > _LOCAL_GAIN_K
        )
        rise_k = self.get_unexplained_gain() / TYPICAL_EMISSIVITY + residual_k
        if (is_rising & (rise_k > self._limits.max_rise_k)).any():
            return True
        is_hot = window[-1].cells > self._limits.max_celsius + ZERO_CELSIUS_K
        return bool((is_rising & is_hot).any()) and not _is_motion(window)

    def _get_window(self, window_s: float) -> list[_Sample]:
        """Return four samples that divide the last `window_s` into thirds, or none."""
        end_s = self._samples[-1].time_s
        if end_s - self._samples[0].time_s < window_s - PERIOD_S / 2:
            return []
        times_s = (end_s - window_s * thirds / 3 - PERIOD_S / 2 for thirds in (3, 2, 1, 0))
        return [
            self._samples[bisect_left(self._samples, time_s, key=lambda sample: sample.time_s)]
            for time_s in times_s
        ]

    def _compute_gain(self, window: list[_Sample], cell_count: int) -> float:
        noise_k = 4 * np.maximum(self._jitter_k - 0.02, 0)
        return get_nth_largest(_compute_sustained_gain(window) - noise_k, cell_count)


def _compute_sustained_gain(window: list[_Sample]) -> Float32Array:
    """Return each cell's gain, limited to 6 times that of the third in which it gained least."""
    thirds = [
        np.minimum(end.level - start.level, end.cells - start.cells + _MIN_STEP_K)
        for start, end in pairwise(window)
    ]
    return np.asarray(np.minimum(sum(thirds), 6 * np.minimum.reduce(thirds)), np.float32)


def _smooth_cells(cells: Float32Array) -> Float32Array:
    return np.asarray(cv2.blur(cells, (3, 3)), np.float32)


def _has_fixed_pattern(window: list[_Sample]) -> bool:
    """Whether each third of the window shows the same pattern of gain, as under a lamp."""
    gains = [_smooth_cells(end.cells - start.cells) for start, end in pairwise(window)]
    correlations = [compute_correlation(*pair) for pair in combinations(gains, 2)]
    # Thirds of a single frame are noisy, so one weak pair is tolerated.
    is_short = window[-1].time_s - window[0].time_s < 4 * PERIOD_S
    return (fmean if is_short else min)(correlations) > _MIN_PATTERN_CORRELATION


def _is_motion(window: list[_Sample]) -> bool:
    """Whether a shift of the view explains the change. A lamp lowers no cell."""
    change = window[-1].cells - window[0].cells
    fall_k, rise_k = (get_nth_largest(sign * change, _MIN_CELL_COUNT) for sign in (-1, 1))
    return fall_k > max(0.25 * rise_k, _MIN_STEP_K) or _is_shift(window)


def _is_shift(window: list[_Sample]) -> bool:
    """Whether the change follows the image gradient, as that of a small shift does."""
    change = window[-1].cells - window[0].cells
    middle = _smooth_cells(window[1].cells + window[2].cells)
    slopes = np.reshape(np.gradient(middle), (2, -1)).T
    change = _smooth_cells(change).ravel()
    slopes, change = slopes - slopes.mean(axis=0), change - change.mean()
    fitted = slopes @ np.linalg.lstsq(slopes, change)[0]
    # Warm paint at the border of a gold ground has slopes of one sign, so a lamp's gain follows
    # them too. It follows the image itself more closely.
    lamp_correlation = compute_correlation(middle.ravel(), change)
    return compute_correlation(fitted, change) > max(_MIN_SHIFT_CORRELATION, lamp_correlation)
