"""Scores the model-free path on simulated recordings, and fits the weights of its confidence.

Run as `python benchmarks/model_free.py [RECORDINGS]`.
"""

import sys
from collections import defaultdict

import numpy as np
from sklearn.linear_model import LogisticRegression

import thermart
from thermart.analysis.detection.findings import find_candidates
from thermart.analysis.metrics import compute_average_precision, match_findings
from thermart.domain.methods import PCT
from thermart_hardware.virtual.foreign import (
    add_background,
    apply_auto_scaling,
    crop_to_cooling,
    generate_plate,
)
from thermart_hardware.virtual.scene.panel import generate_panel
from thermart_hardware.virtual.simulate import SimulatedRecording, record_panel

KINDS = (
    "plate, cooling only",
    "plate, auto-scaled video",
    "painting, cooling only",
    "plate and background, cooling only",
    "plate and background, auto-scaled video",
)


def simulate_recording(kind: str, rng: np.random.Generator) -> SimulatedRecording:
    shape = (106, 120) if rng.random() < 0.5 else (160, 216)
    defect_count = 0 if rng.random() < 0.2 else int(rng.integers(2, 7))
    if kind.startswith("painting"):
        panel = generate_panel(rng, shape, defect_count=defect_count)
        return crop_to_cooling(
            record_panel(rng, panel, rise_k=rng.uniform(3, 8), camera_faults=False)
        )
    plan = {"heat_s": int(rng.integers(1, 8)), "cool_s": int(rng.integers(50, 100))}
    plate = generate_plate(rng, shape, defect_count=defect_count, mark_count=int(rng.integers(3)))
    cooling = crop_to_cooling(
        record_panel(rng, plate, rise_k=rng.uniform(2, 12), camera_faults=False, **plan)
    )
    if "background" in kind:
        cooling, background = add_background(rng, cooling)
        plate.labels[background] = 0
    return apply_auto_scaling(rng, cooling) if kind.endswith("video") else cooling


def main(recording_count: int = 150) -> None:
    scores, evidence, is_true_finding = defaultdict(list), [], []
    for seed in range(recording_count):
        kind = KINDS[seed % len(KINDS)]
        recording = simulate_recording(kind, np.random.default_rng([7, seed]))
        sequence = thermart.Sequence(
            frames=recording.frames, unit="counts", times_s=recording.times_s
        )
        maps, labels = thermart.analyze(sequence, methods=[PCT.name]).maps, recording.panel.labels
        labels = labels * maps["visible"]
        matches = match_findings(maps["findings"], labels)
        precision = compute_average_precision(maps["defects"], labels)
        scores[kind].append(
            (
                precision,
                len(matches.found),
                len(matches.missed),
                len(matches.false),
                maps["visible"].mean(),
            )
        )
        candidates = find_candidates(maps["defects"])
        false = match_findings(candidates.labels, recording.panel.labels).false
        evidence += list(candidates.evidence[:, :2])
        is_true_finding += [label + 1 not in false for label in range(len(candidates.evidence))]
    for kind, rows in scores.items():
        precision, found, missed, false, visible = np.array(rows).T
        print(
            f"{kind}: average precision {np.nanmean(precision):.2f}, found "
            f"{found.sum():.0f} of {(found + missed).sum():.0f}, "
            f"{false.mean():.2f} false per recording, {visible.mean():.0%} visible"
        )
    weights = (
        LogisticRegression(fit_intercept=False, alpha=1 / 3).fit(evidence, is_true_finding).coef_[0]
    )
    print("CONFIDENCE =", (*weights.round(2).tolist(), 0.0, 0.0))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
