"""A station's directory that 0.2.0 wrote. Never regenerate the archive.

It holds one simulated inspection with edits, the persistent state with a latched fault, one
ZeroMQ message of each kind, and a one-epoch checkpoint of each network with its ONNX export.
"""

import base64
import json
import shutil
from functools import partial

import msgspec
import numpy as np
import pytest
import torch

import thermart
from support.paintings import run_in_process
from support.results import read_notes, read_review
from thermart.models.card import CARD_KEY, decode_card
from thermart.models.detector import Detector
from thermart.models.runtime import OnnxModel, open_session
from thermart.station.config.loader import load_config
from thermart.station.persistent_state import StateStore
from thermart.storage.heat_log import read_entries
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.wire import protocol
from thermart_export.onnx_export import TOLERANCE, measure_parity
from thermart_training.checkpoint import build_network, get_architecture, load_checkpoint
from thermart_training.denoiser.dataset import SHAPE, DenoiserExample
from thermart_training.denoiser.task import DenoiserTask
from thermart_training.settings import DenoiserSettings
from thermart_training.trainer import train_network

INSPECTION_ID = "20270107-183810-dbb6"
INSPECTION = f"inspections/{INSPECTION_ID}"
ARCHITECTURES = {
    "cae": "PaperCae",
    "sngan": "Generator",
    "denoiser": "Denoiser",
    "detector": "DetectorNet",
}


@pytest.fixture(scope="module")
def root(extract_archive, tmp_path_factory):
    """Shared by the tests of this module, which must not write to it."""
    return extract_archive("0.2.0-station", tmp_path_factory.mktemp("station"))


def test_inspection_opens_with_its_edits(root):
    directory = root / INSPECTION
    assert thermart.load(directory).frames.shape == (43, 32, 40)
    assert [finding.area_px for finding in thermart.Result.load(directory).findings] == [8, 4]
    details = read_review(directory).details
    assert (details.object, details.operator) == ("Pietà", "Zoë")
    assert details.remarks == "Lifts near the frame"
    assert list(read_notes(directory).values()) == ["Hollow when tapped"]
    assert InspectionDirectory(directory).find_altered_files() == []


def test_persistent_state_and_heat_log_load(root):
    state = StateStore(load_config(root / "station.toml").private_dir).initial_state
    assert [fault.code for fault in state.faults] == ["held_up"]
    assert state.baseline.reference.mean() == pytest.approx(293.1496, abs=1e-3)
    (entry,) = read_entries(root / "inspections")
    assert (entry.inventory, entry.outcome, entry.lamp_s) == ("A 7", "complete", 12)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_checkpoint_matches_its_onnx_file(root, name):
    checkpoint = load_checkpoint(root / name)
    network = build_network(checkpoint)
    assert get_architecture(network) == checkpoint.architecture == ARCHITECTURES[name]
    torch.manual_seed(0)
    with torch.no_grad():
        inputs = network.create_example_inputs()
        assert measure_parity(network, (root / f"{name}.onnx").read_bytes(), inputs) <= TOLERANCE


def assert_resumed(stored_directory, resumed_directory):
    """Check that the second epoch continued from the stored history and optimiser state."""
    stored, resumed = load_checkpoint(stored_directory), load_checkpoint(resumed_directory)
    assert resumed.history[:-1] == stored.history
    stored_step, resumed_step = (
        checkpoint.training[-1]["state"][0]["step"] for checkpoint in (stored, resumed)
    )
    assert resumed_step > stored_step > 0


@pytest.mark.parametrize("name", ["cae", "sngan"])
def test_training_on_a_recording_resumes(root, name, tmp_path):
    directory = shutil.copytree(root / name, tmp_path / name)
    run_in_process("train", name, root / INSPECTION, "--out", directory, "--epochs", 2, "--resume")
    assert_resumed(root / name, directory)


def create_denoiser_task(settings, device):
    pixel_count = SHAPE[0] * SHAPE[1]
    weights = torch.rand(2, pixel_count) * 2 / pixel_count
    example = DenoiserExample(
        torch.randn(16, 14), torch.randn(14, pixel_count), weights[:1].T, weights[1]
    )
    return DenoiserTask([example] * 2, settings, device)


def test_training_the_denoiser_resumes(root, tmp_path):
    """Random examples replace the simulated panels, which are slow to compute."""
    directory = shutil.copytree(root / "denoiser", tmp_path / "denoiser")
    settings = DenoiserSettings(panels=1, epochs=2)
    train_network(partial(create_denoiser_task, settings), settings, directory, resume=True)
    assert_resumed(root / "denoiser", directory)


def test_a_detector_checkpoint_exports_and_is_not_resumed(root, tmp_path):
    directory = shutil.copytree(root / "detector", tmp_path / "detector")
    with pytest.raises(thermart.ThermartError, match="can be exported but not resumed"):
        run_in_process("train", "detector", "--out", directory, "--resume")
    run_in_process("export", directory)
    expected = Detector(root / "detector.onnx").calibration
    assert Detector(directory / "model.onnx").calibration == expected


@pytest.mark.parametrize(
    ("name", "map_name"),
    [("cae", "cpct"), ("denoiser", "cpct"), ("sngan", "gpct"), ("detector", "defects")],
)
def test_model_runs_in_an_analysis(root, name, map_name):
    path = root / f"{name}.onnx"
    result = thermart.analyze(root / INSPECTION, ["pct"], models=[path])
    model = OnnxModel(path)
    assert result.summary.models[model.card.kind] == model.sha256
    assert np.isfinite(result.maps[map_name]).all() and result.maps[map_name].any()


def test_unknown_card_and_checkpoint_fields_are_ignored(root, tmp_path):
    session = open_session((root / "cae.onnx").read_bytes())
    card = json.loads(session.get_modelmeta().custom_metadata_map[CARD_KEY])
    card["added"] = card["sources"][0]["added"] = 1
    assert decode_card(json.dumps(card), "cae.onnx") == OnnxModel(root / "cae.onnx").card

    fields = torch.load(root / "cae" / "checkpoint.pt")
    fields["added"] = fields["card"]["added"] = 1
    torch.save(fields, tmp_path / "checkpoint.pt")
    assert load_checkpoint(tmp_path).card == load_checkpoint(root / "cae").card
    torch.save(fields | {"format": 2}, tmp_path / "checkpoint.pt")
    with pytest.raises(thermart.ThermartError, match="format version 2"):
        load_checkpoint(tmp_path)


def read_message(root, kind):
    parts = json.loads((root / "messages.json").read_text())[kind]
    (packet,) = protocol.decode_packets([base64.b64decode(part) for part in parts])
    return packet.to_message(snapshot=False)


def assert_contains(actual, expected):
    """Check that `actual` has every value of the JSON document `expected`, at the same path."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


@pytest.mark.parametrize(
    ("kind", "header_type", "array_count"),
    [
        ("state", protocol.StateHeader, 0),
        ("frame", protocol.FrameHeader, 1),
        ("components", protocol.ComponentsHeader, 1),
        ("defects", protocol.DefectsHeader, 4),
        ("result", protocol.ResultHeader, 8),
    ],
)
def test_message_decodes_without_losing_a_field(root, kind, header_type, array_count):
    message = read_message(root, kind)
    assert message.kind == kind
    assert [array.shape[-2:] for array in message.arrays.values()] == [(32, 40)] * array_count
    header = protocol.decode_header(message, header_type)
    assert_contains(msgspec.to_builtins(header), message.header)


def test_state_message_decodes_to_the_typed_state(root):
    state = protocol.decode_header(read_message(root, "state"), protocol.StateHeader)
    assert (state.state, state.lamps, state.limits.max_rise_k) == ("idle", (False, False), 5)
    assert (state.run.id, state.run.setup.object) == (INSPECTION_ID, "Pietà")
