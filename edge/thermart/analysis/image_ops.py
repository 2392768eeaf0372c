"""Image filters that preserve float32, mask operations, and cropping to a region."""

from typing import Any

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray

from thermart.domain.arrays import Float32Array, Labels, Mask
from thermart.domain.inspection import Region

_MAD_TO_SIGMA = 1.4826


def blur_image(
    image: Float32Array, vertical_sigma_px: float, horizontal_sigma_px: float | None = None
) -> Float32Array:
    """Return a Gaussian blur, mirrored at the border. It is isotropic by default."""
    sigma_x, sigma_y = (
        max(vertical_sigma_px if horizontal_sigma_px is None else horizontal_sigma_px, 0.01),
        max(vertical_sigma_px, 0.01),
    )
    blurred = cv2.GaussianBlur(image, (0, 0), sigma_x, None, sigma_y, cv2.BORDER_REFLECT)
    return np.asarray(blurred, np.float32)


def resize_image(image: Float32Array, shape: tuple[int, ...]) -> Float32Array:
    """Downsample by area averaging, or upsample by linear interpolation."""
    method = cv2.INTER_AREA if shape[0] < image.shape[0] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, (shape[1], shape[0]), interpolation=method), np.float32)


def compute_gradients(image: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return the vertical and the horizontal central differences."""
    vertical, horizontal = (
        np.asarray(cv2.Sobel(image, -1, 1 - axis, axis, None, 1, 0.5), np.float32)
        for axis in (1, 0)
    )
    return vertical, horizontal


def dilate_mask(mask: Mask, radius_px: int) -> Mask:
    """Return every pixel within `radius_px` of `mask`."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_px + 1,) * 2)
    return np.asarray(cv2.dilate(mask.astype(np.uint8), disc)) > 0


def open_mask(mask: Mask, radius_px: int) -> Mask:
    """Return the morphological opening, which removes what is narrower than the disc."""
    return dilate_mask(~dilate_mask(~mask, radius_px), radius_px)


def fill_missing(images: Float32Array, missing: Mask) -> Float32Array:
    """Return (..., H, W) `images` with each `missing` pixel copied from the nearest other."""
    nearest = scipy.ndimage.distance_transform_edt(
        missing, return_distances=False, return_indices=True
    )
    return np.asarray(images[..., nearest[0], nearest[1]])


def downsample_images(
    images: Float32Array, shape: tuple[int, ...], invalid_mask: Mask | None
) -> Float32Array:
    """Reduce (k, H, W) `images` to `shape`, and inpaint `invalid_mask` from around it."""
    downsampled = np.stack([resize_image(image, shape) for image in images])
    if invalid_mask is not None and invalid_mask.any():
        missing = resize_image(invalid_mask.astype(np.float32), shape) > 0
        if not missing.all():
            for image, filled in zip(downsampled, fill_missing(downsampled, missing), strict=True):
                image[missing] = blur_image(filled, 2)[missing]
    return downsampled


def estimate_robust_std(values: Float32Array) -> float:
    """Estimate the standard deviation from the median absolute deviation."""
    return _MAD_TO_SIGMA * float(np.median(np.abs(values - np.median(values))))


def sigmoid(log_odds: NDArray[Any]) -> NDArray[Any]:
    """The logistic function."""
    return np.asarray(0.5 + 0.5 * np.tanh(log_odds / 2))


def label_components(mask: Mask) -> tuple[Labels, int]:
    """Return the 8-connected components' labels, in reading order, and their count."""
    label_count, labels = cv2.connectedComponentsWithAlgorithm(
        mask.astype(np.uint8), 8, cv2.CV_32S, cv2.CCL_SAUF
    )
    return np.asarray(labels, np.int32), label_count - 1


def find_bounding_boxes(labels: Labels) -> dict[int, tuple[slice, slice]]:
    """Return the row slice and the column slice of each label."""
    rows, columns = np.nonzero(labels)
    order = np.argsort(labels[rows, columns])
    points = np.stack([rows, columns], 1)[order]
    values, starts = np.unique(labels[rows, columns][order], return_index=True)
    minima, maxima = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts) + 1
    return {
        label: (slice(top, bottom), slice(left, right))
        for label, top, left, bottom, right in np.column_stack([values, minima, maxima]).tolist()
    }


class RegionCropper:
    """Crops frames to a region, and pads maps of the region back to `frame_shape`."""

    def __init__(self, frame_shape: tuple[int, int], region: Region | None) -> None:
        height, width = self.frame_shape = frame_shape
        box = region or Region(top=0, left=0, height=height, width=width)
        bottom, right = box.top + box.height, box.left + box.width
        box.validate_bounds(frame_shape)
        self.shape = (box.height, box.width)
        self._slices = np.s_[..., box.top : bottom, box.left : right]

    def crop[T: np.generic](self, frames: NDArray[T]) -> NDArray[T]:
        return frames[self._slices]

    def expand[T: np.generic](self, maps: NDArray[T]) -> NDArray[T]:
        """Return `maps` of the region as maps of the whole frame, with zeros outside the region."""
        if self.shape == self.frame_shape:
            return maps
        expanded = np.zeros((*maps.shape[:-2], *self.frame_shape), maps.dtype)
        expanded[self._slices] = maps
        return expanded
