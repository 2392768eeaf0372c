"""FLIR Boson. Only the radiometric variants give temperatures."""

from contextlib import suppress

from thermart_hardware.cameras.averaging import Sample, Words
from thermart_hardware.cameras.boson_link import BosonCommandError, BosonLink
from thermart_hardware.cameras.v4l2 import V4l2Camera
from thermart_hardware.discovery import find_boson_port
from thermart_hardware.errors import DeviceError

_SET_TELEMETRY = 0x00040001
_RUN_SHUTTER, _SET_SHUTTER_MODE, _GET_SHUTTER_MODE = 0x00050007, 0x00050012, 0x00050013
_SET_GAIN, _GET_GAIN, _HIGH_GAIN = 0x00050014, 0x00050015, 0
_SET_USB_WORDS, _USB_TLINEAR = 0x000E000D, 2
_SET_TLINEAR, _GET_TLINEAR, _REFRESH_TLINEAR_LUT = 0x003E0001, 0x003E0002, 0x003E0007
_HIGH_GAIN_TABLE = 1
_IS_RADIOMETRIC = 0x0042007D


class Boson(V4l2Camera):
    driver = "boson"
    model = "FLIR Boson"
    _SUPPORTS_TEMPERATURES = True
    _SHAPES = ((512, 640), (256, 320))

    _link: BosonLink | None = None

    def _connect(self) -> None:
        if port := find_boson_port(self._source):
            self._link = BosonLink(port)
            self._link.port.open()
            self._call_function(_SET_TELEMETRY, 0)
            if self._radiometric:
                self._enable_tlinear()
        # A wrong `source` has no control port either, and this reports the real cause.
        super()._connect()
        if self._radiometric and not self._link:
            raise self._create_no_temperatures_error("its serial control port was not found")

    def _decode_image(self, words: Words, time_s: float) -> Sample:
        return Sample(words, time_s, kelvin_per_count=0.01 if self._radiometric else None)

    def _disconnect(self) -> None:
        super()._disconnect()
        if self._link:
            self._link.port.close()
            self._link = None

    def _run_shutter(self) -> None:
        self._call_function(_RUN_SHUTTER)

    def _defer_shutter(self, deferred: bool) -> None:
        self._set_and_verify(_SET_SHUTTER_MODE, _GET_SHUTTER_MODE, int(not deferred))

    def _enable_tlinear(self) -> None:
        try:
            if self._call_function(_IS_RADIOMETRIC) != 1:
                raise BosonCommandError
        except BosonCommandError:
            raise self._create_no_temperatures_error("it is not a radiometric Boson") from None
        # In low gain a count is twice as many kelvin, so automatic gain must be off.
        self._set_and_verify(_SET_GAIN, _GET_GAIN, _HIGH_GAIN)
        self._set_and_verify(_SET_TLINEAR, _GET_TLINEAR, 1)
        self._call_function(_SET_USB_WORDS, _USB_TLINEAR)
        # Working drivers pass the gain mode, while the SDK declares a table type. Send both.
        self._call_function(_REFRESH_TLINEAR_LUT, _HIGH_GAIN)
        with suppress(BosonCommandError):
            self._call_function(_REFRESH_TLINEAR_LUT, _HIGH_GAIN_TABLE)
        self._run_shutter()

    def _set_and_verify(self, setter: int, getter: int, value: int) -> None:
        self._call_function(setter, value)
        if self._call_function(getter) != value:
            raise DeviceError(f"{self._name} ignored the setting {setter:#010x}")

    def _call_function(self, function: int, *values: int) -> int:
        if not self._link:
            raise DeviceError(f"{self._name} has no serial control port")
        return self._link.call_function(function, *values)
