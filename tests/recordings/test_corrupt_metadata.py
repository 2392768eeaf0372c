"""Corrupt metadata is omitted with a note, and the frames load."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.camera_files import create_warming_frames
from thermart import load
from thermart.domain.inspection import Event, Inspection
from thermart.domain.sequence import FrameRecord
from thermart.recordings.sqlite_store import RecordingWriter
from thermart.recordings.writers import export_sequence

FRAMES = create_warming_frames(5)
# Noise does not compress, so the PNG spans several of SQLite's pages.
PHOTO = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)
PAGE_BYTES = 16384


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "recording.sqlite"
    inspection = Inspection(id="run", started_utc="2027-01-01T00:00:00Z")
    with RecordingWriter(path, inspection, unit="kelvin", pitch_mm=0.5, photo=PHOTO) as writer:
        for index, frame in enumerate(FRAMES):
            writer.append_frame(FrameRecord(frame, index, (True, True)))
        writer.append_event(Event(time_s=1.0, kind="stop", text="stopped"))
        writer.close("done")
    return path


def overwrite_bytes(path, offset, count=4):
    data = bytearray(path.read_bytes())
    data[offset : offset + count] = b"\xff" * count
    path.write_bytes(data)


@pytest.mark.parametrize("suffix", [".sqlite", ".npz", ".tif"])
def test_four_corrupt_bytes_lose_only_the_photograph(path, suffix):
    if suffix != ".sqlite":
        export_sequence(load(path), path := path.with_suffix(suffix))
    marker = PHOTO[100].tobytes() if suffix == ".npz" else b"IDAT"
    overwrite_bytes(path, path.read_bytes().index(marker) + 50)
    sequence = load(path)
    assert_array_equal(sequence.frames, FRAMES)
    assert (sequence.unit, sequence.pitch_mm, sequence.photo) == ("kelvin", 0.5, None)
    assert sequence.inspection.outcome == "done"
    (note,) = sequence.notes
    assert "photo is corrupt" in note


@pytest.mark.parametrize(
    ("statement", "part_name"),
    [
        ("UPDATE recording SET inspection = '{\"id\": 3'", "inspection"),
        ("UPDATE recording SET inspection = CAST(x'7bff7d' AS TEXT)", "inspection"),
        ("UPDATE recording SET unit = CAST(x'6bff' AS TEXT)", "unit"),
        ("UPDATE recording SET pitch_mm = 1e-300", "pitch_mm"),
        ("UPDATE recording SET pitch_mm = 'wide'", "pitch_mm"),
        ("UPDATE recording SET photo = 7", "photo"),
        ("UPDATE events SET time_s = 'soon'", "event log"),
        ("DROP TABLE events", "event log"),
    ],
)
def test_a_corrupt_value_loses_only_its_part(path, statement, part_name):
    with closing(sqlite3.connect(path, autocommit=True)) as database:
        database.execute(statement)
    sequence = load(path)
    assert_array_equal(sequence.frames, FRAMES)
    (note,) = (note for note in sequence.notes if "corrupt" in note)
    assert part_name in note


def test_a_corrupt_page_outside_the_frames_table_loses_no_frame(path):
    data = path.read_bytes()
    offsets = [
        offset
        for offset in range(PAGE_BYTES, len(data), PAGE_BYTES)
        if FRAMES[0].tobytes() not in data[offset : offset + PAGE_BYTES]
    ]
    reported_count = 0
    for offset in offsets:
        path.write_bytes(data)
        overwrite_bytes(path, offset, PAGE_BYTES)
        sequence = load(path)
        assert_array_equal(sequence.frames, FRAMES)
        # A free page holds nothing.
        is_intact = np.array_equal(sequence.photo, PHOTO) and len(sequence.inspection.events) == 1
        assert any("corrupt" in note for note in sequence.notes) != is_intact
        reported_count += not is_intact
    assert reported_count >= 4
