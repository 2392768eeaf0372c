"""The station owns the pending set-up: it persists, serves one run, and loses nothing typed."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from support.command import THERMART_COMMAND
from support.station import StationProcess, write_config
from thermart import ThermartError
from thermart.domain.inspection import Region, Setup
from thermart.imaging.codecs import encode_jpeg
from thermart.report.edit_operations import EditRequest, SetText, get_source_key
from thermart.station.config.loader import load_config
from thermart.station.control.client import SetupChanges
from thermart.station.devices import open_rig
from thermart.station.pending_setup import SETUP_FILE, SetupPhoto, SetupStore
from thermart.storage import heat_log
from thermart.storage.analysis_failures import read_failure
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.wire.client import Client

PHOTO = encode_jpeg(np.full((24, 32, 3), 90, np.uint8))
REGION = Region(top=2, left=4, height=20, width=24)
ICON = Setup(
    object="Icon", inventory="A 7", plan="fragile", region=REGION, pitch_mm=7.5, support="panel"
)


def build_config(*, speed=1, width=32, baseline_s=2):
    return (
        f"[virtual]\nspeed = {speed}\nheight = 24\nwidth = {width}\n"
        f"[analysis]\nmethods = ['pct']\n[plan]\nbaseline_s = {baseline_s}\ncool_s = 5\n"
    )


def open_store(directory, **options):
    config = load_config(write_config(directory, build_config(**options)))
    config.private_dir.mkdir(parents=True, exist_ok=True)
    with open_rig(config) as rig:
        return SetupStore(config, rig)


def save_setup(directory, setup):
    store = open_store(directory)
    store.update(SetupChanges.from_setup(setup, PHOTO), SetupPhoto.decode(PHOTO), None)
    store.save()
    return store


def test_a_setup_survives_a_run_that_is_cancelled_or_killed_in_the_baseline(tmp_path):
    daemon = StationProcess(tmp_path, build_config(baseline_s=300) + "name = 'fragile'\n")
    with daemon:
        setup_id = daemon.control.prepare_setup(ICON, PHOTO).next_setup_id
        daemon.control.press_button()
        state = daemon.wait_for_state(lambda state: state.run and state.run.frames)
        assert (state.run.setup, state.next_setup) == (ICON, None)
        daemon.control.update_setup(SetupChanges(operator="Ana"), setup_id)
        daemon.control.stop_heating()
        state = daemon.wait_until_finished()
        assert state.run.outcome == "cancelled"
        assert state.next_setup == replace(ICON, operator="Ana")

        daemon.control.press_button()
        daemon.wait_for_state(lambda state: not state.run.outcome and state.run.frames)
        daemon.process.kill()
    with daemon:
        state = daemon.wait_for_state(
            lambda state: state.recovery and state.recovery.analysed is False
        )
        assert daemon.control.get_status().next_setup == replace(ICON, operator="Ana")
        assert daemon.control.get_setup_photo() == PHOTO
        with Client(state.address, kinds=[]) as client:
            listings = [(item.object, item.problem) for item in client.inspections()]
    assert listings == [("Icon", "it ended before the lamps were lit")] * 2


def test_changes_that_arrive_after_the_press_correct_that_run_and_no_other(tmp_path):
    daemon = StationProcess(tmp_path, build_config(speed=3))
    with daemon:
        setup = Setup(object="Ic", support="wall")
        setup_id = daemon.control.prepare_setup(setup, PHOTO).next_setup_id
        daemon.control.press_button()
        daemon.wait_for_state(lambda state: state.run and state.run.lamp_s >= 1)
        state = daemon.control.update_setup(SetupChanges(object="Icon"), setup_id)
        assert (state.run.setup.object, state.state) == ("Icon", "heating")
        state = daemon.control.update_setup(SetupChanges(plan="fragile"), setup_id)
        assert state.lamps == (False, False)
        state = daemon.wait_until_finished()
        assert (state.next_setup, state.next_has_photo) == (None, False)
        with Client(state.address, kinds=[]) as client:
            assert [(item.object, item.outcome) for item in client.inspections()] == [
                ("Icon", "stopped")
            ]
    report = Path(state.run.folder, "report.html").read_text()
    assert "Icon" in report
    assert "wall, as given" in report
    assert [entry.object for entry in heat_log.read_entries(Path(state.data_dir))] == ["Icon"]
    store = open_store(tmp_path)
    assert (store.pending.is_empty, store.claim) == (True, None)
    assert not list(Path(state.data_dir).glob(".station/setup-photo-*"))


def test_another_camera_keeps_the_names_and_plan_but_not_the_geometry(tmp_path):
    save_setup(tmp_path, ICON)
    restored = open_store(tmp_path).pending
    assert (restored.setup, restored.photo.data) == (ICON, PHOTO)
    restored = open_store(tmp_path, width=48).pending
    assert restored.setup == Setup(object="Icon", inventory="A 7", plan="fragile", support="panel")
    assert restored.photo is None


def test_an_unknown_support_is_refused(tmp_path):
    store = open_store(tmp_path)
    with pytest.raises(ThermartError, match="panel, canvas, wall, not 'copper'"):
        store.update(SetupChanges(support="copper"), None, None)
    assert store.pending.is_empty


def test_a_corrupt_setup_file_selects_the_mildest_plan(tmp_path):
    save_setup(tmp_path, ICON)
    (tmp_path / "inspections" / ".station" / SETUP_FILE).write_bytes(b'{"format_v\xff')
    assert open_store(tmp_path).pending.setup == Setup(plan="fragile")


@pytest.mark.parametrize(
    ("pending_plan", "options", "expected"),
    [
        ("fragile", Setup(), Setup(object="Icon", plan="fragile")),
        ("paper", Setup(operator="Ana"), Setup(object="Icon", operator="Ana")),
        ("fragile", Setup(object="Icon", plan="paper"), Setup(object="Icon", plan="paper")),
        ("fragile", Setup(object="Pietà"), None),
    ],
)
def test_inspect_uses_the_pending_setup_of_its_object_and_never_for_more_heat(
    tmp_path, pending_plan, options, expected
):
    draft = save_setup(tmp_path, Setup(object="Icon", plan=pending_plan)).merge_options(options)
    assert (draft and draft.setup) == expected


def test_inspect_prints_inherited_values_and_ignores_a_skipped_setup(tmp_path):
    with StationProcess(tmp_path, build_config(baseline_s=300) + "name = 'fragile'\n") as daemon:
        daemon.control.prepare_setup(ICON, PHOTO)
        command = [*THERMART_COMMAND, "inspect", "--config", daemon.config, "--inventory", "A 7"]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        assert "object 'Icon', view width 240 mm, the marked region, support panel." in output
        for options, expected_name in ({"object": "Pietà"}, "Pietà"), ({}, ""):
            daemon.control.stop_heating()
            daemon.wait_until_finished()
            daemon.wait_for_state(lambda state: not state.not_ready)
            state = daemon.start_inspection(**options)
            assert (state.run.setup.object, state.run.setup.region) == (expected_name, None)
            assert state.next_setup == ICON
    store = open_store(tmp_path)
    draft = store.merge_options(Setup(object="Icon"))
    assert (draft.setup, draft.photo) == (replace(ICON, region=None, pitch_mm=None), None)
    store.update(SetupChanges(operator="Ana"), None, None)
    assert store.merge_options(Setup()).setup == replace(ICON, operator="Ana")


def test_late_corrections_survive_a_failed_analysis(tmp_path):
    daemon = StationProcess(tmp_path, build_config(speed=3))
    with daemon:
        setup_id = daemon.control.prepare_setup(Setup(object="Ic")).next_setup_id
        daemon.control.press_button()
        state = daemon.wait_for_state(lambda state: state.run and state.run.lamp_s >= 1)
        directory = Path(state.run.folder)
        # Saving the result refuses to replace a foreign file.
        (directory / "findings.csv").write_text("foreign")
        daemon.control.update_setup(SetupChanges(object="Icon", pitch_mm=2.0), setup_id)
        daemon.control.stop_heating()
        state = daemon.wait_until_finished()
        assert state.run.analysed is False and read_failure(directory).attempt_count == 1
        with Client(state.address, kinds=[]) as client:
            assert [item.object for item in client.inspections()] == ["Icon"]
        assert [entry.object for entry in heat_log.read_entries(Path(state.data_dir))] == ["Icon"]
    (directory / "findings.csv").unlink()
    with daemon:
        daemon.wait_for_state(lambda state: state.recovery and state.recovery.analysed)
        snapshot = InspectionDirectory(directory).read_snapshot()
        rename = SetText("object", "Icon II", previous="Icon")
        request = EditRequest(snapshot.version.analysis_token, get_source_key(snapshot), rename)
        daemon.control.apply_edit(directory.name, request)
        daemon.wait_for_state(lambda state: state.recovery.object == "Icon II")
    _, details = InspectionDirectory(directory).read_summary_and_details()
    assert (details.object, details.pitch_mm) == ("Icon II", 2.0)
    assert "Icon" in (directory / "report.html").read_text()
