"""Edits as operations on one field or one finding, so that concurrent editors lose nothing.

Operations that overwrite typed input carry `previous`, the value that the editor saw, and are
refused if the stored value differs.
"""

from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from thermart.domain.polygon import Holes, Outline
from thermart.errors import ThermartError
from thermart.imaging.photographs import decode_photo
from thermart.report.review import Review, ReviewedFinding, build_review
from thermart.storage.edits import Annotation, Decision, Edits, Kind, match_annotations
from thermart.storage.inspection_directory import (
    ConflictError,
    InspectionDirectory,
    InspectionSnapshot,
)
from thermart.storage.source_identity import get_source_identity
from thermart.utils.serialization import format_validation_error


class _StrictStruct(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class FindingReference(_StrictStruct, frozen=True):
    """Identifies an item by `outline`, `drawn` and whether `detected_kind` is a structure's.

    The other fields restore a deleted one.
    """

    outline: Outline
    drawn: bool
    holes: Holes = ()
    number: int | None = None
    detected_kind: Kind = "detachment"
    kind: Kind | None = None

    def matches_item(self, outline: Outline, detected_kind: Kind, *, drawn: bool) -> bool:
        is_same_class = (detected_kind == "detachment") == (self.detected_kind == "detachment")
        return (outline, drawn) == (self.outline, self.drawn) and is_same_class


class _Operation(_StrictStruct, frozen=True, tag_field="type"):
    pass


class SetText(_Operation, frozen=True, tag="set_text"):
    field: Literal["object", "inventory", "operator", "remarks"]
    value: str
    previous: str


class SetPitch(_Operation, frozen=True, tag="set_pitch"):
    """A `value` of None restores the recorded pitch."""

    value: float | None
    previous: float | None


class SetPhoto(_Operation, frozen=True, tag="set_photo"):
    """A `photo` of None restores the result's own photograph."""

    photo: bytes | None


class RemovePhoto(_Operation, frozen=True, tag="remove_photo"):
    pass


class SetDecision(_Operation, frozen=True, tag="set_decision"):
    finding: FindingReference
    decision: Decision


class SetKind(_Operation, frozen=True, tag="set_kind"):
    """Reclassifies and accepts an item. The detected kind withdraws both."""

    finding: FindingReference
    kind: Kind


class SetNote(_Operation, frozen=True, tag="set_note"):
    """Creates the annotation if the finding no longer exists, so that the text is kept."""

    finding: FindingReference
    value: str
    previous: str


class AddFinding(_Operation, frozen=True, tag="add_finding"):
    """Idempotent, so that a request whose response was lost can be repeated."""

    finding: FindingReference
    decision: Decision
    note: str


class DeleteFinding(_Operation, frozen=True, tag="delete_finding"):
    finding: FindingReference
    previous_note: str


_FindingOperation = SetDecision | SetKind | SetNote | AddFinding | DeleteFinding


class EditRequest(_StrictStruct, frozen=True):
    """`analysis` is the token, and `source_key` the key, of the result that the editor saw."""

    analysis: str
    source_key: str
    operation: SetText | SetPitch | SetPhoto | RemovePhoto | _FindingOperation


def get_source_key(snapshot: InspectionSnapshot) -> str:
    """A key of the analysed source that, unlike `Edits.recording`, no reading option changes."""
    source = get_source_identity(snapshot.result.summary)
    return source.inspection_id or source.file_sha256 or source.name


def apply_edit_request(path: Path, request: Any) -> None:
    """Atomically apply an `EditRequest`, or its JSON form, to the inspection directory `path`."""
    try:
        decoded = msgspec.convert(msgspec.to_builtins(request), EditRequest)
    except msgspec.ValidationError as error:
        raise ThermartError(
            f"this edit cannot be stored: {format_validation_error(error)}"
        ) from None
    if isinstance(decoded.operation, SetPhoto) and decoded.operation.photo is not None:
        decode_photo(decoded.operation.photo)
    InspectionDirectory(path).update_edits(lambda snapshot: _apply_request(snapshot, decoded))


def _apply_request(snapshot: InspectionSnapshot, request: EditRequest) -> Edits:
    edits, operation = snapshot.edits, request.operation
    # Text holds for any analysis of the same source; a scale or a judgement may not.
    if isinstance(operation, SetText | SetNote):
        is_current = request.source_key == get_source_key(snapshot)
    else:
        is_current = request.analysis == snapshot.version.analysis_token
    if not is_current:
        raise ConflictError("this inspection has been analysed again; check the new result")
    review = build_review(snapshot)
    match operation:
        case SetText():
            return _set_detail(review, operation.field, operation.value, operation.previous)
        case SetPitch():
            return _set_detail(review, "pitch_mm", operation.value, operation.previous)
        case SetPhoto():
            return replace(edits, photo=operation.photo, photo_removed=False)
        case RemovePhoto():
            return replace(edits, photo=None, photo_removed=True)
        case _:
            return _edit_finding(review, operation)


def _check_unchanged(stored: object, *expected_values: object) -> None:
    if stored not in expected_values:
        raise ConflictError("this was changed in another window; check it and try again")


def _set_detail(review: Review, name: str, value: object, previous: object) -> Edits:
    _check_unchanged(getattr(review.details, name), previous, value)
    # A value that repeats the recording is no override, so a new analysis may change it.
    if name != "remarks" and value == getattr(review.recorded_details, name):
        value = None
    edits = review.snapshot.edits
    return replace(edits, details=replace(edits.details, **{name: value}))


def _find_reviewed_finding(review: Review, reference: FindingReference) -> ReviewedFinding | None:
    for reviewed in review.items:
        is_drawn = reviewed.origin == "drawn"
        if reference.matches_item(reviewed.polygon.outline, reviewed.detected_kind, drawn=is_drawn):
            return reviewed
    return None


def _find_annotation_index(edits: Edits, reference: FindingReference) -> int | None:
    for index, annotation in enumerate(edits.annotations):
        if reference.matches_item(
            annotation.outline, annotation.detected_kind, drawn=annotation.drawn
        ):
            return index
    return None


def _classify_annotation(
    annotation: Annotation, item: ReviewedFinding | Annotation, kind: Kind
) -> Annotation:
    """Restate `annotation` as a judgement on `item`, which the conservator takes for `kind`."""
    override = None if kind == item.detected_kind else kind
    return replace(annotation, detected_kind=item.detected_kind, kind=override)


def _edit_finding(review: Review, operation: _FindingOperation) -> Edits:
    edits, reference = review.snapshot.edits, operation.finding
    reviewed = _find_reviewed_finding(review, reference)
    stored_index = (
        reviewed.annotation_index if reviewed else _find_annotation_index(edits, reference)
    )
    if stored_index is None:
        index = len(edits.annotations)
        annotation = Annotation(
            outline=reference.outline,
            holes=reviewed.polygon.holes if reviewed else reference.holes,
            drawn=reference.drawn,
            decision="accepted" if reference.drawn else "open",
            number=reference.number,
            detected_kind=(reviewed or reference).detected_kind,
            kind=None if reviewed or reference.kind == reference.detected_kind else reference.kind,
        )
    else:
        index, annotation = stored_index, edits.annotations[stored_index]
    before, after = edits.annotations[:index], edits.annotations[index + 1 :]
    edits_without = replace(edits, annotations=before + after)
    match operation:
        case DeleteFinding():
            _check_unchanged(annotation.note, operation.previous_note, "")
            return edits_without
        case AddFinding():
            if stored_index is not None:
                return edits
            annotation = replace(annotation, decision=operation.decision, note=operation.note)
        case SetDecision():
            if reviewed:
                annotation = _classify_annotation(annotation, reviewed, reviewed.kind)
            annotation = replace(annotation, decision=operation.decision)
        case SetKind():
            if reviewed and reviewed.kind == operation.kind:
                return edits
            annotation = _classify_annotation(annotation, reviewed or annotation, operation.kind)
            is_accepted = annotation.kind or annotation.drawn
            annotation = replace(annotation, decision="accepted" if is_accepted else "open")
        case SetNote():
            if stored_index is not None:
                _check_unchanged(annotation.note, operation.previous, operation.value)
            annotation = replace(annotation, note=operation.value)
    edits_with = replace(edits, annotations=(*before, annotation, *after))
    if annotation.decision == "open" and not (annotation.note or annotation.kind):
        # Drop a blank annotation, if it is on an automatic finding that no other would match.
        polygons = review.snapshot.result.polygons
        if len(match_annotations(polygons, edits_without)) < len(
            match_annotations(polygons, edits_with)
        ):
            return edits_without
    return edits_with
