"""The analysis methods behind one protocol, and their registry.

To add a method, describe it in `domain.methods`, implement `Method` and list it in `REGISTRY`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from thermart.analysis.decomposition.gram import normalize_maps
from thermart.analysis.decomposition.incremental_pct import IncrementalPCT, compute_frame_capacity
from thermart.analysis.decomposition.sparse_pct import SPARSE_MODE_COUNT, compute_sparse_components
from thermart.analysis.image_ops import RegionCropper
from thermart.analysis.ppt import ppt
from thermart.analysis.scene_signature import SceneSignature
from thermart.analysis.tsr import estimate_pulse_and_baseline, tsr
from thermart.domain.arrays import Float32Array
from thermart.domain.methods import CPCT, GPCT, PCT, PPT, SPCT, STANDARDIZED_SUFFIX, TSR, MethodInfo
from thermart.domain.summary import QualityNote
from thermart.errors import ThermartError
from thermart.models.generator import GENERATED_FRAME_COUNT
from thermart.models.model_set import ModelSet
from thermart.pipeline.frame_file import TemporaryFrameFile
from thermart.pipeline.frame_log import FrameLog
from thermart.pipeline.refresh_schedule import RefreshSchedule
from thermart.utils.parallel import SerialExecutor

METHOD_FAILED_CODE = "method-left-out"

_MEASURED_MB = 370
# Denoised frames have few modes above their noise, so they lose less by rank truncation.
_DENOISED_MB = 40
# A preview of SPCT or GPCT takes as long as 40 previews of PCT.
_SLOW_PREVIEW_INTERVAL = 60
_TSR_BASELINE_TEXTS = {
    "cooling": "No frame shows the object at rest, so TSR extrapolates its resting level and the "
    "time of the pulse from the cooling.",
    "heating": "The first frame may not show the object at rest, but TSR counts time and rise "
    "from it, so its slopes have no physical scale.",
    "none": "The frames show no cooling, so TSR fits their values as they are, and its slopes "
    "have no physical scale.",
}


@dataclass(frozen=True)
class MethodOutput:
    """One method's part of a result. `maps` are (k, h, w), of the analysed region."""

    maps: dict[str, Float32Array] = field(default_factory=dict)
    settings: dict[str, Any] | None = None
    notes: tuple[QualityNote, ...] = ()


@dataclass
class MethodContext:
    """What a method is constructed from, and the frame stores that several methods share.

    A shared store exists only if a method requested it.
    """

    cropper: RegionCropper
    unit: str
    models: ModelSet
    component_count: int
    _measured_pct: IncrementalPCT | None = field(default=None, init=False)
    _frame_file: TemporaryFrameFile | None = field(default=None, init=False)

    def create_pct(self, max_megabytes: float) -> IncrementalPCT:
        height, width = self.cropper.shape
        capacity = compute_frame_capacity(max_megabytes, height * width)
        return IncrementalPCT(self.cropper.shape, self.component_count, exact_frames=capacity)

    def request_measured_pct(self) -> IncrementalPCT:
        """Return the shared decomposition of the preprocessed frames."""
        if self._measured_pct is None:
            self._measured_pct = self.create_pct(_MEASURED_MB)
        return self._measured_pct

    def request_frame_file(self) -> TemporaryFrameFile:
        """Return the shared file of all preprocessed frames, for methods that need them at once."""
        if self._frame_file is None:
            self._frame_file = TemporaryFrameFile(self.cropper.shape)
        return self._frame_file

    def push(self, frame: Float32Array) -> None:
        """Add the region of `frame` to the shared stores."""
        if self._measured_pct is not None:
            self._measured_pct.push(self.cropper.crop(frame))
        if self._frame_file is not None:
            self._frame_file.append(self.cropper.crop(frame))


class Method(Protocol):
    """An analysis method. One that only reads a shared store keeps the default `push`."""

    finalizes_early: ClassVar[bool] = False
    """Whether to finalize before all else, to release a private store ahead of peak memory."""

    def push(self, frame: Float32Array) -> None:
        """Add a preprocessed frame of the whole view. The caller never modifies it afterwards."""

    def get_preview(self) -> Float32Array | None:
        """Return (k, h, w) maps of the frames so far, or None if no new preview is due."""
        return None

    def finalize(self, frame_log: FrameLog, frames: Iterable[Float32Array] | None) -> MethodOutput:
        """Return the final maps, which must not depend on calls of `get_preview`.

        `frames`, if available, yields the pushed frames again. It is slow and can be read only
        once, which PCT does; other methods request a store from the `MethodContext`.
        """


class PctMethod(Method):
    """Principal component thermography."""

    def __init__(self, context: MethodContext) -> None:
        self._cropper, self._pct = context.cropper, context.request_measured_pct()

    def get_preview(self) -> Float32Array:
        return self._pct.maps()

    def finalize(self, frame_log: FrameLog, frames: Iterable[Float32Array] | None) -> MethodOutput:
        cropped_frames = None if frames is None else map(self._cropper.crop, frames)
        return _finalize_pct(PCT, self._pct, cropped_frames)


class CpctMethod(Method):
    """PCT of the frames after the autoencoder, which runs on another thread."""

    finalizes_early = True

    def __init__(self, context: MethodContext) -> None:
        assert context.models.cae is not None
        self._cropper, self._pct = context.cropper, context.create_pct(_DENOISED_MB)
        self._denoiser = context.models.cae.create_stream(self._cropper.frame_shape, context.unit)
        self._executor = SerialExecutor()

    def push(self, frame: Float32Array) -> None:
        self._executor.submit_job(
            lambda: self._pct.push(self._cropper.crop(self._denoiser.push(frame)))
        )

    def get_preview(self) -> Float32Array:
        self._executor.wait_for_jobs()
        return self._pct.maps()

    def finalize(self, frame_log: FrameLog, frames: Iterable[Float32Array] | None) -> MethodOutput:
        self._executor.wait_for_jobs()
        return _finalize_pct(CPCT, self._pct, None)


class SpctMethod(Method):
    """Sparse PCT."""

    def __init__(self, context: MethodContext) -> None:
        self._pct, self._component_count = context.request_measured_pct(), context.component_count
        self._schedule = RefreshSchedule(_SLOW_PREVIEW_INTERVAL, first_count=12)
        self._signs = _SignTracker()

    def get_preview(self) -> Float32Array | None:
        if not self._schedule.is_due(self._pct.frame_count):
            return None
        self._schedule.mark_refreshed(self._pct.frame_count)
        return self._signs.align_maps(self._compute_maps(final=False))

    def finalize(self, frame_log: FrameLog, frames: Iterable[Float32Array] | None) -> MethodOutput:
        return MethodOutput({SPCT.name: self._compute_maps(final=True)})

    def _compute_maps(self, *, final: bool) -> Float32Array:
        mode_count = max(SPARSE_MODE_COUNT, 2 * self._component_count)
        modes = self._pct.compute_modes(mode_count, final=final)
        return compute_sparse_components(modes, components=self._component_count)


class GpctMethod(Method):
    """PCT of the measured frames together with frames from a generator."""

    def __init__(self, context: MethodContext) -> None:
        assert context.models.generator is not None
        self._generator, self._cropper = context.models.generator, context.cropper
        self._pct = context.request_measured_pct()
        self._scene = SceneSignature(self._cropper.frame_shape)
        self._schedule = RefreshSchedule(_SLOW_PREVIEW_INTERVAL, first_count=20)
        self._signs = _SignTracker()

    def push(self, frame: Float32Array) -> None:
        self._scene.add_frame(frame)

    def get_preview(self) -> Float32Array | None:
        frame_count = self._pct.frame_count
        if not (self._schedule.is_due(frame_count) and self._generator.matches_scene(self._scene)):
            return None
        self._schedule.mark_refreshed(frame_count)
        maps = self._pct.compute_final_maps(extra_frames=self._generate_frames())
        return self._signs.align_maps(maps)

    def finalize(self, frame_log: FrameLog, frames: Iterable[Float32Array] | None) -> MethodOutput:
        try:
            generated_frames = self._generate_frames()
        except ThermartError as error:
            return _make_failure_output(GPCT, error)
        text = (
            f"The {GPCT.name} maps include {GENERATED_FRAME_COUNT} generated frames. Those are not "
            "evidence, and have no part in the findings."
        )
        return MethodOutput(
            maps={GPCT.name: self._pct.compute_final_maps(extra_frames=generated_frames)},
            settings={"generated_frames": GENERATED_FRAME_COUNT},
            notes=(QualityNote(code="generated-frames", severity="info", text=text),),
        )

    def _generate_frames(self) -> Float32Array:
        return self._cropper.crop(self._generator.generate_frames(self._scene))


class PptMethod(Method):
    """Pulsed phase thermography."""

    def __init__(self, context: MethodContext) -> None:
        self._frames, self._harmonic_count = context.request_frame_file(), context.component_count

    def finalize(self, frame_log: FrameLog, frames: Iterable[Float32Array] | None) -> MethodOutput:
        spectrum = ppt(self._frames, frame_log.used_times_s, harmonics=self._harmonic_count)
        return MethodOutput(
            maps={PPT.name: spectrum.unwrapped_phase, f"{PPT.name}_amplitude": spectrum.amplitude},
            settings={"frequencies_hz": spectrum.frequencies_hz.tolist()},
        )


class TsrMethod(Method):
    """Thermographic signal reconstruction."""

    def __init__(self, context: MethodContext) -> None:
        self._frames, self._map_count = context.request_frame_file(), context.component_count

    def finalize(self, frame_log: FrameLog, frames: Iterable[Float32Array] | None) -> MethodOutput:
        times_s, phases = frame_log.used_times_s, frame_log.get_used_phases()
        pulse_s, baseline = estimate_pulse_and_baseline(
            self._frames, times_s, frame_log.used_means, phases
        )
        start = 0 if phases.cooling >= len(times_s) else phases.cooling
        try:
            fit = tsr(self._frames, times_s, rest=baseline, pulse_s=pulse_s, start=start)
        except ThermartError as error:
            return _make_failure_output(TSR, error)
        after_pulse_s = fit.get_sample_times_s(self._map_count)
        text = _TSR_BASELINE_TEXTS.get(phases.kind, _TSR_BASELINE_TEXTS["cooling"])
        note = QualityNote(code="tsr-rest", severity="info", text=text)
        return MethodOutput(
            maps={
                TSR.name: fit.at(after_pulse_s, derivative=1),
                f"{TSR.name}_second": fit.at(after_pulse_s, derivative=2),
            },
            settings={
                "degree": len(fit.coefficients) - 1,
                "pulse_s": pulse_s,
                "after_pulse_s": after_pulse_s.tolist(),
            },
            notes=() if phases.starts_at_rest else (note,),
        )


REGISTRY: Mapping[str, Callable[[MethodContext], Method]] = {
    PCT.name: PctMethod,
    CPCT.name: CpctMethod,
    SPCT.name: SpctMethod,
    GPCT.name: GpctMethod,
    PPT.name: PptMethod,
    TSR.name: TsrMethod,
}


class MethodSet:
    """The methods of one analysis. Each is released as soon as it is finalized."""

    def __init__(self, names: Iterable[str], context: MethodContext) -> None:
        self._context = context
        self._methods = {name: REGISTRY[name](context) for name in names}

    def push(self, frame: Float32Array) -> None:
        """Add a preprocessed frame of the whole view, which must not be modified afterwards."""
        for method in self._methods.values():
            method.push(frame)
        self._context.push(frame)

    def get_previews(self) -> dict[str, Float32Array]:
        """Return the previews that are due, by method name."""
        previews = {name: method.get_preview() for name, method in self._methods.items()}
        return {name: maps for name, maps in previews.items() if maps is not None}

    def finalize_early(self, frame_log: FrameLog) -> dict[str, MethodOutput]:
        """Finalize the methods with `finalizes_early`, and return their outputs by name."""
        names = [name for name, method in self._methods.items() if method.finalizes_early]
        return {name: self._methods.pop(name).finalize(frame_log, None) for name in names}

    def finalize_remaining(
        self, frame_log: FrameLog, frames: Iterable[Float32Array] | None
    ) -> dict[str, MethodOutput]:
        """Finalize the other methods, and return their outputs by name."""
        # Without the context, a shared store is released with the last method that reads it.
        del self._context
        names = list(self._methods)
        return {name: self._methods.pop(name).finalize(frame_log, frames) for name in names}


class _SignTracker:
    """Keeps the arbitrary signs of components from flipping between previews."""

    def __init__(self) -> None:
        self._previous_maps: Float32Array | None = None

    def align_maps(self, maps: Float32Array) -> Float32Array:
        """Normalize `maps` in place, with the signs of the previous call's, and return them."""
        normalize_maps(maps.reshape(len(maps), -1), sign_reference=self._previous_maps)
        self._previous_maps = maps.copy()
        return maps


def _finalize_pct(
    info: MethodInfo, pct: IncrementalPCT, frames: Iterable[Float32Array] | None
) -> MethodOutput:
    """Compute the plain and the standardized maps. `frames` is read only after rank truncation."""
    if pct.is_exact or frames is None:
        maps, standardized = pct.compute_final_maps(), pct.compute_final_maps(standardize=True)
    else:
        maps, standardized = pct.compute_refined_maps(frames)
    return MethodOutput(
        maps={info.name: maps, info.name + STANDARDIZED_SUFFIX: standardized},
        settings={"exact": pct.is_exact},
    )


def _make_failure_output(info: MethodInfo, error: ThermartError) -> MethodOutput:
    """Report `error` as a note: a failed method must not lose the result of a heated painting."""
    text = f"{info.name} could not run: {error}."
    return MethodOutput(
        notes=(QualityNote(code=METHOD_FAILED_CODE, severity="warning", text=text),)
    )
