"""The interface between a network and the checkpoint and export code."""

from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn import functional


class ExportableNetwork(nn.Module):
    """A module whose `forward` is exactly what the station runs, including scaling.

    The names of submodules, buffers, constructor parameters and `forward` parameters are stored
    in checkpoints and ONNX files, so they must not change.

    Attributes
    ----------
    kind : str
        Selects the wrapper in `thermart.models`.
    output_names : tuple of str
        ONNX names of the outputs of `forward`.
    dynamic_axes : dict
        For each input, the index and name of each axis of variable length.
    arguments : dict
        The constructor's keyword arguments, as built-in types.
    """

    kind: ClassVar[str]
    output_names: ClassVar[tuple[str, ...]]
    dynamic_axes: ClassVar[dict[str, dict[int, str]]]

    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self.arguments = arguments

    def create_example_inputs(self) -> list[dict[str, Tensor]]:
        """Return realistic inputs of several sizes. Export traces the first and checks all."""
        raise NotImplementedError

    def get_output_scale(self) -> float:
        """Return the output range by which export normalises the torch-to-ONNX difference."""
        return 1.0


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Replicate the last row and column of (N, C, H, W) until `multiple` divides H and W."""
    height, width = images.shape[-2:]
    rows, columns = (multiple - 1 - (length - 1) % multiple for length in (height, width))
    return functional.pad(images, (0, columns, 0, rows), mode="replicate")
