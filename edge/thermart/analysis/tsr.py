"""Thermographic signal reconstruction."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike, NDArray

from thermart.analysis.excitation import Phases
from thermart.analysis.frame_stack import (
    apply_temporal_filters,
    check_any_finite,
    subtract_valid_values,
    validate_stack,
    validate_times,
)
from thermart.domain.arrays import Float32Array, Float64Array
from thermart.domain.sequence import Frames
from thermart.errors import ThermartError

# Noise can make a small rise negative, so the rise is clamped before taking its logarithm.
_MIN_RELATIVE_RISE = 1e-4


@dataclass(frozen=True)
class Reconstruction:
    """Each pixel's ln(rise) as a polynomial in ln(time), with time measured from the pulse."""

    span_s: tuple[float, float]
    coefficients: Float32Array
    """(degree + 1, H, W), of Legendre polynomials in ln(time) scaled to −1…1 over `span_s`."""

    def at(self, times_s: ArrayLike, *, derivative: int = 0) -> Float32Array:
        """Return (n, H, W) values of ln(rise), or of its derivative with respect to ln(time)."""
        start, end = np.log(self.span_s)
        scaled = (2 * np.log(np.atleast_1d(times_s)) - start - end) / (end - start)
        basis = legendre.legder(np.eye(len(self.coefficients)), derivative, 2 / (end - start))
        weights = legendre.legval(scaled, basis).T.astype(np.float32)
        return np.asarray(np.tensordot(weights, self.coefficients, 1), np.float32)

    def get_sample_times_s(self, count: int) -> Float64Array:
        """Return `count` log-spaced times, excluding the endpoints, where the fit oscillates."""
        return np.geomspace(*self.span_s, count + 2, dtype=np.float64)[1:-1]


def tsr(
    frames: NDArray[Any] | Frames,
    times_s: ArrayLike | None = None,
    *,
    rest: ArrayLike = 0.0,
    pulse_s: float = 0.0,
    start: int = 0,
    degree: int = 5,
) -> Reconstruction:
    """Fit the frames that follow a pulse.

    Parameters
    ----------
    frames : (T, H, W)
    times_s : (T,), optional
    rest : float or (H, W)
        The baseline before heating; the rise is relative to it.
    pulse_s : float
        Time of the pulse. Frames up to this time are excluded.
    start : int
        Index of the first frame to fit, for a pulse that spans several frames.
    degree : int
        Degree of the polynomial, limited to the number of fitted frames minus 1.
    """
    stack = validate_stack(frames, min_frame_count=2, method="TSR")
    elapsed_s = validate_times(times_s, len(stack)) - pulse_s
    start = max(start, int(np.searchsorted(elapsed_s, 0, side="right")))
    if len(elapsed_s) - start < 2:
        raise ThermartError(
            f"TSR needs at least 2 frames after the pulse at pulse_s={pulse_s:g}, "
            f"got {max(len(elapsed_s) - start, 0)}"
        )
    log_times = np.log(elapsed_s[start:])
    scaled = (2 * log_times - log_times[0] - log_times[-1]) / (log_times[-1] - log_times[0])
    fit = np.linalg.pinv(legendre.legvander(scaled, min(degree, len(log_times) - 1)))
    baseline = np.broadcast_to(np.asarray(rest, np.float64), stack.shape[1:]).ravel()
    first_rise = np.nan_to_num(np.abs(subtract_valid_values(np.ravel(stack[start]), baseline)))
    min_rise = np.float32(max(_MIN_RELATIVE_RISE * np.median(first_rise), 1e-30))

    def compute_log_rise(values: NDArray[Any], block: slice) -> Float32Array:
        rise = subtract_valid_values(values, baseline[block])
        return np.log(np.maximum(rise, min_rise, out=rise), out=rise)

    span_s = float(elapsed_s[start]), float(elapsed_s[-1])
    coefficients = apply_temporal_filters(fit, stack, compute_log_rise, start=start)
    return Reconstruction(span_s, check_any_finite(coefficients, method="TSR"))


def estimate_pulse_and_baseline(
    frames: NDArray[Any] | Frames, times_s: Float64Array, means: Float64Array, phases: Phases
) -> tuple[float, Float64Array]:
    """Return `pulse_s` and `rest` for `tsr`: for the cooling phase, or else for the heating."""
    if phases.kind == "none":
        return float(2 * times_s[0] - times_s[1]), np.zeros(())
    has_cooling = phases.cooling < len(times_s)
    if has_cooling and not phases.starts_at_rest:
        first = min(phases.cooling, len(times_s) - 2)
        return _fit_cooling_curve(times_s[first:], means[first:])
    baseline = np.zeros(frames.shape[1:])
    for index in range(phases.heating + 1):
        baseline += frames[index]
    baseline /= phases.heating + 1
    if phases.kind != "flash":
        return float(times_s[phases.cooling if has_cooling else phases.heating]), baseline
    # The flash occurred between two frames. Soon after it, 1 / rise² is linear in time, and its
    # root is the pulse time. The peak frame may contain reflected light, so it is excluded.
    early = slice(phases.cooling + 1, phases.cooling + 5)
    earliest, latest = times_s[phases.heating], times_s[phases.cooling]
    rises = means[early] - baseline.mean()
    if len(rises) < 2 or not 0 < rises.min() == rises[-1] < rises[0]:
        return float(earliest), baseline
    slope, offset = np.polyfit(times_s[early] - latest, (rises[0] / rises) ** 2, 1)
    pulse_s = np.clip(latest - offset / slope, earliest, latest)
    # Exclude a frame just after the pulse, where ln(time) is too uncertain for the fit.
    return float(latest if latest - pulse_s < 0.1 * (latest - earliest) else pulse_s), baseline


def _fit_cooling_curve(times_s: Float64Array, means: Float64Array) -> tuple[float, Float64Array]:
    """Fit baseline + b / √(time − pulse), the cooling of a semi-infinite body, to `means`."""
    best = (np.inf, 0.0, 0.0)
    for lead_s in np.geomspace(0.1 * (times_s[1] - times_s[0]), np.ptp(times_s), 400):
        decay = (times_s - times_s[0] + lead_s) ** -0.5
        centered = decay - decay.mean()
        gain = centered @ means / (centered @ centered)
        error = np.var(means - gain * decay)
        best = min(best, (error, times_s[0] - lead_s, means.mean() - gain * decay.mean()))
    return float(best[1]), np.asarray(best[2])
