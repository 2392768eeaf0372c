"""A recurrent residual autoencoder whose output is a re-weighting of the measured frames."""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from thermart_training.base_network import ExportableNetwork, pad_to_multiple

_MEMORY_FRAMES = (2, 6, 18, 54)
_BAND_COUNT = 3
_SOURCE_COUNT = len(_MEMORY_FRAMES) + 2
_STRIDE = 2 ** (_BAND_COUNT + 1)
_EPSILON = 1e-12


class Denoiser(ExportableNetwork):
    """Denoises each frame using the preceding frames.

    The encoder downsamples the frame by 2 and subtracts it from four exponential moving averages.
    A small dense network maps the heating stage and the detail's amplitude to the weight of each
    source at each decoder level. That filter is spatially invariant. Where the residual exceeds
    the noise level, a gate passes the measured value through.

    All values are relative to the frame's mean and noise, so any unit and range is valid.
    """

    kind = "cae"
    output_names = ("clean", "next_memory", "next_started")
    dynamic_axes: ClassVar = {
        "frame": {2: "height", 3: "width"},
        "memory": {2: "memory_height", 3: "memory_width"},
    }
    rates: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rates", 1 / (1 + torch.tensor(_MEMORY_FRAMES).view(1, -1, 1, 1)))
        last = nn.Linear(32, _BAND_COUNT * _SOURCE_COUNT)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.controller = nn.Sequential(nn.Linear(2 * len(_MEMORY_FRAMES) + 1, 32), nn.Tanh(), last)
        self.mixing = nn.Parameter(torch.zeros(_BAND_COUNT, _SOURCE_COUNT))
        self.gate = nn.Parameter(torch.tensor([1.4, 1.5]))

    def forward(self, frame: Tensor, memory: Tensor, started: Tensor) -> tuple[Tensor, ...]:
        """Denoise a (1, 1, H, W) `frame`. Initially `memory` (1 × 1 pixels) and `started` are 0."""
        height, width = frame.shape[-2:]
        padded = pad_to_multiple(frame, _STRIDE)
        code = _downsample_images(padded)
        past = (memory - code) * ((1 - self.rates) * started)
        clean = self._decode_frames(padded, code, past, _estimate_noise_std(frame))
        return clean[..., :height, :width], code + past, torch.ones_like(started)

    def denoise_sequence(self, frames: Tensor) -> Tensor:
        """As `forward` on each of (T, 1, H, W) `frames`, where H and W are multiples of 16."""
        with torch.no_grad():
            codes = _downsample_images(frames)
            past = codes.new_zeros(len(codes), len(_MEMORY_FRAMES), *codes.shape[2:])
            for index, step in enumerate(codes.diff(dim=0)):
                torch.mul(past[index] - step, 1 - self.rates[0], out=past[index + 1])
        return self._decode_frames(frames, codes, past, _estimate_noise_std(frames))

    def _decode_frames(self, frame: Tensor, code: Tensor, past: Tensor, noise: Tensor) -> Tensor:
        # Estimate row and column noise as each line's mean change from the shortest average.
        lines = past[:, :1].mean(2, keepdim=True) + past[:, :1].mean(3, keepdim=True)
        sources = torch.cat([code, past, lines], 1)
        levels = sources.mean(3, keepdim=True).mean(2, keepdim=True)
        sources = sources - levels
        weights = self.controller(
            _compute_controller_inputs(sources[:, :-1], levels[:, 1:-1], noise)
        )
        weights = self.mixing + 0.3 * weights.view(-1, _BAND_COUNT, _SOURCE_COUNT)
        # Each band is the difference of two levels, so each level takes a difference of weights.
        steps = functional.pad(weights, (0, 0, 0, 1)) - functional.pad(weights, (0, 0, 1, 0))
        mixed = (steps @ sources.flatten(2)).view(-1, _BAND_COUNT + 1, *code.shape[2:])
        smooth = _upsample_images(code + _collapse_pyramid(mixed))
        residual = frame - smooth
        return smooth + self._compute_gate(residual / noise) * residual

    def _compute_gate(self, residual: Tensor) -> Tensor:
        """Return 0 where `residual`, in units of the noise, is noise, and 1 where it is signal."""
        threshold, coherence = self.gate.exp()
        energy = (
            _downsample_images(residual * residual)
            + coherence * _downsample_images(residual).square()
        )
        odds = (energy / threshold).clamp(max=1e3)
        odds = odds * odds * odds
        return _upsample_images(odds / (1 + odds))

    def create_example_inputs(self) -> list[dict[str, Tensor]]:
        examples = []
        for height, width, started in ((37, 50, 1), (240, 320, 1), (240, 320, 0), (5, 9, 0)):
            scene = torch.randn(1, 1, height, width).cumsum(2).cumsum(3) / (height * width) ** 0.5
            memory = _downsample_images(pad_to_multiple(scene, _STRIDE)) * (1 - self.rates)
            examples.append(
                {
                    "frame": scene + 0.05 * torch.randn_like(scene),
                    "memory": memory if started else torch.zeros_like(self.rates),
                    "started": torch.full((1,), float(started)),
                }
            )
        # A constant frame has zero noise, so its output is finite only through `_EPSILON`.
        examples.append(examples[-1] | {"frame": torch.zeros(1, 1, 5, 9)})
        return examples


def _compute_controller_inputs(sources: Tensor, warming: Tensor, noise: Tensor) -> Tensor:
    """Return the normalised recent temperature changes and each source's detail-to-noise ratio."""
    noise = noise.flatten(1)
    warming = warming.flatten(1) * warming.new_tensor([6, 3, 1.5, 1])
    stage = warming / (warming.square().sum(1, keepdim=True).sqrt() + 3 * noise)
    slopes = (sources[:, :, 2::2] - sources[:, :, :-2:2]).abs().flatten(2).mean(2)
    return torch.cat([2 * stage, 3 * slopes / (slopes + noise) - 1], 1)


def _estimate_noise_std(frames: Tensor) -> Tensor:
    """Estimate the pixel noise from the diagonal Haar coefficients, which hold little signal."""
    rows = pad_to_multiple(frames, 2)
    rows = rows[:, :, 0::2] - rows[:, :, 1::2]
    checkerboard = (rows[..., 0::2] - rows[..., 1::2]).abs()
    return checkerboard.mean((2, 3), keepdim=True) * math.sqrt(math.pi / 8) + _EPSILON


def _collapse_pyramid(images: Tensor) -> Tensor:
    """Sum the channels after downsampling and upsampling channel i by i pyramid levels."""
    if int(images.shape[1]) == 1:
        return images
    return images[:, :1] + _upsample_images(_collapse_pyramid(_downsample_images(images[:, 1:])))


def _downsample_images(images: Tensor) -> Tensor:
    channel_count = int(images.shape[1])
    taps = images.new_tensor([1, 3, 3, 1]) / 8
    kernel = (taps[:, None] * taps).repeat(channel_count, 1, 1, 1)
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    return functional.conv2d(padded, kernel, stride=2, groups=channel_count)


def _upsample_images(images: Tensor) -> Tensor:
    upsampled: Tensor = functional.interpolate(images, scale_factor=2, mode="bilinear")
    return upsampled
