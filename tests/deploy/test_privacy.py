"""No entry point stores a device id or contacts another machine.

Each program runs under strace in a loopback-only network namespace, with an empty home directory.
"""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from support.command import THERMART_COMMAND
from support.peers import require_dependency

NAMESPACE = ["unshare", "--map-root-user", "--net"]
# ONNX Runtime collects nothing when it sees a variable such as CI, so few are passed on.
INHERITED_VARIABLES = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
OPEN_MODEL = (
    "from thermart.models.runtime import SHIPPED_DIRECTORY, OnnxModel; "
    "OnnxModel(SHIPPED_DIRECTORY / 'cae.onnx')"
)


@pytest.fixture
def run_isolated(tmp_path):
    """Return a function that runs a command and lists its telemetry files and remote addresses."""
    require_dependency(shutil.which("strace"), "strace")
    require_dependency(not subprocess.run([*NAMESPACE, "true"]).returncode, "network namespaces")
    home, trace_path = tmp_path / "home", tmp_path / "trace"
    home.mkdir()

    def run_command(*command, **variables):
        environment = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
        environment |= {"HOME": str(home), "TMPDIR": str(home), **variables}
        enable_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "-"]
        strace = ["strace", "-f", "--seccomp-bpf", "-o", trace_path]
        strace += ["-e", "trace=connect,sendto,sendmsg,sendmmsg"]
        process = subprocess.run(
            [*NAMESPACE, *enable_loopback, *strace, *command],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stdout + process.stderr
        addresses = re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace_path.read_text())
        paths = [*home.glob(".cache/Microsoft/**/*"), *home.glob(".ses")]
        return {path.name for path in paths} | set(addresses) - {"127.0.0.1", "::1"}

    return run_command


@pytest.fixture
def frames_path(tmp_path):
    np.savez(
        tmp_path / "frames.npz",
        frames=np.random.default_rng(0).normal(295, 0.1, (12, 48, 64)),
        times_s=np.arange(12.0),
    )
    return tmp_path / "frames.npz"


def test_the_check_detects_telemetry_and_connections(run_isolated):
    program = "import onnxruntime, socket; socket.socket().connect_ex(('127.0.0.2', 9))"
    assert {"deviceid", "127.0.0.2"} <= run_isolated(sys.executable, "-c", program)


@pytest.mark.usefixtures("frames_path")
def test_the_python_api_sends_nothing_regardless_of_the_environment(run_isolated):
    program = "import thermart; thermart.analyze(thermart.load('frames.npz'), ['cpct'])"
    assert not run_isolated(sys.executable, "-c", program, ORT_DISABLE_TELEMETRY="0")


def test_the_station_and_its_analysis_process_send_nothing(run_isolated, frames_path, tmp_path):
    assert not run_isolated(*THERMART_COMMAND, "demo", "--headless", "--replay", frames_path)
    assert list(tmp_path.glob("inspections/*/report.html"))


def test_export_and_training_send_nothing(run_isolated):
    pytest.importorskip("torch")
    assert not run_isolated(sys.executable, "-c", "import thermart_export.onnx_export")


def test_a_program_that_imported_onnxruntime_first_has_its_events_disabled(run_isolated):
    program = f"""
import onnxruntime
from unittest.mock import patch
with patch.object(
    onnxruntime, "disable_telemetry_events", wraps=onnxruntime.disable_telemetry_events
) as disable_events:
    {OPEN_MODEL}
disable_events.assert_called_once()
"""
    run_isolated(sys.executable, "-c", program)
