"""Training sequences for the paper's networks."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from thermart.analysis.preprocessing.preprocessor import FramePreprocessor
from thermart.domain.arrays import Float32Array
from thermart.domain.sequence import Sequence
from thermart.errors import ThermartError
from thermart.models.card import TrainingSource
from thermart.recordings.loader import load
from thermart.recordings.options import ReadOptions

_MAX_VALUE_COUNT = 500_000_000


@dataclass(frozen=True)
class TrainingSequence:
    """(T, H, W) finite frames in memory."""

    name: str
    frames: Float32Array
    unit: str

    def __post_init__(self) -> None:
        if len(self.frames) < 2 or not np.ptp(self.frames, axis=0).any():
            raise ThermartError(f"{self.name} has no frames that differ; training needs at least 2")

    @property
    def source(self) -> TrainingSource:
        return TrainingSource(
            self.name, hashlib.sha256(np.ascontiguousarray(self.frames).data).hexdigest()
        )


def read_training_sequence(
    path: Path, options: ReadOptions | None = None, *, repair: bool = True
) -> TrainingSequence:
    """Load and preprocess the frames of `path`.

    If `repair` is false, they are preprocessed only if a value is not finite.
    """
    sequence = load(path, options or ReadOptions())
    if np.prod(sequence.frames.shape) > _MAX_VALUE_COUNT:
        raise ThermartError(
            f"{path} holds over 2 GB of frames, and training keeps them in memory; "
            "use a shorter sequence"
        )
    if repair or not np.isfinite(frames := np.asarray(sequence.frames[:])).all():
        frames = _preprocess_frames(sequence)
    return TrainingSequence(path.name or path.resolve().name, frames, sequence.unit)


def _preprocess_frames(sequence: Sequence) -> Float32Array:
    preprocessor = FramePreprocessor(sequence.frames.shape[1:], unit=sequence.unit)
    frames, frame_count = np.empty(sequence.frames.shape, np.float32), 0
    for record in sequence.iter_records():
        frame = preprocessor.push(
            record.pixels,
            record.time_s,
            record.lamps_on,
            obscured=record.obscured,
            frozen=record.frozen,
        )
        if frame is not None:
            frames[frame_count] = frame
            frame_count += 1
    return frames[:frame_count]


def get_common_unit(sequences: list[TrainingSequence]) -> str:
    """Return the unit of `sequences`, or raise a `ThermartError` if their units differ."""
    first = sequences[0]
    for sequence in sequences:
        if sequence.unit != first.unit:
            raise ThermartError(
                f"{first.name} is in {first.unit} and {sequence.name} in {sequence.unit}; "
                "train on one unit at a time"
            )
    return first.unit
