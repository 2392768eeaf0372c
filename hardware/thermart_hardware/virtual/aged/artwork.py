"""One old object, put together at random."""

import numpy as np
from numpy.random import Generator

from thermart_hardware.virtual.aged import ageing, detachments, repairs
from thermart_hardware.virtual.aged.supports import BUILDERS, AgedStructure
from thermart_hardware.virtual.aged.surround import add_surround
from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.panel import Panel, solve_modes
from thermart_hardware.virtual.scene.surface import Surface, generate_surface
from thermart_hardware.virtual.scene.textures import Shape, draw_log_uniform

# The range of Laplace frequencies spans the times over which each support is filmed.
FREQUENCIES_HZ = {
    "panel": np.geomspace(0.003, 2.5, 9).tolist(),
    "canvas": np.geomspace(0.004, 2.5, 9).tolist(),
    "wall": np.geomspace(0.0008, 2.5, 10).tolist(),
}


def _draw_flag(rng: Generator, value: bool | None, probability: float) -> bool:
    """Return `value`, or True with `probability` if it is None."""
    return rng.random() < probability if value is None else value


def _draw_pitch_mm(rng: Generator, support: str) -> float:
    if support == "wall":
        return 1.8 * 6 ** rng.beta(2, 2)
    return 0.75 * 3.6 ** rng.beta(1.7, 2.2) if rng.random() < 0.8 else draw_log_uniform(rng, 2, 11)


def _add_gold_ground(rng: Generator, surface: Surface) -> None:
    """Gold over up to nine tenths of the view."""
    field = textures.generate_smooth_noise(rng, surface.gilded.shape, rng.uniform(35, 90))
    gold = field < np.quantile(field, rng.uniform(0.4, 0.9))
    wear = np.exp(0.4 * rng.random() ** 2 * textures.generate_fractal_noise(rng, gold.shape, 0.3))
    surface.gilded[gold] = True
    surface.absorption[gold] = rng.uniform(0.08, 0.45)
    surface.translucency[gold] = 0
    surface.emissivity[gold] = np.minimum(draw_log_uniform(rng, 0.03, 0.35) * wear[gold], 0.6)
    surface.photo[gold] = (217, 173, 66)


def _add_shadow(rng: Generator, surface: Surface) -> None:
    """Light on only a part of the view, which must not be taken for gilding."""
    field = textures.generate_smooth_noise(rng, surface.gilded.shape, rng.uniform(60, 150))
    field -= np.quantile(field, rng.uniform(0.1, 0.8))
    lit = 0.5 + 0.5 * np.tanh(field / field.std() * draw_log_uniform(rng, 1, 5))
    surface.light[:] *= lit + draw_log_uniform(rng, 0.01, 0.3)


def _age_surface(
    rng: Generator,
    structure: AgedStructure,
    surface: Surface,
    support: str,
    *,
    impasto: bool | None,
) -> None:
    if rng.random() < 0.4:
        ageing.add_brushwork(rng, surface)
    ageing.vary_coats(rng, structure, surface)
    if rng.random() < 0.5:
        ageing.add_infrared_response(rng, surface)
    if rng.random() < 0.5:
        ageing.add_underdrawing(rng, surface)
    if rng.random() < 0.6:
        ageing.add_craquelure(rng, structure, surface)
    if _draw_flag(rng, impasto, 0.25) and support != "wall":
        ageing.add_impasto(rng, structure, surface)
    if rng.random() < 0.3:
        ageing.add_varnish_glare(rng, surface)
    if rng.random() < 0.04:
        _add_shadow(rng, surface)


def _add_repairs(
    rng: Generator, structure: AgedStructure, surface: Surface, support: str, min_fill_count: int
) -> None:
    for _ in range(max(int(rng.integers(0, 6 if support == "panel" else 3)), min_fill_count)):
        repairs.add_fill(rng, structure, surface, wall=support == "wall")
    if support != "panel":
        return
    for _ in range(rng.integers(0, 4)):
        repairs.add_nail(rng, structure)
    for _ in range(rng.choice(3, p=(0.35, 0.5, 0.15))):
        repairs.add_knot(rng, structure)
    for _ in range(rng.choice(3, p=(0.45, 0.47, 0.08))):
        repairs.add_joint(rng, structure, surface)
    if rng.random() < 0.1:
        repairs.add_insect_damage(rng, structure)


def generate_aged_panel(
    rng: Generator,
    shape: Shape,
    *,
    support: str | None = None,
    pitch_mm: float | None = None,
    defect_count: int | None = None,
    large_gap: bool | None = None,
    restored: bool | None = None,
    framed: bool | None = None,
    gilding: bool | None = None,
    impasto: bool | None = None,
    gap_range_mm: tuple[float, float] | None = None,
) -> Panel:
    """An old painting in which each parameter that is None is drawn at random.

    `support` is "panel", "canvas" or "wall". `defect_count` bounds the number of small gaps, and
    `large_gap` adds one under 7% to 75% of the view. Each gap's mean width is clipped to
    `gap_range_mm`.
    """
    support = support or str(rng.choice(list(BUILDERS), p=(0.6, 0.21, 0.19)))
    wall = support == "wall"
    structure = BUILDERS[support](rng, shape, pitch_mm or _draw_pitch_mm(rng, support))
    structure.gap_range_mm = gap_range_mm
    gilding = _draw_flag(rng, gilding, 0.04 if wall else 0.16)
    gold_ground = gilding and rng.random() < 0.25
    surface = generate_surface(rng, shape, gilding=gilding and not gold_ground)
    if gold_ground:
        _add_gold_ground(rng, surface)
    _age_surface(rng, structure, surface, support, impasto=impasto)
    if _draw_flag(rng, restored, 0.55):
        _add_repairs(rng, structure, surface, support, min_fill_count=1 if restored else 0)
    if _draw_flag(rng, framed, 0.03 if wall else 0.17):
        add_surround(rng, structure, surface)
    if large_gap := _draw_flag(rng, large_gap, 0.17 * (defect_count is None)):
        detachments.add_large_gap(rng, structure, wall=wall)
    if defect_count is None:
        sound = rng.random() < (0.5 if large_gap else 0.08)
        defect_count = 0 if sound else int(rng.integers(1, 7 if wall else 10))
    detachments.add_small_gaps(rng, structure, defect_count, wall=wall)
    loss = rng.uniform(6, 14)
    modes = solve_modes(structure, surface, loss=loss, frequencies_hz=FREQUENCIES_HZ[support])
    return Panel(structure, surface, modes, support=support)
