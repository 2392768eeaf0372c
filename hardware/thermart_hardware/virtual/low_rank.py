"""What a noise-free camera sees under any schedule, as time courses multiplied by images.

Conduction is linear, so a whole recording has a rank of a few dozen. Training projects that form
directly, and never renders the frames.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import signal

from thermart_hardware.excitation import Excitation
from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.panel import ROOM_K, Panel
from thermart_hardware.virtual.scene.sensor import SensorNoise
from thermart_hardware.virtual.scene.textures import Image, draw_log_uniform
from thermart_hardware.virtual.schedules import LampSchedule
from thermart_hardware.virtual.simulate import SimulatedRecording, film_scene

type _Courses = NDArray[np.float64]


@dataclass(frozen=True)
class LowRankScene:
    """Frame `t` reads `courses[t] @ images` kelvin above the room."""

    courses: _Courses  # (T, rank)
    images: Image  # (rank, H, W)

    def combine(self, weights: _Courses) -> Image:
        """The sums (k, H, W) of the frames with `weights` (T, k)."""
        return np.tensordot((weights.T @ self.courses).astype(np.float32), self.images, 1)


def _compute_lag(values: _Courses, interval_s: float, rate_hz: float) -> _Courses:
    """The response of a first-order lag to `values`, each held until the next frame."""
    decay = np.exp(-rate_hz * interval_s)
    return np.asarray(signal.lfilter([0, 1 - decay], [1, -decay], values, axis=0))


def _draw_earlier_heat(
    rng: Generator, panel: Panel, times_s: _Courses, rise_k: float
) -> tuple[_Courses, Image]:
    """The cooling that an earlier run left, on this view or on one that overlaps it."""
    rates_hz, maps = panel.modes.rates_hz, panel.modes.maps_k
    state = -np.expm1(-rates_hz * draw_log_uniform(rng, 8, 90))
    state *= rise_k * rng.uniform(0.2, 1.1) / np.tensordot(state, maps, 1).max()
    courses = state * np.exp(-np.outer(times_s + draw_log_uniform(rng, 40, 400), rates_hz))
    rows, columns = np.indices(panel.shape, dtype=np.float32) / max(panel.shape)
    angle = rng.uniform(0, 2 * np.pi)
    across = (rows - rows.mean()) * np.sin(angle) + (columns - columns.mean()) * np.cos(angle)
    lit = 0.5 + 0.5 * np.tanh((across + rng.normal(0, 0.25)) / draw_log_uniform(rng, 0.02, 0.6))
    return courses, np.asarray(maps * lit, np.float32)


def _draw_draught(
    rng: Generator, rise: _Courses, pattern: Image, interval_s: float
) -> tuple[_Courses, Image]:
    """Gusts that cool the warmed paint unevenly, and air that is warmer or cooler by turns."""
    noise = rng.standard_normal((len(rise), 4))
    gusts = _compute_lag(noise, interval_s, 1 / draw_log_uniform(rng, 3, 60))
    gusts /= gusts.std(0) + 1e-9
    size_px = max(pattern.shape) * draw_log_uniform(rng, 0.08, 0.6)
    shape = pattern.shape[0], pattern.shape[1]
    fields = np.stack([textures.generate_smooth_noise(rng, shape, size_px) for _ in range(4)])
    gusts[:, :2] *= rise[:, None] * draw_log_uniform(rng, 0.001, 0.02)
    gusts[:, 2:] *= draw_log_uniform(rng, 0.001, 0.02)
    fields[:2] *= pattern
    return gusts, fields


def compose_scene(
    rng: Generator,
    panel: Panel,
    schedule: LampSchedule,
    *,
    rise_k: float,
    earlier_heat: bool = False,
) -> LowRankScene:
    """Heat `panel` to a peak of `rise_k`, with random lamp inertia, lens blur and draughts."""
    interval_s, surface = float(schedule.times_s[1] - schedule.times_s[0]), panel.surface
    # Lamps take a moment to glow, and a camera that averages reads a little into the past.
    lag = rng.uniform(0, 0.7) * (rng.random() < 0.4)
    power = (1 - lag) * schedule.levels + lag * np.append(0, schedule.levels[:-1])
    maps = panel.modes.maps_k
    courses = np.stack([_compute_lag(power, interval_s, rate) for rate in panel.modes.rates_hz], 1)
    mean_rise = courses @ maps.mean((1, 2))
    warmest = np.tensordot(courses[mean_rise.argmax()].astype(np.float32), maps, 1)
    scale = rise_k / float(warmest.max())
    thermal = [(scale * courses, maps)]
    if earlier_heat:
        thermal.append(_draw_earlier_heat(rng, panel, schedule.times_s, rise_k))
    if rng.random() < 0.45:
        thermal.append(_draw_draught(rng, scale * mean_rise, warmest / warmest.mean(), interval_s))
    glow = schedule.levels if rng.random() < 0.3 else np.append(0, schedule.levels[:-1])
    reflected = np.stack([surface.glare * rise_k, (1 - surface.emissivity) * rng.normal(0, 1.2)])
    terms = [
        *((course, images * surface.emissivity) for course, images in thermal),
        (np.stack([glow, np.ones_like(glow)], 1), reflected),
    ]
    lens_px = rng.uniform(0, 0.95)
    return LowRankScene(
        np.hstack([course for course, _ in terms]),
        np.stack([textures.blur_image(image, lens_px) for _, images in terms for image in images]),
    )


def record_schedule(
    rng: Generator,
    panel: Panel,
    schedule: LampSchedule,
    *,
    rise_k: float,
    earlier_heat: bool = False,
    noise: SensorNoise | None = None,
    camera_faults: bool = True,
) -> SimulatedRecording:
    """Film `panel` under `schedule`, to a true peak rise of `rise_k`."""
    scene = compose_scene(rng, panel, schedule, rise_k=rise_k, earlier_heat=earlier_heat)
    clean = np.tensordot(scene.courses.astype(np.float32), scene.images, 1) + np.float32(ROOM_K)
    excitation = Excitation.from_lamp_states(schedule.times_s, schedule.lamps_on)
    return film_scene(
        rng, panel, clean, schedule.times_s, excitation, noise=noise, camera_faults=camera_faults
    )
