"""Runs the rounds of a study and writes its output files."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import msgspec
import numpy as np
import torch

from thermart.analysis.decomposition.batch_pct import pct
from thermart.analysis.decomposition.gram import compute_reciprocal
from thermart.analysis.decomposition.sparse_pct import sparse_pct
from thermart.analysis.metrics import get_defect_ids, score_components
from thermart.analysis.scene_signature import SceneSignature
from thermart.domain.arrays import Float32Array, Labels
from thermart.models.cae import Cae
from thermart.models.generator import Generator
from thermart.utils.files import write_atomically
from thermart_export.onnx_export import export_checkpoint
from thermart_export.study.figures import draw_components, draw_rounds
from thermart_export.study.schema import (
    CPCT,
    GPCT,
    HALF_GPCT,
    HALF_PCT,
    PCT,
    SPCT,
    DiversityMetrics,
    StudyDesign,
    StudyResult,
)
from thermart_export.study.tables import format_tables
from thermart_training.cae.task import CaeTask
from thermart_training.datasets import TrainingSequence
from thermart_training.settings import CaeSettings, SnganSettings, TrainingSettings
from thermart_training.sngan.task import SnganTask
from thermart_training.trainer import TrainingTask, train_network

BLUR_PX = 1.2
ProgressCallback = Callable[[str, int, int, Mapping[str, float]], None]


@dataclass(frozen=True)
class RoundResult:
    """A method's (k, H, W) components, at the size of the measured frames."""

    method: str
    maps: Float32Array
    diversity: DiversityMetrics | None = None


def compute_pct_variants(frames: Float32Array) -> Float32Array:
    """Return eight centred components, followed by eight standardised ones."""
    return np.concatenate([pct(frames), pct(frames, standardize=True)])


def blur_frames(frames: Float32Array) -> Float32Array:
    return np.stack([cv2.GaussianBlur(frame, (0, 0), BLUR_PX) for frame in frames])


def run_rounds(
    sequence: TrainingSequence, design: StudyDesign, directory: Path, on_progress: ProgressCallback
) -> Iterator[RoundResult]:
    """Run the paper's four methods, then the controls. Networks are saved under `directory`."""
    frames = sequence.frames
    height, width = frames.shape[1:]
    half = replace(sequence, frames=_resize_images(frames, max(height // 2, 1), max(width // 2, 1)))
    pct_maps = compute_pct_variants(frames)
    yield RoundResult(PCT, pct_maps)
    standardized = (frames - frames.mean(axis=0)) * compute_reciprocal(frames.std(axis=0))
    yield RoundResult(SPCT, np.concatenate([sparse_pct(frames), sparse_pct(standardized)]))
    for method, name, training_sequence, round_count in (
        (GPCT, "sngan-full", sequence, design.full_rounds),
        (HALF_GPCT, "sngan-half", half, design.rounds),
    ):
        for seed in range(design.seed, design.seed + round_count):
            settings: TrainingSettings = SnganSettings(epochs=design.sngan_epochs, seed=seed)
            generator = Generator(
                _train_and_export(
                    SnganTask,
                    training_sequence,
                    settings,
                    directory / f"{name}-{seed}",
                    on_progress,
                )
            )
            generated = generator.generate_frames(
                SceneSignature.from_frames(training_sequence.frames)
            )
            maps = _resize_images(
                compute_pct_variants(np.concatenate([training_sequence.frames, generated])),
                height,
                width,
            )
            yield RoundResult(
                method, maps, measure_diversity(generator.sample_frames(), training_sequence.frames)
            )
    for seed in range(design.seed, design.seed + design.rounds):
        settings = CaeSettings(epochs=design.cae_epochs, seed=seed)
        cae = Cae(
            _train_and_export(CaeTask, sequence, settings, directory / f"cae-{seed}", on_progress)
        )
        yield RoundResult(CPCT, compute_pct_variants(cae.denoise_frames(frames, sequence.unit)))
    yield RoundResult(f"{PCT}, centred only", pct_maps[:8])
    yield RoundResult(f"{PCT}, standardised only", pct_maps[8:])
    yield RoundResult(HALF_PCT, _resize_images(compute_pct_variants(half.frames), height, width))
    yield RoundResult(f"Blur, then {PCT}", compute_pct_variants(blur_frames(frames)))
    yield RoundResult(
        f"{CPCT}, shipped CAE", compute_pct_variants(Cae().denoise_frames(frames, sequence.unit))
    )


def _train_and_export(
    task_type: Callable[..., TrainingTask],
    sequence: TrainingSequence,
    settings: TrainingSettings,
    directory: Path,
    on_progress: ProgressCallback,
) -> Path:
    def create_task(device: torch.device) -> TrainingTask:
        return task_type([sequence], settings, device)

    checkpoint = train_network(
        create_task, settings, directory, resume=True, on_epoch=partial(on_progress, directory.name)
    )
    export_checkpoint(checkpoint, directory / "model.onnx")
    return directory / "model.onnx"


def _resize_images(images: Float32Array, height: int, width: int) -> Float32Array:
    interpolation = cv2.INTER_AREA if height < images.shape[1] else cv2.INTER_LINEAR
    return np.stack(
        [cv2.resize(image, (width, height), interpolation=interpolation) for image in images]
    )


def measure_diversity(generated: Float32Array, measured: Float32Array) -> DiversityMetrics:
    """Compare (N, H, W) `generated` frames with the (T, H, W) `measured` training frames."""
    signature = SceneSignature.from_frames(measured)
    fake, real = (
        (frames - signature.compute_mean_frame()).reshape(len(frames), -1)
        for frames in (generated, measured)
    )
    nearest = (np.square(real).sum(axis=1) - 2 * fake @ real.T).argmin(axis=1)
    means = real.mean(axis=1)
    heating_count = int((nearest <= means.argmax()).sum())
    return DiversityMetrics(
        heating=heating_count,
        cooling=len(nearest) - heating_count,
        distinct=len(set(nearest)),
        span=float(np.ptp(fake.mean(axis=1)) / (np.ptp(means) or 1.0)),
        spread=SceneSignature.from_frames(generated).compute_rms_deviation()
        / signature.compute_rms_deviation(),
        error=float(np.median(np.sqrt(np.square(fake - real[nearest]).mean(axis=1)))),
    )


def run_study(
    sequence: TrainingSequence,
    labels: Labels,
    design: StudyDesign,
    directory: Path,
    on_progress: ProgressCallback,
) -> str:
    """Write the study to `directory`, resuming any rounds in it, and return the tables."""
    scores, diversity = defaultdict(list), defaultdict(list)
    figure_maps: dict[str, Float32Array] = {}
    for result in run_rounds(sequence, design, directory / "rounds", on_progress):
        scores[result.method].append(
            score_components(result.maps, labels, cell_px=design.cell_px, beta=design.beta)
        )
        if result.diversity:
            diversity[result.method].append(result.diversity)
        if len(result.maps) > 8:
            figure_maps.setdefault(result.method, result.maps)
    study = StudyResult(
        source=sequence.source,
        design=design,
        defects=get_defect_ids(labels),
        scores=dict(scores),
        variety=dict(diversity),
    )
    tables = format_tables(study)
    files = {
        "study.json": msgspec.json.format(msgspec.json.encode(study)),
        "tables.md": tables.encode(),
    }
    for name, content in files.items():
        with write_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(content)
    draw_components(figure_maps, labels, directory / "figure7.png")
    draw_rounds(study, directory / "figure8.png")
    return tables
