"""Copies one run from the ring buffer to its recording, on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable

from thermart.domain.inspection import Event
from thermart.domain.sequence import FrameRecord
from thermart.errors import ThermartError
from thermart.recordings.sqlite_store import RecordingWriter
from thermart.station.processing.ring_buffer import FrameRingBuffer, RingOverrunError
from thermart.station.run_snapshot import RunSnapshot

_RETRY_INTERVAL_S = 0.5

log = logging.getLogger(__name__)


class FrameWriter:
    """Writes the frames that enter `ring` from now on, and retries a failed write from the ring.

    The painting has already been heated, so it keeps retrying after the run has ended, until a
    write succeeds or `stop_retrying` is called. Every public attribute holds an immutable value.

    Parameters
    ----------
    create_recording : callable
        Called on the writer's thread, and again if it fails.
    on_saved : callable
        Receives each frame's index and record once it is on disk.

    Attributes
    ----------
    run : RunSnapshot
        The latest one from `update_run`.
    events : tuple of Event
        Those of `run` and of `add_event`, in the order of arrival.
    saved_count, lost_count : int
        Frames on disk, and frames that the ring overwrote before they could be written.
    error : str or None
        The first write failure.
    is_blocked : bool
        The latest write failed.
    """

    def __init__(
        self,
        ring: FrameRingBuffer,
        run: RunSnapshot,
        create_recording: Callable[[], RecordingWriter],
        on_saved: Callable[[int, FrameRecord], None],
    ) -> None:
        self.run, self.events = run, run.events
        self.first_ring_index = self._next_index = self._end_index = ring.written_count
        self.saved_count = self.lost_count = self._saved_event_count = 0
        self.error: str | None = None
        self.is_open = self.is_done = self.is_blocked = False
        self._ring, self._create_recording, self._on_saved = ring, create_recording, on_saved
        self._recording: RecordingWriter | None = None
        self._may_retry = True
        self._changed = threading.Condition()
        threading.Thread(target=self._write_with_retries, name="recorder", daemon=True).start()

    @property
    def pending_frame_count(self) -> int:
        return self._end_index - self._next_index

    @property
    def is_caught_up(self) -> bool:
        """Whether the recording exists, and lacks at most the newest frame."""
        return self.is_open and self.pending_frame_count <= 1

    def update_run(self, run: RunSnapshot) -> None:
        """Assign the ring's frames so far to `run`. The first snapshot with an outcome is final."""
        with self._changed:
            if not self.run.outcome:
                self.events += run.events[len(self.run.events) :]
                self._end_index, self.run = self._ring.written_count, run
                self._changed.notify_all()

    def add_event(self, event: Event) -> None:
        """Add an event from any thread. It is recorded unless the recording is already closed."""
        with self._changed:
            self.events += (event,)
            self._changed.notify_all()

    def stop_retrying(self) -> None:
        """End at the next write that fails."""
        self._may_retry = False

    def wait_until(self, condition: Callable[[], object], timeout_s: float | None = None) -> bool:
        """Wait until `condition()` is true or the writer is done. Return False on timeout."""
        with self._changed:
            return self._changed.wait_for(lambda: self.is_done or bool(condition()), timeout_s)

    def wait_until_done(self, timeout_s: float | None = None) -> bool:
        return self.wait_until(lambda: False, timeout_s)

    def _write_with_retries(self) -> None:
        try:
            while True:
                try:
                    return self._write_run()
                except (ThermartError, OSError) as error:
                    self.error, self.is_blocked = self.error or str(error), True
                if not self._may_retry or (self.run.outcome and not self.is_open):
                    break
                time.sleep(_RETRY_INTERVAL_S)
            log.error("%d frames could not be written: %s", self.pending_frame_count, self.error)
        except Exception as error:
            self.error = f"the recorder failed: {error!r}"
            raise
        finally:
            try:
                if self._recording:
                    self._recording.release()
            finally:
                self.is_done = True
                self._notify_waiters()

    def _write_run(self) -> None:
        recording = self._recording = self._recording or self._create_recording()
        self.is_open = True
        self._notify_waiters()
        while True:
            with self._changed:
                self._changed.wait_for(self._has_work)
                run, events, pending_count = self.run, self.events, self.pending_frame_count
            for event in events[self._saved_event_count :]:
                recording.append_event(event)
                self._saved_event_count += 1
            if pending_count:
                self._write_next_frame(recording)
            elif run.outcome:
                self._recording, self.is_blocked = None, False
                self._close_recording(recording, run.outcome)
                return

    def _has_work(self) -> bool:
        has_new_events = len(self.events) > self._saved_event_count
        return bool(self.pending_frame_count or self.run.outcome or has_new_events)

    def _write_next_frame(self, recording: RecordingWriter) -> None:
        try:
            frame = self._ring.read_frame(self._next_index)
        except RingOverrunError:
            self._skip_lost_frames()
            return
        recording.append_frame(frame)
        self.is_blocked = False
        self._on_saved(self.saved_count, frame)
        self.saved_count += 1
        self._next_index += 1
        self._notify_waiters()

    def _skip_lost_frames(self) -> None:
        lost_count = min(self._ring.oldest_index, self._end_index) - self._next_index
        self.lost_count += lost_count
        self._next_index += lost_count
        text = f"{lost_count} frames were lost, because the disk did not take them in time"
        self.error = self.error or text
        time_s = self._ring.read_frame(self._ring.written_count - 1).time_s
        self.add_event(Event(time_s=time_s, kind="frames_lost", text=text))

    def _close_recording(self, recording: RecordingWriter, outcome: str) -> None:
        run = self.run
        try:
            recording.close(outcome, peak_rise_k=run.peak_rise_k, peak_celsius=run.peak_celsius)
        except ThermartError as error:
            self.error = self.error or str(error)

    def _notify_waiters(self) -> None:
        with self._changed:
            self._changed.notify_all()
