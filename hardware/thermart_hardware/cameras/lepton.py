"""FLIR Lepton 3.5 on a PureThermal board."""

import ctypes
import fcntl
import struct
from pathlib import Path

from thermart_hardware.cameras.averaging import Sample, Words
from thermart_hardware.cameras.streaming import CorruptImageError
from thermart_hardware.cameras.v4l2 import V4l2Camera
from thermart_hardware.errors import DeviceError

_ROWS = 120
# Words of the two telemetry rows.
_STATUS, _FRAME_COUNTER, _TLINEAR_ON, _TLINEAR_FINE = 3, 20, 208, 209
_SHUTTER_STATE, _SHUTTER_RUNNING = 0x30, 0x20
# The counter runs at the sensor's 27 Hz. The margin covers images that waited in a buffer.
_MAX_COUNTER_RATE_HZ, _COUNTER_MARGIN_S = 30, 2.0
_INVALID_TELEMETRY = "sends images with invalid telemetry; unplug it and plug it in again"

# struct uvc_xu_control_query and UVCIOC_CTRL_QUERY, from linux/uvcvideo.h.
_QUERY = struct.Struct("BBBHP")
_CONTROL_IOCTL = 0xC0007521 | _QUERY.size << 16
_SET, _GET = 0x01, 0x81
_SYSTEM_UNIT, _SHUTTER_MODE, _RUN_SHUTTER = 6, 16, 17
_SHUTTER_MODE_BYTES = 32


class Lepton(V4l2Camera):
    driver = "lepton"
    model = "Lepton 3.5 on PureThermal"
    _SUPPORTS_TEMPERATURES = True
    _SHAPES = ((_ROWS + 2, 160), (_ROWS, 160))

    def _connect(self) -> None:
        super()._connect()
        self._previous_counter: tuple[int, float] | None = None

    def _decode_image(self, words: Words, time_s: float) -> Sample:
        image, telemetry = words[:_ROWS], words[_ROWS:].ravel()
        if not telemetry.size:
            return Sample(image, time_s, kelvin_per_count=0.01)
        self._validate_telemetry(telemetry, time_s)
        scale = (0.01 if telemetry[_TLINEAR_FINE] else 0.1) if telemetry[_TLINEAR_ON] else None
        shuttered = bool(telemetry[_STATUS] & _SHUTTER_STATE == _SHUTTER_RUNNING)
        return Sample(image, time_s, shuttered, scale)

    def _validate_telemetry(self, telemetry: Words, time_s: float) -> None:
        """Reject an image whose four segments are out of order, so that pixels fill these rows.

        The counter is compared with the previous image's even if that was rejected, so the stream
        resumes after the sensor restarts.
        """
        if not telemetry.any() or telemetry[_TLINEAR_ON] > 1 or telemetry[_TLINEAR_FINE] > 1:
            raise CorruptImageError(_INVALID_TELEMETRY)
        counter = int(telemetry[_FRAME_COUNTER]) | int(telemetry[_FRAME_COUNTER + 1]) << 16
        previous_counter, previous_s = self._previous_counter or (counter, time_s)
        self._previous_counter = counter, time_s
        max_step = _MAX_COUNTER_RATE_HZ * (time_s - previous_s + _COUNTER_MARGIN_S)
        if (counter - previous_counter) % 2**32 > max_step:
            raise CorruptImageError(_INVALID_TELEMETRY)

    def _run_shutter(self) -> None:
        self._query_control(_SET, _RUN_SHUTTER, bytes(1))

    def _defer_shutter(self, deferred: bool) -> None:
        mode = struct.pack("<I", not deferred)
        settings = self._query_control(_GET, _SHUTTER_MODE, bytes(_SHUTTER_MODE_BYTES))
        self._query_control(_SET, _SHUTTER_MODE, mode + settings[len(mode) :])
        if not self._query_control(_GET, _SHUTTER_MODE, bytes(_SHUTTER_MODE_BYTES)).startswith(
            mode
        ):
            raise DeviceError(f"{self._name} did not change its shutter mode")

    def _query_control(self, query: int, selector: int, data: bytes) -> bytes:
        buffer = ctypes.create_string_buffer(data, len(data))
        request = _QUERY.pack(_SYSTEM_UNIT, selector, query, len(data), ctypes.addressof(buffer))
        try:
            with Path(self._source).open("r+b", buffering=0) as device:
                fcntl.ioctl(device, _CONTROL_IOCTL, request)
        except OSError as error:
            raise DeviceError(f"{self._name} refused a shutter command: {error}") from error
        return buffer.raw
