"""Units, and the valid ranges of physical quantities. This module imports no NumPy."""

import re

from thermart.errors import ThermartError

MIN_PITCH_MM = 0.001
MAX_PITCH_MM = 1000.0
# No measurement is this large, and sums of squares of such values overflow float32.
MAX_PIXEL_MAGNITUDE = 1e15


def validate_pitch_mm(pitch_mm: float | None, name: str = "pitch_mm") -> None:
    """Raise ThermartError unless `pitch_mm` is None or in range. `name` identifies its origin."""
    # Written as "not in range" so that NaN is rejected.
    if pitch_mm is not None and not MIN_PITCH_MM <= pitch_mm <= MAX_PITCH_MM:
        raise ThermartError(
            f"{name} must be from {MIN_PITCH_MM:g} to {MAX_PITCH_MM:g} mm per pixel,"
            f" got {pitch_mm:g}"
        )


ZERO_CELSIUS_K = 273.15

# kelvin = value × gain + shift
TO_KELVIN = {
    "kelvin": (1.0, 0.0),
    "celsius": (1.0, ZERO_CELSIUS_K),
    "fahrenheit": (5 / 9, 459.67 * 5 / 9),
    "centikelvin": (0.01, 0.0),
}
UNCALIBRATED = ("counts", "levels")
# Lock-in amplitudes are in millikelvin. They are differences, and are not converted to kelvin.
UNITS = (*TO_KELVIN, "millikelvin", *UNCALIBRATED)

_SPELLINGS = {
    "k": "kelvin",
    "c": "celsius",
    "℃": "celsius",
    "centigrade": "celsius",
    "f": "fahrenheit",
    "℉": "fahrenheit",
    "ck": "centikelvin",
    "mk": "millikelvin",
    **dict.fromkeys(("count", "raw", "dl", "dn", "adu", "arbitrary"), "counts"),
    **{unit: unit for unit in UNITS},
}


def parse_unit(spelling: str) -> str | None:
    """Return the member of `UNITS` for a spelling such as "°C" or "degrees Celsius", or None."""
    return _SPELLINGS.get(re.sub(r"^deg(rees?)?|[°º˚\s_.\0]", "", spelling.strip().lower()))
