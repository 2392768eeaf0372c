"""A camera that gives frames recorded earlier."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from thermart_hardware.cameras.base import Camera, CameraInfo
from thermart_hardware.clock import Clock
from thermart_hardware.errors import CameraTimeout, EndOfFrames
from thermart_hardware.frame import Frame, Pixels


class ReplayCamera(Camera):
    """Passes frames and times through unchanged, spaced on `clock` as they were recorded."""

    def __init__(
        self,
        frames: Pixels,
        times_s: Sequence[float] | NDArray[Any],
        *,
        unit: str,
        clock: Clock,
        lamps: Sequence[bool] | NDArray[Any] | None = None,
    ) -> None:
        _, height, width = frames.shape
        self.info = CameraInfo(
            driver="replay", model="replay", shape=(height, width), unit=unit, real=False
        )
        self._frames, self._times_s, self._lamps, self._clock = frames, times_s, lamps, clock
        self._next_index = 0

    def open(self) -> None:
        """Start from the first frame."""
        self._next_index = 0

    def close(self) -> None:
        self._next_index = len(self._frames)

    def read_frame(self, *, timeout_s: float) -> Frame:
        index = self._next_index
        if index == len(self._frames):
            raise EndOfFrames
        time_s = float(self._times_s[index])
        if index == 0:
            self._offset_s = self._clock.now() - time_s
        due_s, deadline_s = time_s + self._offset_s, self._clock.now() + timeout_s
        self._clock.sleep_until(min(due_s, deadline_s))
        if deadline_s < due_s:
            raise CameraTimeout("the file's next frame is not due yet")
        self._next_index += 1
        lamp = None if self._lamps is None else bool(self._lamps[index])
        return Frame(self._frames[index], time_s, lamp=lamp)
