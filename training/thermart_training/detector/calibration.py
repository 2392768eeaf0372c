"""Calibration of a trained detector on held-out simulated recordings."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import special

from thermart.analysis.detection.calibration import (
    DEPTH_OFFSET_MM,
    DetectorCalibration,
    compute_step_distance,
)
from thermart.analysis.detection.detector_inputs import compute_step_shape
from thermart.analysis.detection.segmentation import Segmentation, segment_view
from thermart.analysis.image_ops import dilate_mask
from thermart.analysis.metrics import match_findings
from thermart.domain.arrays import Float32Array, Float64Array
from thermart.domain.support import SUPPORTS
from thermart_training.base_network import ExportableNetwork
from thermart_training.detector.calibration_set import CalibrationRecording

_FALSE_FINDINGS_PER_VIEW = 0.12
_FALSE_STRUCTURES_PER_VIEW = 0.25
_MIN_CONFIDENCE = 0.5
_MIN_STRUCTURE_CONFIDENCE = 0.3
_DEPTH_COVERAGE = {"panel": 0.88, "canvas": 0.88, "wall": 0.85}
_GAP_COVERAGE = 0.85
_MIN_SAMPLE_COUNT = 20
_MAX_STEP_SHAPE_COUNT = 300
# A painting that is taken for another object loses the detector, so the margin is wide.
_STEP_DISTANCE_MARGIN = 2.0


@dataclass(frozen=True)
class _Match:
    """A candidate that outlines a defect. The errors are in units of the Laplace scale."""

    evidence: Float64Array
    support: str
    depth_error: float
    gap_error: float


@dataclass
class _Outcomes:
    """The detector's candidates in many recordings, compared with the ground truth."""

    matches: list[_Match] = field(default_factory=list)
    false_evidence: list[Float64Array] = field(default_factory=list)
    false_structure_confidence: list[float] = field(default_factory=list)
    step_shapes: list[Float64Array] = field(default_factory=list)

    def add_recording(self, recording: CalibrationRecording, segmentation: Segmentation) -> None:
        evidence = segmentation.candidates.evidence
        matches = match_findings(segmentation.candidates.labels, recording.labels)
        self.false_evidence += [evidence[label - 1] for label in matches.false]
        for defect_label, label in matches.found.items():
            defect, index = recording.defects[defect_label - 1], label - 1
            depth_error = _compute_error(
                segmentation.depth_estimates[index], defect.depth_mm + DEPTH_OFFSET_MM
            )
            support = segmentation.support or recording.support
            gap_error = _compute_error(segmentation.gap_estimates[index], defect.gap_mm)
            self.matches.append(_Match(evidence[index], support, depth_error, gap_error))
        structures = segmentation.find_structures()
        is_near = dilate_mask(recording.structures > 0, 2)
        self.false_structure_confidence += [
            confidence
            for index, confidence in enumerate(structures.confidence)
            if structures.kinds[index] != "surround"
            and is_near[structures.labels == index + 1].mean() < 0.5
        ]
        transfer = segmentation.last_pass.transfer
        self.step_shapes.append(compute_step_shape(transfer, recording.lamps_on))


def _compute_error(estimate: Float64Array, true_value: float) -> float:
    return float(abs(np.log(true_value) - estimate[0]) / estimate[1])


def _run_network(network: ExportableNetwork, **inputs: Float32Array) -> dict[str, Float32Array]:
    with torch.no_grad():
        outputs = network(**{name: torch.from_numpy(values) for name, values in inputs.items()})
    return {name: one.numpy() for name, one in zip(network.output_names, outputs, strict=True)}


def _fit_logistic_regression(terms: Float64Array, outcomes: Float64Array) -> Float64Array:
    """Return the weights of a logistic regression with a small L2 penalty, by Newton's method."""
    weights, ridge = np.zeros(terms.shape[1]), 0.3 * np.eye(terms.shape[1])
    for _ in range(30):
        probability = special.expit(terms @ weights)
        hessian = (terms.T * probability * (1 - probability)) @ terms + ridge
        weights += np.linalg.solve(hessian, terms.T @ (outcomes - probability) - ridge @ weights)
    return weights.round(5)


def compute_threshold(false_confidence: ArrayLike, max_count: float, minimum: float) -> float:
    """Return the lowest threshold from `minimum` that at most `max_count` of the values reach."""
    excess = np.sort(false_confidence)[::-1][int(max_count) :]
    return max(minimum, float(np.floor(excess.max(initial=0) * 1000) + 1) / 1000)


def compute_spread(errors: list[float], coverage: float) -> float:
    """Return the `coverage` quantile of `errors` or, with too few, of the Laplace distribution."""
    has_enough = len(errors) >= _MIN_SAMPLE_COUNT
    return round(float(np.quantile(errors, coverage) if has_enough else -np.log1p(-coverage)), 3)


def _compute_max_step_distance(step_shapes: Float64Array) -> float:
    distances = [
        compute_step_distance(np.delete(step_shapes, index, axis=0), row)
        for index, row in enumerate(step_shapes)
    ]
    return round(_STEP_DISTANCE_MARGIN * float(np.quantile(distances, 0.995)), 3)


def calibrate_detector(
    network: ExportableNetwork, recordings: Iterable[CalibrationRecording]
) -> DetectorCalibration:
    """Fit the confidence, the thresholds, the ranges of depth and gap, and the domain."""
    outcomes = _Outcomes()
    for recording in recordings:
        segmentation = segment_view(
            recording.sums,
            partial(_run_network, network),
            pitch_mm=recording.pitch_mm,
            lamps_on=recording.lamps_on,
        )
        outcomes.add_recording(recording, segmentation)
    recording_count, match_count = len(outcomes.step_shapes), len(outcomes.matches)

    # A candidate on or near a defect that it does not outline is neither true nor false.
    terms = np.reshape(
        [one.evidence for one in outcomes.matches] + outcomes.false_evidence, (-1, 4)
    )
    weights = _fit_logistic_regression(terms, 1.0 * (np.arange(len(terms)) < match_count))
    confidence = np.asarray(special.expit(terms @ weights))
    min_confidence = compute_threshold(
        confidence[match_count:], _FALSE_FINDINGS_PER_VIEW * recording_count, _MIN_CONFIDENCE
    )
    depth_errors, gap_errors = defaultdict(list), []
    for match, match_confidence in zip(outcomes.matches, confidence[:match_count], strict=True):
        if match_confidence >= min_confidence:
            depth_errors[match.support].append(match.depth_error)
            gap_errors.append(match.gap_error)

    step_shapes = np.round(outcomes.step_shapes[:_MAX_STEP_SHAPE_COUNT], 2)
    has_domain = len(step_shapes) >= _MIN_SAMPLE_COUNT
    return DetectorCalibration(
        recording_count=recording_count,
        confidence_weights=tuple(weights.tolist()),
        min_confidence=min_confidence,
        depth_spreads={
            name: compute_spread(depth_errors[name], _DEPTH_COVERAGE[name]) for name in SUPPORTS
        },
        gap_spread=compute_spread(gap_errors, _GAP_COVERAGE),
        min_structure_confidence=compute_threshold(
            outcomes.false_structure_confidence,
            _FALSE_STRUCTURES_PER_VIEW * recording_count,
            _MIN_STRUCTURE_CONFIDENCE,
        ),
        step_shapes=tuple(map(tuple, step_shapes.tolist())) if has_domain else (),
        max_step_distance=_compute_max_step_distance(step_shapes) if has_domain else 0.0,
    )
