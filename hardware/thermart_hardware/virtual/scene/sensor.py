"""The noise model of an uncooled infrared sensor."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.textures import Image, Shape, draw_log_uniform

_CALIBRATED_AT_K = np.float32(295.0)


@dataclass(frozen=True, kw_only=True)
class SensorNoise:
    """Standard deviations. The defaults are those of a small camera of about 50 mK."""

    pixel_k: float = 0.05
    line_k: float = 0.008
    fixed_k: float = 0.03
    gain: float = 0.003
    drift_k: float = 0.0  # of the whole frame, per frame
    shading_k: float = 0.0  # of a slow pattern across the frame, per frame

    @classmethod
    def draw_random(cls, rng: Generator) -> Self:
        pixel_k = draw_log_uniform(rng, 0.02, 0.1)
        return cls(
            pixel_k=pixel_k,
            line_k=pixel_k * rng.uniform(0, 0.4),
            fixed_k=rng.uniform(0, 0.08),
            gain=0.015 * rng.random() ** 2,
            drift_k=0.006 * rng.random(),
            shading_k=0.002 * rng.random() ** 3,
        )


class Sensor:
    """Adds noise to apparent temperatures, and quantizes them to 0.01 K."""

    def __init__(self, shape: Shape, *, seed: int = 0, noise: SensorNoise | None = None) -> None:
        self._shape, self._noise = shape, noise or SensorNoise()
        self._rng = np.random.Generator(np.random.SFC64(seed))
        self._gain = self._noise.gain * self._draw_normal(*shape)
        self._fixed = self._noise.fixed_k * (
            self._draw_normal(*shape) + 0.4 * self._draw_normal(shape[1])
        )
        self._shading = textures.generate_smooth_noise(self._rng, shape, max(shape) / 2)
        self._drift = np.zeros(2)

    def _draw_normal(self, *shape: int) -> Image:
        return self._rng.standard_normal(shape, np.float32)

    def recalibrate(self) -> None:
        """Simulate a shutter: replace the drift by an offset step, and alter the fixed pattern."""
        self._drift = np.array([self._rng.normal(0, 0.1), 0.0])
        self._fixed += (
            self._noise.pixel_k * 0.4 * self._rng.random() ** 3 * self._draw_normal(*self._shape)
        )

    def read_frame(self, apparent_k: Image) -> Image:
        noise, (height, width) = self._noise, self._shape
        self._drift += self._rng.normal(0, (noise.drift_k, noise.shading_k))
        frame = self._draw_normal(height, width)
        frame *= noise.pixel_k
        frame += noise.line_k * self._draw_normal(height, 1) + np.float32(self._drift[0])
        frame += noise.line_k * self._draw_normal(width)
        frame += self._fixed + np.float32(self._drift[1]) * self._shading
        frame += apparent_k + self._gain * (apparent_k - _CALIBRATED_AT_K)
        return frame.round(2)
