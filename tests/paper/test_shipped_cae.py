import numpy as np
import pytest

from support.paintings import simulate_inspection
from support.twins import measure_retained_contrast
from thermart.analysis.metrics import compute_best_snr
from thermart.models.cae import Cae
from thermart_export.study.experiments import blur_frames, compute_pct_variants
from thermart_hardware.virtual.scene.panel import build_demo_panel, generate_panel


@pytest.fixture(scope="module")
def cae():
    return Cae()


@pytest.fixture(scope="module")
def gilded_recording():
    return simulate_inspection(build_demo_panel((90, 121)), rise_k=8.0)


def test_error_decreases_in_every_frame(cae, gilded_recording):
    before, after = (
        np.square(frames - gilded_recording.clean).mean(axis=(1, 2))
        for frames in (
            gilded_recording.frames,
            cae.denoise_frames(gilded_recording.frames, "kelvin"),
        )
    )
    assert (after < before).all()


@pytest.mark.parametrize(("pitch_mm", "depth_mm"), [(0.66, 0.4), (1.1, 0.4), (1.1, 1.2)])
def test_a_5_mm_defect_keeps_its_contrast(cae, pitch_mm, depth_mm):
    assert 0.8 <= measure_retained_contrast(cae, pitch_mm=pitch_mm, depth_mm=depth_mm) <= 1.1


def test_component_snr_exceeds_that_of_gaussian_blur(cae):
    gains = []
    for seed in range(5):
        panel = generate_panel(
            np.random.default_rng([77, seed]), (80, 112), pitch_mm=1.0, defect_count=3
        )
        frames = simulate_inspection(panel, seed=seed).frames
        variants = frames, blur_frames(frames), cae.denoise_frames(frames, "kelvin")
        baseline_snr, *others = (
            compute_best_snr(compute_pct_variants(variant), panel.labels).mean()
            for variant in variants
        )
        gains.append(np.divide(others, baseline_snr))
    blur_gain, cae_gain = np.mean(gains, axis=0)
    assert cae_gain > max(blur_gain, 1.2)


@pytest.mark.parametrize(("gain", "offset"), [(100, 0), (1, -273.15), (1e-3, 0), (40, -4000)])
def test_output_is_equivariant_to_gain_and_offset(cae, gilded_recording, gain, offset):
    frames = gilded_recording.frames[50:70]
    converted = (cae.denoise_frames(frames * gain + offset, "counts") - offset) / gain
    np.testing.assert_allclose(converted, cae.denoise_frames(frames, "kelvin"), atol=0.005, rtol=0)


@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (17, 33), (64, 64)])
def test_constant_sequence_of_any_shape_is_unchanged(cae, shape):
    frames = np.full((3, *shape), 293, np.float32)
    np.testing.assert_allclose(cae.denoise_frames(frames, "kelvin"), frames, atol=1e-3, rtol=0)


def test_step_change_passes_without_lag(cae, gilded_recording):
    frames = gilded_recording.frames[:30].copy()
    frames[20:, 30:50, 40:70] += 5
    assert np.abs(cae.denoise_frames(frames, "kelvin") - frames).max() < 0.5
