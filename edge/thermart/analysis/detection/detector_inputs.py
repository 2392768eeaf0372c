"""The detector's inputs: images at its working scale, and features of the whole run."""

from dataclasses import dataclass

import numpy as np

from thermart.analysis.detection.picture_model import remove_picture, whiten_residuals
from thermart.analysis.detection.transfer import BAND_COUNT, TransferImages, compute_lags
from thermart.analysis.image_ops import blur_image, estimate_robust_std
from thermart.domain.arrays import Float32Array, Float64Array, Mask
from thermart.domain.support import SUPPORTS

INPUT_VERSION = 2
IMAGE_COUNT = 3 * BAND_COUNT + 2
MAX_IMAGE_VALUE = 127 / 16
"""Images are limited to this, so that training can hold them in 8 bits."""

_STEP_TIMES_S = np.array([1.5, 4, 10, 25, 60, 150])
_STEP_LAGS_S = np.geomspace(0.4, 3000, 12)
# Each optional group of run features is all zero when unknown.
MATERIAL_FEATURES = slice(BAND_COUNT + 2, BAND_COUNT + 3 + len(_STEP_TIMES_S))
PITCH_FEATURES = slice(MATERIAL_FEATURES.stop, MATERIAL_FEATURES.stop + 2)
SUPPORT_FEATURES = slice(PITCH_FEATURES.stop, PITCH_FEATURES.stop + len(SUPPORTS))
RUN_FEATURE_COUNT = SUPPORT_FEATURES.stop

_MAX_SIGNAL_TO_NOISE = 6000
_MIN_RELATIVE_AMPLITUDE = 0.03


@dataclass(frozen=True, kw_only=True)
class DetectorInputs:
    """What the network is given, and the intermediate images that other steps reuse."""

    images: Float32Array  # (IMAGE_COUNT, h, w)
    run_features: Float32Array  # (RUN_FEATURE_COUNT,)
    residuals: Float32Array  # (BAND_COUNT, h, w): the bands less the picture, in units of `noise`
    weights: Float32Array  # (h, w): near 1 on typical paint
    noise: float  # of one working pixel in one frame
    signal_to_noise: float  # the typical paint's amplitude over `noise`


def compute_step_shape(transfer: TransferImages, lamps_on: Mask) -> Float64Array:
    """The paint's mean response to a step of light, as log ratios to that of a uniform solid.

    It tells the supports apart. Times that the run does not determine stay near the uniform solid.
    """
    power = np.append(0.0, lamps_on[:-1])
    uniform = np.sqrt(_STEP_LAGS_S)
    design = compute_lags(transfer.times_s, power, _STEP_LAGS_S) * uniform
    design -= design.mean(0)
    course = transfer.mean_course - transfer.mean_course.mean()
    expected = design.sum(1)
    course *= np.sqrt((expected @ expected) / max(course @ course, 1e-30))
    ridge = 2e-5 * (expected @ expected + 1e-30) * np.eye(len(uniform))
    factors = 1 + np.linalg.solve(design.T @ design + ridge, design.T @ (course - expected))
    steps = -np.expm1(-_STEP_TIMES_S[:, None] / _STEP_LAGS_S) * uniform
    ratios = np.log(np.maximum(steps @ factors / steps.sum(1), 0.05))
    return np.asarray(ratios - ratios.mean())


def _estimate_typical_amplitude(amplitude: Float32Array, paint: Mask) -> float:
    """A median in which each pixel counts by its amplitude, so that gilding hardly counts."""
    values = np.maximum(amplitude[paint][::3], 1e-12)
    return float(np.quantile(values, 0.5, weights=values, method="inverted_cdf"))


def compute_detector_inputs(
    transfer: TransferImages,
    *,
    paint: Mask | None = None,
    lamps_on: Mask | None = None,
    pitch_mm: float | None = None,
    support: str | None = None,
) -> DetectorInputs:
    """Prepare `transfer` for the network. Each keyword may be unknown.

    Parameters
    ----------
    paint : (h, w)
        False on gilding, on the surround and where the data is invalid.
    lamps_on : (T,)
        For a run that starts at rest, whether the lamps are on from each frame's time.
    pitch_mm : float
        The width of one pixel of `transfer`.
    support : str
        One of `SUPPORTS`.
    """
    if paint is None or not paint.any():
        paint = np.ones(transfer.amplitude.shape, bool)
    typical = _estimate_typical_amplitude(transfer.amplitude, paint)
    noise = max(transfer.noise, typical / _MAX_SIGNAL_TO_NOISE)
    amplitude = transfer.amplitude / np.float32(typical)
    residuals, weights = remove_picture(amplitude, transfer.bands / np.float32(noise), paint)

    floored = np.maximum(amplitude, np.float32(max(_MIN_RELATIVE_AMPLITUDE, 3 * noise / typical)))
    detail = amplitude - blur_image(amplitude, 6)
    images = np.concatenate(
        [
            residuals / 2,
            whiten_residuals(residuals, weights) / 2,
            # No trend is removed from these, so a gap under most of the view remains in them.
            transfer.bands * (np.float32(80 / typical) / floored),
            [4 * np.log(floored), detail / (estimate_robust_std(detail[paint][::3]) + 1e-6)],
        ],
        dtype=np.float32,
    )
    np.clip(np.arcsinh(images, out=images), -MAX_IMAGE_VALUE, MAX_IMAGE_VALUE, out=images)

    run_features = np.zeros(RUN_FEATURE_COUNT, np.float32)
    run_features[: BAND_COUNT + 2] = [
        *np.log(transfer.band_strengths / 0.08 + 0.01),
        np.log(typical / noise / 150),
        np.log((transfer.times_s[-1] - transfer.times_s[0]) / 200),
    ]
    if lamps_on is not None and lamps_on[:-1].any():
        run_features[MATERIAL_FEATURES] = [1, *6 * compute_step_shape(transfer, lamps_on)]
    if pitch_mm:
        run_features[PITCH_FEATURES] = [1, 1.5 * np.log(pitch_mm / 2)]
    if support:
        run_features[SUPPORT_FEATURES.start + SUPPORTS.index(support)] = 1
    return DetectorInputs(
        images=images,
        run_features=np.clip(run_features, -4, 4),
        residuals=residuals,
        weights=weights,
        noise=noise,
        signal_to_noise=typical / noise,
    )
