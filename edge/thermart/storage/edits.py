"""The conservator's judgements, kept in `edits.json` beside the automatic result."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from thermart.domain.inspection import Setup
from thermart.domain.polygon import Holes, Outline, Polygon
from thermart.domain.summary import StructureKind, Summary
from thermart.domain.units import MAX_PITCH_MM, MIN_PITCH_MM
from thermart.errors import ThermartError
from thermart.imaging.polygons import match_polygons
from thermart.storage.source_identity import SourceIdentity
from thermart.utils.serialization import format_validation_error

EDITS_VERSION = 1
# With a lower intersection over union, a finding is not the one that was judged.
MIN_FINDING_OVERLAP = 0.3

Decision = Literal["open", "accepted", "rejected"]
Kind = Literal["detachment"] | StructureKind
_Name = Annotated[str, msgspec.Meta(max_length=500)]
_LongText = Annotated[str, msgspec.Meta(max_length=10_000)]
_Number = Annotated[int, msgspec.Meta(ge=1, le=1_000_000)]


class Annotation(msgspec.Struct, frozen=True, kw_only=True):
    """A judgement on a polygon. It has no finding id, since a new analysis changes the ids.

    `number` is the n of "Dn" for a drawn annotation, and of "En" for one that matches no finding.
    `detected_kind` is the analysis's classification when `decision` was made, and `kind` the
    conservator's, if it differs.
    """

    outline: Outline
    holes: Holes = ()
    drawn: bool = False
    decision: Decision = "open"
    note: _LongText = ""
    number: _Number | None = None
    detected_kind: Kind = "detachment"
    kind: Kind | None = None

    @property
    def polygon(self) -> Polygon:
        return Polygon(self.outline, self.holes)

    @property
    def is_on_structure(self) -> bool:
        return self.detected_kind != "detachment"


class MetadataOverrides(msgspec.Struct, frozen=True, kw_only=True):
    """Overrides of the recorded metadata; None keeps the recorded value."""

    object: _Name | None = None
    inventory: _Name | None = None
    operator: _Name | None = None
    pitch_mm: Annotated[float, msgspec.Meta(ge=MIN_PITCH_MM, le=MAX_PITCH_MM)] | None = None
    remarks: _LongText = ""


class Edits(msgspec.Struct, frozen=True, kw_only=True):
    """The content of `edits.json`.

    `photo` is an aligned JPEG of the camera's view. Without one, `photo_removed` hides the
    result's own photograph. `InspectionDirectory` maintains the other fields: `revision` counts
    the saves, `recording` and `source` identify the source, and `merged_files` lists the archived
    edits files whose content is included.
    """

    format_version: Annotated[int, msgspec.Meta(ge=1, le=EDITS_VERSION)] = EDITS_VERSION
    recording: str = ""
    revision: int = 0
    details: MetadataOverrides = MetadataOverrides()
    annotations: Annotated[tuple[Annotation, ...], msgspec.Meta(max_length=1000)] = msgspec.field(
        default=(), name="marks"
    )
    photo: bytes | None = None
    photo_removed: bool = False
    last_drawn_number: int = 0
    last_earlier_number: int = 0
    merged_files: tuple[str, ...] = ()
    source: SourceIdentity | None = None

    @property
    def is_empty(self) -> bool:
        return (
            not (self.annotations or self.photo or self.photo_removed)
            and self.details == MetadataOverrides()
        )


def validate_edits(edits: Any) -> Edits:
    """Convert `Edits` or its JSON form to `Edits`, checking all bounds."""
    try:
        return msgspec.convert(msgspec.to_builtins(edits), Edits)
    except msgspec.ValidationError as error:
        raise ThermartError(
            f"these edits cannot be stored: {format_validation_error(error)}"
        ) from None


def apply_overrides(summary: Summary, overrides: MetadataOverrides) -> MetadataOverrides:
    """The recorded names and scale, with `overrides` applied."""
    setup = summary.inspection.setup if summary.inspection else Setup()
    return MetadataOverrides(
        object=setup.object if overrides.object is None else overrides.object,
        inventory=setup.inventory if overrides.inventory is None else overrides.inventory,
        operator=setup.operator if overrides.operator is None else overrides.operator,
        pitch_mm=overrides.pitch_mm or summary.input.pitch_mm,
        remarks=overrides.remarks,
    )


def match_annotations(polygons: Mapping[int, Polygon], edits: Edits) -> dict[int, int]:
    """The index in `edits.annotations` of the judgement on each key of `ResultData.polygons`.

    A finding and a structure can overlap, so an annotation first matches within its own class.
    """
    matches: dict[int, int] = {}
    for classes in {False}, {True}, {False, True}:
        matched_indices = set(matches.values())
        candidates = {
            key: polygon
            for key, polygon in polygons.items()
            if key not in matches and (key < 0) in classes
        }
        judged = {
            index: annotation.polygon
            for index, annotation in enumerate(edits.annotations)
            if not (annotation.drawn or index in matched_indices)
            and annotation.is_on_structure in classes
        }
        matches |= match_polygons(candidates, judged, min_overlap=MIN_FINDING_OVERLAP)
    return matches


def assign_annotation_numbers(polygons: Mapping[int, Polygon], edits: Edits) -> Edits:
    """Give an unused number to each drawn or unmatched annotation that lacks a unique one."""
    matched_indices = set(match_annotations(polygons, edits).values())
    last_numbers = {True: edits.last_drawn_number, False: edits.last_earlier_number}
    for annotation in edits.annotations:
        last_numbers[annotation.drawn] = max(last_numbers[annotation.drawn], annotation.number or 0)
    annotations, used_numbers = list(edits.annotations), set[tuple[bool, int | None]]()
    for index, annotation in enumerate(annotations):
        needs_number = (
            annotation.number is None or (annotation.drawn, annotation.number) in used_numbers
        )
        if needs_number and index not in matched_indices:
            last_numbers[annotation.drawn] += 1
            annotations[index] = replace(annotation, number=last_numbers[annotation.drawn])
        used_numbers.add((annotation.drawn, annotations[index].number))
    return replace(
        edits,
        annotations=tuple(annotations),
        last_drawn_number=last_numbers[True],
        last_earlier_number=last_numbers[False],
    )
