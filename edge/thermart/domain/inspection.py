"""The metadata of a recording: the object, the plan, the rig and the events of its run.

A field that a file lacks is None, and a field that this version does not know is ignored.
"""

import msgspec
from msgspec import UNSET, UnsetType

from thermart.errors import ThermartError

REPLAY_PLAN_NAME = "replay"


class Region(msgspec.Struct, frozen=True, kw_only=True):
    """A rectangle of the camera's view, in pixels."""

    top: int
    left: int
    height: int
    width: int

    def validate_bounds(self, frame_shape: tuple[int, int]) -> None:
        """Raise `ThermartError` unless the region is a non-empty area within `frame_shape`."""
        height, width = frame_shape
        bottom, right = self.top + self.height, self.left + self.width
        if not (0 <= self.top < bottom <= height and 0 <= self.left < right <= width):
            raise ThermartError(
                f"the region (top {self.top}, left {self.left}, height {self.height}, width "
                f"{self.width}) must be an area within the frames, {height} high and {width} wide"
            )


class Setup(msgspec.Struct, frozen=True, kw_only=True):
    """The operator's input for one run. `plan` is a plan's name, `support` one of `SUPPORTS`."""

    object: str = ""
    inventory: str = ""
    operator: str = ""
    plan: str | None = None
    region: Region | None = None
    pitch_mm: float | None = None
    support: str | None = None


class Event(msgspec.Struct, frozen=True, kw_only=True):
    """An event of a run. `time_s` is on the scale of the recording's frame times."""

    time_s: float
    kind: str
    text: str


class RecordedPlan(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The `Plan` that a run used. A replay has only `name` and `timed`, the file's own flag.

    `rise_k` is None for a plan without a target, which is stored as null, and UNSET if absent.
    """

    name: str | None = None
    baseline_s: float | None = None
    heat_s: float | None = None
    rise_k: float | UnsetType | None = UNSET
    cool_s: float | None = None
    lamps: tuple[bool, bool] | None = None
    timed: bool | None = None


class RecordedLimits(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The `Limits` that were in force, without the config's defaults and ranges."""

    max_rise_k: float | None = None
    max_celsius: float | None = None
    max_lamp_s: float | None = None
    max_rate_k_s: float | None = None


class RecordedCamera(msgspec.Struct, frozen=True, kw_only=True):
    """The driver's `CameraInfo`."""

    driver: str | None = None
    model: str | None = None
    shape: tuple[int, int] | None = None
    unit: str | None = None
    real: bool | None = None
    details: dict[str, str | bool | int | float | None] = {}


class RecordedLamps(msgspec.Struct, frozen=True, kw_only=True):
    """The driver's `LampsInfo`."""

    driver: str | None = None
    model: str | None = None
    real: bool | None = None
    cap_s: float | None = None
    controls: bool | None = None


class RecordedRig(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The devices of a run. `temperature_monitored` is whether the camera gave temperatures."""

    camera: RecordedCamera | None = None
    lamps: RecordedLamps | None = None
    temperature_monitored: bool | None = None


class Inspection(msgspec.Struct, frozen=True, kw_only=True):
    """One run of a station. `outcome` is "interrupted" until the recording is closed.

    `peak_rise_k` and `peak_celsius` are the guard's measurements, stored on closing.
    """

    id: str
    started_utc: str
    setup: Setup = Setup()
    plan: RecordedPlan = RecordedPlan()
    limits: RecordedLimits = RecordedLimits()
    rig: RecordedRig = RecordedRig()
    simulated: bool = False
    events: tuple[Event, ...] = ()
    outcome: str = "interrupted"
    peak_rise_k: float | None = None
    peak_celsius: float | None = None
