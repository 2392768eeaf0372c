import queue
from pathlib import Path

import pytest
from msgspec.structs import replace

from support.wire import store_inspection
from thermart import Client, ThermartError
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.wire.fetching import InspectionMirror, fetch_inspection
from thermart.wire.file_service import FileService
from thermart.wire.protocol import CHUNK_BYTES


def read_files(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


@pytest.fixture
def client(publisher):
    with Client(publisher.address, kinds=[]) as client:
        yield client


@pytest.fixture
def chunk_requests(monkeypatch):
    """Records each (name, offset) that is requested from the station."""
    requests, read_chunk = [], FileService.read_chunk
    monkeypatch.setattr(
        FileService,
        "read_chunk",
        lambda *arguments: (requests.append(arguments[2:]), read_chunk(*arguments))[1],
    )
    return requests


def test_inspections_are_listed_with_or_without_a_result(publisher, client):
    publisher.store_and_publish_result("a", object_name="<script>")
    (store_inspection(publisher.data_directory, "b") / "result.json").unlink()
    rows = [(listing.id, listing.object, listing.findings) for listing in client.inspections()]
    assert rows == [("a", "<script>", 1), ("b", "", None)]


def test_a_new_report_changes_the_revision(publisher, client):
    directory = publisher.store_and_publish_result("run")
    before = client.inspections()
    assert client.inspections() == before
    (directory / "report.html").write_text("second")
    InspectionDirectory(directory).update_checksums(["report.html"])
    assert client.inspections()[0].revision != before[0].revision


def test_the_recording_is_optional_and_no_chunk_is_fetched_twice(
    publisher, client, tmp_path, chunk_requests
):
    original = read_files(
        publisher.store_and_publish_result("Św. Łucja", recording_bytes=2 * CHUNK_BYTES + 5)
    )
    copy_directory = fetch_inspection(client, "Św. Łucja", tmp_path)
    assert original.keys() - read_files(copy_directory).keys() == {"recording.sqlite"}
    assert read_files(fetch_inspection(client, "Św. Łucja", tmp_path, recording=True)) == original
    assert len(chunk_requests) == len(set(chunk_requests))


def test_an_interrupted_download_resumes(publisher, client, tmp_path, monkeypatch, chunk_requests):
    original = read_files(
        publisher.store_and_publish_result("run", recording_bytes=2 * CHUNK_BYTES)
    )
    read_chunk = FileService.read_chunk
    with monkeypatch.context() as patch, pytest.raises(ThermartError, match="cannot read"):
        patch.setattr(
            FileService,
            "read_chunk",
            lambda *arguments: tmp_path.read_bytes() if arguments[3] else read_chunk(*arguments),
        )
        fetch_inspection(client, "run", tmp_path, recording=True)
    assert not {"recording.sqlite", "result.json"} & read_files(tmp_path / "run").keys()
    assert read_files(fetch_inspection(client, "run", tmp_path, recording=True)) == original
    assert chunk_requests.count(("recording.sqlite", 0)) == 1


def test_a_file_that_fails_its_hash_is_not_kept(publisher, client, tmp_path, monkeypatch):
    publisher.store_and_publish_result("run")
    read_chunk = FileService.read_chunk
    with monkeypatch.context() as patch, pytest.raises(ThermartError, match="match its hash"):
        patch.setattr(FileService, "read_chunk", lambda *arguments: read_chunk(*arguments)[::-1])
        fetch_inspection(client, "run", tmp_path)
    assert read_files(tmp_path / "run") == {}
    assert "result.json" in read_files(fetch_inspection(client, "run", tmp_path))


@pytest.mark.parametrize("name", ["../x", "reports/../../../x", "{tmp}/x", "..\\x", "a\x1b[2J", ""])
def test_remote_names_cannot_escape_the_directory(publisher, client, tmp_path, monkeypatch, name):
    publisher.store_and_publish_result("run")
    name, list_files, before = (
        name.format(tmp=tmp_path),
        FileService.list_files,
        read_files(tmp_path),
    )
    monkeypatch.setattr(
        FileService,
        "list_files",
        lambda *arguments: (replace(list_files(*arguments)[0], name=name),),
    )
    for inspection in ("run", name):
        with pytest.raises(ThermartError, match="name"):
            fetch_inspection(client, inspection, tmp_path / "saved")
    assert read_files(tmp_path) == before


def test_updates_replace_the_stations_files_and_keep_local_changes(publisher, client, tmp_path):
    directory = publisher.store_and_publish_result("run")
    copy_directory = fetch_inspection(client, "run", tmp_path)
    (directory / "report.html").write_text("second")
    (copy_directory / "maps.npz").write_text("changed")
    copied_files = read_files(fetch_inspection(client, "run", tmp_path))
    assert copied_files["report.html"] == b"second"
    assert copied_files["maps.npz"] == (directory / "maps.npz").read_bytes()
    assert [text for name, text in copied_files.items() if ".changed-" in name] == [b"changed"]

    for edited_directory, text in ((copy_directory, "local"), (directory, "remote")):
        for name in ("edits.json", "report.html"):
            (edited_directory / name).write_text(text)
    for _ in range(2):
        copied_files = read_files(fetch_inspection(client, "run", tmp_path))
        assert copied_files["edits.json"] == copied_files["report.html"] == b"local"


def test_a_mirror_saves_past_and_new_results_and_reports_corruption(publisher, tmp_path):
    (publisher.store_and_publish_result("past") / "report.html").write_text("corrupt")
    saved, errors = queue.Queue(), queue.Queue()
    with InspectionMirror(
        publisher.address, tmp_path / "saved", on_saved=saved.put, on_error=errors.put
    ):
        assert saved.get(timeout=60).name == "past"
        assert "report.html differs" in errors.get(timeout=60)
        publisher.store_and_publish_result("new")
        assert saved.get(timeout=60).name == "new"
    assert errors.empty()


def test_a_copy_never_mixes_two_analyses(publisher, client, tmp_path, monkeypatch):
    directory = publisher.store_and_publish_result("run")
    (directory / "pct.png").write_text("an image of the first analysis")
    copy_directory = fetch_inspection(client, "run", tmp_path)
    first_contents = read_files(copy_directory)

    def replace_analysis(name):
        source = store_inspection(tmp_path / "analyses", name)
        for path in filter(Path.is_file, source.iterdir()):
            path.replace(directory / path.name)
        (directory / "pct.png").unlink(missing_ok=True)

    replace_analysis("second")
    read_chunk = FileService.read_chunk
    with monkeypatch.context() as patch, pytest.raises(ThermartError, match="cannot read"):
        patch.setattr(
            FileService,
            "read_chunk",
            lambda *arguments: (
                tmp_path.read_bytes() if arguments[2] == "result.json" else read_chunk(*arguments)
            ),
        )
        fetch_inspection(client, "run", tmp_path)
    assert read_files(copy_directory) == first_contents

    def read_during_save(*arguments):
        if arguments[2] == "result.json" and not (tmp_path / "analyses" / "third").exists():
            replace_analysis("third")
        return read_chunk(*arguments)

    monkeypatch.setattr(FileService, "read_chunk", read_during_save)
    assert read_files(fetch_inspection(client, "run", tmp_path, recording=True)) == read_files(
        directory
    )
    assert InspectionDirectory(copy_directory).read_summary().input.name == "third"
