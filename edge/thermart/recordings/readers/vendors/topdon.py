"""Raw frames of the Topdon TC001 and compatible cameras."""

import struct
from pathlib import Path

import numpy as np

from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import (
    RawSequence,
    Values,
    create_block_reader,
    describe_truncation,
    validate_shape,
)
from thermart.recordings.readers.byte_source import FileBytes, read_exactly

_SHAPE = (192, 256)
_HALF_BYTES = 2 * 192 * 256
_COUNTS_PER_KELVIN = 64
# Thermal-Camera-Redux's header: rows, columns, OpenCV type and channels.
_HEADER = struct.pack("<4H", 384, 256, 8, 2)


def open_raw(path: Path, options: ReadOptions) -> RawSequence:
    file = FileBytes(path)
    header_size = len(_HEADER) if file.read_at(0, 8) == _HEADER else 0
    is_header_repeated = header_size and file.read_at(header_size + 2 * _HALF_BYTES, 8) == _HEADER
    stride = 2 * _HALF_BYTES + (header_size if is_header_repeated else 0)
    frame_count, remainder = divmod(file.size - (0 if is_header_repeated else header_size), stride)

    def read_half(index: int, lower: bool) -> Values:
        offset = header_size + index * stride + lower * _HALF_BYTES
        return np.frombuffer(read_exactly(file, offset, _HALF_BYTES), "<u2").reshape(_SHAPE)

    # Other cameras use the suffix .raw too, so a file without a header is identified by content.
    if not header_size and not (frame_count and _is_tc001(read_half(0, False), read_half(0, True))):
        raise ThermartError(
            f"the file's {file.size} bytes do not start with a TC001 frame of 384 × 256 words, the"
            " only supported .raw format"
        )
    notes = describe_truncation(frame_count) if remainder or not frame_count else []
    return RawSequence(
        format="TC001 raw",
        shape=validate_shape(frame_count, *_SHAPE),
        read_frames=create_block_reader(
            lambda index: read_half(index, True) / np.float32(_COUNTS_PER_KELVIN)
        ),
        unit="kelvin",
        notes=notes,
    )


def _is_tc001(preview: Values, counts: Values) -> bool:
    """Whether `counts` are plausible temperatures, and `preview` has a different distribution."""
    median = float(np.median(counts))
    is_dissimilar = np.abs(preview - median).mean() > 3 * np.abs(counts - median).mean()
    return bool(230 < median / _COUNTS_PER_KELVIN < 830 and is_dissimilar)
