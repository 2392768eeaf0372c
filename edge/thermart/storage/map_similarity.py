"""Comparing the maps of two analyses, for results of 0.2.0 that do not identify their source."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from thermart.domain.methods import PCT
from thermart.storage.result_data import ResultData

# On simulated panels, the contrast maps of different paintings correlated by at most 0.16.
MIN_SCENE_CORRELATION = 0.4

_MIN_COMPONENT_COUNT = 4
_MIN_PIXEL_COUNT = 64
_MIN_LEADING_CORRELATION = 0.9
# The sixth of eight canonical correlations was above 0.7 for one simulated recording, even with
# another region, and below 0.1 for two recordings of one panel.
_MIN_WEAK_CORRELATION = 0.5


def have_same_data(first: ResultData, second: ResultData) -> bool:
    """Whether two results whose sources have the same dimensions come from one recording.

    The weak principal components are sensor noise, which two recordings do not share.
    """
    source, other_source = first.summary.input, second.summary.input
    if source.frames != other_source.frames:
        # Another axis was read as time, so the maps are unrelated.
        return source.name == other_source.name
    maps = first.maps
    if source.height != other_source.height:
        maps = {name: values.swapaxes(-1, -2) for name, values in maps.items()}
    components, others = maps.get(PCT.name, ()), second.maps.get(PCT.name, ())
    if min(len(components), len(others)) >= _MIN_COMPONENT_COUNT:
        return _span_same_subspace(np.asarray(components), np.asarray(others))
    # A fitted `contrast` and one of depth slices need not correlate, so `defects` counts too.
    correlation = max(
        compute_correlation(maps[name], second.maps[name]) for name in ("contrast", "defects")
    )
    return source.name == other_source.name and correlation > MIN_SCENE_CORRELATION


def compute_correlation(first: NDArray[Any], second: NDArray[Any]) -> float:
    """The absolute correlation of two images of one view, where both were analysed."""
    size = np.minimum(first.shape, second.shape)[::-1].tolist()
    images = [
        cv2.resize(np.nan_to_num(image.astype(np.float32)), size, interpolation=cv2.INTER_AREA)
        for image in (first, second)
    ]
    # Outside a region, an image is constant.
    window = np.ones((3, 3), np.uint8)
    varying = [cv2.morphologyEx(image, cv2.MORPH_GRADIENT, window) > 0 for image in images]
    shared = cv2.erode((varying[0] & varying[1]).astype(np.uint8), window) > 0
    if shared.sum() < _MIN_PIXEL_COUNT:
        return 0.0
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.nan_to_num(abs(np.corrcoef(images[0][shared], images[1][shared])[0, 1])))


def _span_same_subspace(first: NDArray[Any], second: NDArray[Any]) -> bool:
    shared = first.any(axis=0) & second.any(axis=0)
    if shared.sum() < _MIN_PIXEL_COUNT:
        return False
    columns = (np.nan_to_num(maps[:, shared].T) for maps in (first, second))
    basis, other_basis = (np.linalg.qr(values - values.mean(axis=0)).Q for values in columns)
    cosines = basis.T @ other_basis
    correlations = np.linalg.svdvals(cosines)
    return bool(
        np.linalg.norm(cosines[0]) > _MIN_LEADING_CORRELATION
        and correlations[len(correlations) * 3 // 4 - 1] > _MIN_WEAK_CORRELATION
    )
