"""Grey PNG frames."""

from pathlib import Path

import imagecodecs
import numpy as np

from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import (
    RawSequence,
    Values,
    validate_shape,
    wrap_decoder_errors,
)
from thermart.recordings.readers.byte_source import FileBytes, unpack_struct

_MAX_PHOTO_PIXELS = 2**28


def open_png(path: Path, options: ReadOptions) -> RawSequence:
    file = FileBytes(path)
    width, height, bit_depth = unpack_struct(">IIB", file.read_at(0, 25), 16)
    shape = validate_shape(1, height, width)
    with wrap_decoder_errors("PNG image"):
        pixels = extract_grey_channel(
            imagecodecs.spng_decode(file.read_at(0, 16 * width * height + 2**24))
        )
    return RawSequence(
        format="PNG",
        shape=shape,
        read_frames=lambda start, stop: pixels[np.newaxis],
        unit=None if bit_depth == 16 else "levels",
    )


def decode_photo(data: bytes) -> Values:
    """Decode the PNG photograph that is embedded in a recording or an export."""
    with wrap_decoder_errors("PNG image"):
        width, height = unpack_struct(">II", data, 16)
        if width * height > _MAX_PHOTO_PIXELS:
            raise ThermartError(
                f"the declared size {height} × {width} is beyond the limit of"
                f" {_MAX_PHOTO_PIXELS:,} pixels"
            )
        return imagecodecs.spng_decode(data)


def extract_grey_channel(pixels: Values) -> Values:
    """Return the grey channel of an (H, W) or (H, W, channels) image. Raise if it has colour."""
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] >= 3 and (pixels[..., :3] != pixels[..., :1]).any():
        raise ThermartError(
            "expected a grey image of measurements, got a colour image; export 16-bit grey frames"
        )
    return pixels[..., 0]
