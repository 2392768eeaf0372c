"""Dead, stuck and non-finite pixels."""

import cv2
import numpy as np

from thermart.analysis.image_ops import fill_missing
from thermart.domain.arrays import Float32Array, Mask

_NEIGHBOURS = np.array([(r, c) for r in (-1, 0, 1) for c in (-1, 0, 1) if r or c]).T
_NOISE_MULTIPLE = 12
_NEIGHBOUR_MULTIPLE = 4


class BadPixelCorrector:
    """Replaces bad pixels by their neighbours' median.

    A pixel that was an outlier once stays in `mask`, because replacing it intermittently would
    give it a time series of its own, which looks like a defect.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.mask: Mask = np.zeros(shape, bool)

    def replace_bad_pixels(self, frame: Float32Array, valid_mask: Mask) -> Float32Array:
        """Update `mask` from `frame`, and return the frame with the bad pixels replaced."""
        if not valid_mask.all():
            self.mask |= ~valid_mask
            frame = fill_missing(frame, ~valid_mask)
        median = np.asarray(cv2.medianBlur(frame, 3), np.float32)
        distance = cv2.absdiff(frame, median)
        # The frame's contrast sets a floor, for data that has no noise.
        threshold = max(_NOISE_MULTIPLE * distance[::3, ::3].mean(), median[::3, ::3].std() / 2)
        rows, columns = np.divmod(
            np.flatnonzero((distance > threshold) & ~self.mask), frame.shape[1]
        )
        if rows.size:
            neighbours = cv2.copyMakeBorder(frame, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)[
                rows[:, None] + 1 + _NEIGHBOURS[0], columns[:, None] + 1 + _NEIGHBOURS[1]
            ]
            neighbours.sort(axis=1)
            # Ignoring the extreme neighbours detects a pair of bad pixels, but not a thin line.
            neighbour_margin = _NEIGHBOUR_MULTIPLE * (neighbours[:, -2] - neighbours[:, 1])
            self.mask[rows, columns] = distance[rows, columns] > threshold + neighbour_margin
        return np.where(self.mask & valid_mask, median, frame) if self.mask.any() else frame
