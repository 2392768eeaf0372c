"""Pulsed phase thermography."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from thermart.analysis.decomposition.gram import check_component_count
from thermart.analysis.frame_stack import (
    apply_temporal_filters,
    check_any_finite,
    subtract_valid_values,
    validate_stack,
    validate_times,
)
from thermart.domain.arrays import Float32Array, Float64Array
from thermart.domain.sequence import Frames
from thermart.utils.parallel import map_blocks

_MAX_OVERSAMPLING = 64
# Up to this many harmonics, a direct DFT is faster than a full FFT.
_MAX_DIRECT_HARMONICS = 32
_FFT_BLOCK = 300
_ANGLE_BLOCK = 80_000


@dataclass(frozen=True)
class Spectrum:
    """Each pixel's lowest harmonics: the bins of `numpy.fft.rfft` from index 1."""

    frequencies_hz: Float64Array
    real: Float32Array
    imaginary: Float32Array

    @property
    def phase(self) -> Float32Array:
        """(k, H, W) radians from −π to π, relative to the first frame's time."""
        real, imaginary = self.real.ravel(), self.imaginary.ravel()
        phase = np.empty_like(real)

        def compute_blocks(blocks: list[slice]) -> None:
            scratch = np.empty((3, _ANGLE_BLOCK), np.float32)
            for block in blocks:
                _compute_arctan2(imaginary[block], real[block], phase[block], scratch)

        map_blocks(compute_blocks, len(phase), block_size=_ANGLE_BLOCK)
        return phase.reshape(self.real.shape)

    @property
    def unwrapped_phase(self) -> Float32Array:
        """`phase` plus multiples of 2π, so that each map is within π of its circular mean."""
        phase = self.phase
        circular_mean = np.arctan2(
            np.nansum(np.sin(phase), (1, 2)), np.nansum(np.cos(phase), (1, 2))
        )
        turns = np.round((circular_mean[:, None, None] - phase) / (2 * np.pi))
        return np.asarray(phase + 2 * np.pi * turns, np.float32)

    @property
    def amplitude(self) -> Float32Array:
        """(k, H, W) amplitudes of the cosines, in the frames' unit."""
        return np.hypot(self.real, self.imaginary)


def ppt(
    frames: NDArray[Any] | Frames, times_s: ArrayLike | None = None, *, harmonics: int = 8
) -> Spectrum:
    """Compute the temporal Fourier transform of every pixel.

    Parameters
    ----------
    frames : (T, H, W)
    times_s : (T,), optional
        Non-uniform times are interpolated linearly onto a uniform grid at the camera's rate.
    harmonics : int
        Number of frequencies to keep, from the lowest up to at most the Nyquist frequency.
    """
    check_component_count(harmonics, name="harmonics")
    stack = validate_stack(frames, min_frame_count=3, method="PPT")
    times = validate_times(times_s, len(stack))
    grid = _build_uniform_grid(times)
    bins = np.arange(1, min(harmonics, len(times) // 2) + 1)
    is_uniform = len(grid) == len(times) and np.allclose(times, grid, 0, 1e-5 * (grid[1] - grid[0]))
    if is_uniform and len(bins) > _MAX_DIRECT_HARMONICS and isinstance(stack, np.ndarray):
        parts = _compute_fft(stack, len(bins))
    else:
        first = np.asarray(stack[0]).ravel()
        parts = apply_temporal_filters(
            _build_dft_filters(times, grid, bins),
            stack,
            lambda values, block: subtract_valid_values(values, first[block]),
        )
    check_any_finite(parts, method="PPT")
    period_s = len(grid) * (grid[1] - grid[0])
    return Spectrum(bins / period_s, parts[: len(bins)], parts[len(bins) :])


def _build_dft_filters(times: Float64Array, grid: Float64Array, bins: NDArray[Any]) -> Float64Array:
    """Return (2 × bins, T) weights for the real parts, followed by the imaginary parts."""
    angles = 2 * np.pi / len(grid) * np.outer(np.arange(len(grid)), bins)
    on_grid = np.hstack([np.cos(angles), -np.sin(angles)]) * (2 / len(grid))
    # Interpolation is linear, so the filters include it and the frames are read only once.
    position = np.interp(grid, times, np.arange(len(times)))
    lower_index = np.minimum(position.astype(int), len(times) - 2)
    fraction = (position - lower_index)[:, None]
    filters = np.zeros((len(times), 2 * len(bins)))
    np.add.at(filters, lower_index, on_grid * (1 - fraction))
    np.add.at(filters, lower_index + 1, on_grid * fraction)
    return filters.T


def _compute_fft(stack: NDArray[Any], harmonic_count: int) -> Float32Array:
    flat = stack.reshape(len(stack), -1)
    parts = np.empty((2, harmonic_count, flat.shape[1]), np.float32)

    def transform_blocks(blocks: list[slice]) -> None:
        for block in blocks:
            values = subtract_valid_values(flat[:, block], flat[0, block])
            values *= 2 / len(flat)
            spectrum = scipy.fft.rfft(values, axis=0)[1 : harmonic_count + 1]
            parts[0, :, block], parts[1, :, block] = spectrum.real, spectrum.imag

    map_blocks(transform_blocks, flat.shape[1], block_size=_FFT_BLOCK)
    return parts.reshape(2 * harmonic_count, *stack.shape[1:])


def _compute_arctan2(
    y: Float32Array, x: Float32Array, out: Float32Array, scratch: Float32Array
) -> None:
    """As `np.arctan2`, which is four times slower on a processor without AVX-512.

    OpenCV's angle is accurate to 0.3°, and one Newton iteration leaves only rounding error.
    """
    height, length, step = scratch[:, : len(x)]
    cv2.cartToPolar(x[None], np.abs(y, out=height)[None], length[None], out[None])
    np.multiply(np.cos(out, out=step), height, out=step)
    step -= np.multiply(np.sin(out, out=height), x, out=height)
    length += np.finfo(np.float32).tiny
    out += np.divide(step, length, out=step)
    np.copysign(out.clip(0, np.pi, out=out), y, out=out)


def _build_uniform_grid(times: Float64Array) -> Float64Array:
    steps = np.diff(times)
    # Exclude dropped frames, and the slow part of a multi-rate recording, from the step.
    median_step = np.median(steps[steps <= 3 * np.quantile(steps, 0.1)])
    step = np.mean(steps[steps < 1.8 * median_step])
    point_count = np.clip(
        round((times[-1] - times[0]) / step) + 1, len(times), _MAX_OVERSAMPLING * len(times)
    )
    return np.linspace(times[0], times[-1], point_count, dtype=np.float64)
