"""`stop` and `status` reach a running station even if its config has become invalid."""

import os

import pytest

from support.command import run_expecting_error, run_thermart
from support.station import StationProcess

CONFIG = """
data_dir = "other data"
[control]
socket = "custom.sock"
[virtual]
height = 24
width = 32
rise_k = 2
[plan]
name = "paper"
baseline_s = 2
[analysis]
methods = ["pct"]
"""
CORRUPTIONS = {
    "syntax error": lambda path: path.write_text("[limits\nmax_rise_k = 2,5"),
    "invalid value": lambda path: path.write_text("data_dir = 7"),
    "invalid encoding": lambda path: path.write_text(CONFIG, "utf-16"),
    "other paths": lambda path: path.write_text('data_dir = "moved"'),
    "no permission": lambda path: path.chmod(0),
    "deleted": lambda path: path.unlink(),
    "directory": lambda path: path.mkdir(),
}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with StationProcess(tmp_path_factory.mktemp("station"), CONFIG) as running:
        yield running


def test_stop_ends_the_heating_with_any_config(daemon):
    daemon.start_inspection()
    daemon.config.write_text("[[")
    daemon.wait_for_state(lambda state: any(state.lamps))
    assert run_thermart("stop", cwd=daemon.config.parent).stdout.startswith("The lamps are off")
    state = daemon.control.get_status()
    assert (state.state, state.lamps) == ("cooling", (False, False))
    for name, corrupt in CORRUPTIONS.items():
        corrupt(daemon.config)
        process = run_thermart("stop", "--config", daemon.config)
        assert process.stdout == "The lamps are off; the cooling is recorded.\n", name
    daemon.config.rmdir()
    assert "The lamps are off" in run_thermart("watch", "--stop", "--config", daemon.config).stdout


@pytest.mark.parametrize("command", ["stop", "status"])
def test_the_command_imports_no_heavy_library(daemon, command):
    process = run_thermart(
        command, "--config", daemon.config, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    )
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert "thermart.station.control.client" in modules
    assert not modules & {"numpy", "cv2", "zmq"}


def test_a_second_station_cannot_take_over_the_config_path(daemon):
    daemon.config.write_text('data_dir = "moved"')
    assert "already running with" in run_expecting_error("station", "--config", daemon.config)


def test_without_a_station_the_config_error_is_reported(tmp_path):
    (tmp_path / "station.toml").write_text("[[")
    line = run_expecting_error("stop", cwd=tmp_path)
    assert "no station is running" in line
    assert "not valid TOML" in line
