"""Running a detector of input version 1, which was trained on one heating step of a panel."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thermart.analysis.detection import limits, quality
from thermart.analysis.detection.calibration import CALIBRATION_TEXT
from thermart.analysis.detection.findings import (
    HIGH_CONFIDENCE,
    DetectionOutput,
    compute_label_means,
    count_findings,
    find_candidates,
    has_more_findings,
)
from thermart.analysis.detection.time_bins import TimeBins
from thermart.analysis.detection.version1.calibration import (
    Version1Calibration,
    make_run_descriptor,
)
from thermart.analysis.detection.version1.features import (
    MIN_UNBINNED_PITCH_MM,
    PITCH_RANGE_MM,
    DetectorFeatures,
    ThermalResponse,
    fit_response,
    is_calibrated_pitch,
    make_features,
)
from thermart.analysis.detection.visibility import (
    InvisibilityCause,
    MasksByCause,
    merge_masks,
)
from thermart.analysis.excitation import Timeline
from thermart.analysis.image_ops import blur_image, dilate_mask, resize_image
from thermart.domain.arrays import Float32Array
from thermart_hardware.excitation import Excitation

type Version1Network = Callable[..., list[Float32Array]]

_MIN_COOLING_S = 10.0
_HEATING_RANGE_S = (2.0, 200.0)
# With this much missing from the start of the heating, the detector gives the same findings.
_MAX_MISSED_S = 3.0
# A working pixel's whole warming over its noise. The faintest simulated paint has about the first.
_MIN_USABLE_SNR = 25
_MIN_ADEQUATE_SNR = 90
_MIN_GOLD_GROUND_FRACTION = 0.75  # of the low-amplitude area


class DetectorMaps(NamedTuple):
    """(H, W) outputs. The depth and its Laplace scale are in log(mm + `DEPTH_OFFSET_MM`)."""

    detachment_probability: Float32Array
    gilding_probability: Float32Array
    log_depth: Float32Array
    log_depth_scale: Float32Array


def check_step_domain(bins: TimeBins, timeline: Timeline) -> str | None:
    """Return why the detector was not trained for this schedule, or None if it was.

    Several lamp intervals are judged by their envelope, from the first switch on to the last off.
    """
    phases = timeline.phases
    if phases.kind not in ("step", "pulses"):
        return f"the recording shows {phases.text}"
    on_s, off_s = timeline.excitation.start_s, timeline.excitation.end_s
    missed_s = max(bins.times_s[0] - on_s, 0) + (phases.lead_s or 0.0)
    if phases.lead_s is None or missed_s > min(_MAX_MISSED_S, (off_s - on_s) / 4):
        return "the recording does not show a heating from its start, on an object at rest"
    if not _HEATING_RANGE_S[0] <= off_s - on_s <= _HEATING_RANGE_S[1]:
        return f"the heating lasted {off_s - on_s:.3g} s"
    if bins.times_s[-1] - off_s < _MIN_COOLING_S:
        return f"less than {_MIN_COOLING_S:g} s of cooling was recorded"
    return None


def run_version1_detector(
    network: Version1Network,
    calibration: Version1Calibration,
    bins: TimeBins,
    excitation: Excitation,
    invalid_masks: MasksByCause,
    *,
    unit: str,
    pitch_mm: float | None,
) -> DetectionOutput | None:
    """Return the detector's output, or None if the thermal response is unlike a painting's."""
    response = fit_response(bins, excitation)

    def detect_at(assumed_pitch_mm: float | None) -> DetectionOutput | None:
        return _detect_at_pitch(
            network, calibration, bins, response, excitation, invalid_masks, unit, assumed_pitch_mm
        )

    output = detect_at(pitch_mm)
    if pitch_mm is None:
        return output
    is_calibrated = is_calibrated_pitch(bins.shape, pitch_mm)
    if pitch_mm < MIN_UNBINNED_PITCH_MM:
        # If the pitch is too small, as from a width in centimetres, binning erases the defects.
        unscaled = detect_at(None)
        if unscaled and _prefers_unscaled(unscaled, output, is_calibrated=is_calibrated):
            output, is_calibrated = unscaled, False
    if output is None or is_calibrated:
        return output
    has_no_limits = output.limits == quality.NO_DETECTION_LIMITS
    return replace(
        output,
        depths_mm=None,
        limits=output.limits if has_no_limits else limits.UNCALIBRATED_LIMITS,
        notes=[*output.notes, limits.make_scale_note(bins.shape, pitch_mm, PITCH_RANGE_MM)],
    )


def _prefers_unscaled(
    unscaled: DetectionOutput, scaled: DetectionOutput | None, *, is_calibrated: bool
) -> bool:
    """Return whether the detection without a scale replaces the one at the stated pitch."""
    if scaled is None:
        return True
    if is_calibrated:
        return has_more_findings(unscaled.confidence, scaled.confidence, scaled.min_confidence)
    return count_findings(unscaled.confidence, HIGH_CONFIDENCE) >= count_findings(
        scaled.confidence, HIGH_CONFIDENCE
    )


def _estimate_minority_amplitude(amplitude: Float32Array) -> float | None:
    """Return the warm area's amplitude if most of the view has far less, as a gold ground does."""
    smoothed = blur_image(amplitude, 2)[::2, ::2]
    high_level = np.quantile(smoothed, 0.97)
    level = float(np.median(smoothed[smoothed >= min(high_level, high_level / 2)]))
    return level if np.median(smoothed) < level / 3 and level > 0 else None


def _detect_at_pitch(
    network: Version1Network,
    calibration: Version1Calibration,
    bins: TimeBins,
    response: ThermalResponse,
    excitation: Excitation,
    invalid_masks: MasksByCause,
    unit: str,
    pitch_mm: float | None,
) -> DetectionOutput | None:
    invalid_mask = merge_masks(invalid_masks)

    def predict_maps(typical_amplitude: float | None) -> tuple[DetectorFeatures, DetectorMaps]:
        inputs = make_features(
            response, np.array(bins.times_s), excitation, pitch_mm, invalid_mask, typical_amplitude
        )
        (maps,) = network(images=inputs.images[None], facts=inputs.run.to_vector()[None])
        return inputs, DetectorMaps(*(resize_image(channel, bins.shape) for channel in maps[0]))

    amplitude = response.amplitude
    paint_amplitude = _estimate_minority_amplitude(amplitude)
    features, maps = predict_maps(paint_amplitude)
    if paint_amplitude:
        gilded_fraction = np.mean(maps.gilding_probability[amplitude < paint_amplitude / 3] > 0.5)
        if gilded_fraction < _MIN_GOLD_GROUND_FRACTION:
            features, maps = predict_maps(None)  # the low-amplitude area is pale paint, not gold
    is_weak = features.signal_to_noise < _MIN_ADEQUATE_SNR
    if not is_weak and not calibration.is_in_domain(features.run):
        return None

    is_unusable = features.signal_to_noise < _MIN_USABLE_SNR
    gilded = (maps.gilding_probability > 0.5) & (not is_unusable)
    low_signal = blur_image(amplitude, 3) < _MIN_USABLE_SNR * features.noise
    invisible_masks = invalid_masks | {
        InvisibilityCause.GILDED: gilded,
        InvisibilityCause.UNHEATED: (low_signal & ~dilate_mask(gilded, 6)) | is_unusable,
    }
    visible = ~merge_masks(invisible_masks)
    likelihood = maps.detachment_probability * visible
    candidates = find_candidates(likelihood)
    depths_mm = calibration.compute_depth_ranges_mm(
        compute_label_means(candidates.labels, maps.log_depth, likelihood),
        compute_label_means(candidates.labels, maps.log_depth_scale, likelihood),
    )

    notes = quality.make_illumination_notes(amplitude, visible)
    if is_weak:
        rise = features.signal_to_noise * features.noise * response.peak_per_amplitude
        rise_text = f"{rise:.2f} {'K' if unit == 'kelvin' else unit}"
        notes.insert(0, quality.make_low_heat_note(rise_text))
    detection_limits = quality.NO_DETECTION_LIMITS
    if visible.any():
        descriptor = make_run_descriptor(features.images, features.run)
        detection_limits = calibration.estimate_detection_limits(descriptor, pitch_mm)
    return DetectionOutput(
        likelihood=likelihood,
        candidates=candidates,
        confidence=candidates.compute_confidence(calibration.confidence),
        min_confidence=calibration.least_confidence,
        depths_mm=depths_mm,
        invisible_masks=invisible_masks,
        images=np.concatenate([response.channels, bins.compute_mean_frame()[None]]),
        limits=detection_limits,
        calibration=CALIBRATION_TEXT,
        notes=notes,
    )
