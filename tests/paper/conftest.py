import numpy as np
import pytest

from support.paintings import run_in_process, save_recording, simulate_inspection
from thermart_hardware.virtual.scene.panel import build_demo_panel


@pytest.fixture(scope="session")
def small_recording():
    """A short inspection of the demo painting, with a frame shape that no stride divides."""
    return simulate_inspection(build_demo_panel((45, 59)), heat_s=14, cool_s=22)


@pytest.fixture(scope="session")
def recording_path(small_recording, tmp_path_factory):
    path = save_recording(small_recording, tmp_path_factory.mktemp("tiny") / "tiny.npz")
    np.savez(path.with_suffix(".truth.npz"), labels=small_recording.panel.labels)
    return path


@pytest.fixture(scope="session")
def runs_directory(recording_path, tmp_path_factory):
    """A directory with the runs cae/ and sngan/, each with its model.onnx."""
    directory = tmp_path_factory.mktemp("trained")
    for kind, epochs in ("cae", 3), ("sngan", 40):
        options = "--out", directory / kind, "--epochs", epochs, "--rate", 0.002
        run_in_process("train", kind, recording_path, *options)
        run_in_process("export", directory / kind)
    return directory
