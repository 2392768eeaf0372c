"""The steps around the network, with a stub that returns given maps."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

import thermart
from support.sequences import simulate_inspection
from thermart.analysis.detection.detector_inputs import PITCH_FEATURES, SUPPORT_FEATURES
from thermart.analysis.detection.segmentation import segment_view
from thermart.analysis.detection.structures import INNER_KINDS
from thermart.analysis.detection.transfer import TransferAccumulator
from thermart.analysis.image_ops import resize_image
from thermart.domain.inspection import Inspection, Setup
from thermart.models.detector import STEP_DETECTOR, Detector
from thermart.models.model_set import ModelSet

SHAPE = (48, 64)
LOGIT_NAMES = ("detached", "surround", "gilded", *INNER_KINDS)
ESTIMATE_NAMES = ("log_depth", "log_depth_scale", "log_gap", "log_gap_scale")


def make_logits(*boxes, probability=0.99):
    """Return logits that are high in `boxes` and in their 180° rotations, as the stub needs."""
    probabilities = np.full(SHAPE, 0.001, np.float32)
    for box in boxes:
        probabilities[box] = probabilities[::-1, ::-1][box] = probability
    return np.log(probabilities / (1 - probabilities))


class StubNetwork:
    def __init__(self, support=(9, 0, 0), **maps):
        self.maps = dict.fromkeys(LOGIT_NAMES, make_logits()) | maps
        self.maps |= dict.fromkeys(ESTIMATE_NAMES, np.full(SHAPE, -1, np.float32))
        self.support, self.calls = np.float32([support]), []

    def __call__(self, *, images, run_features):
        self.calls.append((images.shape[2:], run_features[0]))
        maps = {name: resize_image(one, images.shape[2:])[None] for name, one in self.maps.items()}
        return maps | {"support": self.support}


def segment_with(network, **options):
    sequence, accumulator = simulate_inspection(), TransferAccumulator(SHAPE)
    for frame, time_s in zip(sequence.frames, sequence.times_s, strict=True):
        accumulator.push(frame, time_s)
    return segment_view(accumulator.get_sums(), network, **options)


def analyze_with(monkeypatch, network, sequence=None, **options):
    monkeypatch.setattr(Detector, "run_named_inference", network)
    options.setdefault("models", ModelSet(Detector()))
    return thermart.analyze(sequence or simulate_inspection(), [], **options)


def test_a_large_gap_with_uneven_likelihood_is_one_candidate():
    strong = make_logits(np.s_[8:40, 4:24])
    logits = np.maximum(strong, make_logits(np.s_[8:40, 24:40], probability=0.42))
    labels = segment_with(StubNetwork(detached=logits)).candidates.labels
    assert labels.max() == 1
    assert labels[12:36, 4:60].all()
    assert not labels[logits < -5].any()


def test_a_wall_is_binned_again_once_it_is_inferred():
    network = StubNetwork(support=(0, 0, 9))
    segmentation = segment_with(network, pitch_mm=1.0)
    shape, run_features = network.calls[-1]
    assert (segmentation.support, shape, segmentation.likelihood.shape) == ("wall", (24, 32), SHAPE)
    assert run_features[SUPPORT_FEATURES].tolist() == [0, 0, 1]
    assert run_features[PITCH_FEATURES].tolist() == [1, 0]  # 2 mm


def test_a_large_gilded_view_gets_one_coarse_pass_and_one_at_its_working_size():
    sequence, accumulator = simulate_inspection(), TransferAccumulator((192, 256))
    gilded_logits = make_logits(np.s_[:, :8])
    emissivity = np.where(gilded_logits > 0, 0.1, 1).astype(np.float32)
    for frame, time_s in zip(sequence.frames[:20], sequence.times_s, strict=False):
        accumulator.push((frame - sequence.frames[0]) * emissivity, time_s)
    network = StubNetwork(gilded=gilded_logits)
    segmentation = segment_view(accumulator.get_sums(), network, pitch_mm=0.8)
    assert [shape for shape, _ in network.calls] == [(96, 128), (192, 256), (192, 256)]
    assert segmentation.gilded.mean() == pytest.approx(0.25, abs=0.01)
    assert not segmentation.last_pass.conditions.paint[segmentation.gilded].any()


def test_the_surround_is_a_structure_and_outside_the_visible_fraction(monkeypatch):
    network = StubNetwork(
        surround=make_logits(np.s_[:, :16], np.s_[20:23, 24:28]),
        gilded=make_logits(np.s_[:, :20]),
        detached=make_logits(np.s_[4:14, 2:12]),
    )
    result = analyze_with(monkeypatch, network)
    assert [(one.kind, one.area_px) for one in result.summary.structures] == [("surround", 768)] * 2
    assert not result.findings
    assert result.summary.visible_fraction == 0.75


def test_invalid_pixels_are_not_paint_and_not_searched():
    invalid = np.zeros(SHAPE, bool)
    invalid[:20, :20] = True
    segmentation = segment_with(
        StubNetwork(detached=make_logits(np.s_[4:14, 4:14])), invalid=invalid
    )
    np.testing.assert_array_equal(segmentation.last_pass.conditions.paint, ~invalid)
    assert segmentation.candidates.labels.max() == 1
    assert not segmentation.likelihood[invalid].any()


@pytest.mark.parametrize("source", [None, "keyword", "setup"])
def test_depths_and_gaps_need_a_given_or_confident_support(monkeypatch, source):
    network = StubNetwork(support=(1, 0.5, 0), detached=make_logits(np.s_[18:30, 26:38]))
    setup = Setup(support={"keyword": "wall", "setup": "canvas"}.get(source))
    inspection = Inspection(id="run", started_utc="2027-01-01T00:00:00Z", setup=setup)
    summary = analyze_with(
        monkeypatch,
        network,
        replace(simulate_inspection(), inspection=inspection),
        support="canvas" if source == "keyword" else None,
    ).summary
    (finding,) = summary.findings
    assert summary.support == summary.settings["support"] == (source and "canvas")
    for value in finding.depth_mm, finding.gap_mm, summary.slice_depths_mm:
        assert (value is None) == (source is None)
    assert ("support-unknown" in {note.code for note in summary.quality}) == (source is None)


def test_the_step_detector_adds_findings_except_on_structures_and_walls(monkeypatch):
    sequence = simulate_inspection((96, 128))
    expected = thermart.analyze(sequence, [], models=[STEP_DETECTOR]).findings
    added, on_fill, on_wall = (
        analyze_with(monkeypatch, network, sequence, models=()).findings
        for network in (
            StubNetwork(),
            StubNetwork(fill=make_logits(np.s_[:])),
            StubNetwork(support=(0, 0, 9)),
        )
    )
    assert len(added) > 2
    assert [msgspec.structs.replace(one, gap_mm=None) for one in added] == list(expected)
    assert all(one.gap_mm for one in added)
    assert not on_fill and not on_wall


def test_an_unknown_support_is_refused():
    with pytest.raises(thermart.ThermartError, match="panel, canvas, wall, not 'wood'"):
        thermart.analyze(simulate_inspection(), support="wood")
