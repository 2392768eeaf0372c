"""Recordings that come from outside this project, and that nothing was fitted on."""

import cv2
import numpy as np
import pytest

import thermart
from thermart.analysis import metrics


@pytest.mark.parametrize(("name", "min_found_count"), [("inserts", 5), ("field", 6), ("sound", 0)])
def test_independent_simulated_panels(shared, name, min_found_count):
    maps = thermart.analyze(shared / f"reference/{name}.npz", ["pct"]).maps
    labels = np.load(shared / f"reference/{name}.truth.npz")["labels"]
    matches = metrics.match_findings(maps["findings"], labels)
    assert len(matches.found) >= min_found_count
    assert not matches.false
    assert maps["visible"].mean() >= 0.95
    if labels.any():
        assert metrics.compute_average_precision(maps["defects"], labels) >= 0.9
        level = maps["contrast"][metrics.compute_background_mask(labels, 8)].mean()
        for finding_id in matches.found.values():
            assert maps["contrast"][maps["findings"] == finding_id].mean() > level + 2


def test_all_three_inserts_of_a_real_plate(shared):
    result = thermart.analyze(shared / "samples/cfrp-cooling.npz", ["pct"])
    labels = cv2.connectedComponents(cv2.imread(str(shared / "samples/cfrp-mask.png"), 0))[1]
    assert result.summary.path == "model-free"
    assert len(metrics.match_findings(result.maps["findings"], labels).found) == 3
    assert metrics.compute_average_precision(result.maps["defects"], labels) >= 0.95
