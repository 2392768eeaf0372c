"""The content of `result.json`."""

from typing import Any, Literal

import msgspec

from thermart.domain.inspection import Inspection
from thermart.domain.polygon import Polygon

FORMAT_VERSION = 1

type StructureKind = Literal["fill", "nail", "knot", "joint", "bar", "surround", "other"]


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """A thermal anomaly, for a conservator to judge. `id` is its label in the `findings` map.

    `row` and `column` are its centroid in pixels. Only a finding that the conservator drew, or
    judged on an earlier analysis, has a fractional `area_px` and no `confidence`. `polygon` is None
    until it is traced from the map; every finding of a `ResultData` has one. `gap_mm` is the
    range of the air gap with the same thermal resistance. With `touches_edge`, the finding reaches
    the border of the analysed area, and may continue beyond it.
    """

    id: int
    row: float
    column: float
    area_px: int | float
    confidence: float | None
    area_mm2: float | None = None
    depth_mm: tuple[float, float] | None = None
    gap_mm: tuple[float, float] | None = None
    touches_edge: bool = False
    polygon: Polygon | None = None


class StructureInfo(msgspec.Struct, frozen=True, kw_only=True):
    """A part of the object that is not a detachment. `id` is its label in the `structures` map.

    The other fields are as in `Finding`.
    """

    id: int
    kind: StructureKind
    row: float
    column: float
    area_px: int | float
    confidence: float | None
    area_mm2: float | None = None
    polygon: Polygon | None = None


class QualityNote(msgspec.Struct, frozen=True, kw_only=True):
    """A note on a recording's quality. Programs branch on `code`; `text` and `advice` are prose."""

    code: str
    severity: Literal["info", "warning"]
    text: str
    advice: str = ""


class DepthLimit(msgspec.Struct, frozen=True, kw_only=True):
    """A gap at least `diameter_mm` wide and at most `depth_mm` deep is found nine times in ten."""

    depth_mm: float
    diameter_mm: float


class DetectionLimits(msgspec.Struct, frozen=True, kw_only=True):
    """The smallest and deepest detectable defect, which qualify a result without findings.

    `limits` are for an air gap `gap_mm` thick, and are None where they cannot be measured.
    """

    smallest_px: float | None = None
    smallest_mm: float | None = None
    deepest_mm: float | None = None
    gap_mm: float | None = None
    limits: tuple[DepthLimit, ...] | None = None
    text: str


class Dose(msgspec.Struct, frozen=True, kw_only=True):
    """The heat that the painting received; None where the recording does not determine it."""

    lamp_s: float | None = None
    peak_rise_k: float | None = None
    peak_celsius: float | None = None
    kelvin_seconds: float | None = None


class InputInfo(msgspec.Struct, frozen=True, kw_only=True):
    """The analysed sequence."""

    name: str
    sha256: str
    frames: int
    height: int
    width: int
    unit: str
    duration_s: float
    pitch_mm: float | None


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    """Everything in a result but its maps."""

    format_version: int = FORMAT_VERSION
    findings: tuple[Finding, ...]
    structures: tuple[StructureInfo, ...] = ()
    support: str | None = None
    slice_depths_mm: tuple[tuple[float, float], ...] | None = None
    verdict: str
    quality: tuple[QualityNote, ...]
    reach: DetectionLimits
    path: Literal["detector", "model-free"]
    calibration: str
    visible_fraction: float
    dose: Dose
    simulated: bool
    input: InputInfo
    models: dict[str, str]
    versions: dict[str, str]
    settings: dict[str, Any]
    inspection: Inspection | None = None
