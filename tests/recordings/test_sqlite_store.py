"""A recording survives any failure of its writer."""

import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.camera_files import create_warming_frames
from thermart import ThermartError, load
from thermart.domain.inspection import Event, Inspection
from thermart.domain.manifest import RECORDING_FILE
from thermart.domain.sequence import FrameRecord
from thermart.recordings.sqlite_store import (
    RecordingReader,
    RecordingWriter,
    consolidate_recording,
    get_wal_path,
)

FRAMES = create_warming_frames(12, (60, 80))
INSPECTION = Inspection(id="run", started_utc="2027-01-01T00:00:00Z", simulated=True)

WRITER_SCRIPT = """
import itertools, sys
import numpy as np
from thermart.domain.sequence import FrameRecord
from thermart.domain.inspection import Inspection
from thermart.recordings.sqlite_store import RecordingWriter
writer = RecordingWriter(sys.argv[1], Inspection(id="run", started_utc=""), unit="kelvin")
for index in itertools.count():
    record = FrameRecord(np.full((60, 80), index, np.float32), index, (True, True))
    print(writer.append_frame(record), flush=True)
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / RECORDING_FILE


def append_frames(writer, frames=FRAMES):
    for frame in frames:
        writer.append_frame(FrameRecord(frame, writer.frame_count, (False, writer.frame_count < 4)))


def kill_while_recording(path, frame_count):
    """Kill the writer after at least `frame_count` frames. Return its confirmed frame count."""
    command = [sys.executable, "-c", WRITER_SCRIPT, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        for _ in range(frame_count):
            index = int(writer.stdout.readline())
            assert RecordingReader(path).read_frame(index).pixels[0, 0] == index
        writer.kill()
        return frame_count + len(writer.stdout.readlines())


def test_everything_reads_back_from_a_single_file(path):
    frames, photo = FRAMES.copy(), np.arange(36, dtype=np.uint8).reshape(3, 4, 3)
    frames[2, 0, :2] = np.nan, np.inf
    event = Event(time_s=4.0, kind="stop", text="it's; over")
    with RecordingWriter(path, INSPECTION, unit="kelvin", pitch_mm=0.5, photo=photo) as writer:
        append_frames(writer, frames[:-2])
        writer.append_frame(FrameRecord(frames[-2], 10, (False, False), obscured=True))
        writer.append_frame(FrameRecord(frames[-1], 11.5, (True, False), frozen=True))
        writer.append_event(event)
        writer.close("stopped")
    sequence = load(path.parent)
    assert sequence.frames.tobytes() == frames.tobytes()
    assert sequence.times_s.tolist() == [*range(11), 11.5]
    flags = sequence.lamps, sequence.obscured, sequence.frozen
    assert [np.flatnonzero(flag).tolist() for flag in flags] == [[0, 1, 2, 3, 11], [10], [11]]
    assert (sequence.inspection.outcome, sequence.inspection.events) == ("stopped", (event,))
    assert (sequence.pitch_mm, sequence.simulated, sequence.notes) == (0.5, True, ())
    assert_array_equal(sequence.photo, photo)
    assert RecordingReader(path).read_frame(0).lamps == (False, True)
    assert list(path.parent.iterdir()) == [path]


def test_nothing_is_overwritten(path):
    path.write_text("existing")
    with pytest.raises(ThermartError, match="never overwritten"):
        RecordingWriter(path, INSPECTION, unit="kelvin")
    assert path.read_text() == "existing"


def test_a_newer_format_is_rejected(path):
    RecordingWriter(path, INSPECTION, unit="kelvin").close("done")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(ThermartError, match="update Thermart"):
        load(path)


def test_a_stalled_reader_never_blocks_the_writer(path):
    with RecordingWriter(path, INSPECTION, unit="kelvin") as writer:
        append_frames(writer, FRAMES[:2])
        with closing(sqlite3.connect(path)) as stalled:
            stalled.execute("BEGIN")
            stalled.execute("SELECT * FROM frames").fetchone()
            append_frames(writer, FRAMES[2:])
            assert_array_equal(load(path).frames, FRAMES)


def test_a_polling_reader_gets_every_frame_until_the_close(path):
    def read_until_closed():
        frames, recording = [], RecordingReader(path)
        while not recording.read_header().closed or len(frames) < len(FRAMES):
            with suppress(IndexError):
                frames.append(recording.read_frame(len(frames)).pixels)
        return frames

    with ThreadPoolExecutor() as pool, RecordingWriter(path, INSPECTION, unit="kelvin") as writer:
        future = pool.submit(read_until_closed)
        append_frames(writer)
        writer.close("done")
    assert_array_equal(future.result(), FRAMES)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("frame_count", [1, 9])
def test_kill_9_loses_no_confirmed_frame(path, frame_count):
    confirmed_count = kill_while_recording(path, frame_count)
    sequence = load(path)
    assert sequence.frames[:confirmed_count, 5, 5].tolist() == list(range(confirmed_count))
    assert sequence.inspection.outcome == "interrupted" and "interrupted" in sequence.notes[0]
    assert consolidate_recording(path)
    assert list(path.parent.iterdir()) == [path]
    assert_array_equal(load(path).frames, sequence.frames)


def test_a_power_cut_at_any_write_keeps_every_earlier_frame(path, tmp_path):
    """Rebuild each state of the disk while frame 5 goes into the log, then into the file."""
    with RecordingWriter(path, INSPECTION, unit="kelvin") as writer:
        states = []
        for frames in (FRAMES[:5], FRAMES[5:6]):
            append_frames(writer, frames)
            # Another process copies, since opening the file here would drop its locks.
            files = (subprocess.check_output(["cat", file]) for file in (path, get_wal_path(path)))
            states.append(tuple(files))
    (file_before, log_before), (file_after, log_after) = states

    def iter_torn_writes(before, after):
        for offset in range(0, len(after), 4096):
            yield after[:offset] + before[offset:]
            yield (
                after[:offset] + bytes(512) + after[offset + 512 :]
                if after[offset : offset + 512] != before[offset : offset + 512]
                else after
            )

    disk_states = [(file_before, log, 5) for log in iter_torn_writes(log_before, log_after)]
    disk_states += [(file, log_after, 6) for file in iter_torn_writes(file_before, file_after)]
    for index, (file, log, min_frame_count) in enumerate(disk_states):
        (copy := tmp_path / f"{index}.sqlite").write_bytes(file)
        get_wal_path(copy).write_bytes(log)
        frames = load(copy).frames
        assert len(frames) >= min_frame_count
        assert_array_equal(frames, FRAMES[: len(frames)])


def test_a_copy_without_the_write_ahead_log_has_the_frames(path, tmp_path):
    with RecordingWriter(path, INSPECTION, unit="kelvin") as writer:
        append_frames(writer)
        subprocess.run(["cp", path, tmp_path / "copy.sqlite"], check=True)
    assert_array_equal(load(tmp_path / "copy.sqlite").frames, FRAMES)


@pytest.mark.parametrize("max_file_size", range(70_000, 200_000, 25_000))
def test_a_full_disk_is_reported_and_loses_nothing(path, max_file_size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with RecordingWriter(path, INSPECTION, unit="kelvin") as writer:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, limits[1]))
        try:
            with pytest.raises(ThermartError, match="cannot write"):
                append_frames(writer, [*FRAMES] * 3)
            writer.release()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_array_equal(load(path).frames, ([*FRAMES] * 3)[: writer.frame_count])


@pytest.mark.parametrize("missing_suffixes", [[], ["-shm"], ["-shm", "-wal"]])
def test_an_interrupted_recording_opens_on_read_only_media(path, missing_suffixes):
    with (
        RecordingWriter(path, INSPECTION, unit="kelvin") as writer,
        tempfile.TemporaryDirectory() as media,
    ):
        with closing(sqlite3.connect(path)) as stalled:
            # This reader keeps the frames in the log.
            if "-wal" not in missing_suffixes:
                stalled.execute("BEGIN").execute("SELECT * FROM frames").fetchone()
            append_frames(writer)
            subprocess.run([shutil.which("cp"), *path.parent.iterdir(), media], check=True)
        for suffix in missing_suffixes:
            Path(media, RECORDING_FILE + suffix).unlink()
        for entry in (*Path(media).iterdir(), Path(media)):
            entry.chmod(0o555)
        reader = f"""import os, thermart
thermart.load({str(path)!r})
{"os.setuid(65534)" if os.getuid() == 0 else ""}
print(len(thermart.load({media!r}).frames))"""
        assert int(subprocess.check_output([sys.executable, "-c", reader])) == len(FRAMES)


def test_corruption_loses_only_the_affected_frames(path, load_content):
    with RecordingWriter(path, INSPECTION, unit="kelvin") as writer:
        append_frames(writer)
        writer.close("done")
    data = bytearray(path.read_bytes())
    truncated = load_content("truncated.sqlite", bytes(data[: len(data) * 2 // 3]))
    assert 4 < len(truncated.frames) < 12 and "truncated" in truncated.notes[0]
    assert_array_equal(truncated.frames, FRAMES[: len(truncated.frames)])
    data[data.index(FRAMES[5, -1].tobytes())] ^= 1
    flipped = load_content("flipped.sqlite", bytes(data))
    assert_array_equal(flipped.frames, np.delete(FRAMES, 5, axis=0))
    assert "frames 5 are missing" in flipped.notes[0]
