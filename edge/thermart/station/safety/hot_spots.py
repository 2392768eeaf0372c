"""The rise of the warmest paint, including spots that the optics do not resolve."""

import cv2
import numpy as np

from thermart.domain.arrays import Float32Array

_DIRECTIONS = ((0, 1), (0, -1), (1, 0), (-1, 0))
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_SPOT_KERNEL = np.ones((5, 5), np.uint8)
# Through a blur of 0.6 px, a point source exceeds its neighbours by 3 times their own excess.
_MAX_PEAK_TO_HALO = 12.0
_MAX_DETAIL_JUMP_K = 2.5
# The fraction of the difference between adjacent pixels that the optics have moved across:
# for a Gaussian blur of 0.6 px, which the estimate assumes, and of 0.9 px, which the bound does.
_TYPICAL_SPILL, _MAX_SPILL = 0.27, 0.8
_NEIGHBOUR_LOSS = 0.3
# Paint that stands out by less than this fraction of its rise loses little to blur.
_MIN_SPOT_CONTRAST = 0.1
_MAX_SHAKE_PX = 0.3
_MIN_AVERAGING_WEIGHT = 0.2
_SIGNIFICANT_STD = 3.0


class HotSpotEstimator:
    """Denoises and deblurs the frames of one heating. Values are as read, before emissivity.

    `baseline` is the mean frame before the heating; `noise_k` is one pixel's standard deviation.
    """

    def __init__(self, baseline: Float32Array, noise_k: float, baseline_frame_count: int) -> None:
        self._baseline = baseline
        self._noise_k, self._baseline_variance = noise_k, 1 / baseline_frame_count
        edges = cv2.morphologyEx(cv2.medianBlur(baseline, 3), cv2.MORPH_GRADIENT, _NEIGHBOURS)
        self._shake_k = _MAX_SHAKE_PX * np.maximum(edges - 4 * noise_k, 0)
        self._previous_detail: Float32Array = np.zeros_like(baseline)
        self._mean_detail: Float32Array = np.zeros_like(baseline)
        self._mean_level_k = self._variance = 0.0
        self._frame_count = 0

    def estimate_rise(
        self, pixels: Float32Array, level_k: float
    ) -> tuple[Float32Array, Float32Array]:
        """Return maps of the best estimate and of the upper bound of the rise in `pixels`.

        `level_k` is the heating's mean rise so far, in proportion to which its detail grows.
        """
        rise = self._remove_artifacts(np.subtract(pixels, self._baseline, dtype=np.float32))
        smooth = np.asarray(cv2.GaussianBlur(rise, (0, 0), 1.5), np.float32)
        self._frame_count += 1
        weight = max(_MIN_AVERAGING_WEIGHT, min(1.0, 3 / (self._frame_count + 1)))
        self._mean_detail += weight * (rise - smooth - self._mean_detail)
        self._mean_level_k += weight * (level_k - self._mean_level_k)
        self._variance = (1 - weight) ** 2 * self._variance + weight**2
        growth = min(max(level_k / max(self._mean_level_k, 0.01), 1.0), 2.0)

        noise_k = self._noise_k * (self._variance + self._baseline_variance) ** 0.5
        threshold = np.float32((_SIGNIFICANT_STD * noise_k) ** 2)
        squares = self._mean_detail**2
        significance = np.maximum(squares - threshold, 0) / (squares + np.float32(1e-12))
        denoised = smooth + growth * significance * self._mean_detail
        estimate, bound = _restore_spots(denoised.astype(np.float32), _SIGNIFICANT_STD * noise_k)
        return estimate, bound

    def _remove_artifacts(self, rise: Float32Array) -> Float32Array:
        """Remove bad pixels, and the lines that camera shake draws along the edges of gilding."""
        median = np.asarray(cv2.medianBlur(rise, 3), np.float32)
        detail = rise - median
        is_plausible = np.abs(detail - self._previous_detail) < _MAX_DETAIL_JUMP_K
        self._previous_detail = np.where(is_plausible, detail, self._previous_detail)
        detail *= is_plausible
        rise = median + detail - np.clip(detail, 0, self._shake_k)
        # Optics and conduction give every real spot a halo on all sides; a bad pixel has none.
        halo = np.minimum.reduce([near - far for near, far in _get_neighbours(rise)])
        halo -= self._noise_k
        ceiling = cv2.dilate(rise, _NEIGHBOURS) + _MAX_PEAK_TO_HALO * np.maximum(halo, 0)
        return np.asarray(np.clip(rise, cv2.erode(rise, _NEIGHBOURS), ceiling), np.float32)


def _restore_spots(rise: Float32Array, noise_k: float) -> list[Float32Array]:
    """Return `rise` deconvolved from the optical blur, once for each spill fraction.

    Linear deconvolution overshoots at edges that are already sharp. As in flux-corrected transport
    (Boris and Book, 1973), a neighbour therefore returns at most its excess over the next pixel,
    and only features narrower than `_SPOT_KERNEL` are corrected.
    """
    excess = cv2.morphologyEx(rise, cv2.MORPH_TOPHAT, _SPOT_KERNEL)
    excess = np.maximum(excess - np.maximum(_MIN_SPOT_CONTRAST * rise, noise_k), 0)
    neighbours = _get_neighbours(rise)
    halos = [np.maximum(near - far, 0) for near, far in neighbours]
    # Part of the slope down to a neighbour is that neighbour's own loss to its halo.
    slopes = [
        (rise - near - _NEIGHBOUR_LOSS * halo, halo)
        for (near, _), halo in zip(neighbours, halos, strict=True)
    ]
    restored = []
    for spill in _TYPICAL_SPILL, _MAX_SPILL:
        right, left, down, up = (np.clip(spill * slope, 0, halo) for slope, halo in slopes)
        horizontal, vertical = right + left, down + up
        # The blur is separable, so the losses along the two axes multiply.
        total = horizontal + vertical
        correction = total + horizontal * vertical / np.maximum(excess, total + 1e-6)
        restored.append(np.asarray(rise + np.minimum(correction, 5 * spill * excess), np.float32))
    return restored


def _get_neighbours(image: Float32Array) -> list[tuple[Float32Array, Float32Array]]:
    """Return, for each of `_DIRECTIONS`, the images shifted by one and by two pixels."""
    height, width = image.shape
    padded = np.asarray(cv2.copyMakeBorder(image, 2, 2, 2, 2, cv2.BORDER_REFLECT_101), np.float32)

    def shift_image(rows: int, columns: int) -> Float32Array:
        return padded[2 + rows : 2 + rows + height, 2 + columns : 2 + columns + width]

    return [(shift_image(r, c), shift_image(2 * r, 2 * c)) for r, c in _DIRECTIONS]
