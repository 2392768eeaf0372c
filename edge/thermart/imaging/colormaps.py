"""Perceptually uniform colour maps, and the choice of one for each result map."""

from collections.abc import Container
from functools import cache
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from thermart.domain.arrays import UInt8Image

Palette = Literal["inferno", "viridis", "cividis", "grey", "diverging"]
ValueRange = tuple[float, float]

_OPENCV_COLORMAPS = {
    "inferno": cv2.COLORMAP_INFERNO,
    "viridis": cv2.COLORMAP_VIRIDIS,
    "cividis": cv2.COLORMAP_CIVIDIS,
}
# Blue through near white to red, with equal lightness at equal distances from the centre.
_DIVERGING_STOPS = np.array(
    [(16, 52, 110), (84, 146, 200), (245, 245, 243), (214, 110, 86), (108, 10, 30)]
)
# In standard deviations of the background. It is fixed, so that noise never looks like a gap.
_SLICE_RANGE = (-12.0, 12.0)
_SAMPLE_COUNT = 20_000
# The upper limit of a fitted contrast map, in interquartile ranges above the third quartile.
_CONTRAST_SPAN = 7


@cache
def get_lookup_table(palette: Palette) -> UInt8Image:
    """The palette's (256, 3) RGB colours, low to high."""
    levels = np.arange(256, dtype=np.uint8)[:, None]
    if palette == "grey":
        return levels.repeat(3, axis=1)
    if palette == "diverging":
        positions = np.linspace(0, 255, len(_DIVERGING_STOPS))
        channels = [np.interp(levels, positions, stops) for stops in _DIVERGING_STOPS.T]
        return np.hstack(channels).round().astype(np.uint8)
    return np.ascontiguousarray(
        cv2.applyColorMap(levels, _OPENCV_COLORMAPS[palette])[:, 0, ::-1], np.uint8
    )


def format_css_gradient(palette: Palette) -> str:
    """The palette as a CSS gradient from left to right."""
    stops = ",".join(f"#{bytes(colour).hex()}" for colour in get_lookup_table(palette)[::17])
    return f"linear-gradient(to right,{stops})"


def compute_robust_range(values: NDArray[Any], *, clip_percent: float = 0.2) -> ValueRange:
    """A range that holds nearly all finite values, so that an outlier does not set the scale."""
    flat = np.ravel(values)
    # An odd stride, so that the sample does not fall into a few columns.
    sample = flat[:: (flat.size // _SAMPLE_COUNT) | 1]
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return 0.0, 1.0
    low, high = np.percentile(sample.astype(np.float64), [clip_percent, 100 - clip_percent])
    return float(low), float(high if high > low else low + max(1, abs(low) * 1e-6))


def get_scale_name(name: str, map_names: Container[str]) -> str:
    """The name to pass to `choose_map_scale`: `contrast` shares the scale of any `slices`."""
    return "slices" if name == "contrast" and "slices" in map_names else name


def choose_map_scale(name: str, values: NDArray[Any]) -> tuple[Palette, ValueRange]:
    """The palette and range for one (H, W) plane of the result map `name`.

    The range of `defects` is at least [0, 1]: stretched, a sound panel's noise looks like damage.
    """
    if name == "visible":
        return "grey", (0.0, 1.0)
    if name == "slices":
        return "diverging", _SLICE_RANGE
    if name in {"defects", "findings", "structures"}:
        return "inferno", (0.0, float(np.max(values, initial=1, where=np.isfinite(values))))
    low, high = compute_robust_range(values)
    if name != "contrast":
        return "viridis", (low, high)
    # The strongest finding may saturate, so that the faint ones still show.
    lower, upper = compute_robust_range(values, clip_percent=25)
    return "cividis", (low, min(high, upper + _CONTRAST_SPAN * (upper - lower)))


def quantize_values(values: NDArray[Any], value_range: ValueRange) -> UInt8Image:
    """Map `value_range` linearly to 0-255, with clipping. NaN becomes 0."""
    low, high = value_range
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (np.asarray(values, np.float32) - low) * np.float32(255 / (high - low))
    return np.asarray(np.nan_to_num(scaled, copy=False).clip(0, 255) + 0.5, np.uint8)


def apply_colormap(values: NDArray[Any], palette: Palette, value_range: ValueRange) -> UInt8Image:
    """An (H, W) array as an (H, W, 3) RGB image."""
    return get_lookup_table(palette).take(quantize_values(values, value_range), axis=0)
