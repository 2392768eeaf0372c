"""Random access to the bytes of a file, a buffer or a forward-only stream."""

import os
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import IO, Any, Protocol

from thermart.errors import ThermartError
from thermart.utils.temporary_files import open_temporary_file

Buffer = bytes | bytearray | memoryview

_READ_AHEAD_BYTES = 4096
_CHUNK_BYTES = 2**20
_MAX_REWIND_BYTES = 32 * 2**20


class ByteSource(Protocol):
    def read_at(self, offset: int, size: int) -> Buffer:
        """Return `size` bytes, or fewer where the data ends."""


def read_exactly(data: ByteSource, offset: int, size: int) -> Buffer:
    content = data.read_at(offset, size)
    if len(content) != size:
        raise ThermartError(
            f"truncated or corrupt file: expected {size} bytes at offset {offset}, got"
            f" {len(content)}"
        )
    return content


def unpack_struct(layout: str, data: Buffer, offset: int = 0) -> tuple[Any, ...]:
    """As `struct.unpack_from`, but an out-of-range `offset` raises `ThermartError`."""
    if not 0 <= offset <= len(data) - struct.calcsize(layout):
        raise ThermartError(
            f"truncated or corrupt file: expected a field of {struct.calcsize(layout)} bytes at"
            f" offset {offset} of a header, which has {len(data)} bytes"
        )
    return struct.unpack_from(layout, data, offset)


def read_c_string(data: Buffer, offset: int, size: int) -> str:
    """Return the null-terminated Latin-1 string in the `size` bytes at `offset`."""
    return bytes(data[offset : offset + size]).partition(b"\0")[0].decode("latin-1").strip()


class FileBytes:
    """A file that is reopened for each read, so a directory of any size needs one descriptor."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self._read_ahead = (0, b"")

    def read_at(self, offset: int, size: int) -> bytes:
        if not 0 <= offset < self.size or size <= 0:
            return b""
        size = min(size, self.size - offset)
        if size > _READ_AHEAD_BYTES:
            return self._read_file(offset, size)
        # Headers are parsed in many small reads that lie close together.
        start, page = self._read_ahead
        if not start <= offset <= start + len(page) - size:
            self._read_ahead = start, page = offset, self._read_file(offset, _READ_AHEAD_BYTES)
        return page[offset - start : offset - start + size]

    def _read_file(self, offset: int, size: int) -> bytes:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            return os.pread(descriptor, size, offset)
        finally:
            os.close(descriptor)

    @cached_property
    def open_stream(self) -> Callable[[int, int, bool], StreamBytes]:
        """Opens a compressed stream. A file may have thousands, so only two are cached."""
        path = self.path
        return lru_cache(2)(
            lambda *arguments: StreamBytes(partial(_inflate_stream, path, *arguments))
        )


class MemoryBytes:
    """A `ByteSource` over an in-memory buffer."""

    def __init__(self, data: Buffer) -> None:
        self._data = memoryview(data)
        self.size = len(data)

    def read_at(self, offset: int, size: int) -> Buffer:
        return self._data[offset : offset + size]


class StreamBytes:
    """Random access to an iterator of chunks, such as a decompressor's output.

    One forward pass needs no storage. The first backward seek after `_MAX_REWIND_BYTES` restarts
    the stream and spools it to a temporary file, so that no access pattern takes quadratic time.
    """

    def __init__(self, create_iterator: Callable[[], Iterator[bytes]]) -> None:
        self._create_iterator = create_iterator
        self._spool: IO[bytes] | None = None
        self._rewind_stream()

    def read_at(self, offset: int, size: int) -> Buffer:
        if self._spool is None and offset < self._end - len(self._chunk):
            if self._end > _MAX_REWIND_BYTES:
                self._spool = open_temporary_file(self)
            self._rewind_stream()
        try:
            return self._read_range(offset, offset + size)
        except BaseException:
            # A generator that has raised is exhausted, which would be mistaken for the end of the
            # data.
            self._rewind_stream()
            raise

    def _read_range(self, begin: int, end: int) -> Buffer:
        if self._spool is not None:
            while self._end < end and self._read_next_chunk():
                pass
            self._spool.seek(begin)
            return self._spool.read(max(0, min(end, self._end) - begin))
        content = bytearray()
        while True:
            first = self._end - len(self._chunk)
            content += memoryview(self._chunk)[max(0, begin - first) : max(0, end - first)]
            if self._end >= end or not self._read_next_chunk():
                return content

    def _rewind_stream(self) -> None:
        self._chunks, self._chunk, self._end = self._create_iterator(), b"", 0

    def _read_next_chunk(self) -> bool:
        if (chunk := next(self._chunks, None)) is None:
            return False
        if self._spool is not None:
            self._spool.seek(self._end)
            self._spool.write(chunk)
        self._chunk, self._end = chunk, self._end + len(chunk)
        return True


class InflatedBytes:
    """The content of a zlib stream in a file, or with `is_raw` of a raw deflate stream."""

    def __init__(self, file: FileBytes, offset: int, size: int, *, is_raw: bool = False) -> None:
        self._file = file
        self._stream = (offset, size, is_raw)

    def read_at(self, offset: int, size: int) -> Buffer:
        return self._file.open_stream(*self._stream).read_at(offset, size)

    def measure_length(self) -> int:
        """Return the content's length in bytes, by decompressing all of it."""
        return sum(map(len, _inflate_stream(self._file.path, *self._stream)))


def _inflate_stream(path: Path, offset: int, size: int, is_raw: bool) -> Iterator[bytes]:
    file = FileBytes(path)
    inflater = zlib.decompressobj(-zlib.MAX_WBITS if is_raw else zlib.MAX_WBITS)
    end = min(offset + size, file.size)
    while not inflater.eof:
        compressed = inflater.unconsumed_tail
        if not compressed:
            compressed = file.read_at(offset, min(_CHUNK_BYTES // 4, end - offset))
            offset += len(compressed)
        try:
            chunk = inflater.decompress(compressed, _CHUNK_BYTES)
        except zlib.error as error:
            raise ThermartError(
                f"the compressed data before offset {offset} is corrupt ({error})"
            ) from error
        if not chunk and not compressed:
            return
        yield chunk
