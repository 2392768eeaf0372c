"""Defect detection for one view: the trained detector inside its domain, anomalies outside it."""

from dataclasses import replace

import numpy as np

from thermart.analysis.detection import quality
from thermart.analysis.detection.anomaly import detect_anomalies, is_auto_scaled
from thermart.analysis.detection.calibration import DetectorCalibration
from thermart.analysis.detection.disturbance import find_disturbed_areas
from thermart.analysis.detection.findings import DetectionOutput
from thermart.analysis.detection.time_bins import TimeBins
from thermart.analysis.detection.version1.detection import check_step_domain, run_version1_detector
from thermart.analysis.detection.version1.features import is_calibrated_pitch
from thermart.analysis.detection.visibility import (
    InvisibilityCause,
    MasksByCause,
    find_invalid_areas,
    merge_masks,
)
from thermart.analysis.detection.working_scale import MIN_WORKING_SIDE_PX
from thermart.analysis.excitation import Timeline
from thermart.analysis.image_ops import RegionCropper
from thermart.analysis.preprocessing.preprocessor import PreprocessingLog
from thermart.domain.arrays import Float32Array
from thermart.domain.inspection import Region
from thermart.domain.summary import QualityNote
from thermart.models.detector import Detector
from thermart.pipeline.assessment import Assessment, DetectionPath, make_assessment
from thermart.pipeline.frame_log import FrameLog
from thermart.pipeline.trained_detection import TrainedDetection

_MIN_FRAME_COUNT = 14
_MIN_PREVIEW_COOLING_S = 10.0
_MIN_RESPONSE_S = 10.0
# With less of a heating that began before the recording, the frames show mostly its cooling.
_MAX_MISSED_HEATING_S = 2.0
_MIN_LATE_HEATING_S = 10.0
_LATE_START_NOTE = QualityNote(
    code="late-start",
    severity="info",
    text="The recording starts after the heating did, so the findings have no depth or gap.",
)


class DefectDetector:
    """Accumulates preprocessed frames in bounded memory, and finds defects in them."""

    def __init__(
        self,
        shape: tuple[int, int],
        *,
        unit: str,
        pitch_mm: float | None,
        support: str | None,
        region: Region | None,
        detector: Detector,
        step_detector: Detector | None = None,
        timed: bool = True,
    ) -> None:
        self._unit, self._pitch_mm, self._detector, self._timed = unit, pitch_mm, detector, timed
        self._support, self._region, self._step_detector = support, region, step_detector
        self._cropper = RegionCropper(shape, region)
        self._bins = TimeBins(self._cropper.shape)
        self._trained: TrainedDetection | None = None
        if timed and isinstance(detector.calibration, DetectorCalibration):
            self._trained = TrainedDetection(
                self._cropper.shape,
                detector.run_named_inference,
                detector.calibration,
                unit=unit,
                pitch_mm=pitch_mm,
                support=support,
            )

    def push(self, frame: Float32Array, time_s: float) -> None:
        frame = self._cropper.crop(frame)
        self._bins.push(frame, time_s)
        if self._trained:
            self._trained.push(frame, time_s)

    def get_preview(self, frame_log: FrameLog, log: PreprocessingLog) -> Assessment | None:
        """Return an assessment without limits once a heating has ended, and None before."""
        lamp_states = frame_log.lamp_states
        is_unheated = lamp_states[-1] is not None and not any(lamp_states)
        is_first_heating = lamp_states[-1] and all(lamp_states[lamp_states.index(True) :])
        if is_unheated or is_first_heating or frame_log.used_count < _MIN_FRAME_COUNT:
            return None
        timeline = self.resolve_timeline(frame_log)
        intervals_s = timeline.excitation.intervals_s
        cooling_start_s = intervals_s[0][1] if intervals_s else timeline.times_s[0]
        if timeline.times_s[-1] - cooling_start_s < _MIN_PREVIEW_COOLING_S:
            return None
        return self._assess_timeline(timeline, log, is_final=False)

    def assess_defects(self, frame_log: FrameLog, log: PreprocessingLog) -> Assessment:
        """Return the maps, findings, limits and notes of the frames, after `resolve_timeline`."""
        return self._assess_timeline(frame_log.get_timeline(), log, is_final=True)

    def resolve_timeline(self, frame_log: FrameLog) -> Timeline:
        """Return the timeline, after discarding phases that only auto-scaling has produced."""
        phases = frame_log.get_timeline().phases
        is_suspect = self._unit != "kelvin" and phases.inferred and phases.kind != "pulses"
        if is_suspect and is_auto_scaled(self._bins):
            frame_log.discard_phases()
        return frame_log.get_timeline()

    def _assess_timeline(
        self, timeline: Timeline, log: PreprocessingLog, *, is_final: bool
    ) -> Assessment:
        path: DetectionPath = "detector"
        notes = quality.make_frame_notes(log, timeline.times_s)
        if self._bins.times_s and timeline.excitation.intervals_s:
            # A recorded switch on dates nothing if the frames after it were left out.
            missed_s = self._bins.times_s[0] - timeline.excitation.start_s
            if missed_s > _MAX_MISSED_HEATING_S:
                timeline = replace(timeline, phases=replace(timeline.phases, lead_s=None))
        domain_error = self._check_domain(timeline)
        output = None if domain_error else self._run_detector(timeline, log, is_final=is_final)
        if output is None:
            path, output = "model-free", self._detect_anomalies(timeline, log)
            reason = domain_error or "the object does not warm and cool as a painting does"
            text = (
                f"The trained detector was not used, because {reason}. The findings are areas that "
                "behave unlike the rest, and have no depth."
            )
            notes.append(QualityNote(code="model-free", severity="info", text=text))
        elif timeline.phases.lead_s != 0:
            output = replace(output, depths_mm=None)
            notes.append(_LATE_START_NOTE)
        return make_assessment(
            replace(output, support=self._support or output.support),
            path,
            notes,
            frame_shape=self._cropper.frame_shape,
            region=self._region,
            pitch_mm=self._pitch_mm,
        )

    def _check_domain(self, timeline: Timeline) -> str | None:
        """Return why the detector was not trained for this recording, or None if it was."""
        phases, excitation, times_s = timeline.phases, timeline.excitation, self._bins.times_s
        if phases.kind in ("none", "cooling", "flash"):
            return f"the recording shows {phases.text}"
        if not self._timed:
            return "the frames' times are unknown"
        if min(self._bins.shape) < MIN_WORKING_SIDE_PX or len(times_s) < _MIN_FRAME_COUNT:
            return "the frames are too small or too few"
        if self._trained is None:
            return check_step_domain(self._bins, timeline)
        if times_s[-1] - max(excitation.start_s, times_s[0]) < _MIN_RESPONSE_S:
            return f"less than {_MIN_RESPONSE_S:g} s of heating and cooling was recorded"
        recorded_heating_s = excitation.on_time_s - excitation.truncate_at(times_s[0]).on_time_s
        if phases.lead_s is None and recorded_heating_s < _MIN_LATE_HEATING_S:
            return "the recording shows only the end of a heating"
        return None

    def _run_detector(
        self, timeline: Timeline, log: PreprocessingLog, *, is_final: bool
    ) -> DetectionOutput | None:
        invalid_masks = self._find_invalid_areas(log, max_saturated_count=1)
        disturbed = find_disturbed_areas(self._bins)
        invalid_masks[InvisibilityCause.DISTURBED] = disturbed & ~merge_masks(invalid_masks)
        if self._trained is None:
            return self._run_version1(self._detector, timeline, invalid_masks)

        def run_step_detector() -> DetectionOutput | None:
            pitch_mm = self._pitch_mm
            is_trained_pitch = pitch_mm is None or is_calibrated_pitch(self._bins.shape, pitch_mm)
            is_step = timeline.phases.kind == "step" and not check_step_domain(self._bins, timeline)
            if self._step_detector and is_step and is_trained_pitch and self._support != "wall":
                return self._run_version1(self._step_detector, timeline, invalid_masks)
            return None

        return self._trained.detect_defects(
            timeline, invalid_masks, run_step_detector, is_final=is_final
        )

    def _run_version1(
        self, detector: Detector, timeline: Timeline, invalid_masks: MasksByCause
    ) -> DetectionOutput | None:
        assert not isinstance(detector.calibration, DetectorCalibration)
        return run_version1_detector(
            detector.run_inference,
            detector.calibration,
            self._bins,
            timeline.excitation.advance_start(timeline.phases.lead_s or 0.0),
            invalid_masks,
            unit=self._unit,
            pitch_mm=self._pitch_mm,
        )

    def _detect_anomalies(self, timeline: Timeline, log: PreprocessingLog) -> DetectionOutput:
        phases = timeline.phases
        baseline_end_s = timeline.times_s[phases.heating] if phases.starts_at_rest else -np.inf
        return detect_anomalies(
            self._bins,
            self._find_invalid_areas(log, max_saturated_count=len(self._bins.times_s) // 2),
            baseline_end_s=None if phases.kind == "none" else baseline_end_s,
            unit=self._unit,
            pitch_mm=self._pitch_mm,
        )

    def _find_invalid_areas(
        self, log: PreprocessingLog, *, max_saturated_count: int
    ) -> MasksByCause:
        masks = find_invalid_areas(log, max_saturated_count=max_saturated_count)
        return {cause: self._cropper.crop(mask) for cause, mask in masks.items()}
