"""Simulated recordings of other rigs: other objects, cooling only, auto-scaled video."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.panel import ROOM_K, Panel, solve_modes
from thermart_hardware.virtual.scene.structure import Structure, split_into_layers
from thermart_hardware.virtual.scene.surface import Surface, compute_irradiance
from thermart_hardware.virtual.scene.textures import Shape, draw_log_uniform
from thermart_hardware.virtual.simulate import SimulatedRecording


def generate_plate(
    rng: Generator, shape: Shape, *, defect_count: int, mark_count: int = 0
) -> Panel:
    """Generate a bare carbon-fibre plate with foil inserts, under non-uniform light.

    The marks are spots on its surface that absorb more or less light, and are no defects.
    """
    pitch_mm = draw_log_uniform(rng, 100, 250) / shape[1]
    material = rng.uniform(0.4, 0.8), 1.6e6
    front, back = (
        split_into_layers(5, 2, 1.1, *material),
        split_into_layers(4, rng.uniform(1, 6), 1.4, *material),
    )
    structure = Structure(shape, pitch_mm, front, back)
    structure.conductivity[1:] *= draw_log_uniform(rng, 1, 4)  # along the fibres
    weave = np.exp(
        rng.uniform(0, 0.04) * textures.generate_fractal_noise(rng, shape, rng.uniform(0, 0.8))
    )
    structure.scale_material(slice(None), weave, np.ones_like(weave))
    size_px = draw_log_uniform(rng, 0.07, 0.3) * min(shape)
    for _ in range(defect_count * 10):
        mask = textures.generate_patch(rng, shape, size_px * rng.uniform(0.7, 1.3))
        is_separate = not (textures.blur_image(mask.astype(np.float32), 4) * structure.labels).any()
        if len(structure.defects) < defect_count and mask.sum() > 20 and is_separate:
            structure.add_defect(mask, rng.uniform(0.3, 1.5), draw_log_uniform(rng, 0.008, 0.08))
    light = compute_irradiance(
        shape,
        offset=rng.uniform(0, 0.8),
        distance=draw_log_uniform(rng, 0.6, 2),
        balance=draw_log_uniform(rng, 0.1, 10),
    )
    light *= np.exp(
        rng.uniform(0, 0.2) * textures.generate_smooth_noise(rng, shape, max(shape) / 2)
    )
    ones = np.ones(shape, np.float32)
    marks = ones.copy()
    for _ in range(mark_count):
        mark = textures.generate_patch(rng, shape, rng.uniform(0.03, 0.08) * min(shape))
        marks[mark] += rng.uniform(-0.1, 0.1)
    surface = Surface(
        photo=np.full((*shape, 3), 40, np.uint8),
        gilded=np.zeros(shape, bool),
        absorption=0.9 * marks
        + rng.uniform(0, 0.01) * textures.generate_fractal_noise(rng, shape, 0.3),
        translucency=0 * ones,
        emissivity=0.9 * ones,
        light=light,
        glare=0 * ones,
    )
    return Panel(structure, surface, solve_modes(structure, surface))


def crop_to_cooling(recording: SimulatedRecording) -> SimulatedRecording:
    cooling = slice(int(np.flatnonzero(recording.lamps)[-1]) + 1, None)
    return replace(
        recording,
        frames=recording.frames[cooling],
        clean=recording.clean[cooling],
        times_s=recording.times_s[cooling],
        lamps=recording.lamps[cooling],
    )


def add_background(
    rng: Generator, recording: SimulatedRecording
) -> tuple[SimulatedRecording, NDArray[np.bool_]]:
    """Return `recording` with a cluttered room beyond 1 to 4 tilted edges, and the room's mask."""
    _, height, width = recording.frames.shape
    rows, columns = np.indices((height, width)) - np.reshape([height, width], (2, 1, 1)) / 2
    background, tilt = np.zeros((height, width), bool), rng.normal(0, 0.06)
    for side in rng.permutation(4)[: rng.integers(1, 5)]:
        angle = tilt + side * np.pi / 2
        distance_px = rng.uniform(0.28, 0.44) * (width, height)[side % 2]
        background |= columns * np.cos(angle) + rows * np.sin(angle) > distance_px
    course = recording.clean.mean(axis=(1, 2)) - ROOM_K
    ramp = np.linspace(0, 1, len(course))
    room = ROOM_K + rng.normal(0, 0.5) + rng.uniform(0, 0.4) * course[:, None, None]
    for _ in range(6):
        item = textures.generate_patch(rng, (height, width), rng.uniform(0.08, 0.4) * height)
        levels_k = rng.normal(0, 0.7) + rng.normal(0, 0.3) * ramp + rng.uniform(0, 0.2) * course
        room = room + levels_k[:, None, None] * textures.blur_image(item.astype(np.float32), 1)
    coverage = textures.blur_image(background.astype(np.float32), rng.uniform(0.5, 2))
    change = (coverage * (room - recording.clean)).astype(np.float32)
    frames, clean = recording.frames + change, recording.clean + change
    return replace(recording, frames=frames, clean=clean), background


def apply_auto_scaling(rng: Generator, recording: SimulatedRecording) -> SimulatedRecording:
    """Scale each frame to 8 bits independently, and apply a random tone curve."""
    low, high = np.percentile(recording.frames, [0.01, 99.99], axis=(1, 2), keepdims=True)
    levels = np.clip((recording.frames - low) / (high - low), 0, 1)
    levels += rng.uniform(0, 0.02) * np.sin(levels * rng.uniform(4, 14) + rng.uniform(0, 7))
    return replace(recording, frames=np.rint(255 * levels.clip(0, 1)).astype(np.float32))
