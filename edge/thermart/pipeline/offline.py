"""Analysis of a whole sequence, by the same steps that the station takes."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from thermart.analysis import rank_sample
from thermart.analysis.frame_stack import validate_stack, validate_times
from thermart.domain.inspection import Region
from thermart.domain.methods import DEFAULT_METHODS, parse_methods
from thermart.domain.sequence import Sequence
from thermart.errors import ThermartError
from thermart.models.model_set import ModelSet
from thermart.pipeline.analysis import MIN_FRAME_COUNT, Analysis
from thermart.pipeline.methods import METHOD_FAILED_CODE
from thermart.storage.result_data import ResultData
from thermart.utils.parallel import limit_blas_threads


def analyze(
    sequence: Sequence,
    methods: Iterable[str] = DEFAULT_METHODS,
    *,
    models: ModelSet | Iterable[str | os.PathLike[str]] = (),
    components: int = 8,
    region: Region | None = None,
    support: str | None = None,
    progress: Callable[[int], object] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> ResultData:
    """Analyse a whole sequence. `thermart.analyze` documents the parameters."""
    if not isinstance(sequence, Sequence):
        raise ThermartError(
            f"analyze takes a path or a Sequence, not {type(sequence).__name__}; wrap frames as "
            "thermart.Sequence(frames=…, unit=…, times_s=…)"
        )
    methods = parse_methods(methods)
    if not isinstance(models, ModelSet):
        model_paths = [models] if isinstance(models, str | os.PathLike) else models
        models = ModelSet.from_files(methods, model_paths)
        methods += models.methods
    _validate_sequence(sequence)
    inspection = sequence.inspection
    analysis = Analysis(
        (sequence.frames.shape[1], sequence.frames.shape[2]),
        unit=sequence.unit,
        methods=methods,
        models=models,
        component_count=components,
        region=region or (inspection.setup.region if inspection else None),
        pitch_mm=sequence.pitch_mm,
        support=inspection.setup.support if inspection and support is None else support,
        timed=sequence.timed,
    )
    sampler = rank_sample.RankSampler(sequence.frames.shape)
    # Each push would otherwise set and restore this limit.
    with limit_blas_threads():
        for index, record in enumerate(sequence.iter_records()):
            analysis.push(record)
            sampler.push(index, record.pixels)
            if progress:
                progress(index + 1)
    if inspection is None:
        settings = {**(settings or {}), rank_sample.SETTINGS_KEY: sampler.encode()}
        if default_fields := sequence.list_default_fields():
            settings = {**settings, "file_defaults": default_fields}
    result = analysis.finalize(
        name=sequence.name,
        photo=sequence.photo,
        simulated=sequence.simulated,
        notes=sequence.notes,
        inspection=inspection,
        settings=settings,
        frames=sequence.frames,
    )
    for note in result.summary.quality:
        if note.code == METHOD_FAILED_CODE:
            raise ThermartError(note.text)
    return result


def _validate_sequence(sequence: Sequence) -> None:
    frame_count = len(
        validate_stack(sequence.frames, min_frame_count=MIN_FRAME_COUNT, method="an analysis")
    )
    validate_times(sequence.times_s, frame_count)
    for name in "lamps", "obscured", "frozen":
        if (flags := getattr(sequence, name)) is not None and len(flags) != frame_count:
            raise ThermartError(
                f"expected {frame_count} values of {name}, one for each frame, got {len(flags)}"
            )
