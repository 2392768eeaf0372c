"""Frames that are read from disk on demand."""

import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from thermart.domain.arrays import Float32Array
from thermart.domain.sequence import Frames

RESIDENT_BYTES = 256 * 2**20
BLOCK_BYTES = 16 * 2**20


def get_frames_per_block(shape: tuple[int, ...]) -> int:
    return max(1, BLOCK_BYTES // (4 * shape[1] * shape[2]))


def iter_blocks(frames: Frames) -> Iterator[Float32Array]:
    """Yield all frames in order, as (n, H, W) arrays of a few megabytes."""
    step = get_frames_per_block(frames.shape)
    for start in range(0, len(frames), step):
        yield frames[start : start + step]


class LazyFrames:
    """A read-only (T, H, W) float32 array whose frames are fetched on demand.

    It takes NumPy's indices, and `np.asarray` reads all of it. Nothing is memory-mapped, so a pass
    over a file of any size keeps one block resident.

    Parameters
    ----------
    shape : (T, H, W)
    read_frames : callable
        `read_frames(start, stop)` returns those frames, at most one block, as a new array.
    """

    dtype = np.dtype(np.float32)
    ndim = 3

    def __init__(
        self, shape: tuple[int, int, int], read_frames: Callable[[int, int], Float32Array]
    ) -> None:
        self.shape = shape
        self._read_frames = read_frames

    def __repr__(self) -> str:
        return f"LazyFrames(shape={self.shape})"

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Float32Array]:
        for block in iter_blocks(self):
            # Copy, so that a frame retained by the caller does not keep its block in memory.
            yield from (frame.copy() for frame in block)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("LazyFrames cannot be converted to an array with copy=False")
        return np.asarray(self[:], dtype)

    def __getitem__(self, index: Any, /) -> Float32Array:
        time_index, *pixel_index = index if isinstance(index, tuple) and index else (index,)
        if time_index is Ellipsis:
            time_index, pixel_index = (
                (slice(None), [..., *pixel_index])
                if len(pixel_index) < 3
                else (pixel_index[0], pixel_index[1:])
            )
        if isinstance(time_index, slice):
            requested = range(len(self))[time_index]
            if (
                requested.step == 1
                and not pixel_index
                and 0 < len(requested) <= get_frames_per_block(self.shape)
            ):
                return self._read_frames(requested.start, requested.stop)
            indices = np.array(requested, int)
        elif np.ndim(time_index) == 0:
            frame_index = range(len(self))[operator.index(time_index)]
            frame: Float32Array = self._read_frames(frame_index, frame_index + 1)[(0, *pixel_index)]
            return frame
        elif np.ndim(time_index) == 1 and all(np.ndim(part) == 0 for part in pixel_index):
            indices = np.arange(len(self))[time_index]
        else:
            raise IndexError(
                f"unsupported index {index!r}; index the frames first, then the pixels"
            )
        return self._gather_frames(indices, (slice(None), *pixel_index))

    def _gather_frames(
        self, indices: np.ndarray[Any, Any], pixels: tuple[Any, ...]
    ) -> Float32Array:
        frame_shape = np.empty((0, *self.shape[1:]), np.float32)[pixels].shape[1:]
        output = np.empty((len(indices), *frame_shape), np.float32)
        step = get_frames_per_block(self.shape)
        edges = [0, *(np.flatnonzero(np.diff(indices) != 1) + 1).tolist(), len(indices)]
        for begin, end in itertools.pairwise(edges):
            for position in range(begin, end, step):
                start, frame_count = int(indices[position]), min(step, end - position)
                output[position : position + frame_count] = self._read_frames(
                    start, start + frame_count
                )[pixels]
        return output
