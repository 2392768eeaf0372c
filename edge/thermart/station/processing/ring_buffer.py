"""A ring buffer of frames in shared memory, with one writer that never waits for its readers."""

import mmap
import os
import tempfile
from typing import Self

import numpy as np

from thermart.domain.sequence import FrameRecord

_TARGET_BYTES = 16 * 2**20
_MIN_CAPACITY, _MAX_CAPACITY = 32, 512
_HEADER_BYTES = 64
_UNKNOWN_LAMP_STATE = -1


class RingOverrunError(Exception):
    """The requested frame has been overwritten."""


class FrameRingBuffer:
    """Frames indexed from 0. Each reader, in any thread or process, keeps its own index.

    `descriptor` is the memory's file descriptor, with which another process maps the same ring.
    """

    def __init__(self, descriptor: int, shape: tuple[int, int]) -> None:
        self.descriptor, self.shape = descriptor, shape
        memory = mmap.mmap(descriptor, 0)
        self._written_count = np.frombuffer(memory, np.int64, count=1)
        self._slots = np.frombuffer(memory, _create_slot_dtype(shape), offset=_HEADER_BYTES)
        # One slot is reserved for the write in progress.
        self.capacity = len(self._slots) - 1

    @classmethod
    def allocate(cls, shape: tuple[int, int], capacity: int | None = None) -> Self:
        """Create a ring and touch all its pages, so that none is allocated during a run."""
        slot_bytes = _create_slot_dtype(shape).itemsize
        capacity = capacity or min(max(_TARGET_BYTES // slot_bytes, _MIN_CAPACITY), _MAX_CAPACITY)
        if hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("thermart-ring")
        else:
            with tempfile.TemporaryFile() as file:
                descriptor = os.dup(file.fileno())
        os.ftruncate(descriptor, _HEADER_BYTES + (capacity + 1) * slot_bytes)
        ring = cls(descriptor, shape)
        ring._slots["pixels"] = 0
        return ring

    def close(self) -> None:
        os.close(self.descriptor)

    @property
    def written_count(self) -> int:
        return int(self._written_count[0])

    @property
    def oldest_index(self) -> int:
        return max(0, self.written_count - self.capacity)

    def write_frame(self, frame: FrameRecord) -> None:
        lamps = (_UNKNOWN_LAMP_STATE,) * 2 if frame.lamps is None else frame.lamps
        slot = (frame.time_s, lamps, frame.frozen, frame.obscured, frame.pixels)
        self._slots[self.written_count % len(self._slots)] = slot
        self._written_count += 1

    def read_frame(self, index: int) -> FrameRecord:
        """Return a copy of frame `index`, or raise `IndexError` or `RingOverrunError`."""
        if not 0 <= index < self.written_count:
            raise IndexError(f"frame {index} has not been written")
        slot = self._slots[index % len(self._slots)].copy()
        # Checked after copying, which also detects a frame that was overwritten during the copy.
        if index < self.oldest_index:
            raise RingOverrunError(f"frame {index} has been overwritten")
        lamp_1, lamp_2 = slot["lamps"]
        return FrameRecord(
            slot["pixels"],
            float(slot["time_s"]),
            None if lamp_1 == _UNKNOWN_LAMP_STATE else (bool(lamp_1), bool(lamp_2)),
            bool(slot["frozen"]),
            bool(slot["obscured"]),
        )


def _create_slot_dtype(shape: tuple[int, int]) -> np.dtype[np.void]:
    flags = [("lamps", "i1", (2,)), ("frozen", "?"), ("obscured", "?")]
    return np.dtype([("time_s", "f8"), *flags, ("pixels", "f4", shape)], align=True)
