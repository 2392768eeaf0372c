"""Reader options, shared by the command line, the config and `load`."""

import math
from typing import Annotated

import msgspec
from msgspec import Meta

from thermart.domain.units import UNITS, ZERO_CELSIUS_K, parse_unit, validate_pitch_mm
from thermart.errors import ThermartError

PALETTE_NAMES = ("jet", "turbo", "rainbow", "reversed-rainbow", "iron", "hot", "brightness")
_AXIS_SYNONYMS = str.maketrans("yxrcnf", "hwhwtt", " ,()[]")


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Options for reading a file. Each field's description is its command-line help."""

    unit: Annotated[
        str | None,
        Meta(description="The values' unit, if the file declares none: " + ", ".join(UNITS) + "."),
    ] = None
    scale: Annotated[
        float | None,
        Meta(description="Multiply the stored values by this to get the unit, as in 0.04."),
    ] = None
    offset: Annotated[float | None, Meta(description="Add this after scaling, as in -100.")] = None
    fps: Annotated[
        float | None, Meta(description="Frames per second, if the file has no time stamps.")
    ] = None
    axes: Annotated[
        str | None,
        Meta(description="An array's order of time, height and width, such as THW or HWT."),
    ] = None
    variable: Annotated[
        str | None,
        Meta(description="The variable with the frames; for a directory, a file pattern."),
    ] = None
    palette: Annotated[
        str | None,
        Meta(description="A false-colour video's palette: " + ", ".join(PALETTE_NAMES) + "."),
    ] = None
    emissivity: Annotated[
        float | None, Meta(description="Replace a FLIR file's emissivity (above 0, up to 1).")
    ] = None
    reflected_celsius: Annotated[
        float | None, Meta(description="Replace a FLIR file's reflected temperature, in °C.")
    ] = None
    pitch_mm: Annotated[
        float | None, Meta(description="Width of one pixel on the painting, in millimetres.")
    ] = None

    def __post_init__(self) -> None:
        if self.unit is not None and parse_unit(self.unit) is None:
            raise ThermartError(f"--unit must be one of {', '.join(UNITS)}, got {self.unit!r}")
        if self.axes is not None and sorted(parse_axis_order(self.axes)) not in (
            list("htw"),
            list("hw"),
        ):
            raise ThermartError(f"--axes must be an order such as THW or HWT, got {self.axes!r}")
        if self.palette not in (None, *PALETTE_NAMES):
            raise ThermartError(
                f"--palette must be one of {', '.join(PALETTE_NAMES)}, got {self.palette!r}"
            )
        for flag, value, lower_bound, maximum in (
            ("scale", self.scale, 0, 1e9),
            ("offset", self.offset, -1e9, 1e9),
            ("fps", self.fps, 1e-9, 1e9),
            ("emissivity", self.emissivity, 0, 1),
            ("reflected", self.reflected_celsius, -ZERO_CELSIUS_K, 3000),
        ):
            if value is not None and not (math.isfinite(value) and lower_bound < value <= maximum):
                raise ThermartError(
                    f"--{flag} must be above {lower_bound:g} and at most {maximum:g}, got {value:g}"
                )
        validate_pitch_mm(self.pitch_mm, "--pitch-mm")


def parse_axis_order(spelling: str) -> str:
    """Normalise an axis order such as "T,Y,X" to the letters t, h and w."""
    return spelling.lower().translate(_AXIS_SYNONYMS)
