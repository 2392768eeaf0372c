"""`RawSequence`, which every reader returns, and the limits and messages that readers share."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermart.domain.arrays import Float64Array, Mask, UInt8Image
from thermart.domain.inspection import Inspection
from thermart.errors import ThermartError

MAX_PIXELS = 2**25
MAX_FRAMES = 1_000_000
MAX_VALUES = 2**38

# Without a handler, these libraries log warnings to stderr beside the one-line error.
for _library in ("tifffile", "imagecodecs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())

Values = NDArray[Any]
Shape = tuple[int, int, int]


@dataclass(kw_only=True)
class RawSequence:
    """A file's frames and metadata, before unit and time conversion. None means undeclared.

    Attributes
    ----------
    read_frames : callable
        `read_frames(start, stop)` returns those frames as (n, H, W), of any numeric dtype. A buffer
        that the reader retains is returned as a view, so that the loader knows to copy it.
    epoch_s : float or None
        The camera's clock at time 0, if `times_s` comes from one. It times a directory's files.
    clock_wraps_yearly : bool
        Whether that clock has no year, and so restarts on 1 January.
    may_hold_no_data : bool
        Whether the stored values may include markers for missing pixels.
    no_data_value : float or None
        The stored value that the file declares to mark a missing pixel.
    is_truncated : bool
        Whether an array file holds fewer frames than it declares, which `notes` then states.
    nominal_fps : float or None
        The declared frame rate. Time stamps and the `fps` option take precedence.
    applied_options : set of str
        The reader options that the reader has applied itself.
    """

    format: str
    shape: Shape
    read_frames: Callable[[int, int], Values]
    unit: str | None = None
    times_s: Float64Array | None = None
    epoch_s: float | None = None
    clock_wraps_yearly: bool = False
    may_hold_no_data: bool = False
    no_data_value: float | None = None
    is_truncated: bool = False
    nominal_fps: float | None = None
    lamps: Mask | None = None
    obscured: Mask | None = None
    frozen: Mask | None = None
    pitch_mm: float | None = None
    photo: UInt8Image | None = None
    simulated: bool = False
    inspection: Inspection | None = None
    notes: list[str] = field(default_factory=list)
    details: dict[str, str] = field(default_factory=dict)
    applied_options: set[str] = field(default_factory=set)


def validate_shape(frame_count: int, height: int, width: int) -> Shape:
    """Return the shape, or raise if it is empty or over the limits. Call before allocating."""
    if min(frame_count, height, width) < 1:
        raise ThermartError(
            f"expected at least one pixel, got a shape of {frame_count} × {height} × {width}"
        )
    if (
        height * width > MAX_PIXELS
        or frame_count > MAX_FRAMES
        or frame_count * height * width > MAX_VALUES
    ):
        raise ThermartError(
            f"the declared shape {frame_count} × {height} × {width} is beyond the limits of"
            f" {MAX_FRAMES:,} frames, {MAX_PIXELS:,} pixels per frame and 1 TiB in total; the file"
            " is probably corrupt"
        )
    return frame_count, height, width


def describe_truncation(complete_count: int, declared_count: int | None = None) -> list[str]:
    """Return the note for a truncated file, if any. Raise if `complete_count` is 0."""
    if complete_count < 1:
        raise ThermartError("truncated or corrupt file: expected at least 1 complete frame, got 0")
    if declared_count is None:
        return [
            f"The file is truncated: what follows its {complete_count} whole frame(s) is missing."
        ]
    if complete_count >= declared_count:
        return []
    return [
        f"The file is truncated: {complete_count} of {declared_count} frames are whole,"
        f" {declared_count - complete_count} missing."
    ]


def describe_corrupt_part(part_name: str, error: Exception) -> str:
    """Return the note for metadata that is unreadable, and is omitted so that the frames load."""
    return f"The file's {part_name} is corrupt and was left out ({str(error)[:160]})."


def create_size_mismatch_error(
    name: str, shape: tuple[int, ...], expected_shape: tuple[int, ...]
) -> ThermartError:
    return ThermartError(
        f"the frames differ in size: expected {expected_shape[-2]} × {expected_shape[-1]} pixels,"
        f" but {name} is {shape[-2]} × {shape[-1]}"
    )


def format_start_detail(epoch_s: float | None, *, utc: bool) -> dict[str, str]:
    """Return the `started` entry of `details`. Most cameras' clocks have no time zone."""
    if epoch_s is None or not 0 < epoch_s < 2**33:
        return {}
    start_time = datetime.fromtimestamp(round(epoch_s, 3), UTC).replace(tzinfo=None)
    return {"started": start_time.isoformat(timespec="milliseconds") + ("Z" if utc else "")}


def create_block_reader(read_frame: Callable[[int], Values]) -> Callable[[int, int], Values]:
    """Adapt `read_frame(index)` to the signature of `RawSequence.read_frames`."""

    def read_frames(start: int, stop: int) -> Values:
        if stop - start == 1:
            return read_frame(start)[np.newaxis]
        return np.stack([read_frame(index) for index in range(start, stop)])

    return read_frames


@contextmanager
def wrap_decoder_errors(part_name: str) -> Iterator[None]:
    """Convert a decoding library's errors, which may be of any type, to `ThermartError`."""
    try:
        yield
    except ThermartError, MemoryError, ImportError:
        raise
    except Exception as error:
        cause = str(error)[:160] or type(error).__name__
        raise ThermartError(f"the {part_name} is truncated or corrupt ({cause})") from error
