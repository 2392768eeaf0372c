"""The training task of the paper's autoencoder."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from thermart.domain.arrays import Float32Array
from thermart.models.card import ModelCard
from thermart_training.cae.network import PaperCae
from thermart_training.datasets import TrainingSequence, get_common_unit
from thermart_training.sample_grid import select_sample_frames
from thermart_training.settings import TrainingSettings
from thermart_training.trainer import Losses, iter_batches, use_mixed_precision

_CPU_CHUNK_PIXELS = 250_000


class CaeTask:
    """Reconstruct each frame from itself, by mean squared error and Adam."""

    def __init__(
        self, sequences: list[TrainingSequence], settings: TrainingSettings, device: torch.device
    ) -> None:
        sources = tuple(sequence.source for sequence in sequences)
        self.card = ModelCard(kind=PaperCae.kind, unit=get_common_unit(sequences), sources=sources)
        self.network = PaperCae(
            span=2 * max(_estimate_max_deviation(sequence.frames) for sequence in sequences) or 1.0
        )
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimizer = torch.optim.Adam(self.network.parameters(), settings.rate)
        self.stateful_objects = [self._optimizer]
        self._images = [
            self.network.scale_frames(torch.tensor(sequence.frames)[:, None])
            for sequence in sequences
        ]
        self._sample_frames = select_sample_frames(sequences[0].frames)
        self._batch_size = settings.batch
        self._device = device

    def train_epoch(self, epoch: int) -> Iterator[Losses]:
        # A batch comes from one sequence, since sequences may differ in frame shape.
        pending = [
            batch for images in self._images for batch in iter_batches(images, self._batch_size)
        ]
        for index in torch.randperm(len(pending)):
            yield {"mse": self._train_batch(pending[index].to(self._device))}

    def _train_batch(self, batch: Tensor) -> float:
        # Accumulating the gradient over chunks that fit in the CPU cache halves the run time.
        chunk_size = (
            _CPU_CHUNK_PIXELS // batch[0].numel() if self._device.type == "cpu" else len(batch)
        )
        self._optimizer.zero_grad()
        total = 0.0
        for images in torch.split(batch, max(chunk_size, 1)):
            with use_mixed_precision(self._device):
                reconstructed = self.network.reconstruct_images(images)
            loss = functional.mse_loss(reconstructed, images) * len(images) / len(batch)
            loss.backward()  # type: ignore[no-untyped-call]
            total += loss.item()
        self._optimizer.step()
        return total

    def render_samples(self) -> list[Float32Array]:
        """Return measured frames, their reconstructions, and the differences."""
        reconstructed = self.network(
            torch.tensor(self._sample_frames, device=self._device)[:, None]
        )
        reconstructed = reconstructed[:, 0].cpu().numpy()
        return [self._sample_frames, reconstructed, reconstructed - self._sample_frames]


def _estimate_max_deviation(frames: Float32Array) -> float:
    """Return the largest deviation of a pixel from its frame's mean, excluding 0.1% outliers."""
    return max(float(np.percentile(np.abs(frame - frame.mean()), 99.9)) for frame in frames)
