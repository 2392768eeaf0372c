"""MATLAB files, with time as the last axis, by MATLAB's convention."""

import math
import struct
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from thermart.domain.sequence import Sequence
from thermart.recordings.lazy_frames import iter_blocks
from thermart.recordings.writers import collect_metadata

# A variable of version 5, which Octave and SciPy read too, stays under 2 GiB.
MAX_VERSION_5_BYTES = 2**31 - 1024
_CLASSES = {"float64": "double", "float32": "single", "bool": "logical"}


def write_sequence(sequence: Sequence, path: Path) -> list[str]:
    metadata = {**collect_metadata(sequence), "axes": "HWT"}
    if 4 * math.prod(sequence.frames.shape) <= MAX_VERSION_5_BYTES:
        _write_version_5(sequence, metadata, path)
        return []
    _write_version_73(sequence, metadata, path)
    return ["Frames of 2 GiB or more need MATLAB's version 7.3, so that was written."]


def _write_version_5(sequence: Sequence, metadata: dict[str, Any], path: Path) -> None:
    frame_count, height, width = sequence.frames.shape
    size = 4 * frame_count * height * width
    padding = bytes(-size % 8)
    # Each part is a type, a length and its data: class single, dimensions, name, values.
    head = struct.pack("<4I", 6, 8, 7, 0) + struct.pack("<5I4x", 5, 12, height, width, frame_count)
    head += struct.pack("<2I8s", 1, 6, b"frames") + struct.pack("<2I", 7, size)
    scipy.io.savemat(str(path), metadata, appendmat=False)
    with path.open("ab") as file:
        # SciPy needs the entire array in memory, so the frames are appended here.
        file.write(struct.pack("<2I", 14, len(head) + size + len(padding)) + head)
        for block in iter_blocks(sequence.frames):
            file.write(np.ascontiguousarray(block.swapaxes(1, 2), "<f4").data)
        file.write(padding)


def _write_version_73(sequence: Sequence, metadata: dict[str, Any], path: Path) -> None:
    frame_count, height, width = sequence.frames.shape
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in metadata.items():
            if isinstance(value, str):
                values, kind = np.frombuffer(value.encode("utf-16-le"), "<u2"), "char"
            else:
                values = np.asarray(value)
                kind = _CLASSES.get(values.dtype.name, values.dtype.name)
            stored = np.atleast_2d(values.astype("u1") if kind == "logical" else values).T
            attributes = file.create_dataset(name, data=stored).attrs
            attributes["MATLAB_class"] = np.bytes_(kind)
            if kind in ("char", "logical"):
                attributes["MATLAB_int_decode"] = np.int32(stored.itemsize)
        frames = file.create_dataset("frames", (frame_count, width, height), "<f4")
        frames.attrs["MATLAB_class"] = np.bytes_("single")
        for index, frame in enumerate(sequence.frames):
            frames[index] = frame.T
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\0\2IM")
