"""Collecting the edits of one source from `edits.json` and the archived `edits-*.json`."""

import hashlib
import io
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import asdict, replace
from PIL import Image

from thermart.domain import manifest
from thermart.errors import ThermartError
from thermart.imaging import polygons
from thermart.storage.edits import (
    EDITS_VERSION,
    MIN_FINDING_OVERLAP,
    Annotation,
    Edits,
    MetadataOverrides,
    validate_edits,
)
from thermart.storage.report_history import ReportHistory
from thermart.storage.source_identity import SourceIdentity, is_same_source, is_transposed
from thermart.storage.transaction import FileView
from thermart.utils.serialization import decode_versioned

# Two hand-drawn outlines of one area overlap by more than this.
_MIN_REDRAWN_OVERLAP = 0.6


class CollectedEdits(NamedTuple):
    """`is_current_applied` is false if `edits.json` exists and belongs to another source."""

    edits: Edits
    notices: tuple[str, ...]
    is_current_applied: bool


def decode_edits(files: FileView, name: str) -> Edits:
    data, path = files.read_bytes(name), files.directory / name
    return decode_versioned(data, Edits, max_version=EDITS_VERSION, name=path)


def collect_edits(
    files: FileView, source: SourceIdentity, forced_names: Collection[str] = ()
) -> CollectedEdits:
    """Merge all edits of `source`, and those in `forced_names`. This writes nothing."""
    names = [manifest.EDITS_FILE] if files.exists(manifest.EDITS_FILE) else []
    documents, notices = {name: decode_edits(files, name) for name in names}, []
    history, archived = ReportHistory(files), {}
    for name in files.glob(manifest.ARCHIVED_EDITS_PATTERN):
        try:
            archived[name] = decode_edits(files, name)
        except ThermartError as error:
            notices.append(f"Edits are not applied: {error}.")
    # Newest first, since the first value of a field is kept.
    for name in sorted(archived, key=lambda key: -history.get_last_number(archived[key].recording)):
        documents[name] = archived[name]
    merged_names = {name for edits in documents.values() for name in edits.merged_files}

    merged = Edits(recording=source.key, source=source)
    is_current_applied = True
    for name, edits in documents.items():
        if name in merged_names:
            continue
        origin = edits.source or history.get_source_identity(edits.recording)
        is_same = edits.recording == source.key or name in forced_names
        if origin and not is_same:
            decision = is_same_source(origin, source)
            is_same = history.shows_same_source(origin, source) if decision is None else decision
        if not is_same:
            is_current_applied &= name != manifest.EDITS_FILE
            if not edits.is_empty:
                notices.append(_describe_unapplied(name, origin))
            continue
        if origin and is_transposed(origin, source):
            edits = _transpose_edits(edits)
        if name == manifest.EDITS_FILE:
            merged = replace(edits, recording=source.key, source=source)
            continue
        try:
            merged = validate_edits(_merge_edits(merged, edits, name))
        except ThermartError as error:
            notices.append(f"The edits in {name} are not applied, because {error}.")
    return CollectedEdits(merged, tuple(notices), is_current_applied)


def get_archive_name(data: bytes) -> str:
    """The name under which an `edits.json` with the content `data` is archived."""
    return manifest.get_archived_edits_name(hashlib.sha256(data).hexdigest())


def transpose_jpeg(data: bytes) -> bytes:
    output = io.BytesIO()
    with Image.open(io.BytesIO(data)) as image:
        image.convert("RGB").transpose(Image.Transpose.TRANSPOSE).save(output, "JPEG", quality=95)
    return output.getvalue()


def _describe_unapplied(name: str, origin: SourceIdentity | None) -> str:
    source_name = f" ({origin.name})" if origin and origin.name else ""
    cause = f"were made on another recording{source_name}" if origin else "name no known recording"
    return (
        f"The edits in {name} {cause}. They are kept, but not applied; "
        f"to apply them here, run thermart report with --merge-edits {name}."
    )


def _transpose_edits(edits: Edits) -> Edits:
    annotations = tuple(
        replace(annotation, **asdict(polygons.transpose_polygon(annotation.polygon)))
        for annotation in edits.annotations
    )
    photo = edits.photo and transpose_jpeg(edits.photo)
    return replace(edits, annotations=annotations, photo=photo)


def _merge_edits(newer: Edits, older: Edits, older_name: str) -> Edits:
    """`newer` with what only `older` has. Texts are joined; in any other conflict `newer` wins."""
    details = {
        name: getattr(older.details, name) if value is None else value
        for name, value in asdict(newer.details).items()
    }
    details["remarks"] = _join_texts(newer.details.remarks, older.details.remarks)
    photo_owner = newer if newer.photo or newer.photo_removed else older
    return replace(
        newer,
        details=MetadataOverrides(**details),
        annotations=_merge_annotations(newer.annotations, older.annotations),
        photo=photo_owner.photo,
        photo_removed=photo_owner.photo_removed,
        last_drawn_number=max(newer.last_drawn_number, older.last_drawn_number),
        last_earlier_number=max(newer.last_earlier_number, older.last_earlier_number),
        merged_files=(*newer.merged_files, *older.merged_files, older_name),
    )


def _merge_annotations(
    newer: tuple[Annotation, ...], older: tuple[Annotation, ...]
) -> tuple[Annotation, ...]:
    matches: dict[int, int] = {}
    for drawn, min_overlap in (True, _MIN_REDRAWN_OVERLAP), (False, MIN_FINDING_OVERLAP):
        older_polygons, newer_polygons = (
            {
                index: annotation.polygon
                for index, annotation in enumerate(annotations)
                if annotation.drawn == drawn
            }
            for annotations in (older, newer)
        )
        matches |= polygons.match_polygons(older_polygons, newer_polygons, min_overlap=min_overlap)
    merged = list(newer)
    for index, annotation in enumerate(older):
        if index not in matches:
            merged.append(annotation)
            continue
        existing = merged[matches[index]]
        judged = annotation if existing.decision == "open" and not existing.kind else existing
        note = _join_texts(existing.note, annotation.note)
        merged[matches[index]] = replace(
            existing,
            decision=judged.decision,
            detected_kind=judged.detected_kind,
            kind=judged.kind,
            note=note,
        )
    return tuple(merged)


def _join_texts(newer: str, older: str) -> str:
    if older.strip() in newer:
        return newer
    return older if newer.strip() in older else f"{older}\n{newer}"
