"""The reviewed view: the automatic result with the conservator's edits applied."""

from dataclasses import dataclass
from itertools import count
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from thermart.analysis.detection.rescaling import apply_pitch
from thermart.domain.arrays import Labels, UInt8Image
from thermart.domain.polygon import Polygon
from thermart.domain.summary import Finding, InputInfo, StructureInfo, Summary
from thermart.imaging import polygons
from thermart.imaging.overlays import render_infrared
from thermart.imaging.photographs import MAX_PHOTO_SIDE_PX, decode_photo, limit_size
from thermart.storage.edits import (
    Decision,
    Edits,
    Kind,
    MetadataOverrides,
    apply_overrides,
    match_annotations,
)
from thermart.storage.inspection_directory import InspectionSnapshot
from thermart.storage.result_data import Maps


class ReviewedFinding(msgspec.Struct, frozen=True, kw_only=True):
    """A finding or a structure with the conservator's judgement: one row of a table.

    An "earlier" finding was judged on a previous analysis and matches none of the present one.
    `finding.id` is its label in `Review.build_maps`, and `annotation_index` the index of its
    judgement in `Edits.annotations`. `detected_kind` and `detected_id` are those in the automatic
    result; `name` does not change with `kind`.
    """

    finding: Finding
    name: str
    origin: Literal["automatic", "drawn", "earlier"]
    decision: Decision = "open"
    note: str = ""
    annotation_index: int | None = None
    kind: Kind = "detachment"
    detected_kind: Kind = "detachment"
    detected_id: int | None = None

    @property
    def is_detected_structure(self) -> bool:
        return self.origin == "automatic" and self.detected_kind != "detachment"

    @property
    def polygon(self) -> Polygon:
        assert self.finding.polygon is not None, "a snapshot's findings all have polygons"
        return self.finding.polygon

    @property
    def position_px(self) -> tuple[float, float]:
        """The centroid's distance from the left and from the top edge of the view."""
        return self.finding.column + 0.5, self.finding.row + 0.5


@dataclass(frozen=True)
class Review:
    """What the page, the report and the exports show.

    `summary` is restated for the scale in `details`. `recorded_details` are those without edits.
    `findings` are the detachments and `structures` all else, both after reclassification.
    """

    snapshot: InspectionSnapshot
    summary: Summary
    details: MetadataOverrides
    recorded_details: MetadataOverrides
    findings: list[ReviewedFinding]
    structures: list[ReviewedFinding]

    @property
    def items(self) -> list[ReviewedFinding]:
        """In drawing order: the findings lie over the structures."""
        return [*self.structures, *self.findings]

    @property
    def has_photo(self) -> bool:
        edits, photo = self.snapshot.edits, self.snapshot.result.photo
        return edits.photo is not None or (photo is not None and not edits.photo_removed)

    def render_background(self) -> UInt8Image:
        """The photograph or, without one, the infrared image."""
        result, edits = self.snapshot.result, self.snapshot.edits
        if edits.photo is not None:
            return decode_photo(edits.photo)
        if result.photo is None or edits.photo_removed:
            return render_infrared(result.maps)
        return limit_size(result.photo, MAX_PHOTO_SIDE_PX)

    def build_maps(self) -> Maps:
        """The result's maps, with the label maps as reviewed and without rejected items."""
        maps = dict(self.snapshot.result.maps)
        maps["findings"] = self._build_labels(self.findings)
        if "structures" in maps:
            maps["structures"] = self._build_labels(self.structures)
        return maps

    def _build_labels(self, items: list[ReviewedFinding]) -> Labels:
        maps = self.snapshot.result.maps
        labels: Labels = np.zeros(maps["findings"].shape, np.int32)
        # Largest first, so that an item inside another stays visible.
        for reviewed in sorted(items, key=lambda reviewed: -reviewed.finding.area_px):
            if reviewed.decision == "rejected":
                continue
            if reviewed.origin == "automatic":
                name = "structures" if reviewed.is_detected_structure else "findings"
                mask = maps[name] == reviewed.detected_id
            else:
                mask = polygons.rasterize_polygon(reviewed.polygon, labels.shape)
            labels[mask] = reviewed.finding.id
        return labels


def build_review(snapshot: InspectionSnapshot) -> Review:
    result, edits = snapshot.result, snapshot.edits
    summary = apply_pitch(result.summary, edits.details.pitch_mm)
    items = _merge_result_and_edits(summary, edits, match_annotations(result.polygons, edits))
    return Review(
        snapshot=snapshot,
        summary=summary,
        details=apply_overrides(result.summary, edits.details),
        recorded_details=apply_overrides(result.summary, MetadataOverrides()),
        findings=_select_and_label(items, summary, structures=False),
        structures=_select_and_label(items, summary, structures=True),
    )


def _merge_result_and_edits(
    summary: Summary, edits: Edits, matches: dict[int, int]
) -> list[ReviewedFinding]:
    """The automatic findings and structures, then the drawn items, then the earlier ones.

    `matches` is the result of `match_annotations`.
    """
    items = [
        ReviewedFinding(
            finding=finding,
            name=str(finding.id),
            origin="automatic",
            annotation_index=matches.get(finding.id),
            detected_id=finding.id,
        )
        for finding in summary.findings
    ]
    items += [
        ReviewedFinding(
            finding=_convert_structure(structure, summary.input),
            name=f"S{structure.id}",
            origin="automatic",
            annotation_index=matches.get(-structure.id),
            kind=structure.kind,
            detected_kind=structure.kind,
            detected_id=structure.id,
        )
        for structure in summary.structures
    ]
    unmatched = [pair for pair in enumerate(edits.annotations) if pair[0] not in matches.values()]
    unmatched.sort(key=lambda pair: (not pair[1].drawn, pair[1].number))
    items += [
        ReviewedFinding(
            finding=_measure_finding(annotation.polygon, summary.input),
            name=f"{'D' if annotation.drawn else 'E'}{annotation.number}",
            origin="drawn" if annotation.drawn else "earlier",
            annotation_index=index,
            detected_kind=annotation.detected_kind,
        )
        for index, annotation in unmatched
    ]
    return [_apply_judgement(reviewed, edits) for reviewed in items]


def _apply_judgement(reviewed: ReviewedFinding, edits: Edits) -> ReviewedFinding:
    if reviewed.annotation_index is None:
        return reviewed
    annotation = edits.annotations[reviewed.annotation_index]
    decision = annotation.decision
    # An acceptance confirms the kind, whatever a later analysis detects.
    kind = annotation.kind or (annotation if decision == "accepted" else reviewed).detected_kind
    if not annotation.kind and annotation.is_on_structure != (kind != "detachment"):
        # The rejection of a detachment says nothing about a structure there, and vice versa.
        decision = "open"
    finding = reviewed.finding
    if kind != reviewed.detected_kind:
        # These estimates assume the detected kind.
        finding = replace(finding, confidence=None, depth_mm=None, gap_mm=None)
    return replace(reviewed, finding=finding, decision=decision, note=annotation.note, kind=kind)


def _select_and_label(
    items: list[ReviewedFinding], summary: Summary, *, structures: bool
) -> list[ReviewedFinding]:
    """The structures or the detachments. Those not detected as such come last, with new labels."""
    selected = [item for item in items if (item.kind != "detachment") == structures]
    detected_ids = [item.id for item in (summary.structures if structures else summary.findings)]
    unused_labels = count(max(detected_ids, default=0) + 1)
    detected, added = [], []
    for item in selected:
        if item.origin == "automatic" and item.is_detected_structure == structures:
            detected.append(item)
        else:
            added.append(replace(item, finding=replace(item.finding, id=next(unused_labels))))
    return detected + added


def _convert_structure(structure: StructureInfo, source: InputInfo) -> Finding:
    return Finding(
        id=structure.id,
        row=structure.row,
        column=structure.column,
        area_px=structure.area_px,
        area_mm2=source.pitch_mm and structure.area_px * source.pitch_mm**2,
        confidence=structure.confidence,
        polygon=structure.polygon,
    )


def _measure_finding(polygon: Polygon, source: InputInfo) -> Finding:
    """The geometry of `polygon`. `_select_and_label` assigns its id."""
    x, y, area = polygons.measure_polygon(polygon)
    area_px = area * source.height * source.width
    return Finding(
        id=0,
        row=y * source.height - 0.5,
        column=x * source.width - 0.5,
        area_px=area_px,
        area_mm2=source.pitch_mm and area_px * source.pitch_mm**2,
        confidence=None,
        polygon=polygon,
    )
