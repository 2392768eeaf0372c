"""The internal structure of a painting: layers, wood grain, defects, fills and nails."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.textures import Image, Shape, draw_log_uniform

AIR_W_MK = 0.025
_MAX_DEFECT_DEPTH_MM = 3.0
_MAX_DETACHED_FRACTION = 0.25


class StructureLabel(IntEnum):
    """The values of the `structures` map of a ground truth."""

    FILL = 1
    NAIL = 2
    KNOT = 3
    JOINT = 4
    BAR = 5
    SURROUND = 6


@dataclass(frozen=True)
class Layer:
    """One layer of cells. Conductivity is in W/(m K) and capacity in J/(m³ K)."""

    thickness_mm: float
    conductivity: float
    capacity: float


@dataclass(frozen=True)
class Defect:
    """A separation. `gap_mm` is the air gap with the same thermal resistance."""

    depth_mm: float
    gap_mm: float
    area_mm2: float


class Structure:
    """The cells of a painting, to which grain, defects and repairs are then added."""

    def __init__(
        self, shape: Shape, pitch_mm: float, coats: list[Layer], support: list[Layer]
    ) -> None:
        layers = coats + support
        ones = np.ones((len(layers), *shape), np.float32)
        thickness, conductivity, capacity = np.array(
            [(layer.thickness_mm, layer.conductivity, layer.capacity) for layer in layers],
            np.float32,
        ).T
        self.shape, self.pitch_mm, self.coat_count = shape, pitch_mm, len(coats)
        self.thickness_mm: Image = thickness
        self.capacity: Image = ones * capacity[:, None, None]
        self.conductivity: Image = np.stack([ones * conductivity[:, None, None]] * 3)
        self.gaps: Image = np.zeros_like(ones[1:])
        self.labels: NDArray[np.int32] = np.zeros(shape, np.int32)
        self.structures: NDArray[np.uint8] = np.zeros(shape, np.uint8)
        self.defects: list[Defect] = []

    def add_grain(self, rng: Generator, *, strength: float, is_vertical: bool) -> None:
        """Wood conducts better along its grain, and its rings differ in density."""
        shape = self.shape if is_vertical else self.shape[::-1]
        rings = np.zeros(shape, np.float32)
        for _ in range(2):
            width_px = draw_log_uniform(rng, 1, 8) / self.pitch_mm
            rings += 0.7 * textures.generate_smooth_noise(
                rng, shape, width_px * draw_log_uniform(rng, 6, 100), width_px
            )
        rows, columns = np.indices(shape, dtype=np.float32)
        waviness = rng.uniform(0, 2) * textures.generate_smooth_noise(rng, shape, 60)
        columns += waviness + rows * rng.normal(0, 0.03)
        warped = cv2.remap(rings, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        rings = np.asarray(warped if is_vertical else warped.T, np.float32)
        self.conductivity[:, self.coat_count :] *= np.exp(strength * rings)
        self.capacity[self.coat_count :] *= np.exp(strength * rng.uniform(0, 1) * rings)
        self.conductivity[1 if is_vertical else 2, self.coat_count :] *= rng.uniform(1.5, 2.8)

    def add_defect(
        self,
        mask: NDArray[np.bool_],
        depth_mm: float,
        gap_mm: float | Image,
        *,
        radiation_w_m2k: float = 0.0,
    ) -> None:
        """Separate the two layers that meet nearest to `depth_mm`."""
        depths = np.cumsum(self.thickness_mm[:-1])
        interface_index = int(np.abs(depths - depth_mm).argmin())
        gaps_mm = np.broadcast_to(gap_mm, self.shape)[mask]
        resistance = gaps_mm * 1e-3 / AIR_W_MK
        self.gaps[interface_index][mask] += resistance / (1 + radiation_w_m2k * resistance)
        area_mm2 = float(mask.sum()) * self.pitch_mm**2
        self.defects.append(Defect(float(depths[interface_index]), float(gaps_mm.mean()), area_mm2))
        self.labels[mask] = len(self.defects)

    def scale_material(self, layers: slice, conductivity: Image, capacity: Image) -> None:
        """Multiply the properties of `layers` by the (H, W) maps `conductivity` and `capacity`."""
        self.conductivity[:, layers] *= conductivity
        self.capacity[layers] *= capacity


def split_into_layers(
    layer_count: int, thickness_mm: float, growth: float, *material: float
) -> list[Layer]:
    """Split one material into layers, each `growth` times as thick as the one above."""
    weights = growth ** np.arange(layer_count)
    return [Layer(float(thickness_mm * weight / weights.sum()), *material) for weight in weights]


def _perturb_material(rng: Generator, conductivity: float, capacity: float) -> tuple[float, float]:
    return conductivity * rng.lognormal(0, 0.18), capacity * rng.lognormal(0, 0.12)


@dataclass(frozen=True)
class MaterialSpecification:
    """One material of a support, in the units of `Layer`. A pair is the range of a uniform draw.

    `growth` is the thickness ratio of successive layers; `probability` is that of being present.
    """

    layer_count: int
    thickness_mm: tuple[float, float]
    growth: float | tuple[float, float]
    conductivity: float
    capacity: float
    probability: float = 1.0

    def draw_layers(self, rng: Generator) -> list[Layer]:
        if self.probability < 1 and rng.random() >= self.probability:
            return []
        thickness_mm = rng.uniform(*self.thickness_mm)
        growth = rng.uniform(*self.growth) if isinstance(self.growth, tuple) else self.growth
        material = _perturb_material(rng, self.conductivity, self.capacity)
        return split_into_layers(self.layer_count, thickness_mm, growth, *material)


@dataclass(frozen=True, kw_only=True)
class SupportSpecification:
    """The materials under the paint, front first, and the probability of drawing this support."""

    probability: float
    coats: tuple[MaterialSpecification, ...]
    substrate: MaterialSpecification
    has_grain: bool = False


# The order of the entries is part of what a seed gives.
SUPPORTS = {
    "wood": SupportSpecification(
        probability=0.8,
        coats=(
            MaterialSpecification(5, (0.6, 2.4), (0.95, 1.15), 0.45, 1.3e6),  # gesso
            MaterialSpecification(1, (0.2, 0.5), 1, 0.17, 1.3e6, probability=0.4),  # linen
        ),
        substrate=MaterialSpecification(7, (10, 26), 1.7, 0.125, 0.76e6),
        has_grain=True,
    ),
    "canvas": SupportSpecification(
        probability=0.08,
        coats=(MaterialSpecification(3, (0.2, 0.7), 1, 0.4, 1.4e6),),
        substrate=MaterialSpecification(4, (0.5, 2.0), 1.3, 0.12, 1.1e6),
    ),
    "plaster": SupportSpecification(
        probability=0.12,
        coats=(MaterialSpecification(6, (2, 4), 1.2, 0.65, 1.45e6),),
        substrate=MaterialSpecification(5, (20, 40), 1.9, 0.8, 1.6e6),
    ),
}
SUPPORT_KINDS = {"wood": "panel", "canvas": "canvas", "plaster": "wall"}
"""The `support` of the analysis for each key of `SUPPORTS`."""


def draw_support(rng: Generator) -> str:
    """Draw a key of `SUPPORTS`."""
    return str(rng.choice(list(SUPPORTS), p=[entry.probability for entry in SUPPORTS.values()]))


def generate_structure(rng: Generator, shape: Shape, pitch_mm: float, support: str) -> Structure:
    """Generate paint on `support`, a key of `SUPPORTS`, with random material properties."""
    specification = SUPPORTS[support]
    coats = [Layer(draw_log_uniform(rng, 0.05, 0.25), *_perturb_material(rng, 0.3, 1.7e6))]
    for coat in specification.coats:
        coats += coat.draw_layers(rng)
    structure = Structure(shape, pitch_mm, coats, specification.substrate.draw_layers(rng))
    if specification.has_grain:
        structure.add_grain(rng, strength=rng.uniform(0.02, 0.32), is_vertical=rng.random() < 0.5)
    # A coat that is locally thicker has more heat capacity and more resistance there.
    paint = (
        0.3 * rng.random() ** 2 * textures.generate_fractal_noise(rng, shape, rng.uniform(0.2, 1))
    )
    ground = (
        0.15
        * rng.random()
        * textures.generate_smooth_noise(rng, shape, rng.uniform(15, 60) / pitch_mm)
    )
    ground += (
        0.04 * rng.random() ** 2 * textures.generate_fractal_noise(rng, shape, rng.uniform(0.3, 1))
    )
    for layers, thickness_ratio in (
        (slice(0, 1), np.exp(paint)),
        (slice(1, len(coats)), np.exp(ground)),
    ):
        structure.scale_material(layers, 1 / thickness_ratio, thickness_ratio)
    return structure


def add_random_defects(rng: Generator, structure: Structure, defect_count: int) -> None:
    """Add up to `defect_count` separations of 3–40 mm, from a foil to a wide air gap."""
    depths = np.cumsum(structure.thickness_mm[: structure.coat_count + 1])
    depths = depths[depths <= _MAX_DEFECT_DEPTH_MM]
    for _ in range(defect_count * 5):
        if len(structure.defects) == defect_count:
            return
        size_px = 3 * (40 / 3) ** rng.beta(1.5, 1.5) / structure.pitch_mm
        mask = textures.generate_patch(rng, structure.shape, size_px)
        margin = np.asarray(cv2.dilate(mask.astype(np.uint8), np.ones((11, 11), np.uint8)))
        exceeds_area = np.mean(mask | (structure.labels > 0)) > _MAX_DETACHED_FRACTION
        if mask.sum() < 6 or exceeds_area or structure.labels[margin > 0].any():
            continue
        gap_mm = np.full(structure.shape, draw_log_uniform(rng, 0.015, 0.5), np.float32)
        if rng.random() < 0.3:  # a blister closes towards its rim
            inside = np.asarray(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3))
            gap_mm *= np.sqrt(inside / inside.max(), dtype=np.float32)
        structure.add_defect(mask, float(rng.choice(depths)), gap_mm)


def add_random_repairs(rng: Generator, structure: Structure) -> None:
    """Add a fill and a nail, each with some probability. Neither is a separation."""
    sound = structure.labels == 0
    if rng.random() < 0.2:
        mask = textures.generate_patch(
            rng, structure.shape, draw_log_uniform(rng, 4, 25) / structure.pitch_mm
        )
        factors = (draw_log_uniform(rng, 0.75, 1.6), draw_log_uniform(rng, 0.85, 1.4))
        putty = [np.where(mask & sound, factor, 1).astype(np.float32) for factor in factors]
        structure.scale_material(slice(1, structure.coat_count), *putty)
        structure.structures[mask & sound] = StructureLabel.FILL
    if rng.random() < 0.15:
        mask = (
            textures.generate_patch(rng, structure.shape, rng.uniform(2, 6) / structure.pitch_mm)
            & sound
        )
        # Iron conducts 50 W/(m K); past 5 a nail is isothermal anyway, and only slows the solver.
        structure.conductivity[:, structure.coat_count :, mask] = 5.0
        structure.capacity[structure.coat_count :, mask] = 3.5e6
        structure.structures[mask] = StructureLabel.NAIL
