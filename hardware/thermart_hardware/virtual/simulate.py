"""Complete simulated recordings, with their ground truth."""

import math
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from thermart_hardware.excitation import Excitation
from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.panel import ROOM_K, Panel, generate_panel
from thermart_hardware.virtual.scene.sensor import Sensor, SensorNoise
from thermart_hardware.virtual.scene.textures import Image, Shape, draw_log_uniform


@dataclass(frozen=True, kw_only=True)
class SimulatedRecording:
    """Frames in kelvin at about 1 fps. `clean` holds them without noise or camera faults.

    `lamps` is `excitation` sampled at `times_s`.
    """

    frames: Image
    clean: Image
    times_s: NDArray[np.float64]
    lamps: NDArray[np.bool_]
    excitation: Excitation
    panel: Panel


def _shift_image(image: Image, row_shift: float, column_shift: float) -> Image:
    transform = np.array([[1, 0, column_shift], [0, 1, row_shift]])
    size = image.shape[::-1]
    level = np.float32(ROOM_K)  # keeps the interpolation's rounding far below the noise
    moved = cv2.warpAffine(
        image - level, transform, size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT
    )
    return np.asarray(moved + level, np.float32)


def _generate_camera_path(rng: Generator, frame_count: int) -> NDArray[np.float64]:
    """Generate the jitter and slow drift of a tripod, in pixels."""
    path = rng.normal(0, draw_log_uniform(rng, 0.02, 0.4), (frame_count, 2))
    path += np.cumsum(rng.normal(0, 0.03 * rng.random(), (frame_count, 2)), axis=0)
    return np.asarray(path - path[:10].mean(0))


def draw_rise_k(rng: Generator) -> float:
    """Draw a peak rise of 1–10 K."""
    return float(10 ** rng.beta(2, 1.5))


def _draw_heat_s(rng: Generator) -> int:
    return round(rng.uniform(30, 120) if rng.random() < 0.7 else draw_log_uniform(rng, 3, 45))


def _advance_panel(
    panel: Panel, excitation: Excitation, origin_s: float, start_s: float, end_s: float
) -> None:
    """Advance `panel` from `start_s` to `end_s`, which are relative to `origin_s`."""
    switches_s = [time_s for interval_s in excitation.intervals_s for time_s in interval_s]
    inner_s = [time_s - origin_s for time_s in switches_s if start_s < time_s - origin_s < end_s]
    for from_s, to_s in pairwise([start_s, *inner_s, end_s]):
        is_on = excitation.is_on(origin_s + (from_s + to_s) / 2)
        panel.advance_time(to_s - from_s, (is_on, is_on))


def _scale_lamps(panel: Panel, excitation: Excitation, rise_k: float) -> None:
    """Reset `panel`, with lamps under which `excitation` causes a peak rise of `rise_k`."""
    longest_s = max(off_s - on_s for on_s, off_s in excitation.intervals_s)
    panel.reset_state(rise_k=rise_k, after_s=longest_s)
    if len(excitation.intervals_s) > 1:
        # Each pulse adds to the residual heat of the earlier ones.
        peak_k = 0.0
        for start_s, end_s in pairwise([0.0, *(off_s for _, off_s in excitation.intervals_s)]):
            _advance_panel(panel, excitation, 0.0, start_s, end_s)
            peak_k = max(peak_k, float(panel.compute_temperature_k().max()) - panel.room_k)
        panel.reset_state(rise_k=rise_k * rise_k / peak_k, after_s=longest_s)


def record_panel(
    rng: Generator,
    panel: Panel,
    *,
    excitation: Excitation | None = None,
    rise_k: float | None = None,
    baseline_s: int | None = None,
    heat_s: int | None = None,
    cool_s: int | None = None,
    noise: SensorNoise | None = None,
    camera_faults: bool = True,
) -> SimulatedRecording:
    """Simulate one inspection of `panel` at 1 fps. Each parameter that is None is drawn from `rng`.

    Parameters
    ----------
    excitation
        The lamps' intervals, in seconds from the first frame; they may end between frames.
        Without it, there is one step of `heat_s` after `baseline_s`.
    rise_k
        The peak rise of the warmest paint.
    cool_s
        The time recorded after the last interval.
    camera_faults
        Whether there may be shake, shutter freezes, dropped frames and bad pixels.
    """
    rise_k = rise_k or draw_rise_k(rng)
    if excitation is None:
        heat_s = heat_s or _draw_heat_s(rng)
        cool_s = cool_s or round(rng.uniform(60, 240))
        if baseline_s is None:
            baseline_s = 0 if rng.random() < 0.4 else int(rng.integers(3, 16))
        excitation = Excitation.from_step(baseline_s, heat_s)
    elif baseline_s is not None or heat_s is not None:
        raise ValueError(f"excitation cannot be combined with {baseline_s=} or {heat_s=}")
    if not (0 < excitation.on_time_s < math.inf and excitation.start_s >= 0):
        raise ValueError(
            "excitation must have a finite, positive lamp time and start at 0 s or later, "
            f"got intervals_s={excitation.intervals_s}"
        )
    frame_count = math.ceil(excitation.end_s) + (cool_s or round(rng.uniform(60, 240)))
    times_s = np.arange(frame_count, dtype=np.float64)

    _scale_lamps(panel, excitation, rise_k)
    panel.room_k = ROOM_K + rng.uniform(-4, 4)
    panel.surroundings_k = panel.room_k + rng.normal(0, 1.2)
    # The filaments' warm-up and the camera's frame averaging both delay the response.
    lag_s, lens_px = rng.uniform(0, 0.7) * (rng.random() < 0.5), rng.uniform(0, 0.9)
    clean = np.empty((frame_count, *panel.shape), np.float32)
    for index in range(frame_count):
        clean[index] = textures.blur_image(panel.compute_apparent_k() - ROOM_K, lens_px) + ROOM_K
        _advance_panel(panel, excitation, index, -lag_s, 0.0)
        _advance_panel(panel, excitation, index, 0.0, 1 - lag_s)
    return film_scene(
        rng, panel, clean, times_s, excitation, noise=noise, camera_faults=camera_faults
    )


def film_scene(
    rng: Generator,
    panel: Panel,
    clean: Image,
    times_s: NDArray[np.float64],
    excitation: Excitation,
    *,
    noise: SensorNoise | None = None,
    camera_faults: bool = True,
) -> SimulatedRecording:
    """Add the sensor's noise, and optionally the camera's faults, to the frames `clean`."""
    frame_count, lamps = len(clean), np.array(excitation.sample_states(times_s))

    def draw_fault(probability: float) -> bool:
        return camera_faults and rng.random() < probability

    path = _generate_camera_path(rng, frame_count) if draw_fault(0.3) else None
    freezes = rng.integers(1, frame_count, rng.integers(1, 4) if draw_fault(0.35) else 0)
    frozen = {start + step for start in freezes for step in range(rng.integers(1, 4))}
    sensor = Sensor(
        panel.shape, seed=int(rng.integers(2**32)), noise=noise or SensorNoise.draw_random(rng)
    )
    frames = np.empty_like(clean)
    for index, scene in enumerate(clean):
        if index in frozen:
            frames[index] = frames[index - 1]
            continue
        if index - 1 in frozen:
            sensor.recalibrate()
        frames[index] = sensor.read_frame(
            scene if path is None else _shift_image(scene, *path[index])
        )
    if draw_fault(0.25):
        rows, columns = (rng.integers(0, size, 4) for size in panel.shape)
        frames[:, rows, columns] = panel.room_k + rng.normal(0, 15, 4)
    if draw_fault(0.2):
        kept = rng.random(frame_count) > rng.uniform(0, 0.1)
        kept |= np.diff(lamps, prepend=not lamps[0])
        frames, clean, times_s, lamps = frames[kept], clean[kept], times_s[kept], lamps[kept]
    return SimulatedRecording(
        frames=frames, clean=clean, times_s=times_s, lamps=lamps, excitation=excitation, panel=panel
    )


def simulate(
    seed: int, *, shape: Shape = (240, 320), camera_faults: bool = True
) -> SimulatedRecording:
    """Record a random painting under a random plan. The same `seed` gives the same recording."""
    rng = np.random.default_rng(seed)
    return record_panel(rng, generate_panel(rng, shape), camera_faults=camera_faults)
