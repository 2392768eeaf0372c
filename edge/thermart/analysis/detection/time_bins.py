"""A recording of any length, held as a fixed number of averaged frames."""

import cv2
import numpy as np
from numpy.typing import NDArray

from thermart.analysis.image_ops import resize_image
from thermart.domain.arrays import Float32Array, Float64Array

_MAX_BIN_COUNT = 48
_THUMBNAIL_SHAPE = (12, 16)
_COMPONENT_SAMPLES = 20_000
_COMPONENT_COUNT = 8
_MAX_CONTRAST = 100


class TimeBins:
    """Averages of runs of frames: short runs where the scene changes fast, long ones elsewhere.

    When the bins are full, the two neighbours that lose least by merging are merged (Ward's rule).
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.times_s: list[float] = []
        self.levels: list[float] = []  # each frame's mean
        self.first_frame: Float32Array = np.zeros(shape, np.float32)
        self._means = np.zeros((_MAX_BIN_COUNT + 1, *shape), np.float32)  # minus the first frame
        self._thumbnails = np.zeros((_MAX_BIN_COUNT + 1, np.prod(_THUMBNAIL_SHAPE)), np.float32)
        self._slots: list[int] = []
        self._counts: list[int] = []
        self._free_slot = 0

    def push(self, frame: Float32Array, time_s: float) -> None:
        if not self.times_s:
            self.first_frame = frame.copy()
        change = np.subtract(frame, self.first_frame, out=self._means[self._free_slot])
        self._thumbnails[self._free_slot] = resize_image(change, _THUMBNAIL_SHAPE).ravel()
        self.times_s.append(time_s)
        self.levels.append(cv2.mean(frame)[0])
        self._slots.append(self._free_slot)
        self._counts.append(1)
        self._free_slot = (
            self._merge_bins() if len(self._slots) > _MAX_BIN_COUNT else len(self._slots)
        )

    def _merge_bins(self) -> int:
        """Merge the two adjacent bins of least cost, and return the slot that this frees."""
        counts = self.counts
        distances = np.square(np.diff(self._thumbnails[self._slots], axis=0)).sum(1)
        index = int(np.argmin(distances * counts[1:] * counts[:-1] / (counts[1:] + counts[:-1])))
        freed_slot, merged_count = self._slots.pop(index + 1), self._counts.pop(index + 1)
        self._counts[index] += merged_count
        for store in self._means, self._thumbnails:
            merged = store[self._slots[index]]
            merged += (store[freed_slot] - merged) * np.float32(merged_count / self._counts[index])
        return freed_slot

    @property
    def counts(self) -> NDArray[np.int64]:
        """The frame count of each bin, in order of time."""
        return np.array(self._counts)

    def average_columns(self, per_frame: Float64Array) -> Float64Array:
        """Average the columns of `per_frame` (T, k) over the frames of each bin."""
        starts = np.cumsum([0, *self._counts[:-1]])
        return np.asarray(np.add.reduceat(per_frame, starts) / self.counts[:, None])

    def resize_bins(self, shape: tuple[int, ...]) -> Float32Array:
        """Return the bins minus the first frame, (bins, *shape), in order of time."""
        return np.stack([resize_image(self._means[slot], shape) for slot in self._slots])

    def combine_bins(self, weights: Float64Array) -> Float32Array:
        """Return (k, H, W) sums of the bins minus the first frame, with `weights` (k, bins)."""
        slot_count = max(self._slots) + 1
        slot_weights = np.zeros((len(weights), slot_count), np.float32)
        slot_weights[:, self._slots] = weights
        return np.tensordot(slot_weights, self._means[:slot_count], 1)

    def combine_frames(self, weights: Float64Array) -> Float32Array:
        """Return the sum of the frames minus the first, with `weights` (T,)."""
        return np.asarray(
            self.combine_bins(self.average_columns(weights[:, None]).T * self.counts)[0]
        )

    def compute_mean_frame(self) -> Float32Array:
        return self.first_frame + self.combine_frames(
            np.full(len(self.times_s), 1 / len(self.times_s))
        )

    def compute_components(self) -> Float32Array:
        """Return the strongest principal components over time, (k, H, W).

        A bin's contrast is capped at a multiple of the noise, or the frames after a flash would
        dominate.
        """
        step = max(1, round(np.sqrt(self.first_frame.size / _COMPONENT_SAMPLES)))
        samples = self._means[:, ::step, ::step][self._slots].reshape(len(self._slots), -1)
        noise = np.diff(samples, axis=0).std(1).min() + 1e-30
        contrast = np.maximum((samples - samples[-1]).std(1) / (_MAX_CONTRAST * noise), 1)
        scales = np.sqrt(self.counts) / contrast
        changes = np.linalg.svd(scales[None])[2][1:] * scales  # orthogonal to the mean of the bins
        samples = changes @ (samples - samples.mean(1, keepdims=True))
        eigenvectors = np.linalg.eigh(samples @ samples.T)[1][:, ::-1][:, :_COMPONENT_COUNT]
        return self.combine_bins(eigenvectors.T @ changes)
