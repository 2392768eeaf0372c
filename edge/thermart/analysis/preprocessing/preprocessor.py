"""Correcting frames before any method receives them. The output is causal."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from thermart.analysis.decomposition.gram import is_valid_value
from thermart.analysis.frame_stack import copy_as_float32
from thermart.analysis.image_ops import estimate_robust_std, open_mask, resize_image
from thermart.analysis.preprocessing.bad_pixels import BadPixelCorrector
from thermart.analysis.preprocessing.local_heating import is_local_heating
from thermart.analysis.preprocessing.stabilization import Stabilizer
from thermart.domain.arrays import Float32Array, Float64Array, Labels, Mask

_MIN_OCCLUSION_CHANGE_K = 3.0
_MAX_OCCLUSION_S = 30.0
_MAX_HARMLESS_OCCLUSION_FRAMES = 10
_SWITCH_SETTLING_S = 2.5
_TREND_FRAMES = 8
_TREND_SHAPE = (6, 8)
# The change in the view's median rate that marks an unrecorded switch.
_MIN_SWITCH_CHANGE_K = 0.1
# Lamps warm the picture unevenly, by at least this fraction of the mean. A shutter step is uniform.
_MIN_SWITCH_CONTRAST = 0.08
_MIN_TORN_FRACTION = 0.01  # of the pixels, lost from one frame to the next
_MIN_SATURATED_PIXELS = 6


@dataclass
class PreprocessingLog:
    """What the preprocessor corrected or dropped so far."""

    bad_pixels: Mask
    occluded_mask: Mask  # occluded for too long, or shaded from the lamps
    saturated_counts: Labels  # per pixel, the frames at the top of the camera's range
    frozen_count: int = 0
    blank_count: int = 0
    occluded_count: int = 0
    leading_outlier_count: int = 0
    offset_step_count: int = 0
    min_shift_px: Float64Array = field(default_factory=lambda: np.zeros(2))
    max_shift_px: Float64Array = field(default_factory=lambda: np.zeros(2))


class FramePreprocessor:
    """Corrects bad pixels, offset steps and camera motion, and drops unusable frames."""

    def __init__(
        self, shape: tuple[int, ...], *, unit: str, leading_outlier_count: int = 0
    ) -> None:
        """The first `leading_outlier_count` frames are dropped unconditionally."""
        self._leading_outlier_count = leading_outlier_count
        self._is_kelvin = unit == "kelvin"
        self._bad_pixels, self._stabilizer = BadPixelCorrector(shape), Stabilizer(shape)
        self.log = PreprocessingLog(
            self._bad_pixels.mask, np.zeros(shape, bool), np.zeros(shape, np.int32)
        )
        self._last_raw_frame: Float32Array | None = None
        self._last_used_frame: Float32Array | None = None
        self._last_used_s = self._last_switch_s = self._max_value = -np.inf
        self._occlusion_counts = np.zeros(shape, np.int32)
        self._trend: deque[tuple[float, Float64Array]] = deque(maxlen=_TREND_FRAMES)
        self._mirror_mask: Mask = np.zeros(shape, bool)
        self._offset = self._median_change = 0.0
        self._was_frozen = False
        self._last_received_s: float | None = None
        self._lamps_on: bool | None = None
        self._follows_used_frame = False

    def push(
        self,
        frame: Float32Array,
        time_s: float,
        lamps_on: bool | None,
        *,
        obscured: bool = False,
        frozen: bool = False,
    ) -> Float32Array | None:
        """Return the corrected frame, or None if it is frozen, blank, torn or occluded."""
        if self._last_received_s is None or lamps_on != self._lamps_on:
            self._last_switch_s = time_s
            self._trend.clear()
        self._follows_used_frame = self._last_used_s == self._last_received_s
        self._last_received_s, self._lamps_on = time_s, lamps_on
        if self.log.leading_outlier_count < self._leading_outlier_count:
            self.log.leading_outlier_count += 1
            return None
        frame = copy_as_float32(frame)
        previous_frame, self._last_raw_frame = self._last_raw_frame, frame
        if frozen or (
            previous_frame is not None
            and np.array_equal(frame.view("u4"), previous_frame.view("u4"))
        ):
            self.log.frozen_count += 1
            self._was_frozen = True
            return None
        valid_mask = is_valid_value(frame)
        is_constant = (
            self._last_used_frame is not None
            and frame.min() == frame.max()
            and np.ptp(self._last_used_frame) > 0
        )
        missing_fraction = 1 - np.count_nonzero(valid_mask) / frame.size
        is_torn = (
            missing_fraction > _MIN_TORN_FRACTION
            and previous_frame is not None
            and np.mean(is_valid_value(previous_frame) > valid_mask) > _MIN_TORN_FRACTION
        )
        if is_constant or is_torn or missing_fraction > 0.9:
            self.log.blank_count += 1
            return None
        previous_bad_mask = self._bad_pixels.mask.copy()
        unstabilized = self._bad_pixels.replace_bad_pixels(frame, valid_mask)
        frame = self._stabilizer.stabilize_frame(unstabilized)
        if self._detect_occlusion(frame, time_s) or obscured:
            self._bad_pixels.mask[:] = previous_bad_mask
            self.log.occluded_count += 1
            return None
        self._count_saturation(unstabilized)
        self._stabilizer.accept_frame()
        self.log.min_shift_px = np.minimum(self.log.min_shift_px, self._stabilizer.shift_px)
        self.log.max_shift_px = np.maximum(self.log.max_shift_px, self._stabilizer.shift_px)
        self._correct_offset_step(frame, time_s)
        self._last_used_frame, self._last_used_s, self._was_frozen = frame, time_s, False
        return frame - np.float32(self._offset)

    def _detect_occlusion(self, frame: Float32Array, time_s: float) -> bool:
        """Return whether part of the view changed far more than paint can, and log that part."""
        if not self._is_kelvin or self._last_used_frame is None:
            return False
        change = frame - self._last_used_frame
        median_change, previous_median_change = (
            float(np.median(change[::8, ::8])),
            self._median_change,
        )
        # Gilding mirrors the lamps, so it jumps when they switch.
        if self._lamps_on is None:
            is_switching = (
                abs(median_change - previous_median_change) > _MIN_SWITCH_CHANGE_K
                and self._follows_used_frame
            )
        else:
            is_switching = time_s - self._last_switch_s < _SWITCH_SETTLING_S
        self._median_change = median_change
        changed_mask = np.abs(change - median_change) > max(
            _MIN_OCCLUSION_CHANGE_K, 6 * abs(median_change)
        )
        if not changed_mask.any():
            return False
        occluded = open_mask(changed_mask, 2)
        if self._lamps_on is None:
            # What jumped at one switch mirrors the lamps, and dates the later, fainter switches.
            is_known = np.count_nonzero(occluded & self._mirror_mask) > 0.9 * occluded.sum()
            is_switching |= bool(is_known)
            self._mirror_mask |= changed_mask & is_switching
        if is_switching or not occluded.any():
            return False
        if is_local_heating(change - median_change, self._last_used_frame, occluded):
            return False
        self._occlusion_counts += occluded
        self.log.occluded_mask |= (
            occluded if self._lamps_on else self._occlusion_counts > _MAX_HARMLESS_OCCLUSION_FRAMES
        )
        return time_s - self._last_used_s <= _MAX_OCCLUSION_S

    def _count_saturation(self, frame: Float32Array) -> None:
        """Count an area as saturated if all its pixels read the recording's maximum."""
        max_value = float(frame.max())
        if max_value > self._max_value:
            self._max_value = max_value
            self.log.saturated_counts[:] = 0
        if (
            max_value == self._max_value
            and np.count_nonzero(saturated := frame == max_value) >= _MIN_SATURATED_PIXELS
        ):
            self.log.saturated_counts += saturated

    def _correct_offset_step(self, frame: Float32Array, time_s: float) -> None:
        """Add to the offset any step in level that a shutter calibration left."""
        cells = resize_image(frame, _TREND_SHAPE).ravel().astype(np.float64)
        # Without a lamp record, only a freeze distinguishes a shutter from a lamp.
        may_be_step = self._was_frozen or self._lamps_on is not None
        if may_be_step and self._last_used_frame is not None and len(self._trend) == _TREND_FRAMES:
            times_s = np.array([*(trend_s for trend_s, _ in self._trend), time_s])
            history = np.array([*(values for _, values in self._trend), cells - self._offset])
            elapsed = (times_s - self._last_switch_s) / (time_s - self._last_switch_s)
            terms = np.stack([np.ones_like(elapsed), np.sqrt(elapsed), elapsed], 1)
            cell_residuals = history - terms @ np.linalg.lstsq(terms[:-1], history[:-1])[0]
            levels, residuals = history.mean(1), cell_residuals.mean(1)
            max_residual = float(np.abs(residuals[:-1]).max())
            step = float(residuals[-1])
            max_recent_change = (
                0.0 if self._was_frozen else float(np.abs(np.diff(levels[:-1])).max())
            )
            contrasts = cell_residuals.std(1)
            is_switch = self._lamps_on is None and contrasts[-1] > max(
                _MIN_SWITCH_CONTRAST * abs(step), 4 * contrasts[:-1].max()
            )
            if abs(step) > max(8 * max_residual, max_recent_change) and not is_switch:
                noise = estimate_robust_std((frame - self._last_used_frame)[::4, ::4])
                if abs(step) > noise * (0.3 if self._was_frozen else 1.0):
                    self._offset += step
                    self.log.offset_step_count += 1
                    self._trend.clear()  # a predicted level must not validate the next one
        self._trend.append((time_s, cells - self._offset))
