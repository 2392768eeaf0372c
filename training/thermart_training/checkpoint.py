"""The state of a training run on disk, and the registry of networks that it can hold."""

import zipfile
from pathlib import Path
from typing import Any

import msgspec
import torch

from thermart.errors import ThermartError
from thermart.models.card import ModelCard
from thermart.utils.files import write_atomically
from thermart.utils.serialization import check_format_version
from thermart_training.base_network import ExportableNetwork
from thermart_training.cae.network import PaperCae
from thermart_training.denoiser.network import Denoiser
from thermart_training.detector.legacy_network import DetectorNet
from thermart_training.detector.network import SegmentationNet
from thermart_training.sngan.network import SnganGenerator

CHECKPOINT_FORMAT = 1
CHECKPOINT_NAME = "checkpoint.pt"

# The keys are stored in checkpoints as `architecture`, so they must not change with a class name.
_NETWORK_TYPES: dict[str, type[ExportableNetwork]] = {
    "Denoiser": Denoiser,
    "DetectorNet": DetectorNet,
    "Generator": SnganGenerator,
    "PaperCae": PaperCae,
    "SegmentationNet": SegmentationNet,
}


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True):
    """The state that resuming and exporting need. The field names are stored.

    Attributes
    ----------
    architecture, arguments, weights
        The network's registry key, constructor arguments and state dict.
    training : list of dict
        States of the optimisers and of networks that only training uses.
    history : list of dict
        Mean losses of each finished epoch.
    """

    format: int = CHECKPOINT_FORMAT
    card: ModelCard
    architecture: str
    arguments: dict[str, Any]
    weights: Any
    training: list[Any]
    history: list[dict[str, float]]

    def save(self, directory: Path) -> None:
        fields = msgspec.structs.asdict(self) | {"card": msgspec.to_builtins(self.card)}
        with (
            write_atomically(directory / CHECKPOINT_NAME) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            torch.save(fields, file)


def load_checkpoint(path: Path) -> Checkpoint:
    """Read the checkpoint `path`, or the one in that directory, without executing pickled code."""
    if path.is_dir():
        path /= CHECKPOINT_NAME
    if not path.is_file():
        raise ThermartError(f"there is no checkpoint {path}; `thermart train` writes one")
    corrupt_message = f"{path} is corrupt or is not a checkpoint from `thermart train`"
    try:
        with zipfile.ZipFile(path) as archive:
            # torch does not verify the archive's checksums.
            if archive.testzip():
                raise zipfile.BadZipFile
        fields = torch.load(path, map_location="cpu", weights_only=True)
        check_format_version(fields["format"], max_version=CHECKPOINT_FORMAT, name=path)
        return msgspec.convert(fields, Checkpoint)
    except ThermartError:
        raise
    except Exception as error:  # unpickling can raise any exception
        raise ThermartError(corrupt_message) from error


def get_architecture(network: ExportableNetwork) -> str:
    """Return the `architecture` string under which `network` is stored."""
    architectures = {network_type: name for name, network_type in _NETWORK_TYPES.items()}
    return architectures[type(network)]


def build_network(checkpoint: Checkpoint) -> ExportableNetwork:
    """Return the checkpoint's trained network, on the CPU and in evaluation mode."""
    if checkpoint.architecture not in _NETWORK_TYPES:
        raise ThermartError(
            f"unknown network architecture {checkpoint.architecture!r}; update Thermart"
        )
    network = _NETWORK_TYPES[checkpoint.architecture](**checkpoint.arguments)
    network.load_state_dict(checkpoint.weights)
    return network.eval()
