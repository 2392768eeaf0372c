"""Matched filters over the bands and their blurs, whitened by the background's covariance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thermart.analysis.image_ops import blur_image
from thermart.domain.arrays import Float32Array, Float64Array, Mask

WAVENUMBERS_PER_PX = np.geomspace(0.02, 3.2, 20)
"""The spatial frequencies, in radians per pixel, at which templates are given."""

type BlurPx = tuple[float, float]  # vertical and horizontal standard deviation

# Diagonal loading: a fraction of the sensor noise's variance, and of each feature's own.
_NOISE_LOADING, _RELATIVE_LOADING = 0.02, 1e-5
_MAX_SAMPLE_COUNT = 5000
_ANGLES = (np.arange(8) + 0.5) * np.pi / 16


def _compute_mean_transfer(blur_px: BlurPx) -> Float64Array:
    """Return the blur's gain at `WAVENUMBERS_PER_PX`, averaged over directions."""
    variances = (blur_px[0] * np.cos(_ANGLES)) ** 2 + (blur_px[1] * np.sin(_ANGLES)) ** 2
    return np.asarray(np.exp(-0.5 * np.outer(WAVENUMBERS_PER_PX**2, variances)).mean(1))


@dataclass(frozen=True)
class MatchedFilterBank:
    """One filter for each template.

    Attributes
    ----------
    templates : (wavenumbers, bands, filters)
        Each target's signal in each ring of `WAVENUMBERS_PER_PX`.
    blurs_px : sequence
        The spatial kernels that a filter combines, for each band separately.
    """

    templates: Float64Array
    blurs_px: Sequence[BlurPx]

    def filter_residuals(
        self, residuals: Float32Array, weights: Float32Array, *, step: float = 1
    ) -> Float32Array:
        """Return (filters, h, w) images with mean 0 and variance 1 under `weights` (h, w).

        `residuals` (bands, h, w) are in units of the sensor noise, and may be downsampled by
        `step` relative to the templates.
        """
        features = np.stack(
            [
                blur_image(band, vertical_px / step, horizontal_px / step)
                for vertical_px, horizontal_px in self.blurs_px
                for band in residuals
            ]
        )
        mean, covariance = compute_moments(features, weights)
        transfers = np.stack([_compute_mean_transfer(blur_px) for blur_px in self.blurs_px])
        signals = np.tensordot(transfers, self.templates, 1).reshape(len(features), -1)
        noise_variances = np.repeat(1 / (4 * np.pi * np.prod(self.blurs_px, 1)), len(residuals))
        loading = _NOISE_LOADING * noise_variances + _RELATIVE_LOADING * np.diag(covariance)
        filters = np.linalg.solve(covariance + np.diag(loading), signals)
        filters /= np.linalg.norm(filters, axis=0) + 1e-300
        filters /= np.sqrt(np.maximum(np.sum(filters * (covariance @ filters), 0), 1e-6))
        images = np.tensordot(filters.T.astype(np.float32), features, 1)
        images -= (mean @ filters).astype(np.float32)[:, None, None]
        return equalize_borders(images, weights)


def equalize_borders(images: Float32Array, weights: Float32Array) -> Float32Array:
    """Scale down the borders of unit-variance `images`, where mirroring doubles the variance."""
    total = weights[:, 1:].sum() + 1e-9
    # Under a Gaussian blur, the variance of adjacent pixels' difference is 1 / (2 sigma**2).
    rates = 2 * np.tensordot(np.square(np.diff(images)), weights[:, 1:], 2) / total
    for axis in 1, 2:
        positions = np.arange(images.shape[axis], dtype=np.float32) + 0.5
        distances = np.minimum(positions, positions[::-1])
        variances = 1 + np.exp(-np.minimum(np.outer(rates, distances**2), 20))
        images = images / np.expand_dims(np.sqrt(variances), 3 - axis)
    return images.astype(np.float32, copy=False)


def blur_within(images: Float32Array, mask: Mask, sigma_px: float) -> Float32Array:
    """Return the Gaussian-weighted means of (k, h, w) `images` over `mask` alone."""
    coverage = np.maximum(blur_image(mask.astype(np.float32), sigma_px), 1e-3)
    return np.asarray(np.stack([blur_image(image * mask, sigma_px) for image in images]) / coverage)


def compute_moments(
    images: Float32Array, weights: Float32Array
) -> tuple[Float64Array, Float64Array]:
    """Return the weighted mean (k,) and covariance (k, k) of (k, h, w) `images`."""
    indices = np.flatnonzero(weights)
    indices = indices[:: len(indices) // _MAX_SAMPLE_COUNT // 2 * 2 + 3]
    samples = images.reshape(len(images), -1).take(indices, axis=1).astype(np.float64)
    fractions = weights.ravel()[indices].astype(np.float64)
    fractions /= fractions.sum()
    mean = samples @ fractions
    samples -= mean[:, None]
    samples *= np.sqrt(fractions)
    return mean, samples @ samples.T
