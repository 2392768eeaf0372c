from functools import partial

import numpy as np
import pytest
import torch

import thermart
from support.command import run_thermart
from support.paintings import run_in_process
from thermart.models.detector import Detector
from thermart_hardware.virtual.simulate import simulate
from thermart_training import trainer
from thermart_training.detector import dataset
from thermart_training.detector.calibration import compute_spread, compute_threshold
from thermart_training.detector.task import DetectorTask
from thermart_training.settings import DetectorSettings


def test_a_tiny_detector_is_trained_calibrated_exported_and_run(tmp_path):
    model = tmp_path / "tiny.onnx"
    options = (
        "--panels",
        2,
        "--epochs",
        2,
        "--repeats",
        2,
        "--out",
        tmp_path / "run",
        "--export",
        model,
    )
    process = run_thermart("train", "detector", "--widths", 8, 8, 16, 16, *options)
    assert process.returncode == 0, process.stderr
    assert (tmp_path / "run/samples.png").exists()
    recording = simulate(0, shape=(50, 70))
    sequence = thermart.Sequence(
        frames=recording.frames, unit="kelvin", times_s=recording.times_s, lamps=recording.lamps
    )
    result = thermart.analyze(sequence, ["pct"], models=[model])
    assert result.summary.models == {"detector": Detector(model).sha256}
    assert result.maps["defects"].shape == (50, 70)
    assert Detector(model).card.settings["widths"] == [8, 8, 16, 16]


def test_a_width_of_zero_is_refused_by_name(tmp_path):
    with pytest.raises(thermart.ThermartError, match="--widths is out of range"):
        run_in_process("train", "detector", "--out", tmp_path, "--widths", 8, 0, 8, 8)


def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "SHAPE", (32, 48))
    monkeypatch.setattr(trainer, "_CHECKPOINT_INTERVAL_S", -1)
    examples = [dataset.simulate_examples(0, index) for index in range(3)]
    settings = DetectorSettings(panels=3, epochs=3, repeats=2, batch=4, widths=(4, 4, 4, 4))

    def train(name, **options):
        create_task = partial(DetectorTask, iter(examples), settings)
        return trainer.train_network(create_task, settings, tmp_path / name, **options)

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("resumed", on_epoch=interrupt)
    torch.testing.assert_close(
        train("resumed", resume=True).weights, train("whole").weights, rtol=0, atol=0
    )


def test_the_threshold_admits_at_most_the_given_number_of_false_findings():
    confidence = [0.9, 0.2, 0.7, 0.8]
    assert 0.8 < compute_threshold(confidence, 1.9, 0.5) < 0.802
    assert compute_threshold(confidence, 3, 0.5) == compute_threshold([], 0, 0.5) == 0.5


def test_the_spread_covers_the_given_fraction_of_laplace_errors():
    errors = np.random.default_rng(0).exponential(1, 4000).tolist()
    assert compute_spread(errors, 0.85) == pytest.approx(compute_spread([], 0.85), rel=0.05)
    assert np.mean(np.array(errors) <= compute_spread(errors, 0.85)) == pytest.approx(
        0.85, abs=0.01
    )
