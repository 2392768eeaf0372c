"""Lamp schedules with several intervals: their inference from frame means, and their waveform."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from thermart.analysis import mean_response
from thermart.domain.arrays import Float64Array, Mask
from thermart_hardware.excitation import Excitation

type Waveform = Literal["pulses", "square", "sine", "code"]
type _Indices = NDArray[np.intp]

_MIN_SWING_TO_NOISE = 6.0
# Of the range of the means, from the simplest schedule to the most detailed.
_MIN_SWING_FRACTIONS = (0.2, 0.06, 0.02)
_MAX_ERROR_RATIO = 0.7  # by which a more detailed schedule must improve on a simpler one
_MAX_UNEXPLAINED_FRACTION = 0.2
_MAX_UNEXPLAINED_SINE_FRACTION = 0.4  # switched lamps explain 81% of a sine's rate at best
_MAX_INTERVAL_COUNT = 200
_MIN_FAST_CYCLE_COUNT = 8
_FIT_SAMPLE_COUNT = 150
# The share of a fall that its first quarter holds: 0.15 for a sine, at least 0.25 after a switch.
_MAX_SINE_QUARTER_FRACTION = 0.23
_DURATION_TOLERANCE = 0.2


def infer_lamp_states(times_s: Float64Array, levels: Float64Array) -> Mask | None:
    """Return the lamp states if two or more heatings explain the finite `levels`, else None.

    Each rise is a candidate interval. A schedule is accepted if one linear, conductive response
    explains all of its rises and falls, which drift, shutter steps and auto-scaling do not allow.
    """
    noise = mean_response.estimate_noise(levels)
    without_jumps, is_jump = _remove_jumps(times_s, levels, noise)
    candidates: dict[tuple[int, ...], Float64Array] = {}
    for curve in without_jumps, levels:
        for extrema in _iter_extrema(times_s, curve, noise):
            switches = _find_switches(curve, extrema, noise)
            if 0 < len(switches) <= 2 * _MAX_INTERVAL_COUNT:
                candidates.setdefault(tuple(switches.tolist()), curve)
    if all(len(indices) <= 2 for indices in candidates):
        return None

    best_error, best_indices = np.inf, next(iter(candidates))
    for indices in sorted(candidates, key=len):
        intervals_s = times_s[list(indices)].reshape(-1, 2)
        block_size = max(
            1, min(len(times_s) // _FIT_SAMPLE_COUNT, len(times_s) // len(indices) // 4)
        )
        error = mean_response.compute_unexplained_fraction(
            times_s, levels, intervals_s, is_usable=~is_jump, block_size=block_size
        )
        if error < _MAX_ERROR_RATIO * best_error:
            best_error, best_indices = error, indices
    intervals_s = times_s[list(best_indices)].reshape(-1, 2)
    period_s = find_sine_period_s(times_s, candidates[best_indices])
    max_error = _MAX_UNEXPLAINED_SINE_FRACTION if period_s else _MAX_UNEXPLAINED_FRACTION
    if len(intervals_s) < 2 or best_error > max_error:
        return None
    intervals_s[intervals_s == times_s[-1]] = np.inf
    if period_s:
        # A surface lags a sine by an eighth of its period. "On" is above half power.
        intervals_s[0, 0] = max(intervals_s[0, 0], intervals_s[0, 1] - period_s / 2)
        intervals_s += period_s / 8 - np.median(np.diff(times_s)) / 2  # to the nearest frame
    excitation = Excitation(tuple((on_s, off_s) for on_s, off_s in intervals_s))
    return np.array(excitation.sample_states(times_s))


def find_sine_period_s(times_s: Float64Array, levels: Float64Array) -> float | None:
    """Return the period of `levels` if their peaks are rounded and evenly spaced, else None."""
    noise = mean_response.estimate_noise(levels)
    levels = _remove_jumps(times_s, levels, noise)[0]
    for extrema in _iter_extrema(times_s, levels, noise):
        peaks = extrema[1::2][extrema[1::2] < len(levels) - 1]
        if len(peaks) < 2 or not _is_constant(periods_s := np.diff(times_s[peaks]), times_s):
            continue
        # The last fall runs on into the cooling.
        peaks, troughs = peaks[:-1], extrema[2::2][: len(peaks) - 1]
        quarter_levels = np.interp((3 * times_s[peaks] + times_s[troughs]) / 4, times_s, levels)
        fractions = (levels[peaks] - quarter_levels) / (levels[peaks] - levels[troughs])
        is_sine = np.median(fractions) < _MAX_SINE_QUARTER_FRACTION
        return float(periods_s.mean()) if is_sine else None
    return None


def starts_between_pulses(
    times_s: Float64Array, levels: Float64Array, excitation: Excitation
) -> bool:
    """Return whether `levels` fall before the first interval as they do before the second."""
    (first_s, off_s), (second_s, _) = excitation.intervals_s[:2]
    window_s = min(first_s - times_s[0], second_s - off_s)
    first_fall, second_fall = (
        -np.diff(np.interp([on_s - window_s, on_s], times_s, levels))[0]
        for on_s in (first_s, second_s)
    )
    return bool(first_fall > max(second_fall / 4, 4 * mean_response.estimate_noise(levels)))


def classify_switching(excitation: Excitation, times_s: Float64Array) -> Waveform:
    """Return the waveform of two or more intervals of switched lamps."""
    durations_s = np.diff(np.ravel(excitation.intervals_s))
    on_s, off_s = durations_s[::2], durations_s[1::2]
    if excitation.end_s >= times_s[-1]:
        on_s = on_s[:-1]  # truncated by the end of the recording
    if len(on_s) > 2 and _is_constant(np.append(on_s, off_s), times_s):
        return "square"
    is_irregular = not _is_constant(off_s, times_s) and not _is_constant(on_s, times_s)
    return "code" if is_irregular and (np.diff(on_s) > 0).any() else "pulses"


def _is_constant(durations_s: Float64Array, times_s: Float64Array) -> bool:
    median_s = np.median(durations_s)
    tolerance_s = max(_DURATION_TOLERANCE * median_s, 1.01 * np.median(np.diff(times_s)))
    return bool(np.abs(durations_s - median_s).max() <= tolerance_s)


def _remove_jumps(
    times_s: Float64Array, levels: Float64Array, noise: float
) -> tuple[Float64Array, Mask]:
    """Return `levels` without shutter steps, outliers and flashes, and which changes those were."""
    changes, durations_s = np.diff(levels), np.diff(times_s)
    steady_changes = mean_response.filter_median(changes / durations_s) * durations_s
    is_jump = np.abs(changes - steady_changes) > np.abs(steady_changes) + 6 * noise
    return np.cumsum([0, *np.where(is_jump, steady_changes, changes)]), is_jump


def _iter_extrema(times_s: Float64Array, levels: Float64Array, noise: float) -> Iterator[_Indices]:
    """Yield the extrema of `levels` at increasing detail."""
    min_swings = np.ptp(levels) * np.array(_MIN_SWING_FRACTIONS)
    for min_swing in min_swings:
        yield _find_extrema(levels, max(min_swing, _MIN_SWING_TO_NOISE * noise))
    # Cycles of a few frames inflate `noise`, but unlike noise they are periodic.
    extrema = _find_extrema(levels, min_swings[-1])
    peak_times_s = times_s[extrema[1:-1:2]]
    if len(peak_times_s) >= _MIN_FAST_CYCLE_COUNT and _is_constant(np.diff(peak_times_s), times_s):
        yield extrema


def _find_extrema(levels: Float64Array, min_swing: float) -> _Indices:
    """Return alternating minima and maxima, from a minimum on, more than `min_swing` apart."""
    values, extrema, sign = levels.tolist(), [0], -1
    for index, value in enumerate(values):
        excess = sign * (value - values[extrema[-1]])
        if excess > 0:
            extrema[-1] = index
        elif excess < -min_swing:
            extrema.append(index)
            sign = -sign
    return np.array(extrema, np.intp)


def _find_switches(levels: Float64Array, extrema: _Indices, noise: float) -> _Indices:
    """Return the first and the last index of each rise of `levels`."""
    switches = extrema[: len(extrema) // 2 * 2].copy()
    for position, (start, end) in enumerate(zip(switches.tolist(), extrema[1:], strict=False)):
        # On a plateau, noise decides which frame is the extremum.
        rising = levels[start : end + 1] * (-1) ** position
        switches[position] += mean_response.find_onset(rising, float(np.ptp(rising)), noise)
    return switches
