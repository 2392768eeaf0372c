"""How the detector is trained: on a pool of examples that grows while it learns."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from thermart.analysis.detection.detector_inputs import (
    MATERIAL_FEATURES,
    PITCH_FEATURES,
    SUPPORT_FEATURES,
)
from thermart.domain.arrays import Float32Array
from thermart.models.card import ModelCard
from thermart_training.detector.dataset import IMAGE_SCALE, RECORDINGS_PER_PANEL
from thermart_training.detector.losses import compute_losses
from thermart_training.detector.network import SegmentationNet
from thermart_training.muon import KernelMuon
from thermart_training.sample_grid import COLUMN_COUNT
from thermart_training.settings import DetectorSettings
from thermart_training.trainer import Losses, use_mixed_precision

# How often each optional group of run features is withheld.
_DROPOUT = ((MATERIAL_FEATURES, 0.2), (PITCH_FEATURES, 0.12), (SUPPORT_FEATURES, 0.55))
# The pool is complete after this fraction of the epochs.
_GROWTH_FRACTION = 0.92
_WARM_UP_FRACTION, _DECAY_FRACTION = 0.015, 0.6


class DetectorTask:
    """Each epoch adds a part of `examples` to the pool, so simulation and training overlap."""

    def __init__(
        self,
        examples: Iterator[dict[str, NDArray[Any]]],
        settings: DetectorSettings,
        device: torch.device,
    ) -> None:
        self.network = SegmentationNet(list(settings.widths))
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.card = ModelCard(kind="detector")
        parameters = list(self.network.parameters())
        kernels = [one for one in parameters if one.shape[2:] == (3, 3)]
        others = [one for one in parameters if one.shape[2:] != (3, 3)]
        self.stateful_objects = [
            KernelMuon(kernels, weight_decay=0.1),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0.01, fused=True),
        ]
        self._examples, self._settings, self._device = examples, settings, device
        self._pool: dict[str, Tensor] = {}
        self._panel_count = 0
        torch.backends.cudnn.benchmark = True

    def train_epoch(self, epoch: int) -> Iterator[Losses]:
        settings = self._settings
        self._grow_pool(
            math.ceil(settings.panels * (epoch + 1) / settings.epochs / _GROWTH_FRACTION)
        )
        example_count = settings.panels * RECORDINGS_PER_PANEL * settings.repeats / settings.epochs
        step_count = math.ceil(example_count / settings.batch)
        history = []
        for step in range(step_count):
            progress = (epoch + (step + 0.5) / step_count) / settings.epochs
            factor = min(progress / _WARM_UP_FRACTION, 1, (1 - progress) / _DECAY_FRACTION)
            for optimizer, rate_ratio in zip(self.stateful_objects, (1, 0.5), strict=True):
                optimizer.param_groups[0]["lr"] = settings.rate * factor * rate_ratio
            images, run_features, truth = self._draw_batch(settings.batch)
            with use_mixed_precision(self._device):
                outputs = self.network.compute_logits(images, run_features)
            losses = compute_losses(*(one.float() for one in outputs), truth=truth)
            self.network.zero_grad()
            torch.autograd.backward(torch.stack(list(losses.values())).sum())
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
            for optimizer in self.stateful_objects:
                optimizer.step()
            history.append(torch.stack(list(losses.values())).detach())
        # Reading a loss waits for the GPU, so that is left until the epoch's end.
        for values in torch.stack(history).tolist():
            yield dict(zip(losses, values, strict=True))

    def render_samples(self) -> list[Float32Array]:
        """Return the amplitude image, the ground truth, and the detachment probability."""
        self._grow_pool(1)
        images, run_features, truth = self._draw_batch(COLUMN_COUNT)
        detached, _, _ = self.network.compute_logits(images.float(), run_features)
        rows = images[:, -2].float(), truth["labels"][:, 0] > 0, detached.sigmoid()
        return [np.asarray(row.cpu(), np.float32) for row in rows]

    def _grow_pool(self, panel_count: int) -> None:
        for example in islice(self._examples, max(panel_count - self._panel_count, 0)):
            for name, array in example.items():
                values = torch.from_numpy(array)
                if name not in self._pool:
                    shape = self._settings.panels, *values.shape
                    self._pool[name] = values.new_empty(shape, device=self._device)
                self._pool[name][self._panel_count] = values
            self._panel_count += 1

    def _draw_batch(self, size: int) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        # Later panels have been in the pool for fewer steps, so they are drawn more often.
        positions = torch.rand(size, device=self._device) ** 0.7
        panels = (positions * self._panel_count).long().clamp(max=self._panel_count - 1)
        recordings = torch.randint(RECORDINGS_PER_PANEL, (size,), device=self._device)
        truth = {name: self._pool[name][panels] for name in ("labels", "defects", "support")}
        images = self._pool["images"][panels, recordings]
        run_features = self._pool["run_features"][panels, recordings]
        for features, probability in _DROPOUT:
            run_features[:, features] *= torch.rand(size, 1, device=self._device) > probability
        axes = [axis for axis in (1, 2) if torch.rand(()) < 0.5]
        images, labels = images.flip(axes), truth["labels"].flip([axis + 1 for axis in axes])
        if torch.rand(()) < 0.3:
            images, labels = images.transpose(1, 2).contiguous(), labels.transpose(2, 3)
        images = images.to(torch.bfloat16 if images.is_cuda else torch.float32) / IMAGE_SCALE
        return images.permute(0, 3, 1, 2), run_features, truth | {"labels": labels}
