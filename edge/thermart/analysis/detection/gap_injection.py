"""Adding simulated air gaps to a recording's own `TransferImages`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.random import Generator

from thermart.analysis.detection.gap_response import RELATIVE_RADII
from thermart.analysis.detection.transfer import TransferImages
from thermart.analysis.image_ops import blur_image
from thermart.domain.arrays import Float64Array, Labels, Mask

# The detector takes a pattern that recurs all over a view for texture, and misses most of it.
_MAX_COVERED_FRACTION = 0.04
_SOUND_AREA_PER_GAP_PX = 3000
_MIN_GAP_LIMIT = 3
_MIN_SEPARATION_PX = 5
_MAX_RELATIVE_RADIUS = 3
_LENS_BLUR_PX = 0.6
# Heat reaches a gap from the paint around each pixel, not from that pixel alone.
_AMPLITUDE_BLUR_PX = 1.0


@dataclass(frozen=True, kw_only=True)
class SimulatedGap:
    """A disc. `profile` (len(RELATIVE_RADII), 1 + BAND_COUNT) is its change to the amplitude and
    to each band, per unit of amplitude.
    """

    diameter_px: float
    profile: Float64Array


def place_gaps(
    rng: Generator, sound: Mask, diameters_px: Sequence[float]
) -> dict[int, tuple[float, float]]:
    """Return the centre (row, column) of each disc that fits on `sound`, by its index.

    Earlier discs have priority. The discs are few, stay apart, and cover a small part of `sound`.
    """
    clearance = scipy.ndimage.distance_transform_edt(np.pad(sound, 1))[1:-1, 1:-1]
    rows, columns = np.ogrid[: sound.shape[0], : sound.shape[1]]
    remaining_area_px = _MAX_COVERED_FRACTION * np.count_nonzero(sound)
    max_gap_count = max(np.count_nonzero(sound) // _SOUND_AREA_PER_GAP_PX, _MIN_GAP_LIMIT)
    centres: dict[int, tuple[float, float]] = {}
    for index, diameter_px in enumerate(diameters_px):
        if len(centres) == max_gap_count:
            break
        area_px = np.pi * diameter_px**2 / 4
        if centres and area_px > remaining_area_px:
            continue
        positions = np.flatnonzero(clearance > 0.6 * diameter_px)
        if not positions.size:
            continue
        row, column = divmod(rng.choice(positions), sound.shape[1]) + rng.uniform(-0.5, 0.5, 2)
        centres[index] = row, column
        remaining_area_px -= area_px
        distances = np.sqrt((rows - row) ** 2 + (columns - column) ** 2)
        np.minimum(clearance, distances - 0.6 * diameter_px - _MIN_SEPARATION_PX, out=clearance)
    return centres


def add_gaps(
    transfer: TransferImages, gaps: Sequence[SimulatedGap], centres: Sequence[tuple[float, float]]
) -> tuple[TransferImages, Labels]:
    """Return `transfer` with `gaps` at `centres` (row, column), and their labels from 1."""
    shape = transfer.amplitude.shape
    changes = np.zeros((1 + len(transfer.bands), *shape), np.float32)
    labels = np.zeros(shape, np.int32)
    rows, columns = np.meshgrid(np.arange(shape[0]), np.arange(shape[1]), indexing="ij")
    for label, (gap, centre) in enumerate(zip(gaps, centres, strict=True), 1):
        extent_px = _MAX_RELATIVE_RADIUS * gap.diameter_px / 2
        box = tuple(slice(max(int(c - extent_px), 0), int(c + extent_px) + 2) for c in centre)
        radii = np.hypot(rows[box] - centre[0], columns[box] - centre[1]) / (gap.diameter_px / 2)
        for change, profile in zip(changes, gap.profile.T, strict=True):
            change[box] += np.interp(radii, RELATIVE_RADII, profile)
        labels[box][radii <= 1] = label
    changes = np.stack([blur_image(change, _LENS_BLUR_PX) for change in changes])
    changes *= blur_image(transfer.amplitude, _AMPLITUDE_BLUR_PX)
    amplitude, bands = transfer.amplitude + changes[0], transfer.bands + changes[1:]
    return replace(transfer, amplitude=amplitude, bands=bands), labels
