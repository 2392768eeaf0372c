"""The base class of real cameras: a thread that reads every image from the sensor.

Read once a second, a camera would return stale images that have waited in its driver's buffers.
"""

import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import ClassVar

import numpy as np

from thermart_hardware.cameras.averaging import FrameAverager, Sample
from thermart_hardware.cameras.base import Camera, CameraInfo
from thermart_hardware.errors import CameraTimeout, DeviceError
from thermart_hardware.frame import PERIOD_S, Frame

# Longer than any shutter freeze. It is the timeout of `_read_sample`.
STALL_TIMEOUT_S = 5
_MAX_UNREAD_FRAME_COUNT = 120
STARTUP_TIMEOUT_S = 10.0
# This many consecutive images must agree on opening, so that no single one decides anything.
STARTUP_IMAGE_COUNT = 3
_AMBIENT_RANGE_K = (233.0, 353.0)
_SETTLING_PERIODS = 3


class CorruptImageError(Exception):
    """One image must be dropped. The message follows the camera's name if the fault persists."""


class StreamingCamera(Camera):
    """With `radiometric`, the camera gives temperatures or fails; without, it gives counts."""

    driver: ClassVar[str]
    model: str
    _SUPPORTS_TEMPERATURES: ClassVar[bool] = True

    def __init__(
        self, source: str, *, radiometric: bool = True, period_s: float = PERIOD_S
    ) -> None:
        self._source, self._period_s = source, period_s
        self._name = f"camera {source}"
        self._radiometric = radiometric and self._SUPPORTS_TEMPERATURES
        self._scale: float | None = None
        self._details: dict[str, str | float] = {}
        self._condition = threading.Condition()
        self._frames: deque[Frame] = deque()
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    @abstractmethod
    def _connect(self) -> None:
        """Start the stream, in a temperature-linear mode if `_radiometric` is set."""

    @abstractmethod
    def _read_sample(self) -> Sample:
        """Return the next image, or raise `CorruptImageError` to drop it."""

    @abstractmethod
    def _disconnect(self) -> None: ...

    def _run_shutter(self) -> None:
        raise DeviceError(f"{self._name} has no shutter control")

    def _defer_shutter(self, deferred: bool) -> None:
        raise DeviceError(f"{self._name} cannot defer its shutter")

    def open(self) -> None:
        self._scale, self._details, self._error = None, {}, None
        self._connect()
        first = self._wait_for_stable_stream()
        if self._radiometric:
            self._scale = first.kelvin_per_count
        elif self._SUPPORTS_TEMPERATURES:
            self._details["no_temperatures"] = "the config sets radiometric = false"
        height, width = first.words.shape
        self.info = CameraInfo(
            driver=self.driver,
            model=self.model,
            shape=(height, width),
            unit="kelvin" if self._radiometric else "counts",
            real=True,
            details={"source": self._source, **self._details},
        )
        # A station that was killed in mid-run has left the shutter deferred.
        self.release_shutter()
        self._reset_averager()
        self._closing.clear()
        self._thread = threading.Thread(target=self._run_capture_loop, name="camera", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if thread := self._thread:
            self._thread = None
            if not self._error:
                self.release_shutter()
            thread.join(STALL_TIMEOUT_S + 1)
            if thread.is_alive():
                # Releasing the device under a read that hangs in the kernel would crash.
                return
        self._disconnect()

    def read_frame(self, *, timeout_s: float) -> Frame:
        with self._condition:
            self._condition.wait_for(lambda: self._frames or self._error, timeout_s)
            if self._frames:
                return self._frames.popleft()
        if isinstance(self._error, DeviceError):
            raise DeviceError(*self._error.args)
        if self._error:
            raise DeviceError(f"{self._name} failed: {self._error!r}") from self._error
        raise CameraTimeout(f"{self._name} gave no frame for {timeout_s:g} s")

    def hold_shutter(self) -> bool:
        deferred = False
        with suppress(DeviceError):
            self._defer_shutter(True)
            deferred = True
        with suppress(DeviceError):
            self._run_shutter()
            self._closing.wait(_SETTLING_PERIODS * self._period_s)
            self._reset_averager()
            return deferred
        if deferred:
            self.release_shutter()
        return False

    def release_shutter(self) -> None:
        with suppress(DeviceError):
            self._defer_shutter(False)

    def _create_no_temperatures_error(self, cause: str) -> DeviceError:
        return DeviceError(
            f"{self._name} gives no temperatures: {cause}. If it is not meant to, set "
            "radiometric = false under [camera]; only the lamp time then protects the painting"
        )

    def _read_valid_sample(self) -> Sample:
        """Return the next image that is not corrupt; fail after `STALL_TIMEOUT_S` without one."""
        deadline_s = time.monotonic() + STALL_TIMEOUT_S
        while True:
            try:
                sample = self._read_sample()
                if self._scale and sample.kelvin_per_count != self._scale:
                    raise CorruptImageError("changed its temperature scale while streaming")
            except CorruptImageError as error:
                if time.monotonic() >= deadline_s:
                    raise DeviceError(f"{self._name} {error}") from error
            else:
                return sample

    def _read_startup_samples(self) -> Iterator[Sample]:
        """Yield images for `STARTUP_TIMEOUT_S`, without the flat ones that a sensor sends first."""
        deadline_s = time.monotonic() + STARTUP_TIMEOUT_S
        sample_count = 0
        while time.monotonic() < deadline_s:
            sample = self._read_valid_sample()
            if np.ptp(sample.words) and not sample.shuttered:
                sample_count += 1
                yield sample
        if sample_count < STARTUP_IMAGE_COUNT:
            raise DeviceError(
                f"{self._name} sends only blank images; unplug it and plug it in again"
            )

    def _wait_for_stable_stream(self) -> Sample:
        """Return an image; if `_radiometric`, wait for one scale and ambient temperatures."""
        scales: deque[float | None] = deque(maxlen=STARTUP_IMAGE_COUNT)
        cause = "its temperature scale keeps changing"
        for sample in self._read_startup_samples():
            if not self._radiometric:
                return sample
            scale = sample.kelvin_per_count
            if not scale:
                cause = "it is not radiometric, or TLinear is off"
            elif (
                not _AMBIENT_RANGE_K[0]
                < (kelvin := scale * np.median(sample.words))
                < _AMBIENT_RANGE_K[1]
            ):
                cause, scale = f"its readings would mean {kelvin - 273.15:.0f} °C", None
            scales.append(scale)
            if scale and scales.count(scale) == STARTUP_IMAGE_COUNT:
                return sample
        raise self._create_no_temperatures_error(cause)

    def _reset_averager(self) -> None:
        with self._condition:
            self._averager = FrameAverager(self.info.shape, self._period_s, self._scale)
            self._frames.clear()
            self._averaging_start_s = time.monotonic()

    def _run_capture_loop(self) -> None:
        try:
            while not self._closing.is_set():
                sample = self._read_valid_sample()
                with self._condition:
                    if sample.time_s >= self._averaging_start_s and (
                        frame := self._averager.add_sample(sample)
                    ):
                        self._frames.append(frame)
                        self._condition.notify_all()
                    if len(self._frames) >= _MAX_UNREAD_FRAME_COUNT:
                        raise DeviceError(
                            f"{self._name}: {_MAX_UNREAD_FRAME_COUNT} frames were left unread"
                        )
        except Exception as error:
            with self._condition:
                self._error = error
                self._condition.notify_all()
