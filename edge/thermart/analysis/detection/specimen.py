"""Finding the specimen in a view without a model, by the straight edges around the centre."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from thermart.analysis.image_ops import blur_image, resize_image
from thermart.domain.arrays import Float32Array, Float64Array, Mask

_WORKING_SIDE_PX = 80
_ANGLES = np.radians(np.arange(0, 180, 2.5))
_NEAR_PX, _FAR_PX = 3, 8
# An edge's step, as a multiple of the view's median step, and the part of a line that must have it.
_MIN_STEP_RATIO = 3.0
_MIN_EDGE_COVERAGE = 0.55
_MIN_EDGE_LENGTH_PX = 30
_MAX_EDGE_COUNT = 6
_MAX_LINE_COUNT = 200
_MIN_CENTER_DISTANCE_PX = 8
_MARGIN_PX = 2
_MAX_RESPONSE_RATIO = 0.5
# Over the specimen's upper quartile of steps: in a picture, one more edge is no border.
_MIN_EDGE_PROMINENCE = 2.0


@dataclass(frozen=True)
class _Edge:
    distances_px: NDArray[np.intp]  # (h, w), positive on the far side from the centre
    direction: float  # of the far side, in radians
    steps: Float32Array  # (k,), the median across the edge in each image


def find_background(images: Float32Array, response: Float32Array | None) -> Mask:
    """Return the (H, W) mask of what lies beyond the straight edges of the central specimen.

    Parameters
    ----------
    images : (k, H, W)
        Images of one recording, in any of which an edge may show.
    response : (H, W) or None
        How strongly each pixel follows the heating, if the frames have a fixed scale. The
        background must then respond much less than the specimen.
    """
    full_shape = images.shape[1:]
    shape = tuple(round(size * min(_WORKING_SIDE_PX / min(full_shape), 1)) for size in full_shape)
    small = np.stack([blur_image(resize_image(image, shape), 0.8) for image in images])
    small_response = None if response is None else resize_image(response, shape)
    axis_steps = np.abs(_compute_steps(small, np.array([0, np.pi / 2]), _NEAR_PX))
    scales = np.median(axis_steps, (0, 2, 3))[:, None, None] + np.float32(1e-20)
    near, far = (_compute_steps(small / scales, _ANGLES, px) for px in (_NEAR_PX, _FAR_PX))
    # A scratch or a joint has no step at the far offset, and a slope has a proportional one.
    signs, above_slope = np.sign(near), 2 * (near - far * np.float32(_NEAR_PX / _FAR_PX))
    steps = signs * np.maximum(np.minimum(signs * far, signs * above_slope), 0)

    edges: list[_Edge] = []
    specimen = np.ones(shape, bool)
    while len(edges) < _MAX_EDGE_COUNT and (
        edge := _find_edge(steps, specimen, small_response, edges)
    ):
        edges.append(edge)
        specimen &= edge.distances_px < -_MARGIN_PX
    if edges:
        typical_steps = np.quantile((axis_steps / scales)[..., specimen], 0.75, axis=(0, 2))
        edges = [e for e in edges if (e.steps > _MIN_EDGE_PROMINENCE * typical_steps).any()]
    background = np.zeros(shape, np.float32)
    for edge in edges:
        background[edge.distances_px >= -_MARGIN_PX] = 1
    return resize_image(background, full_shape) > 0.5


def _compute_steps(images: Float32Array, angles: Float64Array, offset_px: float) -> Float32Array:
    """Return (angles, k, h, w) differences of `images` at ± `offset_px` along each direction."""
    channels = np.ascontiguousarray(images.transpose(1, 2, 0))

    def sample_images(angle: float, distance_px: float) -> Float32Array:
        shift = -distance_px * np.array([np.cos(angle), np.sin(angle)])
        shifted = cv2.warpAffine(
            channels,
            np.column_stack([np.eye(2), shift]),
            (images.shape[2], images.shape[1]),
            borderMode=cv2.BORDER_REPLICATE,
        )
        return np.asarray(np.atleast_3d(shifted), np.float32).transpose(2, 0, 1)

    return np.stack([sample_images(a, offset_px) - sample_images(a, -offset_px) for a in angles])


def _find_edge(
    steps: Float32Array, specimen: Mask, response: Float32Array | None, known_edges: list[_Edge]
) -> _Edge | None:
    """Return the best edge that crosses `specimen`, by a Hough transform of `steps`, or None."""
    rows, columns = np.indices(specimen.shape) - np.reshape(specimen.shape, (2, 1, 1)) / 2
    angles = _ANGLES[:, None, None]
    offsets = np.rint(rows * np.sin(angles) + columns * np.cos(angles)).astype(np.intp)
    radius = int(np.abs(offsets).max())
    line_count = 2 * radius + 1
    lines = offsets + radius + line_count * np.arange(len(offsets))[:, None, None]
    bin_count = len(offsets) * line_count
    lengths = np.bincount(lines[:, specimen].ravel(), minlength=bin_count)
    min_counts = np.maximum(_MIN_EDGE_COVERAGE * lengths, _MIN_EDGE_LENGTH_PX)
    scores = np.zeros(bin_count)
    for image_steps in steps.transpose(1, 0, 2, 3):
        for signed in image_steps, -image_steps:
            is_edge = specimen & (signed > _MIN_STEP_RATIO)
            is_covered = np.bincount(lines[is_edge], minlength=bin_count) >= min_counts
            strengths = np.bincount(lines[is_edge], np.log(signed[is_edge]), bin_count)
            scores = np.maximum(scores, is_covered * strengths)
    for line in np.argsort(-scores)[: min(np.count_nonzero(scores), _MAX_LINE_COUNT)]:
        angle_index, offset = line // line_count, line % line_count - radius
        distances_px = (offsets[angle_index] - offset) * np.sign(offset)
        direction = _ANGLES[angle_index] + np.pi * (offset < 0)
        if abs(offset) < _MIN_CENTER_DISTANCE_PX:
            continue
        if response is None:
            # A specimen has one edge on each side; a second is a row of defects.
            is_border = all(np.cos(direction - edge.direction) < 0.5 for edge in known_edges)
        else:
            outer, inner = (response[specimen & (np.abs(distances_px - d) <= 2)] for d in (4, -4))
            is_border = bool(
                outer.size
                and inner.size
                and np.median(outer) < _MAX_RESPONSE_RATIO * np.median(inner)
            )
        if is_border:
            across = np.abs(steps[angle_index][:, specimen & (distances_px == 0)])
            return _Edge(distances_px, direction, np.median(across, axis=1))
    return None
