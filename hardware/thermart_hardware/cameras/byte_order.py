"""The byte order of 16-bit images, which some GigE cameras do not state."""

import numpy as np

from thermart_hardware.cameras.averaging import Words

# 8-bit values padded to 16 bits are also smoother when swapped, but then lie outside this range.
_MIN_MEDIAN, _MAX_MEDIAN = 0x0800, 0xF800


def is_byte_swapped(words: Words) -> bool:
    """Return whether the two bytes of each word in a non-constant image are exchanged.

    A range check fails, since swapped temperatures have a median near 327 K. But swapping moves
    the sensor's noise to the high byte, which makes neighbouring pixels differ 256 times as much.
    """
    swapped = words.byteswap()
    is_smoother = _compute_roughness(swapped) < _compute_roughness(words)
    return is_smoother and bool(_MIN_MEDIAN <= np.median(swapped) < _MAX_MEDIAN)


def _compute_roughness(words: Words) -> float:
    values = words.astype(np.int32)
    return sum(float(np.abs(np.diff(values, axis=axis)).mean()) for axis in (0, 1))
