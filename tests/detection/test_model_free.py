"""The model-free path on views that hold more than an evenly heated specimen."""

import cv2
import numpy as np

import thermart
from thermart.analysis.detection.specimen import find_background
from thermart.analysis.image_ops import blur_image
from thermart.analysis.metrics import match_findings


def test_a_slab_has_five_warm_spots_and_its_background_has_none(shared, tmp_path):
    paths = sorted(
        (shared / "samples/reported/concrete-heating-jpegs").iterdir(),
        key=lambda path: [int(number) for number in path.stem.split("-")],
    )
    size = (246, 196)
    writer = cv2.VideoWriter(str(tmp_path / "slab.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 1, size)
    for path in paths:
        writer.write(cv2.resize(cv2.imread(str(path)), size, interpolation=cv2.INTER_AREA))
    writer.release()
    result = thermart.analyze(tmp_path / "slab.avi", [])
    spots = np.array([(74, 100), (78, 164), (137, 87), (141, 32), (149, 147)])
    centers = np.array([(finding.row, finding.column) for finding in result.findings])
    assert len(centers) == 5
    assert np.linalg.norm(centers[:, None] - spots, axis=2).min(0).max() < 8
    assert "surround" in {structure.kind for structure in result.summary.structures}
    texts = " ".join(note.text for note in result.summary.quality)
    assert not ("cooling only" in texts and "no heating or cooling trend" in texts)


def test_the_cold_corner_of_a_real_plate_is_no_finding(shared):
    findings = thermart.analyze(shared / "samples/cfrp-cooling.npz", []).maps["findings"]
    labels = cv2.connectedComponents(cv2.imread(str(shared / "samples/cfrp-mask.png"), 0))[1]
    assert len(match_findings(findings, labels).found) == 3
    assert not findings[:, 300:].any()


def test_most_of_a_spot_heated_view_is_unheated(shared):
    notes = thermart.analyze(shared / "samples/reported/spot-heated-scaled.npz", []).summary.quality
    unseen_notes = [note for note in notes if note.text.startswith("Could not see")]
    assert unseen_notes[0].code == "unheated"
    assert not any(word in note.text + note.advice for note in notes for word in ("gild", "hand"))


def test_only_a_step_to_a_weaker_response_is_the_specimens_edge():
    noise = np.random.default_rng(0).normal(0, 0.01, (80, 100)).astype(np.float32)
    columns = np.indices(noise.shape, np.float32)[1]

    def find_in(response):
        image = blur_image(np.float32(response), 1) + noise
        return find_background(image[None], image)

    background = find_in(np.where(columns < 80, 1, 0.1))
    assert background[:, 80:].all()
    assert not background[:, :72].any()
    paler_paint, joint, slope = np.where(columns < 80, 1, 0.7), columns != 80, 1 - columns / 110
    assert not any(find_in(response).any() for response in (paler_paint, joint, slope))
