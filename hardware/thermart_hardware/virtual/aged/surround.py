"""A frame, and the wall or the room behind it, at the edges of the view."""

import numpy as np
from numpy.random import Generator

from thermart_hardware.virtual.aged.supports import (
    AgedStructure,
    draw_coordinate,
    draw_material,
)
from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.structure import StructureLabel
from thermart_hardware.virtual.scene.surface import Surface
from thermart_hardware.virtual.scene.textures import Image, draw_log_uniform


def _draw_outside_distance(rng: Generator, structure: AgedStructure) -> Image:
    """Pixels from the painting's edge, positive outside it. One to four edges are in view."""
    visible = np.ones(4, bool) if rng.random() < 0.45 else rng.random(4) < 0.35
    visible[rng.integers(4)] = True
    margin = rng.uniform(0.04, 0.27)
    distances = []
    for vertical in True, False:
        across = draw_coordinate(rng, structure.shape, vertical=vertical)
        across -= across.min()
        for inwards in across, across.max() - across:
            distances.append(across.max() * min(margin * rng.uniform(0.7, 1.3), 0.3) - inwards)
    return np.asarray(np.max(np.array(distances)[visible], axis=0), np.float32)


def add_surround(rng: Generator, structure: AgedStructure, surface: Surface) -> None:
    """Replace all beyond the painting's edge with a moulded frame and a background."""
    distance = _draw_outside_distance(rng, structure)
    outside = distance > 0
    frame_px = rng.uniform(0.25, 1.3) * float(distance.max()) * (rng.random() < 0.85)
    frame = outside & (distance <= frame_px)
    background = outside & ~frame
    structure.structures[outside] = StructureLabel.SURROUND
    structure.gaps[:, outside] = 0
    surface.gilded[outside] = False
    surface.translucency[outside] = 0

    structure.replace_material(slice(None), frame, draw_material(rng, "wood"))
    coated = slice(0, int(rng.integers(0, structure.coat_count + 1)))
    structure.replace_material(coated, frame, draw_material(rng, "ground"))
    moulding = np.cos(distance * 2 * np.pi / draw_log_uniform(rng, 3, 20) + rng.uniform(0, 7))
    moulding += rng.random() ** 3 * textures.generate_smooth_noise(rng, structure.shape, 3)
    gilt = rng.random() < 0.35
    absorption = rng.uniform(0.12, 0.5) if gilt else rng.uniform(0.35, 0.9)
    shading = np.exp(rng.uniform(0, 0.45) * moulding)
    surface.absorption[frame] = np.minimum(absorption * shading, 0.98)[frame]
    surface.emissivity[frame] = (
        draw_log_uniform(rng, 0.05, 0.6) if gilt else rng.uniform(0.85, 0.95)
    )
    colour = np.multiply.outer(1 / shading, (170, 130, 50) if gilt else (80, 50, 30))
    surface.photo[frame] = np.minimum(colour, 255)[frame]

    material = draw_material(rng, str(rng.choice(("plaster", "plaster", "masonry", "wood"))))
    structure.replace_material(slice(None), background, material)
    texture = np.exp(
        0.15 * rng.random() * textures.generate_fractal_noise(rng, structure.shape, 0.7)
    )
    surface.absorption[background] = draw_log_uniform(rng, 0.015, 0.6) * texture[background]
    surface.emissivity[background] = rng.uniform(0.85, 0.96)
    surface.photo[background] = rng.integers(120, 240)
    if rng.random() < 0.6:  # the parts do not touch
        for edge_px in 0, frame_px:
            seam = (distance > edge_px) & (distance <= edge_px + 1)
            structure.conductivity[1:, :, seam] *= 0.05
    if rng.random() < 0.4:  # the frame shades the painting's edge
        shadow = np.exp(np.minimum(distance, 0) / draw_log_uniform(rng, 0.7, 5)) * ~outside
        surface.light[:] *= 1 - rng.uniform(0, 0.6) * shadow
