"""NumPy's .npy and .npz. Nothing is ever unpickled."""

import io
import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from numpy.lib import format as npy_format

from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import RawSequence, describe_corrupt_part, wrap_decoder_errors
from thermart.recordings.readers.arrays.metadata import METADATA_NAMES, Variables
from thermart.recordings.readers.arrays.stored_array import StoredArray, open_contiguous_array
from thermart.recordings.readers.arrays.variables import MAX_VARIABLES, open_variables
from thermart.recordings.readers.byte_source import (
    Buffer,
    ByteSource,
    FileBytes,
    InflatedBytes,
    read_exactly,
    unpack_struct,
)

_MAX_HEADER_BYTES = 10_000
_MAX_TEXT_BYTES = 2**22


class _PickledArrayError(ThermartError):
    """An array of Python objects."""


class _Member(NamedTuple):
    name: str
    header_offset: int
    method: int
    compressed_size: int
    size: int | None
    crc32: int | None


def open_npy(path: Path, options: ReadOptions) -> RawSequence:
    file = FileBytes(path)
    value = _read_variable(file, file.size, "the array")
    return open_variables("NumPy array", {} if value is None else {"array": value}, options)


def open_npz(path: Path, options: ReadOptions) -> RawSequence:
    file = FileBytes(path)
    is_complete = zipfile.is_zipfile(path)
    variables: Variables = {}
    errors: dict[str, ThermartError] = {}
    for member in _list_members(path) if is_complete else _recover_members(file):
        if not member.name.endswith(".npy"):
            continue
        name = member.name.removesuffix(".npy")
        try:
            value = _read_variable(*_open_member(file, member), f"array {name}")
        except _PickledArrayError:
            # Other object arrays, such as free-form notes, are skipped.
            if name in ("frames", "unit", "times", "lamps"):
                raise
            continue
        except ThermartError as error:
            if is_complete and name in METADATA_NAMES:
                errors[name] = error
                continue
            if is_complete or not variables:
                raise
            break
        if value is not None:
            variables[name] = value
    source = open_variables("NumPy archive", variables, options, default_order="thw")
    source.notes += [describe_corrupt_part(*item) for item in errors.items()]
    if not is_complete:
        source.notes.append(f"The archive is truncated: anything after {name} is missing.")
    return source


def _read_variable(data: ByteSource, end: int, label: str) -> StoredArray | str | None:
    header = io.BytesIO(data.read_at(0, _MAX_HEADER_BYTES))
    with wrap_decoder_errors("NumPy header"), warnings.catch_warnings(action="ignore"):
        is_version_1 = npy_format.read_magic(header) == (1, 0)
        parse = (
            npy_format.read_array_header_1_0 if is_version_1 else npy_format.read_array_header_2_0
        )
        shape, fortran, dtype = parse(header)
    if dtype.hasobject:
        raise _PickledArrayError(
            f"{label} holds Python objects, which are never unpickled;"
            " save a plain array of numbers"
        )
    if min(shape, default=0) < 0:
        raise ThermartError(f"{label} has a negative length in its shape {shape}")
    layout = shape[::-1] if fortran else shape
    array = open_contiguous_array(data, header.tell(), layout, dtype, fortran=fortran, end=end)
    if dtype.kind in "US" and math.prod(shape) == 1 and 0 < dtype.itemsize <= _MAX_TEXT_BYTES:
        encoding = {"<": "utf-32-le", ">": "utf-32-be"}.get(dtype.str[0], "utf-8")
        return array.read_all().tobytes().decode(encoding, "replace").rstrip("\0")
    return array if dtype.kind in "biuf" else None


def _list_members(path: Path) -> list[_Member]:
    with wrap_decoder_errors("archive"), zipfile.ZipFile(path) as archive:
        return [
            _Member(
                entry.filename,
                entry.header_offset,
                entry.compress_type,
                entry.compress_size,
                entry.file_size,
                entry.CRC,
            )
            for entry in archive.infolist()[:MAX_VARIABLES]
        ]


def _recover_members(file: FileBytes) -> Iterator[_Member]:
    """Yield members by their local headers, for an archive that lacks its central directory."""
    offset = 0
    for _ in range(MAX_VARIABLES):
        header = file.read_at(offset, 1024)
        if len(header) < 30 or not header.startswith(b"PK\3\4"):
            return
        method, compressed_size, name_size, extra_size = unpack_struct("<8xH8xI4xHH", header)
        if compressed_size == 0xFFFFFFFF and len(header) >= 50 + name_size:
            (compressed_size,) = unpack_struct("<Q", header, 30 + name_size + 12)
        # The size is written after the data, so 0 marks the member at which the writer stopped.
        compressed_size = compressed_size or file.size
        name = header[30 : 30 + name_size].decode(errors="replace")
        yield _Member(name, offset, method, compressed_size, None, None)
        offset += 30 + name_size + extra_size + compressed_size


def _open_member(file: FileBytes, member: _Member) -> tuple[ByteSource, int]:
    name_size, extra_size = unpack_struct("<HH", read_exactly(file, member.header_offset, 30), 26)
    start = member.header_offset + 30 + name_size + extra_size
    if member.method == zipfile.ZIP_STORED:
        size = min(member.compressed_size, file.size - start)
        return _ChecksummedMember(file, start, size, member.crc32), size
    if member.method != zipfile.ZIP_DEFLATED:
        raise ThermartError(
            f"{member.name} has ZIP compression method {member.method}; expected stored (0) or"
            " deflate (8)"
        )
    stream = InflatedBytes(file, start, member.compressed_size, is_raw=True)
    # Deflate's maximum compression ratio is 1032.
    size = (
        stream.measure_length()
        if member.size is None
        else min(member.size, 1032 * member.compressed_size)
    )
    return _ChecksummedMember(stream, 0, size, member.crc32), size


class _ChecksummedMember:
    """An archive member whose CRC-32 is verified once all its bytes have been read in order."""

    def __init__(self, data: ByteSource, start: int, size: int, crc32: int | None) -> None:
        self._data, self._start, self._size, self._expected_crc32 = data, start, size, crc32
        self._checked_size = self._crc32 = 0

    def read_at(self, offset: int, size: int) -> Buffer:
        content = self._data.read_at(self._start + offset, max(0, min(size, self._size - offset)))
        if offset <= self._checked_size < offset + len(content):
            self._crc32 = zlib.crc32(
                memoryview(content)[self._checked_size - offset :], self._crc32
            )
            self._checked_size = offset + len(content)
        if self._checked_size == self._size and self._expected_crc32 not in (None, self._crc32):
            raise ThermartError(
                f"corrupt array: expected checksum {self._expected_crc32:08x}, got"
                f" {self._crc32:08x}"
            )
        return content
