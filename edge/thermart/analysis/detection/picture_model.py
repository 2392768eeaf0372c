"""Removal of the picture from the bands of one recording.

On sound paint every band is the map of absorbed light, blurred by as much as heat has spread. Each
band is regressed on blurs of the amplitude, with weights fitted to the recording itself, so the
materials need not be known. The residual is what the picture cannot explain.
"""

import numpy as np

from thermart.analysis.image_ops import blur_image, compute_gradients
from thermart.domain.arrays import Float32Array, Mask

_BLURS_PX = ((0.7, 0.7), (1.5, 1.5), (3, 3), (6, 6), (12, 12), (1.5, 4), (4, 1.5), (3, 9), (9, 3))
_BORDER_BLURS_PX = (1.5, 3, 6, 12)
_MAX_SAMPLE_COUNT = 5000
_ITERATION_COUNT = 3
_WHITENING_BLUR_PX = 1.5


def build_regressors(amplitude: Float32Array, bands: Float32Array, paint: Mask) -> Float32Array:
    """Return the (n, h * w) images from which the picture in each band is composed."""
    rows, columns = np.indices(amplitude.shape, np.float32) / max(amplitude.shape)
    picture = [amplitude, *(blur_image(amplitude, *sigmas) for sigmas in _BLURS_PX)]
    shake = [
        *compute_gradients(amplitude),
        *compute_gradients(blur_image(bands[len(bands) // 2], 1)),
    ]
    # Gilding is warmer than it reads, so the heat that it spreads is missing from the blurs.
    excluded = (~paint).astype(np.float32)
    border = [blur_image(excluded, sigma) for sigma in _BORDER_BLURS_PX] if excluded.any() else []
    regressors = np.stack([np.ones_like(rows), rows, columns, *picture, *shake, *border])
    regressors = regressors.reshape(len(regressors), -1)
    regressors[1:] -= regressors[1:].mean(1, keepdims=True)
    regressors /= np.linalg.norm(regressors, axis=1, keepdims=True) + 1e-20
    return regressors


def _blur_each(images: Float32Array, sigma_px: float) -> Float32Array:
    return np.stack([blur_image(image, sigma_px) for image in images])


def _compute_weights(residuals: Float32Array, paint: Mask) -> Float32Array:
    """Near 1 on typical paint, and near 0 where the local energy of `residuals` is unusual."""
    energy = np.square(_blur_each(residuals[1::2], 1.5))
    typical = np.median(energy[:, paint][:, ::7], axis=1) + 1e-20
    total = blur_image(np.tensordot(1 / typical, energy, 1), 1)
    total /= np.median(total[paint][::7]) + 1e-20
    return np.asarray(paint / (1 + np.minimum(total / 3, 1e6) ** 2), np.float32)


def fit_residuals(
    regressors: Float32Array, bands: Float32Array, sampled: Mask, weights: Float32Array
) -> Float32Array:
    """Return `bands` (k, h, w) less their weighted least-squares fit on the `sampled` pixels."""
    targets = bands.reshape(len(bands), -1)
    indices = np.flatnonzero(sampled)
    indices = indices[:: len(indices) // _MAX_SAMPLE_COUNT // 2 * 2 + 1]
    samples = regressors[:, indices].astype(np.float64)
    weighted = samples * weights.ravel()[indices]
    gram = weighted @ samples.T + 1e-8 * np.eye(len(regressors))
    coefficients = np.linalg.solve(gram, weighted @ targets[:, indices].T).astype(np.float32)
    return np.asarray((targets - coefficients.T @ regressors).reshape(bands.shape))


def remove_stripes(residuals: Float32Array, weights: Float32Array) -> None:
    """Subtract each column's and each row's weighted mean from `residuals` (k, h, w), in place."""
    for axis in 0, 1:
        # The prior count keeps a line that lies mostly on a gap from being levelled.
        total = weights.sum(axis, keepdims=True) + 0.1 * weights.shape[axis]
        residuals -= (residuals * weights).sum(axis + 1, keepdims=True) / total


def remove_picture(
    amplitude: Float32Array, bands: Float32Array, paint: Mask
) -> tuple[Float32Array, Float32Array]:
    """`bands` (k, h, w) less what `amplitude` (h, w) explains, and each pixel's weight in the fit.

    Only `paint` is fitted, and gaps and repairs get little weight. Stripes that cross the whole
    view are removed too: they are the sensor's rows and columns, or wood grain.
    """
    regressors = build_regressors(amplitude, bands, paint)
    weights = paint.astype(np.float32)
    for _ in range(_ITERATION_COUNT):
        residuals = fit_residuals(regressors, bands, paint, weights)
        weights = _compute_weights(residuals, paint)
    remove_stripes(residuals, weights)
    return residuals, weights


def whiten_residuals(residuals: Float32Array, weights: Float32Array) -> Float32Array:
    """Damp the combinations of `residuals` that vary more than noise of standard deviation 1."""
    noise_gain = 1 / (2 * np.sqrt(np.pi) * _WHITENING_BLUR_PX)
    smooth = _blur_each(residuals, _WHITENING_BLUR_PX).reshape(len(residuals), -1)
    weighted = smooth * (weights / weights.sum()).ravel()
    variances, axes = np.linalg.eigh(np.float64(1 / noise_gain**2) * (weighted @ smooth.T))
    damping = (axes / np.sqrt(np.maximum(variances, 1))) @ axes.T
    return np.tensordot(damping.astype(np.float32), residuals, 1)
