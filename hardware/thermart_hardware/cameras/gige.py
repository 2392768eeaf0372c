"""FLIR GigE Vision cameras (A35, A65, A315, A655sc), through Aravis."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from thermart_hardware.cameras.aravis import AravisCamera, AravisError, AravisImage, AravisStream
from thermart_hardware.cameras.averaging import Sample
from thermart_hardware.cameras.byte_order import is_byte_swapped
from thermart_hardware.cameras.streaming import (
    STALL_TIMEOUT_S,
    STARTUP_IMAGE_COUNT,
    CorruptImageError,
    StreamingCamera,
)
from thermart_hardware.errors import DeviceError

_BUFFER_COUNT = 8
# With the default socket buffer, almost every image loses packets.
_SOCKET_BYTES = 4 << 20
# Heights that include three trailing rows of metadata.
_PADDED_HEIGHTS = {483: 480, 243: 240, 123: 120}
_RECORDED_FEATURES = {"ObjectEmissivity": "emissivity", "ReflectedTemperature": "reflected_k"}


class GigeCamera(StreamingCamera):
    driver = "gige"
    model = "GigE Vision camera"

    _camera: AravisCamera | None = None
    _stream: AravisStream | None = None

    def _connect(self) -> None:
        with self._translate_errors("cannot be opened"):
            self._camera = camera = AravisCamera(self._source)
            self.model = camera.get_model()
            self._kelvin_per_count = self._configure_pixel_format()
            for feature, name in _RECORDED_FEATURES.items():
                if camera.has_feature(feature):
                    self._details[name] = camera.get_float(feature)
            self._stream = camera.start_acquisition(
                buffer_count=_BUFFER_COUNT, socket_bytes=_SOCKET_BYTES
            )
        self._swap_bytes = False
        self._swap_bytes = self._detect_byte_swap()
        self._details["byte_order"] = "big" if self._swap_bytes else "little"

    def _detect_byte_swap(self) -> bool:
        votes: deque[bool] = deque(maxlen=STARTUP_IMAGE_COUNT)
        for sample in self._read_startup_samples():
            votes.append(is_byte_swapped(sample.words))
            if votes.count(votes[-1]) == STARTUP_IMAGE_COUNT:
                return votes[-1]
        raise DeviceError(f"{self._name} sends images of no consistent byte order")

    def _read_sample(self) -> Sample:
        if not self._stream or (image := self._stream.pop_image(STALL_TIMEOUT_S)) is None:
            raise DeviceError(f"{self._name} has stalled or is unplugged")
        if not image.is_complete:
            raise CorruptImageError(
                "loses packets in every image; raise net.core.rmem_max to 4194304"
            )
        return self._decode_image(image)

    def _disconnect(self) -> None:
        # Each command to a disconnected camera takes seconds to time out.
        if self._stream and not self._error:
            with suppress(AravisError):
                self._device.stop_acquisition()
        self._camera = self._stream = None

    @property
    def _device(self) -> AravisCamera:
        if (camera := self._camera) is None:
            raise DeviceError(f"{self._name} is closed")
        return camera

    def _run_shutter(self) -> None:
        with self._translate_errors("cannot run its shutter"):
            self._device.execute_command("NUCAction")

    def _defer_shutter(self, deferred: bool) -> None:
        with self._translate_errors("cannot defer its shutter"):
            self._set_and_verify("NUCMode", *(("Off", "Manual") if deferred else ("Automatic",)))

    def _decode_image(self, image: AravisImage) -> Sample:
        height, width = image.height, image.width
        if len(image.data) < 2 * height * width:
            raise DeviceError(
                f"{self._name} does not send 16-bit images: expected {2 * height * width} bytes, "
                f"got {len(image.data)}"
            )
        words = np.frombuffer(image.data, "<u2", height * width).reshape(height, width)
        words = words[: _PADDED_HEIGHTS.get(height, height)]
        if self._swap_bytes:
            words = words.byteswap()
        return Sample(words, time.monotonic(), kelvin_per_count=self._kelvin_per_count)

    def _configure_pixel_format(self) -> float | None:
        """Select 16-bit words, temperature-linear if `_radiometric`; return kelvin per count."""
        is_ax5 = self._device.has_feature("TemperatureLinearMode")
        if is_ax5:
            self._set_and_verify("PixelFormat", "Mono14")
            self._set_and_verify("CMOSBitDepth", "bit14bit")
        else:
            self._set_and_verify("PixelFormat", "Mono16", "Mono14")
        if not self._radiometric:
            return None
        if is_ax5:
            self._set_and_verify("TemperatureLinearMode", "On")
            self._set_and_verify("TemperatureLinearResolution", "High")
            return 0.04
        if not self._device.has_feature("IRFormat"):
            raise self._create_no_temperatures_error("it has no temperature-linear mode")
        self._set_and_verify("IRFormat", "TemperatureLinear10mK")
        return 0.01

    def _set_and_verify(self, feature: str, *candidates: str) -> None:
        """Set `feature` to the first of `candidates` that is available, and read it back."""
        available = self._device.list_enum_entries(feature)
        for entry in (entry for entry in candidates if entry in available):
            self._device.set_enum_entry(feature, entry)
            if self._device.get_enum_entry(feature) == entry:
                return
        raise DeviceError(f"{self._name} cannot set {feature} to {' or '.join(candidates)}")

    @contextmanager
    def _translate_errors(self, message: str) -> Iterator[None]:
        try:
            yield
        except AravisError as error:
            raise DeviceError(f"{self._name} {message}: {error}") from error
