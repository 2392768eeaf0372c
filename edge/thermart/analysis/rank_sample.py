"""A signature of a sequence's content that does not depend on how its file is read.

The signature is the rank order of a small grid of values. Times do not enter it, and units,
scales and radiometric formulas are increasing functions, which keep the order. Sensor noise gives
any other recording a different order, even one of the same painting. The grid has the same size
along each axis, so another order of axes only transposes it.
"""

import base64
from collections.abc import Sequence
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from thermart.domain.arrays import Float32Array

SETTINGS_KEY = "rank_sample"

_GRID_SHAPE = (8, 8, 8)
# Rounding and per-frame radiometric parameters swap a few neighbours; noise swaps at least half.
_MAX_INVERTED_FRACTION = 0.1


class RankSampler:
    """Collects the sample from a (T, H, W) sequence, frame by frame."""

    def __init__(self, shape: Sequence[int]) -> None:
        self._frame_indices, self._rows, self._columns = (
            ((np.arange(count) + 0.5) * length / count).astype(int)
            for count, length in zip(_GRID_SHAPE, shape, strict=True)
        )
        self._values = np.zeros(_GRID_SHAPE, np.float32)

    def push(self, index: int, frame: Float32Array) -> None:
        if (selected := self._frame_indices == index).any():
            self._values[selected] = frame[np.ix_(self._rows, self._columns)]

    def encode(self) -> str:
        """Return the dense ranks as little-endian uint16, in Base64."""
        _, ranks = np.unique(self._values, return_inverse=True)
        return base64.b64encode(ranks.astype("<u2").tobytes()).decode()


def find_axis_order(first: str, second: str) -> tuple[int, ...] | None:
    """Return the transposition that gives the encoded sample `first` the order of `second`."""
    try:
        ranks, other_ranks = (
            np.frombuffer(base64.b64decode(text), "<u2").reshape(_GRID_SHAPE)
            for text in (first, second)
        )
    except ValueError:
        return None
    for axes in permutations(range(3)):
        if _have_same_order(ranks.transpose(axes).ravel(), other_ranks.ravel()):
            return axes
    return None


def _have_same_order(first: NDArray[np.uint16], second: NDArray[np.uint16]) -> bool:
    min_rank, max_rank = sorted((int(first.max()), int(second.max())))
    if 2 * min_rank <= max_rank:
        return False
    order = np.lexsort((second, first))
    inverted_count = np.count_nonzero(np.diff(second[order].astype(int)) < 0)
    return bool(inverted_count <= _MAX_INVERTED_FRACTION * min_rank)
