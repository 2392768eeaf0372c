"""Finding the first frames of a sequence that do not show its scene: blank, torn or occluded.

The preprocessor compares each frame with those before it, so it must not start from such a frame.
Only the later frames show which scene is the real one, so this is decided at the end.
"""

import cv2
import numpy as np

from thermart.analysis.decomposition.gram import is_valid_value
from thermart.analysis.image_ops import compute_gradients, resize_image
from thermart.domain.arrays import Float32Array, Float64Array

_THUMBNAIL_SHAPE = (24, 32)
_MAX_LEADING_THUMBNAILS = 128
_MAX_LATER_THUMBNAILS = 32
_MAX_LEADING_FRACTION = 1 / 3
_TORN_FRACTION = 0.01
_BLANK_FRACTION = 0.9
_FOLLOWING_STEP_COUNT = 8
_MIN_JUMP_RATIO = 2.5
_MIN_LEVEL_JUMP_RATIO = 4.0
_MIN_JUMP_K = 0.5
_MIN_JUMP_FRACTION = 0.15  # of the scene's range, for frames that are not in kelvin
_MODE_COUNT = 3
_MAX_CORRELATION = 0.7
_MIN_UNEXPLAINED_FRACTION = 0.4
_SHORT_PREFIX_FRAMES = 3


class LeadingFrameDetector:
    """Keeps a bounded number of thumbnails: all of the first frames, and a sample of the rest."""

    def __init__(self, *, unit: str) -> None:
        self._is_kelvin = unit == "kelvin"
        self._indices: list[int] = []
        self._thumbnails: list[Float32Array] = []
        self._missing_fractions: list[float] = []
        self._follows_repeat: list[bool] = []
        self._previous: Float32Array | None = None
        self._was_repeat = False
        self._frame_count = 0
        self._stride = 1

    def push(self, frame: Float32Array, *, is_flagged: bool) -> None:
        """Add a raw frame. `is_flagged` marks one that is recorded as frozen or obscured."""
        index, self._frame_count = self._frame_count, self._frame_count + 1
        if index % self._stride:
            return
        step = max(1, min(frame.shape) // (3 * _THUMBNAIL_SHAPE[0]))
        sample = np.array(frame[::step, ::step])
        is_usable = is_valid_value(sample)
        missing_fraction = 1 - float(is_usable.mean())
        if missing_fraction > _BLANK_FRACTION:
            return
        if missing_fraction:
            sample[~is_usable] = np.median(sample[is_usable])
        previous, self._previous = self._previous, sample
        if is_flagged or (previous is not None and np.array_equal(sample, previous)):
            self._was_repeat = True
            return
        shape = tuple(np.minimum(sample.shape, _THUMBNAIL_SHAPE).tolist())
        self._indices.append(index)
        self._thumbnails.append(
            resize_image(np.asarray(cv2.medianBlur(sample, 3), np.float32), shape)
        )
        self._missing_fractions.append(missing_fraction)
        self._follows_repeat.append(self._was_repeat)
        self._was_repeat = False
        if len(self._indices) == _MAX_LEADING_THUMBNAILS + _MAX_LATER_THUMBNAILS:
            self._stride *= 2
            for values in (
                self._indices,
                self._thumbnails,
                self._missing_fractions,
                self._follows_repeat,
            ):
                del values[_MAX_LEADING_THUMBNAILS::2]

    def count_outliers(self) -> int:
        """Return the index of the first frame that shows the scene; 0 if no outlier precedes it."""
        if len(self._thumbnails) < 4:
            return 0
        thumbnails = np.array(self._thumbnails, np.float64)
        steps = np.diff(thumbnails, axis=0).std(axis=(1, 2))
        levels = thumbnails.mean(axis=(1, 2))
        is_torn = self._missing_fractions > np.median(self._missing_fractions) + _TORN_FRACTION
        # Repeats of one outlier have a single thumbnail, so they count once.
        distinct_count = len(thumbnails) if self._stride == 1 else self._frame_count
        end = min(int(distinct_count * _MAX_LEADING_FRACTION) + 1, _MAX_LEADING_THUMBNAILS - 1)
        scene_range = float(np.ptp(np.quantile(thumbnails[end:], [0.02, 0.98])))
        min_jump = _MIN_JUMP_K if self._is_kelvin else _MIN_JUMP_FRACTION * scene_range
        start = 0
        for position in range(1, end):
            following_step = np.median(steps[position : position + _FOLLOWING_STEP_COUNT])
            if (
                is_torn[start:position].all()
                or self._is_level_outlier(levels, start, position, steps[position - 1], min_jump)
                or (
                    steps[position - 1] > _MIN_JUMP_RATIO * following_step
                    and self._is_other_scene(
                        thumbnails[start:position], thumbnails[position:], min_jump
                    )
                )
            ):
                start = position
        return self._indices[start] if start else 0

    def _is_level_outlier(
        self, levels: Float64Array, start: int, end: int, pattern_step: float, min_jump: float
    ) -> bool:
        """Return whether `levels[start:end]` differ from the rest by more than a lamp explains."""
        prefix, later = levels[start:end], levels[end:]
        gap = float(np.abs(prefix - later[0]).min())
        changes = np.abs(np.diff(later[: _FOLLOWING_STEP_COUNT + 1]))
        # Three times the median change keeps noise from being classified as a jump.
        following_change = max(changes[:2].sum(), 3 * np.median(changes))
        if gap <= max(min_jump, _MIN_LEVEL_JUMP_RATIO * following_change):
            return False
        if pattern_step > gap / 2:
            return False
        # A blank frame later on must not widen the range.
        low, high = np.quantile(later, [0.1, 0.9])
        if np.abs(prefix - np.median(later)).min() > 3 * (high - low) + gap / 2:
            return True
        jump = later[0] - prefix[-1]
        if np.any(np.abs(np.diff(later) + jump) < abs(jump) / 4):
            return False  # the level returns, so the outliers are the frames after the jump
        # A step after a freeze is a shutter's, and one towards a decay is a flash: both are data.
        is_flash = later[0] - later[-1] > gap / 2 and jump > 0
        if self._follows_repeat[end] or is_flash:
            return False
        return len(prefix) <= _SHORT_PREFIX_FRAMES or bool(np.ptp(prefix) < gap / 10)

    def _is_other_scene(self, prefix: Float64Array, later: Float64Array, min_jump: float) -> bool:
        """Return whether each thumbnail of `prefix` has a pattern that `later` does not explain."""
        jump, next_step = (
            (step - step.mean()).ravel() for step in (later[0] - prefix[-1], later[1] - later[0])
        )
        if abs(jump @ next_step) > _MAX_CORRELATION * np.linalg.norm(jump) * np.linalg.norm(
            next_step
        ):
            return False  # continued heating or cooling
        level_jump, next_level_step = np.diff(
            [thumbnail.mean() for thumbnail in (prefix[-1], *later[:2])]
        )
        if jump.std() < abs(level_jump) / 4 and next_level_step / level_jump > 0.1:
            return False  # the steep first cooling after a flash
        mean = later.mean(axis=0)
        changes = (later - mean).reshape(len(later), -1)
        changes -= changes.mean(axis=1, keepdims=True)
        modes = np.linalg.svd(changes, full_matrices=False)[2][:_MODE_COUNT]
        # The slopes explain a small movement of the camera.
        extra_regressors = [np.ones_like(mean), *compute_gradients(later[0].astype(np.float32))]
        if not self._is_kelvin:
            extra_regressors.append(mean)  # auto-scaling changes the contrast of the whole scene
        design = np.vstack([modes, np.reshape(extra_regressors, (len(extra_regressors), -1))]).T
        targets = (prefix - mean).reshape(len(prefix), -1).T
        residuals = targets - design @ np.linalg.lstsq(design, targets)[0]
        return bool(
            (residuals.std(axis=0) > _MIN_UNEXPLAINED_FRACTION * jump.std()).all()
            and (np.abs(residuals).max(axis=0) > min_jump).all()
        )
