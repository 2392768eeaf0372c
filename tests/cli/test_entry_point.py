"""The entry point imports only what the invoked command needs."""

import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from thermart.cli import control, status, stop
from thermart.cli.app import COMMAND_MODULES, create_app
from thermart.cli.fast_path import match_fast_command

PRINT_MODULES = """
import atexit, sys
from thermart.cli import main
atexit.register(lambda: print(*sys.modules))
main()
"""


def list_imported_modules(directory, *arguments):
    command = [sys.executable, "-c", PRINT_MODULES, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, cwd=directory)
    return set(process.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("command", ["stop", "status"])
def test_stop_and_status_import_no_heavy_library(tmp_path, command):
    (tmp_path / "station.toml").touch()
    modules = list_imported_modules(tmp_path, command, "--config", "station.toml")
    assert {"thermart.station.control.client", "thermart.station.config.loader"} <= modules
    assert not modules & {"typer", "numpy", "cv2", "zmq", "shapely"}


def test_a_command_imports_no_other_command(tmp_path):
    modules = list_imported_modules(tmp_path, "keys", "list")
    command_modules = {f"thermart.cli.{name}" for name in COMMAND_MODULES.values()}
    assert modules & command_modules == {"thermart.cli.keys"}


def test_the_table_maps_every_command_to_its_module():
    assert sorted(get_command(create_app()).commands) == sorted(COMMAND_MODULES)
    for name in COMMAND_MODULES:
        assert name in get_command(create_app(name)).commands


@pytest.mark.parametrize("variable", [None, "", "from-variable.toml"])
@pytest.mark.parametrize(
    "arguments",
    [
        ["stop"],
        ["stop", "--config", "a b.toml"],
        ["status", "--config=a=b.toml"],
        ["status", "--json"],
        ["status", "--config", "first.toml", "--json", "--config", "last.toml"],
        ["status", "--config", "--json"],
    ],
    ids=" ".join,
)
def test_the_fast_path_parses_like_typer(monkeypatch, arguments, variable):
    calls = []
    for modules, name in (((control, stop), "stop_heating"), ((control, status), "print_status")):
        for module in modules:
            monkeypatch.setattr(
                module, name, lambda path, name=name, **flags: calls.append((name, path, flags))
            )
    monkeypatch.delenv("THERMART_CONFIG", raising=False)
    if variable is not None:
        monkeypatch.setenv("THERMART_CONFIG", variable)
    match_fast_command(arguments)()
    assert CliRunner().invoke(create_app(arguments[0]), arguments).exit_code == 0
    fast_call, typer_call = calls
    assert fast_call == typer_call


@pytest.mark.parametrize(
    "line", ["", "--help", "stop --help", "stop --json", "status --config", "status now", "reset"]
)
def test_help_and_usage_errors_are_left_to_typer(line):
    assert match_fast_command(line.split()) is None


@pytest.mark.parametrize(
    "line", ["watch --port 70000", "inspect --width-mm 1,5", "simulate --support glass"]
)
def test_a_usage_error_names_the_option_and_the_value(line):
    command, option, value = line.split()
    result = CliRunner().invoke(create_app(command), [command, option, value])
    assert result.exit_code == 2
    assert f"Invalid value for '{option}': '{value}'" in result.output
