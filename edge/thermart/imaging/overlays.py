"""The layers of the main figure: infrared image, defect map, and hatching of invisible areas."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from thermart.domain.arrays import Mask, UInt8Image
from thermart.domain.methods import PCT
from thermart.imaging.colormaps import (
    apply_colormap,
    choose_map_scale,
    compute_robust_range,
    quantize_values,
)

_HATCHING_SIDE_PX = 900
# One period, in RGBA: a dark and a light line, so that it shows on any paint.
_HATCHING_PERIOD = np.array(
    [(20, 20, 20, 210)] * 2 + [(255, 255, 255, 230)] * 2 + [(255, 255, 255, 70)] * 8, np.uint8
)


def render_infrared(maps: Mapping[str, NDArray[Any]]) -> UInt8Image:
    """The first principal component in grey, or else the contrast map.

    That component resembles the painting, since dark paint warms more.
    """
    plane = maps[PCT.name][0] if PCT.name in maps else maps["contrast"]
    brightness = -plane if np.nansum(plane) > 0 else plane
    return apply_colormap(brightness, "grey", compute_robust_range(brightness))


def render_defect_overlay(defects: NDArray[Any]) -> UInt8Image:
    """The (H, W) map `defects` as RGBA, transparent where its values are low."""
    palette, value_range = choose_map_scale("defects", defects)
    alpha = np.interp(quantize_values(defects, value_range), [20, 130], [0, 255]).astype(np.uint8)
    return np.dstack([apply_colormap(defects, palette, value_range), alpha])


def render_hatching(visible: Mask) -> UInt8Image:
    """Diagonal stripes, as RGBA, where `visible` is false."""
    if visible.all():
        return np.zeros((1, 1, 4), np.uint8)
    longest_side = max(visible.shape)
    size = [max(1, round(side * _HATCHING_SIDE_PX / longest_side)) for side in visible.shape[::-1]]
    mask = cv2.resize((~visible).astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
    line = np.resize(_HATCHING_PERIOD.view(np.uint32)[:, 0], sum(size))
    stripes = np.lib.stride_tricks.sliding_window_view(line, size[0])[: size[1]]
    return np.asarray(stripes * mask, np.uint32).view(np.uint8).reshape(*mask.shape, 4)
