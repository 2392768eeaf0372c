"""A write that is interrupted at any file operation leaves the old state or the new one."""

import errno
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.results import make_result, make_square_outline, read_files, read_review, update_edits
from thermart import Result, ThermartError
from thermart.report import html_report, revisions
from thermart.report.revisions import issue_report
from thermart.storage.inspection_directory import InspectionDirectory

MUTATING_CALLS = (
    *((os, name) for name in ("rename", "replace", "unlink", "mkdir", "rmdir", "fsync")),
    (Path, "write_bytes"),
)


@pytest.fixture(autouse=True)
def use_deterministic_writes(monkeypatch):
    """Reports get a fixed time, and map images are written in one thread."""
    revision_type = html_report.ReportRevision
    monkeypatch.setattr(
        html_report, "ReportRevision", lambda number, _, digest: revision_type(number, "", digest)
    )
    monkeypatch.setattr(revisions, "run_parallel", lambda *jobs: [job() for job in jobs])


@contextmanager
def intercept_mutations(before_call):
    """Call `before_call(name, arguments)` before each call that changes the disk."""
    is_nested = False

    def wrap(name, function):
        def wrapper(*arguments, **options):
            nonlocal is_nested
            if not is_nested:
                is_nested = True
                try:
                    before_call(name, arguments)
                finally:
                    is_nested = False
            return function(*arguments, **options)

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in MUTATING_CALLS:
            patch.setattr(owner, name, wrap(name, getattr(owner, name)))
        # FAT has neither kind of link.
        patch.delattr(os, "link")
        patch.delattr(os, "symlink")
        yield


def raise_read_only(name, arguments):
    raise OSError(errno.EROFS, "Read-only file system")


def read_state(path):
    directory = InspectionDirectory(path)
    if not directory.has_result():
        return {}
    assert directory.find_altered_files() == []
    directory.read_snapshot()
    return {name: file.read_bytes() for name, file in directory.list_files().items()}


def make_small_result(squares, method):
    result = make_result(squares)
    maps = dict(result.maps)
    maps[method] = maps.pop("pct")[:1]
    return Result(result.summary, maps, result.photo + len(squares))


def save_second_result(path):
    make_small_result([(5, 5, 5)], "ppt").save(path)


OPERATIONS = {
    "first save": save_second_result,
    "second save": save_second_result,
    "edit": lambda path: update_edits(path, details={"remarks": "New"}),
    "issue": issue_report,
}


@pytest.fixture
def directory(tmp_path, operation):
    path = tmp_path / "result"
    path.mkdir()
    if operation != "first save":
        make_small_result([(10, 10, 10), (30, 50, 12)], "pct").save(path)
        update_edits(
            path, marks=[{"outline": make_square_outline(10, 10, 10), "decision": "rejected"}]
        )
    return path


@pytest.mark.parametrize("operation", OPERATIONS)
def test_kill_at_any_file_operation_leaves_the_old_or_the_new_state(directory, operation):
    """A copy made just before a call is what a kill at that moment leaves."""
    old_state, copies = read_state(directory), []

    def copy_directory(name, arguments):
        copies.append(shutil.copytree(directory, directory.with_name(str(len(copies)))))
        if name == "write_bytes":
            truncated_copy = shutil.copytree(directory, directory.with_name(str(len(copies))))
            (truncated_copy / arguments[0].relative_to(directory)).write_bytes(arguments[1][:9])
            copies.append(truncated_copy)

    with intercept_mutations(copy_directory):
        OPERATIONS[operation](directory)
    new_state, is_new = read_state(directory), []
    assert new_state == read_files(directory) != old_state
    for copy in copies:
        with intercept_mutations(raise_read_only):
            state = read_state(copy)
        assert state in (old_state, new_state)
        is_new.append(state == new_state)
        InspectionDirectory(copy).has_result()
        assert {n: data for n, data in read_files(copy).items() if n[0] != "."} == state
    assert is_new == sorted(is_new)
    first_new_index = is_new.index(True)
    assert first_new_index > 4
    last_old = copies[first_new_index - 1]
    OPERATIONS[operation](last_old)
    assert read_files(last_old) == new_state


@pytest.mark.parametrize("operation", ["edit", "issue"])
def test_io_error_at_any_file_operation_leaves_the_old_or_the_new_state(directory, operation):
    expected = shutil.copytree(directory, directory.with_name("expected"))
    calls = []
    with intercept_mutations(lambda name, arguments: calls.append(name)):
        OPERATIONS[operation](expected)
    states = read_state(directory), read_state(expected)
    for index in range(len(calls)):
        copy = shutil.copytree(directory, directory.with_name(str(index)))
        remaining_calls = list(range(index))

        def fail_when_exhausted(name, arguments, remaining_calls=remaining_calls):
            if not remaining_calls:
                raise OSError(errno.ENOSPC, "No space left on device")
            remaining_calls.pop()

        with intercept_mutations(fail_when_exhausted), pytest.raises(OSError, match="No space"):
            OPERATIONS[operation](copy)
        assert read_state(copy) in states


@pytest.mark.parametrize("operation", ["second save"])
def test_power_loss_cannot_reorder_the_commit(directory, operation):
    """All staged data is synced before the commit, and the commit before any file moves."""
    synced_paths, steps = set(), []

    def check_order(name, arguments):
        if name == "fsync":
            synced_paths.add(Path(f"/proc/self/fd/{arguments[0]}").resolve())
        elif name == "rename":
            assert {Path(arguments[0]), *Path(arguments[0]).iterdir()} <= synced_paths
            synced_paths.clear()
        elif name == "replace":
            assert "rename" in steps
            assert "replace" in steps or directory in synced_paths
            synced_paths.clear()
        elif name == "rmdir":
            assert {directory, directory / "reports"} <= synced_paths
        steps.append(name)

    with intercept_mutations(check_order):
        save_second_result(directory)
    assert {"rename", "replace", "rmdir"} <= set(steps)


def test_unchanged_report_is_issued_on_read_only_media(tmp_path):
    make_result().save(tmp_path)
    with intercept_mutations(raise_read_only):
        assert issue_report(tmp_path) == tmp_path / "reports/report-1.html"


def test_concurrent_processes_and_readers_see_consistent_results(tmp_path):
    make_result([(5, 5, 3)]).save(tmp_path)
    script = """
import sys
from support.results import make_result
results = [make_result([(5, 5, int(sys.argv[2]) + index)]) for index in range(3)]
print(flush=True), sys.stdin.read()
for result in results:
    result.save(sys.argv[1])
"""
    options = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "cwd": Path(__file__).parents[1],
    }
    with (
        subprocess.Popen([sys.executable, "-c", script, tmp_path, "10"], **options) as first,
        subprocess.Popen([sys.executable, "-c", script, tmp_path, "20"], **options) as second,
    ):
        for writer in first, second:
            writer.stdout.readline()
        for writer in first, second:
            writer.stdin.close()
        while first.poll() is None or second.poll() is None:
            result = Result.load(tmp_path)
            assert result.findings[0].area_px == result.maps["findings"].sum()
    assert (first.returncode, second.returncode) == (0, 0)
    files = read_state(tmp_path)
    assert files["report.html"] == files["reports/report-7.html"]
    area_mm2 = read_review(tmp_path).summary.findings[0].area_mm2
    assert f"{area_mm2:,.0f} mm²" in files["report.html"].decode()
    assert f",{area_mm2},".encode() in files["findings.csv"]


def test_journal_cannot_name_a_file_outside_the_directory(tmp_path):
    make_result().save(tmp_path / "result")
    (tmp_path / "outside").touch()
    (tmp_path / "result/.thermart-commit").mkdir()
    journal = '{"format_version": 1, "removed": ["../outside"]}'
    (tmp_path / "result/.thermart-commit/journal.json").write_text(journal)
    with pytest.raises(ThermartError, match="outside the directory"):
        Result.load(tmp_path / "result")
    assert (tmp_path / "outside").exists()
