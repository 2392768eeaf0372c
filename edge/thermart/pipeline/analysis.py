"""The analysis of one sequence, fed frame by frame by the station or from a file."""

import platform
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import cv2
import msgspec
import numpy as np
import scipy

from thermart import __version__
from thermart.analysis.decomposition.gram import VALID_VALUE_RULE
from thermart.analysis.detection import quality
from thermart.analysis.detection.interruption import add_interruption_note
from thermart.analysis.dose import DoseAccumulator, apply_guard_peaks
from thermart.analysis.frame_stack import copy_as_float32
from thermart.analysis.image_ops import RegionCropper
from thermart.analysis.preprocessing.leading_frames import LeadingFrameDetector
from thermart.analysis.preprocessing.preprocessor import FramePreprocessor
from thermart.domain.arrays import Float32Array, UInt8Image
from thermart.domain.inspection import Inspection, Region
from thermart.domain.methods import DEFAULT_METHODS, MAX_COMPONENT_COUNT, parse_methods
from thermart.domain.sequence import FrameRecord
from thermart.domain.summary import InputInfo, QualityNote, Summary
from thermart.domain.support import validate_support
from thermart.domain.units import validate_pitch_mm
from thermart.errors import ThermartError
from thermart.models.model_set import ModelSet
from thermart.models.runtime import ONNX_RUNTIME_VERSION
from thermart.pipeline.assessment import Assessment
from thermart.pipeline.detection import DefectDetector
from thermart.pipeline.frame_log import FrameLog
from thermart.pipeline.methods import MethodContext, MethodOutput, MethodSet
from thermart.pipeline.refresh_schedule import RefreshSchedule
from thermart.storage.result_data import ResultData
from thermart.utils.parallel import limit_blas_threads, run_parallel

MIN_FRAME_COUNT = 3
_ASSESSMENT_INTERVAL = 20
_ASSESSMENT_RETRY_INTERVAL = 3
_MAX_PARALLEL_PIXEL_COUNT = 150_000
_VERSIONS = {
    "thermart": __version__,
    "python": platform.python_version(),
    **{module.__name__: module.__version__ for module in (np, scipy, cv2)},
    "onnxruntime": ONNX_RUNTIME_VERSION,
}


@dataclass(frozen=True)
class Preview:
    """What one call of `Analysis.get_preview` refreshed, after `frame_count` frames."""

    frame_count: int
    components: dict[str, Float32Array]
    assessment: Assessment | None


class Analysis:
    """Preprocesses each frame, and passes it to every method and to the defect detector.

    It is not thread-safe. The result depends only on the pushed frames, so the station and
    `analyze` agree.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        *,
        unit: str,
        methods: Iterable[str] = DEFAULT_METHODS,
        models: ModelSet | None = None,
        component_count: int = 8,
        region: Region | None = None,
        pitch_mm: float | None = None,
        support: str | None = None,
        timed: bool = True,
    ) -> None:
        if not 1 <= component_count <= MAX_COMPONENT_COUNT:
            raise ThermartError(
                f"components must be from 1 to {MAX_COMPONENT_COUNT}, not {component_count}"
            )
        validate_pitch_mm(pitch_mm)
        validate_support(support)
        self._support = support
        self._method_names = names = parse_methods(methods)
        self._models = (models or ModelSet.load(names)).select_for_methods(names)
        self._models.check_input(shape, unit)
        self._unit, self._pitch_mm, self._timed = unit, pitch_mm, timed
        self._component_count, self._region = component_count, region
        self._cropper = RegionCropper(shape, region)
        self._leading_frames = LeadingFrameDetector(unit=unit)
        self._create_stages(leading_outlier_count=0)

    def push(self, record: FrameRecord) -> None:
        """Add the next raw frame. Its pixels are copied, so the caller may reuse their buffer."""
        if record.pixels.shape != self._cropper.frame_shape:
            raise ThermartError(
                f"frame {self._frame_log.received_count} has shape {record.pixels.shape}, "
                f"expected {self._cropper.frame_shape}"
            )
        record = _copy_record(record)
        self._process_record(record)
        self._leading_frames.push(record.pixels, is_flagged=record.obscured or record.frozen)

    def get_preview(self) -> Preview:
        """Return maps of the frames so far. This is expensive: skip it while frames are queued."""
        log, schedule = self._frame_log, self._assessment_schedule
        if log.used_count < 2:
            return Preview(log.received_count, {}, None)
        assessment = None
        with limit_blas_threads():
            if schedule.is_due(log.used_count):
                if assessment := self._detector.get_preview(log, self._preprocessor.log):
                    schedule.mark_refreshed(log.used_count)
                else:
                    schedule.defer_until(log.used_count + _ASSESSMENT_RETRY_INTERVAL)
            components = self._expand_maps(self._methods.get_previews())
        return Preview(log.received_count, components, assessment)

    def finalize(
        self,
        *,
        name: str = "",
        photo: UInt8Image | None = None,
        simulated: bool = False,
        notes: Iterable[str] = (),
        inspection: Inspection | None = None,
        settings: Mapping[str, Any] | None = None,
        frames: Iterable[Float32Array] | None = None,
    ) -> ResultData:
        """End the analysis and return its result.

        `notes` come from the reader, and `settings` are stored with the analysis's own. `frames`
        yields the raw frames again. It is read if the first frames prove to be outliers, to
        restart without them; or else after rank truncation, to make the weakest PCT maps exact.
        """
        with limit_blas_threads():
            if leading_outlier_count := self._leading_frames.count_outliers():
                self._restart_without_outliers(frames, leading_outlier_count)
                frames = None
        log = self._frame_log
        if log.used_count < MIN_FRAME_COUNT:
            raise ThermartError(
                f"too few frames: an analysis needs {MIN_FRAME_COUNT} that are not blank, repeated "
                f"or obscured, with values {VALID_VALUE_RULE}, and this has {log.used_count} of "
                f"{log.received_count}"
            )
        timeline = self._detector.resolve_timeline(log)
        outputs, assessment = self._finalize_stages(frames)
        dose = self._dose.compute_dose(timeline, timed=self._timed)
        stage_notes = (
            *assessment.quality,
            *quality.make_phase_notes(timeline.phases, timed=self._timed),
            *(note for output in outputs.values() for note in output.notes),
            *(QualityNote(code="input", severity="info", text=text) for text in notes),
        )
        all_notes = add_interruption_note(
            quality.reconcile_notes(stage_notes, support=assessment.support),
            inspection,
            last_frame_s=log.last_frame_s,
        )
        height, width = self._cropper.frame_shape
        summary = Summary(
            findings=tuple(assessment.findings),
            structures=tuple(assessment.structures),
            support=assessment.support,
            slice_depths_mm=assessment.slice_depths_mm,
            verdict=quality.format_verdict(
                len(assessment.findings),
                assessment.visible_fraction,
                assessment.limits,
                all_notes,
                has_region=self._region is not None,
                has_surround=any(one.kind == "surround" for one in assessment.structures),
            ),
            quality=all_notes,
            reach=assessment.limits,
            path=assessment.path,
            calibration=assessment.calibration,
            visible_fraction=assessment.visible_fraction,
            dose=apply_guard_peaks(dose, inspection),
            simulated=simulated,
            input=InputInfo(
                name=name,
                sha256=log.sha256,
                frames=log.received_count,
                height=height,
                width=width,
                unit=self._unit,
                duration_s=log.duration_s,
                pitch_mm=self._pitch_mm,
            ),
            models=self._models.get_hashes(),
            versions=dict(_VERSIONS),
            settings={
                "methods": list(self._method_names),
                "components": self._component_count,
                "region": msgspec.to_builtins(self._region),
                "support": self._support,
                "detector_input_version": self._models.detector.calibration.features,
                **(settings or {}),
                **{key: output.settings for key, output in outputs.items() if output.settings},
                "frames_used": log.used_count,
                "leading_outliers": leading_outlier_count,
                "phases": msgspec.to_builtins(timeline.phases),
                "photo": photo is not None,
                "timed": self._timed,
            },
            inspection=inspection,
        )
        maps = {key: values for output in outputs.values() for key, values in output.maps.items()}
        return ResultData(summary, {**self._expand_maps(maps), **assessment.maps}, photo)

    def _create_stages(self, *, leading_outlier_count: int) -> None:
        """Create every stage that accumulates frames."""
        shape, unit = self._cropper.frame_shape, self._unit
        self._frame_log = FrameLog()
        self._preprocessor = FramePreprocessor(
            shape, unit=unit, leading_outlier_count=leading_outlier_count
        )
        self._dose = DoseAccumulator()
        self._methods = MethodSet(
            self._method_names,
            MethodContext(self._cropper, unit, self._models, self._component_count),
        )
        self._detector = DefectDetector(
            shape,
            unit=unit,
            pitch_mm=self._pitch_mm,
            support=self._support,
            region=self._region,
            detector=self._models.detector,
            step_detector=self._models.step_detector,
            timed=self._timed,
        )
        self._assessment_schedule = RefreshSchedule(_ASSESSMENT_INTERVAL)

    def _process_record(self, record: FrameRecord) -> None:
        self._frame_log.append_record(record)
        with limit_blas_threads():
            frame = _preprocess_record(self._preprocessor, record)
            if frame is None:
                return
            self._frame_log.mark_used(cv2.mean(self._cropper.crop(frame))[0])
            if self._unit == "kelvin":
                self._dose.push(frame, record.time_s, record.lamps_on)
            self._detector.push(frame, record.time_s)
            self._methods.push(frame)

    def _restart_without_outliers(
        self, frames: Iterable[Float32Array] | None, leading_outlier_count: int
    ) -> None:
        if frames is None:
            raise ThermartError(
                f"the first {leading_outlier_count} frames are outliers, and frames is None; pass "
                "the raw frames to restart without them"
            )
        records = self._frame_log.iter_records(frames)
        self._create_stages(leading_outlier_count=leading_outlier_count)
        for record in records:
            self._process_record(_copy_record(record))

    def _finalize_stages(
        self, raw_frames: Iterable[Float32Array] | None
    ) -> tuple[dict[str, MethodOutput], Assessment]:
        """Return each method's output by name, and the detector's assessment."""
        log = self._frame_log
        outputs = self._methods.finalize_early(log)

        def finalize_methods() -> None:
            frames = None if raw_frames is None else self._replay_frames(raw_frames)
            outputs.update(self._methods.finalize_remaining(log, frames))

        def assess_defects() -> Assessment:
            return self._detector.assess_defects(log, self._preprocessor.log)

        if self._cropper.shape[0] * self._cropper.shape[1] > _MAX_PARALLEL_PIXEL_COUNT:
            # The stored frames and the detector's arrays would not both fit in a gigabyte.
            finalize_methods()
            return outputs, assess_defects()
        return outputs, cast(Assessment, run_parallel(finalize_methods, assess_defects)[1])

    def _replay_frames(self, raw_frames: Iterable[Float32Array]) -> Iterator[Float32Array]:
        """Yield the used frames again, by preprocessing `raw_frames` from the start."""
        preprocessor = FramePreprocessor(self._cropper.frame_shape, unit=self._unit)
        for record in self._frame_log.iter_records(raw_frames):
            if (frame := _preprocess_record(preprocessor, record)) is not None:
                yield frame

    def _expand_maps(self, maps: dict[str, Float32Array]) -> dict[str, Float32Array]:
        return {name: self._cropper.expand(values) for name, values in maps.items()}


def _copy_record(record: FrameRecord) -> FrameRecord:
    return record._replace(pixels=copy_as_float32(record.pixels), time_s=float(record.time_s))


def _preprocess_record(preprocessor: FramePreprocessor, record: FrameRecord) -> Float32Array | None:
    return preprocessor.push(
        record.pixels,
        record.time_s,
        record.lamps_on,
        obscured=record.obscured,
        frozen=record.frozen,
    )
