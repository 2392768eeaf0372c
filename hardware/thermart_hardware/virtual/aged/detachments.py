"""Air gaps, from a few pixels to most of the view."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from thermart_hardware.virtual.aged.supports import AgedStructure
from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.structure import StructureLabel
from thermart_hardware.virtual.scene.textures import Image, draw_log_uniform

type _Mask = NDArray[np.bool_]

_RADIATION_W_M2K = 5.0
_MIN_DIAMETER_MM = 2.5
_MIN_AREA_PX = 4
_PLACEMENT_ATTEMPTS = 6


def draw_patch(rng: Generator, structure: AgedStructure, diameter_px: float) -> _Mask:
    """A disc, strip or ragged outline that has the area of a disc of `diameter_px`."""
    height, width = structure.shape
    corners = textures.generate_outline(rng, (0, 0), 2.0)
    if rng.random() < 0.45:
        angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        orders = np.arange(2, 8)[:, None]
        waves = np.cos(orders * angles + rng.uniform(0, 2 * np.pi, orders.shape))
        amplitudes = rng.normal(0, rng.uniform(0.05, 0.3), len(orders))
        radii = np.exp(amplitudes @ (waves / orders ** rng.uniform(0.7, 1.5)))
        corners = (radii * [np.cos(angles), np.sin(angles)]).T.astype(np.float32)
    corners *= diameter_px / 2 * np.sqrt(np.pi / cv2.contourArea(corners))
    corners += rng.uniform(0.02, 0.98, 2) * (width, height)
    return textures.rasterize_outline(structure.shape, corners)


def _draw_gap_mm(rng: Generator, structure: AgedStructure, mask: _Mask, *, wall: bool) -> Image:
    """A gap that is even, varies from place to place, or closes towards its rim."""
    median_mm, log_std = (0.8, 0.8) if wall else (0.11, 0.85)
    mean_mm = np.clip(rng.lognormal(np.log(median_mm), log_std), median_mm / 20, 10 * median_mm)
    if rng.random() < 0.05:  # consolidated with adhesive
        mean_mm = median_mm * draw_log_uniform(rng, 0.05, 0.25)
    if structure.gap_range_mm:
        mean_mm = np.clip(mean_mm, *structure.gap_range_mm)
    profile = np.ones(mask.shape, np.float32)
    if rng.random() < 0.4:
        distance = np.asarray(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3))
        rim_px = distance.max() * min(draw_log_uniform(rng, 0.2, 2), 1)
        profile *= np.minimum(distance / rim_px, 1) ** rng.uniform(0.3, 1)
    if rng.random() < 0.4:
        size_px = np.sqrt(mask.sum()) * draw_log_uniform(rng, 0.15, 0.8)
        profile *= np.exp(
            rng.uniform(0, 0.6) * textures.generate_smooth_noise(rng, mask.shape, size_px)
        )
    return np.asarray(profile * (mean_mm / profile[mask].mean()), np.float32)


def _add_gap(rng: Generator, structure: AgedStructure, mask: _Mask, *, wall: bool) -> None:
    interface = rng.choice(len(structure.gap_weights), p=structure.gap_weights)
    depth_mm = float(structure.thickness_mm[: interface + 1].sum())
    gap_mm = _draw_gap_mm(rng, structure, mask, wall=wall)
    structure.add_defect(mask, depth_mm, gap_mm, radiation_w_m2k=_RADIATION_W_M2K)


def add_large_gap(rng: Generator, structure: AgedStructure, *, wall: bool) -> None:
    """One gap under 7% to 75% of the painting in view."""
    painting = structure.structures != StructureLabel.SURROUND
    share = rng.uniform(0.07, 0.75)
    rows, columns = np.indices(structure.shape, dtype=np.float32) / max(structure.shape)
    aspect = draw_log_uniform(rng, 0.6, 1.7)
    row, column = rng.uniform(-0.1, 1.1, 2) * (rows.max(), columns.max())
    distance = np.hypot((rows - row) * aspect, (columns - column) / aspect)
    for size, amplitude in (0.35, 0.12), (0.08, 0.03):
        noise = textures.generate_smooth_noise(rng, structure.shape, size * max(structure.shape))
        distance += amplitude * rng.random() ** 1.5 * noise
    mask = (distance < np.quantile(distance[painting], share)) & painting
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    _add_gap(rng, structure, labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax(), wall=wall)


def add_small_gaps(rng: Generator, structure: AgedStructure, count: int, *, wall: bool) -> None:
    """Up to `count` gaps that touch no other gap, fill or nail, and not the surround."""
    kinds = StructureLabel.FILL, StructureLabel.NAIL, StructureLabel.SURROUND
    occupied = np.isin(structure.structures, kinds)
    expected_count = len(structure.defects) + count
    for _ in range(count * _PLACEMENT_ATTEMPTS):
        if len(structure.defects) == expected_count:
            return
        min_px, max_px = (5, 70) if wall else (max(2.3, _MIN_DIAMETER_MM / structure.pitch_mm), 45)
        mask = draw_patch(rng, structure, min_px * (max_px / min_px) ** rng.beta(2, 2))
        if occupied[mask].sum() > 0.3 * mask.sum():
            continue
        mask &= ~occupied
        margin = np.asarray(cv2.dilate(mask.astype(np.uint8), np.ones((7, 7), np.uint8))) > 0
        if mask.sum() >= _MIN_AREA_PX and not structure.labels[margin].any():
            _add_gap(rng, structure, mask, wall=wall)
