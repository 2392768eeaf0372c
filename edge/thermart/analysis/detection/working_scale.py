"""The binning of frames to the pixel sizes that the detector was trained on."""

import math
from dataclasses import replace

import cv2
import numpy as np

from thermart.analysis.detection.transfer import TransferSums
from thermart.analysis.image_ops import resize_image
from thermart.domain.arrays import Mask

PITCH_RANGE_MM = (0.2, 10.0)
"""The camera pitches at which depths, gaps and limits are stated."""

MIN_WORKING_SIDE_PX = 24
_PITCH_MARGIN = 1.1
_MIN_WORKING_PITCH_MM = 0.8
_MIN_WALL_PITCH_MM = 2.0
# Without a pitch, larger frames are halved, or binned to about `_UNSCALED_PIXEL_COUNT`.
_MAX_UNBINNED_PIXEL_COUNT = 40_000
_UNSCALED_PIXEL_COUNT = 240 * 320
_MAX_PIXEL_COUNT = 512 * 640


def is_calibrated_pitch(shape: tuple[int, ...], pitch_mm: float | None) -> bool:
    """Return whether frames of `shape` at `pitch_mm` can be binned to a trained pitch."""
    if pitch_mm is None:
        return True
    low_mm, high_mm = PITCH_RANGE_MM
    factor = _get_pitch_factor(pitch_mm, None)
    return (
        low_mm / _PITCH_MARGIN <= pitch_mm <= high_mm * _PITCH_MARGIN
        and min(shape) // factor >= MIN_WORKING_SIDE_PX
    )


def get_working_shape(
    shape: tuple[int, ...], pitch_mm: float | None, support: str | None = None
) -> tuple[int, int]:
    """Return `shape` after binning by an integer factor, to `MIN_WORKING_SIDE_PX` at least."""
    pixel_count = shape[0] * shape[1]
    if pitch_mm is None:
        min_factor = 2 if pixel_count > _MAX_UNBINNED_PIXEL_COUNT else 1
        factor = max(round(math.sqrt(pixel_count / _UNSCALED_PIXEL_COUNT)), min_factor)
    else:
        size_factor = math.ceil(math.sqrt(pixel_count / _MAX_PIXEL_COUNT))
        max_factor = int(PITCH_RANGE_MM[1] * _PITCH_MARGIN / pitch_mm)
        factor = max(_get_pitch_factor(pitch_mm, support), min(size_factor, max_factor))
    factor = max(min(factor, min(shape) // MIN_WORKING_SIDE_PX), 1)
    return shape[0] // factor, shape[1] // factor


def get_coarse_shape(
    working_shape: tuple[int, int], shape: tuple[int, ...], pitch_mm: float | None
) -> tuple[int, int]:
    """Return half of a large `working_shape` if that has a trained pitch, else `working_shape`."""
    height, width = working_shape[0] // 2, working_shape[1] // 2
    if 4 * height * width <= _MAX_UNBINNED_PIXEL_COUNT or min(height, width) < MIN_WORKING_SIDE_PX:
        return working_shape
    is_trained = (pitch_mm or 0) * shape[1] / width <= PITCH_RANGE_MM[1]
    return (height, width) if is_trained else working_shape


def _get_pitch_factor(pitch_mm: float, support: str | None) -> int:
    min_pitch_mm = _MIN_WALL_PITCH_MM if support == "wall" else _MIN_WORKING_PITCH_MM
    # The tolerance keeps a pitch that was rounded down from the next factor.
    return math.ceil(0.99 * min_pitch_mm / pitch_mm)


def bin_sums(sums: TransferSums, shape: tuple[int, int]) -> TransferSums:
    """Return `sums` averaged down to `shape`, assuming that pixels have independent noise."""
    if shape == sums.sums.shape[1:]:
        return sums
    # The basis is ill-conditioned, so the sums stay in float64.
    binned = [cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA) for image in sums.sums]
    noise = sums.noise * shape[1] / sums.sums.shape[2]
    return replace(sums, sums=np.array(binned, np.float64), noise=noise)


def reduce_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    """Return the pixels of `shape` that overlap the larger `mask`."""
    return resize_image(mask.astype(np.float32), shape) > 0
