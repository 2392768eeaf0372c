import csv
import html
import re
import shutil
import subprocess

import msgspec
import numpy as np
import pytest
import tifffile

from support.command import run_expecting_error, run_thermart
from support.results import SPECIAL_CHARACTER_NAMES, make_result, make_square_outline, update_edits
from thermart import ThermartError
from thermart.analysis.detection.limits import describe_detector_limits
from thermart.domain.inspection import Setup
from thermart.imaging.overlays import render_hatching
from thermart.report.exporting import export_result
from thermart.report.formatting import compute_scale_bar
from thermart.report.revisions import issue_report
from thermart.storage.inspection_directory import ConflictError, InspectionDirectory


def read_report_text(directory):
    page = re.sub(r"<style>.*</style>", "", (directory / "report.html").read_text(), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def add_note(directory, note):
    annotation = {"outline": make_square_outline(10, 10, 10), "decision": "accepted", "note": note}
    update_edits(directory, marks=[annotation])


def test_report_contains_all_required_fields(tmp_path):
    make_result().save(tmp_path)
    text = read_report_text(tmp_path)
    for expected in (
        *("Saint Lucy", "M 17", "Operator A", "4 May 2026, 09:30 UTC", "SIMULATED"),
        *("gentle", "a rise of 5 K, 30 °C", "Virtual panel", "62 s", "3.0 K", "23.4 °C"),
        *("1 30 mm 30 mm 400 mm² 0.4–1.1 mm – 90% Not reviewed", "20 mm", "from 8 mm wide"),
        *("10% of the view could not be judged", "Uneven light. Move it.", "had risen by 3 K"),
        *("The method and its limits", "ab" * 32, "cd" * 32, "Signature"),
    ):
        assert expected in text


def test_the_report_is_one_file_without_scripts(tmp_path):
    page = make_result().save(tmp_path).read_text()
    assert set(re.findall(r'(?:src|href)="(\w*)', page)) == {"data"}
    assert "<script" not in page
    assert "url(" not in page


def test_a_real_inspection_is_not_called_simulated(tmp_path):
    make_result(simulated=False).save(tmp_path)
    assert "SIMULATED" not in read_report_text(tmp_path)


def test_could_not_see_is_never_reported_as_nothing_found(tmp_path):
    make_result([], visible_fraction=0.0, verdict="Could not see. Too little heat.").save(tmp_path)
    assert "Could not see Too little heat." in read_report_text(tmp_path)
    assert "100% of the view could not be judged" in read_report_text(tmp_path)
    assert "nothing found" not in read_report_text(tmp_path).lower()


def test_a_camera_without_temperatures_is_declared(tmp_path):
    source = msgspec.structs.replace(make_result().summary.input, unit="counts")
    make_result(input=source).save(tmp_path)
    assert "temperature not monitored" in read_report_text(tmp_path)


@pytest.mark.parametrize("name", SPECIAL_CHARACTER_NAMES)
def test_names_stay_text_in_the_report_and_the_table(tmp_path, name):
    make_result(setup=Setup(object=name, inventory=name, operator=name)).save(tmp_path)
    add_note(tmp_path, name)
    assert "<script" not in issue_report(tmp_path).read_text()
    assert f"Inventory number {name} Operator {name}" in read_report_text(tmp_path)
    with (tmp_path / "findings.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    cell = "'=1+1" if name == "=1+1" else name
    assert [row[key] for key in ("object", "inventory", "operator", "note")] == [cell] * 4
    assert float(row["area_mm2"]) == 400


def test_an_issued_report_is_never_overwritten(tmp_path):
    first_report = make_result().save(tmp_path).read_bytes()
    first = issue_report(tmp_path)
    add_note(tmp_path, "Hollow when tapped")
    second = issue_report(tmp_path)
    assert "Hollow when tapped" in second.read_text()
    make_result([(5, 5, 5)]).save(tmp_path)
    third = issue_report(tmp_path)
    assert [path.name for path in (first, second, third)] == [f"report-{n}.html" for n in (1, 2, 3)]
    assert first.read_bytes() == first_report
    assert (tmp_path / "report.html").read_bytes() == third.read_bytes()


def test_a_report_without_an_archived_copy_is_archived(tmp_path):
    first_report = make_result().save(tmp_path).read_bytes()
    shutil.rmtree(tmp_path / "reports")
    add_note(tmp_path, "Later")
    assert issue_report(tmp_path).name == "report-2.html"
    assert (tmp_path / "reports" / "report-1.html").read_bytes() == first_report


def test_checksums_cover_the_result_files_and_no_others(tmp_path):
    (tmp_path / "unrelated.png").write_text("not ours")
    make_result().save(tmp_path)
    add_note(tmp_path, "Seen")
    issue_report(tmp_path)
    checked = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=tmp_path, text=True)
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert files - set(re.findall(r"(.*): OK", checked)) == {"SHA256SUMS", "unrelated.png"}


def test_an_edit_does_not_approve_a_corrupt_file(tmp_path):
    make_result().save(tmp_path)
    (tmp_path / "pct.png").write_text("corrupt")
    (tmp_path / "defects.png").unlink()
    add_note(tmp_path, "Seen")
    issue_report(tmp_path)
    assert InspectionDirectory(tmp_path).find_altered_files() == ["defects.png", "pct.png"]
    assert "pct.png" in run_expecting_error("report", tmp_path, "--check")


def test_the_command_issues_a_report_or_names_the_error(tmp_path):
    assert "no result.json" in run_expecting_error("report", tmp_path)
    make_result().save(tmp_path)
    add_note(tmp_path, "Seen")
    assert run_thermart("report", tmp_path).stdout.strip().endswith("report-2.html")
    (tmp_path / "maps.npz").write_bytes((tmp_path / "maps.npz").read_bytes()[:5000])
    assert "corrupt" in run_expecting_error("report", tmp_path)


def test_a_flipped_bit_in_the_maps_is_refused_by_name_or_has_no_effect(tmp_path):
    make_result().save(tmp_path)
    original = (tmp_path / "maps.npz").read_bytes()
    (tmp_path / "SHA256SUMS").unlink()
    for offset in (*range(200), *range(-150, 0)):
        corrupt = bytearray(original)
        corrupt[offset] ^= 0x40
        (tmp_path / "maps.npz").write_bytes(corrupt)
        assert "result.json" in InspectionDirectory(tmp_path).list_files()
        try:
            InspectionDirectory(tmp_path).read_result()
        except ThermartError as error:
            assert "maps.npz" in str(error)


def test_a_corrupt_photograph_is_named(tmp_path):
    make_result().save(tmp_path)
    (tmp_path / "photo.jpg").write_bytes((tmp_path / "photo.jpg").read_bytes()[:700])
    with pytest.raises(ThermartError, match=r"photo\.jpg is corrupt"):
        issue_report(tmp_path)


def test_hatching_covers_exactly_the_invisible_pixels():
    visible = np.ones((30, 45), bool)
    visible[10:20, :15] = False
    hatched = render_hatching(visible)[..., 3] > 0
    assert np.array_equal(hatched, (~visible).repeat(20, 0).repeat(20, 1))


@pytest.mark.parametrize(
    ("pitch_mm", "label", "fraction"),
    [(1.0, "50 mm", 50 / 320), (0.01, "0.5 mm", 0.5 / 3.2), (None, "50 camera pixels", 50 / 320)],
)
def test_the_scale_bar_has_the_labelled_length(pitch_mm, label, fraction):
    assert compute_scale_bar(320, pitch_mm) == (label, pytest.approx(fraction))


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["finding"]: row for row in csv.DictReader(file)}


def test_findings_images_and_headline_follow_the_review(tmp_path):
    directory, result = tmp_path / "result", make_result()
    result.save(directory)
    automatic_png = (directory / "findings.png").read_bytes()
    rejected = {"outline": make_square_outline(10, 10, 10), "decision": "rejected"}
    update_edits(
        directory, marks=[rejected, {"outline": make_square_outline(40, 20, 8), "drawn": True}]
    )
    export_result(directory, tmp_path / "export")
    issue_report(directory)
    for path in directory, tmp_path / "export":
        expected = np.zeros((60, 80))
        expected[30:42, 50:62] = 2
        expected[40:48, 20:28] = int(read_rows(path / "findings.csv")["D1"]["label"])
        np.testing.assert_array_equal(tifffile.imread(path / "findings.tif"), expected)
        assert expected.max() == 3
    assert (directory / "findings.png").read_bytes() != automatic_png
    assert "2 findings 2 not reviewed. Not counted: 1 rejected." in read_report_text(directory)
    stored = InspectionDirectory(directory)
    np.testing.assert_array_equal(stored.read_result().maps["findings"], result.maps["findings"])
    assert stored.find_altered_files() == []
    result.save(directory)
    np.testing.assert_array_equal(tifffile.imread(directory / "findings.tif"), expected)


def test_headline_has_no_count_if_all_findings_are_rejected(tmp_path):
    make_result([(10, 10, 10)]).save(tmp_path)
    update_edits(
        tmp_path, marks=[{"outline": make_square_outline(10, 10, 10), "decision": "rejected"}]
    )
    issue_report(tmp_path)
    assert "No findings after review" in read_report_text(tmp_path)


def test_corrected_scale_restates_the_report_the_table_and_the_tiffs(tmp_path):
    reach = describe_detector_limits(8, 2, pitch_mm=2)
    make_result(reach=reach).save(tmp_path)
    assert reach.text in read_report_text(tmp_path)
    assert "0.4–1.1 mm" in read_report_text(tmp_path)
    update_edits(tmp_path, details={"pitch_mm": 10.0})
    issue_report(tmp_path)
    assert not re.search(r"\b[82] mm (wide|deep|across)", read_report_text(tmp_path))
    assert reach.text not in read_report_text(tmp_path)
    assert "0.4–1.1 mm" not in read_report_text(tmp_path)
    row = read_rows(tmp_path / "findings.csv")["1"]
    assert (float(row["area_mm2"]), row["depth_low_mm"]) == (10_000, "")
    with tifffile.TiffFile(tmp_path / "defects.tif") as tiff:
        assert tiff.pages.first.resolution == pytest.approx((0.1, 0.1))


@pytest.mark.parametrize("outcome", ["complete", "stopped", "interrupted", "fault"])
def test_incomplete_run_is_stated_before_the_outcome(tmp_path, outcome):
    inspection = msgspec.structs.replace(make_result().summary.inspection, outcome=outcome)
    make_result(inspection=inspection).save(tmp_path)
    assert ("run was cut short" in read_report_text(tmp_path).split("2 findings")[0]) == (
        outcome != "complete"
    )


def test_region_is_not_called_the_view(tmp_path):
    region = {"top": 2, "left": 4, "height": 50, "width": 70}
    make_result(settings={"photo": True, "region": region}).save(tmp_path)
    assert "10% of the chosen region" in read_report_text(tmp_path)
    assert "70 × 50 pixels, 4 from the left and 2 from the top" in read_report_text(tmp_path)
    assert "the view" not in read_report_text(tmp_path)


def test_report_on_a_stale_version_is_refused(tmp_path):
    make_result().save(tmp_path)
    version = InspectionDirectory(tmp_path).read_version()
    add_note(tmp_path, "From another window")
    with pytest.raises(ConflictError):
        issue_report(tmp_path, expected_version=version)


@pytest.mark.parametrize("corruption", ["appended", "emptied", "deleted"])
def test_new_analysis_does_not_approve_an_altered_report(tmp_path, corruption):
    make_result().save(tmp_path)
    add_note(tmp_path, "Seen")
    path = issue_report(tmp_path)
    for copy in path, tmp_path / "report.html":
        copy.write_bytes(copy.read_bytes() + b"forged" if corruption == "appended" else b"")
        if corruption == "deleted":
            copy.unlink()
    report = make_result().save(tmp_path).read_bytes()
    assert InspectionDirectory(tmp_path).find_altered_files() == ["reports/report-2.html"]
    assert report == (tmp_path / "reports/report-3.html").read_bytes()
    assert b"forged" not in report


@pytest.mark.parametrize("name", ["maps.npz", "result.json"])
def test_files_of_two_analyses_are_refused(tmp_path, name):
    make_result().save(tmp_path / "first")
    make_result([(11, 11, 9), (31, 51, 9)]).save(tmp_path / "second")
    shutil.copy(tmp_path / "second" / name, tmp_path / "first")
    with pytest.raises(ThermartError, match=f"{name} is .* from another analysis"):
        issue_report(tmp_path / "first")
    make_result().save(tmp_path / "first")
    assert InspectionDirectory(tmp_path / "first").find_altered_files() == []
