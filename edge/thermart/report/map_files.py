"""A result's maps as PNG and TIFF files."""

import io
from itertools import batched
from typing import Any

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

from thermart.domain.arrays import UInt8Image
from thermart.domain.summary import Summary
from thermart.imaging.codecs import encode_png
from thermart.imaging.colormaps import (
    apply_colormap,
    choose_map_scale,
    get_lookup_table,
    get_scale_name,
)
from thermart.recordings.writers.tiff import build_imagej_options
from thermart.storage.result_data import Maps

_MIN_WIDTH_PX = 240
_MARGIN_PX = 6
_FOOTER_PX = 34
_MAX_COLUMN_COUNT = 4


def encode_map_png(name: str, maps: Maps, summary: Summary) -> bytes:
    """The (H, W) or (k, H, W) map `maps[name]`, with its name and colour scale."""
    scale_name = get_scale_name(name, maps)
    return encode_png(
        render_map(name, maps[name], simulated=summary.simulated, scale_name=scale_name)
    )


def encode_map_tiff(values: NDArray[Any], pitch_mm: float | None) -> bytes:
    """An (H, W) or (k, H, W) map as float32, with the scale that ImageJ reads."""
    output = io.BytesIO()
    options = build_imagej_options({"axes": "ZYX"[-values.ndim :]}, pitch_mm)
    tifffile.imwrite(output, np.asarray(values, np.float32), **options)
    return output.getvalue()


def render_map(
    name: str, values: NDArray[Any], *, simulated: bool = False, scale_name: str | None = None
) -> UInt8Image:
    """Render a map with its title and colour scale; a (k, H, W) map becomes a grid of tiles."""
    suffix = " (simulated)" if simulated else ""
    if values.ndim == 2:
        return _render_tile(scale_name or name, values, name + suffix)
    tiles = [
        _render_tile(scale_name or name, plane, f"{name} {index + 1}{suffix}")
        for index, plane in enumerate(values)
    ]
    column_count = min(_MAX_COLUMN_COUNT, len(tiles))
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % column_count)
    return np.vstack([np.hstack(row) for row in batched(tiles, column_count, strict=True)])


def _render_tile(name: str, plane: NDArray[Any], title: str) -> UInt8Image:
    palette, (low, high) = choose_map_scale(name, plane)
    zoom = min(8, -(-_MIN_WIDTH_PX // plane.shape[1]))
    image = apply_colormap(plane, palette, (low, high)).repeat(zoom, axis=0).repeat(zoom, axis=1)
    height, width = image.shape[0], max(image.shape[1], _MIN_WIDTH_PX)
    margin = _MARGIN_PX
    tile = np.full((height + 2 * margin + _FOOTER_PX, width + 2 * margin, 3), 255, np.uint8)
    tile[margin : margin + height, margin : margin + image.shape[1]] = image
    footer_top = height + margin
    gradient = get_lookup_table(palette)[np.arange(width) * 256 // width]
    tile[footer_top + 18 : footer_top + 25, margin:-margin] = gradient
    _draw_text(tile, title, margin, footer_top + 13)
    _draw_text(tile, f"{low:.3g}", margin, footer_top + 36)
    _draw_text(tile, f"{high:.3g}", margin + width, footer_top + 36, align_right=True)
    return tile


def _draw_text(image: UInt8Image, text: str, x: int, y: int, *, align_right: bool = False) -> None:
    font, size = cv2.FONT_HERSHEY_SIMPLEX, 0.38
    x -= align_right * cv2.getTextSize(text, font, size, 1)[0][0]
    cv2.putText(image, text, (x, y), font, size, (30, 30, 30), 1, cv2.LINE_AA)
