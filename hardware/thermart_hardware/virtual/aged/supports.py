"""The layers of a panel, a lined canvas and a plastered wall, drawn from tabulated ranges."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.structure import (
    Layer,
    Structure,
    StructureLabel,
    split_into_layers,
)
from thermart_hardware.virtual.scene.textures import Image, Shape, draw_log_uniform

type _Range = tuple[float, float]

# Conductivity in W/(m K), and heat capacity in MJ/(m³ K).
MATERIALS: dict[str, tuple[_Range, _Range]] = {
    "paint": ((0.18, 0.55), (1.4, 2.1)),
    "ground": ((0.27, 0.66), (1.0, 1.6)),
    "canvas": ((0.055, 0.22), (0.65, 1.5)),
    "adhesive": ((0.18, 0.38), (1.6, 2.3)),
    "wood": ((0.09, 0.2), (0.55, 1.3)),
    "plaster": ((0.42, 1.0), (1.2, 1.8)),
    "masonry": ((0.5, 2.6), (1.3, 2.4)),
    "wax": ((0.17, 0.35), (1.4, 2.1)),
    "chalk": ((0.45, 0.95), (1.1, 1.9)),
    "light putty": ((0.12, 0.3), (0.75, 1.25)),
    "putty": ((0.14, 0.9), (0.85, 1.9)),
}


class AgedStructure(Structure):
    """A `Structure` that knows at which interfaces it comes apart.

    Attributes
    ----------
    gap_weights : ndarray
        For each interface from the front, the relative frequency of gaps at it.
    gap_range_mm : (float, float) or None
        Limits of the mean width of each gap that is added.
    vertical_grain : bool
    """

    def __init__(
        self,
        shape: Shape,
        pitch_mm: float,
        coats: list[Layer],
        support: list[Layer],
        gap_weights: list[float],
    ) -> None:
        super().__init__(shape, pitch_mm, coats, support)
        self.gap_weights = np.array(gap_weights) / sum(gap_weights)
        self.gap_range_mm: _Range | None = None
        self.vertical_grain = True

    def replace_material(
        self, layers: slice, mask: NDArray[np.bool_], material: tuple[float, float]
    ) -> None:
        self.conductivity[:, layers, mask], self.capacity[layers, mask] = material

    def scale_thickness(self, layers: slice, factor: Image) -> None:
        """Make `layers` behave as if they were `factor` times as thick."""
        self.scale_material(layers, factor, factor)
        self.conductivity[0, layers] /= factor**2


def draw_material(rng: Generator, name: str) -> tuple[float, float]:
    """Conductivity in W/(m K) and heat capacity in J/(m³ K)."""
    conductivity, capacity = MATERIALS[name]
    return draw_log_uniform(rng, *conductivity), 1e6 * draw_log_uniform(rng, *capacity)


def draw_coordinate(rng: Generator, shape: Shape, *, vertical: bool) -> Image:
    """The distance in pixels across nearly vertical or nearly horizontal lines."""
    rows, columns = np.indices(shape, dtype=np.float32)
    slope = rng.normal(0, 0.05) * (rng.random() < 0.6)
    return columns + slope * rows if vertical else rows + slope * columns


def _split_layer(
    rng: Generator, count: int, thickness_mm: float, name: str, growth: float = 1.0
) -> list[Layer]:
    return split_into_layers(
        count, thickness_mm, growth * rng.uniform(0.85, 1.2), *draw_material(rng, name)
    )


def _draw_paint(rng: Generator) -> list[Layer]:
    thickness_mm = float(np.clip(rng.lognormal(np.log(0.11), 0.5), 0.02, 0.35))
    return _split_layer(rng, 1, thickness_mm, "paint")


def _add_bars(rng: Generator, structure: AgedStructure, interface: int, count: int) -> None:
    """Leave the wood behind `interface` in contact only along `count` bars.

    Elsewhere it stands for the room: behind the resistance of free air it hardly warms.
    """
    resistance = np.full(structure.shape, rng.uniform(0.09, 0.22), np.float32)
    contact = draw_log_uniform(rng, 0.001, 0.08)
    for _ in range(count):
        across = draw_coordinate(rng, structure.shape, vertical=rng.random() < 0.5)
        width_px = min(rng.uniform(20, 80) / structure.pitch_mm, 0.45 * np.ptp(across))
        bar = np.abs(across - rng.uniform(0, across.max())) <= max(width_px, 3) / 2
        unevenness = (
            0.6 * rng.random() ** 2 * textures.generate_smooth_noise(rng, structure.shape, 40)
        )
        resistance[bar] = np.minimum(contact * np.exp(unevenness), resistance)[bar]
        structure.structures[bar] = StructureLabel.BAR
    structure.gaps[interface] = resistance


def build_panel(rng: Generator, shape: Shape, pitch_mm: float) -> AgedStructure:
    """Paint and ground on wood, sometimes with linen between or a cradle behind."""
    ground_mm = rng.uniform(0.7, 2.3) if rng.random() < 0.82 else draw_log_uniform(rng, 0.15, 0.8)
    coats = _draw_paint(rng) + _split_layer(rng, 4, ground_mm, "ground", 1.1)
    gap_weights = [2.4, 1.3, 1.3, 1.3, 3.0]
    if rng.random() < 0.15:
        coats += _split_layer(rng, 1, rng.uniform(0.2, 0.6), "canvas")
        gap_weights.append(1.0)
    cradled = rng.random() < 0.06
    wood_mm = rng.uniform(3, 9) if cradled else draw_log_uniform(rng, 8, 36)
    count = 4 if cradled else 6
    wood = split_into_layers(
        count, wood_mm, 1.9 if wood_mm < 20 else 2.15, *draw_material(rng, "wood")
    )
    cradle = _split_layer(rng, 3, 15, "wood", 2.2) if cradled else []
    depth_mm = sum(layer.thickness_mm for layer in (*coats, wood[0]))
    gap_weights.append(0.9 * (depth_mm < 2.8))
    structure = AgedStructure(shape, pitch_mm, coats, wood + cradle, gap_weights)
    structure.vertical_grain = rng.random() < 0.5
    strength = 0.35 * rng.random() ** 1.5
    structure.add_grain(rng, strength=strength, is_vertical=structure.vertical_grain)
    if cradled:
        _add_bars(rng, structure, len(coats) + len(wood) - 1, int(rng.integers(1, 4)))
    return structure


def build_canvas(rng: Generator, shape: Shape, pitch_mm: float) -> AgedStructure:
    """Paint and ground on canvas, usually lined, before the bars of a stretcher."""
    coats = _draw_paint(rng) + _split_layer(rng, 2, draw_log_uniform(rng, 0.08, 0.7), "ground")
    cloth = _split_layer(rng, 2, rng.uniform(0.35, 1.05), "canvas")
    gap_weights = [2.5, 0.7, 2.0, 0.4]
    if rng.random() < 0.8:
        cloth += _split_layer(rng, 1, draw_log_uniform(rng, 0.04, 0.55), "adhesive")
        cloth += _split_layer(rng, 2, rng.uniform(0.35, 1.05), "canvas")
        gap_weights += [3.0, 2.0]
    bars = split_into_layers(4, 18, 2.6, *draw_material(rng, "wood"))
    structure = AgedStructure(shape, pitch_mm, coats, cloth + bars, gap_weights)
    back = len(coats) + len(cloth)
    # Threads differ in thickness along their whole length.
    threads = [
        textures.generate_smooth_noise(rng, shape, *size) for size in ((1, 50), (50, 1), (1, 1))
    ]
    weave = np.exp(0.12 * rng.random() ** 2 * np.sum(threads, axis=0))
    structure.scale_thickness(slice(len(coats), len(coats) + 2), weave)
    if len(cloth) > 2:
        adhesive = (
            0.35
            * rng.random() ** 2
            * textures.generate_fractal_noise(rng, shape, rng.uniform(0.4, 1.2))
        )
        structure.scale_thickness(slice(back - 3, back - 2), np.exp(adhesive))
    structure.conductivity[1:, len(coats) : back] *= rng.uniform(1, 2.5)
    _add_bars(rng, structure, back - 1, int(rng.choice(3, p=(0.3, 0.5, 0.2))))
    return structure


def build_wall(rng: Generator, shape: Shape, pitch_mm: float) -> AgedStructure:
    """Paint on intonaco and arriccio, on courses of brick or stone."""
    coats = _draw_paint(rng) + _split_layer(rng, 3, rng.uniform(1.8, 8.5), "plaster", 1.4)
    arriccio = _split_layer(rng, 5, rng.uniform(8, 25), "plaster", 1.1)
    masonry = _split_layer(rng, 4, 130, "masonry", 2.4)
    depths_mm = np.cumsum([layer.thickness_mm for layer in coats + arriccio])
    gap_weights = np.array([0.25, 0.25, 0.7, 2.5, 1, 1, 1, 1, 2.2]) * (depths_mm < 28)
    structure = AgedStructure(shape, pitch_mm, coats, arriccio + masonry, gap_weights.tolist())
    back = len(depths_mm)
    for layers in slice(1, len(coats)), slice(len(coats), back):
        mortar = (
            0.1
            * rng.random() ** 1.5
            * textures.generate_fractal_noise(rng, shape, rng.uniform(0, 1))
        )
        structure.scale_material(layers, np.exp(mortar), np.exp(rng.uniform(0, 1) * mortar))
    levelling = (
        0.15
        * rng.random()
        * textures.generate_smooth_noise(rng, shape, rng.uniform(60, 400) / pitch_mm)
    )
    structure.scale_thickness(slice(len(coats), back), np.exp(levelling))

    vertical = rng.random() < 0.1
    height_mm, length_mm = draw_log_uniform(rng, 50, 200), rng.uniform(120, 400)
    down, along = (draw_coordinate(rng, shape, vertical=v) for v in (vertical, not vertical))
    course, down = np.divmod(down * pitch_mm + rng.uniform(0, height_mm), height_mm)
    brick, along = np.divmod(along * pitch_mm + (course / 2 + rng.random()) * length_mm, length_mm)
    factors = rng.lognormal(0, 0.35 * rng.random(), 97).astype(np.float32)
    factor = factors[(13 * course + brick).astype(int) % len(factors)]
    structure.scale_material(slice(back, None), factor, np.sqrt(factor))
    joints = np.minimum(down, along) < rng.uniform(6, 20)
    structure.replace_material(slice(back, None), joints, draw_material(rng, "plaster"))
    return structure


BUILDERS: dict[str, Callable[[Generator, Shape, float], AgedStructure]] = {
    "panel": build_panel,
    "canvas": build_canvas,
    "wall": build_wall,
}
