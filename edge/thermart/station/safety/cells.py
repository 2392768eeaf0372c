"""Statistics of the coarse grid of cells on which slow changes are measured."""

import cv2
import numpy as np
from numpy.typing import NDArray

from thermart.domain.arrays import Float32Array

type Mask = NDArray[np.bool_]

_MAX_GRID = (48, 64)
# Paint on a gold ground may cover little of the view.
_MIN_PAINT_FRACTION = 0.02


def compute_cells(image: Float32Array) -> Float32Array:
    """Return the means of `image` over cells of at least 2 × 2 pixels."""
    rows, columns = np.clip(np.array(image.shape) // 2, 2, _MAX_GRID).tolist()
    return np.asarray(cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA), np.float32)


def get_nth_largest(values: Float32Array, rank: int) -> float:
    """Return the value of the given `rank`, where 1 is the maximum."""
    index = max(values.size - rank, 0)
    return float(np.partition(values, index, axis=None)[index])


def get_paint_level(gain: Float32Array) -> float:
    """Return the gain that the smallest admissible area of paint reaches."""
    return get_nth_largest(gain, max(3, round(_MIN_PAINT_FRACTION * gain.size)))


def select_warmest(gain: Float32Array, fraction: float) -> Mask:
    """Return the cells that reach `fraction` of the paint level. The mask is never empty."""
    level = get_paint_level(gain)
    return gain >= min(level, fraction * level)


def compute_correlation(first: Float32Array, second: Float32Array) -> float:
    """Return Pearson's coefficient, or 0 if either array is constant."""
    first, second = first - first.mean(), second - second.mean()
    norm = float(np.linalg.norm(first) * np.linalg.norm(second))
    return float(np.vdot(first, second)) / norm if norm else 0.0
