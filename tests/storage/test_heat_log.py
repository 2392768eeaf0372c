import shutil

import msgspec
import pytest

from support.results import make_result, update_edits
from thermart.domain.manifest import HEAT_LOG_FILE
from thermart.storage import heat_log

ENTRY = heat_log.HeatLogEntry(
    inspection="run-1",
    started_utc="2026-05-04T09:30:00+00:00",
    object="Saint Lucy",
    inventory="M 17",
    plan="gentle",
    simulated=True,
)
FINAL_ENTRY = msgspec.structs.replace(ENTRY, outcome="complete", lamp_s=62.0, peak_rise_k=3.0)


@pytest.fixture
def directory(tmp_path):
    heat_log.append_entry(tmp_path, ENTRY)
    make_result().save(tmp_path / "run-1")
    return tmp_path / "run-1"


@pytest.mark.parametrize("is_edited_before_final_entry", [False, True])
def test_edited_names_persist_without_the_directory(
    tmp_path, directory, is_edited_before_final_entry
):
    steps = [
        lambda: heat_log.append_entry(tmp_path, FINAL_ENTRY),
        lambda: update_edits(directory, details={"object": "Pietà"}),
    ]
    for step in reversed(steps) if is_edited_before_final_entry else steps:
        step()
    shutil.rmtree(directory)
    assert heat_log.read_entries(tmp_path, "pietà") == [
        msgspec.structs.replace(FINAL_ENTRY, object="Pietà")
    ]
    assert heat_log.read_entries(tmp_path, "Saint Lucy") == []


def test_withdrawn_edit_restores_the_recorded_name(tmp_path, directory):
    update_edits(directory, details={"inventory": "X 1"})
    update_edits(directory, details={})
    shutil.rmtree(directory)
    assert heat_log.read_entries(tmp_path) == [ENTRY]


def test_names_that_were_never_logged_are_shown_and_then_synced(tmp_path, directory):
    log = (tmp_path / HEAT_LOG_FILE).read_bytes()
    update_edits(directory, details={"inventory": "X 1"})
    (tmp_path / HEAT_LOG_FILE).write_bytes(log)
    (shown,) = heat_log.read_entries(tmp_path, "x 1")
    heat_log.sync_names(tmp_path)
    shutil.rmtree(directory)
    assert heat_log.read_entries(tmp_path) == [shown]
