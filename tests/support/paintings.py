"""Simulated inspections for the network tests, and an in-process command runner."""

import numpy as np
from typer.testing import CliRunner

from thermart.cli.app import create_app
from thermart_hardware.virtual.scene.sensor import SensorNoise
from thermart_hardware.virtual.simulate import record_panel


def simulate_inspection(panel, *, seed=0, rise_k=5.0, heat_s=60, cool_s=100):
    plan = {"rise_k": rise_k, "baseline_s": 0, "heat_s": heat_s, "cool_s": cool_s}
    return record_panel(
        np.random.default_rng(seed), panel, noise=SensorNoise(), camera_faults=False, **plan
    )


def save_recording(recording, path):
    timing = {"times": recording.times_s, "lamps": recording.lamps}
    np.savez(path, frames=recording.frames, unit="kelvin", **timing)
    return path


def run_in_process(*arguments):
    """Run a command in this interpreter, which imports torch only once. Errors propagate."""
    result = CliRunner().invoke(create_app(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output
