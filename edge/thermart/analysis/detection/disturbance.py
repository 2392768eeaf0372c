"""The areas whose temperature no lamp explains, under any schedule.

Gaps, frames, bars and gilding all respond linearly to the lamps, so each of their pixels is a
filter of the view's mean course. A hand, a moving reflection or a patch of sun is not.
"""

import numpy as np

from thermart.analysis.detection.time_bins import TimeBins
from thermart.analysis.detection.transfer import compute_basis
from thermart.analysis.image_ops import blur_image, dilate_mask, open_mask, resize_image
from thermart.domain.arrays import Float32Array, Float64Array, Mask

_WORKING_SIDE_PX = 60
_MARGIN_PX = 6
_MIN_SPARE_BIN_COUNT = 6
_MIN_RELATIVE_SINGULAR_VALUE = 3e-3
# A residual must exceed both: this fraction of the rise, and this multiple of the typical residual.
_MIN_RISE_FRACTION = 0.1
_MIN_RESIDUAL_MULTIPLE = 6


def find_disturbed_areas(bins: TimeBins) -> Mask:
    """Return the (H, W) mask of areas that depart from every linear response to the lamps."""
    basis = _build_orthonormal_basis(bins)
    if len(basis) < basis.shape[1] + _MIN_SPARE_BIN_COUNT:
        return np.zeros(bins.shape, bool)
    step = max(1, min(bins.shape) // _WORKING_SIDE_PX)
    shape = (bins.shape[0] // step, bins.shape[1] // step)
    images = np.stack([blur_image(image, 1) for image in bins.resize_bins(shape)])
    courses = images.reshape(len(images), -1)
    weights = np.sqrt(bins.counts)[:, None]
    fitted = (basis / weights @ (basis * weights).T).astype(np.float32) @ courses
    rise = np.ptp(fitted, axis=0)
    residuals = _remove_common_residual(courses - fitted, rise)
    peak = np.abs(residuals).max(0)
    threshold = np.maximum(
        _MIN_RISE_FRACTION * np.maximum(rise, np.quantile(rise, 0.9)),
        _MIN_RESIDUAL_MULTIPLE * np.median(peak),
    )
    # The opening removes the lines that camera shake leaves along edges.
    disturbed = open_mask((peak > threshold).reshape(shape), 2)
    return dilate_mask(resize_image(disturbed.astype(np.float32), bins.shape) > 0.5, _MARGIN_PX)


def _build_orthonormal_basis(bins: TimeBins) -> Float64Array:
    """Return (bins, k) courses that need no disturbance, weighted by the root of the counts."""
    times_s = np.array(bins.times_s) - bins.times_s[0]
    levels = np.array(bins.levels) - bins.levels[0]
    # Reflections of the lamps lead the mean course, and earlier heat decays on its own.
    next_levels = np.append(levels[1:], levels[-1])
    decays = np.exp(-times_s[:, None] / (max(times_s[-1], 1e-9) * np.array([0.3, 2])))
    columns = np.column_stack([compute_basis(times_s, levels), next_levels, decays])
    columns = bins.average_columns(columns) * np.sqrt(bins.counts)[:, None]
    columns /= np.linalg.norm(columns, axis=0) + 1e-30
    vectors, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(vectors[:, singular_values > _MIN_RELATIVE_SINGULAR_VALUE])


def _remove_common_residual(residuals: Float32Array, rise: Float32Array) -> Float32Array:
    """Remove from each bin its offset and its multiple of `rise`, as lamp flicker leaves them."""
    residuals = residuals - np.median(residuals[:, ::5], axis=1, keepdims=True)
    pattern = rise - np.median(rise)
    is_distinct = np.abs(pattern) > np.median(np.abs(pattern))
    if is_distinct.any():
        residuals -= (
            np.median(residuals[:, is_distinct] / pattern[is_distinct], 1)[:, None] * pattern
        )
    return residuals
