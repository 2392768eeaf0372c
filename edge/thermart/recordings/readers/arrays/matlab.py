"""MATLAB files up to version 7; version 7.3 is HDF5.

`scipy.io.loadmat` is not used because it loads every array into memory and rejects truncated files.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import RawSequence, describe_truncation
from thermart.recordings.readers.arrays.metadata import Variables
from thermart.recordings.readers.arrays.stored_array import open_contiguous_array, wrap_array
from thermart.recordings.readers.arrays.variables import MAX_DEPTH, MAX_VARIABLES, open_variables
from thermart.recordings.readers.byte_source import (
    ByteSource,
    FileBytes,
    InflatedBytes,
    read_c_string,
    read_exactly,
    unpack_struct,
)

_MATRIX, _COMPRESSED = 14, 15
_CELL, _STRUCT, _CHAR = 1, 2, 4
_NUMERIC = range(6, 16)
_COMPLEX = 0x800
_DTYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_V4_DTYPES = ("f8", "f4", "i4", "i2", "u2", "u1")
_MAX_EAGER_BYTES = 2**20


class _Element(NamedTuple):
    kind: int
    start: int
    size: int
    next_offset: int


class _TruncatedError(Exception):
    """The file ends within the variable that is being parsed."""


def open_mat(path: Path, options: ReadOptions) -> RawSequence:
    file = FileBytes(path)
    header = file.read_at(0, 128)
    order = {b"\0\1IM": "<", b"\1\0MI": ">"}.get(header[124:])
    if order is None:
        return open_variables("MATLAB", _read_version_4_variables(file), options)
    walker, offset, is_complete = _MatWalker(order), 128, True
    try:
        while offset < file.size:
            walker.data, walker.end = file, file.size
            element = walker.read_element(offset)
            offset = element.start + element.size
            is_complete = offset <= file.size
            if element.kind == _COMPRESSED:
                walker.data = stream = InflatedBytes(file, element.start, element.size)
                # Deflate's maximum compression ratio is 1032.
                walker.end = 1032 * element.size if is_complete else stream.measure_length()
                element = walker.read_element(0)
            walker.visit_matrix(element, None, 0)
    except _TruncatedError:
        is_complete = False
    if not is_complete and not walker.variables:
        describe_truncation(0)
    source = open_variables("MATLAB", walker.variables, options)
    if not is_complete and not source.is_truncated:
        source.notes += describe_truncation(source.shape[0])
    return source


class _MatWalker:
    """Collects the arrays of nested cells and structs. It reads only forwards, and skips pixels."""

    data: ByteSource
    end: int

    def __init__(self, order: str) -> None:
        self.variables: Variables = {}
        self._order = order
        self._element_count = 0

    def read_element(self, offset: int) -> _Element:
        self._element_count += 1
        if self._element_count > 5 * MAX_VARIABLES:
            raise ThermartError(f"the file is beyond the limit of {MAX_VARIABLES:,} variables")
        (word,) = unpack_struct(f"{self._order}I", self._read_bytes(offset, 4))
        # Up to four bytes of data share the eight bytes of their tag.
        if word >> 16:
            return _Element(word & 0xFFFF, offset + 4, min(4, word >> 16), offset + 8)
        (size,) = unpack_struct(f"{self._order}I", self._read_bytes(offset + 4, 4))
        return _Element(word, offset + 8, size, offset + 8 + size + -size % 8)

    def visit_matrix(self, element: _Element, name: str | None, depth: int) -> None:
        if element.kind != _MATRIX or element.size == 0:
            return
        if depth > MAX_DEPTH:
            raise ThermartError(f"{name} is beyond the limit of {MAX_DEPTH} nesting levels")
        flags, offset = self._read_header_element(element.start)
        (word,) = unpack_struct(f"{self._order}I", flags)
        kind = word & 0xFF
        if kind not in (_CELL, _STRUCT, _CHAR, *_NUMERIC) or word & _COMPLEX:
            return
        sizes, offset = self._read_header_element(offset)
        shape = unpack_struct(f"{self._order}{min(32, len(sizes) // 4)}I", sizes)
        label, offset = self._read_header_element(offset)
        name = read_c_string(label, 0, 255) if name is None else name
        element_count = math.prod(shape)
        if kind == _CELL:
            members = (f"{name}{{{index + 1}}}" for index in range(element_count))
        elif kind == _STRUCT:
            fields, offset = self._read_field_names(offset)
            members = (
                f"{name}({index + 1}).{field}" if element_count > 1 else f"{name}.{field}"
                for index in range(element_count if fields else 0)
                for field in fields
            )
        else:
            # The unnamed variable holds the internal data of MATLAB objects.
            if name and element_count:
                self._add_values(self.read_element(offset), name, shape, is_text=kind == _CHAR)
            return
        for member in members:
            if offset >= element.next_offset:
                raise ThermartError(
                    f"corrupt file: expected member {member} at offset {offset}, but {name} ends"
                    f" at offset {element.next_offset}"
                )
            child = self.read_element(offset)
            self.visit_matrix(child, member, depth + 1)
            offset = child.next_offset

    def _read_field_names(self, offset: int) -> tuple[list[str], int]:
        width_data, offset = self._read_header_element(offset)
        names, offset = self._read_header_element(offset)
        width = max(1, unpack_struct(f"{self._order}I", width_data)[0])
        return [read_c_string(names, start, width) for start in range(0, len(names), width)], offset

    def _add_values(
        self, element: _Element, name: str, shape: tuple[int, ...], *, is_text: bool
    ) -> None:
        if is_text:
            if element.size <= _MAX_EAGER_BYTES:
                utf16_encoding = "utf-16-le" if self._order == "<" else "utf-16-be"
                stored = self._read_bytes(element.start, element.size)
                self.variables[name] = stored.decode(
                    utf16_encoding if element.kind in (4, 17) else "utf-8", "replace"
                )
            return
        dtype = np.dtype(self._order + _DTYPES.get(element.kind, "V0"))
        if element.kind not in _DTYPES or element.size != math.prod(shape) * dtype.itemsize:
            raise ThermartError(
                f"corrupt file: {name} has shape {shape}, but {element.size} bytes of data type"
                f" {element.kind}"
            )
        array = open_contiguous_array(
            self.data, element.start, shape[::-1], dtype, fortran=True, end=self.end
        )
        # Vectors are read now, because seeking back to them would decompress the stream again.
        is_vector = array.size == max(shape, default=1) and element.size <= _MAX_EAGER_BYTES
        self.variables[name] = (
            wrap_array(array.read_all()) if is_vector and array.available_length is None else array
        )

    def _read_header_element(self, offset: int) -> tuple[bytes, int]:
        element = self.read_element(offset)
        if element.size > _MAX_EAGER_BYTES:
            raise ThermartError(
                f"corrupt file: expected a header element of at most {_MAX_EAGER_BYTES} bytes at"
                f" offset {offset}, got {element.size}"
            )
        return self._read_bytes(element.start, element.size), element.next_offset

    def _read_bytes(self, offset: int, size: int) -> bytes:
        if offset + size > self.end:
            raise _TruncatedError
        return bytes(read_exactly(self.data, offset, size))


def _read_version_4_variables(file: FileBytes) -> Variables:
    """Version 4 has no signature, and holds plain matrices only."""
    variables: Variables = {}
    offset = 0
    for _ in range(MAX_VARIABLES):
        if len(header := file.read_at(offset, 20)) < 20:
            break
        order = "<" if unpack_struct("<I", header)[0] < 1000 else ">"
        code, row_count, column_count, imaginary, name_size = unpack_struct(f"{order}5I", header)
        precision, content = divmod(code % 1000, 10)
        if code > 1052 or precision > 5 or content > 2 or imaginary > 1 or not 0 < name_size < 256:
            raise ThermartError(
                f"invalid matrix header at offset {offset}; the file is corrupt, or is not a"
                " MATLAB file"
            )
        dtype = np.dtype(order + _V4_DTYPES[precision])
        name = read_c_string(file.read_at(offset + 20, name_size), 0, name_size)
        offset += 20 + name_size
        if content == 0 and not imaginary:
            variables[name] = open_contiguous_array(
                file, offset, (column_count, row_count), dtype, fortran=True, end=file.size
            )
        offset += row_count * column_count * dtype.itemsize * (1 + imaginary)
    return variables
