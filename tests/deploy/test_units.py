"""The units, as systemd reads them. `install.sh` in this directory boots them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from support.peers import require_dependency

CHECKOUT = Path(__file__).parents[2]
UNITS = ["thermart-station.service", "thermart-page.service"]


@pytest.fixture
def root(tmp_path):
    """A system with the units where the installer puts them, and the programs that they name."""
    require_dependency(shutil.which("systemd-analyze"), "systemd-analyze")
    shutil.copytree(CHECKOUT / "deploy/system", tmp_path / "usr/local")
    shutil.copytree("/lib/systemd/system", tmp_path / "lib/systemd/system", symlinks=True)
    for program in ("opt/thermart/current/venv/bin/thermart", "bin/sh"):
        (tmp_path / program).parent.mkdir(parents=True)
        (tmp_path / program).touch(mode=0o755)
    return tmp_path


def run_systemd_analyze(root, *arguments):
    command = ["systemd-analyze", f"--root={root}", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def verify_unit(root, unit):
    # Without this option, a misspelt key is only a warning.
    return run_systemd_analyze(root, "verify", "--recursive-errors=no", unit)


@pytest.mark.parametrize("unit", UNITS)
def test_systemd_reports_no_error(root, unit):
    process = verify_unit(root, unit)
    assert (process.returncode, process.stderr) == (0, "")


def test_a_misspelt_key_fails_verification(root):
    unit = root / "usr/local/lib/systemd/system" / UNITS[0]
    unit.write_text(unit.read_text().replace("WatchdogSec", "WatchdogSecs"))
    process = verify_unit(root, UNITS[0])
    assert process.returncode != 0
    assert "WatchdogSecs" in process.stderr


@pytest.mark.parametrize("unit", UNITS)
def test_the_unit_is_confined(root, unit):
    process = run_systemd_analyze(
        root, "security", "--offline=yes", "--threshold=20", "--json=short", unit
    )
    assert process.returncode == 0, process.stdout + process.stderr
    enabled_settings = {row["json_field"] for row in json.loads(process.stdout) if row["set"]}
    assert {
        "UserOrDynamicUser",
        "NoNewPrivileges",
        "ProtectSystem",
        "ProtectHome",
    } <= enabled_settings


def test_shellcheck_passes_the_scripts():
    require_dependency(shutil.which("shellcheck"), "shellcheck")
    patterns = ("deploy/*.sh", "deploy/system/bin/*", "tests/deploy/*.sh", ".ci/wheel")
    scripts = [path for pattern in patterns for path in CHECKOUT.glob(pattern)]
    process = subprocess.run(["shellcheck", *scripts], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
