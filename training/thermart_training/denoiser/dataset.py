"""Simulated inspections for the denoiser, stored at low rank; noise is added at each use."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from thermart.analysis.metrics import MIN_SOUND_DISTANCE_PX, compute_background_mask, get_defect_ids
from thermart_hardware.virtual.scene.panel import generate_panel
from thermart_hardware.virtual.simulate import record_panel

SHAPE = (96, 128)
_RANK = 14


@dataclass(frozen=True)
class DenoiserExample:
    """Noise-free frames as (T, r) `temporal_basis` times (r, P) `maps`.

    `defect_weights` (P, n) and `sound_weights` (P,) average over the regions to score.
    """

    temporal_basis: Tensor
    maps: Tensor
    defect_weights: Tensor
    sound_weights: Tensor

    def get_clean_frames(self) -> Tensor:
        """Return (T, 1, H, W) frames, in kelvin above the first frame's mean."""
        return (self.temporal_basis @ self.maps).view(-1, 1, *SHAPE)


def simulate_example(seed: int, index: int) -> DenoiserExample:
    """Simulate a random panel with defects, under a plan similar to the station's."""
    rng = np.random.default_rng([seed, index])
    while not (panel := generate_panel(rng, SHAPE, defect_count=3)).labels.any():
        pass
    heat_s, cool_s = int(rng.integers(30, 100)), int(rng.integers(90, 181))
    recording = record_panel(
        rng, panel, rise_k=rng.uniform(2, 9), heat_s=heat_s, cool_s=cool_s, camera_faults=False
    )
    frames = recording.clean.reshape(len(recording.clean), -1) - recording.clean[0].mean()
    subsample = frames[:, ::7].astype(np.float64)
    temporal_basis = np.linalg.eigh(subsample @ subsample.T)[1][:, -_RANK:].astype(np.float32)
    regions = [panel.labels == label for label in get_defect_ids(panel.labels)]
    regions.append(compute_background_mask(panel.labels, MIN_SOUND_DISTANCE_PX))
    weights = torch.tensor(np.stack(regions)).flatten(1).float()
    weights /= weights.sum(1, keepdim=True)
    return DenoiserExample(
        torch.tensor(temporal_basis),
        torch.tensor(temporal_basis.T @ frames),
        weights[:-1].T,
        weights[-1],
    )


def add_noise(clean: Tensor) -> Tensor:
    """Add temporal noise of 15 to 90 mK, line noise and fixed-pattern noise to `clean`."""
    frame_count, _, height, width = clean.shape
    level, lines, fixed = torch.rand(3)
    noise = torch.randn(clean.shape)
    noise += (
        0.25
        * lines
        * (torch.randn(frame_count, 1, height, 1) + torch.randn(frame_count, 1, 1, width))
    )
    noise += 0.8 * fixed * torch.randn(height, width)
    return clean + 0.015 * torch.pow(6, level) * noise
