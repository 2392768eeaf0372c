"""The detector of input version 1, kept so that its checkpoints can be exported."""

from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from thermart_training.base_network import ExportableNetwork, pad_to_multiple

_IMAGE_COUNT = 18
_RUN_FEATURE_COUNT = 8
_EMBEDDING_SIZE = 32
_FLIP_AXES = ((2,), (3,), (2, 3))


def _create_convolution(
    in_channels: int, out_channels: int, size: int = 3, stride: int = 1
) -> nn.Module:
    layer = nn.Conv2d(in_channels, out_channels, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class _ConditionedBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.first = _create_convolution(in_channels, out_channels, size, stride)
        self.tuning = nn.Linear(_EMBEDDING_SIZE, out_channels)
        self.second = _create_convolution(out_channels, out_channels)

    def forward(self, images: Tensor, embedding: Tensor) -> Tensor:
        gains = 2 * self.tuning(embedding).sigmoid()[:, :, None, None]
        output: Tensor = self.second(self.first(images) * gains)
        return output


class DetectorNet(ExportableNetwork):
    """Maps feature images at the working scale to four maps of twice that size.

    The submodule `facts` embeds the run's features. `told` turns the embedding into constant
    input channels, and each block's `tuning` turns it into channel gains. `narrow` reduces the
    channel count before each upsampling.
    """

    kind = "detector"
    output_names = ("maps",)
    dynamic_axes: ClassVar = {"images": {2: "height", 3: "width"}}

    def __init__(self, widths: list[int]) -> None:
        super().__init__(widths=widths)
        self.facts = nn.Sequential(
            nn.Linear(_RUN_FEATURE_COUNT, 64), nn.ReLU(), nn.Linear(64, _EMBEDDING_SIZE), nn.ReLU()
        )
        self.told = nn.Linear(_EMBEDDING_SIZE, 32 - _IMAGE_COUNT)
        pairs = list(pairwise(widths))
        self.entry = _ConditionedBlock(32, widths[0], size=1)
        self.down = nn.ModuleList(
            _ConditionedBlock(fine, coarse, stride=2) for fine, coarse in pairs
        )
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs[::-1])
        self.up = nn.ModuleList(_ConditionedBlock(fine, fine) for fine, _ in pairs[::-1])
        self.head = nn.Conv2d(widths[0], 16, 1)

    def compute_logits(self, images: Tensor, facts: Tensor) -> Tensor:
        """Return (N, 4, 2h, 2w): detachment and gilding logits, log depth, and its log scale."""
        embedding = self.facts(facts)
        run_channels = self.told(embedding)[:, :, None, None].expand(-1, -1, *images.shape[2:])
        images = torch.cat([images.to(run_channels.dtype), run_channels], 1)
        levels = [self.entry(images.contiguous(memory_format=torch.channels_last), embedding)]
        for block in self.down:
            levels.append(block(levels[-1], embedding))
        output = levels.pop()
        for narrow, block in zip(self.narrow, self.up, strict=True):
            output = block(
                levels.pop() + functional.interpolate(narrow(output), scale_factor=2), embedding
            )
        return functional.pixel_shuffle(self.head(output), 2)

    def forward(self, images: Tensor, facts: Tensor) -> Tensor:
        """As `compute_logits`, averaged over four flips, with probabilities and a linear scale."""
        height, width = images.shape[2:]
        padded = pad_to_multiple(images, 2 ** len(self.down))
        total = self.compute_logits(padded, facts)
        # Sequential passes use less memory than one batch.
        for axes in _FLIP_AXES:
            total = total + self.compute_logits(padded.flip(axes), facts).flip(axes)
        maps = total[:, :, : 2 * height, : 2 * width] / (1 + len(_FLIP_AXES))
        return torch.cat([maps[:, :2].sigmoid(), maps[:, 2:3], maps[:, 3:].exp()], 1)

    def create_example_inputs(self) -> list[dict[str, Tensor]]:
        return [
            {
                "images": torch.randn(1, _IMAGE_COUNT, *shape) / 2,
                "facts": torch.randn(1, _RUN_FEATURE_COUNT) / 2,
            }
            for shape in ((60, 80), (37, 51), (16, 16))
        ]
