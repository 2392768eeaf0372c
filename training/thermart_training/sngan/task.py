"""The training task of the SNGAN, on the frames of one painting."""

from collections.abc import Iterator

import msgspec
import numpy as np
import torch
from torch import Tensor

from thermart.analysis.scene_signature import SceneSignature
from thermart.domain.arrays import Float32Array
from thermart.errors import ThermartError
from thermart.models.card import ModelCard
from thermart.models.generator import StoredSignature
from thermart_training.datasets import TrainingSequence, get_common_unit
from thermart_training.sample_grid import select_sample_frames
from thermart_training.settings import SnganSettings
from thermart_training.sngan.network import LATENT_SIZE, Discriminator, SnganGenerator
from thermart_training.trainer import Losses, iter_batches, use_mixed_precision

_COVERAGE_WEIGHT = 100.0
_TANH_RANGE = 0.8


class SnganTask:
    """The hinge loss, plus a coverage loss that prevents mode collapse."""

    def __init__(
        self, sequences: list[TrainingSequence], settings: SnganSettings, device: torch.device
    ) -> None:
        unit = get_common_unit(sequences)
        _check_same_scene(sequences)
        frames = np.concatenate([sequence.frames for sequence in sequences])
        signature = SceneSignature.from_frames(frames)
        self.card = ModelCard(
            kind=SnganGenerator.kind,
            unit=unit,
            sources=tuple(sequence.source for sequence in sequences),
            facts=msgspec.to_builtins(StoredSignature.from_signature(signature)),
        )
        self._sample_frames = select_sample_frames(frames[np.argsort(frames.mean((1, 2)))])
        height, width = signature.shape
        self.network = SnganGenerator(height, width)
        images = torch.tensor(frames - signature.compute_mean_frame())
        # Gilding barely warms, so scaling it to unit variance would only amplify noise.
        std = images.std(0).clamp(min=0.3 * signature.compute_rms_deviation())
        max_z_score = np.percentile((images / std).abs().amax(0), 99)
        self.network.centre.copy_(torch.tensor(signature.compute_mean_frame()))
        self.network.swing.copy_(std * max_z_score / _TANH_RANGE)
        self._images = (images / self.network.swing).clamp(-1, 1)[:, None]
        self._discriminator = Discriminator(height, width, settings.dropout)
        networks = (self.network, self._discriminator)
        for network in networks:
            network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimizers = [
            torch.optim.Adam(network.parameters(), settings.rate, (0.5, 0.999), fused=True)
            for network in networks
        ]
        self.stateful_objects: list[torch.nn.Module | torch.optim.Optimizer] = [
            self._discriminator,
            *self._optimizers,
        ]
        self._batch_size = settings.batch
        self._device = device

    def train_epoch(self, epoch: int) -> Iterator[Losses]:
        for batch in iter_batches(self._images, self._batch_size):
            yield self._train_batch(batch.to(self._device))

    def _train_batch(self, measured: Tensor) -> Losses:
        with use_mixed_precision(self._device), torch.nn.utils.parametrize.cached():
            generated = self.network.generate_normalized(
                torch.randn(len(measured), LATENT_SIZE, device=self._device)
            )
            real_scores, fake_scores = self._discriminator(measured), self._discriminator(generated)
        discriminator_loss = (1 - real_scores).relu().mean() + (1 + fake_scores).relu().mean()
        coverage = _compute_coverage_loss(measured, generated)
        generator_loss = _COVERAGE_WEIGHT * coverage - fake_scores.mean()
        for optimizer in self._optimizers:
            optimizer.zero_grad()
        # Both networks step from one forward pass, each by the gradient of its own loss.
        discriminator_loss.backward(
            inputs=list(self._discriminator.parameters()), retain_graph=True
        )
        generator_loss.backward(inputs=list(self.network.parameters()))
        for optimizer in self._optimizers:
            optimizer.step()
        return {"discriminator": discriminator_loss.item(), "coverage": coverage.item()}

    def render_samples(self) -> list[Float32Array]:
        """Return measured frames and generated frames, each sorted by mean temperature."""
        generated = self.network(torch.randn(30, LATENT_SIZE, device=self._device)).cpu().numpy()
        return [
            self._sample_frames,
            select_sample_frames(generated[np.argsort(generated.mean((1, 2)))]),
        ]


def _compute_coverage_loss(measured: Tensor, generated: Tensor) -> Tensor:
    """Return the mean squared error from each measured image to the nearest generated one."""
    measured, generated = measured.flatten(1), generated.flatten(1)
    with torch.no_grad():
        nearest = (generated.square().sum(1) - 2 * measured @ generated.T).argmin(1)
    return torch.nn.functional.mse_loss(generated.index_select(0, nearest), measured)


def _check_same_scene(sequences: list[TrainingSequence]) -> None:
    first, *others = sequences
    signature = StoredSignature.from_signature(SceneSignature.from_frames(first.frames))
    for sequence in others:
        if not signature.matches_scene(SceneSignature.from_frames(sequence.frames)):
            raise ThermartError(
                f"{first.name} and {sequence.name} show different paintings or views; "
                "train one generator per view"
            )
