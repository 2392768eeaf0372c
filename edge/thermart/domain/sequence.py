"""A thermal sequence, independent of the file or camera that it came from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from thermart.domain.arrays import Float32Array, Float64Array, Mask, UInt8Image
from thermart.domain.inspection import Inspection
from thermart_hardware.excitation import Excitation


class Frames(Protocol):
    """(T, H, W) float32 frames: an array, or a reader that fetches them from a large file."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int | slice, /) -> Float32Array: ...
    def __iter__(self) -> Iterator[Float32Array]: ...


class FrameRecord(NamedTuple):
    """One raw frame with its metadata, as it is buffered, recorded and analysed.

    Attributes
    ----------
    pixels : (H, W)
    time_s : float
    lamps : (bool, bool) or None
        Whether each lamp is on from `time_s`; None if that is unknown.
    frozen, obscured : bool
        As in `Sequence`.
    """

    pixels: NDArray[Any]
    time_s: float
    lamps: tuple[bool, bool] | None = None
    frozen: bool = False
    obscured: bool = False

    @property
    def lamps_on(self) -> bool | None:
        """Whether any lamp is on; None if that is unknown."""
        return None if self.lamps is None else any(self.lamps)


@dataclass(frozen=True, kw_only=True)
class Sequence:
    """Frames with their times and metadata.

    Attributes
    ----------
    frames : (T, H, W)
        Values in `unit`, as recorded.
    unit : str
        "kelvin" if temperatures are known. Otherwise "counts" (values as written), "levels"
        (an image's grey or colour scale), or what the file states, such as "millikelvin".
    times_s : (T,)
        Seconds, increasing.
    timed : bool
        False if the times are unknown, so that `times_s` holds the frame indices.
    lamps : (T,) or None
        Whether a lamp is on from each frame's time.
    obscured : (T,) or None
        Frames with something, such as a hand, in front of the painting.
    frozen : (T,) or None
        Frames that the camera marked as repeats, as while its shutter is closed.
    pitch_mm : float or None
        Width of one pixel on the painting.
    photo : (h, w, 3) or None
        RGB image that covers exactly the frames' view, at any resolution.
    notes : tuple of str
        What the reader assumed or found missing.
    details : dict
        The file's other metadata: its format, the camera, the emissivity, and so on.
    file_defaults : dict
        The `pitch_mm` and `photo` that `load` took from the file, by field name.
    """

    frames: Frames
    unit: str
    times_s: Float64Array
    timed: bool = True
    lamps: Mask | None = None
    obscured: Mask | None = None
    frozen: Mask | None = None
    pitch_mm: float | None = None
    photo: UInt8Image | None = None
    name: str = ""
    simulated: bool = False
    notes: tuple[str, ...] = ()
    details: dict[str, str] = field(default_factory=dict)
    inspection: Inspection | None = None
    file_defaults: dict[str, object] = field(default_factory=dict, repr=False, compare=False)

    @property
    def excitation(self) -> Excitation | None:
        """The intervals in which `lamps` is true; None if the lamp states were not recorded."""
        return None if self.lamps is None else Excitation.from_lamp_states(self.times_s, self.lamps)

    def get_record(self, index: int) -> FrameRecord:
        """Return frame `index` with its metadata. Both lamps get the one state in `lamps`."""
        return self._make_record(index, self.frames[index])

    def iter_records(self) -> Iterator[FrameRecord]:
        """Yield `get_record` of every frame, reading a lazily loaded file sequentially."""
        return (self._make_record(index, frame) for index, frame in enumerate(self.frames))

    def _make_record(self, index: int, frame: Float32Array) -> FrameRecord:
        lamps_on = None if self.lamps is None else self.lamps[index]
        return FrameRecord(
            pixels=frame,
            time_s=float(self.times_s[index]),
            lamps=None if lamps_on is None else (bool(lamps_on), bool(lamps_on)),
            frozen=self.frozen is not None and bool(self.frozen[index]),
            obscured=self.obscured is not None and bool(self.obscured[index]),
        )

    def list_default_fields(self) -> list[str]:
        """Return the names in `file_defaults` whose values the caller has not replaced."""
        return [
            name
            for name, value in self.file_defaults.items()
            if value is not None and getattr(self, name) is value
        ]
