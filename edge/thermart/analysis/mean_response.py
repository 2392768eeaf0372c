"""Tests on the frame means, which follow a positive sum of exponentials driven by the lamps."""

import numpy as np
import scipy

from thermart.domain.arrays import Float64Array, Mask
from thermart_hardware.excitation import Excitation

_TIME_CONSTANT_COUNT = 10
# In frame periods. Filaments lag, and a switch can be dated one frame off.
_ON_DELAYS = (0.0, 0.5, 1.0)
_OFF_DELAYS = (-1.0, -0.5, 0.0, 0.5, 1.0)
_EARLY_ON_DELAYS = (-1.0, -2.0, -4.0, -8.0)
_VERY_EARLY_ON_DELAYS = (-16.0, -32.0, -64.0, -128.0)
_MAX_LEAD_FRAMES = 2
_SIGNIFICANT_CHI_SQUARE = 9.0
_MAX_BASELINE_SLOPE_RATIO = 0.15
_SLOPE_WINDOW_FRAMES = 10
_MIN_OFFSET_STEP_K = 0.15
_SWITCH_FRAMES = 2


def has_baseline_trend(times_s: Float64Array, levels: Float64Array, excitation: Excitation) -> bool:
    """Return whether `levels` were changing significantly before `excitation` began."""
    onset = int(np.searchsorted(times_s, excitation.start_s, side="right")) - 1
    if not 1 <= onset < len(levels) - 1:
        return False
    first = max(onset - _SLOPE_WINDOW_FRAMES, 0)
    rate = float(np.median((np.diff(levels) / np.diff(times_s))[first:onset]))
    last = min(onset + _SLOPE_WINDOW_FRAMES, len(levels) - 1)
    heating_rate = np.ptp(levels[onset : last + 1]) / (times_s[last] - times_s[onset])
    change = abs(rate) * (times_s[onset] - times_s[first])
    is_significant = change > 6 * estimate_noise(levels)
    return bool(is_significant and abs(rate) > _MAX_BASELINE_SLOPE_RATIO * heating_rate)


def estimate_lead_s(
    times_s: Float64Array, levels: Float64Array, excitation: Excitation
) -> float | None:
    """Estimate how long before `excitation.start_s` the heating really began.

    The result is 0 unless the frames prove otherwise, and None if it may be more than two frames.
    Conduction is linear, so switching off mirrors switching on. A recording that starts late
    shows the steep start of the cooling, but not that of the heating.
    """
    intervals_s = np.array(excitation.intervals_s)
    period_s = float(np.median(np.diff(times_s)))
    # A shutter can leave an offset step wherever frames are missing.
    is_usable = np.diff(times_s) < 1.5 * period_s
    is_usable[:3] = True

    def compute_error(on_delay: float, off_delay: float) -> float:
        shifted_s = intervals_s + period_s * np.array([max(on_delay, 0), off_delay])
        shifted_s[0, 0] = intervals_s[0, 0] + period_s * on_delay
        design = _make_design(times_s, shifted_s)[is_usable]
        return float(scipy.optimize.nnls(design, np.diff(levels)[is_usable])[1] ** 2)

    errors = {
        on_delay: min(compute_error(on_delay, off_delay) for off_delay in _OFF_DELAYS)
        for on_delay in (*_ON_DELAYS, *_EARLY_ON_DELAYS, *_VERY_EARLY_ON_DELAYS)
    }
    best_delay = min(errors, key=errors.__getitem__)
    margin = _SIGNIFICANT_CHI_SQUARE * errors[best_delay] / np.count_nonzero(is_usable)
    # A start that is many frames late falsifies depths, so the frames must exclude it.
    if min(errors[delay] for delay in _VERY_EARLY_ON_DELAYS) < errors[best_delay] + margin / 2:
        return None
    if min(errors[delay] for delay in _ON_DELAYS) <= errors[best_delay] + margin:
        return 0.0
    return -best_delay * period_s if -best_delay <= _MAX_LEAD_FRAMES else None


def estimate_offsets_k(
    times_s: Float64Array, levels_k: Float64Array, excitation: Excitation
) -> Float64Array:
    """Return the (T,) cumulative offset steps in `levels_k` that `excitation` does not explain."""
    intervals_s = np.array(excitation.intervals_s)
    durations_s, changes_k = np.diff(times_s), np.diff(levels_k)
    period_s = float(np.median(durations_s))
    rates = np.pad(changes_k / durations_s, 1, mode="reflect")
    excess_k = (rates[1:-1] - np.median([rates[:-2], rates[1:-1], rates[2:]], axis=0)) * durations_s
    # A switch explains any sudden change in its own direction, since gilding mirrors the lamps.
    distances_s = np.abs(times_s[1:, None, None] - period_s / 2 - intervals_s)
    near_on, near_off = (distances_s < _SWITCH_FRAMES * period_s).any(axis=1).T
    is_switch = np.where(changes_k > 0, near_on, near_off)
    is_suspect = (np.abs(excess_k) > _MIN_OFFSET_STEP_K) & ~is_switch
    is_suspect |= durations_s > 1.5 * period_s
    if not is_suspect.any() or np.count_nonzero(~is_suspect) < _TIME_CONSTANT_COUNT:
        return np.zeros(len(times_s))
    design = np.hstack(
        [_make_design(times_s, intervals_s + period_s * delay) for delay in _ON_DELAYS]
    )
    weights = scipy.optimize.nnls(design[~is_suspect], changes_k[~is_suspect])[0]
    residuals_k = changes_k - design @ weights
    threshold_k = max(_MIN_OFFSET_STEP_K, 4 * float(residuals_k[~is_suspect].std()))
    # The fit is least certain across a switch.
    is_step = is_suspect & (np.abs(residuals_k) > threshold_k * (1 + is_switch))
    return np.concatenate([[0.0], np.cumsum(residuals_k * is_step)])


def compute_unexplained_fraction(
    times_s: Float64Array,
    levels: Float64Array,
    intervals_s: Float64Array,
    *,
    is_usable: Mask,
    block_size: int,
) -> float:
    """Return the fraction of the changes of `levels` that lamps on in `intervals_s` leave.

    Only the (T - 1,) changes in `is_usable` count, summed in blocks of `block_size`.
    """
    design = _make_design(times_s, intervals_s)
    rows = np.column_stack([np.diff(levels), design]) * is_usable[:, None]
    blocks = np.add.reduceat(rows, np.arange(0, len(rows), block_size))
    residual_norm = scipy.optimize.nnls(blocks[:, 1:], blocks[:, 0])[1]
    return float(residual_norm**2 / (len(blocks) * blocks[:, 0].var() + 1e-30))


def _make_design(times_s: Float64Array, intervals_s: Float64Array) -> Float64Array:
    """Return (T - 1, k) frame differences: of each exponential, and of a drift of either sign."""
    durations_s = np.diff(times_s)
    time_constants_s = np.geomspace(
        0.1 * np.median(durations_s), 2 * np.ptp(times_s), _TIME_CONSTANT_COUNT
    )
    curves = np.zeros((len(times_s), _TIME_CONSTANT_COUNT))
    for on_s, off_s in intervals_s:
        for switch_s, sign in (on_s, -1), (off_s, 1):
            curves += sign * np.expm1(
                -np.maximum(times_s - switch_s, 0)[:, None] / time_constants_s
            )
    return np.column_stack([np.diff(curves, axis=0), durations_s, -durations_s])


def estimate_noise(levels: Float64Array) -> float:
    """Estimate the standard deviation of `levels` about a smooth curve."""
    return float(1.4826 * np.median(np.abs(np.diff(levels, 2))) / np.sqrt(6))


def filter_median(values: Float64Array) -> Float64Array:
    """Return the running median of three `values`."""
    padded = np.pad(values, 1, mode="edge")
    return np.asarray(np.median([padded[:-2], values, padded[2:]], axis=0))


def find_onset(rising: Float64Array, rise: float, noise: float) -> int:
    """Return the last baseline index, searching back from 10% of `rise` while the slope lasts."""
    low_indices = np.flatnonzero(rising <= rising.min() + 0.1 * rise)
    index = int(low_indices[-1])
    slope = np.diff(rising[max(index - 1, 0) : index + 2]).max()
    baseline = np.median(rising[: index + 1])
    while index and (
        rising[index] - rising[index - 1] > max(0.25 * slope, 0)
        or rising[index] > baseline + max(3 * noise, 0.02 * rise)
    ):
        index -= 1
    return index
