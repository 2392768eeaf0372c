"""What lies under old paint and is no detachment: fills, nails, knots and joints."""

import cv2
import numpy as np
from numpy.random import Generator

from thermart_hardware.virtual.aged.detachments import draw_patch
from thermart_hardware.virtual.aged.supports import (
    AgedStructure,
    draw_coordinate,
    draw_material,
)
from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.structure import StructureLabel
from thermart_hardware.virtual.scene.surface import Surface
from thermart_hardware.virtual.scene.textures import draw_log_uniform

_PUTTIES = ("wax", "chalk", "light putty", "putty")
# Iron conducts 50 W/(m K); past this a nail is isothermal anyway, and only slows the solver.
_IRON = (6.0, 3.5e6)


def add_fill(rng: Generator, structure: AgedStructure, surface: Surface, *, wall: bool) -> None:
    """Putty in place of the ground, under retouching that absorbs differently."""
    diameter_px = draw_log_uniform(rng, 6, 45) if wall else 3.5 * 11 ** rng.beta(2, 2)
    mask = draw_patch(rng, structure, diameter_px) & (structure.structures == 0)
    if mask.sum() < 4:
        return
    first = int(rng.random() < 0.65)
    end = structure.coat_count + int(rng.choice((0, -1, -2, 1, 2), p=(0.7, 0.1, 0.06, 0.09, 0.05)))
    material = draw_material(rng, str(rng.choice(_PUTTIES)))
    structure.replace_material(slice(first, max(end, 2)), mask, material)
    structure.structures[mask] = StructureLabel.FILL
    absorption = surface.absorption[mask]
    absorption += (rng.random() < 0.4) * rng.random() * (absorption.mean() - absorption)
    absorption *= rng.lognormal(0, 0.25) if rng.random() < 0.75 else 1
    surface.absorption[mask] = np.clip(absorption, 0.08, 0.98)
    if rng.random() < 0.4:
        surface.translucency[mask] *= rng.uniform(0, 1.3)
        surface.emissivity[mask] = np.minimum(surface.emissivity[mask] + rng.normal(0, 0.02), 0.99)


def add_nail(rng: Generator, structure: AgedStructure) -> None:
    """Iron from the ground or the wood backwards, sometimes with a wider head."""
    rows, columns = np.indices(structure.shape)
    row, column = rng.uniform(0, 1, 2) * structure.shape
    distance = np.hypot(rows - row, columns - column)
    radius_px = max(draw_log_uniform(rng, 1, 5) / structure.pitch_mm, rng.uniform(0.7, 1.6))
    head = (distance <= radius_px) & (structure.structures == 0)
    first = structure.coat_count + int(rng.choice((0, -1, -2, -3, 1), p=(0.5, 0.2, 0.1, 0.1, 0.1)))
    shank = head & (distance <= max(radius_px * rng.choice((1, 0.5)), 0.75))
    structure.replace_material(slice(first, structure.coat_count + 2), head, _IRON)
    structure.replace_material(slice(first, None), shank, _IRON)
    structure.structures[head] = StructureLabel.NAIL


def add_knot(rng: Generator, structure: AgedStructure) -> None:
    """Dense wood whose grain runs towards the face."""
    rows, columns = np.indices(structure.shape, dtype=np.float32)
    row, column = rng.uniform(0, 1, 2) * structure.shape
    aspect = rng.uniform(1, 1.35) ** (1 if structure.vertical_grain else -1)
    radius_px = max(draw_log_uniform(rng, 3.5, 18) / structure.pitch_mm, 1.8)
    distance = np.hypot((rows - row) / aspect, (columns - column) * aspect) / radius_px
    distance += (
        0.12 * rng.random() * textures.generate_smooth_noise(rng, structure.shape, radius_px)
    )
    weight = np.clip((1 - distance) / draw_log_uniform(rng, 0.02, 0.8) + 0.5, 0, 1).astype(
        np.float32
    )
    wood = slice(structure.coat_count, None)
    density = rng.uniform(1.1, 2.0) ** weight
    structure.scale_material(wood, density, density ** rng.uniform(0.5, 1.1))
    structure.conductivity[0, wood] *= rng.uniform(1, 2.2) ** weight
    structure.structures[(distance <= 1) & (structure.structures == 0)] = StructureLabel.KNOT


def add_joint(rng: Generator, structure: AgedStructure, surface: Surface) -> None:
    """The open, glued or filled seam between two boards, which may have cracked the ground."""
    across = draw_coordinate(rng, structure.shape, vertical=structure.vertical_grain)
    across -= rng.uniform(0.05, 0.95) * across.max()
    seam = np.abs(across) <= max(draw_log_uniform(rng, 0.3, 2.5) / structure.pitch_mm, 1) / 2
    wood = slice(structure.coat_count, None)
    board = np.where(across > 0, rng.lognormal(0, 0.15 * rng.random()), 1).astype(np.float32)
    structure.scale_material(wood, board, board ** rng.random())
    layers = slice(int(rng.choice((0, 1, structure.coat_count), p=(0.2, 0.1, 0.7))), None)
    if rng.random() < 0.4:
        structure.replace_material(layers, seam, draw_material(rng, "putty"))
    else:
        structure.conductivity[1:, layers, seam] *= draw_log_uniform(rng, 0.03, 0.5)
        structure.conductivity[0, layers, seam] *= (solid_share := draw_log_uniform(rng, 0.25, 1))
        structure.capacity[layers, seam] *= solid_share ** rng.random()
    if layers.start == 0:
        surface.absorption[seam] += rng.uniform(0, 0.5) * (1 - surface.absorption[seam])
    structure.structures[seam & (structure.structures == 0)] = StructureLabel.JOINT


def add_insect_damage(rng: Generator, structure: AgedStructure) -> None:
    """Narrow tunnels a little below the face of the wood. They are clutter, with no label."""
    tunnels = np.zeros(structure.shape, np.uint8)
    for _ in range(rng.integers(3, 25)):
        start = rng.uniform(0, 1, 2) * structure.shape[::-1]
        path = start + np.cumsum(rng.normal(0, 1.5 / structure.pitch_mm, (4, 2)), axis=0)
        cv2.polylines(tunnels, [path.astype(np.int32)], False, (1,))
    factor = (1 - tunnels * min(0.7 / structure.pitch_mm, 0.6)).astype(np.float32)
    structure.scale_material(
        slice(structure.coat_count + 1, structure.coat_count + 4), factor, factor
    )
