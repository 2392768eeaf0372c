"""Small sequences with known principal components, and a float64 reference PCT."""

import functools
from dataclasses import replace

import numpy as np

from thermart.domain.sequence import Sequence
from thermart_hardware.virtual.scene.panel import build_demo_panel
from thermart_hardware.virtual.scene.sensor import Sensor


def make_low_rank_frames(frame_count=80, shape=(24, 32), *, noise_k=0.02, seed=0):
    """Return eight modes, each about half as strong as the last, on a level of 293 K."""
    rng = np.random.default_rng(seed)
    times = np.linspace(0, 1, frame_count)[:, None]
    time_series = np.cos(np.pi * times * np.arange(1, 9)) * 3 * 0.5 ** np.arange(8)
    signal = np.tensordot(time_series, rng.standard_normal((8, *shape)), 1)
    return (293 + signal + noise_k * rng.standard_normal(signal.shape)).astype(np.float32)


def compute_svd_maps(frames, components=8, *, standardize=False):
    matrix = np.asarray(frames, np.float64).reshape(len(frames), -1)
    matrix = matrix - matrix.mean(axis=0)
    if standardize:
        deviation = matrix.std(axis=0)
        matrix /= np.where(deviation > 1e-9, deviation, 1)
    if matrix.size < 1e6:
        return np.linalg.svd(matrix, full_matrices=False)[2][:components]
    return np.linalg.eigh(matrix @ matrix.T)[1][:, : -components - 1 : -1].T @ matrix


def compute_cosines(maps, others):
    first, second = (np.reshape(stack, (len(stack), -1)).astype(float) for stack in (maps, others))
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return (first * second).sum(axis=1) / norms


def assert_same_maps(maps, expected, min_cosine=0.9999):
    cosines = np.abs(compute_cosines(maps, expected))
    assert (cosines >= min_cosine).all(), cosines


def slice_sequence(sequence, indices):
    return replace(
        sequence,
        frames=sequence.frames[indices],
        times_s=sequence.times_s[indices],
        lamps=sequence.lamps[indices],
    )


@functools.cache
def simulate_inspection(shape=(48, 64), seed=0):
    """Simulate the demo panel: 5 s at rest, 30 s of heating, 45 s of cooling. Cached; read only."""
    panel, sensor = build_demo_panel(shape), Sensor(shape, seed=seed)
    times_s = np.arange(80.0)
    lamps, frames = (times_s >= 5) & (times_s < 35), []
    for lamps_on in lamps:
        frames.append(sensor.read_frame(panel.compute_apparent_k()))
        panel.advance_time(1, (lamps_on, lamps_on))
    return Sequence(
        frames=np.stack(frames),
        unit="kelvin",
        times_s=times_s,
        lamps=lamps,
        pitch_mm=panel.pitch_mm,
        photo=panel.photo,
        name="demo",
        simulated=True,
    )
