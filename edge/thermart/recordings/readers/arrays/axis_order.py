"""Inference of the time axis of a 3-D array that has no axis labels."""

import numpy as np

from thermart.errors import ThermartError
from thermart.recordings.raw_sequence import Values
from thermart.recordings.readers.arrays.stored_array import StoredArray

_SENSOR_ASPECTS = (1, 5 / 4, 4 / 3, 336 / 256, 382 / 288, 206 / 156, 16 / 9)


def rank_frame_shape(height: int, width: int) -> int:
    """Return 3 for a sensor's aspect ratio, 2 up to 2:1, 1 beyond, and 0 for a side under 4 px."""
    short, long = sorted((height, width))
    if short < 4:
        return 0
    if short >= 6 and long / short in _SENSOR_ASPECTS:
        return 3
    return 2 if long <= 2 * short else 1


def infer_axis_order(array: StoredArray) -> str:
    """Return "thw" or "hwt" by the shape and content of `array`. Raise if it is ambiguous."""
    first, middle, last = array.shape
    by_shape, by_content = _vote_by_shape(array), _vote_by_content(array)
    if by_shape == 0 and max(first, last) >= 1.25 * min(first, last):
        by_shape = by_content
    frames, other = ((middle, last), (first, middle))[:: by_shape or 1]
    # A crop can have any size, so the shape alone decides only in unambiguous cases.
    is_landscape = rank_frame_shape(*frames) == 3 and frames[0] < frames[1]
    is_unambiguous = is_landscape or min(other) < 4 or max(other) >= 4 * min(other)
    if by_shape == 0 or by_shape == -by_content or not (by_content or is_unambiguous):
        raise ThermartError(
            f"the array of {first} × {middle} × {last} could hold {first} frames or {last}; give"
            " --axes THW or --axes HWT"
        )
    return "thw" if by_shape > 0 else "hwt"


def is_clearly_time_last(array: StoredArray) -> bool:
    """Whether both shape and content contradict a format's default of time first."""
    return _vote_by_shape(array) < 0 and _vote_by_content(array, threshold=0.85) < 0


def _vote_by_shape(array: StoredArray) -> int:
    """Return 1 if the shape suggests time first, -1 for time last, and otherwise 0."""
    first, middle, last = array.shape
    return int(np.sign(rank_frame_shape(middle, last) - rank_frame_shape(first, middle)))


def _vote_by_content(array: StoredArray, *, threshold: float = 0.45) -> int:
    """Return 1 or -1 if fine detail persists clearly more along the first or the last axis.

    Texture and fixed-pattern noise are correlated along time, but not along the image axes.
    """
    if array.available_length is not None or min(array.layout) < 4:
        return 0
    sample = array.read_box(next(array.iter_tiles()))
    sample = sample.T if array.fortran else sample
    if min(sample.shape) < 4:
        return 0
    first, last = _measure_persistence(sample), _measure_persistence(sample.T)
    # Compare Fisher z-transforms, since a sensor's column noise raises both correlations.
    margin = np.diff(np.arctanh(np.clip([last, first], 0, 0.999)))[0]
    return int(np.sign(margin)) if max(first, last) > threshold and abs(margin) > threshold else 0


def _measure_persistence(cube: Values) -> float:
    """Correlate the pixel-scale detail of the two halves of the first axis."""
    details = []
    for half in np.array_split(cube, 2):
        mean = np.nan_to_num(half.mean(axis=0, dtype=np.float64), posinf=0, neginf=0)
        detail = np.diff(np.diff(mean, axis=0), axis=1).ravel()
        # Rounding error alone produces regular patterns in smooth data.
        if not detail.std() > 1e-6 * np.abs(mean).max():
            return 0.0
        details.append(detail)
    return float(np.corrcoef(details[0], details[1])[0, 1])
