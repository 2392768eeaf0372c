"""Float TIFF stacks for ImageJ."""

from pathlib import Path
from typing import Any

import imagecodecs
import msgspec
import numpy as np
import tifffile

from thermart.domain.sequence import Sequence
from thermart.recordings.readers.tiff import PHOTO_TAG
from thermart.recordings.writers import collect_metadata

# ImageJ reads larger files only with a single page header.
_MAX_CLASSIC_BYTES = 2**32 - 2**28


def write_sequence(sequence: Sequence, path: Path) -> list[str]:
    variables = collect_metadata(sequence)
    tags = []
    if (photo := variables.pop("photo", None)) is not None:
        png = imagecodecs.png_encode(np.ascontiguousarray(photo))
        tags.append((PHOTO_TAG, "B", len(png), png, True))
    metadata: dict[str, Any] = {
        "axes": "TYX",
        "Info": msgspec.json.encode(
            {k: np.asarray(v).tolist() for k, v in variables.items()}
        ).decode(),
    }
    if sequence.timed:
        metadata["Labels"] = [f"{time_s:.3f} s, {sequence.unit}" for time_s in sequence.times_s]
        if len(sequence.times_s) > 1:
            metadata["finterval"] = float(np.median(np.diff(sequence.times_s)))
    shape = tuple(sequence.frames.shape)
    tifffile.imwrite(
        path,
        (np.asarray(frame, np.float32) for frame in sequence.frames),
        shape=shape,
        dtype=np.float32,
        extratags=tags,
        truncate=bool(4 * np.prod(shape) > _MAX_CLASSIC_BYTES),
        **build_imagej_options(metadata, sequence.pitch_mm),
    )
    return []


def build_imagej_options(metadata: dict[str, Any], pitch_mm: float | None) -> dict[str, Any]:
    """Return tifffile's options for an ImageJ file that is calibrated in millimetres."""
    if pitch_mm is None:
        return {"imagej": True, "metadata": metadata}
    resolution = (1 / pitch_mm, 1 / pitch_mm)
    return {"imagej": True, "metadata": {**metadata, "unit": "mm"}, "resolution": resolution}
