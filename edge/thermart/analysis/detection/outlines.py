"""Outlines of gaps of any size in the detector's likelihood map."""

import numpy as np

from thermart.analysis.detection.findings import outline_peaks
from thermart.analysis.image_ops import blur_image, label_components
from thermart.domain.arrays import Float32Array, Mask

# In working pixels.
_LARGE_GAP_AREA_PX = 400
_BLUR_PX = 2.5
_CORE_LIKELIHOOD = 0.25
_MAX_OUTLINE_LIKELIHOOD = 0.35


def outline_gaps(likelihood: Float32Array, binning: float) -> Mask:
    """Return `outline_peaks`, with large gaps grown by hysteresis.

    The likelihood of a large gap is uneven, so half of its peak would break it up. It is outlined
    at half of its mean instead. `binning` is the width of a working pixel in `likelihood`.
    """
    mask = outline_peaks(likelihood)
    min_area_px = _LARGE_GAP_AREA_PX * binning**2
    if np.count_nonzero(likelihood > _CORE_LIKELIHOOD) < min_area_px / 2:
        return mask
    # At a sharp edge the blur is high outside the gap, where the likelihood itself is not.
    smoothed = np.minimum(blur_image(likelihood, _BLUR_PX * binning), 2 * likelihood)
    cores, _ = label_components(smoothed > _CORE_LIKELIHOOD)
    areas = np.bincount(cores.ravel())
    means = np.bincount(cores.ravel(), smoothed.ravel()) / np.maximum(areas, 1)
    thresholds = np.minimum(np.round(means / 2, 2), _MAX_OUTLINE_LIKELIHOOD)
    thresholds[0] = thresholds[areas < min_area_px] = 0
    for threshold in set(thresholds.tolist()) - {0}:
        mask |= select_components(smoothed > threshold, (thresholds == threshold)[cores])
    return mask


def select_components(mask: Mask, seeds: Mask) -> Mask:
    """Return the connected areas of `mask` that overlap `seeds`."""
    labels, label_count = label_components(mask)
    is_selected = np.zeros(label_count + 1, bool)
    is_selected[labels[seeds & mask]] = True
    return np.asarray(is_selected[labels])
