"""The SNGAN generator, which is valid only for the painting and view that it was trained on."""

from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from thermart.analysis.scene_signature import SceneSignature
from thermart.domain.arrays import Float32Array
from thermart.errors import ThermartError
from thermart.models.runtime import SHIPPED_DIRECTORY, OnnxModel

DEMO_GENERATOR = SHIPPED_DIRECTORY / "demo-generator.onnx"
GENERATED_FRAME_COUNT = 120
_MIN_CORRELATION = 0.8
_BATCH_SIZE = 8


class StoredSignature(msgspec.Struct, frozen=True):
    """The scene signature of the training frames: their shape, and the pattern as int8 bytes."""

    shape: tuple[int, ...]
    pattern: bytes

    @classmethod
    def from_signature(cls, signature: SceneSignature) -> Self:
        pattern = signature.compute_pattern()
        levels = np.round(pattern * 127 / (np.abs(pattern).max() or 1.0))
        return cls(signature.shape, levels.astype(np.int8).tobytes())

    def compute_correlation(self, signature: SceneSignature) -> float:
        """Return the correlation with the pattern of `signature`; 0 if the shapes differ."""
        if signature.shape != self.shape:
            return 0.0
        stored = np.frombuffer(self.pattern, np.int8).astype(np.float32)
        return float(stored @ signature.compute_pattern().ravel() / (np.linalg.norm(stored) or 1.0))

    def matches_scene(self, signature: SceneSignature) -> bool:
        return self.compute_correlation(signature) >= _MIN_CORRELATION


class Generator(OnnxModel):
    """Generates frames for GPCT. They are synthetic: never use them in recordings or findings."""

    def __init__(self, path: Path, *, threads: int = 1) -> None:
        super().__init__(path, kind="generator", threads=threads)
        self._signature = msgspec.convert(self.card.facts, StoredSignature)
        self._cached_frames: tuple[tuple[int, int], Float32Array] | None = None

    def check_input(self, shape: tuple[int, ...], unit: str) -> None:
        """Check `shape` and `unit`. The scene can be checked only once heating reveals it."""
        self.check_unit(unit)
        self._check_shape(shape)

    def matches_scene(self, signature: SceneSignature) -> bool:
        """Return whether `signature` matches the painting and view of the training frames."""
        return self._signature.matches_scene(signature)

    def generate_frames(
        self, signature: SceneSignature, frame_count: int = GENERATED_FRAME_COUNT, *, seed: int = 0
    ) -> Float32Array:
        """Return (frame_count, H, W) frames with the mean frame and amplitude of `signature`."""
        self._check_shape(signature.shape)
        if not self.matches_scene(signature):
            raise ThermartError(
                f"{self.name} was trained on another painting or view (correlation "
                f"{self._signature.compute_correlation(signature):.2f}, "
                f"minimum {_MIN_CORRELATION}); "
                "train one for this view with `thermart train sngan`"
            )
        # Differences in ambient temperature and heating amplitude must not become a component.
        frames = self._sample_normalized_frames(frame_count, seed) * np.float32(
            signature.compute_rms_deviation()
        )
        frames += signature.compute_mean_frame()
        return frames

    def sample_frames(
        self, frame_count: int = GENERATED_FRAME_COUNT, *, seed: int = 0
    ) -> Float32Array:
        """Return (frame_count, H, W) network outputs, at the level of the training frames."""
        size = (frame_count, int(self.input_shapes["noise"][1]))
        noise = np.random.default_rng(seed).standard_normal(size, np.float32)
        batches = np.array_split(noise, -(-frame_count // _BATCH_SIZE))
        return np.concatenate([self.run_inference(noise=batch)[0] for batch in batches])

    def _sample_normalized_frames(self, frame_count: int, seed: int) -> Float32Array:
        """Return frames with a mean frame of 0 and a standard deviation of 1, caching the last."""
        cached = self._cached_frames
        if cached is None or cached[0] != (frame_count, seed):
            frames = self.sample_frames(frame_count, seed=seed)
            signature = SceneSignature.from_frames(frames)
            frames -= signature.compute_mean_frame()
            frames /= signature.compute_rms_deviation() or 1.0
            self._cached_frames = cached = ((frame_count, seed), frames)
        return cached[1]

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        if tuple(shape) != self._signature.shape:
            expected, actual = (
                " × ".join(map(str, size)) for size in (self._signature.shape, shape)
            )
            raise ThermartError(
                f"{self.name} was trained on a view of {expected} pixels and these frames are "
                f"{actual}; train one for this view with `thermart train sngan`"
            )
