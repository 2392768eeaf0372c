"""Adding the step detector's findings to those of the main detector.

The step detector has input version 1. It finds deeper gaps after one heating step, but takes
repairs and bars for gaps, so it counts only where the main detector sees plain paint.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from thermart.analysis.detection.findings import Candidates, DetectionOutput
from thermart.analysis.detection.visibility import merge_masks
from thermart.analysis.image_ops import dilate_mask
from thermart.domain.arrays import Float32Array, Float64Array, Labels

# Heat spreads, so the response to a structure is wider than the structure.
_STRUCTURE_MARGIN_PX = 2
_MAX_EXCLUDED_FRACTION = 0.5


def add_step_findings(
    output: DetectionOutput,
    step_output: DetectionOutput,
    estimate_gaps_mm: Callable[[Labels, Float32Array], Float64Array],
) -> DetectionOutput:
    """Return `output` with the findings of `step_output` that it lacks.

    `estimate_gaps_mm` returns the main detector's (n, 2) ranges for labels and pixel weights.
    """
    labels, step_labels = output.candidates.labels, step_output.candidates.labels
    is_finding = output.confidence >= output.min_confidence
    findings = np.append(False, is_finding)[labels]
    excluded = merge_masks(output.invisible_masks)
    if output.structures:
        excluded |= dilate_mask(output.structures.labels > 0, _STRUCTURE_MARGIN_PX)
    areas, finding_areas, excluded_areas = (
        np.bincount(step_labels[mask], minlength=len(step_output.confidence) + 1)[1:]
        for mask in (step_labels > 0, findings, excluded)
    )
    is_added = (step_output.confidence >= step_output.min_confidence) & (finding_areas == 0)
    is_added &= excluded_areas < _MAX_EXCLUDED_FRACTION * areas
    likelihood = np.maximum(output.likelihood, step_output.likelihood * ~excluded)
    if not is_added.any():
        return replace(output, likelihood=likelihood)

    added = np.append(False, is_added)[step_labels]
    merged = np.where(added, step_labels + len(is_finding), labels * findings)
    kept_labels, first_pixels = np.unique(merged[merged > 0], return_index=True)
    order = kept_labels[np.argsort(first_pixels)] - 1  # reading order
    new_labels = np.zeros(len(is_finding) + len(is_added) + 1, np.int32)
    new_labels[order + 1] = np.arange(1, len(order) + 1)

    def merge_rows(rows: Float64Array, step_rows: Float64Array) -> Float64Array:
        return np.asarray(np.concatenate([rows, step_rows])[order])

    depths_mm = gaps_mm = None
    if output.depths_mm is not None and step_output.depths_mm is not None:
        depths_mm = merge_rows(output.depths_mm, step_output.depths_mm)
    if output.gaps_mm is not None:
        gaps_mm = merge_rows(output.gaps_mm, estimate_gaps_mm(step_labels, step_output.likelihood))
    evidence = merge_rows(output.candidates.evidence, step_output.candidates.evidence)
    return replace(
        output,
        likelihood=likelihood,
        candidates=Candidates(new_labels[merged], evidence),
        confidence=merge_rows(output.confidence, step_output.confidence),
        min_confidence=0.0,
        depths_mm=depths_mm,
        gaps_mm=gaps_mm,
    )
