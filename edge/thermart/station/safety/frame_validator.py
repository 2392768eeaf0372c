"""Validation of single frames: frozen, invalid or occluded."""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np

from thermart.domain.arrays import Float32Array
from thermart.station.safety.cells import compute_cells
from thermart_hardware.frame import Frame

_BLOCK_GRID = (12, 16)
_MAX_BAD_PIXEL_FRACTION = 0.01
_PLAUSIBLE_K = (230.0, 370.0)
# Counts are scaled so that their noise is this many kelvin, and the same thresholds apply.
_TYPICAL_NOISE_K = 0.01
_OCCLUSION_THRESHOLD_K = 1.5
_MIN_OCCLUDED_FRACTION = 0.002


class FrameError(StrEnum):
    """Why a frame is unusable. The value is the fault code if the error persists."""

    FROZEN = "camera_frozen"
    INVALID = "camera_invalid"


@dataclass(frozen=True, kw_only=True)
class ValidatedFrame:
    """A frame that has passed validation.

    Attributes
    ----------
    pixels : (H, W)
        Kelvin; for a camera without temperatures, a rough equivalent.
    image : (H, W)
        `pixels` after a 3 × 3 median, which removes bad pixels and small spots alike.
    cells, blocks : (rows, columns) and (n,)
        The means of `image` over a fine and a coarse grid.
    occluded : bool
        A warm object, such as a hand, is in front of the painting.
    scale : float
        The factor applied to the pixels. Frames of different scales cannot be compared.
    """

    time_s: float
    pixels: Float32Array
    image: Float32Array
    cells: Float32Array
    blocks: Float32Array
    occluded: bool
    scale: float


def compute_blocks(image: Float32Array) -> Float32Array:
    rows, columns = np.minimum(image.shape, _BLOCK_GRID).tolist()
    means = cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
    return np.asarray(means, np.float32).ravel()


def find_maximum(image: Float32Array) -> tuple[float, tuple[int, int]]:
    """Return the maximum of `image`, and its row and column."""
    row, column = divmod(int(image.argmax()), image.shape[1])
    return float(image[row, column]), (row, column)


class FrameValidator:
    """Validates frames in order. `last_clear_frame` is the latest one without occlusion."""

    def __init__(self, *, is_radiometric: bool) -> None:
        self.last_clear_frame: ValidatedFrame | None = None
        self._is_radiometric = is_radiometric
        self._scale = 1.0 if is_radiometric else 0.0
        self._previous_pixels: Float32Array | None = None
        self._is_occluded = False

    def validate_frame(
        self, frame: Frame, *, rate_k_s: float = 0.0, is_idle: bool = True
    ) -> ValidatedFrame | FrameError:
        """Validate `frame`; `rate_k_s` is the maximum rate at which the lamps have been heating."""
        pixels = self._replace_invalid_pixels(frame.pixels)
        if pixels is None:
            return FrameError.INVALID
        previous, self._previous_pixels = self._previous_pixels, pixels
        if frame.frozen or (previous is not None and np.array_equal(pixels, previous)):
            return FrameError.FROZEN
        if is_idle and not self._is_radiometric:
            if previous is None:
                return FrameError.FROZEN
            self._update_scale(pixels - previous)

        image = np.asarray(cv2.medianBlur(pixels, 3) * self._scale, np.float32)
        blocks = compute_blocks(image)
        if self.last_clear_frame is not None:
            max_warming_k = rate_k_s * (frame.time_s - self.last_clear_frame.time_s)
            # Hysteresis: an object that leaves during the exposure still occludes the frame.
            self._is_occluded = _detect_occlusion(
                image,
                blocks,
                self.last_clear_frame,
                max_warming_k + _OCCLUSION_THRESHOLD_K / (2 if self._is_occluded else 1),
            )
        validated = ValidatedFrame(
            time_s=frame.time_s,
            pixels=pixels * np.float32(self._scale),
            cells=compute_cells(image),
            image=image,
            blocks=blocks,
            occluded=self._is_occluded,
            scale=self._scale,
        )
        if not validated.occluded:
            self.last_clear_frame = validated
        return validated

    def reset_reference(self) -> None:
        """Use the next frame as the unoccluded reference, whatever it shows."""
        self.last_clear_frame, self._is_occluded = None, False

    def _update_scale(self, change: Float32Array) -> None:
        """Scale by the lowest noise so far, since the camera may move in the first frames."""
        noise = 0.89 * float(np.mean(np.abs(change - np.median(change))))
        if (scale := _TYPICAL_NOISE_K / (noise or 1.0)) > 2 * self._scale:
            self._scale = scale
            self.reset_reference()

    def _replace_invalid_pixels(self, pixels: Float32Array) -> Float32Array | None:
        pixels = np.asarray(pixels, np.float32)
        is_finite = np.isfinite(pixels)
        if pixels.size - np.count_nonzero(is_finite) > max(
            1, _MAX_BAD_PIXEL_FRACTION * pixels.size
        ):
            return None
        median = np.median(pixels[is_finite][:: 1 + pixels.size // 1000])
        if self._is_radiometric and not _PLAUSIBLE_K[0] < median < _PLAUSIBLE_K[1]:
            return None
        return np.where(is_finite, pixels, median)


def _detect_occlusion(
    image: Float32Array, blocks: Float32Array, reference: ValidatedFrame, threshold_k: float
) -> bool:
    # A shutter offsets the whole image, but by less than a person in front of the camera does.
    shift_k = float(
        np.clip(
            np.median(blocks - reference.blocks), -_OCCLUSION_THRESHOLD_K, _OCCLUSION_THRESHOLD_K
        )
    )
    warmer = (image - reference.image > max(shift_k, 0.0) + threshold_k).astype(np.uint8)
    # Erosion removes the thin lines that camera shake causes along the edges of gilding.
    eroded = cv2.erode(warmer, np.ones((3, 3), np.uint8))
    return cv2.countNonZero(eroded) > _MIN_OCCLUDED_FRACTION * image.size
