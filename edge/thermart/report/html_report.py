"""Rendering of the report as one self-contained HTML file."""

from functools import cache
from typing import Any, NamedTuple

import jinja2
from numpy.typing import NDArray

from thermart.imaging import overlays
from thermart.imaging.codecs import encode_jpeg_data_uri, encode_png_data_uri
from thermart.imaging.colormaps import (
    apply_colormap,
    choose_map_scale,
    format_css_gradient,
    get_scale_name,
)
from thermart.imaging.photographs import limit_size
from thermart.report import formatting
from thermart.report.conditions import describe_conditions
from thermart.report.review import Review

_MAX_MAP_SIDE_PX = 800
_MAX_SLICE_SIDE_PX = 320


class ReportRevision(NamedTuple):
    """`fingerprint` is a hash of all inputs of the report."""

    number: int
    issued_utc: str
    fingerprint: str


def render_report(review: Review, hashes: dict[str, str], revision: ReportRevision) -> str:
    """`hashes` holds the SHA-256 of each result file, by name."""
    summary, pitch_mm, maps = review.summary, review.details.pitch_mm, review.snapshot.result.maps
    defect_overlay = limit_size(overlays.render_defect_overlay(maps["defects"]), _MAX_MAP_SIDE_PX)
    rows, structure_rows = (
        [(reviewed, formatting.format_finding(reviewed, pitch_mm)) for reviewed in items]
        for items in (review.findings, review.structures)
    )
    slices = zip(formatting.format_slice_labels(review), maps.get("slices", ()), strict=True)
    return load_template().render(
        revision=revision,
        summary=summary,
        details=review.details,
        recorded=review.recorded_details,
        rows=rows,
        structure_rows=structure_rows,
        headline=formatting.format_headline(review),
        support=formatting.describe_support(summary),
        reach_table=formatting.format_reach_table(summary.reach),
        contrast_caption=formatting.describe_contrast(review),
        coverage=formatting.describe_coverage(summary),
        scale_bar=formatting.compute_scale_bar(summary.input.width, pitch_mm),
        conditions=describe_conditions(summary.inspection),
        incomplete_run=formatting.describe_incomplete_run(summary),
        hashes=hashes,
        has_photo=review.has_photo,
        background_uri=encode_jpeg_data_uri(review.render_background()),
        defect_overlay_uri=encode_png_data_uri(defect_overlay),
        hatching_uri=encode_png_data_uri(overlays.render_hatching(maps["visible"].astype(bool))),
        maps={
            name: _render_map(get_scale_name(name, maps), maps[name])
            for name in ("defects", "contrast")
        },
        slices=[
            (label, _render_map("slices", plane, _MAX_SLICE_SIDE_PX)) for label, plane in slices
        ],
    )


@cache
def load_template() -> jinja2.Template:
    """Compile the report's template and all that it includes."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("thermart.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_date=formatting.format_date, format_number=formatting.format_number
    )
    for name in environment.list_templates():
        environment.get_template(name)
    return environment.get_template("report.html")


def _render_map(
    name: str, values: NDArray[Any], max_side_px: int = _MAX_MAP_SIDE_PX
) -> dict[str, Any]:
    palette, value_range = choose_map_scale(name, values)
    image = limit_size(apply_colormap(values, palette, value_range), max_side_px)
    return {
        "uri": encode_png_data_uri(image),
        "gradient": format_css_gradient(palette),
        "value_range": value_range,
    }
