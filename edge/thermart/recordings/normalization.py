"""Conversion of stored values to kelvin, and of time stamps to increasing times."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from thermart.domain.arrays import Float64Array
from thermart.domain.units import TO_KELVIN, UNCALIBRATED, parse_unit
from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import RawSequence

# The median of an inspected surface lies in this range in kelvin, and outside it in other units.
_PLAUSIBLE_KELVIN_RANGE = (230.0, 400.0)
_MAX_TIME_S = 1e12
_DAY_S = 86_400


class UnitConversion(NamedTuple):
    """A value in `unit` is the stored value × gain + shift."""

    unit: str
    gain: float
    shift: float
    notes: list[str]


def resolve_unit_conversion(source: RawSequence, options: ReadOptions) -> UnitConversion:
    """Choose the unit. A calibrated `source.unit` takes precedence over `options`."""
    requested_unit = None if options.unit is None else parse_unit(options.unit)
    is_scaled = options.scale is not None or options.offset is not None
    gain, shift, notes = 1.0, 0.0, []
    if source.unit is not None and source.unit not in UNCALIBRATED:
        unit = source.unit
        if is_scaled or requested_unit not in (None, unit):
            notes.append(f"--unit, --scale and --offset were not used: the file states {unit}.")
    else:
        gain, shift = options.scale or 1.0, options.offset or 0.0
        unit = requested_unit or source.unit or "counts"
        if requested_unit is None and is_scaled:
            unit = _infer_scaled_unit(source, gain, shift)
            notes.append("The scaled values were taken as kelvin, which fits them; see --unit.")
        elif requested_unit is None and source.unit is None:
            notes.append(
                "The file states no unit, so its values are kept as written;"
                " for temperatures give --unit, and --scale if they need one."
            )
    if unit not in TO_KELVIN:
        return UnitConversion(unit, gain, shift, notes)
    per_unit, zero = TO_KELVIN[unit]
    return UnitConversion("kelvin", gain * per_unit, shift * per_unit + zero, notes)


def _infer_scaled_unit(source: RawSequence, gain: float, shift: float) -> str:
    first_frame = source.read_frames(0, 1)
    finite = first_frame[np.isfinite(first_frame)]
    median = float(np.median(finite)) * gain + shift if finite.size else np.nan
    if not _PLAUSIBLE_KELVIN_RANGE[0] <= median <= _PLAUSIBLE_KELVIN_RANGE[1]:
        raise ThermartError(
            f"the median of the scaled values is {median:.4g}, which is not plausible as kelvin;"
            " name their unit with --unit"
        )
    return "kelvin"


def compute_elapsed_times(stamps_s: ArrayLike, *, wraps_yearly: bool) -> Float64Array:
    """Return seconds since the first stamp. With `wraps_yearly`, day 1 follows day 365 or 366."""
    times_s = np.array(stamps_s, np.float64)
    if wraps_yearly:
        days = times_s // _DAY_S
        for index in np.flatnonzero(np.diff(days) < -300):
            times_s[index + 1 :] += max(365, days[index]) * _DAY_S
    elapsed_s: Float64Array = (times_s - times_s[0]).round(6)
    return elapsed_s


def resolve_frame_times(
    source: RawSequence, fps: float | None
) -> tuple[Float64Array | None, list[str]]:
    """Return increasing times in seconds, or None without stamps or a rate, and notes."""
    frame_count, stamps_s = source.shape[0], source.times_s
    if stamps_s is not None and frame_count == 1 and abs(stamps_s[0]) < _MAX_TIME_S:
        return stamps_s, []
    if stamps_s is not None and (stamps_s != stamps_s[0]).any():
        is_in_range = np.abs(stamps_s).max() < _MAX_TIME_S
        if is_in_range and (stamps_s[1:] > stamps_s[:-1]).all():
            return stamps_s, ["--fps was not used: the file has its own times."] if fps else []
        if fps is None:
            if not is_in_range or (source.epoch_s is None and (np.diff(stamps_s) < 0).any()):
                raise ThermartError(
                    f"expected finite, increasing times, got {_describe_invalid_time(stamps_s)};"
                    " give the frame rate with --fps"
                )
            return _make_monotonic(stamps_s)
    indices = np.arange(frame_count, dtype=np.float64)
    if fps is not None:
        return indices / fps, []
    if source.nominal_fps is not None and 1e-9 < source.nominal_fps < 1e9:
        rate = source.nominal_fps
        note = f"Times follow the file's stated rate of {rate:.6g} fps; --fps overrides it."
        return indices / rate, [note] if frame_count > 1 else []
    note = "The file gives no times, so 1 frame per second is assumed; set the rate with --fps."
    return None, [note] if frame_count > 1 else []


def _describe_invalid_time(stamps_s: Float64Array) -> str:
    """Describe the first stamp that is out of range or below its predecessor."""
    is_valid = (np.abs(stamps_s) < _MAX_TIME_S) & (np.diff(stamps_s, prepend=stamps_s[0]) >= 0)
    index = int(np.argmin(is_valid))
    return f"{stamps_s[index]:g} s at frame {index}"


def _make_monotonic(stamps_s: Float64Array) -> tuple[Float64Array, list[str]]:
    """Replace backward steps with the median interval, and interpolate repeated stamps."""
    steps, notes = np.diff(stamps_s), []
    if not (steps > 0).any():
        raise ThermartError(
            f"expected increasing times, got {_describe_invalid_time(stamps_s)};"
            " check the order, or give the frame rate with --fps"
        )
    if (backward_indices := np.flatnonzero(steps < 0)).size:
        steps[backward_indices] = np.median(steps[steps > 0])
        notes.append(
            f"The camera's clock steps back {backward_indices.size} time(s), first at frame"
            f" {backward_indices[0] + 1}; the usual interval was taken there."
            " --fps overrides the stamps."
        )
    times_s = stamps_s[0] + np.concatenate([[0.0], np.cumsum(steps)])
    if (steps == 0).any():
        ticks, first_indices = np.unique(times_s, return_index=True)
        mean_interval_s = (ticks[-1] - ticks[0]) / first_indices[-1]
        end_s = ticks[-1] + mean_interval_s * (len(stamps_s) - first_indices[-1])
        times_s = np.interp(
            np.arange(len(stamps_s)), [*first_indices, len(stamps_s)], [*ticks, end_s]
        )
        notes.append("Frames that share a time stamp were spread evenly up to the next stamp.")
    return times_s, notes
