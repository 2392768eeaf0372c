"""Lazily read arrays, and frame access to them in any axis order."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from thermart.recordings.lazy_frames import get_frames_per_block
from thermart.recordings.raw_sequence import Values
from thermart.recordings.readers.byte_source import ByteSource, read_exactly
from thermart.utils.temporary_files import open_temporary_file

TILE_BYTES = 32 * 2**20
IN_MEMORY_BYTES = 128 * 2**20

Box = tuple[slice, ...]


@dataclass(frozen=True, kw_only=True)
class StoredArray:
    """A numeric array in a file, read on demand.

    Attributes
    ----------
    layout : tuple of int
        The shape in storage order, slowest axis first.
    read_box : callable
        Reads one slice per axis of `layout`. Without `chunks`, the box must be contiguous.
    fortran : bool
        Whether the array is column-major, as in MATLAB, so that `shape` is `layout` reversed.
    available_length : int or None
        The stored length of the slowest axis if the file is truncated, and otherwise None.
    """

    layout: tuple[int, ...]
    dtype: np.dtype[Any]
    read_box: Callable[[Box], Values]
    fortran: bool = False
    chunks: tuple[int, ...] | None = None
    available_length: int | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout[::-1] if self.fortran else self.layout

    @property
    def size(self) -> int:
        return math.prod(self.layout)

    def read_all(self) -> Values:
        values = self.read_box(tuple(slice(0, length) for length in self.layout))
        return values.T if self.fortran else values

    def squeeze_axes(self, ndim: int) -> StoredArray:
        """Drop axes of length 1, such as a channel axis, but keep at least `ndim` axes."""
        singleton_axes = [axis for axis, length in enumerate(self.layout) if length == 1]
        dropped_axes = singleton_axes[::-1][: max(0, len(self.layout) - ndim)]
        kept_axes = [axis for axis in range(len(self.layout)) if axis not in dropped_axes]

        def read_box(box: Box) -> Values:
            parts = dict(zip(kept_axes, box, strict=True))
            full = tuple(parts.get(axis, slice(0, 1)) for axis in range(len(self.layout)))
            return self.read_box(full).squeeze(tuple(dropped_axes))

        return replace(
            self,
            layout=tuple(self.layout[axis] for axis in kept_axes),
            chunks=self.chunks and tuple(self.chunks[axis] for axis in kept_axes),
            read_box=read_box,
        )

    def iter_tiles(self) -> Iterator[Box]:
        """Yield boxes of about `TILE_BYTES` that cover the array, in storage order."""
        tile = list(self.chunks or (1,) * len(self.layout))
        for axis in reversed(range(len(tile))):
            multiple = TILE_BYTES // (math.prod(tile) * self.dtype.itemsize)
            tile[axis] = min(self.layout[axis], tile[axis] * max(1, multiple))
            if tile[axis] < self.layout[axis]:
                break
        return itertools.product(
            *(
                [slice(start, min(start + step, length)) for start in range(0, length, step)]
                for length, step in zip(self.layout, tile, strict=True)
            )
        )


def open_contiguous_array(
    data: ByteSource,
    offset: int,
    layout: tuple[int, ...],
    dtype: np.dtype[Any],
    *,
    end: int,
    fortran: bool = False,
) -> StoredArray:
    """Return the array that is stored contiguously from `offset`. `data` ends at offset `end`."""
    strides = [math.prod(layout[axis + 1 :]) * dtype.itemsize for axis in range(len(layout))]

    def read_box(box: Box) -> Values:
        start = offset + sum(part.start * stride for part, stride in zip(box, strides, strict=True))
        shape = tuple(part.stop - part.start for part in box)
        size = math.prod(shape) * dtype.itemsize
        return np.frombuffer(read_exactly(data, start, size), dtype).reshape(shape)

    available_length = None
    if layout and strides[0] and end - offset < layout[0] * strides[0]:
        available_length = max(0, end - offset) // strides[0]
    return StoredArray(
        layout=layout,
        dtype=dtype,
        read_box=read_box,
        fortran=fortran,
        available_length=available_length,
    )


def wrap_array(values: Values) -> StoredArray:
    return StoredArray(layout=values.shape, dtype=values.dtype, read_box=values.__getitem__)


def create_frame_reader(array: StoredArray, order: str) -> Callable[[int, int], Values]:
    """Return `RawSequence.read_frames` for a 3-D `array`, whose `layout` has axes `order`."""
    axes = [order.index(name) for name in "thw"]
    time_axis = axes[0]
    shape = tuple(array.layout[axis] for axis in axes)
    if array.chunks[time_axis] <= get_frames_per_block(shape) if array.chunks else time_axis == 0:

        def read_frames(start: int, stop: int) -> Values:
            box = [slice(0, length) for length in array.layout]
            box[time_axis] = slice(start, stop)
            return array.read_box(tuple(box)).transpose(axes)

        return read_frames
    if array.size * array.dtype.itemsize <= IN_MEMORY_BYTES:
        get_frames = cache(lambda: replace(array, fortran=False).read_all().transpose(axes))
        return lambda start, stop: get_frames()[start:stop]
    get_transposed_copy = cache(lambda: _TransposedCopy(array, axes))
    return lambda start, stop: get_transposed_copy().read_frames(start, stop)


class _TransposedCopy:
    """A temporary copy, time first within each tile, of an array with non-contiguous frames.

    Without it, each block of frames would require a read of the entire array.
    """

    def __init__(self, array: StoredArray, axes: list[int]) -> None:
        self._file = open_temporary_file(self)
        self._dtype = array.dtype
        self._frame_shape = tuple(array.layout[axis] for axis in axes[1:])
        self._tiles: list[tuple[int, Box]] = []
        for box in array.iter_tiles():
            self._tiles.append((self._file.tell(), tuple(box[axis] for axis in axes)))
            tile = array.read_box(box).transpose(axes)
            self._file.write(np.ascontiguousarray(tile, array.dtype).data)

    def read_frames(self, start: int, stop: int) -> Values:
        output = np.empty((stop - start, *self._frame_shape), self._dtype)
        for offset, (times, rows, columns) in self._tiles:
            first, last = max(start, times.start), min(stop, times.stop)
            if first < last:
                part = output[first - start : last - start, rows, columns]
                self._file.seek(offset + (first - times.start) * part[0].nbytes)
                part[:] = np.frombuffer(self._file.read(part.nbytes), output.dtype).reshape(
                    part.shape
                )
        return output
