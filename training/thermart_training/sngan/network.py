"""The paper's spectrally normalised GAN: its generator and its discriminator."""

import math
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from thermart_training.base_network import ExportableNetwork

LATENT_SIZE = 16
_GENERATOR_WIDTHS = (16, 16, 16, 8, 4, 1)
_DISCRIMINATOR_WIDTHS = (1, 4, 8, 16, 16)
_NEGATIVE_SLOPE = 0.2


class SnganGenerator(ExportableNetwork):
    """One dense and five transposed-convolution layers, from noise to a frame.

    The layers output values in [-1, 1]. The per-pixel offset `centre` and scale `swing` convert
    them to the unit of the frames.
    """

    kind = "generator"
    output_names = ("frames",)
    dynamic_axes: ClassVar = {"noise": {0: "count"}}
    centre: Tensor
    swing: Tensor

    def __init__(self, height: int, width: int) -> None:
        super().__init__(height=height, width=width)
        self.register_buffer("centre", torch.zeros(height, width))
        self.register_buffer("swing", torch.ones(height, width))
        first, second = _GENERATOR_WIDTHS[:2]
        self._seed_shape = (_compute_seed_length(height), _compute_seed_length(width), first)
        self.dense = nn.Linear(LATENT_SIZE, math.prod(self._seed_shape))
        layers = [nn.ConvTranspose2d(first, second, 3, padding=2)]
        for in_channels, out_channels in pairwise(_GENERATOR_WIDTHS[1:]):
            layers.append(_create_upsampling_layer(in_channels, out_channels))
        self.layers = nn.Sequential(
            *(
                part
                for layer in layers
                for part in (nn.LeakyReLU(_NEGATIVE_SLOPE, inplace=True), layer)
            )
        )
        with torch.no_grad():
            # All positions start with the same weights, because a panel warms as a whole.
            position_count = math.prod(self._seed_shape[:2])
            self.dense.weight.copy_(
                torch.randn(first, LATENT_SIZE).repeat(position_count, 1) / LATENT_SIZE**0.5
            )
            self.dense.bias.zero_()

    def generate_normalized(self, noise: Tensor) -> Tensor:
        """Return (N, 1, H, W) values in [-1, 1]."""
        height, width = self.centre.shape
        seed = self.dense(noise).unflatten(1, self._seed_shape).permute(0, 3, 1, 2)
        images: Tensor = self.layers(seed)
        return images[..., :height, :width].float().tanh()

    def forward(self, noise: Tensor) -> Tensor:
        return self.centre + self.swing * self.generate_normalized(noise)[:, 0]

    def create_example_inputs(self) -> list[dict[str, Tensor]]:
        return [{"noise": torch.randn(count, LATENT_SIZE)} for count in (3, 1, 16)]

    def get_output_scale(self) -> float:
        return float(self.swing.max())


class Discriminator(nn.Module):
    """Four spectrally normalised convolutions and one dense layer; higher means measured."""

    def __init__(self, height: int, width: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for in_channels, out_channels in pairwise(_DISCRIMINATOR_WIDTHS):
            # Padding by 2 rounds sizes up, so that no frame is too small.
            self.layers.append(
                spectral_norm(nn.Conv2d(in_channels, out_channels, 4, stride=2, padding=2))
            )
            self.layers.append(nn.LeakyReLU(_NEGATIVE_SLOPE, inplace=True))
            height, width = height // 2 + 1, width // 2 + 1
        feature_count = _DISCRIMINATOR_WIDTHS[-1] * height * width
        self.layers.extend([nn.Flatten(), nn.Dropout(dropout), nn.Linear(feature_count, 1)])

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.layers(images)
        return scores.float()


def _compute_seed_length(length: int) -> int:
    """Return the first feature map's length for an output of `length` pixels.

    Each layer crops the border that its kernel covers only in part, which would be too dark.
    """
    for _ in _GENERATOR_WIDTHS[2:]:
        length = math.ceil(length / 2) + 1
    return length + 2


def _create_upsampling_layer(in_channels: int, out_channels: int) -> nn.ConvTranspose2d:
    """Return a layer initialised to bilinear upsampling, which avoids checkerboard artefacts."""
    layer = nn.ConvTranspose2d(in_channels, out_channels, 4, stride=2, padding=2)
    taps = torch.tensor([0.25, 0.75, 0.75, 0.25])
    mixing = torch.randn(in_channels, out_channels, 1, 1) * (1.5 / in_channels) ** 0.5
    with torch.no_grad():
        layer.weight.copy_(mixing * torch.outer(taps, taps))
        layer.get_parameter("bias").zero_()
    return layer
