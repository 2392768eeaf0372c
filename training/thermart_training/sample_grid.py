"""A grid of sample images, for visual inspection of a training run."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image

from thermart.domain.arrays import Float32Array
from thermart.utils.files import write_atomically

SAMPLE_GRID_NAME = "samples.png"
COLUMN_COUNT = 6


def write_sample_grid(rows: list[Float32Array], path: Path) -> None:
    """Tile rows of (n, H, W) images; each row has one colour scale."""
    strips = []
    for row in rows:
        low, high = np.percentile(row, [0.5, 99.5])
        colors = colormaps["inferno"]((row - low) / (high - low or 1.0), bytes=True)[..., :3]
        padded = np.pad(colors, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=255)
        strips.append(np.concatenate(list(padded), axis=1))
    with write_atomically(path) as temporary_path:
        Image.fromarray(np.concatenate(strips)).save(temporary_path, compress_level=1)


def select_sample_frames(frames: Float32Array) -> Float32Array:
    """Return `COLUMN_COUNT` evenly spaced frames, including the first and the last."""
    return np.asarray(frames[np.linspace(0, len(frames) - 1, COLUMN_COUNT).round().astype(int)])
