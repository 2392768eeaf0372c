"""Training examples: simulated old objects under random schedules, as the detector's inputs.

The inputs are linear in the frames up to `TransferSums`, so those sums are computed directly from
the low-rank scene and from the statistics of the noise. That is many times as fast as filming.
"""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from thermart.analysis.detection.detector_inputs import (
    DetectorInputs,
    compute_detector_inputs,
)
from thermart.analysis.detection.transfer import (
    TransferSums,
    compute_basis,
    compute_transfer_images,
)
from thermart.analysis.image_ops import compute_gradients
from thermart.domain.arrays import Float32Array, Float64Array, Mask
from thermart.domain.support import SUPPORTS
from thermart_hardware.virtual.aged.artwork import generate_aged_panel
from thermart_hardware.virtual.low_rank import LowRankScene, compose_scene
from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.panel import Panel, generate_panel
from thermart_hardware.virtual.scene.structure import StructureLabel
from thermart_hardware.virtual.scene.textures import draw_log_uniform
from thermart_hardware.virtual.schedules import draw_schedule

SHAPE = (96, 128)
RECORDINGS_PER_PANEL = 4
IMAGE_SCALE = 16
"""Images are stored as 8-bit integers, multiplied by this."""

_MAX_DEFECT_COUNT = 12
_UNAGED_FRACTION = 0.07


def draw_object(rng: Generator, shape: tuple[int, int]) -> Panel:
    """Draw an old object on any support or, less often, an unaged wooden panel."""
    if rng.random() < _UNAGED_FRACTION:
        return generate_panel(rng, shape, pitch_mm=draw_log_uniform(rng, 0.8, 2), support="wood")
    return generate_aged_panel(rng, shape)


def draw_training_rise_k(rng: Generator) -> float:
    """Draw a peak rise of 0.7–9 K."""
    return float(0.7 * 13 ** rng.beta(2.2, 2.0))


def _draw_offsets(rng: Generator, count: int) -> Float64Array:
    """(T, 2): the drift of the whole frame, and of a slow pattern across it, in kelvin."""
    steps = rng.normal(0, (0.005 * rng.random(), 0.002 * rng.random() ** 3), (count, 2))
    for index in rng.integers(1, count, rng.integers(0, 3)):
        steps[index, 0] += rng.normal(0, 0.02)  # what the preprocessor leaves of a shutter's step
    return np.asarray(np.cumsum(steps, axis=0))


def _draw_noise(
    rng: Generator, filters: Float64Array, shape: tuple[int, int]
) -> tuple[Float32Array, float]:
    """Sensor noise after the orthonormal `filters` (T, k), and its standard deviation per frame."""
    pixel_k = draw_log_uniform(rng, 0.018, 0.1) / rng.choice((1, 2, 4), p=(0.7, 0.25, 0.05))
    row_k, column_k = pixel_k * rng.uniform(0, 0.5, 2) * (rng.random() < 0.85)
    count = filters.shape[1]
    noise = pixel_k * rng.standard_normal((count, *shape), np.float32)
    if rng.random() < 0.2:  # resampling by the stabilizer, or a camera's own filter
        sigma_px = rng.uniform(0.3, 0.6)
        noise = np.stack([textures.blur_image(image, sigma_px) for image in noise])
        pixel_k = float(noise[0].std())
    noise += row_k * rng.standard_normal((count, shape[0], 1), np.float32)
    noise += column_k * rng.standard_normal((count, 1, shape[1]), np.float32)
    if rng.random() < 0.2:  # a shutter leaves a new fixed pattern
        step = filters[rng.integers(len(filters)) :].sum(0).astype(np.float32)
        pattern = rng.standard_normal(shape) + rng.random() * rng.standard_normal(shape[1])
        noise += step[:, None, None] * (0.4 * pixel_k * rng.random() ** 2 * pattern)
    return noise, float(np.linalg.norm([pixel_k, row_k, column_k]))


def _project_shake(rng: Generator, scene: LowRankScene, filters: Float64Array) -> Float32Array:
    """What the stabilizer leaves of tremor and creep, to first order."""
    count = len(filters)
    path = rng.normal(0, draw_log_uniform(rng, 0.02, 0.3), (count, 2))
    path += np.cumsum(rng.normal(0, 0.5 * rng.random() ** 2 / np.sqrt(count), (count, 2)), axis=0)
    down, along = (scene.combine(filters * shift[:, None]) for shift in path.T)
    return np.stack(
        [
            compute_gradients(a)[0] + compute_gradients(b)[1]
            for a, b in zip(down, along, strict=True)
        ]
    )


def _simulate_sums(rng: Generator, scene: LowRankScene, times_s: Float64Array) -> TransferSums:
    shape = scene.images.shape[1], scene.images.shape[2]
    shading = textures.generate_smooth_noise(rng, shape, max(shape) / 2)
    gain = 1 + 0.012 * rng.random() ** 2 * rng.standard_normal(shape, np.float32)
    courses = np.hstack([scene.courses, _draw_offsets(rng, len(times_s))])
    images = np.concatenate([scene.images * gain, [np.ones_like(shading), shading]])
    levels = (courses - courses[0]) @ images.mean((1, 2)) + rng.normal(0, 1e-3, len(times_s))
    basis = compute_basis(times_s, levels)
    filters, triangle = np.linalg.qr(basis)
    projected, noise = _draw_noise(rng, filters, shape)
    projected += LowRankScene(courses - courses[0], images).combine(filters)
    if rng.random() < 0.25:
        projected += _project_shake(rng, scene, filters)
    return TransferSums(
        times_s=times_s,
        basis=basis,
        sums=np.tensordot(triangle.T, projected, 1),
        noise=noise * rng.lognormal(0.02, 0.05),
    )


def _draw_paint_mask(rng: Generator, panel: Panel) -> Mask | None:
    """As a first pass of the detector would find it, or None for that first pass."""
    excluded = panel.gilded | (panel.structures == StructureLabel.SURROUND)
    if not excluded.any() or rng.random() < 0.4:
        return None
    size = int(rng.choice((1, 3, 3, 5)))
    dilated = cv2.dilate(excluded.astype(np.uint8), np.ones((size, size), np.uint8))
    return ~np.asarray(dilated, bool)


def _simulate_inputs(rng: Generator, panel: Panel) -> DetectorInputs:
    schedule = draw_schedule(rng, panel.support)
    rise_k = draw_training_rise_k(rng)
    scene = compose_scene(rng, panel, schedule, rise_k=rise_k, earlier_heat=rng.random() < 0.1)
    kept = np.ones(len(schedule.times_s), bool)
    if rng.random() < 0.2:  # lost, frozen and occluded frames
        kept = rng.random(len(kept)) > 0.08 * rng.random()
        start = rng.integers(len(kept))
        kept[start : start + rng.integers(1, 6)] = False
        kept[: np.argmax(schedule.levels > 0) + 1] = kept[-1] = True
    first_index = 0
    if rng.random() < 0.03:  # the recording starts during the heating
        first_index = int(rng.uniform(0.05, 0.3) * kept.sum())
    indices = np.flatnonzero(kept)[first_index:]
    scene = LowRankScene(scene.courses[indices], scene.images)
    paint = _draw_paint_mask(rng, panel)
    return compute_detector_inputs(
        compute_transfer_images(_simulate_sums(rng, scene, schedule.times_s[indices]), paint),
        paint=paint,
        lamps_on=None if first_index else schedule.lamps_on[indices],
        pitch_mm=panel.pitch_mm,
        support=panel.support,
    )


def simulate_examples(seed: int, panel_index: int) -> dict[str, NDArray[Any]]:
    """One object's ground truth, and the inputs of `RECORDINGS_PER_PANEL` recordings of it.

    `defects` holds the depth and the gap in millimetres, by label.
    """
    rng = np.random.default_rng([seed, panel_index])
    panel = draw_object(rng, SHAPE)
    inputs = [_simulate_inputs(rng, panel) for _ in range(RECORDINGS_PER_PANEL)]
    defects = np.ones((1 + _MAX_DEFECT_COUNT, 2), np.float32)
    for label, defect in enumerate(panel.defects, 1):
        defects[label] = defect.depth_mm, defect.gap_mm
    return {
        "images": np.stack(
            [np.rint(IMAGE_SCALE * one.images).astype(np.int8).transpose(1, 2, 0) for one in inputs]
        ),
        "run_features": np.stack([one.run_features for one in inputs]),
        "labels": np.stack([panel.labels, panel.structures, panel.gilded]).astype(np.uint8),
        "defects": defects,
        "support": np.array(SUPPORTS.index(panel.support)),
    }
