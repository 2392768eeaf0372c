"""The excitation and the phases of a sequence, from its lamp signal or from its frame means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from thermart.analysis import mean_response, modulation
from thermart.domain.arrays import Float64Array, Mask
from thermart_hardware.excitation import MAX_FLASH_S, Excitation

PhaseKind = Literal["step", "flash", "pulses", "heating", "cooling", "none"]

_MAX_FLASH_FRAMES = 2
# Relative to the standard deviation of the frame means.
_MIN_TREND_TO_NOISE = 8.0
# Heating and cooling are each monotonic, while the mean of auto-scaled video fluctuates.
_MAX_REVERSAL_FRACTION = 0.6
_MIN_BASELINE_FRAMES = 3
_LONG_BASELINE_FRAMES = 8
_MIN_COOLING_FRAMES = 3
_MIN_TRAIN_FRAMES = 16
# An object that was at rest cannot cool by more than it warmed, apart from drift.
_MAX_FALL_OVER_RISE = 1.25


@dataclass(frozen=True)
class Phases:
    """The baseline, heating and cooling of a sequence. The fields are stored in `result.json`.

    Attributes
    ----------
    kind : str
        "step" is heating and then cooling, and "flash" the same with heating too short to sample.
        "pulses" is any schedule of two or more intervals: a pulse train, lock-in or a code.
        "heating" and "cooling" have that phase only. "none" has no usable trend.
    heating : int
        The first frame with the lamps on, which is the last one at rest. 0 for "cooling" and
        "none".
    cooling : int
        The first frame with the lamps off again, which is the warmest. For "pulses" it follows
        the last one. The frame count if the lamps are on at the end, and 0 for "none".
    inferred : bool
        Whether this comes from the frames, because the lamp states are not recorded.
    text : str
        A description for the notes and the report.
    starts_at_rest : bool
        Whether the frames up to `heating` show the object at rest. False if the recording began
        during a heating or a cooling, or if that cannot be excluded.
    lead_s : float or None
        How long before frame `heating` the lamps came on: 0, or up to two frames for a recording
        that began late. None if the heating cannot be dated, or began before the object had cooled.
    pulse_count : int
        The number of intervals with the lamps on; for a sine, above half power.
    waveform : str or None
        For "pulses": "pulses", "square", "sine" or "code".
    """

    kind: PhaseKind
    heating: int
    cooling: int
    inferred: bool
    text: str
    starts_at_rest: bool
    lead_s: float | None
    pulse_count: int = 0
    waveform: modulation.Waveform | None = None


@dataclass(frozen=True)
class Timeline:
    """A sequence's frame times, with its excitation and its phases.

    `excitation` ends at the last frame at the latest. It has no interval if `phases.kind` is
    "cooling" or "none". `phases` spans all of its intervals as one heating.
    """

    times_s: Float64Array
    excitation: Excitation
    phases: Phases

    def discard_phases(self) -> Timeline:
        """Return the timeline of the same frames with neither lamp states nor usable means."""
        return build_timeline(self.times_s, np.full(len(self.times_s), np.nan))


def build_timeline(
    times_s: ArrayLike, means: ArrayLike, lamps: Mask | Sequence[bool | None] | None = None
) -> Timeline:
    """Derive the excitation and the phases, from `lamps` if known and otherwise from `means`.

    Parameters
    ----------
    times_s : (T,)
    means : (T,)
        Each frame's mean, in any unit that grows with temperature; NaN for an unusable frame.
    lamps : (T,), optional
        Whether a lamp is on from each frame's time. It is ignored if any state is None.
    """
    times_s = np.asarray(times_s, dtype=np.float64)
    levels = np.asarray(means, dtype=np.float64)
    is_recorded = lamps is not None and all(lamp is not None for lamp in lamps)
    lamps_on = np.array(lamps, dtype=bool) if is_recorded else np.zeros(len(times_s), bool)
    is_finite = np.isfinite(levels)
    curve = times_s[is_finite], levels[is_finite]
    excitation = Excitation.from_lamp_states(times_s, lamps_on)
    if not lamps_on.any() and is_finite.sum() >= _MIN_TRAIN_FRAMES:
        inferred_states = modulation.infer_lamp_states(*curve)
        if inferred_states is not None:
            excitation = Excitation.from_lamp_states(curve[0], inferred_states, inferred=True)
    if excitation.kind == "pulses":
        return _build_pulsed_timeline(times_s, levels, excitation.truncate_at(times_s[-1]))
    if (on_indices := np.flatnonzero(lamps_on)).size:
        heating, cooling = int(on_indices[0]), int(on_indices[-1]) + 1
        kind, inferred = _classify_heating(times_s, heating, cooling), False
    else:
        kind, heating, cooling = _infer_phases(times_s, levels)
        if is_recorded and kind == "heating":
            # The lamps are known to be off, so this is drift.
            kind, heating, cooling = "none", 0, 0
        inferred = not is_recorded or kind in ("step", "flash")
        lamps_on[heating:cooling] = kind != "cooling"
    excitation = Excitation.from_lamp_states(times_s, lamps_on, inferred=inferred)
    lead_s, starts_at_rest = None, False
    if excitation.intervals_s:
        excitation = excitation.truncate_at(times_s[-1])
        if heating and not inferred:
            lead_s = None if mean_response.has_baseline_trend(*curve, excitation) else 0.0
        else:
            lead_s = _estimate_lead_s(kind, *curve, excitation)
        starts_at_rest = lead_s == 0 and bool(is_finite[: heating + 1].any())
    text = _describe_phases(kind, heating, cooling, times_s, is_dated=lead_s == 0 or not inferred)
    pulse_count = len(excitation.intervals_s)
    phases = Phases(kind, heating, cooling, inferred, text, starts_at_rest, lead_s, pulse_count)
    return Timeline(times_s, excitation, phases)


def find_phases(
    times_s: ArrayLike, means: ArrayLike, lamps: Mask | Sequence[bool | None] | None = None
) -> Phases:
    """Return only the phases of `build_timeline`."""
    return build_timeline(times_s, means, lamps).phases


def _build_pulsed_timeline(
    times_s: Float64Array, levels: Float64Array, excitation: Excitation
) -> Timeline:
    """Return the timeline of an `excitation` with two or more intervals."""
    is_finite = np.isfinite(levels)
    curve = times_s[is_finite], levels[is_finite]
    has_curve = is_finite.sum() >= _MIN_TRAIN_FRAMES
    period_s = modulation.find_sine_period_s(*curve) if has_curve else None
    waveform = "sine" if period_s else modulation.classify_switching(excitation, times_s)
    lead_s: float | None
    if period_s:
        # The power rises for up to a quarter of the period before it counts as on.
        ramp_s = min(period_s / 4, excitation.start_s - times_s[0])
        heating = int(np.searchsorted(times_s, excitation.start_s - ramp_s))
        # An object that was at rest never returns to its first level while the lamps cycle.
        is_cycling = (curve[0] > excitation.intervals_s[0][1]) & (curve[0] < excitation.end_s)
        is_at_rest = bool((curve[1][is_cycling] > curve[1][0]).all())
        has_trend = mean_response.has_baseline_trend(*curve, excitation.advance_start(ramp_s))
        lead_s = 0.0 if is_at_rest and not has_trend else None
    else:
        heating = int(np.searchsorted(times_s, excitation.start_s))
        if heating and not excitation.inferred:
            lead_s = None if mean_response.has_baseline_trend(*curve, excitation) else 0.0
        elif modulation.starts_between_pulses(*curve, excitation):
            lead_s = None
        else:
            lead_s = _estimate_lead_s("pulses", *curve, excitation)
    ends_on = excitation.end_s >= times_s[-1]
    phases = Phases(
        kind="pulses",
        heating=heating,
        cooling=len(times_s) if ends_on else int(np.searchsorted(times_s, excitation.end_s)),
        inferred=excitation.inferred,
        text=_describe_pulses(waveform, excitation, times_s),
        starts_at_rest=lead_s == 0 and bool(is_finite[: heating + 1].any()),
        lead_s=lead_s,
        pulse_count=len(excitation.intervals_s),
        waveform=waveform,
    )
    return Timeline(times_s, excitation, phases)


def _describe_pulses(
    waveform: modulation.Waveform, excitation: Excitation, times_s: Float64Array
) -> str:
    count = len(excitation.intervals_s)
    period_s = np.median(np.diff([on_s for on_s, _ in excitation.intervals_s[count > 2 :]]))
    schedule = {
        "pulses": f"{count} pulses",
        "code": f"a code of {count} pulses",
        "square": f"square-wave lock-in, {count} cycles of {period_s:.3g} s",
        "sine": f"sine-wave lock-in, {count} cycles of {period_s:.3g} s",
    }[waveform]
    start_s, end_s = excitation.start_s - times_s[0], excitation.end_s - times_s[0]
    end = "the end" if excitation.end_s >= times_s[-1] else f"{end_s:.4g} s"
    state = "above half power" if waveform == "sine" else "on"
    return (
        f"{schedule} from {start_s:.4g} s to {end}, with the lamps {state} for "
        f"{excitation.on_time_s:.4g} s in all"
    )


def _estimate_lead_s(
    kind: PhaseKind, times_s: Float64Array, levels: Float64Array, excitation: Excitation
) -> float | None:
    """Estimate `Phases.lead_s` from finite `levels`, if the switch on is not recorded."""
    if len(times_s) < 3 or mean_response.has_baseline_trend(times_s, levels, excitation):
        return None
    on_s, off_s = excitation.intervals_s[0]
    baseline_count = np.count_nonzero(times_s <= on_s)
    if baseline_count > _LONG_BASELINE_FRAMES:
        return 0.0
    has_baseline = baseline_count >= _MIN_BASELINE_FRAMES
    if (
        kind == "flash"
        or np.count_nonzero((times_s > on_s) & (times_s <= off_s)) <= _MAX_FLASH_FRAMES
    ):
        rise, fall = levels.max() - levels[0], levels.max() - levels[-1]
        return 0.0 if has_baseline or fall <= _MAX_FALL_OVER_RISE * rise else None
    if np.count_nonzero(times_s > off_s) < _MIN_COOLING_FRAMES:
        # With no cooling to compare the heating with, only a steady baseline is evidence.
        return 0.0 if has_baseline else None
    lead_s = mean_response.estimate_lead_s(times_s, levels, excitation)
    return 0.0 if has_baseline and lead_s is not None else lead_s


def _classify_heating(times_s: Float64Array, heating: int, cooling: int) -> PhaseKind:
    if cooling >= len(times_s):
        return "heating"
    return "flash" if times_s[cooling] - times_s[heating] < MAX_FLASH_S else "step"


def _infer_phases(times_s: Float64Array, levels: Float64Array) -> tuple[PhaseKind, int, int]:
    frame_count, is_finite = len(levels), np.isfinite(levels)
    if is_finite.sum() < 3:
        return "none", 0, 0
    levels = np.interp(times_s, times_s[is_finite], levels[is_finite])
    noise = mean_response.estimate_noise(levels)
    min_change = max(_MIN_TREND_TO_NOISE * noise, 1e-6 * np.abs(levels).max())
    # The median rejects an outlier but also flattens a real peak, so refine it on `levels`.
    smoothed = mean_response.filter_median(levels)
    search_start = max(int(smoothed.argmax()) - 1, 0)
    peak = search_start + int(levels[search_start : search_start + 4].argmax())
    peak_level = levels[peak]
    rise, fall = peak_level - smoothed[: peak + 1].min(), peak_level - smoothed[peak:].min()
    if max(rise, fall) <= min_change:
        return "none", 0, 0
    has_rise, has_fall = rise > max(min_change, 0.1 * fall), fall > max(min_change, 0.03 * rise)
    if (has_rise and not _is_monotonic(smoothed[: peak + 1], rise, noise)) or (
        has_fall and not _is_monotonic(-smoothed[peak:], fall, noise)
    ):
        return "none", 0, 0
    if not has_rise:
        return "cooling", 0, peak
    heating = mean_response.find_onset(np.append(smoothed[:peak], peak_level), rise, noise)
    if not has_fall:
        return "heating", heating, frame_count
    if peak - heating <= _MAX_FLASH_FRAMES:
        return "flash", heating, peak
    return _classify_heating(times_s, heating, peak), heating, peak


def _is_monotonic(rising: Float64Array, height: float, noise: float) -> bool:
    """Return whether the decreases in `rising` are small beside its total `height`."""
    samples = rising[:: max(1, len(rising) // 30)]
    reversal = np.maximum(-np.diff(samples) - 3 * noise, 0).sum()
    return bool(reversal < _MAX_REVERSAL_FRACTION * height)


def _describe_phases(
    kind: PhaseKind, heating: int, cooling: int, times_s: Float64Array, *, is_dated: bool
) -> str:
    if kind == "none":
        text = "no heating or cooling trend, as in auto-scaled video or an unheated object"
    elif kind == "cooling":
        text = "cooling only"
    else:
        on_s = times_s[heating] - times_s[0]
        off_s = times_s[min(cooling, len(times_s) - 1)] - times_s[0]
        start = f"{on_s:.4g} s" if is_dated else "an unknown time"
        text = {
            "step": f"heating from {start} to {off_s:.4g} s, then cooling",
            "flash": f"a flash at {off_s:.4g} s, then cooling",
            "heating": f"heating from {start} to the end, and no cooling",
        }[kind]
    return text
