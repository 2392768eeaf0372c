import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

from support.command import run_expecting_error
from support.paintings import run_in_process
from thermart import ThermartError
from thermart.models.cae import SHIPPED_CAE, Cae
from thermart.models.card import ModelCard, apply_seal
from thermart.models.runtime import SHIPPED_DIRECTORY, OnnxModel
from thermart_export.onnx_export import export_network
from thermart_training.cae.network import PaperCae
from thermart_training.checkpoint import build_network, load_checkpoint
from thermart_training.denoiser.network import Denoiser

WITHOUT_TORCH = (
    "import sys; sys.modules['torch'] = sys.modules['onnx'] = None;"
    "from thermart.cli import main; main()"
)


@pytest.mark.parametrize("kind", ["cae", "sngan"])
def test_exported_model_passes_the_checker_and_records_its_provenance(kind, runs_directory):
    onnx.checker.check_model(runs_directory / kind / "model.onnx", full_check=True)
    card = OnnxModel(runs_directory / kind / "model.onnx").card
    assert b"network.py" not in (runs_directory / kind / "model.onnx").read_bytes()
    assert (card.format, card.unit, card.sources[0].name) == (1, "kelvin", "tiny.npz")
    assert card.settings["batch"] == 30 and card.parity <= 1e-4


def test_exported_cae_includes_its_scaling(runs_directory, small_recording):
    with torch.no_grad():
        expected = build_network(load_checkpoint(runs_directory / "cae"))(
            torch.tensor(small_recording.frames)[:, None]
        )
    cae = Cae(runs_directory / "cae" / "model.onnx")
    reconstructed = cae.denoise_frames(small_recording.frames, "kelvin")
    np.testing.assert_allclose(reconstructed, expected[:, 0], atol=1e-3, rtol=0)
    np.testing.assert_allclose(
        cae.denoise_frames(small_recording.frames + 9, "kelvin") - 9, reconstructed, atol=1e-3
    )


def test_streamed_denoiser_matches_its_batch_form(tmp_path):
    torch.manual_seed(0)
    network, frames = Denoiser(), torch.randn(12, 1, 32, 48).cumsum(0)
    with torch.no_grad():
        for weights in network.parameters():
            weights += 0.2 * torch.randn_like(weights)
        expected = network.denoise_sequence(frames)
    export_network(network, ModelCard(kind="cae"), tmp_path / "cae.onnx")
    streamed = Cae(tmp_path / "cae.onnx").denoise_frames(frames[:, 0].numpy(), "counts")
    np.testing.assert_allclose(streamed, expected[:, 0], atol=1e-4)


def test_analyze_runs_both_kinds_without_torch(runs_directory, recording_path, tmp_path):
    command = [sys.executable, "-c", WITHOUT_TORCH, "analyze", recording_path, "--out", tmp_path]
    for kind in "cae", "sngan":
        command += ["--model", runs_directory / kind / "model.onnx"]
    subprocess.run([*command, "--method", "spct"], check=True, timeout=240)
    with np.load(tmp_path / "maps.npz") as maps:
        for name in "spct", "gpct", "cpct", "cpct_standardized":
            assert maps[name].shape == (8, 45, 59) and maps[name][0].any()


def test_a_graph_that_differs_from_torch_is_not_written(tmp_path):
    class MismatchedCae(PaperCae):
        def forward(self, frame):
            return super().forward(frame) + (2e-4 if torch.onnx.is_in_onnx_export() else 0)

    with pytest.raises(ThermartError, match=r"differ by 0\.0002"):
        export_network(MismatchedCae(), ModelCard(kind="cae"), tmp_path / "cae.onnx")
    assert not list(tmp_path.iterdir())


def test_export_keeps_an_existing_model_and_rejects_a_corrupt_checkpoint(runs_directory, tmp_path):
    run = shutil.copytree(runs_directory / "cae", tmp_path / "run")
    with pytest.raises(ThermartError, match="--replace"):
        run_in_process("export", run)
    content = bytearray((run / "checkpoint.pt").read_bytes())
    weights = load_checkpoint(run).weights["layers.0.bias"].numpy().tobytes()
    content[content.index(weights)] ^= 1
    (run / "checkpoint.pt").write_bytes(content)
    with pytest.raises(ThermartError, match="corrupt"):
        run_in_process("export", run, "--replace")


def test_bit_flip_or_truncation_of_a_model_is_rejected(tmp_path):
    content = SHIPPED_CAE.read_bytes()
    for offset in np.linspace(0, len(content) - 1, 60).astype(int):
        flipped = content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
        for corrupt in flipped, content[:offset]:
            (tmp_path / "cae.onnx").write_bytes(corrupt)
            with pytest.raises(ThermartError, match=r"corrupt|truncated"):
                Cae(tmp_path / "cae.onnx")


def test_analyze_reports_a_corrupt_model_in_one_line(recording_path, tmp_path):
    (tmp_path / "cae.onnx").write_bytes(SHIPPED_CAE.read_bytes()[:2000])
    line = run_expecting_error(
        "analyze", recording_path, "--out", tmp_path / "out", "--model", tmp_path / "cae.onnx"
    )
    assert "cae.onnx is truncated" in line


def test_wrong_kind_unit_or_format_is_rejected(runs_directory, tmp_path):
    with pytest.raises(ThermartError, match="generator model, expected a cae model"):
        Cae(runs_directory / "sngan" / "model.onnx")
    with pytest.raises(ThermartError, match="trained on kelvin and these frames are in counts"):
        Cae(runs_directory / "cae" / "model.onnx").check_input((45, 59), "counts")
    newer = SHIPPED_CAE.read_bytes().replace(b'"format":1', b'"format":2')
    (tmp_path / "newer.onnx").write_bytes(apply_seal(newer))
    with pytest.raises(ThermartError, match="format version 2"):
        Cae(tmp_path / "newer.onnx")


def test_shipped_models_are_valid_and_under_10_mb():
    files = list(SHIPPED_DIRECTORY.glob("*.onnx"))
    assert {OnnxModel(file).card.kind for file in files} == {"cae", "generator", "detector"}
    assert sum(file.stat().st_size for file in files) < 10e6
