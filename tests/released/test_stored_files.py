"""Files that 0.1.0 wrote must open in every later release. Never regenerate the archive."""

import hashlib
import json

import numpy as np
import pytest

import thermart
from support.command import run_thermart
from thermart.station.config.loader import load_config
from thermart.station.persistent_state import StateStore

INSPECTION = "inspections/20270105-221536-7b32"
FRAMES_SHA256 = "eef166594613468ebd55bba93474d6e8a2d48a04c10465a40db8fc73cb1aefd5"


@pytest.fixture
def root(extract_archive, tmp_path):
    """A station's directory after one simulated inspection, its review and a training run."""
    return extract_archive("0.1.0", tmp_path)


def run_successfully(root, *arguments):
    process = run_thermart(*arguments, cwd=root)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def test_recording_loads_completely(root):
    sequence = thermart.load(root / INSPECTION)
    assert hashlib.sha256(sequence.frames.tobytes()).hexdigest() == FRAMES_SHA256
    assert (sequence.lamps.sum(), sequence.photo.shape) == (8, (480, 640, 3))
    assert sequence.inspection.setup.object == "Pietà"


def test_result_loads_and_its_components_are_reproducible(root):
    stored = thermart.Result.load(root / INSPECTION)
    recomputed = thermart.analyze(root / INSPECTION)
    assert stored.maps.keys() | {"slices", "structures"} == recomputed.maps.keys()
    assert stored.summary.input == recomputed.summary.input
    np.testing.assert_allclose(stored.maps["pct"][:3], recomputed.maps["pct"][:3], atol=1e-3)


def test_a_new_analysis_keeps_the_edits_and_the_issued_reports(root):
    issued = {path: path.read_bytes() for path in (root / INSPECTION / "reports").iterdir()}
    run_successfully(root, "analyze", INSPECTION, "--out", INSPECTION, "--model", "cae.onnx")
    assert "Hollow when tapped" in (root / INSPECTION / "reports/report-3.html").read_text()
    assert len(issued) == 2
    assert all(path.read_bytes() == html for path, html in issued.items())


def test_heat_log_and_persistent_state_load(root):
    (entry,) = json.loads(run_successfully(root, "heat-log", "--json"))
    assert (entry["inventory"], entry["lamp_s"]) == ("A 7", 8)
    state = StateStore(load_config(root / "station.toml").private_dir).initial_state
    assert state.faults == ()
    assert state.baseline.reference.mean() == pytest.approx(293.149, abs=1e-3)


def test_training_resumes_from_the_checkpoint(root):
    run_successfully(
        root, "train", "cae", INSPECTION, "--epochs", 1, "--resume", "--export", "resumed.onnx"
    )
    assert (root / "resumed.onnx").stat().st_size > 10_000
