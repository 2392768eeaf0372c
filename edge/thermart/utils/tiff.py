"""Opening TIFF files with safe decoders."""

from pathlib import Path
from typing import IO

import imagecodecs
import tifffile


def open_tiff_file(file: Path | IO[bytes]) -> tifffile.TiffFile:
    """As `tifffile.TiffFile`, but PNG-compressed pages are decoded by libspng.

    tifffile's default, `imagecodecs.png_decode`, reads freed stack on corrupt data and can crash.
    """
    # tifffile has no public way to select a decoder.
    decoders = tifffile.TIFF.DECOMPRESSORS._codecs  # type: ignore[attr-defined]
    decoders[tifffile.COMPRESSION.PNG] = imagecodecs.spng_decode
    return tifffile.TiffFile(file)
