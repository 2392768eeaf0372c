import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn.utils import parametrize

from support.paintings import run_in_process, save_recording, simulate_inspection
from thermart import ThermartError
from thermart.models.cae import Cae
from thermart.models.generator import Generator
from thermart_export.study.experiments import measure_diversity
from thermart_hardware.virtual.scene.panel import generate_panel
from thermart_training import trainer
from thermart_training.cae.task import CaeTask
from thermart_training.checkpoint import load_checkpoint
from thermart_training.datasets import read_training_sequence
from thermart_training.settings import CaeSettings
from thermart_training.sngan import network


def have_same_weights(first, second):
    first, second = load_checkpoint(first).weights, load_checkpoint(second).weights
    return all(torch.equal(first[name], second[name]) for name in first)


def test_the_sngan_has_the_papers_layers():
    generator, discriminator = (
        network.SnganGenerator(45, 59),
        network.Discriminator(45, 59, dropout=0.25),
    )
    up = [m for m in generator.modules() if isinstance(m, nn.ConvTranspose2d)]
    down = [m for m in discriminator.modules() if isinstance(m, nn.Conv2d)]
    assert [(m.kernel_size[0], m.stride[0]) for m in up] == [(3, 1)] + [(4, 2)] * 4
    assert [(m.kernel_size[0], m.stride[0]) for m in down] == [(4, 2)] * 4
    for layer in down:
        assert parametrize.is_parametrized(layer)
        spectral_norm = torch.linalg.matrix_norm(layer.weight.flatten(1), 2).item()
        assert spectral_norm == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("shape", [(1, 1), (7, 33), (16, 16), (31, 18)])
def test_the_sngan_takes_any_frame_size(shape):
    generated = network.SnganGenerator(*shape).generate_normalized(
        torch.randn(2, network.LATENT_SIZE)
    )
    assert generated.shape == (2, 1, *shape)
    assert network.Discriminator(*shape, dropout=0)(generated).shape == (2, 1)


def test_cae_loss_decreases_and_a_sample_grid_is_written(runs_directory):
    history = load_checkpoint(runs_directory / "cae").history
    assert history[-1]["mse"] < 0.8 * history[0]["mse"]
    with Image.open(runs_directory / "cae" / "samples.png") as grid:
        assert grid.size == (6 * 61, 3 * 47)


def test_generated_frames_span_heating_and_cooling(runs_directory, small_recording):
    diversity = measure_diversity(
        Generator(runs_directory / "sngan" / "model.onnx").sample_frames(), small_recording.frames
    )
    assert min(diversity.heating, diversity.cooling) >= 10
    assert diversity.distinct >= len(small_recording.frames) / 2
    assert diversity.span > 0.7 and diversity.spread > 0.6


def test_copies_of_one_frame_have_zero_diversity(small_recording):
    diversity = measure_diversity(
        np.repeat(small_recording.frames[20:21], 120, axis=0), small_recording.frames
    )
    assert (diversity.heating, diversity.distinct, diversity.span, diversity.spread) == (0, 1, 0, 0)


@pytest.mark.parametrize("kind", ["cae", "sngan"])
def test_resumed_run_equals_an_uninterrupted_run(kind, recording_path, tmp_path):
    def run_training(name, *options):
        return run_in_process("train", kind, recording_path, "--out", tmp_path / name, *options)

    run_training("uninterrupted", "--epochs", 3)
    run_training("resumed", "--epochs", 1)
    run_training("other", "--epochs", 3, "--seed", 1)
    assert "epoch 1/3" not in run_training("resumed", "--epochs", 3, "--resume")
    assert have_same_weights(tmp_path / "uninterrupted", tmp_path / "resumed")
    assert not have_same_weights(tmp_path / "uninterrupted", tmp_path / "other")


def test_an_interrupted_run_keeps_its_last_checkpoint(recording_path, tmp_path, monkeypatch):
    def interrupt(completed, total, losses):
        if completed == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "_CHECKPOINT_INTERVAL_S", 0)
    settings, sequences = CaeSettings(), [read_training_sequence(recording_path)]
    with pytest.raises(KeyboardInterrupt):
        trainer.train_network(
            lambda device: CaeTask(sequences, settings, device),
            settings,
            tmp_path,
            on_epoch=interrupt,
        )
    assert "after 2 of its 50 epochs" in run_in_process("export", tmp_path)
    assert Cae(tmp_path / "model.onnx").card.settings["epochs"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "add --resume"),
        (("--resume",), "trained with rate 0.002"),
        (("--resume", "--rate", 0.002, "--epochs", 1), "already trained for 3"),
        (("--epochs", 0), "--epochs is out of range"),
        (("--rate", "nan"), "--rate is out of range"),
    ],
)
def test_a_run_is_never_overwritten(options, message, runs_directory, recording_path):
    before = (runs_directory / "cae" / "checkpoint.pt").read_bytes()
    with pytest.raises(ThermartError, match=message):
        run_in_process("train", "cae", recording_path, "--out", runs_directory / "cae", *options)
    assert (runs_directory / "cae" / "checkpoint.pt").read_bytes() == before


def test_cae_accepts_several_views_and_sngan_rejects_them(runs_directory, recording_path, tmp_path):
    panel = generate_panel(np.random.default_rng(1), (30, 41))
    other = save_recording(simulate_inspection(panel, heat_s=8, cool_s=8), tmp_path / "other.npz")
    run_in_process("train", "cae", recording_path, other, "--out", tmp_path / "cae", "--epochs", 1)
    assert len(load_checkpoint(tmp_path / "cae").card.sources) == 2
    with pytest.raises(ThermartError, match="different paintings or views"):
        run_in_process("train", "sngan", recording_path, other, "--out", tmp_path / "sngan")
    with pytest.raises(ThermartError, match="other frames"):
        run_in_process("train", "cae", other, "--out", runs_directory / "cae", "--resume")


def test_dead_pixel_is_replaced_before_training(small_recording, tmp_path):
    frames = small_recording.frames.copy()
    frames[:, 3, 4] = np.nan
    np.savez(tmp_path / "dead.npz", frames=frames)
    assert np.isfinite(read_training_sequence(tmp_path / "dead.npz", repair=False).frames).all()


def test_denoiser_trains_and_exports(small_recording, tmp_path):
    model = tmp_path / "cae.onnx"
    options = "--panels", 1, "--epochs", 2, "--export", model
    run_in_process("train", "denoiser", "--out", tmp_path, *options)
    assert load_checkpoint(tmp_path).weights["mixing"].any()
    assert (
        Cae(model).denoise_frames(small_recording.frames, "counts").shape
        == small_recording.frames.shape
    )
