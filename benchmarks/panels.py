"""Simulated sequences for the benchmarks."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from thermart_hardware.virtual.scene.panel import build_demo_panel
from thermart_hardware.virtual.scene.sensor import Sensor


def iter_demo_frames(frame_count: int, shape: tuple[int, int]) -> Iterator[NDArray[np.float32]]:
    """Yield frames of the demo painting over 270 s, heated for the first third."""
    panel, sensor = build_demo_panel(shape), Sensor(shape)
    for index in range(frame_count):
        yield sensor.read_frame(panel.compute_apparent_k())
        lamps_on = index < frame_count // 3
        panel.advance_time(270 / frame_count, (lamps_on, lamps_on))


def simulate_demo_frames(
    frame_count: int = 270, shape: tuple[int, int] = (240, 320)
) -> NDArray[np.float32]:
    return np.stack(list(iter_demo_frames(frame_count, shape)))
