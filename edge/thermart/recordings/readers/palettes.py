"""Identifying a false-colour palette, and converting its colours back to levels."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from thermart.errors import ThermartError
from thermart.recordings.options import PALETTE_NAMES
from thermart.recordings.raw_sequence import Values

# Distances are Euclidean, in 8-bit RGB. Compression moves few colours further than this.
_MAX_DISTANCE = 56
_MAX_MEAN_DISTANCE = 30
# Palettes whose mean distances differ by less than this fit equally well.
_DISTANCE_MARGIN = 3
_MIN_CORRELATION = 0.9
_MAX_GREY_CHROMA = 24
_MIN_PEAK_LEVEL = 160
# A larger range of one channel within 3 × 3 pixels is an edge, where codecs mix colours.
_MAX_SMOOTH_RANGE = 96
_HINT = f"export grey levels, or name the palette with --palette ({', '.join(PALETTE_NAMES)})"
_KERNEL = np.ones((3, 3), np.uint8)
_RAMP = np.arange(256, dtype=np.uint8)


class _Palette(NamedTuple):
    """(256, 3) RGB `colours`, cold to warm, and whether brightness rises along them."""

    colours: Values
    is_monotonic: bool


def _get_opencv_colours(code: int) -> Values:
    return cv2.applyColorMap(_RAMP, code).reshape(-1, 3)[:, ::-1]


def _interpolate_colours(hex_colours: str) -> Values:
    stops = np.frombuffer(bytes.fromhex(hex_colours), np.uint8).reshape(-1, 3)
    positions = np.linspace(0, 255, len(stops))
    return np.stack([np.interp(_RAMP, positions, channel) for channel in stops.T], axis=1)


# In order of preference among those that fit equally well and agree on the order of the colours.
_PALETTES = {
    "grey": _Palette(_interpolate_colours("000000 ffffff"), True),
    "jet": _Palette(_get_opencv_colours(cv2.COLORMAP_JET), False),
    "turbo": _Palette(_get_opencv_colours(cv2.COLORMAP_TURBO), False),
    "rainbow": _Palette(_interpolate_colours("0000ff 00ffff 00ff00 ffff00 ff0000 ff00ff"), False),
    "iron": _Palette(
        _interpolate_colours(
            "000000 0d0075 4e0096 8f009c bb0c92 d63268 e85818 f38200 fcae00 fed616 fff070 ffffff"
        ),
        True,
    ),
    "hot": _Palette(_get_opencv_colours(cv2.COLORMAP_HOT), True),
    "inferno": _Palette(_get_opencv_colours(cv2.COLORMAP_INFERNO), True),
    "magma": _Palette(_get_opencv_colours(cv2.COLORMAP_MAGMA), True),
    "plasma": _Palette(_get_opencv_colours(cv2.COLORMAP_PLASMA), True),
    "viridis": _Palette(_get_opencv_colours(cv2.COLORMAP_VIRIDIS), True),
    "cividis": _Palette(_get_opencv_colours(cv2.COLORMAP_CIVIDIS), True),
    "parula": _Palette(_get_opencv_colours(cv2.COLORMAP_PARULA), True),
    "bone": _Palette(_get_opencv_colours(cv2.COLORMAP_BONE), True),
    "pink": _Palette(_get_opencv_colours(cv2.COLORMAP_PINK), True),
    "ocean": _Palette(_get_opencv_colours(cv2.COLORMAP_OCEAN), True),
    "deepgreen": _Palette(_get_opencv_colours(cv2.COLORMAP_DEEPGREEN), True),
    "summer": _Palette(_get_opencv_colours(cv2.COLORMAP_SUMMER), True),
    "winter": _Palette(_get_opencv_colours(cv2.COLORMAP_WINTER), True),
    "afmhot": _Palette(_interpolate_colours("000000 800000 ff8000 ffff80 ffffff"), True),
    "gnuplot2": _Palette(
        _interpolate_colours("000000 000080 0000ff 6400ff c829d6 ff6996 ffa956 ffe916 ffffff"), True
    ),
    "reversed-rainbow": _Palette(
        _interpolate_colours("ff0000 ffff00 00ff00 00ffff 0000ff ff00ff"), False
    ),
    "OpenCV rainbow": _Palette(_get_opencv_colours(cv2.COLORMAP_RAINBOW), False),
}
# These run from red to blue. They are listed only so that they are not mistaken for `rainbow`.
_NEVER_INFERRED = ("reversed-rainbow", "OpenCV rainbow")
# The centres of the 32 × 32 × 32 bins in which colours are counted.
_BIN_COLOURS = np.indices((32, 32, 32)).reshape(3, -1).T * 8 + 3.5
_IS_CHROMATIC = np.ptp(_BIN_COLOURS, axis=1) > _MAX_GREY_CHROMA
# Violet lies between the two ends of the rainbow palette, so it shows a cyclic one such as HSV.
_IS_VIOLET = np.linalg.norm(_BIN_COLOURS - (128, 0, 255), axis=1) < _MAX_DISTANCE


class PaletteDetector:
    """Finds the palette that explains all frames of a video.

    Every frame counts, because the end of an unknown palette may show only in one small hot spot.
    """

    def __init__(self) -> None:
        self._histogram = np.zeros(len(_BIN_COLOURS), np.int64)
        # Bit i is set once a smooth coloured area has been seen that palette i lacks.
        self._excluded_bits = 0

    def add_frame(self, rgb: Values) -> None:
        bins = _compute_bins(rgb)
        self._histogram += np.bincount(bins.ravel(), minlength=len(self._histogram))
        bits = (_get_mismatch_bits() & ~np.uint32(self._excluded_bits)).take(bins)
        # Text, cross-hairs and ringing are thin; keep what fills 3 × 3 pixels.
        bits = bits[:-2] & bits[1:-1] & bits[2:]
        bits = bits[:, :-2] & bits[:, 1:-1] & bits[:, 2:]
        if bits.any():
            ranges = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, _KERNEL)[1:-1, 1:-1]
            is_smooth = ranges[bits != 0].max(axis=1) <= _MAX_SMOOTH_RANGE
            self._excluded_bits |= int(np.bitwise_or.reduce(bits[bits != 0][is_smooth]))

    def identify_palette(self) -> str:
        """Return the palette's name. Raise ThermartError if none fits, or two that disagree do."""
        # Black, white and grey are also borders and text, so only colours rank the palettes.
        weights = self._histogram * _IS_CHROMATIC
        mean_distances = {}
        for index, name in enumerate(_PALETTES):
            if self._excluded_bits >> index & 1 or (
                name == "rainbow" and weights[_IS_VIOLET].any()
            ):
                continue
            distances = _match_bins(name)[0]
            if np.average(distances <= _MAX_DISTANCE, weights=self._histogram) < 0.5:
                continue
            if name == "grey" and weights.sum() < 0.5 * self._histogram.sum():
                return name
            mean_distance = np.average(np.minimum(distances, _MAX_DISTANCE), weights=weights)
            if mean_distance <= _MAX_MEAN_DISTANCE:
                mean_distances[name] = mean_distance
        max_distance = min(mean_distances.values(), default=0) + _DISTANCE_MARGIN
        names = [name for name, value in mean_distances.items() if value <= max_distance]
        if not names or names[0] in _NEVER_INFERRED:
            raise ThermartError(f"the colours fit no known palette; {_HINT}")
        for other_name in names[1:]:
            if _is_conflicting(names[0], other_name, weights):
                raise ThermartError(
                    f"the colours fit both the {names[0]} and the {other_name} palette,"
                    f" which order them differently; {_HINT}"
                )
        return names[0]


def _is_conflicting(name: str, other_name: str, weights: Values) -> bool:
    """Whether `other_name` explains the same bins as `name`, but in another order."""
    (distances, levels), (other_distances, other_levels) = map(_match_bins, (name, other_name))
    exclusive_count, other_exclusive_count = (
        weights[(near < _MAX_DISTANCE / 4) & (far > _MAX_DISTANCE)].sum()
        for near, far in ((distances, other_distances), (other_distances, distances))
    )
    if exclusive_count > 4 * (other_exclusive_count + 1):
        return False
    covariance = np.cov(levels, other_levels, aweights=weights, ddof=0)
    return bool(covariance[0, 1] < _MIN_CORRELATION * np.sqrt(covariance.diagonal().prod()))


def create_level_converter(
    name: str, *, is_inferred: bool
) -> tuple[Callable[[Values], Values], str]:
    """Return a function from RGB frames in palette `name` to levels, and its note."""
    if name == "brightness" or _PALETTES[name].is_monotonic:
        note = f"Its colours were read as brightness, which rises along the {name} palette."
        return _compute_brightness, "" if name in ("grey", "brightness") else note
    colours = np.indices((64, 64, 64)).reshape(3, -1).T * 4 + 1.5
    distances, levels = KDTree(_PALETTES[name].colours).query(colours)
    level_table = np.asarray(levels, np.float32)
    mismatch_table = np.asarray(distances > _MAX_DISTANCE, np.uint8)

    def convert(rgb: Values) -> Values:
        bins = _compute_bins(rgb, bit_count=6)
        frame: Values = level_table.take(bins)
        # Borders, logos and out-of-range areas are no levels of the palette.
        mismatch = mismatch_table.take(bins)
        if mismatch.any():
            if is_inferred and _has_mismatch_at_peak(frame, mismatch):
                raise ThermartError(
                    f"the colours fit no known palette: the warmest spot has colours beyond"
                    f" the end of {name}; {_HINT}"
                )
            is_smooth = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, _KERNEL).max(axis=2) <= 32
            frame[cv2.dilate(cv2.erode(mismatch, _KERNEL) & is_smooth, _KERNEL) > 0] = np.nan
        return frame

    return convert, f"Its colours were read as positions in the {name} palette."


def _has_mismatch_at_peak(levels: Values, mismatch: Values) -> bool:
    """Whether a patch that the palette lacks is enclosed by the frame's highest levels."""
    is_valid = mismatch == 0
    if not is_valid.any():
        return False
    is_peak = levels >= max(_MIN_PEAK_LEVEL, np.quantile(levels[is_valid][::7], 0.95))
    label_count, labels = cv2.connectedComponents(cv2.dilate(mismatch, _KERNEL))
    patch_sizes, rim_sizes, peak_rim_sizes = (
        np.bincount(labels[mask].astype(np.intp), minlength=label_count)[1:]
        for mask in (~is_valid, is_valid, is_valid & is_peak)
    )
    return bool(((patch_sizes >= 4) & (peak_rim_sizes > 0.75 * rim_sizes)).any())


def _compute_brightness(rgb: Values) -> Values:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def _compute_bins(rgb: Values, bit_count: int = 5) -> Values:
    red, green, blue = (channel.astype(np.int32) for channel in cv2.split(rgb >> (8 - bit_count)))
    bins: Values = (red << bit_count | green) << bit_count | blue
    return bins


@cache
def _match_bins(name: str) -> tuple[Values, Values]:
    """Return each bin's distance to palette `name`, and the nearest level."""
    step = 4
    distances = cdist(_BIN_COLOURS, _PALETTES[name].colours[step // 2 :: step])
    return distances.min(axis=1), distances.argmin(axis=1) * step


@cache
def _get_mismatch_bits() -> Values:
    """For each bin, bit i is set if it is a colour that palette i lacks."""
    bits = np.zeros(len(_BIN_COLOURS), np.uint32)
    for index, name in enumerate(_PALETTES):
        bits[_IS_CHROMATIC & (_match_bins(name)[0] > _MAX_DISTANCE)] |= 1 << index
    return bits
