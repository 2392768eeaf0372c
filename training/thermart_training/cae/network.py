"""The paper's convolutional autoencoder."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from thermart_training.base_network import ExportableNetwork, pad_to_multiple


class PaperCae(ExportableNetwork):
    """Two pooling and two upsampling stages, with 16, 8, 8 and 16 channels.

    The layers' input is the frame minus its mean, with a range of `span` mapped to [0, 1].
    """

    kind = "cae"
    output_names = ("clean",)
    dynamic_axes: ClassVar = {"frame": {2: "height", 3: "width"}}

    def __init__(self, span: float = 1.0) -> None:
        super().__init__(span=span)
        self.span = span
        # ReLU and max pooling commute, and pooling first reduces ReLU's input to a quarter.
        self.layers = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(16, 8, 3, padding=1),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Conv2d(8, 8, 3, padding=1),
            nn.ReLU(),
            nn.Upsample(scale_factor=2),
            nn.Conv2d(8, 16, 3, padding=1),
            nn.ReLU(),
            nn.Upsample(scale_factor=2),
            nn.Conv2d(16, 1, 3, padding=1),
        )
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.get_parameter("bias"))

    def scale_frames(self, frames: Tensor) -> Tensor:
        detail = frames - frames.mean((2, 3), keepdim=True)
        return (detail / self.span + 0.5).clamp(0, 1)

    def reconstruct_images(self, images: Tensor) -> Tensor:
        height, width = images.shape[-2:]
        *layers, upsample, last = self.layers
        code = pad_to_multiple(images - 0.5, 4)
        for layer in layers:
            code = layer(code)
        logits: Tensor
        logits = _upsample_and_convolve(code, last) if self.training else last(upsample(code))
        return logits[..., :height, :width].float().sigmoid()

    def forward(self, frame: Tensor) -> Tensor:
        # The residual form passes values outside `span` through unclipped.
        image = self.scale_frames(frame)
        return frame + (self.reconstruct_images(image) - image) * self.span

    def create_example_inputs(self) -> list[dict[str, Tensor]]:
        shapes = [(37, 50), (240, 320), (16, 19)]
        return [{"frame": (torch.rand(1, 1, *shape) - 0.5) * self.span} for shape in shapes]

    def get_output_scale(self) -> float:
        return self.span


def _upsample_and_convolve(images: Tensor, layer: nn.Module) -> Tensor:
    """Fuse 2× upsampling and the 3 × 3 `layer` into a transposed convolution, which is faster."""
    taps = functional.pad(layer.get_parameter("weight").flip(2, 3), (1, 1, 1, 1))
    kernel = 4 * functional.avg_pool2d(taps, 2, stride=1).transpose(0, 1)
    return functional.conv_transpose2d(images, kernel, layer.get_parameter("bias"), 2, 1)
