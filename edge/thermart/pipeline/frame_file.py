"""Frames kept in a temporary file, for the methods that need a whole sequence at once."""

import io
import os
from collections.abc import Iterator
from typing import cast

import numpy as np

from thermart.domain.arrays import Float32Array
from thermart.utils.temporary_files import open_temporary_file


class TemporaryFrameFile:
    """A growing (T, H, W) sequence on disk. The file is deleted with this object."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._frame_shape = shape
        self._frame_count = 0
        self._file = cast(io.BufferedRandom, open_temporary_file(self))

    @property
    def shape(self) -> tuple[int, ...]:
        return (self._frame_count, *self._frame_shape)

    def append(self, frame: Float32Array) -> None:
        self._file.seek(0, os.SEEK_END)
        self._file.write(np.ascontiguousarray(frame, np.float32).data)
        self._frame_count += 1

    def __len__(self) -> int:
        return self._frame_count

    def __getitem__(self, index: int | slice, /) -> Float32Array:
        selection = range(self._frame_count)[index]
        indices = [selection] if isinstance(selection, int) else selection
        frames = np.empty((len(indices), *self._frame_shape), np.float32)
        for frame_index, frame in zip(indices, frames, strict=True):
            self._file.seek(frame_index * frame.nbytes)
            self._file.readinto(frame.data)
        return frames[0] if isinstance(selection, int) else frames

    def __iter__(self) -> Iterator[Float32Array]:
        return (self[frame_index] for frame_index in range(self._frame_count))
