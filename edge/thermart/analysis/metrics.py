"""Metrics of maps and findings against the ground truth.

`labels` is always an (H, W) array: 0 on sound paint, and 1, 2, … on the defects.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import scipy
from numpy.typing import NDArray

from thermart.domain.arrays import Float64Array, Mask

Array = NDArray[Any]

MIN_SOUND_DISTANCE_PX = 8
UNSCORED_BAND_PX = 2
MIN_IOU = 0.3
CELL_PX = 4
_LABEL_MAPS = ("findings", "structures", "visible")


def get_defect_ids(labels: Array) -> list[int]:
    return [int(label) for label in np.unique(labels) if label > 0]


def compute_background_mask(labels: Array, distance_px: float) -> Mask:
    """Return the pixels whose Euclidean distance from every defect exceeds `distance_px`."""
    if not labels.any():
        return np.ones(labels.shape, bool)
    return np.asarray(scipy.ndimage.distance_transform_edt(labels == 0)) > distance_px


def compute_snr(maps: Array, labels: Array) -> Float64Array:
    """Return |defect mean − sound mean| / sound standard deviation (Liu et al., equation 6).

    Takes (..., H, W) maps and returns (..., defects). It is meaningful for linear maps only: a
    network can make the sound paint constant and so reach any value.
    """
    return np.abs(
        _compute_signed_snr(maps, labels, [labels == label for label in get_defect_ids(labels)])
    )


def compute_pooled_snr(maps: Array, labels: Array) -> Float64Array:
    """Return the SNR of the union of all defects, for each of (..., H, W) `maps`."""
    return np.abs(_compute_signed_snr(maps, labels, [labels > 0])[..., 0])


def compute_best_snr(maps: Array, labels: Array) -> Float64Array:
    """Return each defect's maximum SNR over (k, H, W) `maps`."""
    return np.asarray(compute_snr(maps, labels).max(axis=0))


def compute_average_precision(scores: Array, labels: Array) -> float:
    """Return the pixel-wise average precision of `scores`, in which higher means defective.

    A band of 2 px around each defect is excluded, and equal scores share one threshold. The
    result is NaN if there is no defect.
    """
    scored = (labels > 0) | compute_background_mask(labels, UNSCORED_BAND_PX)
    return _compute_average_precision(scores[scored], labels[scored] > 0)


def compute_best_average_precision(maps: Array, labels: Array) -> float:
    """Return the maximum average precision over (k, H, W) `maps` and both signs."""
    scored = (labels > 0) | compute_background_mask(labels, UNSCORED_BAND_PX)
    is_defect = labels[scored] > 0
    return max(
        _compute_average_precision(sign * component[scored], is_defect)
        for component in maps
        for sign in (1, -1)
    )


@dataclass(frozen=True)
class FindingMatches:
    """The assignment of findings to ground-truth defects.

    Attributes
    ----------
    found : dict
        For each defect that was found, the finding that overlaps it best.
    missed : list
        The other defects.
    false : list
        Findings that lie mostly more than 8 px from any defect.
    """

    found: dict[int, int]
    missed: list[int]
    false: list[int]


def match_findings(findings: Array, labels: Array) -> FindingMatches:
    """Match a defect to a finding if their intersection over union is at least `MIN_IOU`."""
    findings = findings.astype(np.intp)
    areas = np.bincount(findings.ravel())
    found = {}
    for label in get_defect_ids(labels):
        inside = findings[labels == label]
        intersection = np.bincount(inside, minlength=len(areas))
        iou = intersection / (areas + len(inside) - intersection)
        iou[0] = 0
        if iou.max() >= MIN_IOU:
            found[label] = int(iou.argmax())
    background_areas = np.bincount(
        findings[compute_background_mask(labels, MIN_SOUND_DISTANCE_PX)], minlength=len(areas)
    )
    return FindingMatches(
        found=found,
        missed=[label for label in get_defect_ids(labels) if label not in found],
        false=[
            finding
            for finding in get_defect_ids(findings)
            if background_areas[finding] > areas[finding] / 2
        ],
    )


def compute_iou(findings: Array, labels: Array) -> float:
    """Return the intersection over union of all findings with all defects; 1 if there are none."""
    union = np.count_nonzero((findings > 0) | (labels > 0))
    return float(np.sum((findings > 0) & (labels > 0)) / union) if union else 1.0


def compute_f_score(
    maps: Array, labels: Array, *, cell_px: int = CELL_PX, beta: float = 1.0
) -> Float64Array:
    """Return the F-score on a grid of square cells (Liu et al., equation 7).

    Takes (..., H, W) maps and returns (..., defects). A cell belongs to a defect if the defect's
    coverage of it is at least half the maximum coverage. A cell is positive if its mean is past
    the midpoint of the sound mean and the mean of that defect's cells. Only entirely sound cells
    can be false positives.
    """
    sound = _compute_cell_means(compute_background_mask(labels, UNSCORED_BAND_PX), cell_px) == 1
    cells = _compute_cell_means(maps, cell_px)
    sound_mean = cells[..., sound].mean(axis=-1, keepdims=True)
    background = cells[..., sound] - sound_mean
    scores = np.zeros((*maps.shape[:-2], len(get_defect_ids(labels))))
    for index, label in enumerate(get_defect_ids(labels)):
        coverage = _compute_cell_means(labels == label, cell_px)
        inside = cells[..., coverage >= coverage.max() / 2] - sound_mean
        contrast = inside.mean(axis=-1, keepdims=True)
        true_positives = (inside * contrast > contrast**2 / 2).sum(axis=-1)
        false_positives = (background * contrast > contrast**2 / 2).sum(axis=-1)
        scores[..., index] = (
            (1 + beta**2)
            * true_positives
            / (beta**2 * inside.shape[-1] + true_positives + false_positives)
        )
    return scores


def _compute_signed_snr(maps: Array, labels: Array, regions: list[Mask]) -> Float64Array:
    sound = maps[..., compute_background_mask(labels, MIN_SOUND_DISTANCE_PX)].astype(np.float64)
    sound_mean, sound_std = sound.mean(axis=-1), sound.std(axis=-1)
    ratios = np.zeros((*maps.shape[:-2], len(regions)))
    for index, region in enumerate(regions):
        contrast = maps[..., region].mean(axis=-1, dtype=np.float64) - sound_mean
        with np.errstate(divide="ignore"):
            np.divide(contrast, sound_std, out=ratios[..., index], where=contrast != 0)
    return ratios


def _compute_average_precision(scores: Array, is_defect: Mask) -> float:
    if not is_defect.any():
        return float("nan")
    all_scores, defect_scores = np.sort(scores), np.sort(scores[is_defect])
    positives = len(all_scores) - np.searchsorted(all_scores, defect_scores)
    true_positives = len(defect_scores) - np.searchsorted(defect_scores, defect_scores)
    return float(np.mean(true_positives / positives))


def _compute_cell_means(maps: Array, cell_px: int) -> Float64Array:
    """Return the mean of each cell; cells at the right and bottom edges may be smaller."""
    means = maps.astype(np.float64)
    for axis in (-2, -1):
        length = maps.shape[axis]
        starts = np.arange(0, length, cell_px)
        sizes = np.diff(starts, append=length)
        means = np.add.reduceat(means, starts, axis) / (sizes[:, None] if axis == -2 else sizes)
    return means


class MapScores(msgspec.Struct, frozen=True, omit_defaults=True):
    """The metrics of one map, or of a method's best component; lists have one entry per defect."""

    average_precision: float
    snr: list[float] | None = None
    mean_snr: float | None = None
    pooled_snr: float | None = None
    f_score: list[float] | None = None


class Scorecard(msgspec.Struct, frozen=True):
    """The metrics of a result. `maps` is empty if the ground truth has no defect.

    `iou` is the intersection over union of all findings with all defects.
    """

    defects: list[int]
    cell_px: int
    beta: float
    maps: dict[str, MapScores]
    findings: FindingMatches | None
    iou: float | None


def score_components(
    maps: Array, labels: Array, *, cell_px: int = CELL_PX, beta: float = 1.0
) -> MapScores:
    """Return the maximum of each metric over (k, H, W) linear `maps` and both signs."""
    snr = compute_best_snr(maps, labels)
    return MapScores(
        average_precision=compute_best_average_precision(maps, labels),
        snr=snr.tolist(),
        mean_snr=float(snr.mean()),
        pooled_snr=float(compute_pooled_snr(maps, labels).max()),
        f_score=compute_f_score(maps, labels, cell_px=cell_px, beta=beta).max(axis=0).tolist(),
    )


def score_result(
    maps: Mapping[str, Array], labels: Array, *, cell_px: int = CELL_PX, beta: float = 1.0
) -> Scorecard:
    """Score a result's `maps`. A method's centred and standardised components form one stack."""
    scores = {}
    for name, values in maps.items() if labels.any() else ():
        base_name = name.removesuffix("_standardized")
        if name in _LABEL_MAPS or (base_name != name and base_name in maps):
            continue
        values = np.nan_to_num(values.astype(np.float64))
        if values.ndim == 3:
            components = np.concatenate([values, maps.get(f"{name}_standardized", values[:0])])
            scores[name] = score_components(components, labels, cell_px=cell_px, beta=beta)
            continue
        # The ground truth does not choose a single map's sign: higher must mean defective.
        precision = compute_average_precision(values, labels)
        map_scores = score_components(values[None], labels, cell_px=cell_px, beta=beta)
        scores[name] = (
            MapScores(precision, f_score=map_scores.f_score)
            if name == "defects"
            else msgspec.structs.replace(map_scores, average_precision=precision)
        )
    findings = match_findings(maps["findings"], labels) if "findings" in maps else None
    iou = compute_iou(maps["findings"], labels) if findings and labels.any() else None
    return Scorecard(get_defect_ids(labels), cell_px, beta, scores, findings, iou)
