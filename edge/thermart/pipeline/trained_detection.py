"""Running the trained detector, and deciding what its result may state in millimetres."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from thermart.analysis.detection import limits, quality
from thermart.analysis.detection.calibration import CALIBRATION_TEXT, DetectorCalibration
from thermart.analysis.detection.detector_inputs import compute_step_shape
from thermart.analysis.detection.findings import (
    DetectionOutput,
    has_more_findings,
)
from thermart.analysis.detection.reach import measure_limits
from thermart.analysis.detection.segmentation import (
    Network,
    Segmentation,
    resegment_window,
    segment_view,
)
from thermart.analysis.detection.slices import DepthSlices, compute_depth_slices
from thermart.analysis.detection.transfer import TransferAccumulator, TransferImages
from thermart.analysis.detection.version1.merging import add_step_findings
from thermart.analysis.detection.visibility import InvisibilityCause, MasksByCause, merge_masks
from thermart.analysis.detection.working_scale import (
    get_working_shape,
    is_calibrated_pitch,
    reduce_mask,
)
from thermart.analysis.excitation import Timeline
from thermart.analysis.image_ops import resize_image
from thermart.domain.arrays import Float32Array, Float64Array, Labels, Mask
from thermart.domain.summary import DetectionLimits, QualityNote
from thermart.utils.parallel import run_parallel

_MIN_ADEQUATE_SNR = 30
# Below this pitch, a width that was typed in centimetres is a plausible cause.
_MAX_SUSPECT_PITCH_MM = 0.4
_POINT_KINDS = ("fill", "nail", "knot")
_PENDING_LIMITS = DetectionLimits(text="The reach is measured when the run has ended.")
_UNKNOWN_SUPPORT_NOTE = QualityNote(
    code="support-unknown",
    severity="info",
    text=(
        "The frames do not show whether this is a panel, a canvas or a wall, so no depth or gap "
        "is given."
    ),
    advice="Name the support in the set-up, or analyse again with --support.",
)


class TrainedDetection:
    """Accumulates frames of `shape` at the detector's working size, and runs it on them."""

    def __init__(
        self,
        shape: tuple[int, int],
        network: Network,
        calibration: DetectorCalibration,
        *,
        unit: str,
        pitch_mm: float | None,
        support: str | None,
    ) -> None:
        self._shape, self._network, self._calibration = shape, network, calibration
        self._unit, self._pitch_mm, self._support = unit, pitch_mm, support
        # The network runs at the first of these pitches, and at the second as a cross-check.
        pitches_mm = [pitch_mm if is_calibrated_pitch(shape, pitch_mm) else None]
        is_suspect = pitches_mm[0] is not None and pitches_mm[0] < _MAX_SUSPECT_PITCH_MM
        if is_suspect and get_working_shape(shape, None) > get_working_shape(shape, pitch_mm):
            pitches_mm.append(None)
        self._accumulators = {
            pitch: TransferAccumulator(get_working_shape(shape, pitch, support))
            for pitch in pitches_mm
        }

    def push(self, frame: Float32Array, time_s: float) -> None:
        for accumulator in self._accumulators.values():
            accumulator.push(frame, time_s)

    def detect_defects(
        self,
        timeline: Timeline,
        invalid_masks: MasksByCause,
        run_step_detector: Callable[[], DetectionOutput | None],
        *,
        is_final: bool,
    ) -> DetectionOutput | None:
        """Return the detector's output, or None if the thermal response is unlike a painting's.

        The findings of `run_step_detector` are added. The limits are measured only if `is_final`.
        """
        calibration = self._calibration
        segment = partial(self._segment_view, timeline, merge_masks(invalid_masks))
        segmentation, step_output = cast(
            tuple[Segmentation, DetectionOutput | None], run_parallel(segment, run_step_detector)
        )
        last_pass, support = segmentation.last_pass, segmentation.support
        conditions, transfer = last_pass.conditions, last_pass.transfer
        is_weak = last_pass.signal_to_noise < _MIN_ADEQUATE_SNR
        if (
            conditions.lamps_on is not None
            and not is_weak
            and not calibration.is_in_domain(compute_step_shape(transfer, conditions.lamps_on))
        ):
            # The support of such an object is uncertain, and with it the scale of depths.
            return step_output and replace(
                step_output, depths_mm=None, limits=limits.UNCALIBRATED_LIMITS
            )

        is_scale_valid = self._pitch_mm is None or conditions.pitch_mm is not None
        # Depth comes from the timing, which a late start leaves uncertain.
        depth_support = support if is_scale_valid and timeline.phases.lead_s == 0 else None
        depths_mm = gaps_mm = None
        if depth_support:
            depths_mm = calibration.compute_depth_ranges_mm(
                segmentation.depth_estimates, depth_support
            )
            gaps_mm = calibration.compute_gap_ranges_mm(segmentation.gap_estimates)
        output = DetectionOutput(
            likelihood=segmentation.likelihood,
            candidates=segmentation.candidates,
            confidence=segmentation.candidates.compute_confidence(calibration.confidence_weights),
            min_confidence=calibration.min_confidence,
            depths_mm=depths_mm,
            gaps_mm=gaps_mm,
            structures=segmentation.find_structures(calibration.min_structure_confidence),
            support=support,
            surround=segmentation.surround,
            invisible_masks={
                **invalid_masks,
                InvisibilityCause.GILDED: segmentation.gilded,
                InvisibilityCause.UNHEATED: segmentation.unheated,
            },
            images=transfer.bands,
            limits=limits.UNCALIBRATED_LIMITS,
            calibration=CALIBRATION_TEXT,
            notes=self._make_notes(segmentation),
        )

        def estimate_gaps_mm(labels: Labels, weights: Float32Array) -> Float64Array:
            estimates = segmentation.average_estimates("log_gap", labels, weights)
            return calibration.compute_gap_ranges_mm(estimates)

        if step_output and support != "wall":
            output = add_step_findings(output, step_output, estimate_gaps_mm)

        def compute_slices() -> DepthSlices:
            slices = compute_depth_slices(
                transfer,
                last_pass.inputs,
                paint=conditions.paint,
                support=support,
                pitch_mm=conditions.pitch_mm,
            )
            return slices if depth_support else replace(slices, depths_mm=None)

        def determine_limits() -> DetectionLimits:
            if not segmentation.searched.any():
                return quality.NO_DETECTION_LIMITS
            is_dated = timeline.phases.lead_s is not None
            if not (segmentation.has_known_depth_scale and is_scale_valid and is_dated):
                return limits.UNCALIBRATED_LIMITS
            return self._measure_limits(segmentation, output) if is_final else _PENDING_LIMITS

        detection_limits, slices = cast(
            tuple[DetectionLimits, DepthSlices], run_parallel(determine_limits, compute_slices)
        )
        return replace(output, images=slices, limits=detection_limits)

    def _segment_view(self, timeline: Timeline, invalid: Mask) -> Segmentation:
        phases = timeline.phases
        # A sine wave has no switches, so its inferred timing is too coarse to tell the materials.
        is_inferred_sine = phases.inferred and phases.waveform == "sine"
        has_lamp_timing = phases.starts_at_rest and not is_inferred_sine
        segmentations = []
        for pitch_mm, accumulator in self._accumulators.items():
            sums = accumulator.get_sums()
            lamps_on = np.array(timeline.excitation.sample_states(sums.times_s))
            segmentations.append(
                segment_view(
                    sums,
                    self._network,
                    shape=self._shape,
                    pitch_mm=pitch_mm,
                    support=self._support,
                    lamps_on=lamps_on if has_lamp_timing else None,
                    invalid=invalid,
                )
            )
        first, last = segmentations[0], segmentations[-1]
        weights = self._calibration.confidence_weights
        prefers_unscaled = has_more_findings(
            last.candidates.compute_confidence(weights),
            first.candidates.compute_confidence(weights),
            self._calibration.min_confidence,
        )
        return last if prefers_unscaled else first

    def _measure_limits(
        self, segmentation: Segmentation, output: DetectionOutput
    ) -> DetectionLimits:
        def detect_gaps(transfer: TransferImages, window: tuple[slice, slice]) -> Labels:
            candidates = resegment_window(segmentation, transfer, window, self._network)
            return self._calibration.select_labels(candidates)

        last_pass = segmentation.last_pass
        is_finding = np.append(False, output.confidence >= output.min_confidence)
        unsound = ~segmentation.searched | is_finding[output.candidates.labels]
        if structures := output.structures:
            is_point = np.array([False, *(kind in _POINT_KINDS for kind in structures.kinds)])
            unsound |= is_point[structures.labels]
        return measure_limits(
            last_pass.transfer,
            last_pass.inputs,
            ~reduce_mask(unsound, last_pass.conditions.paint.shape),
            detect_gaps,
            support=segmentation.support,
            pitch_mm=self._pitch_mm,
            binning=self._shape[1] / last_pass.conditions.paint.shape[1],
        )

    def _make_notes(self, segmentation: Segmentation) -> list[QualityNote]:
        last_pass, notes = segmentation.last_pass, []
        if last_pass.signal_to_noise < _MIN_ADEQUATE_SNR:
            rise = np.ptp(last_pass.transfer.mean_course)
            unit = "K" if self._unit == "kelvin" else self._unit
            notes.append(quality.make_low_heat_note(f"{rise:.2f} {unit}"))
        amplitude = resize_image(last_pass.transfer.amplitude, self._shape)
        notes += quality.make_illumination_notes(amplitude, segmentation.searched)
        if self._pitch_mm is not None and last_pass.conditions.pitch_mm is None:
            notes.append(limits.make_scale_note(self._shape, self._pitch_mm))
        if segmentation.support is None and segmentation.searched.any():
            notes.append(_UNKNOWN_SUPPORT_NOTE)
        return notes
