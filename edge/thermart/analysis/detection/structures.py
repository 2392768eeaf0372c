"""From the detector's maps to structures: the parts of an object that are not detachments."""

from collections.abc import Mapping

import numpy as np

from thermart.analysis.detection.findings import (
    StructureCandidates,
    find_candidates,
    measure_labels,
    round_confidence,
)
from thermart.analysis.image_ops import find_bounding_boxes, label_components, sigmoid
from thermart.domain.arrays import Float32Array, Mask
from thermart.domain.summary import StructureInfo, StructureKind

INNER_KINDS: tuple[StructureKind, ...] = ("bar", "joint", "knot", "fill", "nail")
"""The kinds within the painting. Where two overlap, the later one is labelled."""

_MIN_SURROUND_FRACTION = 0.003
_MAX_SURROUND_FRACTION = 0.95


def find_surround(logits: Float32Array) -> Mask:
    """Return the frame and the background: areas of positive `logits` at the view's border."""
    labels, label_count = label_components(logits > 0)
    is_surround = np.zeros(label_count + 1, bool)
    is_surround[labels[[0, -1]]] = is_surround[labels[:, [0, -1]]] = True
    is_surround &= np.bincount(labels.ravel()) >= _MIN_SURROUND_FRACTION * labels.size
    is_surround[0] = False
    surround = is_surround[labels]
    # Nothing is searched in the surround, so it must not take the whole view.
    return np.asarray(surround & (surround.mean() <= _MAX_SURROUND_FRACTION))


def label_surround(surround: Mask) -> StructureCandidates:
    """Return each part of a `surround` that was found without the detector, with no confidence."""
    labels, label_count = label_components(surround)
    kinds: list[StructureKind] = ["surround"] * label_count
    return StructureCandidates(labels, tuple(kinds), np.full(label_count, np.nan))


def find_structure_candidates(
    logits: Mapping[str, Float32Array], surround: Mask, visible: Mask, min_confidence: float
) -> StructureCandidates:
    """Return each part of `surround`, and the areas of `INNER_KINDS` in the `visible` painting."""
    labels, surround_count = label_components(surround)
    kinds: list[StructureKind] = ["surround"] * surround_count
    confidence = [
        float(sigmoid(logits["surround"][labels == label]).max())
        for label in range(1, surround_count + 1)
    ]
    for kind in INNER_KINDS:
        candidates = find_candidates(sigmoid(logits[kind]) * (visible & ~surround))
        peaks = sigmoid(candidates.evidence[:, 1])
        is_kept = np.append(False, peaks >= min_confidence)
        new_labels = ((len(kinds) + np.cumsum(is_kept)) * is_kept)[candidates.labels]
        np.copyto(labels, new_labels, casting="unsafe", where=new_labels > 0)
        kinds += [kind] * int(is_kept.sum())
        confidence += peaks[is_kept[1:]].tolist()
    # A later label can split an earlier one, and each part needs its own outline.
    parts, source_labels = np.zeros_like(labels), list[int]()
    for label, box in find_bounding_boxes(labels).items():
        part_labels, part_count = label_components(labels[box] == label)
        parts[box] += (part_labels + len(source_labels)) * (part_labels > 0)
        source_labels += [label] * part_count
    return StructureCandidates(
        parts,
        tuple(kinds[label - 1] for label in source_labels),
        np.array([confidence[label - 1] for label in source_labels]),
    )


def describe_structures(
    candidates: StructureCandidates, pitch_mm: float | None, origin: tuple[int, int]
) -> list[StructureInfo]:
    """Return one entry for each label. `origin` is as in `select_findings`."""
    geometries = measure_labels(candidates.labels, pitch_mm, origin)
    return [
        StructureInfo(
            **geometry,
            kind=kind,
            confidence=None if np.isnan(confidence) else round_confidence(confidence),
        )
        for geometry, kind, confidence in zip(
            geometries, candidates.kinds, candidates.confidence, strict=True
        )
    ]
