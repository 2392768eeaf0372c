"""The training loop of every network: seeding, device, checkpoints, resume and progress."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from thermart.domain.arrays import Float32Array
from thermart.errors import ThermartError
from thermart.models.card import ModelCard
from thermart_training.base_network import ExportableNetwork
from thermart_training.checkpoint import (
    CHECKPOINT_NAME,
    Checkpoint,
    get_architecture,
    load_checkpoint,
)
from thermart_training.sample_grid import SAMPLE_GRID_NAME, write_sample_grid
from thermart_training.settings import TrainingSettings

Losses = dict[str, float]
EpochCallback = Callable[[int, int, Losses], None]
"""Receives the completed epoch count, the total count, and the last epoch's mean losses."""

_CHECKPOINT_INTERVAL_S = 20.0


class TrainingTask(Protocol):
    """A network with its dataset, loss and optimisers."""

    @property
    def network(self) -> ExportableNetwork: ...

    @property
    def card(self) -> ModelCard:
        """The model's card, without the settings, which `train_network` adds."""

    @property
    def stateful_objects(self) -> Sequence[nn.Module | torch.optim.Optimizer]:
        """The optimisers and auxiliary networks whose state a resumed run restores."""

    def train_epoch(self, epoch: int) -> Iterator[Losses]:
        """Train for one epoch and yield each step's losses, using only torch's global RNG."""

    def render_samples(self) -> list[Float32Array]:
        """Return the rows of the sample grid, each (n, H, W)."""


def train_network(
    create_task: Callable[[torch.device], TrainingTask],
    settings: TrainingSettings,
    directory: Path,
    *,
    resume: bool = False,
    on_epoch: EpochCallback | None = None,
) -> Checkpoint:
    """Train the task from `create_task`, saving checkpoint.pt and samples.png in `directory`.

    Each epoch is seeded separately, so on a CPU a resumed run equals an uninterrupted one.
    """
    has_checkpoint = (directory / CHECKPOINT_NAME).exists()
    if has_checkpoint and not resume:
        raise ThermartError(
            f"{directory} holds a training run; add --resume or choose another --out"
        )
    directory.mkdir(parents=True, exist_ok=True)
    _seed_torch(settings.seed, 0)
    task = create_task(select_device())
    card = msgspec.structs.replace(task.card, settings=_encode_settings(settings))
    history = _restore_state(task, card, settings, directory) if has_checkpoint else []
    if len(history) > settings.epochs:
        raise ThermartError(
            f"{directory} has already trained for {len(history)} epochs, "
            f"more than --epochs {settings.epochs}"
        )
    last_save_s = time.monotonic()
    for epoch in range(len(history), settings.epochs):
        _seed_torch(settings.seed, epoch + 1)
        task.network.train()
        steps = list(task.train_epoch(epoch))
        losses = {name: sum(step[name] for step in steps) / len(steps) for name in steps[0]}
        if not all(map(math.isfinite, losses.values())):
            raise ThermartError(f"training diverged in epoch {epoch + 1}; try a lower --rate")
        history.append(losses)
        if time.monotonic() - last_save_s > _CHECKPOINT_INTERVAL_S:
            _save_checkpoint(task, card, history, directory)
            last_save_s = time.monotonic()
        if on_epoch:
            on_epoch(epoch + 1, settings.epochs, losses)
    return _save_checkpoint(task, card, history, directory)


def select_device() -> torch.device:
    """Return the GPU if there is one, or else the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def use_mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Autocast to bfloat16 if `device` supports it natively; emulation is slower than float32."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, enabled=native)


def iter_batches(examples: Tensor, batch_size: int) -> Iterator[Tensor]:
    """Yield shuffled batches along the first axis of `examples`."""
    for indices in torch.split(torch.randperm(len(examples)).to(examples.device), batch_size):
        yield examples[indices]


def _seed_torch(seed: int, epoch: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]))


def _encode_settings(settings: TrainingSettings) -> dict[str, object]:
    return msgspec.json.decode(msgspec.json.encode(settings), type=dict[str, object])


def _restore_state(
    task: TrainingTask, card: ModelCard, settings: TrainingSettings, directory: Path
) -> list[Losses]:
    saved = load_checkpoint(directory)
    if saved.architecture != (expected := get_architecture(task.network)):
        raise ThermartError(
            f"{directory} holds a {saved.architecture} network, expected {expected}; "
            "choose another --out"
        )
    saved_hashes = [source.sha256 for source in saved.card.sources]
    if saved_hashes != [source.sha256 for source in card.sources]:
        raise ThermartError(f"{directory} was trained on other frames; choose another --out")
    saved_settings = _encode_settings(settings.from_options(**saved.card.settings))
    for name, value in card.settings.items():
        if name != "epochs" and (saved_value := saved_settings[name]) != value:
            raise ThermartError(f"{directory} was trained with {name} {saved_value}, not {value}")
    task.network.load_state_dict(saved.weights)
    for stateful_object, state in zip(task.stateful_objects, saved.training, strict=True):
        stateful_object.load_state_dict(state)
    return saved.history


def _save_checkpoint(
    task: TrainingTask, card: ModelCard, history: list[Losses], directory: Path
) -> Checkpoint:
    checkpoint = Checkpoint(
        card=card,
        architecture=get_architecture(task.network),
        arguments=task.network.arguments,
        weights=task.network.state_dict(),
        training=[stateful_object.state_dict() for stateful_object in task.stateful_objects],
        history=history,
    )
    checkpoint.save(directory)
    task.network.eval()
    with torch.no_grad():
        write_sample_grid(task.render_samples(), directory / SAMPLE_GRID_NAME)
    return checkpoint
