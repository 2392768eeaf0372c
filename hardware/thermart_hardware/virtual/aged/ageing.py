"""What a painter and time do to the coats: impasto, underdrawing, craquelure and varnish."""

import cv2
import numpy as np
from numpy.random import Generator

from thermart_hardware.virtual.aged.supports import AgedStructure
from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.structure import AIR_W_MK
from thermart_hardware.virtual.scene.surface import Surface
from thermart_hardware.virtual.scene.textures import Image, Shape, draw_log_uniform

_MAX_IMPASTO_MM = 1.6


def _draw_strokes(rng: Generator, shape: Shape, count: int, width_px: float, steps: int) -> Image:
    """Curved strokes with values from 0 to 1, which follow one smooth field of directions."""
    strokes = np.zeros(shape, np.float32)
    directions = rng.uniform(0, np.pi) + rng.uniform(0.3, 2) * textures.generate_smooth_noise(
        rng, shape, 40
    )
    points = [rng.uniform(0, 1, (count, 2)) * shape[::-1]]
    turns = rng.normal(0, rng.uniform(0, 0.7), count)
    for _ in range(steps):
        columns, rows = np.clip(points[-1], 0, np.subtract(shape[::-1], 1)).astype(int).T
        angles = directions[rows, columns] + turns
        points.append(points[-1] + 3 * np.stack([np.cos(angles), np.sin(angles)], 1))
    for path in np.stack(points, 1).astype(np.int32):
        width = max(1, round(width_px * rng.lognormal(0, 0.3)))
        cv2.polylines(strokes, [path[: rng.integers(2, steps + 2)]], False, (rng.random(),), width)
    return strokes


def _standardize(image: Image) -> Image:
    return np.asarray((image - image.mean()) / (image.std() + 1e-6), np.float32)


def add_brushwork(rng: Generator, surface: Surface) -> None:
    """Strokes of lighter and darker paint over the picture."""
    shape = surface.gilded.shape
    count = int(draw_log_uniform(rng, 0.004, 0.05) * surface.gilded.size)
    strokes = _draw_strokes(rng, shape, count, draw_log_uniform(rng, 1, 4), 6)
    strokes = _standardize(textures.blur_image(strokes, rng.uniform(0.3, 1))) * ~surface.gilded
    factor = np.exp(draw_log_uniform(rng, 0.03, 0.25) * strokes)
    np.minimum(surface.absorption * factor, 0.98, out=surface.absorption)
    surface.photo[:] = np.clip(surface.photo / factor[..., None], 0, 255)


def vary_coats(rng: Generator, structure: AgedStructure, surface: Surface) -> None:
    """Paint whose thickness partly follows the picture, on a ground that was levelled by hand."""
    shape = structure.shape
    paint = (
        0.4 * rng.random() ** 1.5 * textures.generate_fractal_noise(rng, shape, rng.uniform(0, 1))
    )
    paint += rng.normal(0, 0.25) * (rng.random() < 0.5) * _standardize(surface.absorption)
    size_px = max(draw_log_uniform(rng, 10, 90) / structure.pitch_mm, 4)
    ground = 0.22 * rng.random() ** 1.3 * textures.generate_smooth_noise(rng, shape, size_px)
    ground += (
        0.07 * rng.random() ** 2 * textures.generate_fractal_noise(rng, shape, rng.uniform(0.2, 1))
    )
    structure.scale_thickness(slice(0, 1), np.exp(np.clip(paint, -1.2, 1.2)))
    structure.scale_thickness(slice(1, structure.coat_count), np.exp(ground))
    if rng.random() < 0.4:
        density = np.exp(
            0.1 * rng.random() * textures.generate_fractal_noise(rng, shape, rng.uniform(0.2, 1))
        )
        structure.scale_material(
            slice(1, structure.coat_count), density, density ** rng.uniform(-0.5, 1)
        )


def add_impasto(rng: Generator, structure: AgedStructure, surface: Surface) -> None:
    """Ridges of thick paint, whose slopes catch more or less light."""
    shape, kind = structure.shape, rng.random()
    if kind < 0.45:
        count = int(draw_log_uniform(rng, 0.001, 0.03) * surface.gilded.size) + 1
        relief = _draw_strokes(rng, shape, count, draw_log_uniform(rng, 1.5, 7), 8)
    else:
        noise = textures.generate_smooth_noise(
            rng, shape, draw_log_uniform(rng, 1.5, 14), draw_log_uniform(rng, 1.5, 14)
        )
        if kind > 0.7:  # thickest in the highlights, or in one pigment
            noise = rng.random() * noise - rng.choice((1, 1, -1)) * _standardize(surface.absorption)
        relief = np.maximum(_standardize(noise) - rng.uniform(-1, 1), 0) ** rng.uniform(0.7, 1.6)
    relief = textures.blur_image(relief, rng.uniform(0.3, 1.2)) * ~surface.gilded
    relief_mm = relief * np.float32(
        draw_log_uniform(rng, 0.15, _MAX_IMPASTO_MM) / (relief.max() + 1e-6)
    )
    if rng.random() < 0.5:
        structure.scale_thickness(slice(0, 1), 1 + relief_mm / structure.thickness_mm[0])
    else:  # the added paint lies below the cell that the camera sees
        paint = structure.conductivity[0, 0].mean(), structure.capacity[0].mean()
        added = relief_mm / structure.thickness_mm[1]
        structure.capacity[1] += added * paint[1]
        structure.conductivity[0, 1] = 1 / (1 / structure.conductivity[0, 1] + added / paint[0])
        structure.conductivity[1:, 1] += added * paint[0]
    slope = np.gradient(relief_mm, structure.pitch_mm, axis=1)
    surface.light[:] *= np.clip(1 + rng.uniform(0, 0.8) * np.stack([slope, -0.5 * slope]), 0.4, 1.6)


def add_infrared_response(rng: Generator, surface: Surface) -> None:
    """Pigments that absorb and transmit the lamps' near infrared unlike visible light."""
    colours = textures.blur_image(surface.photo.astype(np.float32) / 255, 0.5)
    if rng.random() < 0.5:
        mixed = _standardize(colours @ rng.standard_normal(3).astype(np.float32))
    else:
        mixed = textures.generate_smooth_noise(
            rng, surface.gilded.shape, draw_log_uniform(rng, 6, 50)
        )
    pigment = 0.5 + 0.5 * np.tanh(draw_log_uniform(rng, 0.5, 10) * (mixed - rng.normal(0, 0.7)))
    pigment *= ~surface.gilded
    np.minimum(surface.translucency + rng.uniform(0, 0.5) * pigment, 0.8, out=surface.translucency)
    surface.absorption[:] *= 1 - rng.uniform(0, 0.5) * pigment
    surface.emissivity[:] -= 0.08 * rng.random() ** 2 * pigment


def add_underdrawing(rng: Generator, surface: Surface) -> None:
    """Carbon lines that absorb the light which passes the paint."""
    lines = _draw_strokes(rng, surface.gilded.shape, int(rng.integers(4, 50)), 1.2, 20)
    absorbed = textures.blur_image(lines, rng.uniform(0.3, 0.9)) * ~surface.gilded
    absorbed *= rng.uniform(0.1, 0.6) * (1 - surface.absorption)
    below = surface.absorption * surface.translucency + absorbed
    surface.absorption[:] += absorbed
    surface.translucency[:] = below / surface.absorption


def add_craquelure(rng: Generator, structure: AgedStructure, surface: Surface) -> None:
    """Cracks that hold dirt and interrupt lateral conduction, around slightly cupped islands."""
    island_px = max(draw_log_uniform(rng, 2.5, 20) / structure.pitch_mm, 2.5)
    background = (rng.random(structure.shape) > island_px**-2).astype(np.uint8)
    _, islands = cv2.distanceTransformWithLabels(background, cv2.DIST_L2, 3)
    cracks = (islands != np.roll(islands, 1, 0)) | (islands != np.roll(islands, 1, 1))
    unevenness = np.exp(
        0.5 * rng.random() * textures.generate_fractal_noise(rng, structure.shape, 0.4)
    )
    opening = np.minimum(cracks * unevenness * 0.35 * rng.random() ** 1.5, 0.6).astype(np.float32)
    surface.absorption[:] += opening * (0.95 - surface.absorption)
    surface.emissivity[:] += opening * rng.random() * (0.98 - surface.emissivity)
    depth = structure.coat_count if rng.random() < 0.6 else 1
    structure.conductivity[1:, :depth, cracks] *= draw_log_uniform(rng, 0.1, 1)
    if rng.random() < 0.3:
        cupping_mm = rng.exponential(0.003 * rng.random(), int(islands.max()) + 1)
        structure.gaps[0] += cupping_mm[np.asarray(islands, np.intp)] * 1e-3 / AIR_W_MK


def add_varnish_glare(rng: Generator, surface: Surface) -> None:
    """The image of a lamp in the varnish, which the camera sees only while the lamp is on."""
    shape = surface.gilded.shape
    rows, columns = np.indices(shape, dtype=np.float32)
    row, column = rng.uniform(0, 1, 2) * shape
    size_px, aspect = draw_log_uniform(rng, 4, 50), draw_log_uniform(rng, 0.5, 2)
    distance = np.hypot((rows - row) * aspect, (columns - column) / aspect) / size_px
    texture = np.exp(0.4 * rng.random() ** 2 * textures.generate_fractal_noise(rng, shape, 0))
    surface.glare[:] += draw_log_uniform(rng, 0.01, 0.35) * np.exp(-(distance**2) / 2) * texture
