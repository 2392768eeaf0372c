"""A finding's polygon keeps its holes in the result, the edits and the report."""

import json
import re

import msgspec
import numpy as np
import pytest
import tifffile

from support.results import (
    make_result,
    make_square_outline,
    read_notes,
    read_review,
    update_edits,
)
from thermart import Result, ThermartError
from thermart.domain.polygon import MAX_HOLE_COUNT, Polygon
from thermart.imaging.polygons import rasterize_polygon, trace_polygons
from thermart.report.edit_operations import apply_edit_request, get_source_key

SQUARE, HOLE = (10, 10, 30), (12, 12, 26)


def make_ring_result():
    return make_result([SQUARE], holes=[HOLE])


def apply_operation(directory, **operation):
    snapshot = read_review(directory).snapshot
    request = {"analysis": snapshot.version.analysis_token, "source_key": get_source_key(snapshot)}
    apply_edit_request(directory, request | {"operation": operation})


def annotate_first_finding(directory, **reference):
    reference |= {"outline": read_review(directory).findings[0].polygon.outline, "drawn": False}
    apply_operation(directory, type="set_note", finding=reference, value="Ring", previous="")


@pytest.mark.parametrize("hole_side", [1, 2, 5, 26])
def test_traced_polygon_covers_the_labelled_pixels(hole_side):
    labels = make_result([SQUARE], holes=[(12, 12, hole_side)]).maps["findings"]
    (polygon,) = trace_polygons(labels).values()
    assert len(polygon.holes) == 1
    differences = rasterize_polygon(polygon, labels.shape) != (labels == 1)
    assert not differences[11:39, 11:39].any()


def test_polygon_with_too_many_holes_keeps_the_largest_and_is_decodable():
    labels = np.ones((60, 80), np.int32)
    labels[2:40:3, 2:78:3] = labels[45:55, 30:40] = 0
    polygon = msgspec.json.decode(msgspec.json.encode(trace_polygons(labels)[1]), type=Polygon)
    assert len(polygon.holes) == MAX_HOLE_COUNT
    assert not rasterize_polygon(polygon, labels.shape)[50, 35]


def test_ring_is_stored_and_reported_with_its_hole(tmp_path):
    report = make_ring_result().save(tmp_path).read_text()
    (finding,) = json.loads((tmp_path / "result.json").read_text())["findings"]
    rings = [finding["polygon"]["outline"], *finding["polygon"]["holes"]]
    drawn_rings = [
        [[float(value) for value in point.split(",")] for point in points.split()]
        for points in re.findall(r'<polygon class="open" points="([^"]*)"', report)
    ]
    assert (len(rings), drawn_rings) == (2, rings)


def test_result_without_polygons_gets_them_from_its_map(tmp_path):
    result = make_ring_result()
    result.save(tmp_path)
    summary = json.loads((tmp_path / "result.json").read_text())
    del summary["findings"][0]["polygon"]
    (tmp_path / "result.json").write_text(json.dumps(summary))
    (tmp_path / "SHA256SUMS").unlink()
    assert Result.load(tmp_path).findings == result.findings


def test_annotation_without_holes_matches_its_ring(tmp_path):
    make_ring_result().save(tmp_path)
    update_edits(tmp_path, marks=[{"outline": make_square_outline(*SQUARE), "note": "Ring"}])
    assert read_notes(tmp_path) == {"1": "Ring"}


def test_annotation_of_a_ring_keeps_its_hole_and_skips_a_finding_inside_it(tmp_path):
    make_ring_result().save(tmp_path)
    annotate_first_finding(tmp_path)
    make_result([(14, 14, 22)]).save(tmp_path)
    assert read_notes(tmp_path) == {"E1": "Ring"}
    ring = read_review(tmp_path).findings[1].finding
    assert ring.area_px == pytest.approx(30**2 - 26**2, rel=0.2)
    labels = tifffile.imread(tmp_path / "findings.tif")
    assert labels[25, [11, 13, 25]].tolist() == [ring.id, 0, 1]


def test_edit_request_with_an_unknown_field_is_refused(tmp_path):
    make_ring_result().save(tmp_path)
    with pytest.raises(ThermartError, match="unknown field colour"):
        annotate_first_finding(tmp_path, colour="red")
    assert not (tmp_path / "edits.json").exists()
