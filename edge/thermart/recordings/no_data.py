"""Conversion of no-data markers to NaN."""

import numpy as np

from thermart.domain.units import MAX_PIXEL_MAGNITUDE
from thermart.errors import ThermartError
from thermart.recordings.raw_sequence import RawSequence, Values

# A marker at any scale. GIS programs mark missing pixels with ±3.4e38, netCDF with 9.97e36, and
# plotting programs with 1e30 to 1e32.
_MIN_MARKER_MAGNITUDE = np.float64(0.999e30)


def mask_no_data(source: RawSequence, scale: float) -> None:
    """Make `source.read_frames` return NaN for `source.no_data_value` and huge finite values.

    `scale` is the factor that the user gave for the stored values.
    """
    threshold = np.minimum(MAX_PIXEL_MAGNITUDE / min(abs(scale), 1), _MIN_MARKER_MAGNITUDE)
    read_stored, declared_value = source.read_frames, source.no_data_value

    def find_markers(values: Values) -> Values | None:
        mask = None
        if values.dtype.kind == "f":
            # fmin and fmax skip NaN, and cost less than a mask that is nearly always empty.
            magnitude = max(-np.fmin.reduce(values, None), np.fmax.reduce(values, None))
            if magnitude >= threshold:
                mask = np.isfinite(values) & (np.abs(values) >= threshold)
        if declared_value is not None:
            is_declared = values == declared_value
            mask = is_declared if mask is None else mask | is_declared
        return mask if mask is not None and mask.any() else None

    def read_masked(start: int, stop: int) -> Values:
        values = read_stored(start, stop)
        mask = find_markers(values)
        return values if mask is None else np.where(mask, np.nan, values)

    source.read_frames = read_masked
    first_frame = read_stored(0, 1)
    if (mask := find_markers(first_frame)) is None:
        return
    marker = first_frame[mask][0]
    if mask.all() and not any(
        np.isfinite(read_masked(index, index + 1)).any() for index in range(1, source.shape[0])
    ):
        raise ThermartError(
            f"it holds only no-data markers, such as {marker:.3g}; if these are measurements,"
            " reduce them with --scale"
        )
    source.notes.append(
        f"No-data markers, such as {marker:.3g}, were read as missing pixels:"
        f" {mask.sum():,} in the first frame."
    )
