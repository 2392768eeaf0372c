"""An inspection directory, or a directory with one file per frame."""

import fnmatch
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from thermart.domain.manifest import MAPS_FILE, RECORDING_FILE, RESULT_FILE
from thermart.errors import ThermartError
from thermart.recordings.normalization import compute_elapsed_times
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import (
    RawSequence,
    Values,
    create_block_reader,
    create_size_mismatch_error,
    validate_shape,
)
from thermart.recordings.readers.registry import FRAME_SUFFIXES, open_file
from thermart.utils.name_lists import (
    format_name_list,
    group_numbered_names,
    sort_naturally,
)

_MAX_NOTE_COUNT = 20
_CANONICAL_SUFFIXES = {".tiff": ".tif", ".jpeg": ".jpg"}
_SUFFIX_PATTERNS = {".tif": ".tif*", ".jpg": ".jp*g"}


def open_directory(directory: Path, options: ReadOptions) -> RawSequence:
    if (directory / RECORDING_FILE).exists():
        return open_file(directory / RECORDING_FILE, options)
    if (directory / RESULT_FILE).exists() and (directory / MAPS_FILE).exists():
        raise ThermartError(
            f"this result directory has no {RECORDING_FILE}; open the file that was analysed"
        )
    names = [
        path.name
        for path in directory.iterdir()
        if not path.name.startswith((".", "~$"))
        and path.suffix.lower() in FRAME_SUFFIXES
        and path.is_file()
    ]
    files = _FrameFiles(directory, options)
    if options.variable is not None and _is_pattern(options.variable):
        pattern = options.variable.lower()
        selected = sort_naturally([n for n in names if fnmatch.fnmatchcase(n.lower(), pattern)])
    else:
        selected = _select_frame_files(files, names)
    if not selected:
        raise ThermartError("the directory holds no recording and no frame files")
    source = _join_frames(files, selected)
    if ignored := sorted(set(names) - set(selected)):
        source.notes.append(f"Left out, as not among the frames: {format_name_list(ignored)}.")
    source.applied_options |= {"variable"}
    return source


def _is_pattern(variable: str) -> bool:
    return "*" in variable or "?" in variable


class _FrameFiles:
    """Opens the single-frame files of one directory."""

    def __init__(self, directory: Path, options: ReadOptions) -> None:
        self._directory = directory
        by_pattern = options.variable is not None and _is_pattern(options.variable)
        self._options = msgspec.structs.replace(options, variable=None) if by_pattern else options

    def open_frame(self, name: str, reference: RawSequence | None = None) -> RawSequence:
        try:
            source = open_file(self._directory / name, self._options)
        except ThermartError as error:
            raise _UnreadableFrameError(f"{name}: {error}") from error
        if source.shape[0] > 1:
            raise _UnreadableFrameError(
                f"expected 1 frame in {name}, got {source.shape[0]}; open that file by itself"
            )
        if reference is not None and source.shape != reference.shape:
            raise create_size_mismatch_error(name, source.shape, reference.shape)
        if reference is not None and source.unit != reference.unit:
            units = [unit or "no stated unit" for unit in (source.unit, reference.unit)]
            raise ThermartError(
                f"the frames differ in unit: expected {units[1]}, but {name} has {units[0]}"
            )
        return source

    def is_readable(self, name: str) -> bool:
        try:
            self.open_frame(name)
        except _UnreadableFrameError:
            return False
        return True


class _UnreadableFrameError(ThermartError):
    """A file is unreadable, or holds more than one frame."""


def _select_frame_files(files: _FrameFiles, names: list[str]) -> list[str]:
    """Return the `names` that form the frame series, excluding notes, masks and previews."""
    names_by_suffix: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        stem, suffix = Path(name).stem, Path(name).suffix.lower()
        names_by_suffix[_CANONICAL_SUFFIXES.get(suffix, suffix)][stem] = name
    numbered = {
        f"{pattern.replace('#', '*')}{_SUFFIX_PATTERNS.get(extension, extension)}": [
            stems[s] for s in group
        ]
        for extension, stems in names_by_suffix.items()
        for pattern, group in group_numbered_names(stems).items()
        if len(group) > 1
    }
    readable_series = {
        key: group for key, group in numbered.items() if any(map(files.is_readable, group[:2]))
    }
    if not readable_series and not numbered:
        for extension, stems in names_by_suffix.items():
            if group := [
                stems[s] for s in sort_naturally(list(stems)) if files.is_readable(stems[s])
            ]:
                readable_series[f"*{_SUFFIX_PATTERNS.get(extension, extension)}"] = group
    if not readable_series:
        # Opening these files raises the error that makes them unreadable.
        return max(numbered.values(), key=len, default=sorted(names)[:1])
    max_length = max(map(len, readable_series.values()))
    candidates = {
        key: group
        for key, group in readable_series.items()
        if 4 * len(group) > max_length or len(group) > 3
    }
    if len(candidates) > 1:
        patterns = format_name_list(repr(pattern) for pattern in sorted(candidates))
        raise ThermartError(
            f"the directory holds several series of frames; select one with --variable: {patterns}"
        )
    return next(iter(candidates.values()))


def _join_frames(files: _FrameFiles, names: list[str]) -> RawSequence:
    first = files.open_frame(names[0])
    notes = [*first.notes, *_describe_numbering_gaps(names)]
    if len(names) > 1 and not files.is_readable(names[-1]):
        notes.append(f"The last file, {names[-1]}, is truncated or corrupt; its frame is missing.")
        names = names[:-1]
    shape = validate_shape(len(names), *first.shape[1:])
    times_s = None
    if first.epoch_s is not None:
        epochs, seen_notes = [], set(first.notes)
        for name in names:
            source = files.open_frame(name, first)
            epochs.append(source.epoch_s)
            notes += [f"{name}: {note}" for note in source.notes if note not in seen_notes]
            seen_notes.update(source.notes)
        if None not in epochs:
            times_s = compute_elapsed_times(np.array(epochs), wraps_yearly=first.clock_wraps_yearly)

    def read_frame(index: int) -> Values:
        pixels: Values = files.open_frame(names[index], first).read_frames(0, 1)[0]
        return pixels

    # Report a size mismatch now, not late in the analysis of a large directory.
    files.open_frame(names[-1], first)
    return replace(
        first,
        format=f"folder of {first.format} files",
        shape=shape,
        read_frames=create_block_reader(read_frame),
        times_s=times_s,
        lamps=None,
        obscured=None,
        frozen=None,
        notes=notes[:_MAX_NOTE_COUNT],
        details={**first.details, "files": f"{names[0]} to {names[-1]}"},
    )


def _describe_numbering_gaps(names: list[str]) -> list[str]:
    counters = [re.findall(r"[0-9]{1,18}", Path(name).stem)[-1:] for name in names]
    if not all(counters):
        return []
    steps = np.diff([int(counter[0]) for counter in counters])
    gaps = np.flatnonzero(steps > 1)
    if not 0 < len(gaps) <= len(steps) / 2 or (steps < 1).any():
        return []
    preceding_names = format_name_list(names[index] for index in gaps)
    return [f"The numbering skips after {preceding_names}: frames may be missing."]
