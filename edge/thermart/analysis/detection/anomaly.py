"""Model-free detection: how much each pixel of an image stack differs from the rest."""

import cv2
import numpy as np

from thermart.analysis.detection import quality
from thermart.analysis.detection.background_removal import remove_background
from thermart.analysis.detection.findings import DetectionOutput, find_candidates
from thermart.analysis.detection.limits import describe_model_free_limits
from thermart.analysis.detection.specimen import find_background
from thermart.analysis.detection.time_bins import TimeBins
from thermart.analysis.detection.visibility import (
    InvisibilityCause,
    MasksByCause,
    assign_causes,
    merge_masks,
)
from thermart.analysis.image_ops import (
    blur_image,
    dilate_mask,
    downsample_images,
    find_bounding_boxes,
    open_mask,
    resize_image,
    sigmoid,
)
from thermart.domain.arrays import Float32Array, Mask

_SCALES_PX = (1, 2, 4)
_BACKGROUND_SCALES = 5
_INLIER_FRACTION = 0.75
_PEAK_WINDOW_PX = 21
# A peak this many times the median distance is a defect with probability 0.5.
_EVEN_ODDS_HEIGHT = 2.6


def _estimate_background(
    images: Float32Array, weights: Float32Array, sigma_px: float
) -> Float32Array:
    """Return a wide weighted blur of `images`, computed at low resolution."""
    step = max(1, int(sigma_px / 2))
    coarse_shape = tuple(max(size // step, 4) for size in weights.shape)
    weight_sum = blur_image(resize_image(weights, coarse_shape), sigma_px / step) + np.float32(0.02)
    blurred = (
        blur_image(resize_image(image * weights, coarse_shape), sigma_px / step) / weight_sum
        for image in images
    )
    return np.stack([resize_image(image, weights.shape) for image in blurred])


def _compute_local_maximum(distance: Float32Array, radius_px: int) -> Float32Array:
    return np.asarray(cv2.dilate(distance, np.ones((2 * radius_px + 1,) * 2, np.uint8)), np.float32)


def _weight_below(values: Float32Array, limit: float) -> Float32Array:
    """Return weights that fall from 1 to 0 as `values` pass `limit`."""
    return np.asarray(1 / (1 + np.clip(values / (limit + 1e-12), 0, 1e3) ** 6), np.float32)


def _decorrelate_images(images: Float32Array) -> Float32Array:
    """Return combinations of equal variance, so that float32 resolves the faintest of them."""
    flat = images.reshape(len(images), -1).astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(flat @ flat.T)
    scaled = eigenvectors / np.sqrt(np.maximum(eigenvalues, 1e-13 * eigenvalues[-1]) + 1e-30)
    return np.asarray(scaled.T @ flat, np.float32).reshape(images.shape)


def _compute_distance(images: Float32Array, weights: Float32Array, usable: Mask) -> Float32Array:
    """Return the squared Mahalanobis distance from the local background, summed over scales."""
    total, finer_covariance = np.zeros_like(weights), np.zeros((len(images), len(images)))
    for scale in _SCALES_PX:
        smoothed, inlier_weights = np.stack([blur_image(image, scale) for image in images]), weights
        for _ in range(3):
            residuals = smoothed - _estimate_background(
                smoothed, inlier_weights, scale * _BACKGROUND_SCALES
            )
            residuals = residuals.reshape(len(images), -1)
            # A coarse scale has few samples, so the finer one regularizes it.
            covariance = (
                residuals * (inlier_weights / inlier_weights.sum()).ravel() @ residuals.T
                + finer_covariance / 8
            )
            inverse = np.linalg.pinv(covariance, rtol=1e-7, hermitian=True).astype(np.float32)
            distance = np.sum(residuals * (inverse @ residuals), 0).reshape(weights.shape)
            distance /= np.median(distance[usable]) + 1e-12
            # A fixed fraction is excluded, or a large, faint defect would bias the statistics.
            local_maximum = _compute_local_maximum(distance, scale)
            inlier_weights = _weight_below(
                local_maximum, float(np.quantile(local_maximum[usable], _INLIER_FRACTION))
            ) * np.maximum(usable, np.float32(0.01))
        total += distance
        finer_covariance = covariance
    return np.asarray(np.maximum(total, 0) / (np.median(total[usable]) + 1e-12), np.float32)


def compute_anomaly_map(images: Float32Array, weights: Float32Array, usable: Mask) -> Float32Array:
    """Return a score from 0 to 1. `weights` are low at pixels already known to be outliers.

    Only the `usable` pixels set the scale, since the others are inpainted and have no noise.
    """
    usable = usable if usable.any() else ~usable
    distance = _compute_distance(_decorrelate_images(images), weights, usable)
    # The estimate at the border has fewer samples.
    distance *= cv2.GaussianBlur(usable.astype(np.float32), (0, 0), 4, None, 4, cv2.BORDER_CONSTANT)
    # A detailed picture leaves larger residuals, so the threshold there is higher.
    local_distance = _estimate_background(
        np.minimum(distance, 6)[None], _weight_below(_compute_local_maximum(distance, 3), 12), 10
    )[0]
    height = np.sqrt(distance / np.maximum(local_distance / 1.2, 1))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_PEAK_WINDOW_PX, _PEAK_WINDOW_PX))
    peak = blur_image(np.asarray(cv2.dilate(height, disc), np.float32), 2) + 1e-3
    # Heat blurs a defect's edge, so its outline lies a little above half of its height.
    inside = sigmoid(10 * (height / peak - 0.58))
    return np.asarray(inside / (1 + (_EVEN_ODDS_HEIGHT / peak) ** 4), np.float32)


CONFIDENCE_WEIGHTS = (-0.47, 1.0, 0.0, 0.0)
"""Logistic weights on `Candidates.evidence`, from `benchmarks/model_free.py`."""

_EARLY_FRACTION = 0.1
_MIN_CHANGE_K = 0.2
_MIN_CHANGE_TO_NOISE = 1.5
_DIM_FRACTION = 0.3
_WARM_QUANTILE = 0.97
_REFERENCE_PIXEL_COUNT = 240 * 320
_MIN_BIN_COUNT = 4
_TONE_BLUR_PX = 12
_MIN_SIDE_PX = 40  # on fewer pixels, noise alone gives findings
_MIN_WORKING_DIAMETER_PX = 3
_CALIBRATION_TEXT = (
    "Confidence is calibrated on simulated plates and paintings, and has not been checked on a "
    "real painting. Depth is not estimated."
)


def _estimate_surface(bins: TimeBins, baseline_end_s: float) -> Float32Array:
    """Return a mean of the first heated frames, less that of the baseline if there is one."""
    is_heated = np.array(bins.times_s) > min(baseline_end_s, bins.times_s[-2])
    weights = is_heated * np.exp(
        np.cumsum(is_heated, dtype=float) / -(_EARLY_FRACTION * is_heated.sum() + 1)
    )
    weights /= weights.sum()
    if is_heated.all():
        return np.asarray(bins.combine_frames(weights) + bins.first_frame)
    return bins.combine_frames(weights - ~is_heated / np.count_nonzero(~is_heated))


def _compute_mean_covariance(bins: TimeBins) -> Float32Array:
    """Return each pixel's unnormalized covariance with the mean curve."""
    return blur_image(bins.combine_frames(np.array(bins.levels) - np.mean(bins.levels)), 1)


def _estimate_change(bins: TimeBins) -> float:
    """Return the range of the view's mean, or a fraction of a locally heated area's, if more."""
    local_change = np.quantile(np.ptp(bins.resize_bins((12, 16)), axis=0), _WARM_QUANTILE)
    return float(max(np.ptp(bins.levels), _DIM_FRACTION * local_change))


def _find_weak_areas(response: Float32Array, specimen: Mask) -> MasksByCause:
    """Return where `response` is weak: dim inside an outline, and unheated if it fades out."""
    median, high = np.quantile(response[specimen], [0.5, _WARM_QUANTILE])
    weak = open_mask(response < _DIM_FRACTION * max(median, _DIM_FRACTION * high), 1) & specimen
    step = max(1, round(min(weak.shape) / 120))
    beside = response[dilate_mask(weak, 3 * step) & ~dilate_mask(weak, step) & specimen]
    has_outline = (
        beside.size and np.median(beside) > np.quantile(response[specimen & ~weak], 0.75) / 2
    )
    return {
        InvisibilityCause.DIM if has_outline else InvisibilityCause.UNHEATED: dilate_mask(weak, 3)
    }


def _compute_likelihood(
    images: Float32Array, is_usable: Mask, factor: int, *, is_linear: bool
) -> Float32Array:
    """Return the anomaly map of `images[1:]` beside the picture `images[0]`, binned by `factor`."""
    shape = tuple(max(size // factor, 8) for size in is_usable.shape)
    small = downsample_images(images, shape, ~is_usable)
    # The frames' zero is arbitrary, so no part of the picture may count as dim.
    amplitude = small[0] - small[0].min() + np.ptp(small[0])
    amplitude /= np.median(amplitude) or 1
    # A palette's tone curve is not linear, which makes the view's coldest and warmest ends unlike
    # the rest. The blur keeps these terms from fitting a defect.
    lighting = blur_image(amplitude, _TONE_BLUR_PX) - 1
    tone_terms = [] if is_linear else [lighting**2, lighting**3]
    residuals, weights = remove_background(amplitude, small[1:], tone_terms)
    usable_weights = np.maximum(resize_image(is_usable.astype(np.float32), shape), 0.01)
    anomaly_map = compute_anomaly_map(residuals, weights * usable_weights, usable_weights > 0.5)
    return np.asarray(resize_image(anomaly_map, is_usable.shape) * is_usable, np.float32)


def is_auto_scaled(bins: TimeBins) -> bool:
    """Detect auto-scaling, which clamps the warmest pixels; on a fixed scale they vary most."""
    mean, covariance = blur_image(bins.compute_mean_frame(), 1), _compute_mean_covariance(bins)
    warmest = mean >= np.quantile(mean, 0.995)
    if np.median(covariance[warmest]) < 0.7 * np.median(covariance):
        return True
    # The warmest area can also move, as from a specimen to its background, in a constant range.
    shape = tuple(min(size, 64) for size in bins.shape)
    frames = bins.resize_bins(shape) + resize_image(bins.first_frame, shape)
    lows, highs = frames.min((1, 2)), frames.max((1, 2))
    return bool(lows.min() >= 0 and highs.max() <= 255 and (highs - lows).min() > 0.7 * 255)


def detect_anomalies(
    bins: TimeBins,
    invisible_masks: MasksByCause,
    *,
    baseline_end_s: float | None,
    unit: str,
    pitch_mm: float | None,
) -> DetectionOutput:
    """Find defects without a model.

    Frames up to `baseline_end_s` are unheated. It is None if the frame means show no trend.
    """
    images = np.concatenate([bins.compute_components(), bins.compute_mean_frame()[None]])
    full_mask, surround, notes = np.ones(bins.shape, bool), np.zeros(bins.shape, bool), []
    change = _estimate_change(bins)
    is_static = not images[0].std() > _MIN_CHANGE_TO_NOISE * images[-2].std()
    if len(bins.counts) < _MIN_BIN_COUNT or min(bins.shape) < _MIN_SIDE_PX:
        invisible_masks = {InvisibilityCause.TOO_SMALL: full_mask}
    elif change < _MIN_CHANGE_K if unit == "kelvin" else baseline_end_s is None and is_static:
        invisible_masks = {InvisibilityCause.UNHEATED: full_mask}
        notes = [quality.make_low_heat_note(f"{change:.2f} K" if unit == "kelvin" else "nothing")]
    else:
        response = None if baseline_end_s is None else _compute_mean_covariance(bins)
        surround = find_background(images[[-1, 0, 1]], response)
        if response is not None:
            invisible_masks = invisible_masks | _find_weak_areas(response, ~surround)
    invisible_masks = assign_causes(invisible_masks, surround)
    is_usable = ~(merge_masks(invisible_masks) | surround)

    likelihood, limits = np.zeros(bins.shape, np.float32), quality.NO_DETECTION_LIMITS
    if is_usable.any():
        factor = 2 * max(1, round(np.sqrt(is_usable.size / _REFERENCE_PIXEL_COUNT) / 1.5))
        box = np.s_[..., *find_bounding_boxes((~surround).astype(np.int32))[1]]
        if baseline_end_s is None:
            # Auto-scaled frames have the same contrast, so their mean is the least noisy picture.
            stack = np.roll(images, 1, axis=0)
        else:
            stack = np.concatenate([_estimate_surface(bins, baseline_end_s)[None], images])
        likelihood[box] = _compute_likelihood(
            stack[box], is_usable[box], factor, is_linear=baseline_end_s is not None
        )
        limits = describe_model_free_limits(_MIN_WORKING_DIAMETER_PX * factor, pitch_mm)
    candidates = find_candidates(likelihood)
    return DetectionOutput(
        likelihood=likelihood,
        candidates=candidates,
        confidence=candidates.compute_confidence(CONFIDENCE_WEIGHTS),
        min_confidence=0.5,
        depths_mm=None,
        invisible_masks=invisible_masks,
        surround=surround if surround.any() else None,
        images=images,
        limits=limits,
        calibration=_CALIBRATION_TEXT,
        notes=notes,
    )
