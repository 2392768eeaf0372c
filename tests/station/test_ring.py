"""The ring buffer, and the frame writer and the analysis worker that read it."""

import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import thermart
from support.polling import wait_until
from thermart.domain.inspection import Event, Inspection
from thermart.domain.plan import PLANS
from thermart.domain.sequence import FrameRecord
from thermart.recordings.sqlite_store import RecordingWriter
from thermart.station.config.schema import AnalysisConfig, Config
from thermart.station.processing.analysis_worker import AnalysisWorker
from thermart.station.processing.frame_writer import FrameWriter
from thermart.station.processing.ring_buffer import FrameRingBuffer, RingOverrunError
from thermart.station.run_snapshot import RunSnapshot

SHAPE = (24, 32)
CAPACITY = 8
ACTIVE_RUN = RunSnapshot(plan=PLANS["paper"], phase_end_s=10, end_s=280)
COMPLETE_RUN = replace(ACTIVE_RUN, outcome="complete")


def create_frame(index):
    noise = np.random.default_rng(index).normal(0, 0.05, SHAPE)
    lamps_on = 5 <= index < 15
    pixels = (293 + 0.1 * index + noise).astype(np.float32)
    return FrameRecord(pixels, float(index), (lamps_on, lamps_on))


def write_frames(ring, frame_count):
    for _ in range(frame_count):
        ring.write_frame(create_frame(ring.written_count))


@pytest.fixture
def ring():
    with closing(FrameRingBuffer.allocate(SHAPE, CAPACITY)) as ring:
        yield ring


class StallingDisk:
    """The target of `writer`. It blocks every write until `is_writable` is set."""

    def __init__(self, directory, ring):
        self.path = directory / "recording.sqlite"
        self.is_writable = threading.Event()
        self.published_times_s = []
        self.writer = FrameWriter(ring, ACTIVE_RUN, self._create_recording, self._on_saved)

    def _create_recording(self):
        self.is_writable.wait()
        inspection = Inspection(id="run", started_utc="2030-01-01T00:00:00+00:00")
        return RecordingWriter(self.path, inspection, unit="kelvin")

    def _on_saved(self, index, frame):
        self.published_times_s.append(frame.time_s)


@pytest.mark.parametrize("lamps", [None, (True, False), (False, False)])
def test_read_frame_returns_a_complete_copy(ring, lamps):
    ring.write_frame(FrameRecord(create_frame(0).pixels, 12.5, lamps, frozen=True))
    frame = ring.read_frame(0)
    write_frames(ring, 2 * CAPACITY)
    np.testing.assert_array_equal(frame.pixels, create_frame(0).pixels)
    assert (frame.time_s, frame.lamps, frame.frozen, frame.obscured) == (12.5, lamps, True, False)


def test_an_overwritten_frame_raises_and_never_blocks_the_writer(ring):
    for index in range(3 * CAPACITY):
        write_frames(ring, 1)
        assert ring.read_frame(index).time_s == index
    assert ring.read_frame(2 * CAPACITY).time_s == 2 * CAPACITY
    with pytest.raises(RingOverrunError):
        ring.read_frame(2 * CAPACITY - 1)
    with pytest.raises(IndexError):
        ring.read_frame(3 * CAPACITY)


RACING_READER = """
import sys
from thermart.station.processing.ring_buffer import FrameRingBuffer, RingOverrunError
ring, read_count = FrameRingBuffer(int(sys.argv[1]), (240, 320)), 0
while read_count < 200:
    index = ring.oldest_index
    try:
        frame = ring.read_frame(index)
    except (RingOverrunError, IndexError):
        continue
    assert frame.pixels.min() == frame.pixels.max() == frame.time_s == index
    read_count += 1
"""


def test_another_process_that_races_the_writer_never_gets_a_torn_frame():
    with closing(FrameRingBuffer.allocate((240, 320), 2)) as ring:
        command = [sys.executable, "-c", RACING_READER, str(ring.descriptor)]
        with subprocess.Popen(command, pass_fds=[ring.descriptor]) as reader:
            try:
                while reader.poll() is None:
                    pixels = np.full(ring.shape, ring.written_count, np.float32)
                    ring.write_frame(FrameRecord(pixels, float(ring.written_count)))
            finally:
                reader.kill()
    assert reader.returncode == 0


@pytest.mark.parametrize("lost_count", [0, 5])
def test_the_ring_buffers_a_stalled_disk_and_lost_frames_are_reported(ring, tmp_path, lost_count):
    disk = StallingDisk(tmp_path, ring)
    write_frames(ring, CAPACITY + lost_count)
    disk.writer.update_run(COMPLETE_RUN)
    assert disk.published_times_s == []
    disk.is_writable.set()
    wait_until(lambda: disk.writer.is_done)
    recorded = thermart.load(disk.path)
    assert disk.published_times_s == list(range(lost_count, CAPACITY + lost_count))
    expected = [create_frame(int(time_s)).pixels for time_s in disk.published_times_s]
    np.testing.assert_array_equal(recorded.frames, expected)
    texts = [event.text for event in recorded.inspection.events]
    assert [text.startswith("5 frames were lost") for text in texts] == [True] * bool(lost_count)
    assert bool(disk.writer.error) == bool(lost_count)


def test_events_of_the_run_and_of_other_threads_are_recorded_once_in_order(ring, tmp_path):
    first, second, third = (Event(time_s=index, kind="test", text="") for index in range(3))
    disk = StallingDisk(tmp_path, ring)
    write_frames(ring, 1)
    disk.writer.update_run(replace(ACTIVE_RUN, events=(first,)))
    disk.writer.add_event(second)
    disk.writer.update_run(replace(COMPLETE_RUN, events=(first, third), peak_rise_k=2.5))
    disk.writer.update_run(ACTIVE_RUN)
    disk.is_writable.set()
    wait_until(lambda: disk.writer.is_done)
    inspection = thermart.load(disk.path).inspection
    assert inspection.events == disk.writer.events == (first, second, third)
    assert (inspection.outcome, inspection.peak_rise_k) == ("complete", 2.5)


def test_the_worker_reads_overwritten_frames_from_the_recording(ring, tmp_path):
    frame_count = 5 * CAPACITY
    write_frames(ring, 3)
    disk = StallingDisk(tmp_path, ring)
    disk.is_writable.set()
    for index in range(frame_count):
        write_frames(ring, 1)
        disk.writer.update_run(COMPLETE_RUN if index == frame_count - 1 else ACTIVE_RUN)
        disk.writer.wait_until(lambda: not disk.writer.pending_frame_count)
    wait_until(lambda: disk.writer.is_done)

    worker = AnalysisWorker()
    worker.open(Config(analysis=AnalysisConfig(methods=("pct",))), ring.descriptor, SHAPE, "kelvin")
    worker.begin_run(disk.path)
    while (
        worker.process_frames(frame_count, disk.writer.first_ring_index).frame_count < frame_count
    ):
        pass
    worker.save_result()
    result, expected = thermart.Result.load(tmp_path), thermart.analyze(disk.path, ["pct"])
    assert result.summary.input.frames == frame_count
    np.testing.assert_array_equal(result.maps["pct"], expected.maps["pct"])
