"""HDF5 files, including MATLAB 7.3.

The HDF5 library rejects a file that is truncated or whose writer crashed, so it reads through a
patched view, and the file is not modified. The view holds no descriptor and no lock, so other
programs can open the file at the same time.
"""

import io
import math
import struct
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import imagecodecs
import numpy as np

from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import RawSequence, Values, wrap_decoder_errors
from thermart.recordings.readers.arrays import pythermondt
from thermart.recordings.readers.arrays.metadata import Variables
from thermart.recordings.readers.arrays.stored_array import Box, StoredArray, wrap_array
from thermart.recordings.readers.arrays.variables import MAX_DEPTH, MAX_VARIABLES, open_variables
from thermart.recordings.readers.byte_source import FileBytes, unpack_struct

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HEAP_SIGNATURE = b"GCOL\1\0\0\0"
_MAX_HEAP_BYTES = 2**24
_MAX_TEXT_BYTES = 2**22
_MAX_CHUNK_BYTES = 2**29
# By superblock version: the offsets of the address size, the status flags and the base address.
_SUPERBLOCK_OFFSETS = {0: (13, 20, 24), 1: (13, 20, 28), 2: (9, 11, 12), 3: (9, 11, 12)}


def _create_view(file: FileBytes) -> tuple[io.RawIOBase, list[str]]:
    """Return the patched view of `file`, and a note for each kind of corruption that it patches."""
    # In a MATLAB file, a 512-byte user block precedes the superblock.
    start = 0 if file.read_at(0, 8) == _SIGNATURE else 512
    block = bytearray(file.read_at(start, 64))
    is_known_version = (
        len(block) == 64 and block[:8] == _SIGNATURE and block[8] in _SUPERBLOCK_OFFSETS
    )
    if not is_known_version or block[_SUPERBLOCK_OFFSETS[block[8]][0]] != 8:
        return _PatchedFile(file, file.size, b""), []
    _, flags, base = _SUPERBLOCK_OFFSETS[block[8]]
    (declared_size,) = unpack_struct("<Q", block, base + 16)
    notes = []
    if declared_size > file.size:
        notes.append(f"The file is truncated: {declared_size - file.size:,} bytes are missing.")
    if block[8] == 3 and block[flags]:
        notes.append("The file's writer never closed it; its last frames may be missing.")
        block[flags] = 0
        struct.pack_into("<I", block, 44, imagecodecs.h5checksum_lookup3(bytes(block[:44])))
    return _PatchedFile(file, max(declared_size, file.size), file.read_at(0, start) + block), notes


class _PatchedFile(io.RawIOBase):
    """The file with its first bytes replaced by `head`, and padded with zeros to `size`."""

    def __init__(self, file: FileBytes, size: int, head: bytes) -> None:
        self._file, self._size, self._head, self._position = file, size, head, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any, /) -> int:
        size = len(buffer)
        head = self._head[self._position : self._position + size]
        data = head + self._file.read_at(self._position + len(head), size - len(head))
        data = data.ljust(size, b"\0")
        if data.startswith(_HEAP_SIGNATURE):
            length = min(unpack_struct("<8xQ", data)[0], _MAX_HEAP_BYTES)
            _validate_heap(self._file.read_at(self._position, length).ljust(length, b"\0"))
        memoryview(buffer).cast("B")[:] = data
        self._position += size
        return size


def _validate_heap(heap: bytes) -> None:
    """Reject a global heap with an entry of size 0, on which the library loops forever."""
    offset = 16
    while offset + 16 <= len(heap):
        index, size = unpack_struct("<H6xQ", heap, offset)
        # Entry 0 is the free space, whose size includes its header.
        entry_size = 16 + size + -size % 8 if index else size
        if not 0 < entry_size < 2**62:
            raise OSError(f"the global heap entry at offset {offset} has size {entry_size}")
        offset += entry_size


def open_hdf5(path: Path, options: ReadOptions) -> RawSequence:
    data = FileBytes(path)
    is_matlab = data.read_at(0, 6) == b"MATLAB" or path.suffix.lower() == ".mat"
    with wrap_decoder_errors("HDF5 structure"):
        view, notes = _create_view(data)
        file = h5py.File(view, "r")
        walker = _Hdf5Walker(is_matlab=is_matlab, file_size=data.size, is_corrupt=bool(notes))
        walker.visit_node(file, "", 0)
    if pythermondt.FRAMES in walker.variables and options.variable in (
        None,
        "Tdata",
        pythermondt.FRAMES,
        f"/{pythermondt.FRAMES}",
    ):
        source = pythermondt.open_pythermondt(walker.variables, options)
    else:
        source = open_variables("MATLAB 7.3" if is_matlab else "HDF5", walker.variables, options)
    source.notes += notes
    return source


class _Hdf5Walker:
    """Collects a file's arrays and strings in `variables`. External links are not followed."""

    def __init__(self, *, is_matlab: bool, file_size: int, is_corrupt: bool) -> None:
        self.variables: Variables = {}
        self._is_matlab, self._file_size = is_matlab, file_size
        # If a note already reports corruption, unreadable nodes are skipped.
        self._ignored_errors = (KeyError, OSError, RuntimeError) if is_corrupt else ()
        self._visit_count = 0

    def visit_node(self, node: Any, name: str, depth: int) -> None:
        self._visit_count += 1
        if depth > MAX_DEPTH or self._visit_count > MAX_VARIABLES:
            raise ThermartError(
                f"{name[:60]} is beyond the limits of {MAX_DEPTH} levels and {MAX_VARIABLES:,}"
                " variables"
            )
        if isinstance(node, h5py.Dataset):
            self._add_dataset(node, name, depth)
        elif isinstance(node, h5py.Group):
            prefix = name and name + ("." if self._is_matlab else "/")
            for key in node:
                if key.startswith("#") or not isinstance(
                    node.get(key, getlink=True), h5py.HardLink
                ):
                    continue
                with suppress(*self._ignored_errors):
                    self.visit_node(node[key], prefix + key, depth + 1)
        if not self._is_matlab:
            with suppress(*self._ignored_errors):
                self._add_attributes(node, name)

    def _add_attributes(self, node: Any, name: str) -> None:
        for key in node.attrs:
            if node.attrs.get_id(key).dtype.kind in "biufSO":
                self._add_value(f"{name}@{key}", node.attrs[key])

    def _add_value(self, name: str, value: Any) -> None:
        values = np.asarray(value)
        if values.dtype.kind in "biuf":
            self.variables[name] = wrap_array(values)
        elif values.size == 1 and isinstance(text := values.item(), str | bytes):
            self.variables[name] = text if isinstance(text, str) else text.decode(errors="replace")

    def _add_dataset(self, dataset: Any, name: str, depth: int) -> None:
        if not dataset.size or dataset.external or dataset.is_virtual:
            return
        if h5py.check_dtype(ref=dataset.dtype) is h5py.Reference:
            if self._is_matlab and dataset.size <= MAX_VARIABLES:
                for index, reference in enumerate(dataset[...].ravel(), 1):
                    self.visit_node(dataset.file[reference], f"{name}{{{index}}}", depth + 1)
        elif dataset.dtype.kind in "SO":
            if dataset.size == 1 and dataset.dtype.itemsize <= _MAX_TEXT_BYTES:
                self._add_value(name, dataset[()])
        elif self._is_matlab and dataset.attrs.get("MATLAB_class") in (b"char", "char"):
            if dataset.nbytes <= _MAX_TEXT_BYTES:
                self.variables[name] = (
                    dataset[...].astype("<u2").tobytes().decode("utf-16-le", "replace")
                )
        elif dataset.dtype.kind in "biuf" and "MATLAB_empty" not in dataset.attrs:

            def read_box(box: Box) -> Values:
                if math.prod(dataset.chunks or ()) * dataset.dtype.itemsize > _MAX_CHUNK_BYTES:
                    raise ThermartError(
                        f"dataset {name} has chunks of shape {dataset.chunks}, beyond the limit of"
                        f" {_MAX_CHUNK_BYTES >> 20} MiB"
                    )
                with wrap_decoder_errors(f"dataset {name}"):
                    return np.asarray(dataset[box])

            self.variables[name] = StoredArray(
                layout=dataset.shape,
                dtype=dataset.dtype,
                read_box=read_box,
                fortran=self._is_matlab,
                chunks=dataset.chunks,
                available_length=self._get_available_length(dataset),
            )

    def _get_available_length(self, dataset: Any) -> int | None:
        """Return the stored length of axis 0, or None if complete. HDF5 reads the rest as 0."""
        length, *rest = dataset.shape or (1,)
        if dataset.chunks is None:
            stored = dataset.id.get_storage_size()
            if (offset := dataset.id.get_offset()) is not None:
                stored = min(stored, max(0, self._file_size - offset))
            complete_length = stored // (math.prod(rest) * dataset.dtype.itemsize)
        else:
            chunk_counts: Counter[int] = Counter()

            def count_chunk(chunk: Any) -> None:
                chunk_counts[chunk.chunk_offset[0]] += (
                    chunk.byte_offset + chunk.size <= self._file_size
                )

            with suppress(*self._ignored_errors):
                dataset.id.chunk_iter(count_chunk)
            chunks_per_slice = math.prod(
                -(-n // step) for n, step in zip(rest, dataset.chunks[1:], strict=True)
            )
            complete_length = 0
            while chunk_counts[complete_length] >= chunks_per_slice:
                complete_length += dataset.chunks[0]
        return None if complete_length >= length else int(complete_length)
