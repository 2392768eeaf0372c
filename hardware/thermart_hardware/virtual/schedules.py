"""Lamp schedules: one step, pulse trains, lock-in and codes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from thermart_hardware.virtual.scene.textures import draw_log_uniform

SCHEDULE_KINDS = ("step", "pulses", "square", "sine", "code")
_BARKER_CODES = ("1110010", "11100010010", "1111100110101")
# Heat needs about this many times as long to reach a void in a wall as a gap in a panel.
_WALL_TIME_SCALE = 5.0
_MAX_FRAME_COUNT = 1200

type _Levels = NDArray[np.float64]


@dataclass(frozen=True)
class LampSchedule:
    """The lamps' power, from 0 to 1, from each of the evenly spaced `times_s` to the next."""

    times_s: NDArray[np.float64]
    levels: _Levels

    @classmethod
    def from_durations(cls, baseline_s: int, durations_s: list[float]) -> Self:
        """Create a schedule at 1 fps from `baseline_s`, then alternating times on and off."""
        levels = np.append(np.zeros(baseline_s), _expand_durations(durations_s))
        return cls(np.arange(len(levels), dtype=np.float64), levels)

    @property
    def lamps_on(self) -> NDArray[np.bool_]:
        """The power as a rig with a binary lamp signal records it."""
        return self.levels > 0.5


def _expand_durations(durations_s: list[float]) -> _Levels:
    """One level a second, from alternating durations on and off."""
    counts = np.maximum(np.rint(durations_s), 1).astype(int)
    return np.repeat(1.0 - np.arange(len(counts)) % 2, counts)


def _draw_levels(rng: Generator, kind: str, time_scale: float) -> _Levels:
    if kind == "step":
        heat_s = (
            draw_log_uniform(rng, 8, 130) if rng.random() < 0.85 else draw_log_uniform(rng, 1, 8)
        )
        cool_s = rng.uniform(40, 200) if rng.random() < 0.75 else draw_log_uniform(rng, 10, 60)
        return _expand_durations([time_scale * heat_s, min(time_scale * cool_s, 750)])
    if kind == "pulses":
        on_s, off_s = (
            time_scale * draw_log_uniform(rng, 2, 18),
            time_scale * draw_log_uniform(rng, 10, 60),
        )
        count = min(int(rng.integers(2, 13)), max(2, int(330 * time_scale / (on_s + off_s))))
        # Pulses that each end at the same rise get shorter.
        exponent = rng.uniform(0, 1) * (rng.random() < 0.5)
        durations_s = [d for n in range(1, count + 1) for d in (on_s / n**exponent, off_s)]
        durations_s[-1] += rng.uniform(0, 45)
        return _expand_durations(durations_s)
    if kind == "code":
        bits = np.array([float(bit) for bit in rng.choice(_BARKER_CODES)])
        bits = bits if rng.random() < 0.5 else np.append(1.0, rng.random(16) < 0.5)
        levels = np.repeat(bits, round(time_scale * draw_log_uniform(rng, 2, 16)))
    else:
        period_s = time_scale * draw_log_uniform(rng, 7, 110)
        count = int(np.clip(rng.uniform(80, 330) * time_scale / period_s, 2, 20))
        phases = np.arange(round(count * period_s)) / period_s % 1
        sine = 0.5 - 0.5 * np.cos(2 * np.pi * (phases - rng.choice((0, 0, -0.25))))
        levels = sine if kind == "sine" else (phases < 0.5).astype(float)
    return np.append(levels, np.zeros(int(rng.integers(1, 60) if rng.random() < 0.6 else 1)))


def draw_schedule(rng: Generator, support: str, kind: str | None = None) -> LampSchedule:
    """A schedule that suits `support`, of one of `SCHEDULE_KINDS`, usually at 1 frame a second."""
    wall = support == "wall"
    probabilities = (0.75, 0.1, 0.06, 0.06, 0.03) if wall else (0.52, 0.28, 0.08, 0.08, 0.04)
    kind = kind or str(rng.choice(SCHEDULE_KINDS, p=probabilities))
    time_scale = 1.0
    if wall:
        time_scale = _WALL_TIME_SCALE * rng.uniform(0.6, 1.3) if rng.random() < 0.8 else 1.0
    levels = _draw_levels(rng, kind, time_scale)
    baseline_count = 0 if rng.random() < 0.15 else int(rng.integers(3, 16))
    levels = np.append(np.zeros(baseline_count), levels)[:_MAX_FRAME_COUNT]
    interval_s = 1.0 if rng.random() < 0.9 else draw_log_uniform(rng, 0.3, 2.5)
    return LampSchedule(interval_s * np.arange(len(levels)), levels)
