import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

import thermart
from support.results import update_edits
from support.sequences import simulate_inspection
from thermart import Result, ThermartError
from thermart.domain.inspection import Inspection
from thermart.domain.manifest import RECORDING_FILE
from thermart.domain.sequence import FrameRecord
from thermart.recordings.sqlite_store import RecordingWriter


@pytest.fixture(scope="module")
def result():
    return thermart.analyze(simulate_inspection(), ["pct", "ppt"])


@pytest.fixture(scope="module")
def other_result():
    return thermart.analyze(replace(simulate_inspection(seed=1), photo=None), ["pct"])


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_a_saved_result_is_complete_and_reads_back(result, tmp_path):
    directory = tmp_path / "new" / "result"
    assert result.save(str(directory)) == directory / "report.html"
    loaded = Result.load(directory)
    assert loaded.summary == result.summary
    np.testing.assert_equal(loaded.maps, result.maps)
    for name, values in result.maps.items():
        with Image.open(directory / f"{name}.png") as image:
            assert image.width >= 64
        np.testing.assert_array_equal(tifffile.imread(directory / f"{name}.tif"), values)
    verification = subprocess.run(
        ["sha256sum", "-c", "SHA256SUMS"], cwd=directory, check=True, capture_output=True, text=True
    )
    assert len(verification.stdout.splitlines()) == len(read_files(directory)) - 1


def test_saving_again_keeps_edits_and_reports_and_drops_stale_maps(result, other_result, tmp_path):
    result.save(tmp_path)
    update_edits(tmp_path, details={"remarks": "Seen"})
    (tmp_path / "mine.png").write_text("mine")
    preserved_names = ["edits.json", "reports/report-1.html", "mine.png"]
    before = read_files(tmp_path)
    with pytest.warns(UserWarning, match="another recording"):
        other_result.save(tmp_path)
    assert all(
        (tmp_path / name).read_bytes() == before[tmp_path / name] for name in preserved_names
    )
    assert not [*tmp_path.glob("ppt*"), *tmp_path.glob("photo*")]
    assert Result.load(tmp_path).summary == other_result.summary


@pytest.mark.parametrize("name", ["photo.jpg", "pct.tif", "maps.npz", "result.json", "report.html"])
def test_a_file_that_is_not_part_of_a_result_is_never_replaced(result, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ThermartError, match=name):
        result.save(tmp_path)
    assert read_files(tmp_path) == {tmp_path / name: b"mine"}


def test_a_photograph_put_beside_a_result_is_kept(other_result, tmp_path):
    other_result.save(tmp_path)
    (tmp_path / "photo.jpg").write_text("mine")
    with pytest.raises(ThermartError, match=r"photo\.jpg"):
        other_result.save(tmp_path)


def test_an_inspection_directory_accepts_only_its_own_result(other_result, tmp_path):
    inspection = Inspection(id="one", started_utc="2027-01-04T10:00:00+00:00")
    with RecordingWriter(tmp_path / RECORDING_FILE, inspection, unit="kelvin") as writer:
        for index, frame in enumerate(simulate_inspection().frames[:6]):
            writer.append_frame(FrameRecord(frame, float(index), (False, False)))
        writer.close("stopped")
    before = read_files(tmp_path)
    with pytest.raises(ThermartError, match="another inspection"):
        other_result.save(tmp_path)
    thermart.analyze(tmp_path, ["pct"]).save(tmp_path)
    assert before.items() <= read_files(tmp_path).items()
    assert Result.load(tmp_path).summary.inspection.id == "one"


@pytest.mark.parametrize("has_previous", [False, True])
def test_a_full_disk_keeps_the_previous_result_and_a_retry_succeeds(
    result, other_result, tmp_path, monkeypatch, has_previous
):
    def raise_disk_full(*arguments, **options):
        raise OSError("No space left on device")

    if has_previous:
        other_result.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", raise_disk_full)
        with pytest.raises(OSError, match="No space"):
            result.save(tmp_path)
    if has_previous:
        assert Result.load(tmp_path).summary == other_result.summary
    result.save(tmp_path)
    assert Result.load(tmp_path).summary == result.summary
    assert not list(tmp_path.glob(".*"))


def test_a_newer_result_is_neither_read_nor_replaced(result, tmp_path):
    (tmp_path / "result.json").write_text(json.dumps({"format_version": 99}))
    for operation in Result.load, result.save:
        with pytest.raises(ThermartError, match="newer"):
            operation(tmp_path)


def test_corrupt_summary_is_replaced_without_losing_the_photograph(result, other_result, tmp_path):
    result.save(tmp_path)
    (tmp_path / "result.json").write_text("{")
    with pytest.raises(ThermartError, match=r"photo\.jpg"):
        other_result.save(tmp_path)
    (tmp_path / "photo.jpg").rename(tmp_path / "kept.jpg")
    other_result.save(tmp_path)
    assert Result.load(tmp_path).summary == other_result.summary
