"""The areas in which a recording cannot distinguish sound paint from detached paint."""

from enum import StrEnum

import numpy as np

from thermart.analysis.image_ops import dilate_mask, label_components, open_mask
from thermart.analysis.preprocessing.preprocessor import PreprocessingLog
from thermart.domain.arrays import Float32Array, Mask

_MARGIN_PX = 3
_MIN_LIT_FRACTION = 0.2  # of the darkest paint's amplitude; white paint has more
_MAX_GILDING_FRACTION = 0.5  # of the amplitude beside it


class InvisibilityCause(StrEnum):
    """Why an area cannot be assessed. The values are the codes of the notes.

    Where several apply, the first is the cause: gilding, for one, also reads as unheated.
    """

    TOO_SMALL = "too-small"
    NO_DATA = "no-data"
    OUT_OF_VIEW = "moved-out"
    SATURATED = "saturated"
    OCCLUDED = "covered"
    GILDED = "gilded"
    DISTURBED = "disturbed"
    UNHEATED = "unheated"
    DIM = "dim"


type MasksByCause = dict[InvisibilityCause, Mask]


def merge_masks(masks: MasksByCause) -> Mask:
    """Return the union of one or more masks."""
    return np.asarray(np.any(list(masks.values()), axis=0))


def assign_causes(masks: MasksByCause, surround: Mask | None = None) -> MasksByCause:
    """Return disjoint masks: each pixel has its first cause only, and the `surround` has none."""
    disjoint_masks: MasksByCause = {}
    assigned = np.zeros((), bool) if surround is None else surround
    for cause in InvisibilityCause:
        if cause in masks:
            disjoint_masks[cause] = masks[cause] & ~assigned
            assigned = assigned | masks[cause]
    return disjoint_masks


def find_invalid_areas(log: PreprocessingLog, *, max_saturated_count: int) -> MasksByCause:
    """Return the areas without valid data. Saturation counts above `max_saturated_count` frames."""
    out_of_view = np.ones_like(log.occluded_mask)
    (top, left), (bottom, right) = (
        np.rint(np.abs(shift)).astype(int) for shift in (log.min_shift_px, log.max_shift_px)
    )
    out_of_view[top : out_of_view.shape[0] - bottom, left : out_of_view.shape[1] - right] = False
    return {
        InvisibilityCause.SATURATED: dilate_mask(
            open_mask(log.saturated_counts > max_saturated_count, 1), _MARGIN_PX
        ),
        InvisibilityCause.OCCLUDED: dilate_mask(log.occluded_mask, 2 * _MARGIN_PX),
        InvisibilityCause.NO_DATA: dilate_mask(open_mask(log.bad_pixels, 1), _MARGIN_PX),
        InvisibilityCause.OUT_OF_VIEW: out_of_view,
    }


def confirm_gilding(gilded: Mask, amplitude: Float32Array, paint: Mask, surround: Mask) -> Mask:
    """Return the components of `gilded` that read far less than lit `paint` right beside them.

    Only that contrast shows low emissivity: an area that fades out is unlit.
    """
    if not (gilded.any() and paint.any()):
        return gilded
    step = max(1, round(min(gilded.shape) / 120))
    beside = dilate_mask(gilded, 4 * step) & ~dilate_mask(gilded, step) & ~surround
    lit = paint & (amplitude > _MIN_LIT_FRACTION * np.quantile(amplitude[paint], 0.97))
    labels, label_count = label_components(dilate_mask(gilded, 4 * step))
    confirmed = np.zeros_like(gilded)
    for label in range(1, label_count + 1):
        inner, outer = (mask & (labels == label) for mask in (gilded, beside))
        if (outer & lit).sum() > outer.sum() / 2 and (
            np.median(amplitude[inner]) < _MAX_GILDING_FRACTION * np.median(amplitude[outer])
        ):
            confirmed |= inner
    return confirmed
