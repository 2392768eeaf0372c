"""A signature that identifies a painting and camera position by its warming pattern."""

from typing import Self

import cv2
import numpy as np

from thermart.domain.arrays import Float32Array, Float64Array
from thermart.domain.sequence import Frames

_PATTERN_SIDE_PX = 160


class SceneSignature:
    """Each pixel's mean and variance over a sequence, updated frame by frame."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = tuple(shape)
        self._frame_count = 0
        self._first_frame: Float32Array = np.zeros(shape, np.float32)
        self._sum: Float64Array = np.zeros(shape)
        self._sum_of_squares: Float64Array = np.zeros(shape)

    @classmethod
    def from_frames(cls, frames: Frames) -> Self:
        signature = cls(frames.shape[1:])
        for index in range(len(frames)):
            signature.add_frame(frames[index])
        return signature

    def add_frame(self, frame: Float32Array) -> None:
        if not self._frame_count:
            self._first_frame[:] = frame
        change = np.subtract(frame, self._first_frame, dtype=np.float32)
        cv2.accumulate(change, self._sum)
        cv2.accumulateSquare(change, self._sum_of_squares)
        self._frame_count += 1

    def compute_mean_frame(self) -> Float32Array:
        """Return the (H, W) mean frame."""
        return (self._first_frame + self._sum / max(self._frame_count, 1)).astype(np.float32)

    def compute_rms_deviation(self) -> float:
        """Return the root mean square of the frames about their mean frame."""
        return float(np.sqrt(self._compute_variance().mean()))

    def compute_pattern(self) -> Float32Array:
        """Return the band-passed temporal standard deviation, with zero mean and unit norm.

        It shows the painted image, since dark paint absorbs more, and is independent of the room
        temperature, the heat dose and the lamps' broad shading. The dot product of two patterns
        is their correlation.
        """
        height, width = self.shape
        downscale = max(height / _PATTERN_SIDE_PX, width / _PATTERN_SIDE_PX, 1)
        size = (max(round(width / downscale), 1), max(round(height / downscale), 1))
        std = cv2.resize(np.sqrt(self._compute_variance()), size, interpolation=cv2.INTER_AREA)
        detail = cv2.GaussianBlur(std, (0, 0), 1) - cv2.GaussianBlur(std, (0, 0), 4)
        # Without saturation, one strong edge such as a gilded frame would dominate the correlation.
        detail = np.tanh(detail / (np.percentile(np.abs(detail), 80) or 1.0))
        detail -= detail.mean()
        return np.asarray(detail / (np.linalg.norm(detail) or 1.0), np.float32)

    def _compute_variance(self) -> Float64Array:
        frame_count = max(self._frame_count, 1)
        return np.maximum(self._sum_of_squares / frame_count - (self._sum / frame_count) ** 2, 0)
