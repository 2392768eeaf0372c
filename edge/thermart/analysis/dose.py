"""The heat that a painting received."""

import cv2
import numpy as np
from msgspec.structs import replace

from thermart.analysis.excitation import Timeline
from thermart.analysis.mean_response import estimate_offsets_k
from thermart.domain.arrays import Float32Array
from thermart.domain.inspection import Inspection
from thermart.domain.summary import Dose
from thermart.domain.units import ZERO_CELSIUS_K


class DoseAccumulator:
    """Tracks the maximum rise above the resting baseline, after a 3 × 3 median.

    The baseline is the mean of the frames up to the one from which the lamps are on, or the
    first frame if the lamps are not known.
    """

    def __init__(self) -> None:
        self._baseline: Float32Array | None = None
        self._baseline_count = 0
        self._is_baseline_complete = False
        self._times_s: list[float] = []
        self._rises_k: list[float] = []
        self._peaks_k: list[float] = []
        self._means_k: list[float] = []

    def push(self, frame: Float32Array, time_s: float, lamps_on: bool | None) -> None:
        """Add a finite frame, in kelvin."""
        if self._baseline is None:
            self._baseline = frame.copy()
        if not self._is_baseline_complete:
            self._baseline_count += 1
            self._baseline += (frame - self._baseline) / self._baseline_count
            self._is_baseline_complete = lamps_on is not False
        self._times_s.append(time_s)
        self._rises_k.append(float(cv2.medianBlur(frame - self._baseline, 3).max()))
        self._peaks_k.append(float(cv2.medianBlur(frame, 3).max()))
        self._means_k.append(cv2.mean(frame)[0])

    def compute_dose(self, timeline: Timeline, *, timed: bool) -> Dose:
        """Return the dose so far. The rise is None unless a frame shows the object at rest."""
        phases = timeline.phases
        lamp_s = compute_lamp_time_s(timeline) if timed else None
        if not self._times_s:
            return Dose(lamp_s=lamp_s)
        times_s = np.array(self._times_s)
        # The preprocessor has too little history to detect a step near a switch or another step.
        offsets_k = np.zeros(len(times_s))
        if phases.lead_s is not None and phases.kind != "flash":
            offsets_k = estimate_offsets_k(times_s, np.array(self._means_k), timeline.excitation)
        peak_celsius = round(float((self._peaks_k - offsets_k).max()) - ZERO_CELSIUS_K, 2)
        if not phases.starts_at_rest:
            return Dose(lamp_s=lamp_s, peak_celsius=peak_celsius)
        baseline_counts = np.minimum(np.arange(len(times_s)) + 1, self._baseline_count)
        baseline_offsets_k = np.cumsum(offsets_k)[baseline_counts - 1] / baseline_counts
        if phases.waveform == "sine":
            # The lamps warm the last frames of the baseline before they count as on.
            baseline_k = (self._means_k - offsets_k)[: self._baseline_count]
            rest_count = np.count_nonzero(times_s <= timeline.times_s[phases.heating])
            baseline_offsets_k += baseline_k.mean() - baseline_k[:rest_count].mean()
        rises_k = np.maximum(self._rises_k - offsets_k + baseline_offsets_k, 0)
        return Dose(
            lamp_s=lamp_s,
            peak_rise_k=round(float(rises_k.max()), 2),
            peak_celsius=peak_celsius,
            kelvin_seconds=round(float(np.trapezoid(rises_k, times_s)), 1) if timed else None,
        )


def apply_guard_peaks(dose: Dose, inspection: Inspection | None) -> Dose:
    """Return `dose` with the guard's stored peaks, which the page and the heat log also state."""
    if inspection is not None and inspection.peak_rise_k is not None:
        dose = replace(dose, peak_rise_k=inspection.peak_rise_k)
    if inspection is not None and inspection.peak_celsius is not None:
        dose = replace(dose, peak_celsius=inspection.peak_celsius)
    return dose


def compute_lamp_time_s(timeline: Timeline) -> float | None:
    """Return how long a lamp was on: as recorded, or else as long as the frames warmed.

    For a sine it is the time above half power, which equals the time at full power that gives the
    same heat. It is None if the heating may have begun before the first frame.
    """
    phases, excitation = timeline.phases, timeline.excitation
    if excitation.inferred:
        is_known = phases.kind in ("step", "pulses", "heating") and phases.lead_s == 0
    else:
        starts_off = not excitation.is_on(timeline.times_s[0])
        is_known = phases.kind != "cooling" and (phases.lead_s == 0 or starts_off)
    return round(excitation.on_time_s, 2) if is_known else None
