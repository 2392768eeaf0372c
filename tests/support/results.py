"""A result with known findings, for the report and the page."""

import msgspec
import numpy as np

from thermart.api import Result
from thermart.domain.inspection import (
    Event,
    Inspection,
    RecordedCamera,
    RecordedLimits,
    RecordedPlan,
    RecordedRig,
    Setup,
)
from thermart.domain.summary import (
    DepthLimit,
    DetectionLimits,
    Dose,
    Finding,
    InputInfo,
    QualityNote,
    StructureInfo,
    Summary,
)
from thermart.report.review import build_review
from thermart.storage.edits import validate_edits
from thermart.storage.inspection_directory import InspectionDirectory

SHAPE = (60, 80)
PITCH_MM = 2.0
SQUARES = ((10, 10, 10), (30, 50, 12))
STRUCTURES = (("fill", 35, 10, 8), ("nail", 8, 60, 4))
SPECIAL_CHARACTER_NAMES = ("<script>alert(1)</script>", "=1+1", "../x", "Św. Łucja")


def make_result(squares=SQUARES, *, holes=(), setup=None, gilded=True, **changes):
    """Each square, as (top, left, side), is one finding; `holes` are cut out of them.

    With `gilded`, the bottom tenth is not visible.
    """
    labels = np.zeros(SHAPE, np.int32)
    findings = []
    for label, (top, left, side) in enumerate(squares, 1):
        labels[top : top + side, left : left + side] = label
        centroid = {"row": top + (side - 1) / 2, "column": left + (side - 1) / 2}
        for row, column, hole_side in holes:
            labels[row : row + hole_side, column : column + hole_side] = 0
        area_px = int((labels == label).sum())
        size = {"area_px": area_px, "area_mm2": area_px * PITCH_MM**2}
        findings.append(Finding(id=label, **centroid, **size, confidence=0.9, depth_mm=(0.4, 1.1)))
    visible = np.ones(SHAPE, bool)
    visible[54:] = not gilded
    noise = np.random.default_rng(0).standard_normal((9, *SHAPE), np.float32)
    maps = {"pct": noise[:8], "contrast": noise[8] + 5 * (labels > 0), "findings": labels}
    maps |= {"defects": np.float32(0.9) * (labels > 0), "visible": visible}
    inspection = Inspection(
        id="run-1",
        started_utc="2026-05-04T09:30:00+00:00",
        setup=setup or Setup(object="Saint Lucy", inventory="M 17", operator="Operator A"),
        plan=RecordedPlan(name="gentle", heat_s=90.0, rise_k=3.0),
        limits=RecordedLimits(max_rise_k=5.0, max_celsius=30.0),
        rig=RecordedRig(camera=RecordedCamera(model="Virtual panel")),
        simulated=True,
        events=(Event(time_s=72.0, kind="heating-ended", text="The paint had risen by 3 K"),),
        outcome="complete",
    )
    source = {"name": "run-1", "sha256": "ab" * 32, "frames": 250, "unit": "kelvin"}
    summary = Summary(
        findings=tuple(findings),
        verdict="The recording is good.",
        quality=(
            QualityNote(code="uneven", severity="warning", text="Uneven light.", advice="Move it."),
        ),
        reach=DetectionLimits(text="Gaps from 8 mm wide and to 2 mm deep could have been found."),
        path="detector",
        calibration="Calibrated on simulation.",
        visible_fraction=float(visible.mean()),
        dose=Dose(lamp_s=62.0, peak_rise_k=3.04, peak_celsius=23.4, kelvin_seconds=310.0),
        simulated=True,
        input=InputInfo(**source, height=60, width=80, duration_s=249.0, pitch_mm=PITCH_MM),
        models={"detector": "cd" * 32},
        versions={"thermart": "0.1.0"},
        settings={"photo": True},
        inspection=inspection,
    )
    photo = np.full((120, 160, 3), (140, 90, 60), np.uint8)
    return Result(msgspec.structs.replace(summary, **changes), maps, photo)


def make_restored_result(squares=SQUARES, structures=STRUCTURES, **changes):
    """`make_result` with gaps, slices, a reach table, and (kind, top, left, side) structures."""
    result = make_result(squares)
    labels, infos = np.zeros(SHAPE, np.int32), []
    for label, (kind, top, left, side) in enumerate(structures, 1):
        labels[top : top + side, left : left + side] = label
        centroid = {"row": top + (side - 1) / 2, "column": left + (side - 1) / 2}
        infos.append(
            StructureInfo(id=label, kind=kind, **centroid, area_px=side**2, confidence=0.8)
        )
    slices = np.float32([12, 6, 0])[:, None, None] * (result.maps["findings"] > 0)
    limits = (DepthLimit(depth_mm=0.5, diameter_mm=6), DepthLimit(depth_mm=2, diameter_mm=14))
    fields = {
        "findings": tuple(
            msgspec.structs.replace(finding, gap_mm=(0.05, 0.18), touches_edge=finding.id == 2)
            for finding in result.findings
        ),
        "structures": tuple(infos),
        "support": "panel",
        "slice_depths_mm": ((0.2, 0.6), (0.6, 1.5), (1.5, 4.0)),
        "reach": msgspec.structs.replace(result.summary.reach, gap_mm=0.1, limits=limits),
    }
    maps = {**result.maps, "structures": labels, "slices": slices, "contrast": slices.max(axis=0)}
    return Result(msgspec.structs.replace(result.summary, **fields | changes), maps, result.photo)


def make_square_outline(top, left, side):
    """An outline, in fractions of the view."""
    corners = [(left, top), (left + side, top), (left + side, top + side), (left, top + side)]
    return [[x / SHAPE[1], y / SHAPE[0]] for x, y in corners]


def update_edits(directory, **fields):
    """Replace fields of the directory's edits, given in their JSON form."""
    return InspectionDirectory(directory).update_edits(
        lambda snapshot: validate_edits(msgspec.to_builtins(snapshot.edits) | fields)
    )


def read_review(directory):
    return build_review(InspectionDirectory(directory).read_snapshot())


def read_notes(directory):
    """The note of each reviewed finding that has one, by name."""
    return {
        reviewed.name: reviewed.note
        for reviewed in read_review(directory).findings
        if reviewed.note
    }


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
