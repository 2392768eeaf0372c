"""Removing the painted picture, as a background, from a stack of images of one recording.

On a sound painting, every image of the recording is the same map of absorbed light, blurred by as
much as heat has spread. So each image is regressed on blurs of the strongest one. The residual is
what the picture cannot explain. The blurs' weights are fitted to the recording itself, so nothing
needs to be known about its materials.
"""

from collections.abc import Sequence

import numpy as np

from thermart.analysis.image_ops import blur_image, compute_gradients
from thermart.domain.arrays import Float32Array

_BLURS_PX = ((0.7, 0.7), (1.5, 1.5), (3, 3), (6, 6), (12, 12), (1.5, 4), (4, 1.5), (3, 9), (9, 3))
_DIM_BLURS_PX = (1.5, 3, 6, 12)
_DIM_AMPLITUDE = 0.35
_MAX_SAMPLE_COUNT = 10_000


def _make_regressors(amplitude: Float32Array, second_image: Float32Array) -> Float32Array:
    y, x = np.indices(amplitude.shape, np.float32) / max(amplitude.shape) - 0.5
    trend_terms = [np.ones_like(y), y, x, y * x, y**2, x**2]
    picture_terms = [amplitude, *(blur_image(amplitude, *sigmas) for sigmas in _BLURS_PX)]
    motion_terms = [*compute_gradients(amplitude), *compute_gradients(blur_image(second_image, 1))]
    # Gilding is warmer than it looks, so the heat that it spreads is missing from the blurs.
    dim_mask = (amplitude < _DIM_AMPLITUDE).astype(np.float32)
    gilding_terms = (
        [blur_image(dim_mask, sigma) * (1 - dim_mask) for sigma in _DIM_BLURS_PX]
        if dim_mask.any()
        else []
    )
    return np.stack([*trend_terms, *picture_terms, *motion_terms, *gilding_terms, dim_mask])


def _compute_relative_energy(images: Float32Array) -> Float32Array:
    """Return the local energy of `images`, as a multiple of its median."""
    smoothed = np.stack([blur_image(image, 1.5) for image in images])
    energy = np.square(smoothed).reshape(len(images), -1)
    median_energy = np.median(energy[:, ::3], axis=1, keepdims=True) + 1e-20
    total = blur_image((energy / median_energy).sum(0).reshape(images.shape[1:]), 1)
    return np.asarray(total / (np.median(total) + 1e-20), np.float32)


def remove_background(
    amplitude: Float32Array, images: Float32Array, extra_regressors: Sequence[Float32Array] = ()
) -> tuple[Float32Array, Float32Array]:
    """Return the residuals of `images` (k, h, w) on `amplitude` (h, w), and the pixel weights.

    `amplitude` is 1 on typical paint. Defects, nails and gilding get little weight. Stripes that
    cross the whole view are removed too: they are the sensor's rows and columns, or wood grain.
    """
    terms = np.stack([*_make_regressors(amplitude, images[0]), *extra_regressors])
    terms = terms.reshape(-1, amplitude.size)
    terms[1:] -= terms[1:].mean(1, keepdims=True)
    terms /= np.linalg.norm(terms, axis=1, keepdims=True) + 1e-20
    targets = images.reshape(len(images), -1)
    sample_slice = slice(None, None, amplitude.size // _MAX_SAMPLE_COUNT * 2 + 1)
    samples = terms[:, sample_slice].astype(np.float64)
    weights = np.where(amplitude < _DIM_AMPLITUDE, 0.02, 1).astype(np.float32)
    for _ in range(4):
        weighted = samples * weights.ravel()[sample_slice]
        gram = weighted @ samples.T + 1e-9 * np.eye(len(terms))
        coefficients = np.linalg.solve(gram, weighted @ targets[:, sample_slice].T).astype(
            np.float32
        )
        residuals = (targets - coefficients.T @ terms).reshape(images.shape)
        weights = np.asarray(
            1 / (1 + (_compute_relative_energy(residuals[:4]) / 3) ** 2), np.float32
        )
    for axis in 0, 1:
        # The prior weight preserves a row or column that lies mostly on a defect.
        weight_sum = weights.sum(axis, keepdims=True) + 0.1 * weights.shape[axis]
        residuals -= (residuals * weights).sum(axis + 1, keepdims=True) / weight_sum
    return residuals, weights


def whiten_images(images: Float32Array, weights: Float32Array) -> Float32Array:
    """Attenuate the combinations of `images` that vary more than noise of unit variance."""
    sigma_px = 1.2
    blurred_noise_std = 1 / (2 * np.sqrt(np.pi) * sigma_px)
    smoothed = np.stack([blur_image(image, sigma_px) for image in images]).reshape(len(images), -1)
    weighted = smoothed * (weights / weights.sum()).ravel()
    variances, eigenvectors = np.linalg.eigh(weighted @ smoothed.T / blurred_noise_std**2)
    damping = (eigenvectors / np.sqrt(np.maximum(variances, 1))) @ eigenvectors.T
    return np.tensordot(damping.astype(np.float32), images, 1)
