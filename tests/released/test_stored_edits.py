"""Results and edits that 0.2.0 wrote. Never regenerate the archive.

`file-result` had four analyses: of `other.npy`, a second recording of the same simulated panel,
and of `panel.npy` with three sets of options. The first three were reviewed, and 0.2.0 shows none
of the reviews. `directory-result` is of `panel.npy`'s frames as PNG files, and `api-result` was
saved from Python.
"""

import numpy as np
import pytest
from PIL import Image

import thermart
from support.command import run_thermart
from support.results import read_files, read_notes, read_review, update_edits
from thermart.domain.inspection import Region
from thermart.storage.inspection_directory import InspectionDirectory

RECOVERED_NOTES = {"D1": "Hollow when tapped", "D2": "Blister", "D3": "Crack", "E1": "Nail"}


@pytest.fixture
def root(extract_archive, tmp_path):
    return extract_archive("0.2.0", tmp_path)


def assert_recovered(directory):
    review = read_review(directory)
    details, items = review.details, {item.name: item for item in review.findings}
    assert read_notes(directory) == RECOVERED_NOTES
    assert (details.object, details.inventory, details.operator) == ("Pietà, panel", "A 7", "")
    assert (details.remarks, details.pitch_mm) == ("First review.\nSecond review.", 3)
    assert (items["D1"].decision, items["E1"].decision) == ("accepted", "rejected")
    assert (
        items["D3"].finding.area_px,
        len(review.snapshot.edits.annotations),
        review.has_photo,
    ) == (
        0,
        4,
        True,
    )
    (notice,) = review.snapshot.notices
    assert "another recording (other.npy)" in notice
    assert InspectionDirectory(directory).find_altered_files() == []


def test_set_aside_edits_are_recovered_without_the_source_or_a_write(root):
    (root / "panel.npy").unlink()
    before = read_files(root)
    assert_recovered(root / "file-result")
    assert read_files(root) == before


def test_recovered_edits_are_merged_once(root):
    directory = root / "file-result"
    moved = (root / "panel.npy").rename(root / "moved.npy")
    process = run_thermart("analyze", moved, "--out", directory, "--method", "pct", "--fps", 4)
    assert "another recording (other.npy)" in process.stdout
    assert_recovered(directory)
    update_edits(directory, marks=[])
    assert read_notes(directory) == {}


def test_edits_of_another_recording_are_applied_only_on_request(root):
    directory = root / "file-result"
    process = run_thermart("report", directory)
    assert "Second recording" not in (directory / "report.html").read_text()
    name = process.stderr.strip().removesuffix(".").split()[-1]
    process = run_thermart("report", directory, "--merge-edits", name)
    assert (process.returncode, process.stderr) == (0, "")
    assert "Second recording" in (directory / "report.html").read_text()


@pytest.mark.parametrize("name", ["directory-result", "api-result"])
@pytest.mark.parametrize("region", [None, Region(top=2, left=2, height=20, width=28)])
def test_edits_survive_changed_reader_values_without_a_file_hash(root, name, region):
    kelvin = np.load(root / "panel.npy") / 100
    frames = (kelvin + 0.3 + 0.002 * (kelvin - 293) ** 2).astype(np.float32)
    sequence = thermart.Sequence(frames=frames, unit="kelvin", times_s=np.arange(len(frames)) / 2)
    thermart.analyze(sequence, ["pct"], region=region).save(root / name)
    assert read_notes(root / name) == {"D1": "Hollow when tapped"}


@pytest.mark.parametrize("name", ["directory-result", "api-result"])
def test_second_recording_under_the_same_name_gets_no_edits(root, name):
    source = (root / "other.npy").replace(root / "panel.npy")
    if name == "directory-result":
        frames, source = np.load(source), root / "frames"
        source.mkdir()
        for index, frame in enumerate(frames):
            Image.fromarray(frame).save(source / f"{index}.png")
    with pytest.warns(UserWarning, match="another recording"):
        thermart.analyze(source, ["pct"]).save(root / name)
    assert read_notes(root / name) == {}
