"""Cedip's .ptw sequences."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from thermart.domain.arrays import Float64Array
from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import (
    RawSequence,
    Values,
    describe_truncation,
    format_start_detail,
    validate_shape,
)
from thermart.recordings.readers.byte_source import (
    FileBytes,
    read_c_string,
    read_exactly,
    unpack_struct,
)

_HEADER_BYTES = 411
_STAMP_BYTES = 163
_DAY_S = 86400


def open_ptw(path: Path, options: ReadOptions) -> RawSequence:
    file = FileBytes(path)
    header = read_exactly(file, 0, _HEADER_BYTES)
    data_offset, frame_header_size, _, word_count, declared_count = unpack_struct("<5I", header, 11)
    width, height = unpack_struct("<HH", header, 377)
    validate_shape(max(1, declared_count), height, width)
    if (
        data_offset < _HEADER_BYTES
        or frame_header_size > 2**20
        or word_count not in (0, width * height, 2 * width * height)
    ):
        raise ThermartError(
            f"corrupt header: data offset {data_offset}, frame header size {frame_header_size} and"
            f" word count {word_count} do not fit frames of {height} × {width}"
        )
    stride = frame_header_size + 2 * width * height
    if word_count == 2 * width * height and file.size == data_offset + declared_count * (
        frame_header_size + 2 * word_count
    ):
        raise ThermartError("expected 16-bit counts, got 32-bit pixels, which are not supported")
    stored_count = max(0, file.size - data_offset) // stride
    # The frame count is written when a recording ends, so it is 0 in an interrupted one.
    frame_count = min(declared_count, stored_count) if declared_count else stored_count
    notes = describe_truncation(frame_count, declared_count or None)
    shape = validate_shape(frame_count, height, width)

    def read_frames(start: int, stop: int) -> Values:
        records = np.frombuffer(
            read_exactly(file, data_offset + start * stride, (stop - start) * stride), "u1"
        )
        return (
            records.reshape(-1, stride)[:, frame_header_size:]
            .view("<u2")
            .reshape(-1, height, width)
        )

    (period_s,) = unpack_struct("<f", header, 403)
    source = RawSequence(
        format="Cedip PTW",
        shape=shape,
        read_frames=read_frames,
        unit="counts",
        nominal_fps=1 / period_s if period_s > 0 else None,
        notes=notes,
    )
    if frame_header_size >= _STAMP_BYTES:
        stamps = b"".join(
            read_exactly(file, data_offset + index * stride, _STAMP_BYTES)
            for index in range(frame_count)
        )
        clock_s = _decode_clock_s(np.frombuffer(stamps, "u1").reshape(frame_count, -1))
        source.times_s, source.epoch_s = (clock_s - clock_s[0]).round(6), float(clock_s[0])
        year, day, month = unpack_struct("<HBB", header, 35)
        with suppress(ValueError):
            source.epoch_s += datetime(year, month, day, tzinfo=UTC).timestamp()
            source.details = format_start_detail(source.epoch_s, utc=False)
    source.details = {"camera": read_c_string(header, 44, 20), **source.details}
    return source


def _decode_clock_s(frame_headers: Values) -> Float64Array:
    """Return each frame's time in seconds since the midnight before the first frame."""
    minute, hour, hundredths, second, thousandths = frame_headers[
        :, [80, 81, 82, 83, 160]
    ].T.astype(float)
    clock_s = 3600 * hour + 60 * minute + second + hundredths / 100 + thousandths / 1000
    return np.asarray(np.unwrap(clock_s, period=_DAY_S), np.float64)
