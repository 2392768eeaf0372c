"""`thermart.load`: any supported file or directory, as a `Sequence`."""

import dataclasses
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from thermart.domain.arrays import Float32Array
from thermart.domain.sequence import Sequence
from thermart.domain.units import validate_pitch_mm
from thermart.errors import InputFileError, ThermartError
from thermart.recordings import lazy_frames
from thermart.recordings.lazy_frames import LazyFrames
from thermart.recordings.no_data import mask_no_data
from thermart.recordings.normalization import (
    UnitConversion,
    resolve_frame_times,
    resolve_unit_conversion,
)
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import RawSequence, validate_shape
from thermart.recordings.readers.directory import open_directory
from thermart.recordings.readers.registry import open_file
from thermart.utils.text import replace_surrogates

_DEFAULT_OPTIONS = ReadOptions()
_FORMAT_SPECIFIC_FLAGS = {
    "axes": "--axes",
    "variable": "--variable",
    "palette": "--palette",
    "emissivity": "--emissivity",
    "reflected_celsius": "--reflected",
}


def load(
    path: str | os.PathLike[str], options: ReadOptions | None = None, /, **settings: Any
) -> Sequence:
    """Open a recording, an inspection directory, a camera file or a directory of frames.

    Parameters
    ----------
    path : path
    options : ReadOptions, optional
    **settings
        Fields of `ReadOptions`: `unit`, `scale`, `offset`, `fps`, `axes`, `variable`,
        `palette`, `emissivity`, `reflected_celsius` and `pitch_mm`.

    Returns
    -------
    Sequence
        Its `frames` are a float32 array up to 256 MiB; larger ones stay on disk (`LazyFrames`).
        Its `notes` say what was assumed and what is missing.

    Raises
    ------
    ThermartError
        If the file is corrupt, is not a thermal image, or needs an option.
    """
    options = options or _DEFAULT_OPTIONS
    if settings:
        options = ReadOptions(**msgspec.structs.asdict(options) | settings)
    sequence = open_sequence(Path(path), options)
    if 4 * math.prod(sequence.frames.shape) > lazy_frames.RESIDENT_BYTES:
        return sequence
    try:
        return dataclasses.replace(sequence, frames=sequence.frames[:])
    except MemoryError:
        return sequence


def open_sequence(path: Path, options: ReadOptions) -> Sequence:
    """As `load`, but `frames` is always lazy, so corruption is raised only when they are read."""
    # Frames may be read long after this, from another working directory.
    absolute_path = path.absolute()
    with _prefix_errors_with_path(path):
        is_directory = path.is_dir()
        source = (open_directory if is_directory else open_file)(absolute_path, options)
        validate_shape(*source.shape)
        pitch_mm = options.pitch_mm or source.pitch_mm
        validate_pitch_mm(pitch_mm, "its pitch_mm, which --pitch-mm replaces,")
        if source.may_hold_no_data:
            mask_no_data(source, options.scale or 1.0)
        conversion = resolve_unit_conversion(source, options)
        times_s, time_notes = resolve_frame_times(source, options.fps)
    unused_option_notes = [
        f"{flag} was not used: it does not apply to this file."
        for name, flag in _FORMAT_SPECIFIC_FLAGS.items()
        if getattr(options, name) is not None and name not in source.applied_options
    ]
    frames = _create_converted_frames(path, source, conversion)
    notes = (*source.notes, *conversion.notes, *time_notes, *unused_option_notes)
    details = {"format": source.format, **source.details}
    return Sequence(
        frames=frames,
        unit=conversion.unit,
        times_s=np.arange(len(frames), dtype=np.float64) if times_s is None else times_s,
        timed=times_s is not None,
        lamps=source.lamps,
        obscured=source.obscured,
        frozen=source.frozen,
        pitch_mm=pitch_mm,
        photo=source.photo,
        name=replace_surrogates(absolute_path.resolve().name if is_directory else path.name),
        simulated=source.simulated,
        notes=tuple(map(replace_surrogates, notes)),
        details={name: replace_surrogates(text) for name, text in details.items()},
        inspection=source.inspection,
        file_defaults={"pitch_mm": None if options.pitch_mm else pitch_mm, "photo": source.photo},
    )


def _create_converted_frames(
    path: Path, source: RawSequence, conversion: UnitConversion
) -> LazyFrames:
    _, gain, shift, _ = conversion
    # Readers of compressed data hold a stream position, so reads must not overlap.
    lock = threading.Lock()

    def read_frames(start: int, stop: int) -> Float32Array:
        with lock, _prefix_errors_with_path(path):
            values = source.read_frames(start, stop)
            if (gain, shift) == (1, 0):
                return np.array(values, np.float32, order="C", copy=values.base is not None or None)
            output = np.empty(values.shape, np.float32)
            for frame, stored in zip(output, values, strict=True):
                frame[:] = stored.astype(np.float64) * gain + shift
            return output

    return LazyFrames(source.shape, read_frames)


@contextmanager
def _prefix_errors_with_path(path: Path) -> Iterator[None]:
    """Re-raise errors as one line that starts with `path`, and silence floating-point warnings."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (ThermartError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        line = "".join(
            c if c.isprintable() else " " for c in replace_surrogates(f"{path}: {cause}")
        )
        raise InputFileError(line) from error
