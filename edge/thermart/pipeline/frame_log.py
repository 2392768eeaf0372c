"""The one record of an analysis's frame times, lamp states and flags."""

import hashlib
import struct
from collections.abc import Iterable, Iterator

import numpy as np

from thermart.analysis.excitation import Phases, Timeline, build_timeline, find_phases
from thermart.domain.arrays import Float32Array, Float64Array
from thermart.domain.sequence import FrameRecord
from thermart.errors import ThermartError

_NO_PIXELS = np.empty((0, 0), np.float32)


class FrameLog:
    """The metadata and a hash of all received frames, and the means of those that were used."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._records: list[FrameRecord] = []
        self._means_by_index: dict[int, float] = {}
        self._timeline: Timeline | None = None

    def append_record(self, record: FrameRecord) -> None:
        """Log a received frame, without keeping its pixels."""
        time_s = record.time_s
        if not np.isfinite(time_s) or (self._records and time_s <= self.last_frame_s):
            raise ThermartError(
                f"time stamps must increase, but frame {self.received_count} is at {time_s:g} s"
            )
        self._hash.update(struct.pack("<d", time_s))
        self._hash.update(np.ascontiguousarray(record.pixels, "<f4").data)
        self._records.append(record._replace(pixels=_NO_PIXELS))
        self._timeline = None

    def mark_used(self, mean: float) -> None:
        """Log that the last frame was analysed, and that its region has this `mean`."""
        self._means_by_index[self.received_count - 1] = mean
        self._timeline = None

    @property
    def received_count(self) -> int:
        return len(self._records)

    @property
    def used_count(self) -> int:
        return len(self._means_by_index)

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    @property
    def duration_s(self) -> float:
        return self.last_frame_s - self._records[0].time_s

    @property
    def last_frame_s(self) -> float:
        return self._records[-1].time_s

    @property
    def lamp_states(self) -> list[bool | None]:
        """Whether a lamp is on from each received frame's time; None where that is unknown."""
        return [record.lamps_on for record in self._records]

    @property
    def used_times_s(self) -> Float64Array:
        return np.array([self._records[index].time_s for index in self._means_by_index])

    @property
    def used_means(self) -> Float64Array:
        return np.array(list(self._means_by_index.values()))

    def iter_records(self, frames: Iterable[Float32Array]) -> Iterator[FrameRecord]:
        """Yield the logged records with their pixels restored from the raw `frames`."""
        for frame, record in zip(frames, self._records, strict=True):
            yield record._replace(pixels=frame)

    def get_timeline(self) -> Timeline:
        """Return the excitation and phases of all received frames, computed once for them.

        An unused frame has no mean, but its lamp state still dates a switch.
        """
        if self._timeline is None:
            means = [self._means_by_index.get(i, np.nan) for i in range(self.received_count)]
            times_s = [record.time_s for record in self._records]
            self._timeline = build_timeline(times_s, means, self.lamp_states)
        return self._timeline

    def discard_phases(self) -> None:
        """Treat the means as meaningless, as in auto-scaled video, until the next frame."""
        self._timeline = self.get_timeline().discard_phases()

    def get_used_phases(self) -> Phases:
        """Return the phases of the used frames alone, for a method that indexes those frames."""
        phases = self.get_timeline().phases
        if self.used_count == self.received_count or phases.kind == "none":
            return phases
        lamp_states = [self._records[index].lamps_on for index in self._means_by_index]
        return find_phases(self.used_times_s, self.used_means, lamp_states)
