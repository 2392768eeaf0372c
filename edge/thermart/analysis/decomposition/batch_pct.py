"""Principal component thermography of a whole sequence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermart.analysis.decomposition.gram import (
    VALID_VALUE_RULE,
    DifferenceBasis,
    check_any_valid,
    check_component_count,
    compute_gram,
    compute_reciprocal,
    is_valid_value,
    normalize_maps,
    project_rows,
)
from thermart.analysis.decomposition.incremental_pct import IncrementalPCT, compute_frame_capacity
from thermart.analysis.frame_stack import subtract_as_float32, validate_stack
from thermart.domain.arrays import Float32Array
from thermart.domain.sequence import Frames
from thermart.errors import ThermartError

# The exact method's run time is quadratic in the frame count.
_MAX_EXACT_FRAMES = 1500
_MAX_LOADED_MB = 750
_STREAM_STORE_MB = 400


def pct(
    frames: NDArray[Any] | Frames, components: int = 8, *, standardize: bool = False
) -> Float32Array:
    """Principal component thermography.

    Parameters
    ----------
    frames : (T, H, W)
        Temperatures, or any unit linear in them. Each pixel is centred over time. A non-finite
        value is replaced by the pixel's previous value.
    components : int
        Number of maps.
    standardize : bool
        Also scale each pixel to unit variance.

    Returns
    -------
    (components, H, W) ndarray
        Maps of unit norm, by decreasing singular value, signed so that their skewness is
        positive. Constant pixels are zero, and so are maps beyond the rank of the sequence.

    Notes
    -----
    Exact up to 1,500 frames. A longer sequence, or a file that would take more than 750 MB,
    streams through `IncrementalPCT` and is read twice.

    References
    ----------
    .. [1] N. Rajic, Composite Structures 58, 521-528 (2002).
    """
    check_component_count(components)
    stack = validate_stack(frames, min_frame_count=2, method="PCT")
    frame_count, height, width = stack.shape
    pixel_count = height * width
    on_disk = not isinstance(stack, np.ndarray)
    if frame_count > _MAX_EXACT_FRAMES or (
        on_disk and frame_count * pixel_count * 4 > _MAX_LOADED_MB * 1e6
    ):
        stream = IncrementalPCT(
            (height, width),
            components,
            exact_frames=compute_frame_capacity(_STREAM_STORE_MB, pixel_count),
        )
        for index in range(frame_count):
            stream.push(stack[index])
        return stream.compute_refined_maps(
            (stack[index] for index in range(frame_count)), [standardize]
        )[0]
    flat = np.asarray(stack[:]).reshape(frame_count, pixel_count)
    if not is_valid_value(flat[0]).any():
        flat = _fill_invalid_values(flat)
    with np.errstate(invalid="ignore", over="ignore"):
        maps = _compute_exact_maps(flat, components, standardize)
        if maps is None:
            maps = _compute_exact_maps(_fill_invalid_values(flat), components, standardize)
    if maps is None:
        raise ThermartError(f"PCT needs changes between frames that are {VALID_VALUE_RULE}")
    return maps.reshape(components, height, width)


def _compute_exact_maps(
    flat: NDArray[Any], components: int, standardize: bool
) -> Float32Array | None:
    """Return the (components, P) maps of (T, P) `flat`, or None if a value is invalid."""
    frame_count, pixel_count = flat.shape
    scale = np.ones(pixel_count, np.float32)

    def get_differences(block: slice) -> Float32Array:
        return subtract_as_float32(flat[1:, block], flat[:-1, block])

    def get_scaled_differences(block: slice) -> Float32Array:
        values = subtract_as_float32(flat[:, block], flat[0, block])
        values -= values.mean(axis=0)
        norms = np.sqrt(np.einsum("tp,tp->p", values, values))
        scale[block] = np.where(is_valid_value(norms), compute_reciprocal(norms), np.nan)
        differences = get_differences(block)
        differences *= scale[block]
        return differences

    gram = compute_gram(get_scaled_differences if standardize else get_differences, pixel_count)
    # An invalid value propagates to the diagonal, so valid frames need no separate scan.
    if not is_valid_value(np.sqrt(gram.diagonal())).all():
        return None
    filters = DifferenceBasis(np.ones(frame_count)).compute_filters(gram, components)
    return normalize_maps(project_rows(filters, get_differences, pixel_count) * scale)


def _fill_invalid_values(flat: NDArray[Any]) -> NDArray[Any]:
    """Copy (T, P) `flat`, forward-filling invalid values and back-filling the leading ones."""
    is_valid = is_valid_value(flat)
    check_any_valid(is_valid)
    filled = flat.copy()
    first = flat[is_valid.argmax(axis=0), np.arange(flat.shape[1])]
    filled[0] = np.where(is_valid_value(first), first, 0)
    for index in range(1, len(filled)):
        np.copyto(filled[index], filled[index - 1], where=~is_valid[index])
    return filled
