"""Distinguishing the heating of a small area from an object in front of the painting."""

import numpy as np

from thermart.analysis.image_ops import blur_image, compute_gradients, dilate_mask
from thermart.domain.arrays import Float32Array, Mask

_MARGIN_PX = 8
_MIN_CORRELATION = 0.8
# The area above 80% of the peak over that above 20%: 0.14 for a Gaussian, near 1 for a silhouette.
_MAX_CORE_FRACTION = 0.25
_MAX_SLOPE_PER_PX = 0.2  # of the peak


def is_local_heating(change: Float32Array, previous_frame: Float32Array, changed: Mask) -> bool:
    """Return whether `change` from `previous_frame`, large within `changed`, is heat in the object.

    Heat grows or decays in the pattern that it already has, and begins as a smooth peak. An
    occluder has a new pattern, with a plateau and an edge.
    """
    area = dilate_mask(changed, _MARGIN_PX)
    new, old = (image[area] - image[area].mean() for image in (change, previous_frame))
    # The pattern must also have the size of the change, or it is the picture that a hand hides.
    new_norm, old_norm = np.linalg.norm(new), np.linalg.norm(old)
    if abs(new @ old) > _MIN_CORRELATION * new_norm * old_norm and old_norm > new_norm / 2:
        return True
    heights = blur_image(change, 0.7) * area
    peak = heights.max()
    core_count, base_count = (np.count_nonzero(heights > level * peak) for level in (0.8, 0.2))
    slope = np.hypot(*compute_gradients(change))[area].max()
    return bool(core_count < _MAX_CORE_FRACTION * base_count and slope < _MAX_SLOPE_PER_PX * peak)
