"""Structures, reclassification, air gaps and depth slices in the review and its files."""

import csv

import numpy as np
import pytest
import tifffile

from support.results import SQUARES, STRUCTURES, make_restored_result, make_result, read_review
from thermart import Result, ThermartError
from thermart.cli.formatting import format_summary
from thermart.imaging.colormaps import choose_map_scale, get_scale_name
from thermart.report.edit_operations import apply_edit_request, get_source_key
from thermart.report.formatting import format_headline
from thermart.report.revisions import issue_report
from thermart.storage.inspection_directory import InspectionDirectory


@pytest.fixture
def directory(tmp_path):
    make_restored_result().save(tmp_path)
    return tmp_path


def apply_operation(directory, name, operation_type, **parameters):
    review = read_review(directory)
    item = next(item for item in review.items if item.name == name)
    reference = {
        "outline": item.polygon.outline,
        "drawn": False,
        "detected_kind": item.detected_kind,
    }
    request = {
        "analysis": review.snapshot.version.analysis_token,
        "source_key": get_source_key(review.snapshot),
        "operation": {"type": operation_type, "finding": reference, **parameters},
    }
    apply_edit_request(directory, request)


def read_judgements(directory):
    return {item.name: (item.kind, item.decision) for item in read_review(directory).items}


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["finding"]: row for row in csv.DictReader(file)}


def test_structures_gaps_support_and_reach_are_reported(directory):
    html = (directory / "report.html").read_text()
    expected_texts = (
        *(">2 findings<", "<h2>Structures</h2>", "<td>Nail</td>", "0.05–0.18 mm", "1.5–4 mm deep"),
        *("panel, inferred from the recording", "An air gap of 0.1 mm", "<td>14 mm</td>"),
    )
    assert [text for text in expected_texts if text not in html] == []
    assert html.count("Cut by the edge of the view") == 1
    assert "tuned" not in html
    rows = read_rows(directory / "findings.csv")
    columns = ("gap_low_mm", "gap_high_mm", "touches_edge")
    assert [[row[column] for column in columns] for row in rows.values()] == [
        ["0.05", "0.18", "no"],
        ["0.05", "0.18", "yes"],
    ]
    assert list(read_rows(directory / "structures.csv")) == ["S1", "S2"]
    terminal = "\n".join(format_summary(Result.load(directory).summary))
    assert "air gap 0.05–0.18 mm, cut by the edge of the view" in terminal
    assert "1 fill, 1 nail" in terminal
    report = make_restored_result(settings={"support": "panel"}).save(directory)
    assert "panel, as given" in report.read_text()


def test_a_result_without_the_new_maps_replaces_their_files(directory):
    html = make_result().save(directory).read_text()
    assert "tuned" in html
    assert "Depth slices" not in html
    assert [*directory.glob("structures.*"), *directory.glob("slices.*")] == []
    assert InspectionDirectory(directory).find_altered_files() == []


def test_a_foreign_structures_table_is_not_replaced(tmp_path):
    make_result().save(tmp_path)
    (tmp_path / "structures.csv").write_text("foreign")
    with pytest.raises(ThermartError, match=r"structures\.csv"):
        make_restored_result().save(tmp_path)


def test_slices_and_their_maximum_have_one_fixed_scale():
    noise = np.random.default_rng(0).standard_normal((8, 8))
    scales = {
        choose_map_scale(get_scale_name(name, {"slices"}), noise * gain)
        for name in ("slices", "contrast")
        for gain in (1, 50)
    }
    assert scales == {("diverging", (-12, 12))}


def test_reclassification_reaches_the_tables_and_the_label_maps(directory):
    automatic = Result.load(directory).maps
    apply_operation(directory, "1", "set_kind", kind="knot")
    apply_operation(directory, "S1", "set_kind", kind="detachment")
    apply_operation(directory, "S2", "set_kind", kind="other")
    assert "Reclassified from fill" in issue_report(directory).read_text()
    expected_sources = {
        "findings": {"2": ("findings", 2), "S1": ("structures", 1)},
        "structures": {"S2": ("structures", 2), "1": ("findings", 1)},
    }
    for table, sources in expected_sources.items():
        rows = read_rows(directory / f"{table}.csv")
        assert list(rows) == list(sources)
        assert [row["label"] for row in rows.values()] == ["2", "3"]
        expected = sum(
            int(rows[name]["label"]) * (automatic[map_name] == label)
            for name, (map_name, label) in sources.items()
        )
        np.testing.assert_array_equal(tifffile.imread(directory / f"{table}.tif"), expected)
    assert [rows["1"][column] for column in ("kind", "gap_low_mm")] == ["knot", ""]


def test_the_headline_counts_detachments_only(directory):
    apply_operation(directory, "1", "set_kind", kind="fill")
    assert format_headline(read_review(directory)) == (
        "1 finding",
        "Not yet reviewed. Not counted: 1 reclassified.",
    )
    apply_operation(directory, "2", "set_kind", kind="fill")
    assert format_headline(read_review(directory))[0] == "No findings after review"
    for name in "12":
        apply_operation(directory, name, "set_kind", kind="detachment")
    assert read_review(directory).snapshot.edits.is_empty


def test_judgements_survive_an_analysis_that_classifies_differently(directory):
    apply_operation(directory, "1", "set_decision", decision="accepted")
    apply_operation(directory, "2", "set_decision", decision="rejected")
    apply_operation(directory, "S1", "set_kind", kind="knot")
    apply_operation(directory, "S2", "set_note", value="Hand-forged", previous="")
    before = read_judgements(directory)
    structures = [("fill", *square) for square in SQUARES]
    make_restored_result([STRUCTURES[0][1:]], structures).save(directory)
    assert read_judgements(directory) == {
        "S1": ("detachment", "accepted"),
        "S2": ("fill", "open"),
        "1": ("knot", "accepted"),
        "E1": ("nail", "open"),
    }
    make_restored_result().save(directory)
    assert read_judgements(directory) == before


def test_a_finding_and_a_structure_with_one_outline_are_judged_separately(tmp_path):
    make_restored_result(SQUARES[:1], [("fill", *SQUARES[0])]).save(tmp_path)
    apply_operation(tmp_path, "S1", "set_decision", decision="rejected")
    apply_operation(tmp_path, "1", "set_decision", decision="accepted")
    assert read_judgements(tmp_path) == {
        "S1": ("fill", "rejected"),
        "1": ("detachment", "accepted"),
    }
