"""A result's recording, for the time slider and the curve at a point."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from thermart.analysis.excitation import Phases, find_phases
from thermart.analysis.image_ops import RegionCropper
from thermart.domain.arrays import Float32Array, Float64Array, Mask
from thermart.domain.inspection import Region
from thermart.domain.manifest import RECORDING_FILE
from thermart.domain.sequence import Sequence
from thermart.domain.summary import Summary
from thermart.domain.units import ZERO_CELSIUS_K
from thermart.errors import ThermartError
from thermart.recordings.loader import load
from thermart.recordings.options import ReadOptions
from thermart.storage.result_data import Maps
from thermart.utils.files import compute_sha256

_MAX_VALUE_COUNT = 48_000_000
_MAX_FRAME_COUNT = 600
_CLEARANCE_PX = 5
_MAX_INTACT_PROBABILITY = 0.25
_MAX_REFERENCE_FRAME_COUNT = 15

Pixel = tuple[int, int]
Quantity = Literal["difference", "recorded"]
QUANTITIES: tuple[Quantity, ...] = ("difference", "recorded")


@dataclass(frozen=True)
class PlaybackData:
    """Recorded frames, evenly subsampled if there are many, and the `reference` for differences."""

    frames: Float32Array
    reference: Float32Array
    times_s: Float64Array
    phases: Phases
    unit: str
    timed: bool

    @classmethod
    def load_recording(cls, directory: Path, summary: Summary) -> Self:
        sequence = _load_sequence(directory, summary)
        frame_count, height, width = summary.input.frames, summary.input.height, summary.input.width
        if sequence.frames.shape != (frame_count, height, width):
            raise ThermartError(
                "the recording is no longer the one that was analysed: expected shape "
                f"{frame_count, height, width}, got {sequence.frames.shape}"
            )
        sample_count = max(
            2, min(_MAX_FRAME_COUNT, _MAX_VALUE_COUNT // (height * width), frame_count)
        )
        indices = np.unique(np.linspace(0, frame_count - 1, sample_count).round().astype(int))
        frames = np.empty((len(indices), height, width), np.float32)
        for frame, index in zip(frames, indices.tolist(), strict=True):
            frame[:] = sequence.frames[index]
        times_s = sequence.times_s[indices] - sequence.times_s[0]
        region = msgspec.convert(summary.settings.get("region"), Region | None)
        analyzed_frames = RegionCropper((height, width), region).crop(frames)
        means = _compute_finite_mean(analyzed_frames[:, ::4, ::4], axis=(1, 2))
        lamps = None if sequence.lamps is None else sequence.lamps[indices]
        phases = find_phases(times_s, means, lamps)
        baseline_frames = frames[-1:] if phases.kind == "cooling" else frames[: phases.heating + 1]
        # The median, so that one blank or occluded frame does not offset every rise.
        reference = np.median(baseline_frames[-_MAX_REFERENCE_FRAME_COUNT:], axis=0)
        return cls(frames, reference, times_s, phases, sequence.unit, sequence.timed)

    def get_title(self, quantity: Quantity) -> str:
        if quantity == "recorded":
            return "Temperature" if self.unit == "kelvin" else "Signal"
        if self.phases.kind == "cooling":
            return "Above the last frame"
        return "Rise" if self.phases.starts_at_rest else "Change from the first frame"

    def get_unit(self, quantity: Quantity) -> str:
        if self.unit != "kelvin":
            return self.unit
        return "°C" if quantity == "recorded" else "K"

    def get_frame(self, quantity: Quantity, index: int) -> Float32Array:
        """The (H, W) frame `index`, in the unit that `get_unit` returns."""
        if quantity == "difference":
            return _subtract(self.frames[index], self.reference)
        return _subtract(self.frames[index], ZERO_CELSIUS_K if self.unit == "kelvin" else 0.0)

    def select_initial_frame(self) -> tuple[Quantity, int]:
        """The warmest frame or, if that shows nothing, the recorded frame of median contrast."""
        if self.phases.kind != "none":
            peak_index = min(self.phases.cooling, len(self.frames) - 1)
            # A flash saturates the first frames of the cooling.
            for index in range(peak_index, len(self.frames)):
                if min(_compute_contrast(self.get_frame(each, index)) for each in QUANTITIES) > 0:
                    return "difference", index
        contrasts = np.array([_compute_contrast(frame[::4, ::4]) for frame in self.frames])
        ranking = np.argsort(contrasts, kind="stable")[np.count_nonzero(contrasts == 0) :]
        return "recorded", int(ranking[len(ranking) // 2]) if ranking.size else 0

    def compute_curve(self, pixel: Pixel) -> list[float | None]:
        """The median of 3 × 3 pixels over time; None where none has a value."""
        row, column = pixel
        window = np.s_[..., max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        patch = _subtract(self.frames[window], self.reference[window])
        finite_values = (values[np.isfinite(values)] for values in patch)
        return [
            round(float(np.median(values)), 4) if values.size else None for values in finite_values
        ]

    def find_reference_pixel(self, pixel: Pixel, maps: Maps) -> Pixel | None:
        """A nearby intact pixel of similar absorptance, so that pigment explains no difference."""
        rows, columns = np.nonzero(_compute_intact_mask(maps))
        distance = np.hypot(rows - pixel[0], columns - pixel[1])
        if not (distance >= _CLEARANCE_PX).any():
            return None
        # Late in the cooling, the rise depends on the absorbed energy and not on an air gap.
        start_index = len(self.frames) * 3 // 4 if self.phases.kind in ("step", "pulses") else 0
        rise = _subtract(self.frames[start_index:].mean(axis=0, dtype=np.float64), self.reference)
        late_rise = cv2.blur(np.nan_to_num(rise, posinf=0, neginf=0), (3, 3))
        rise_difference = np.abs(late_rise[rows, columns] - late_rise[pixel]) / (
            np.abs(late_rise).mean() + 1e-9
        )
        cost = np.where(
            distance >= _CLEARANCE_PX, distance / max(late_rise.shape) + rise_difference, np.inf
        )
        best_index = int(cost.argmin())
        return int(rows[best_index]), int(columns[best_index])


def _subtract(values: NDArray[Any], offset: Float32Array | float) -> Float32Array:
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(values - offset, np.float32)


def _compute_finite_mean(values: Float32Array, axis: tuple[int, ...]) -> Float64Array:
    """The mean of the finite values, or NaN where there are none."""
    is_finite = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(values.sum(axis, np.float64, where=is_finite) / is_finite.sum(axis))


def _compute_contrast(frame: Float32Array) -> float:
    """The range of the finite values without the outer percentiles; 0 for a blank frame."""
    finite = frame[np.isfinite(frame)].astype(np.float64)
    return float(np.ptp(np.percentile(finite, [1, 99]))) if finite.size else 0.0


def _compute_intact_mask(maps: Maps) -> Mask:
    excluded_mask = (maps["findings"] > 0) | ~maps["visible"].astype(bool)
    excluded_mask |= maps["defects"] > _MAX_INTACT_PROBABILITY
    excluded_mask |= maps.get("structures", 0) > 0
    kernel = np.ones((2 * _CLEARANCE_PX + 1,) * 2, np.uint8)
    return np.asarray(cv2.dilate(excluded_mask.astype(np.uint8), kernel) == 0)


def _load_sequence(directory: Path, summary: Summary) -> Sequence:
    """Load the recording in `directory` or, for an imported file, that file at its stored path."""
    if (directory / RECORDING_FILE).exists():
        return load(directory / RECORDING_FILE)
    source = summary.settings.get("source")
    if not source:
        raise ThermartError("curves and frames need the recording, which is not in this directory")
    # `path` is lossy for a name that is not UTF-8. Results of 0.2.0 have no `uri`.
    path = Path.from_uri(source["uri"]) if "uri" in source else Path(source["path"])
    if not path.exists():
        raise ThermartError(
            f"curves and frames need the recording, which is not at {source['path']}"
        )
    if path.is_file() and source["sha256"] != compute_sha256(path):
        raise ThermartError(f"{source['path']} has changed since it was analysed")
    return load(path, msgspec.convert(source["options"], ReadOptions))
