"""Random fields and outlines, used to generate pictures, wood grain and defects."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Image = NDArray[np.float32]
Shape = tuple[int, int]


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blur_image(image: Image, sigma_px: float) -> Image:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), max(sigma_px, 0.01)), np.float32)


def generate_smooth_noise(
    rng: Generator, shape: Shape, height_px: float, width_px: float | None = None
) -> Image:
    """Generate noise of about unit std, with features of `height_px` by `width_px`."""
    steps = (max(height_px, 1.0), max(width_px or height_px, 1.0))
    knots = [int(size / step) + 5 for size, step in zip(shape, steps, strict=True)]
    top, left = rng.uniform(1, 2, 2)
    to_knots = np.array([[1 / steps[1], 0, left], [0, 1 / steps[0], top]])
    noise = rng.standard_normal(knots, np.float32)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(noise, to_knots, shape[::-1], flags=flags), np.float32)


def generate_fractal_noise(rng: Generator, shape: Shape, slope: float) -> Image:
    """Generate noise at seven scales; a larger `slope` favours the coarse ones."""
    scales = 2.0 ** np.arange(7)
    weights = scales**slope / np.linalg.norm(scales**slope)
    layers = [
        w * generate_smooth_noise(rng, shape, scale)
        for w, scale in zip(weights, scales, strict=True)
    ]
    return np.asarray(np.sum(layers, axis=0, dtype=np.float32))


def generate_outline(rng: Generator, centre: tuple[float, float], size_px: float) -> Image:
    """Generate the vertices (x, y) of a disc, a strip or a ragged patch that is `size_px` long."""
    kind = rng.random()
    aspect = 1.0 if kind < 0.2 else draw_log_uniform(rng, 1, 8 if kind < 0.4 else 3.5)
    if 0.2 <= kind < 0.4:
        corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    else:
        angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
        orders = np.arange(2, 7)[:, None]
        harmonics = np.cos(orders * angles + rng.uniform(0, 2 * np.pi, (5, 1))) / orders
        roughness = rng.uniform(0, 0.45) if kind > 0.6 else 0.0
        corners = np.exp(roughness * (rng.standard_normal(5) @ harmonics) + 1j * angles)
    rotation = rng.integers(2) * np.pi / 2 if rng.random() < 0.25 else rng.uniform(0, np.pi)
    corners = (corners.real + 1j * corners.imag / aspect) * np.exp(1j * rotation) * size_px / 2
    return np.stack([centre[1] + corners.real, centre[0] + corners.imag], 1).astype(np.float32)


def rasterize_outline(shape: Shape, corners: Image) -> NDArray[np.bool_]:
    """Return the mask of the pixels that lie mostly inside the polygon `corners`."""
    supersampled = np.zeros((shape[0] * 4, shape[1] * 4), np.uint8)
    cv2.fillPoly(supersampled, [np.rint(corners * 4 + 1.5).astype(np.int32)], (255,))
    return np.asarray(cv2.resize(supersampled, shape[::-1], interpolation=cv2.INTER_AREA)) > 140


def generate_patch(rng: Generator, shape: Shape, size_px: float) -> NDArray[np.bool_]:
    """Generate the mask of a random outline at a random position."""
    centre = rng.uniform(0, shape[0]), rng.uniform(0, shape[1])
    return rasterize_outline(shape, generate_outline(rng, centre, size_px))
