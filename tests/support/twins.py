"""One painting simulated with and without a 5 mm defect, to isolate the defect's contrast."""

import numpy as np

from support.paintings import simulate_inspection
from thermart_hardware.virtual.scene.panel import Panel, solve_modes
from thermart_hardware.virtual.scene.structure import Layer, Structure, split_into_layers
from thermart_hardware.virtual.scene.surface import generate_surface

SHAPE = (64, 80)


def measure_retained_contrast(cae, *, pitch_mm, depth_mm, rise_k=5.0, seed=0):
    """Return the fraction of the defect's contrast, near its peak, that denoising retains."""
    rows, columns = np.indices(SHAPE)
    disc = np.hypot(rows - 30.3, columns - 41.6) <= 2.5 / pitch_mm
    surface = generate_surface(np.random.default_rng(seed), SHAPE, gilding=False)
    clean, denoised = [], []
    for has_defect in False, True:
        layers = [Layer(0.1, 0.3, 1.7e6), *split_into_layers(5, 1.5, 1, 0.43, 1.2e6)]
        structure = Structure(SHAPE, pitch_mm, layers, split_into_layers(6, 20, 1.9, 0.13, 0.75e6))
        if has_defect:
            structure.add_defect(disc, depth_mm, 0.1)
        panel = Panel(structure, surface, solve_modes(structure, surface))
        recording = simulate_inspection(panel, seed=seed, rise_k=rise_k, cool_s=30)
        clean.append(recording.clean)
        denoised.append(cae.denoise_frames(recording.frames, "kelvin"))
    expected, retained = (_compute_contrast(pair[1] - pair[0], disc) for pair in (clean, denoised))
    near_peak = expected > 0.7 * expected.max()
    return retained[near_peak].mean() / expected[near_peak].mean()


def _compute_contrast(frames, disc):
    return frames[:, disc].mean(axis=1) - frames[:, ~disc].mean(axis=1)
