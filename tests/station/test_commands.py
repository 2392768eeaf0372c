"""The station's commands, against the real daemon on a small virtual painting."""

import json
import os
import resource
import shutil
import stat
from pathlib import Path

import pytest

import thermart
from support.command import run_expecting_error, run_thermart
from support.polling import wait_until
from support.station import StationProcess, write_config
from thermart.domain.inspection import Setup
from thermart.domain.manifest import HEAT_LOG_FILE
from thermart.errors import ThermartError
from thermart.station.app import Station
from thermart.station.config.loader import load_config
from thermart.storage import heat_log


def build_config(*, speed=200, **plan):
    plan = {"baseline_s": 2, "cool_s": 5} | plan
    return (
        f"[virtual]\nspeed = {speed}\nheight = 24\nwidth = 32\n[analysis]\nmethods = ['pct']\n"
        "[plan]\n" + "".join(f"{key} = {value}\n" for key, value in plan.items())
    )


def run_command(daemon, *arguments):
    process = run_thermart(*arguments, "--config", daemon.config)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def test_inspect_waits_for_the_report_and_status_and_heat_log_show_the_run(tmp_path):
    with StationProcess(tmp_path, build_config()) as daemon:
        assert "ready, gentle" in run_command(daemon, "status")
        socket_path = Path(daemon.control.get_status().control_socket)
        assert stat.S_IMODE(socket_path.stat().st_mode) == 0o600
        setup = ["--object", "Pietà", "--inventory", "A 7", "--region", "2,4,20,24"]
        output = run_command(
            daemon, "inspect", "--plan", "Fragile", *setup, "--width-mm", 120, "--wait"
        )
        state = json.loads(run_command(daemon, "status", "--json"))
    directory = Path(state["run"]["folder"])
    assert directory.parent == tmp_path / "inspections"
    assert f"Report: {directory / 'report.html'}" in output
    assert "the paint had risen by about 1.5 K" in output
    recorded = thermart.load(directory)
    assert (recorded.inspection.setup.object, recorded.pitch_mm) == ("Pietà", 120 / 32)
    assert len(recorded.frames) == state["run"]["frames"]

    (entry,) = json.loads(run_command(daemon, "heat-log", "--object", "a  7", "--json"))
    assert (entry["plan"], entry["outcome"]) == ("fragile", "complete")
    assert entry["lamp_s"] == recorded.lamps.sum()
    assert entry["peak_rise_k"] == pytest.approx(1.5, abs=0.25)
    assert f"Pietà, A 7: {entry['lamp_s']:.0f} s of lamp time" in run_command(daemon, "heat-log")


def test_the_button_starts_a_run_and_stop_still_records_the_cooling(tmp_path):
    with StationProcess(tmp_path, build_config(speed=2, cool_s=4)) as daemon:
        daemon.control.prepare_setup(Setup(object="Icon"))
        daemon.control.press_button()
        daemon.wait_for_state(lambda state: state.run and state.run.lamp_s >= 1)
        assert run_command(daemon, "stop").startswith("The lamps are off")
        state = daemon.wait_until_finished()
    assert (state.run.setup.object, state.next_setup) == ("Icon", None)
    assert (state.run.outcome, state.run.analysed, state.state) == ("stopped", True, "idle")
    assert not thermart.load(state.run.folder).lamps[-3:].any()


def test_a_crash_latches_until_reset_and_its_heat_is_logged(tmp_path):
    daemon = StationProcess(tmp_path, build_config(speed=2))
    with daemon:
        daemon.start_inspection(object="Icon")
        daemon.wait_for_state(lambda state: state.run.lamp_s >= 1)
        daemon.process.kill()
    with daemon:
        assert "[interrupted]" in run_command(daemon, "status")
        assert "thermart reset" in run_expecting_error("inspect", "--config", daemon.config)
    with daemon:
        assert daemon.control.get_status().state == "fault"
        assert run_command(daemon, "reset") == "No fault is latched.\n"
        assert daemon.control.get_status().state == "idle"
    assert "time unknown, interrupted" in run_command(daemon, "heat-log")


def test_a_fault_can_be_reset_while_the_station_is_not_running(tmp_path):
    daemon = StationProcess(tmp_path, build_config())
    state_path = tmp_path / "inspections" / ".station" / "memory.npz"
    state_path.parent.mkdir(parents=True)
    state_path.write_bytes(b"PK cut short")
    assert run_thermart("reset", "--config", daemon.config).stdout == "No fault is latched.\n"
    with daemon:
        state = daemon.control.get_status()
    assert state.faults == ()
    assert "let it rest for 10 minutes" in state.not_ready


@pytest.mark.parametrize("command", ["status", "reset", "stop", "inspect"])
def test_a_command_without_a_station_reports_that_none_is_running(tmp_path, command):
    config = write_config(tmp_path, build_config())
    assert "no station is running" in run_expecting_error(command, "--config", config)
    assert list(tmp_path.iterdir()) == [config]


def test_an_invalid_plan_or_a_full_disk_refuses_the_start_without_heating(tmp_path, monkeypatch):
    config = load_config(write_config(tmp_path, build_config()))
    usage = shutil.disk_usage(tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=20_000_000))
    with Station(config) as station:
        with pytest.raises(ThermartError, match="no plan 'hot'"):
            station.prepare_setup(Setup(plan="hot"))
        station.press_button()
        station.run(until=lambda state: state.refusal or state.run)
        assert "too little disk space" in station.state.refusal
        assert "20 MB are free" in station.state.refusal
        monkeypatch.undo()
        station.run(until=lambda state: not state.refusal)
    assert (station.state.run, heat_log.read_entries(Path(config.data_dir))) == (None, [])


def test_pending_frames_are_written_when_a_full_disk_has_space_again(tmp_path):
    with StationProcess(tmp_path, build_config(speed=5, heat_s=60)) as daemon:
        daemon.start_inspection()
        daemon.wait_for_state(lambda state: state.run.lamp_s >= 2)
        pid, unlimited = daemon.process.pid, resource.RLIM_INFINITY
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, unlimited))
        blocked_state = daemon.wait_for_state(lambda state: state.state == "fault")
        assert (blocked_state.faults[0].code, blocked_state.run.outcome) == ("disk", None)
        assert "still wait for the disk" in blocked_state.not_ready
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        run = daemon.wait_until_finished().run
        wait_until(lambda: not daemon.control.reset_faults().faults)
    assert run.analysed
    assert run.frames >= blocked_state.run.frames + 5
    assert list(thermart.load(run.folder).times_s) == list(range(run.frames))


def test_the_heat_log_skips_a_truncated_line(tmp_path):
    def create_entry(name):
        fields = {"object": "Icon", "inventory": "", "plan": "gentle", "simulated": True}
        return heat_log.HeatLogEntry(inspection=name, started_utc="", **fields)

    heat_log.append_entry(tmp_path, create_entry("first"))
    heat_log.append_entry(tmp_path, create_entry("torn"))
    log_path = tmp_path / HEAT_LOG_FILE
    os.truncate(log_path, log_path.stat().st_size - 20)
    heat_log.append_entry(tmp_path, create_entry("third"))
    assert [run.inspection for run in heat_log.read_entries(tmp_path, " ICON")] == [
        "first",
        "third",
    ]
    assert heat_log.read_entries(tmp_path, "Pietà") == []
