"""The optical properties of a painting: absorption, emissivity and glare."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from thermart_hardware.virtual.scene import pictures, textures
from thermart_hardware.virtual.scene.textures import Image, Shape, draw_log_uniform

_GOLD = (0.85, 0.68, 0.26)


@dataclass(frozen=True, kw_only=True)
class Surface:
    """Maps (H, W) of a painting's front surface."""

    photo: NDArray[np.uint8]
    gilded: NDArray[np.bool_]
    absorption: Image
    translucency: Image  # the fraction of absorbed light that passes the paint layer
    emissivity: Image
    light: Image  # (2, H, W): from each lamp, in any unit
    glare: Image  # the lamps' reflection in the camera's band, as a fraction of the peak rise


def compute_irradiance(
    shape: Shape, *, offset: float, distance: float, balance: float = 1.0
) -> Image:
    """Compute the irradiance of a left and a right lamp; lengths are in view widths."""
    rows, columns = np.indices(shape, dtype=np.float32)
    x, y = columns / shape[1] - 0.5, (rows - shape[0] / 2) / shape[1]
    lamps = [
        power * (1 + ((x - side) ** 2 + y**2) / distance**2) ** -1.5
        for side, power in ((-offset, 1.0), (offset, balance))
    ]
    return np.array(lamps, np.float32)


def generate_surface(rng: Generator, shape: Shape, *, gilding: bool) -> Surface:
    picture = pictures.generate_picture(rng, shape)

    def draw_pigment_property() -> Image:
        """Return a random smooth function of the colour, from 0 to 1."""
        mixed = picture @ rng.standard_normal(3).astype(np.float32)
        return np.asarray(0.5 + 0.5 * np.sin(rng.uniform(1, 5) * mixed + rng.uniform(0, 7)))

    # In float32 the weights can sum to more than 1, and a negative base would give NaN.
    lightness = np.minimum(picture @ rng.dirichlet((3, 3, 3)).astype(np.float32), 1)
    darkness = (1 - lightness) ** rng.uniform(0.7, 1.5)
    darkness += rng.uniform(0, 0.3) * (draw_pigment_property() - darkness)
    white, black = rng.uniform(0.12, 0.45), rng.uniform(0.75, 0.97)
    absorption = white + (black - white) * darkness
    transparency = draw_pigment_property() if rng.random() < 0.5 else 1 - darkness
    translucency = 0.5 * rng.random() ** 2 * transparency
    emissivity = rng.uniform(0.9, 0.97) - 0.12 * rng.random() ** 2 * draw_pigment_property()
    emissivity += (
        0.015 * rng.random() ** 2 * textures.generate_fractal_noise(rng, shape, rng.uniform(0, 0.8))
    )
    gilded = pictures.generate_gilding(rng, shape) if gilding else np.zeros(shape, bool)
    picture[gilded] = _GOLD
    absorption[gilded] = rng.uniform(0.08, 0.4)
    translucency[gilded] = 0
    emissivity[gilded] = draw_log_uniform(rng, 0.03, 0.4)
    light = compute_irradiance(
        shape,
        offset=rng.uniform(0.3, 1.2),
        distance=draw_log_uniform(rng, 0.6, 3),
        balance=draw_log_uniform(rng, 0.6, 1.6),
    )
    light *= np.exp(rng.uniform(0, 0.1) * textures.generate_smooth_noise(rng, shape, 100))
    glare = (1 - emissivity) * np.exp(
        rng.uniform(0, 0.8) * textures.generate_smooth_noise(rng, shape, 50)
    )
    glare *= draw_log_uniform(rng, 0.01, 0.3) * (rng.random() < 0.6)
    return Surface(
        photo=np.rint(picture * 255).astype(np.uint8),
        gilded=gilded,
        absorption=np.asarray(absorption),
        translucency=np.asarray(translucency),
        emissivity=emissivity,
        light=light,
        glare=glare,
    )
