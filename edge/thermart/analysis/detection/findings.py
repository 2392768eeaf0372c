"""From a map of likelihoods to separate findings."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from thermart.analysis.detection.slices import DepthSlices
from thermart.analysis.detection.visibility import MasksByCause
from thermart.analysis.image_ops import label_components, sigmoid
from thermart.domain.arrays import Float32Array, Float64Array, Labels, Mask
from thermart.domain.summary import DetectionLimits, Finding, QualityNote, StructureKind

MAX_FINDING_COUNT = 500
HIGH_CONFIDENCE = 0.9
_SEED_LIKELIHOOD = 0.2
_MIN_AREA_PX = 4


@dataclass(frozen=True)
class Candidates:
    """Connected areas that may be findings: labels from 1, and a row of evidence for each."""

    labels: Labels
    evidence: Float64Array  # (n, 4): 1, the peak's and the mean's log-odds, and the log of the area

    def compute_confidence(self, weights: tuple[float, ...]) -> Float64Array:
        return sigmoid(self.evidence @ np.array(weights))


def find_candidates(likelihood: Float32Array) -> Candidates:
    """Outline each peak of `likelihood` at half of its height."""
    return measure_candidates(outline_peaks(likelihood), likelihood)


def outline_peaks(likelihood: Float32Array) -> Mask:
    """Return where `likelihood` has at least half of the height of its connected area's peak."""
    seed_labels, label_count = label_components(likelihood > _SEED_LIKELIHOOD)
    inside = seed_labels > 0
    peaks = np.zeros(label_count + 1, np.float32)
    np.maximum.at(peaks, seed_labels[inside], likelihood[inside])
    return np.asarray(inside & (likelihood >= peaks[seed_labels] / 2))


def measure_candidates(mask: Mask, likelihood: Float32Array, area_unit_px: float = 1) -> Candidates:
    """Return the connected areas of `mask`. Their evidence counts areas in `area_unit_px`."""
    labels, label_count = label_components(mask)
    areas = np.bincount(labels.ravel(), minlength=label_count + 1)
    is_large = areas >= max(_MIN_AREA_PX, area_unit_px)
    is_large[0] = False
    labels = (np.cumsum(is_large) * is_large).astype(np.int32)[labels]
    label_indices, values = labels[labels > 0] - 1, likelihood[labels > 0].astype(np.float64)
    areas = np.bincount(label_indices)
    maxima = np.zeros(len(areas))
    np.maximum.at(maxima, label_indices, values)
    heights = np.clip([maxima, np.bincount(label_indices, values) / areas], 1e-3, 1 - 1e-3)
    log_odds = np.log(heights / (1 - heights))
    log_areas = np.log(areas / area_unit_px)
    return Candidates(labels, np.stack([np.ones(len(areas)), *log_odds, log_areas], 1))


def compute_label_means(labels: Labels, image: Float32Array, weights: Float32Array) -> Float64Array:
    """Return the weighted mean of `image` over each label from 1."""
    inside = labels > 0
    label_indices, pixel_weights = labels[inside] - 1, weights[inside]
    return np.bincount(label_indices, image[inside] * pixel_weights) / np.bincount(
        label_indices, pixel_weights
    )


def select_findings(
    labels: Labels,
    confidence: Float64Array,
    min_confidence: float,
    *,
    depths_mm: Float64Array | None,
    gaps_mm: Float64Array | None,
    edge: Mask,
    pitch_mm: float | None,
    origin: tuple[int, int],
) -> tuple[Labels, list[Finding]]:
    """Keep the confident candidates, labelled in reading order.

    `origin` is the (row, column) of `labels[0, 0]` in the whole view. `edge` marks the pixels
    beyond which nothing was recorded.
    """
    ranked_indices = np.argsort(-confidence, kind="stable")[:MAX_FINDING_COUNT]
    selected_indices = np.sort(ranked_indices[confidence[ranked_indices] >= min_confidence])
    finding_ids = np.zeros(len(confidence) + 1, np.int32)
    finding_ids[selected_indices + 1] = np.arange(1, len(selected_indices) + 1)
    labels = finding_ids[labels]
    edge_ids = set(labels[edge].tolist())
    geometries = measure_labels(labels, pitch_mm, origin)
    return labels, [
        Finding(
            **geometry,
            confidence=round_confidence(confidence[index]),
            depth_mm=None if depths_mm is None else _round_range(depths_mm[index], 2),
            gap_mm=None if gaps_mm is None else _round_range(gaps_mm[index], 3),
            touches_edge=geometry["id"] in edge_ids,
        )
        for geometry, index in zip(geometries, selected_indices, strict=True)
    ]


class LabelGeometry(TypedDict):
    """The fields that `Finding` and `StructureInfo` take from a map of labels."""

    id: int
    row: float
    column: float
    area_px: int | float
    area_mm2: float | None


def measure_labels(
    labels: Labels, pitch_mm: float | None, origin: tuple[int, int]
) -> list[LabelGeometry]:
    """Return the centroid and the area of each label from 1; `origin` offsets the centroids."""
    rows, columns = np.nonzero(labels)
    label_indices = labels[rows, columns] - 1
    areas = np.bincount(label_indices)
    mean_rows, mean_columns = (
        np.bincount(label_indices, positions) / areas for positions in (rows, columns)
    )
    return [
        LabelGeometry(
            id=index + 1,
            row=round(float(mean_rows[index]) + origin[0], 1),
            column=round(float(mean_columns[index]) + origin[1], 1),
            area_px=area_px,
            area_mm2=compute_area_mm2(area_px, pitch_mm),
        )
        for index, area_px in enumerate(areas.tolist())
    ]


def round_confidence(confidence: float) -> float:
    """Round to 0.01. A calibration on simulations cannot justify a confidence of 1."""
    return min(round(float(confidence), 2), 0.99)


def compute_area_mm2(area_px: float, pitch_mm: float | None) -> float | None:
    """Return the area to 0.01 mm², or to three significant digits below 1 mm²."""
    if pitch_mm is None:
        return None
    area_mm2 = area_px * pitch_mm**2
    return round(area_mm2, 2) if area_mm2 >= 1 else float(f"{area_mm2:.3g}")


def _round_range(values: Float64Array, digit_count: int) -> tuple[float, float]:
    return round(float(values[0]), digit_count), round(float(values[1]), digit_count)


@dataclass(frozen=True)
class StructureCandidates:
    """Labels from 1, with the kind and the peak probability of each; NaN if unknown."""

    labels: Labels
    kinds: tuple[StructureKind, ...]
    confidence: Float64Array


@dataclass(frozen=True, kw_only=True)
class DetectionOutput:
    """The output of any detection path. `confidence` and the ranges are per candidate."""

    likelihood: Float32Array  # (H, W), from 0 to 1, and 0 where invisible
    candidates: Candidates
    confidence: Float64Array
    min_confidence: float
    depths_mm: Float64Array | None
    gaps_mm: Float64Array | None = None
    structures: StructureCandidates | None = None
    support: str | None = None
    surround: Mask | None = None  # not part of the object, so neither visible nor invisible
    invisible_masks: MasksByCause
    images: DepthSlices | Float32Array  # or (k, H, W) linear images for `compute_anomaly_slices`
    limits: DetectionLimits
    calibration: str
    notes: list[QualityNote]


def count_findings(confidence: Float64Array, min_confidence: float) -> int:
    """Return how many candidates reach `min_confidence`."""
    return int(np.count_nonzero(confidence >= min_confidence))


def has_more_findings(
    unscaled_confidence: Float64Array, scaled_confidence: Float64Array, min_confidence: float
) -> bool:
    """Return whether a detection without the scale finds clearly more than one with it.

    That shows a pitch that is too small, as from a width in centimetres: binning erases the gaps.
    """
    finding_count = count_findings(scaled_confidence, min_confidence)
    # One more finding can be a false positive, but "nothing found" must hold at both pitches.
    return count_findings(unscaled_confidence, HIGH_CONFIDENCE) > finding_count + min(
        finding_count, 1
    )
