"""A U-Net whose blocks are conditioned on the run's features and on the whole view."""

from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from thermart.analysis.detection.detector_inputs import IMAGE_COUNT, RUN_FEATURE_COUNT
from thermart.domain.support import SUPPORTS
from thermart_training.base_network import ExportableNetwork, pad_to_multiple

LOGIT_MAPS = ("detached", "fill", "nail", "knot", "joint", "bar", "surround", "gilded")
REGRESSION_MAPS = ("log_depth", "log_depth_scale", "log_gap", "log_gap_scale")
_CONDITION_WIDTH = 96
_MIXED_WIDTH = 16
_PRIOR_LOGIT, _PRIOR_LOG_GAP = -3.5, -2.0


def _create_convolution(input_count: int, output_count: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(input_count, output_count, 3, stride, 1, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(output_count))


class _ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = _create_convolution(width, width)
        self.second = _create_convolution(width, width)
        self.modulation = nn.Linear(_CONDITION_WIDTH, 2 * width)
        nn.init.zeros_(self.modulation.weight)
        nn.init.constant_(self.second.get_parameter("1.weight"), 0.3)

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        gain, offset = self.modulation(condition)[:, :, None, None].chunk(2, 1)
        hidden = torch.addcmul(offset, self.first(images), 1 + gain).relu_()
        return torch.relu_(images + self.second(hidden))


class SegmentationNet(ExportableNetwork):
    """Maps at the inputs' resolution, named by `LOGIT_MAPS` and `REGRESSION_MAPS`."""

    kind = "detector"
    output_names = (*LOGIT_MAPS, *REGRESSION_MAPS, "support")
    dynamic_axes: ClassVar = {"images": {2: "height", 3: "width"}}

    def __init__(self, widths: list[int]) -> None:
        super().__init__(widths=widths)
        self.embedding = nn.Sequential(
            nn.Linear(RUN_FEATURE_COUNT, 128),
            nn.SiLU(),
            nn.Linear(128, 128),
            nn.SiLU(),
            nn.Linear(128, _CONDITION_WIDTH),
            nn.SiLU(),
        )
        # Which combination of bands shows a gap depends on the schedule and on the materials.
        self.mixing = nn.Linear(_CONDITION_WIDTH, _MIXED_WIDTH * IMAGE_COUNT)
        nn.init.normal_(self.mixing.weight, std=0.003)
        nn.init.normal_(self.mixing.bias, std=IMAGE_COUNT**-0.5)
        self.reducers = nn.ModuleList(
            _create_convolution(*pair, stride=2) for pair in pairwise([_MIXED_WIDTH, *widths])
        )
        self.encoder = nn.ModuleList(_ResidualBlock(width) for width in widths)
        self.context = nn.Sequential(
            nn.Linear(_CONDITION_WIDTH + sum(widths), _CONDITION_WIDTH), nn.SiLU()
        )
        pairs = list(pairwise(widths))[::-1]
        self.expanders = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairs)
        self.decoder = nn.ModuleList(_ResidualBlock(fine) for fine, _ in pairs)
        self.head = nn.Conv2d(widths[0], 16, 1)
        self.support_head = nn.Linear(_CONDITION_WIDTH, len(SUPPORTS))
        with torch.no_grad():
            self.head.get_parameter("bias")[:11] = _PRIOR_LOGIT
            self.head.get_parameter("bias")[13] = _PRIOR_LOG_GAP

    def compute_logits(self, images: Tensor, run_features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits of `detached` (N, h, w), the other maps at half that size, and the support's.

        The strides must divide h and w.
        """
        condition = self.embedding(run_features)
        mixing = self.mixing(condition).unflatten(1, (IMAGE_COUNT, -1))
        pixels = images.permute(0, 2, 3, 1).flatten(1, 2)
        hidden = (pixels @ mixing).unflatten(1, images.shape[2:]).permute(0, 3, 1, 2)
        levels = []
        for reducer, block in zip(self.reducers, self.encoder, strict=True):
            hidden = block(reducer(hidden).relu_(), condition)
            levels.append(hidden)
        pooled = [level.mean((2, 3)) for level in levels]
        condition = self.context(torch.cat([condition, *pooled], 1))
        levels.pop()
        for expander, block in zip(self.expanders, self.decoder, strict=True):
            coarse = expander(hidden)
            # Autocast would interpolate in float32, which doubles the memory traffic from here on.
            with torch.autocast(coarse.device.type, enabled=False):
                enlarged = functional.interpolate(coarse, scale_factor=2)
            hidden = block(levels.pop() + enlarged, condition)
        maps = self.head(hidden)
        detached = functional.pixel_shuffle(maps[:, :4], 2)[:, 0]
        return detached, maps[:, 4:15], self.support_head(condition)

    def forward(self, images: Tensor, run_features: Tensor) -> tuple[Tensor, ...]:
        height, width = images.shape[2:]
        padded = pad_to_multiple(images, 2 ** len(self.encoder))
        detached, coarse, support = self.compute_logits(padded, run_features)
        enlarged = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
        return *(one[:, :height, :width] for one in (detached, *enlarged.unbind(1))), support

    def create_example_inputs(self) -> list[dict[str, Tensor]]:
        return [
            {
                "images": torch.randn(1, IMAGE_COUNT, *shape) / 2,
                "run_features": torch.randn(1, RUN_FEATURE_COUNT) / 2,
            }
            for shape in ((60, 80), (37, 51), (16, 16))
        ]
