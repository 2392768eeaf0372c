import json

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

from support.command import run_expecting_error
from support.paintings import run_in_process
from thermart import ThermartError, load, pct
from thermart.analysis import metrics
from thermart.analysis.metrics import score_components
from thermart.recordings.ground_truth import read_ground_truth


@pytest.fixture
def labels():
    labels = np.zeros((50, 62), np.int32)
    labels[8:16, 8:16], labels[32:40, 40:52] = 1, 2
    return labels


def test_snr_ignores_the_halo_around_a_defect(labels):
    image = np.where(np.indices(labels.shape).sum(0) % 2, 0.5, -0.5)
    image[2:22, 8:16] = 100
    image[labels == 1], image[labels == 2] = 3, -1
    assert metrics.compute_snr(image, labels) == pytest.approx([6, 2], abs=0.01)
    assert metrics.compute_snr(np.ones(labels.shape), labels).tolist() == [0, 0]


def test_average_precision_agrees_with_scikit_learn_on_ties(labels):
    scores = np.random.default_rng(0).integers(0, 9, labels.shape) + 3 * (labels > 0)
    scored = (labels > 0) | metrics.compute_background_mask(labels, 2)
    assert not scored[17, 10] and scored[18, 10]
    expected = average_precision_score(labels[scored] > 0, scores[scored])
    assert metrics.compute_average_precision(scores, labels) == pytest.approx(expected)
    assert metrics.compute_best_average_precision(-scores[None], labels) == pytest.approx(expected)


def test_a_finding_near_a_defect_is_neither_found_nor_false(labels):
    findings = np.zeros_like(labels)
    findings[8:16, 8:11], findings[32:40, 40:43], findings[2:5, 40:45] = 7, 3, 4
    assert metrics.match_findings(findings, labels) == metrics.FindingMatches({1: 7}, [2], [4])
    assert metrics.match_findings(findings, 0 * labels).false == [3, 4, 7]


def test_f_score_counts_cells(labels):
    image = (labels > 0).astype(float)
    image[8:12, 8:12], image[0:4, 40:48] = 0, 1
    precision, recall = 3 / 5, 3 / 4
    for beta in 1, 2:
        expected = (beta**2 + 1) * precision * recall / (beta**2 * precision + recall)
        assert metrics.compute_f_score(-image, labels, beta=beta)[0] == pytest.approx(expected)


def test_pct_matches_the_published_scores_of_the_reference_panel(shared):
    frames = load(shared / "reference" / "inserts.npz").frames
    labels = read_ground_truth(shared / "reference" / "inserts.truth.npz", frames.shape[1:])
    scores = score_components(np.concatenate([pct(frames), pct(frames, standardize=True)]), labels)
    assert scores.average_precision == pytest.approx(0.66, abs=0.01)
    assert scores.mean_snr == pytest.approx(6.7, abs=0.1)


@pytest.mark.parametrize(
    ("name", "mode"), [("m.png", "L"), ("m.PNG", "RGBA"), ("m.bmp", "1"), ("m.jpg", "RGB")]
)
def test_mask_image_gets_one_label_per_connected_component(name, mode, labels, tmp_path):
    Image.fromarray((labels > 0).astype(np.uint8) * 255).convert(mode).save(tmp_path / name)
    np.testing.assert_array_equal(read_ground_truth(tmp_path / name, labels.shape), labels)


def test_invalid_mask_is_rejected(labels, tmp_path):
    np.save(tmp_path / "inverted.npy", labels == 0)
    (tmp_path / "text.npz").write_text("labels")
    for name, shape, message in [
        ("inverted.npy", labels.shape, "sound must be 0"),
        ("inverted.npy", (5, 6), "expected 5 × 6 pixels, got 50 × 62"),
        ("text.npz", labels.shape, "corrupt"),
    ]:
        with pytest.raises(ThermartError, match=message):
            read_ground_truth(tmp_path / name, shape)


def test_named_labels_may_cover_most_of_the_view(tmp_path):
    labels = np.tile(np.arange(60) < 42, (40, 1))
    np.savez(tmp_path / "truth.npz", labels=labels)
    np.testing.assert_array_equal(read_ground_truth(tmp_path / "truth.npz", labels.shape), labels)


def test_score_reads_a_result_directory(labels, tmp_path):
    noise = np.random.default_rng(0).normal(size=(2, *labels.shape))
    np.savez(tmp_path / "truth.npz", labels=labels, depth_mm=[1, 2])
    np.savez(
        tmp_path / "maps.npz",
        pct=noise,
        pct_standardized=noise - 20 * (labels > 0),
        defects=labels > 0,
        contrast=noise[0] - 20 * (labels > 0),
        findings=labels == 2,
        structures=labels == 0,
        slices=noise + 20 * (labels > 0),
        visible=labels >= 0,
    )
    command = "score", tmp_path, "--truth", tmp_path / "truth.npz"
    maps = json.loads(run_in_process(*command, "--json"))["maps"]
    assert set(maps) == {"pct", "defects", "contrast", "slices"}
    assert maps["pct"]["mean_snr"] == pytest.approx(20, rel=0.05)
    assert maps["pct"]["average_precision"] == 1 and maps["contrast"]["average_precision"] < 0.1
    assert "snr" not in maps["defects"]
    text = run_in_process(*command)
    assert "Found 1 of 2 defects (missed: 1)" in text and "and defects: 0.60" in text
    assert "no file" in run_expecting_error("score", tmp_path, "--truth", tmp_path / "absent.png")
