"""Checks and temporal filters for (T, H, W) stacks, in memory or in a file."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from thermart.analysis.decomposition.gram import VALID_VALUE_RULE, is_valid_value, project_rows
from thermart.domain.arrays import Float32Array, Float64Array
from thermart.domain.sequence import Frames
from thermart.errors import ThermartError

_BATCH_BYTES = 32_000_000


def validate_stack(
    frames: NDArray[Any] | Frames, *, min_frame_count: int, method: str
) -> NDArray[Any] | Frames:
    """Return `frames` as a (T, H, W) stack, or raise a `ThermartError` that names `method`."""
    stack = frames if hasattr(frames, "shape") else np.asarray(frames)
    if len(stack.shape) != 3 or 0 in stack.shape[1:]:
        raise ThermartError(f"{method} takes frames of shape (T, H, W), not {tuple(stack.shape)}")
    if isinstance(stack, np.ndarray) and stack.dtype.kind not in "buif":
        raise ThermartError(f"{method} takes real numbers, not {stack.dtype}")
    if len(stack) < min_frame_count:
        raise ThermartError(
            f"too few frames: {method} needs at least {min_frame_count}, got {len(stack)}"
        )
    return stack


def validate_times(times_s: ArrayLike | None, frame_count: int) -> Float64Array:
    """Return `frame_count` strictly increasing times; 1 s apart if `times_s` is None."""
    times = np.asarray(np.arange(frame_count) if times_s is None else times_s, dtype=np.float64)
    if times.shape != (frame_count,):
        raise ThermartError(f"times_s must hold {frame_count} time stamps, got shape {times.shape}")
    is_valid = np.isfinite(times)
    is_valid[1:] &= times[1:] > times[:-1]
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise ThermartError(
            f"time stamps must be finite and increasing, but times_s[{index}] is {times[index]:g}"
        )
    return times


def apply_temporal_filters(
    filters: Float64Array,
    stack: NDArray[Any] | Frames,
    transform: Callable[[NDArray[Any], slice], Float32Array],
    *,
    start: int = 0,
) -> Float32Array:
    """Return (k, H, W) sums of the frames from index `start`, weighted by (k, n) `filters`.

    `transform` is applied to each block of pixels before the sum. A stack on disk is read in
    batches.
    """
    _, height, width = stack.shape
    pixel_count, frame_count = height * width, filters.shape[1]
    batch_size = (
        frame_count if isinstance(stack, np.ndarray) else max(1, _BATCH_BYTES // (4 * pixel_count))
    )

    def filter_batch(first: int) -> Float32Array:
        last = min(first + batch_size, frame_count)
        values = np.asarray(stack[start + first : start + last]).reshape(-1, pixel_count)
        weights = filters[:, first:last].astype(np.float32)
        return project_rows(weights, lambda block: transform(values[:, block], block), pixel_count)

    total = filter_batch(0)
    for first in range(batch_size, frame_count, batch_size):
        total += filter_batch(first)
    return total.reshape(-1, height, width)


def copy_as_float32(values: ArrayLike) -> Float32Array:
    """Return a float32 copy, in which values that overflow are infinite."""
    with np.errstate(over="ignore"):
        return np.array(values, np.float32)


def subtract_valid_values(values: NDArray[Any], level: NDArray[Any]) -> Float32Array:
    """As `subtract_as_float32`, with NaN where the difference fails `is_valid_value`."""
    with np.errstate(over="ignore", invalid="ignore"):
        difference = subtract_as_float32(values, level)
    if not is_valid_value(np.array([difference.min(), difference.max()])).all():
        difference[~is_valid_value(difference)] = np.nan
    return difference


def check_any_finite(maps: Float32Array, *, method: str) -> Float32Array:
    """Return `maps`, or raise a `ThermartError` if no pixel of the first map is finite."""
    if not np.isfinite(maps[0]).any():
        raise ThermartError(f"{method} needs a pixel that is {VALID_VALUE_RULE} in every frame")
    return maps


def subtract_as_float32(values: NDArray[Any], level: NDArray[Any]) -> Float32Array:
    """Return `values - level` as float32, without integer wrap-around or early rounding."""
    precision = np.result_type(values.dtype, level.dtype, np.float32)
    result = np.empty(values.shape, np.float32)
    np.subtract(values, level, out=result, dtype=precision)
    return result
