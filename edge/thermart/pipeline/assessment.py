"""From the output of any detection path to the maps, findings and verdict of the whole view."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from thermart.analysis.detection import quality
from thermart.analysis.detection.findings import DetectionOutput, select_findings
from thermart.analysis.detection.slices import DepthSlices, compute_anomaly_slices
from thermart.analysis.detection.structures import describe_structures, label_surround
from thermart.analysis.detection.visibility import InvisibilityCause, merge_masks
from thermart.analysis.image_ops import RegionCropper, dilate_mask
from thermart.domain.arrays import Mask
from thermart.domain.inspection import Region
from thermart.domain.summary import DetectionLimits, Finding, QualityNote, StructureInfo
from thermart.imaging.polygons import attach_polygons

type DetectionPath = Literal["detector", "model-free"]


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """The fields of `Summary` that detection determines.

    `maps` holds `defects`, `findings`, `structures`, `slices`, `contrast` and `visible`.
    """

    maps: dict[str, NDArray[Any]]
    findings: list[Finding]
    structures: list[StructureInfo]
    support: str | None
    slice_depths_mm: tuple[tuple[float, float], ...] | None
    visible_fraction: float
    quality: list[QualityNote]
    verdict: str
    limits: DetectionLimits
    path: DetectionPath
    calibration: str


def make_assessment(
    output: DetectionOutput,
    path: DetectionPath,
    extra_notes: list[QualityNote],
    *,
    frame_shape: tuple[int, int],
    region: Region | None,
    pitch_mm: float | None,
) -> Assessment:
    """Select the findings of `output`, which covers `region` of frames of `frame_shape`."""
    origin = (region.top, region.left) if region else (0, 0)
    invisible = merge_masks(output.invisible_masks)
    painting = np.ones_like(invisible) if output.surround is None else ~output.surround
    visible = ~(invisible & painting)
    structure_candidates = output.structures or label_surround(~painting)
    visible_fraction = float(visible[painting].mean())
    labels, findings = select_findings(
        output.candidates.labels,
        output.confidence,
        output.min_confidence,
        depths_mm=output.depths_mm,
        gaps_mm=output.gaps_mm,
        edge=_find_view_edge(output),
        pitch_mm=pitch_mm,
        origin=origin,
    )
    slices = output.images
    if not isinstance(slices, DepthSlices):
        slices = compute_anomaly_slices(slices, visible & painting)
    maps: dict[str, NDArray[Any]] = {
        "defects": output.likelihood,
        **slices.make_maps(visible.shape),
        "findings": labels,
        "structures": structure_candidates.labels,
        "visible": visible,
    }
    cropper = RegionCropper(frame_shape, region)
    maps = {name: cropper.expand(values) for name, values in maps.items()}
    structures = describe_structures(structure_candidates, pitch_mm, origin)
    has_region = region is not None
    notes = [
        *output.notes,
        *quality.make_visibility_notes(
            output.invisible_masks, has_region=has_region, surround=output.surround
        ),
        *extra_notes,
    ]
    return Assessment(
        maps=maps,
        findings=list(attach_polygons(findings, maps["findings"])),
        structures=list(attach_polygons(structures, maps["structures"])),
        support=output.support,
        slice_depths_mm=slices.depths_mm,
        visible_fraction=visible_fraction,
        quality=notes,
        verdict=quality.format_verdict(
            len(findings),
            visible_fraction,
            output.limits,
            notes,
            has_region=has_region,
            has_surround=not painting.all(),
        ),
        limits=output.limits,
        path=path,
        calibration=output.calibration,
    )


def _find_view_edge(output: DetectionOutput) -> Mask:
    """Return the pixels at the border of the area that stayed in view."""
    outside = np.pad(np.zeros(output.likelihood.shape, bool), 1, constant_values=True)
    outside[1:-1, 1:-1] = output.invisible_masks.get(InvisibilityCause.OUT_OF_VIEW, False)
    return dilate_mask(outside, 2)[1:-1, 1:-1]
