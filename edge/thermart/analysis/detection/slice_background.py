"""Selection of the background: the paint whose statistics define the depth slices.

A gap that stays in the background is fitted as a part of the picture and cancelled as clutter. So
the slices' own outliers are excluded from it, iteratively and at a reduced resolution.
"""

import numpy as np
import scipy

from thermart.analysis.detection.matched_filter import (
    MatchedFilterBank,
    blur_within,
    compute_moments,
)
from thermart.analysis.detection.picture_model import fit_residuals, remove_stripes
from thermart.analysis.image_ops import (
    dilate_mask,
    downsample_images,
    find_bounding_boxes,
    label_components,
    resize_image,
)
from thermart.domain.arrays import Float32Array, Float64Array, Mask

_REDUCED_PIXEL_COUNT = 4800
_BLUR_PX = 2.0
_BORDER_PX = 3
_ITERATION_COUNT = 5
_OUTLIER_SCORE = 4.0
# Smooth clutter scores high once it is excluded, so a large area needs a higher mean score.
_LARGE_AREA_FRACTION, _LARGE_AREA_SCORE = 0.03, 9.0
_MIN_RELATIVE_SCORE = 0.15
_FIRST_AREA_TEST_ITERATION = 2
_MAX_GAP_FRACTION = 0.75
_MIN_BACKGROUND_FRACTION = 0.1
_MIN_PAINT_PIXEL_COUNT = 100
_MAX_BAR_SHORTFALL = 0.1


def _split_samples(samples: Float32Array, metric: Float64Array, signals: Float64Array) -> Mask:
    """Cluster `samples` (bands, n) in two along their principal axis relative to `metric`.

    Returns the cluster whose difference from the other is most like one of `signals`.
    """
    axis = scipy.linalg.eigh(np.cov(samples), metric)[1][:, -1]
    scores = axis @ samples
    ordered = np.sort(scores)
    threshold = ordered.mean()
    for _ in range(8):
        index = min(np.searchsorted(ordered, threshold), len(ordered) - 1)
        threshold = (ordered[index // 2] + ordered[(index + len(ordered)) // 2]) / 2
    upper = scores > threshold
    filters = np.linalg.solve(metric, signals)
    difference = samples @ (upper - upper.mean())
    matches = difference @ filters / np.sqrt(np.sum(signals * filters, 0) + 1e-300)
    gap = upper if matches.max() > -matches.min() else ~upper
    return np.asarray(gap if gap.mean() <= _MAX_GAP_FRACTION else ~gap)


def _find_large_gap_candidates(
    amplitude: Float32Array, bands: Float32Array, paint: Mask, signals: Float64Array
) -> list[Mask]:
    """Return areas that may be one large gap, from the bands with no trend removed."""
    level = blur_within(amplitude[None], paint, 1.5)
    relative = blur_within(bands, paint, 1.5) / np.maximum(level, 0.05 * level.max() + 1e-12)
    detail = relative - blur_within(relative, paint, 4)
    _, covariance = compute_moments(detail, paint.astype(np.float32))
    identity = np.eye(len(bands))
    candidates = []
    for metric in identity, covariance + (1e-4 * np.trace(covariance) + 1e-30) * identity:
        gap = np.zeros_like(paint)
        gap[paint] = _split_samples(relative[:, paint], metric, signals)
        candidates.append(dilate_mask(gap, 2))
    return candidates


def _drop_bars(outliers: Mask, paint: Mask, *, is_canvas: bool) -> Mask:
    """Remove the components that cross all of `paint`, as a stretcher bar does.

    Unless `is_canvas`, a component along the border of `paint` stays, since it may be a gap.
    """
    labels, _ = label_components(outliers)
    extents = [np.flatnonzero(paint.any(axis))[[0, -1]] for axis in (1, 0)]
    bars = []
    for label, box in find_bounding_boxes(labels).items():
        sides = [
            (side.start - low, high + 1 - side.stop, high + 1 - low)
            for side, (low, high) in zip(box, extents, strict=True)
        ]
        crosses = any(before + after < _MAX_BAR_SHORTFALL * size for before, after, size in sides)
        if crosses and (is_canvas or any(before and after for before, after, _ in sides)):
            bars.append(label)
    return outliers & ~np.isin(labels, bars)


def _drop_weak_areas(outliers: Mask, scores: Float32Array) -> Mask:
    """Remove the large components that score low, and the faint parts of the other large ones."""
    labels, _ = label_components(outliers)
    areas = np.bincount(labels.ravel())
    kept = outliers.copy()
    for label in np.flatnonzero(areas[1:] >= _LARGE_AREA_FRACTION * labels.size) + 1:
        values = scores[labels == label]
        mean = values.mean()
        kept[labels == label] = (mean > _LARGE_AREA_SCORE) & (values > _MIN_RELATIVE_SCORE * mean)
    return kept


def select_background(
    amplitude: Float32Array,
    bands: Float32Array,
    regressors: Float32Array,
    templates: Float64Array,
    *,
    wide_signals: Float64Array,
    paint: Mask,
    typical: Float32Array,
    support: str | None,
) -> Float32Array:
    """Return weights (h, w): 1 on the background, and 0 on gap-like areas and outside `paint`.

    Parameters
    ----------
    regressors : (n, h * w)
        The picture model's, for `bands` (k, h, w), which are in units of the sensor noise.
    templates : (wavenumbers, k, filters)
        As for `MatchedFilterBank`.
    wide_signals : (k, filters)
        The change in `bands` over an unbounded gap, before the picture is removed.
    typical : (h, w)
        The picture model's robust weights, from which the iteration starts.
    support : str or None
        A stretcher bar resembles a large gap, and must stay in the background to be cancelled.
    """
    step = max(2, round(np.sqrt(paint.size / _REDUCED_PIXEL_COUNT)))
    shape = max(paint.shape[0] // step, 1), max(paint.shape[1] // step, 1)
    inside = resize_image(paint.astype(np.float32), shape) > 0.99
    if inside.sum() < _MIN_PAINT_PIXEL_COUNT:
        return paint.astype(np.float32)
    bands = downsample_images(bands, shape, None)
    regressors = downsample_images(regressors.reshape(-1, *paint.shape), shape, None)
    regressors = regressors.reshape(len(regressors), -1)
    bank = MatchedFilterBank(templates, [(_BLUR_PX * step / 2,) * 2])
    # Only the paint beside gilding determines the fit of the heat that gilding spreads. Once
    # excluded, it would show as a bright rim and never return to the background.
    border = inside & dilate_mask(~inside, _BORDER_PX)

    def exclude_outliers(background: Mask, outliers: Mask, margin_px: int) -> Mask:
        if support in {"canvas", None}:
            outliers = _drop_bars(outliers & inside, inside, is_canvas=support == "canvas")
        remaining = (background & ~dilate_mask(outliers, margin_px)) | border
        is_enough = remaining.sum() >= _MIN_BACKGROUND_FRACTION * inside.sum()
        return remaining if is_enough else background

    background = exclude_outliers(inside, resize_image(typical, shape) < 0.5, 0)
    if support != "canvas":
        amplitude = resize_image(amplitude, shape)
        for candidate in _find_large_gap_candidates(amplitude, bands, inside, wide_signals):
            background = exclude_outliers(background, candidate, 0)
    for iteration in range(_ITERATION_COUNT):
        weights = background.astype(np.float32)
        residuals = fit_residuals(regressors, bands, background, weights)
        remove_stripes(residuals, weights)
        scores = bank.filter_residuals(residuals * inside, weights, step=step).max(0)
        outliers = (scores > _OUTLIER_SCORE) & inside
        if iteration >= _FIRST_AREA_TEST_ITERATION:
            outliers = _drop_weak_areas(outliers, scores)
        background = exclude_outliers(inside, outliers, 1 + (iteration == _ITERATION_COUNT - 1))
    return resize_image(background.astype(np.float32), paint.shape) * paint
