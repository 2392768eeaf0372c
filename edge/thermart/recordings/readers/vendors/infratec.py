"""InfraTec's .irb files: single, uncompressed images."""

from pathlib import Path

import numpy as np

from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import (
    RawSequence,
    Values,
    create_block_reader,
    format_start_detail,
    validate_shape,
)
from thermart.recordings.readers.byte_source import (
    FileBytes,
    read_c_string,
    read_exactly,
    unpack_struct,
)

_IMAGE_BLOCK_TYPE = 1
_PIXEL_OFFSET = 1728
_MAX_BLOCKS = 2**20
_UNIX_EPOCH_DAY = 25569
_HINT = "export it from IRBIS as ASCII text"


def open_irb(path: Path, options: ReadOptions) -> RawSequence:
    file = FileBytes(path)
    offset, block_count = unpack_struct("<II", file.read_at(0, 33), 25)
    if block_count > _MAX_BLOCKS:
        raise ThermartError(
            f"corrupt header: expected at most {_MAX_BLOCKS} blocks at offset 29, got {block_count}"
        )
    directory = np.frombuffer(read_exactly(file, offset, 32 * block_count), "<u4").reshape(-1, 8)
    blocks = directory[directory[:, 0] != 0].astype(np.int64)
    image_offsets = blocks[blocks[:, 0] == _IMAGE_BLOCK_TYPE, 3]
    if len(image_offsets) == 0:
        raise ThermartError(
            f"the file has no image block, and .irb video is not supported; {_HINT}"
        )
    start = int(image_offsets[0])
    head = read_exactly(file, start, _PIXEL_OFFSET)
    depth, compression, width, height = unpack_struct("<4H", head)
    if compression or depth > 2:
        raise ThermartError(
            f"compressed and 32-bit .irb files are not supported (compression {compression},"
            f" {depth} bytes per pixel); {_HINT}"
        )
    shape = validate_shape(1, height, width)
    end = max(int((blocks[:, 3] + blocks[:, 4]).max()), start + _PIXEL_OFFSET + 2 * width * height)
    # A video's further frames follow the blocks that the directory lists.
    if len(image_offsets) > 1 or file.size - end > _PIXEL_OFFSET + width * height // 4:
        raise ThermartError(f".irb video is not supported; {_HINT}")
    table = np.frombuffer(head, "<f4", 256, 60)
    (days,) = unpack_struct("<d", head, 1624)
    epoch_s = round((days - _UNIX_EPOCH_DAY) * 86400, 3) if 0 < days < 1e5 else None

    def read_frame(_: int) -> Values:
        pixels = np.frombuffer(read_exactly(file, start + _PIXEL_OFFSET, 2 * width * height), "<u2")
        kelvin: Values = np.interp(np.arange(2**16) / 256, np.arange(256), table).astype(np.float32)
        return kelvin.take(pixels).reshape(height, width)

    return RawSequence(
        format="InfraTec IRB",
        shape=shape,
        read_frames=create_block_reader(read_frame),
        unit="kelvin",
        epoch_s=epoch_s,
        details={
            "camera": read_c_string(head, 1226, 12),
            **format_start_detail(epoch_s, utc=False),
            "emissivity": f"{unpack_struct('<f', head, 24)[0]:.3g}",
        },
    )
