"""A simulated painting that warms and cools as its two lamps are switched."""

from collections.abc import Sequence
from copy import copy
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from thermart_hardware.virtual.scene import pictures, textures
from thermart_hardware.virtual.scene.heat_solver import (
    FREQUENCIES_HZ,
    Solid,
    ThermalModes,
    reduce_to_modes,
)
from thermart_hardware.virtual.scene.structure import (
    SUPPORT_KINDS,
    Layer,
    Structure,
    add_random_defects,
    add_random_repairs,
    draw_support,
    generate_structure,
    split_into_layers,
)
from thermart_hardware.virtual.scene.surface import Surface, compute_irradiance, generate_surface
from thermart_hardware.virtual.scene.textures import Image, Shape, draw_log_uniform

ROOM_K = 293.15
_DEMO_WIDTH_MM = 210.0
# Row and column as fractions of the view, then length, depth and gap in millimetres.
_DEMO_DEFECTS = (
    (0.20, 0.17, 16, 0.4, 0.1),
    (0.27, 0.80, 22, 1.3, 0.2),
    (0.74, 0.37, 12, 0.7, 0.1),
    (0.85, 0.56, 7, 0.4, 0.05),
    (0.84, 0.86, 18, 1.6, 0.15),
)


class Panel:
    """A painting, its ground truth and its thermal state. It starts at `room_k`."""

    def __init__(
        self, structure: Structure, surface: Surface, modes: ThermalModes, *, support: str = "panel"
    ) -> None:
        self.shape, self.pitch_mm = structure.shape, structure.pitch_mm
        self.labels, self.defects = structure.labels, tuple(structure.defects)
        self.support, self.structures = support, structure.structures
        self.depth_mm = np.array([defect.depth_mm for defect in self.defects])
        self.photo, self.gilded = surface.photo, surface.gilded
        self.room_k = self.surroundings_k = ROOM_K
        self.surface, self.modes = surface, modes
        # Irradiance varies little over a diffusion length, so each lamp causes a fixed fraction.
        self._lamp_fractions = surface.light / surface.light.sum(0)
        self.reset_state(rise_k=4.0, after_s=90.0)

    def get_ground_truth(self) -> dict[str, Any]:
        """Return the arrays of a NAME.truth.npz file."""
        return {
            "version": 1,
            "labels": self.labels,
            "depth_mm": self.depth_mm,
            "gap_mm": np.array([defect.gap_mm for defect in self.defects]),
            "gilded": self.gilded,
            "structures": self.structures,
            "support": self.support,
        }

    def reset_state(self, *, rise_k: float, after_s: float) -> None:
        """Reset to room temperature, and scale the lamps to a peak of `rise_k` at `after_s`."""
        step_response = -np.expm1(-self.modes.rates_hz * after_s)
        self._power = rise_k / float(np.tensordot(step_response, self.modes.maps_k, 1).max())
        self._glare_k = rise_k * self.surface.glare * self._lamp_fractions
        self._state = np.zeros((2, len(step_response)))
        self._lamps = np.zeros(2, np.float32)

    def advance_time(self, duration_s: float, lamps: tuple[bool, bool]) -> None:
        """Advance by `duration_s`, which may be of any length, with constant `lamps`."""
        self._lamps = np.array(lamps, np.float32)
        step_response = -np.expm1(-self.modes.rates_hz * duration_s)
        self._state += step_response * (self._power * self._lamps[:, None] - self._state)

    def compute_temperature_k(self) -> Image:
        """Return the true temperature of the paint."""
        maps = self.modes.maps_k
        rises = (self._state.astype(np.float32) @ maps.reshape(len(maps), -1)).reshape(
            2, *self.shape
        )
        rises *= self._lamp_fractions
        return np.asarray(rises[0] + rises[1] + np.float32(self.room_k))

    def compute_apparent_k(self) -> Image:
        """Return what a noise-free camera reads: emission, plus the reflected room and lamps."""
        apparent = self.compute_temperature_k() - np.float32(self.surroundings_k)
        apparent *= self.surface.emissivity
        for is_on, glare_k in zip(self._lamps, self._glare_k, strict=True):
            if is_on:
                apparent += glare_k
        return apparent + np.float32(self.surroundings_k)


def solve_modes(
    structure: Structure,
    surface: Surface,
    *,
    loss: float = 9.0,
    frequencies_hz: Sequence[float] = FREQUENCIES_HZ,
) -> ThermalModes:
    """Compute the modes of a painting's response to its lamps; `loss` is in W/(m² K)."""
    absorbed_total = surface.absorption * surface.light.sum(0)
    absorbed: Image = np.zeros_like(structure.capacity)
    absorbed[0] = absorbed_total * (1 - surface.translucency)
    absorbed[1] = absorbed_total * surface.translucency * 0.7
    absorbed[2] = absorbed_total * surface.translucency * 0.3
    solid = Solid(
        pitch_m=structure.pitch_mm * 1e-3,
        thickness_m=structure.thickness_mm * np.float32(1e-3),
        capacity=structure.capacity,
        conductivity=structure.conductivity,
        gaps=structure.gaps,
        absorbed=absorbed,
        loss=loss,
    )
    return reduce_to_modes(solid, frequencies_hz)


def generate_panel(
    rng: Generator,
    shape: Shape,
    *,
    pitch_mm: float | None = None,
    support: str | None = None,
    defect_count: int | None = None,
    gilding: bool | None = None,
    restored: bool | None = None,
) -> Panel:
    """Generate a painting. Each parameter that is None is drawn from `rng`.

    Unless `restored` is False, it may have a fill and a nail.
    """
    pitch_mm = pitch_mm or draw_log_uniform(rng, 0.45, 1.5)
    support = support or draw_support(rng)
    if defect_count is None:
        defect_count = 0 if rng.random() < 0.1 else int(rng.integers(2, 9))
    if gilding is None:
        gilding = rng.random() < 0.25
    structure = generate_structure(rng, shape, pitch_mm, support)
    add_random_defects(rng, structure, defect_count)
    if restored is not False:
        add_random_repairs(rng, structure)
    surface = generate_surface(rng, shape, gilding=gilding)
    modes = solve_modes(structure, surface, loss=rng.uniform(6, 14))
    return Panel(structure, surface, modes, support=SUPPORT_KINDS[support])


@lru_cache(maxsize=2)
def _solve_demo_panel(shape: Shape) -> Panel:
    rng, pitch_mm = np.random.default_rng(3), _DEMO_WIDTH_MM / shape[1]
    coat_layers = [Layer(0.1, 0.3, 1.7e6), *split_into_layers(5, 1.5, 1, 0.43, 1.2e6)]
    structure = Structure(shape, pitch_mm, coat_layers, split_into_layers(6, 20, 1.9, 0.13, 0.75e6))
    for row, column, size_mm, depth_mm, gap_mm in _DEMO_DEFECTS:
        corners = textures.generate_outline(
            rng, (row * shape[0], column * shape[1]), size_mm / pitch_mm
        )
        if (mask := textures.rasterize_outline(shape, corners)).any():
            structure.add_defect(mask, depth_mm, gap_mm)
    structure.add_grain(rng, strength=0.1, is_vertical=True)
    photo, gold = pictures.render_demo_picture()
    picture, gold = (
        np.asarray(cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA), np.float32)
        for image in (photo, gold)
    )
    gilded: NDArray[np.bool_] = gold > 0.5
    surface = Surface(
        photo=np.rint(photo * 255).astype(np.uint8),
        gilded=gilded,
        absorption=np.where(gilded, 0.2, 0.92 - 0.6 * picture.mean(2)).astype(np.float32),
        translucency=np.zeros(shape, np.float32),
        emissivity=np.where(gilded, 0.08, 0.95).astype(np.float32),
        light=compute_irradiance(shape, offset=0.5, distance=1.4),
        glare=np.zeros(shape, np.float32),
    )
    return Panel(structure, surface, solve_modes(structure, surface))


def build_demo_panel(shape: Shape = (240, 320), *, rise_k: float = 4.0) -> Panel:
    """Build the demo painting (five air gaps, a gilded halo) for a peak of `rise_k` in 90 s."""
    panel = copy(_solve_demo_panel((shape[0], shape[1])))
    panel.reset_state(rise_k=rise_k, after_s=90.0)
    return panel
