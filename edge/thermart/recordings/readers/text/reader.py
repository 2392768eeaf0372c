"""Frames saved as text: CSV in any locale, and IRBIS's ASCII export."""

import re
from pathlib import Path

import chardet
import numpy as np

from thermart.domain.units import parse_unit
from thermart.errors import ThermartError
from thermart.recordings.normalization import compute_elapsed_times
from thermart.recordings.options import ReadOptions, parse_axis_order
from thermart.recordings.raw_sequence import (
    RawSequence,
    Values,
    create_size_mismatch_error,
    describe_truncation,
    validate_shape,
)
from thermart.recordings.readers.arrays.axis_order import rank_frame_shape
from thermart.recordings.readers.byte_source import FileBytes
from thermart.recordings.readers.text import headers, table_parser

MAX_BYTES = 128 * 2**20
_MAX_LINES = 2_000_000
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_TYPOGRAPHY = str.maketrans("\u2212\u00a0\u202f\u2019", "-  '")
_THREE_DECIMALS_ROW = re.compile(r"(?:[1-9][0-9]{0,2}\.[0-9]{3}(?:,|$))+")
_UNIT_IN_CELL = re.compile(r"(?<=[0-9]) ?([°º˚] ?[CF]|℃|K)(?=[\s,;|\"]|$)")


def open_text(path: Path, options: ReadOptions) -> RawSequence:
    file = FileBytes(path)
    if file.size > MAX_BYTES:
        raise ThermartError(
            f"the text file has {file.size:,} bytes, beyond the limit of {MAX_BYTES >> 20} MiB;"
            " save one file per frame in a directory"
        )
    data = file.read_at(0, file.size)
    encoding = chardet.detect(data, max_bytes=file.size, include_encodings=_ENCODINGS)["encoding"]
    text = data.decode(encoding or "utf-8", "replace")
    if "\0" in text.rstrip("\0") or text.count("\n") + text.count("\r") > 2 * _MAX_LINES:
        raise ThermartError(f"the file is not text, or has more than {_MAX_LINES:,} lines")
    lines = (text if text.isascii() else text.translate(_TYPOGRAPHY)).rstrip("\0").splitlines()
    irbis = headers.parse_irbis_header(lines)
    if irbis is not None:
        lines[: irbis.line_count] = [""] * irbis.line_count
    cell_units = set()
    for index, line in enumerate(lines):
        if ("K" in line or not line.isascii()) and len(matches := _UNIT_IN_CELL.findall(line)) > 3:
            lines[index] = _UNIT_IN_CELL.sub("", line)
            cell_units.update(matches)
    blocks, texts, last_line_error = table_parser.split_table(lines)
    if not blocks:
        raise last_line_error or ThermartError("the file holds no rows of numbers")
    frames, notes = _assemble_frames(
        blocks, options, irbis.shape if irbis else None, last_line_error
    )
    source = RawSequence(
        format="text",
        shape=validate_shape(*frames.shape),
        read_frames=lambda start, stop: frames[start:stop],
        unit=headers.find_declared_unit(texts, cell_units),
        notes=notes,
        may_hold_no_data=True,
        applied_options={"axes"},
    )
    _check_thousands_separators(blocks[-1], source.unit, options)
    if irbis is not None:
        irbis.apply_metadata(source)
    elif len(stamps_s := headers.parse_day_of_year_stamps(texts)) >= len(frames):
        source.epoch_s, source.clock_wraps_yearly = stamps_s[0], True
        source.times_s = compute_elapsed_times(stamps_s[: len(frames)], wraps_yearly=True)
    return source


def _check_thousands_separators(
    block: table_parser.RowBlock, unit: str | None, options: ReadOptions
) -> None:
    """Refuse 14,567 where the unit or the scale implies integers, so that it may not be 14.567."""
    if unit is None:
        is_scaled_down = options.scale is not None and options.scale < 1
        expects_integers = is_scaled_down or parse_unit(options.unit or "") == "centikelvin"
    else:
        expects_integers = unit in ("counts", "centikelvin")
    if expects_integers and all(map(_THREE_DECIMALS_ROW.fullmatch, block.rows)):
        raise ThermartError(
            f"line {block.line_number} has {block.rows[0].partition(',')[0]}, which may contain a"
            " thousands separator; save the file without thousands separators"
        )


def _assemble_frames(
    blocks: list[table_parser.RowBlock],
    options: ReadOptions,
    declared_shape: tuple[int, int] | None,
    last_line_error: ThermartError | None,
) -> tuple[Values, list[str]]:
    """Return (T, H, W) frames and notes. Text lines separate frames; blank rows only may."""
    parts = [block.parse_values() for block in blocks]
    starts = [index for index, block in enumerate(blocks) if block.after_text]
    order = parse_axis_order(options.axes or "")
    if len(starts) == 1 and declared_shape is None and _is_separated_by_blank_rows(parts, order):
        starts = list(range(len(parts)))
    frames = [np.concatenate(parts[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=True)]
    # A row of column numbers may be separated from its frame.
    frames = [
        frame for frame in frames if len(frame) > 1 or not _is_index_sequence(frame[0])
    ] or frames
    notes = []
    if len(frames) > 2 and len(frames[-1]) < len(frames[0]):
        frames.pop()
        notes += describe_truncation(len(frames))
    elif last_line_error is not None:
        if len(frames) < 2:
            raise last_line_error
        notes += describe_truncation(len(frames))
    for frame, start in zip(frames, starts, strict=False):
        if frame.shape != frames[0].shape:
            raise create_size_mismatch_error(
                f"the frame at line {blocks[start].line_number}", frame.shape, frames[0].shape
            )
    stack = np.stack(frames)
    if stack.shape[1:] != declared_shape:
        stack, numbering = _strip_numbering(stack)
        notes += numbering
    _validate_frame(stack[0], declared_shape)
    return stack.swapaxes(1, 2) if order.replace("t", "") == "wh" else stack, notes


def _is_separated_by_blank_rows(parts: list[Values], order: str) -> bool:
    height, width = parts[0].shape
    heights = [len(part) for part in parts]
    has_equal_heights = len(parts) > 1 and len(set(heights[:-1])) == 1
    if (
        not has_equal_heights
        or height < 2
        or heights[-1] > height
        or (len(parts) == 2 and heights[1] != height)
    ):
        return False
    if order:
        return "t" in order
    separate_rank, joined_rank = (
        rank_frame_shape(height, width),
        rank_frame_shape(sum(heights), width),
    )
    if separate_rank == joined_rank:
        raise ThermartError(
            f"the blank rows could separate {len(parts)} frames or lie within one; give --axes THW"
            " or --axes HW"
        )
    return separate_rank > joined_rank


def _is_index_sequence(values: Values) -> bool:
    """Whether `values` are 0, 1, 2, … or 1, 2, 3, …, ignoring the first (corner) cell."""
    return len(values) > 2 and values[1] in (0, 1, 2) and bool((np.diff(values[1:]) == 1).all())


def _strip_numbering(stack: Values) -> tuple[Values, list[str]]:
    """Remove a leading row of column numbers and a leading column of row numbers."""
    first = stack[0]
    if min(first.shape) < 2:
        return stack, []
    has_index_row = _is_index_sequence(first[0]) and not (np.diff(first[1, 1:]) == 1).all()
    has_index_column = _is_index_sequence(first[:, 0]) and not (np.diff(first[1:, 1]) == 1).all()
    dropped = [
        name
        for name, is_numbering in (("row", has_index_row), ("column", has_index_column))
        if is_numbering
    ]
    notes = [f"The first {name} only counts up, so it was taken as numbering." for name in dropped]
    return stack[:, int(has_index_row) :, int(has_index_column) :], notes


def _validate_frame(frame: Values, declared_shape: tuple[int, int] | None) -> None:
    height, width = frame.shape
    if declared_shape is not None:
        if declared_shape != (height, width):
            raise ThermartError(
                f"truncated or corrupt file: expected {declared_shape[0]} × {declared_shape[1]}"
                f" values (ImageHeight × ImageWidth), got {height} × {width}"
            )
        return
    if min(height, width) < 2 or (width <= 4 and height > 16 * width):
        raise ThermartError(f"the {height} × {width} values are a list or table, not a frame")
    # 998 beside 1,002 reads as 998 beside 1.002.
    low, high = frame[frame < 100], frame[frame >= 100]
    if (
        low.size
        and high.size
        and 1 <= low.min() < 1.1
        and 900 < high.max() < 1000
        and not (high % 1).any()
        and (low % 1).any()
    ):
        raise ThermartError(
            f"values such as {low.min():.3f} beside {high.max():g} seem to have thousands"
            " separators; save the file without them"
        )
    # 21,5 and 21,6 between commas read as 21, 5, 21, 6.
    if width % 2 == 0 and width >= 4 and (frame == np.rint(frame)).all():
        integer_part, fraction = frame[:, ::2], frame[:, 1::2]
        steps = np.abs(np.diff(integer_part)).mean()
        if fraction.min() >= 0 and np.abs(integer_part - fraction).mean() > 5 * steps + 2:
            raise ThermartError(
                "the commas seem to be both separators and decimal marks; save the file with"
                " semicolons or with decimal points"
            )
