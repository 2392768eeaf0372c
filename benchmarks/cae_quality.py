"""Scores PCT after the shipped CAE and after a blur.

It uses held-out simulated panels, or each FILE.npz argument with its ground truth, FILE.truth.npz.
"""

import sys
from pathlib import Path

import numpy as np

from thermart.analysis.metrics import score_components
from thermart.models.cae import Cae
from thermart.recordings.ground_truth import read_ground_truth
from thermart_export.study.experiments import blur_frames, compute_pct_variants
from thermart_hardware.virtual.scene.panel import generate_panel
from thermart_hardware.virtual.simulate import record_panel
from thermart_training.datasets import read_training_sequence

PANEL_COUNT = 24


def compare_filters(name, frames, labels, denoised):
    """Print and return the mean SNR, then the average precision, of PCT, blur and CPCT."""
    variants = frames, blur_frames(frames), denoised
    scores = [score_components(compute_pct_variants(variant), labels) for variant in variants]
    snr, precision = np.transpose([(score.mean_snr, score.average_precision) for score in scores])
    print(f"{name:<12} SNR {snr.round(2)}  average precision {precision.round(2)}", flush=True)
    return [*snr / snr[0], *precision]


def score_simulated_panels(cae):
    rows, errors = [], []
    for seed in range(PANEL_COUNT):
        rng = np.random.default_rng([1_000_003, seed])
        panel = generate_panel(rng, (144, 192), pitch_mm=rng.uniform(0.66, 1.1), defect_count=5)
        plan = {"rise_k": rng.uniform(3, 8), "heat_s": int(rng.integers(45, 91)), "cool_s": 150}
        recording = record_panel(rng, panel, camera_faults=False, **plan)
        denoised = cae.denoise_frames(recording.frames, "kelvin")
        rows.append(compare_filters(f"panel {seed}", recording.frames, panel.labels, denoised))
        errors.append(
            np.std(denoised - recording.clean) / np.std(recording.frames - recording.clean)
        )
    print_means(rows)
    print(
        f"residual error relative to the input's: mean {np.mean(errors):.2f}, max {max(errors):.2f}"
    )


def print_means(rows):
    means = np.mean(rows, axis=0).round(2)
    print(f"PCT, blur, CPCT: SNR relative to PCT {means[:3]}, average precision {means[3:]}")


def main(files):
    cae, rows = Cae(), []
    for file in map(Path, files):
        sequence = read_training_sequence(file)
        labels = read_ground_truth(file.with_suffix(".truth.npz"), sequence.frames.shape[1:])
        rows.append(
            compare_filters(
                file.stem,
                sequence.frames,
                labels,
                cae.denoise_frames(sequence.frames, sequence.unit),
            )
        )
    print_means(rows) if files else score_simulated_panels(cae)


if __name__ == "__main__":
    main(sys.argv[1:])
