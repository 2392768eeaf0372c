"""Estimating and compensating camera motion, frame by frame.

The scene itself changes as it warms, so a frame is not registered to a fixed reference. It is
regressed on running averages of the preceding frames and on their gradients; the coefficients of
the gradients are the shift.
"""

from collections import deque

import cv2
import numpy as np

from thermart.analysis.image_ops import blur_image, compute_gradients, resize_image
from thermart.domain.arrays import Float32Array, Float64Array

_AVERAGING_FRAMES = np.array([1.5, 4, 12], np.float32)[:, None, None]
_TAPS = np.arange(-2, 4)
_WORKING_PIXELS = 30_000
_MIN_SIDE_PX = 16
# Neighbouring pixels of a blurred image are not independent samples.
_PIXELS_PER_SAMPLE = 6
_MIN_VIBRATION_PX = 0.02
_MIN_JUMP_PX = 0.7
_RECENTERING_GAIN = 0.15
_MIN_REVERSAL_COUNT = 3
_VIBRATION_WINDOW_FRAMES = 15


def shift_image(image: Float32Array, shift_px: Float64Array) -> Float32Array:
    """Return `image` sampled at (row, column) + `shift_px`, by Lagrange interpolation."""
    integer_shift = np.floor(shift_px).astype(int)
    tap_distances = (_TAPS[:, None] - _TAPS).astype(float)
    np.fill_diagonal(tap_distances, np.nan)
    kernel_y, kernel_x = (
        np.nanprod((fraction - _TAPS) / tap_distances, axis=1)
        for fraction in shift_px - integer_shift
    )
    pad = int(np.abs(integer_shift).max())
    padded = cv2.copyMakeBorder(image, pad, pad, pad, pad, cv2.BORDER_REFLECT)
    shifted = cv2.sepFilter2D(padded, -1, kernel_x, kernel_y, None, (2, 2), 0, cv2.BORDER_REFLECT)
    top, left = integer_shift + pad
    return np.ascontiguousarray(shifted[top : top + len(image), left : left + image.shape[1]])


class Stabilizer:
    """Tracks camera motion. Frames are returned unchanged until the motion is significant."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._scale = max(2, int(np.ceil(np.sqrt(shape[0] * shape[1] / _WORKING_PIXELS))))
        self._shape = (shape[0] // self._scale, shape[1] // self._scale)
        self._averages: Float32Array | None = None
        self._detail: Float32Array | None = None
        self._has_jumped = False
        self._reversal_count = 0
        self._recent_px: deque[Float64Array] = deque(maxlen=_VIBRATION_WINDOW_FRAMES)
        self._significant_shift = self._proposed_px = self._equilibrium_px = np.zeros(2)
        self.shift_px: Float64Array = np.zeros(2)

    def stabilize_frame(self, frame: Float32Array) -> Float32Array:
        """Return `frame` with the motion compensated. Call `accept_frame` if the frame is used."""
        if min(self._shape) < _MIN_SIDE_PX:
            return frame
        downsampled = resize_image(frame, self._shape)
        downsampled -= downsampled.mean()
        detail = blur_image(downsampled, 0.7) - blur_image(downsampled, 1.4)
        # Row and column noise belongs to the sensor and does not move with the scene.
        detail -= detail.mean(0)
        detail -= detail.mean(1, keepdims=True)
        self._detail, self._proposed_px, self._has_jumped = detail, self._equilibrium_px, False
        if self._averages is not None:
            self._estimate_motion(detail, self._averages)
        return shift_image(frame, self._proposed_px) if self._proposed_px.any() else frame

    def accept_frame(self) -> None:
        """Add the last stabilized frame to the running averages."""
        if self._detail is None:
            return
        if self._averages is None:
            self._averages = np.stack([self._detail] * len(_AVERAGING_FRAMES))
        self._averages += (self._detail - self._averages) / _AVERAGING_FRAMES
        self.shift_px = self._proposed_px
        if self._has_jumped:
            self._equilibrium_px = self._proposed_px

    def _estimate_motion(self, detail: Float32Array, averages: Float32Array) -> None:
        inner = (..., slice(4, -4), slice(4, -4))
        terms = np.stack(
            [image[inner] for image in (*compute_gradients(averages[1]), *averages)]
        ).reshape(5, -1)
        gram = (terms @ terms.T).astype(np.float64)
        if not gram[0, 0] * gram[1, 1] > 0:
            return
        inverse = np.linalg.inv(gram + 1e-5 * np.diag(np.diag(gram)))

        def refine_shift(shift: Float64Array) -> tuple[float, Float64Array, Float64Array]:
            """Return the residual fraction of the energy, the shift, and its standard error."""
            for _ in range(6):
                target = (shift_image(detail, shift) if shift.any() else detail)[inner].ravel()
                projections, energy = terms @ target, float(target @ target) + 1e-30
                weights = inverse @ projections
                residual_energy = max(energy - float(weights @ projections), 0.0)
                gain = max(float(weights[2:].sum()), 1.0)
                error = np.sqrt(
                    np.diag(inverse)[:2] * residual_energy / target.size * _PIXELS_PER_SAMPLE
                )
                step = np.clip(weights[:2] / gain, -1, 1)
                # A low-contrast scene gives an uncertain step, so shrink it by its error.
                step *= step**2 / (step**2 + (2 * error / gain) ** 2 + 1e-30)
                shift = shift - step
                if np.abs(step).max() < 0.1:
                    break
            return residual_energy / energy, shift, error / gain

        residual_fraction, shift, error = refine_shift(self._equilibrium_px / self._scale)
        if residual_fraction > 0.3:  # possibly a jump beyond the range of the gradients
            (shift_x, shift_y), _ = cv2.phaseCorrelate(averages[1].copy(), detail.copy())
            # With no clear peak, OpenCV's centroid is arbitrary.
            if np.hypot(shift_y, shift_x) < min(self._shape) / 3:
                jump_fit = refine_shift(np.array([shift_y, shift_x]))
                if jump_fit[0] < residual_fraction / 2:
                    residual_fraction, shift, error = jump_fit
        if self._equilibrium_px.any():
            self._detail = shift_image(detail, self._equilibrium_px / self._scale)
        if residual_fraction > 0.8:
            return
        is_significant = np.abs(shift) > np.maximum(3 * error, _MIN_VIBRATION_PX / self._scale)
        # Heat spreading to one side looks like a slow drift; only camera motion reverses.
        self._reversal_count += bool((is_significant & (shift * self._significant_shift < 0)).any())
        self._significant_shift = shift * is_significant
        self._recent_px.append(shift * self._scale)
        min_jump_px = _MIN_JUMP_PX
        if self._reversal_count >= _MIN_REVERSAL_COUNT:
            # The extreme of a vibration is neither a jump nor a new equilibrium.
            min_jump_px = max(
                min_jump_px, 5 * float(np.median(np.abs(np.diff(self._recent_px, axis=0))))
            )
            self._equilibrium_px = self._equilibrium_px * (
                np.abs(self._equilibrium_px).max() > min_jump_px
            )
        jump_px = shift * self._scale - self._equilibrium_px
        is_far = np.abs(jump_px) > np.maximum(10 * error * self._scale, min_jump_px)
        self._has_jumped = bool(is_far.any() and residual_fraction < 0.3)
        if self._has_jumped or self._reversal_count >= _MIN_REVERSAL_COUNT:
            self._proposed_px = shift * self._scale
            # Errors must not accumulate, so the averages converge on the equilibrium position.
            recentering = 0.0 if self._has_jumped else _RECENTERING_GAIN * jump_px / self._scale
            self._detail = shift_image(detail, shift - recentering)
