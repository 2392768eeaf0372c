"""Tracing, measuring, matching and rasterizing of polygons."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from thermart.analysis.image_ops import find_bounding_boxes
from thermart.domain.arrays import Labels, Mask
from thermart.domain.polygon import MAX_HOLE_COUNT, MAX_VERTEX_COUNT, Outline, Polygon
from thermart.domain.summary import Finding, StructureInfo
from thermart.errors import ThermartError

# Functions import shapely on first use: an analysis without edits does not need it.
if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

# On an oversampled mask, a contour follows the edges of the pixels instead of their centres.
_OVERSAMPLING = 4
# A polygon with a smaller mean width is a line whose coordinates were rounded.
_MIN_MEAN_WIDTH = 1e-4


def attach_polygons[T: (Finding, StructureInfo)](
    items: Iterable[T], labels: Labels
) -> tuple[T, ...]:
    """`items`, each with the polygon of its id in `labels`, the map of the whole view."""
    polygons = trace_polygons(labels)
    return tuple(replace(item, polygon=polygons.get(item.id)) for item in items)


def trace_polygons(labels: Labels) -> dict[int, Polygon]:
    """The polygon of each nonzero label, with its `MAX_HOLE_COUNT` largest holes."""
    boxes = find_bounding_boxes(labels)
    return {label: _trace_polygon(labels, label, box) for label, box in boxes.items()}


def transpose_polygon(polygon: Polygon) -> Polygon:
    """`polygon` with x and y exchanged."""
    rings = [tuple((y, x) for x, y in ring) for ring in (polygon.outline, *polygon.holes)]
    return Polygon(rings[0], tuple(rings[1:]))


def measure_polygon(polygon: Polygon) -> tuple[float, float, float]:
    """The centroid (x, y) and the area, as fractions of the view.

    Every loop of a self-intersecting outline counts once. A degenerate polygon has area 0.
    """
    geometry = _make_geometry(polygon)
    if geometry.is_empty:
        x, y = np.mean(polygon.outline, axis=0).tolist()
        return x, y, 0.0
    return geometry.centroid.x, geometry.centroid.y, geometry.area


def validate_polygon(polygon: Polygon) -> None:
    """Raise a `ThermartError` if `polygon` has no area."""
    if _make_geometry(polygon).is_empty:
        raise ThermartError("this outline encloses no area; draw it around the place")


def match_polygons(
    first: Mapping[int, Polygon], second: Mapping[int, Polygon], *, min_overlap: float
) -> dict[int, int]:
    """Map keys of `first` to keys of `second` one to one, by descending intersection over union.

    A polygon inside the hole of another does not match it. Polygons that do intersect are compared
    with their holes filled, since earlier releases stored only the outline of a ring.
    """
    if not first or not second:
        return {}
    import shapely

    keys, other_keys = list(first), list(second)
    geometries, others = ([*map(_make_geometry, group.values())] for group in (first, second))
    rows, columns = shapely.STRtree(others).query(geometries, predicate="intersects")
    filled, other_filled = (
        np.array([_fill_outline(polygon.outline) for polygon in group.values()])[indices]
        for group, indices in ((first, rows), (second, columns))
    )
    shared_areas = shapely.area(shapely.intersection(filled, other_filled))
    overlaps = shared_areas / (shapely.area(filled) + shapely.area(other_filled) - shared_areas)
    matches: dict[int, int] = {}
    for index in np.argsort(-overlaps, kind="stable"):
        key, other_key = keys[rows[index]], other_keys[columns[index]]
        if overlaps[index] >= min_overlap and other_key not in matches.values():
            matches.setdefault(key, other_key)
    return matches


def rasterize_polygon(polygon: Polygon, shape: Sequence[int]) -> Mask:
    """The pixels whose centres lie in `polygon`; if there are none, the pixel at its centroid."""
    import shapely

    height, width = shape
    mask = np.zeros((height, width), bool)
    geometry = _make_geometry(polygon)
    if geometry.is_empty:
        return mask
    left, top, right, bottom = (np.array(geometry.bounds) * [width, height, width, height]).tolist()
    box = np.s_[int(top) : min(int(bottom) + 1, height), int(left) : min(int(right) + 1, width)]
    rows, columns = np.mgrid[box]
    mask[box] = shapely.intersects_xy(geometry, (columns + 0.5) / width, (rows + 0.5) / height)
    if not mask.any():
        mask[int(geometry.centroid.y * height), int(geometry.centroid.x * width)] = True
    return mask


def _trace_polygon(labels: Labels, label: int, box: tuple[slice, slice]) -> Polygon:
    def simplify_contour(contour: NDArray[Any], min_side: int) -> Outline:
        tolerance = min(0.5 * _OVERSAMPLING, min_side / 16)
        simplified = cv2.approxPolyDP(contour, tolerance, closed=True)
        vertices = (simplified if len(simplified) >= 3 else contour)[:, 0]
        vertices = vertices[:: -(-len(vertices) // MAX_VERTEX_COUNT)]
        pixels = (vertices + 0.5) / _OVERSAMPLING + (box[1].start - 1, box[0].start - 1)
        return tuple(map(tuple, (pixels / labels.shape[::-1]).clip(0, 1).round(5).tolist()))

    padded = np.pad(labels[box] == label, 1).astype(np.float32)
    mask = (cv2.resize(padded, None, fx=_OVERSAMPLING, fy=_OVERSAMPLING) > 0.35).astype(np.uint8)
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    has_parent = hierarchy[0, :, 3] >= 0
    outers = list(compress(contours, ~has_parent))
    holes = list(compress(contours, has_parent))
    holes = sorted(holes, key=cv2.contourArea, reverse=True)[:MAX_HOLE_COUNT]
    outer = outers[0] if len(outers) == 1 else cv2.convexHull(np.vstack(outers))
    return Polygon(
        simplify_contour(outer, min(mask.shape)),
        tuple(simplify_contour(hole, min(cv2.boundingRect(hole)[2:])) for hole in holes),
    )


def _make_geometry(polygon: Polygon) -> BaseGeometry:
    geometry = _fill_outline(polygon.outline)
    for hole in polygon.holes:
        geometry = geometry.difference(_fill_outline(hole))
    return geometry


def _fill_outline(outline: Outline) -> BaseGeometry:
    """The valid polygon or multipolygon that `outline` encloses; empty if it is degenerate."""
    import shapely

    ring = shapely.Polygon([*outline, outline[0]])
    valid = shapely.make_valid(ring, method="structure", keep_collapsed=False)
    return valid if 2 * valid.area > _MIN_MEAN_WIDTH * valid.length else shapely.Polygon()
