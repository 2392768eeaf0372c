"""The station's SQLite recordings."""

from pathlib import Path

import numpy as np

from thermart.domain.units import parse_unit
from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import (
    MAX_FRAMES,
    RawSequence,
    create_block_reader,
    describe_corrupt_part,
    describe_truncation,
)
from thermart.recordings.sqlite_store import RecordingReader
from thermart.utils.name_lists import format_name_list

_MAX_CONSECUTIVE_ERRORS = 250


def open_recording(path: Path, options: ReadOptions) -> RawSequence:
    recording = RecordingReader(path)
    header = recording.read_header()
    indices, metadata, shape, corrupt_indices = _scan_frames(recording)
    if not indices:
        raise ThermartError("the recording holds no complete frame")
    notes = [describe_corrupt_part(*item) for item in header.errors.items()]
    if not header.closed and "closed" not in header.errors:
        notes.append(
            f"The recording was interrupted, or is still running, after {len(indices)} frames."
        )
    if missing := [str(index) for index in corrupt_indices if index < indices[-1]]:
        notes.append(f"The file is corrupt: frames {format_name_list(missing)} are missing.")
    if corrupt_indices and corrupt_indices[-1] > indices[-1]:
        notes += describe_truncation(len(indices))
    times_s, lamps, frozen, obscured = zip(*metadata, strict=True)
    has_lamp_states = all(pair is not None for pair in lamps)
    return RawSequence(
        format="Thermart recording",
        shape=(len(indices), *shape),
        read_frames=create_block_reader(
            lambda position: recording.read_frame(indices[position]).pixels
        ),
        unit=parse_unit(str(header.unit)),
        times_s=np.array(times_s),
        lamps=np.array([any(pair) for pair in lamps]) if has_lamp_states else None,
        frozen=np.array(frozen),
        obscured=np.array(obscured),
        pitch_mm=header.pitch_mm,
        photo=header.photo,
        simulated=header.inspection.simulated,
        inspection=None if "inspection" in header.errors else header.inspection,
        notes=notes,
    )


def _scan_frames(
    recording: RecordingReader,
) -> tuple[list[int], list[tuple[object, ...]], tuple[int, int], list[int]]:
    """Return the readable frames' indices, metadata and shape, and the corrupt frames' indices.

    Every frame is verified, so that a bad sector loses only the frames that it holds.
    """
    indices: list[int] = []
    metadata: list[tuple[object, ...]] = []
    corrupt_indices: list[int] = []
    shape = (0, 0)
    for index in range(MAX_FRAMES):
        try:
            frame = recording.read_frame(index)
        except IndexError:
            break
        except ThermartError:
            corrupt_indices.append(index)
            if index - max(indices[-1:], default=0) > _MAX_CONSECUTIVE_ERRORS:
                break
            continue
        if indices and frame.pixels.shape != shape:
            corrupt_indices.append(index)
            continue
        shape = (frame.pixels.shape[0], frame.pixels.shape[1])
        indices.append(index)
        metadata.append((frame.time_s, frame.lamps, frame.frozen, frame.obscured))
    return indices, metadata, shape, corrupt_indices
