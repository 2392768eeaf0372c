"""Procedural pictures, RGB from 0 to 1: random ones for training, and the demo's."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.textures import Image, Shape, draw_log_uniform


def _draw_colour(rng: Generator) -> list[float]:
    return [float(v) for v in np.clip(rng.random() + rng.normal(0, 0.15, 3), 0, 1)]


def generate_picture(rng: Generator, shape: Shape) -> Image:
    """Generate overlapping patches and strokes, with shading and texture of random strength.

    Many patches have a defect's size and outline, so that shape alone does not identify a defect.
    """
    picture = np.full((*shape, 3), _draw_colour(rng), np.float32)
    patch_count = int(draw_log_uniform(rng, 2, 250) * shape[0] * shape[1] / 12_000)
    for size in np.sort(2.5 * 60 ** rng.random(patch_count) ** rng.uniform(0.7, 2))[::-1]:
        centre = rng.uniform(0, shape[0]), rng.uniform(0, shape[1])
        corners = np.rint(textures.generate_outline(rng, centre, size)).astype(np.int32)
        if rng.random() < 0.8:
            cv2.fillPoly(picture, [corners], _draw_colour(rng))
        else:
            stroke = corners[: rng.integers(2, 30)]
            cv2.polylines(picture, [stroke], False, _draw_colour(rng), int(rng.integers(1, 4)))
    blur_weight = np.clip(
        textures.generate_smooth_noise(rng, shape, 50) + rng.uniform(-1, 1), 0, 1
    )[..., None]
    sharp, blurred = (
        textures.blur_image(picture, rng.uniform(0, 0.8)),
        textures.blur_image(picture, 3),
    )
    picture = sharp + blur_weight * (blurred - sharp)
    picture += rng.uniform(0, 0.8) ** 2 * (picture.mean() - picture)
    shading = textures.generate_fractal_noise(rng, shape, rng.uniform(0.3, 1.2)) * rng.uniform(
        0.02, 0.25
    )
    texture = textures.generate_smooth_noise(
        rng, shape, draw_log_uniform(rng, 1, 8), draw_log_uniform(rng, 1, 8)
    )
    texture *= np.clip(textures.generate_smooth_noise(rng, shape, 40), 0, 1) * rng.uniform(0, 0.2)
    return np.asarray(np.clip(picture + (shading + texture)[..., None], 0, 1), np.float32)


def generate_gilding(rng: Generator, shape: Shape) -> NDArray[np.bool_]:
    """Generate the mask of a halo, a gold ground or scattered ornaments."""
    kind = rng.random()
    if kind < 0.55:
        rows, columns = np.indices(shape)
        distance = np.hypot(rows - rng.uniform(0, shape[0]), columns - rng.uniform(0, shape[1]))
        radius = rng.uniform(10, 55)
        width = radius if rng.random() < 0.3 else draw_log_uniform(rng, 3, 25)
        return np.asarray((distance <= radius) & (distance >= radius - width))
    if kind < 0.75:
        return textures.generate_smooth_noise(rng, shape, 60) > rng.uniform(0.4, 1.2)
    ornaments = [
        textures.generate_patch(rng, shape, draw_log_uniform(rng, 5, 60)) for _ in range(4)
    ]
    return np.asarray(np.any(ornaments, axis=0))


def render_demo_picture() -> tuple[Image, Image]:
    """Return a 480 × 640 picture of a haloed figure in a landscape, and its gilding mask."""
    shape, rng = (480, 640), np.random.default_rng(0)
    rows, columns = np.indices(shape, dtype=np.float32)
    height = (rows / 300)[..., None]
    picture = (1 - height) * (0.2, 0.36, 0.56) + height * (0.9, 0.82, 0.62)
    gilded = np.zeros(shape, np.float32)

    def rasterize_ellipse(
        row: float, column: float, row_radius: float, column_radius: float
    ) -> Image:
        distance = np.hypot((rows - row) / row_radius, (columns - column) / column_radius)
        return np.asarray(
            np.clip((1 - distance) * min(row_radius, column_radius), 0, 1), np.float32
        )

    def blend_colour(alpha: Image, colour: tuple[float, ...], shade: Image | float = 0.0) -> None:
        picture[:] += alpha[..., None] * (np.multiply.outer(1 + shade, colour) - picture)
        gilded[:] *= 1 - alpha

    for level, colour in (250, (0.45, 0.53, 0.55)), (310, (0.36, 0.43, 0.27)):
        ridge = level + 22 * textures.generate_smooth_noise(rng, (1, 640), 1, 90)
        blend_colour(
            np.clip(rows - ridge, 0, 1),
            colour,
            0.12 * textures.generate_fractal_noise(rng, shape, 0.7),
        )
    for row, column, row_radius in (270, 70, 85), (300, 118, 55), (285, 560, 70):
        blend_colour(
            rasterize_ellipse(row, column, row_radius, row_radius / 4),
            (0.12, 0.2, 0.12),
            0.2 * textures.generate_smooth_noise(rng, shape, 5),
        )
    blend_colour(
        rasterize_ellipse(135, 320, 92, 92),
        (0.85, 0.68, 0.26),
        0.04 * textures.generate_smooth_noise(rng, shape, 3),
    )
    gilded[:] = rasterize_ellipse(135, 320, 92, 92)
    folds = 0.22 * textures.generate_smooth_noise(rng, shape, 120, 13)
    blend_colour(
        np.maximum(rasterize_ellipse(500, 320, 290, 165), rasterize_ellipse(165, 320, 92, 66)),
        (0.13, 0.2, 0.42),
        folds,
    )
    blend_colour(rasterize_ellipse(470, 320, 235, 62), (0.6, 0.16, 0.14), folds)
    blend_colour(rasterize_ellipse(225, 320, 40, 19), (0.76, 0.58, 0.45))
    blend_colour(
        rasterize_ellipse(160, 320, 58, 42), (0.88, 0.71, 0.57), np.asarray((320 - columns) / 400)
    )
    for column in 303, 337:
        blend_colour(rasterize_ellipse(152, column, 3, 9), (0.3, 0.2, 0.14))
    blend_colour(rasterize_ellipse(172, 322, 12, 3), (0.74, 0.55, 0.43))
    blend_colour(rasterize_ellipse(194, 320, 3.5, 11), (0.66, 0.3, 0.26))
    picture += 0.02 * textures.generate_fractal_noise(rng, shape, 0.2)[..., None]
    return np.clip(picture, 0, 1).astype(np.float32), gilded
