"""Any 16-bit Video4Linux camera. It gives counts, not temperatures."""

import errno
import os
import time
from pathlib import Path
from typing import ClassVar

import numpy as np

from thermart_hardware.cameras.averaging import Sample, Words
from thermart_hardware.cameras.streaming import STALL_TIMEOUT_S, CorruptImageError, StreamingCamera
from thermart_hardware.cameras.v4l2_capture import ImageFormat, V4l2Capture
from thermart_hardware.errors import DeviceError

_DEFAULT_SHAPE = (480, 640)


class V4l2Camera(StreamingCamera):
    driver = "v4l2"
    model = "16-bit V4L2 camera"
    _SUPPORTS_TEMPERATURES: ClassVar[bool] = False
    _FOURCC = "Y16 "
    # The (height, width) to request, best first; with none, the nearest to `_DEFAULT_SHAPE`.
    _SHAPES: ClassVar[tuple[tuple[int, int], ...]] = ()

    _capture: V4l2Capture | None = None

    def _decode_image(self, words: Words, time_s: float) -> Sample:
        return Sample(words, time_s)

    def _connect(self) -> None:
        if not Path(self._source).exists():
            raise DeviceError(
                f"{self._name} does not exist; check the cable, or run `thermart doctor` to list "
                "the cameras"
            )
        if not os.access(self._source, os.R_OK | os.W_OK):
            raise DeviceError(f"{self._name} may not be opened by this user; join the group video")
        self._latest_s = time.monotonic()
        try:
            self._capture = V4l2Capture(self._source)
            self._format = self._negotiate_format(self._capture)
            self._capture.start_streaming()
        except OSError as error:
            if error.errno == errno.EBUSY:
                raise DeviceError(f"{self._name} is busy: another program is using it") from error
            raise DeviceError(
                f"{self._name} is not a camera, or cannot stream: {error.strerror}"
            ) from error

    def _negotiate_format(self, capture: V4l2Capture) -> ImageFormat:
        for shape in self._SHAPES or (_DEFAULT_SHAPE,):
            chosen = capture.set_format(self._FOURCC, shape)
            if chosen.fourcc == self._FOURCC and (chosen.shape == shape or not self._SHAPES):
                return chosen
        height, width = chosen.shape
        raise DeviceError(
            f"{self._name} is no {self.model}: it gives {chosen.fourcc.strip()!r} at "
            f"{width} × {height}; run `thermart doctor` to list the cameras"
        )

    def _read_sample(self) -> Sample:
        assert self._capture
        try:
            image = self._capture.read_image(STALL_TIMEOUT_S)
        except OSError as error:
            raise DeviceError(f"{self._name} is unplugged: {error.strerror}") from error
        if image is None:
            raise DeviceError(f"{self._name} has stalled; unplug it and plug it in again")
        height, width = self._format.shape
        bytes_per_row = max(self._format.bytes_per_row, 2 * width)
        if len(image.data) < height * bytes_per_row:
            raise CorruptImageError(
                f"sent {len(image.data)} bytes for an image of {height * bytes_per_row}; "
                "try another USB port or cable"
            )
        if image.has_error_flag:
            raise CorruptImageError("sends corrupt images; try another USB port or cable")
        # The kernel's timestamp shows the age of an image queued while this process was stalled.
        now_s = time.monotonic()
        self._latest_s = image.timestamp_s if self._latest_s < image.timestamp_s <= now_s else now_s
        words: Words = np.ndarray((height, width), "<u2", image.data, strides=(bytes_per_row, 2))
        return self._decode_image(words, self._latest_s)

    def _disconnect(self) -> None:
        if self._capture:
            self._capture.close()
            self._capture = None
