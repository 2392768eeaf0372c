"""The denoiser's training task: maximise component SNR subject to a per-frame error limit."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from thermart.domain.arrays import Float32Array
from thermart.models.card import ModelCard
from thermart_training.checkpoint import Checkpoint
from thermart_training.denoiser.dataset import DenoiserExample, add_noise, simulate_example
from thermart_training.denoiser.network import Denoiser
from thermart_training.sample_grid import select_sample_frames
from thermart_training.settings import DenoiserSettings
from thermart_training.trainer import EpochCallback, Losses, train_network

_COMPONENT_COUNT = 8
_MODE_COUNT = 12
_MAX_RELATIVE_ERROR = 0.5


def compute_component_snr(output: Tensor, clean: Tensor, defects: Tensor, sound: Tensor) -> Tensor:
    """Return a differentiable form of the best component's SNR, averaged over the defects.

    `output` and `clean` are (T, P). The columns of `defects` (P, n), and `sound` (P,), are weights
    that average over a region. A defect's contrast is capped at the same temporal filter's
    contrast in `clean`, so the loss does not reward added contrast.
    """
    maps, clean_maps = _compute_components(output - output.mean(0), clean - clean.mean(0))
    contrast_weights = defects - sound[:, None]
    contrast, true_contrast = maps @ contrast_weights, clean_maps @ contrast_weights
    capped_contrast = torch.minimum(contrast * true_contrast.sign(), true_contrast.abs()).clamp(
        min=0
    )
    std = ((maps - (maps @ sound)[:, None]).square() @ sound).sqrt()
    return ((capped_contrast / std[:, None]).pow(6).sum(0) + 1e-9).pow(1 / 6).mean()


def _compute_components(output: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centred and standardised components of `output`, and `clean` filtered alike."""
    maps, clean_maps = [], []
    for standardize in (False, True):
        with torch.no_grad():
            subsample = output[:, ::3].double()
            if standardize:
                subsample /= subsample.square().sum(0).sqrt()
            filters = (
                torch.linalg.eigh(subsample @ subsample.T)[1][:, -_MODE_COUNT:].flip(1).T.float()
            )
        modes, clean_modes = filters @ output, filters @ clean
        if standardize:
            scale = modes.square().sum(0).rsqrt()
            modes, clean_modes = modes * scale, clean_modes * scale.detach()
        rotation = _compute_eigenvector_perturbation(modes @ modes.T)
        maps.append((modes + rotation @ modes)[:_COMPONENT_COUNT])
        clean_maps.append((clean_modes + rotation @ clean_modes)[:_COMPONENT_COUNT])
    return torch.cat(maps), torch.cat(clean_maps)


def _compute_eigenvector_perturbation(gram: Tensor) -> Tensor:
    """Return zeros with the gradient of the eigenvectors' rotation, damped at close eigenvalues."""
    values = gram.diagonal().detach()[:, None]
    gaps = values - values.T
    return (gram - gram.detach()) * gaps / (gaps.square() + (0.2 * values).square())


class DenoiserTask:
    """Raise the components' SNR while every frame stays near the noise-free one."""

    def __init__(
        self, examples: list[DenoiserExample], settings: DenoiserSettings, device: torch.device
    ) -> None:
        self.card = ModelCard(kind=Denoiser.kind)
        self.network = Denoiser().to(device)
        self._optimizer = torch.optim.Adam(self.network.parameters(), settings.rate, (0.9, 0.99))
        self.stateful_objects = [self._optimizer]
        self._examples, self._settings, self._device = examples, settings, device

    def train_epoch(self, epoch: int) -> Iterator[Losses]:
        groups = torch.split(torch.randperm(len(self._examples)), self._settings.batch)
        for index, group in enumerate(groups):
            progress = (epoch + index / len(groups)) / self._settings.epochs
            rate_factor = min(progress / 0.05 + 0.1, 1) * (1 + math.cos(math.pi * progress)) / 2
            self._optimizer.param_groups[0]["lr"] = self._settings.rate * rate_factor
            self._optimizer.zero_grad()
            for example_index in group:
                yield self._accumulate_gradient(self._examples[example_index])
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            self._optimizer.step()

    def _accumulate_gradient(self, example: DenoiserExample) -> Losses:
        measured, clean = self._render_frames(example)
        output, clean = self.network.denoise_sequence(measured).flatten(1), clean.flatten(1)
        defects, sound = (
            example.defect_weights.to(self._device),
            example.sound_weights.to(self._device),
        )
        snr = compute_component_snr(output, clean, defects, sound)
        error, noise = output - clean, (measured.flatten(1) - clean).square().mean()
        frame_errors = error.square().mean(1) / noise
        defect_error = (error @ defects).square().mean() / noise
        fidelity_loss = (
            0.3 * frame_errors.mean() + 2 * (frame_errors - _MAX_RELATIVE_ERROR).relu().mean()
        )
        torch.autograd.backward(fidelity_loss + 2 * defect_error - snr.log())
        return {"log snr": snr.log().item(), "error": frame_errors.mean().item()}

    def _render_frames(self, example: DenoiserExample) -> tuple[Tensor, Tensor]:
        clean = example.get_clean_frames()
        return add_noise(clean).to(self._device), clean.to(self._device)

    def render_samples(self) -> list[Float32Array]:
        """Return measured frames, denoised frames, and the differences."""
        measured = self._render_frames(self._examples[0])[0]
        output = self.network.denoise_sequence(measured)
        return [
            select_sample_frames(row[:, 0].cpu().numpy())
            for row in (measured, output, measured - output)
        ]


def train_denoiser(
    settings: DenoiserSettings,
    directory: Path,
    *,
    resume: bool = False,
    on_epoch: EpochCallback | None = None,
    on_panel: Callable[[int, int], None] = lambda completed, total: None,
) -> Checkpoint:
    """Simulate the panels and train on them. `on_panel` receives the completed and total counts."""

    def create_task(device: torch.device) -> DenoiserTask:
        examples = []
        for index in range(settings.panels):
            examples.append(simulate_example(settings.seed, index))
            on_panel(index + 1, settings.panels)
        return DenoiserTask(examples, settings, device)

    return train_network(create_task, settings, directory, resume=resume, on_epoch=on_epoch)
