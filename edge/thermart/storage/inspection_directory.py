"""The one owner of an inspection directory: it reads, writes and locks the files there."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from thermart.domain import manifest
from thermart.domain.inspection import Inspection
from thermart.domain.summary import Summary
from thermart.errors import ThermartError
from thermart.imaging import polygons
from thermart.storage import heat_log, replacement, result_files
from thermart.storage.checksums import is_intact, read_checksums, stage_checksums
from thermart.storage.edit_recovery import collect_edits, decode_edits, get_archive_name
from thermart.storage.edits import (
    Edits,
    MetadataOverrides,
    apply_overrides,
    assign_annotation_numbers,
    validate_edits,
)
from thermart.storage.result_data import ResultData
from thermart.storage.source_identity import get_source_identity
from thermart.storage.transaction import FileView, Transaction, apply_committed, has_committed
from thermart.utils.files import lock_path, sync_path

_RESULT_FILES = (manifest.RESULT_FILE, manifest.MAPS_FILE, manifest.PHOTO_FILE)


class ConflictError(ThermartError):
    """The directory has changed since the state that the request was based on."""


class InspectionVersion(NamedTuple):
    """`analysis_token` changes whenever the summary, the maps or `photo.jpg` do."""

    analysis_token: str
    revision: int
    report_numbers: tuple[int, ...]


@dataclass(frozen=True)
class InspectionSnapshot:
    """A result and its edits, read at one instant. `notices` name edits that are not applied."""

    result: ResultData
    edits: Edits
    version: InspectionVersion
    notices: tuple[str, ...] = ()


class InspectionDirectory:
    """Each method sees or makes one consistent state, across threads, processes and crashes.

    An instance caches the last result that it decoded. The lock is not reentrant: inside
    `open_files` or `open_transaction`, call only the methods that take the yielded object.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._cached_result: tuple[object, ResultData] | None = None

    def has_result(self) -> bool:
        if not self.path.is_dir():
            return False
        with self.open_files() as files:
            return files.exists(manifest.RESULT_FILE)

    def read_summary(self) -> Summary:
        with self.open_files() as files:
            return result_files.decode_summary(files)

    def read_previous_summary(self) -> Summary | None:
        """The summary that a new analysis would replace; None if there is no readable one."""
        if not self.path.exists():
            return None
        with self.open_files() as files:
            return replacement.read_previous_summary(files)

    def has_intact_file(self, name: str) -> bool:
        with self.open_files() as files:
            return is_intact(files, name, read_checksums(files))

    def read_result(self) -> ResultData:
        """The automatic result, without edits."""
        with self.open_files() as files:
            return self._load_result(files)

    def read_snapshot(self) -> InspectionSnapshot:
        with self.open_files() as files:
            return self.load_snapshot(files)

    def read_summary_and_details(self) -> tuple[Summary, MetadataOverrides]:
        """The summary, and the names and scale with the edits applied. Reads no maps."""
        with self.open_files() as files:
            summary = result_files.decode_summary(files)
            edits = collect_edits(files, get_source_identity(summary)).edits
        return summary, apply_overrides(summary, edits.details)

    def read_version(self) -> InspectionVersion:
        """The `version` that a snapshot would have. Reads no maps."""
        with self.open_files() as files:
            result_files.require_result(files)
            return _read_version(files)

    def list_reports(self) -> dict[int, Path]:
        """The issued reports by number, oldest first."""
        with self.open_files() as files:
            return {number: files.get_path(name) for number, name in list_reports(files).items()}

    def list_files(self) -> dict[str, Path]:
        """The files that belong to the inspection, `SHA256SUMS` included, by name."""
        with self.open_files() as files:
            names = {*_list_names(files), *files.glob(manifest.CHECKSUMS_FILE)}
            return {name: files.get_path(name) for name in sorted(names)}

    def find_altered_files(self) -> list[str]:
        """The names of the files that are missing, empty, or differ from their checksum."""
        with self.open_files() as files:
            checksums = read_checksums(files)
            if not checksums:
                raise ThermartError(f"{self.path} has no checksums in {manifest.CHECKSUMS_FILE}")
            unlisted = filter(
                files.exists, {manifest.RESULT_FILE, manifest.MAPS_FILE} - {*checksums}
            )
            altered = (name for name in checksums if not is_intact(files, name, checksums))
            return sorted({*altered, *unlisted})

    def check_replaceable(self, inspection: Inspection | None, map_names: Iterable[str]) -> None:
        """Raise the error that saving such a result would raise, without writing."""
        if self.path.exists():
            with self.open_files() as files:
                replacement.check_replaceable(files, inspection, map_names)

    def has_same_source(self, result: ResultData) -> bool:
        """Whether the stored result is an analysis of the same source as `result`."""
        with self.open_files() as files:
            return replacement.has_same_source(files, result)

    def update_edits(self, update: Callable[[InspectionSnapshot], Edits]) -> InspectionSnapshot:
        """Store the edits that `update` derives from the current state, and return the new state.

        `update` runs under the lock and may raise to refuse. Unchanged edits are not written.
        """
        with self.open_transaction() as transaction:
            snapshot = self.load_snapshot(transaction)
            current, edits = snapshot.edits, validate_edits(update(snapshot))
            stored_polygons = {annotation.polygon for annotation in current.annotations}
            for annotation in edits.annotations:
                if annotation.drawn and annotation.polygon not in stored_polygons:
                    polygons.validate_polygon(annotation.polygon)
            edits = replace(
                current,
                details=edits.details,
                annotations=edits.annotations,
                photo=edits.photo,
                photo_removed=edits.photo_removed,
            )
            if edits == current:
                return snapshot
            return self._stage_edits(transaction, snapshot.result, edits)

    def write_initial_edits(self, inspection_id: str, edits: Edits) -> None:
        """Store `edits` for a recording without a result. Its first analysis applies them."""
        with self.open_transaction() as transaction:
            edits = replace(validate_edits(edits), recording=inspection_id, revision=1)
            _stage_edits_file(transaction, edits)

    def read_initial_details(self, inspection_id: str) -> MetadataOverrides:
        """The overrides that are stored for `inspection_id`. This needs no result."""
        with self.open_files() as files:
            if not files.exists(manifest.EDITS_FILE):
                return MetadataOverrides()
            edits = decode_edits(files, manifest.EDITS_FILE)
        return edits.details if edits.recording == inspection_id else MetadataOverrides()

    def merge_edits_file(self, name: str) -> InspectionSnapshot:
        """Apply the edits in the file `name` of this directory, whatever their source."""
        with self.open_transaction() as transaction:
            names = transaction.glob(manifest.ARCHIVED_EDITS_PATTERN)
            if name not in names + transaction.glob(manifest.EDITS_FILE):
                raise ThermartError(f"{self.path} has no edits file {name!r}")
            decode_edits(transaction, name)
            result = self._load_result(transaction)
            edits = collect_edits(transaction, get_source_identity(result.summary), [name]).edits
            return self._stage_edits(transaction, result, edits, forced_names=[name])

    def update_checksums(self, changed_names: Iterable[str] = ()) -> None:
        """List the files that have no checksum, and rehash those that the caller has changed."""
        with self.open_transaction() as transaction:
            unlisted_names = _list_names(transaction) - read_checksums(transaction).keys()
            stage_checksums(transaction, {*unlisted_names, *changed_names})

    @contextmanager
    def open_files(self) -> Iterator[FileView]:
        """Hold the shared lock, and yield the committed files."""
        self._require_directory()
        if has_committed(self.path):
            # On read-only media this fails, and the view finds the files where they are.
            with suppress(OSError), lock_path(self.path):
                apply_committed(self.path)
        with lock_path(self.path, shared=True):
            yield FileView(self.path)

    @contextmanager
    def open_transaction(
        self, *, create: bool = False, update_checksums: bool = True
    ) -> Iterator[Transaction]:
        """Hold the exclusive lock. The staged files and their checksums are committed together."""
        if create and not self.path.exists():
            self.path.mkdir(parents=True, exist_ok=True)
            sync_path(self.path.parent)
        self._require_directory()
        with lock_path(self.path):
            transaction = Transaction(self.path)
            try:
                yield transaction
                names = transaction.written_names
                if update_checksums and names and manifest.CHECKSUMS_FILE not in names:
                    # The recorder does not list its file. Without any list, no file is listed.
                    listed = read_checksums(transaction).keys()
                    present = transaction.glob(manifest.RECORDING_FILE)
                    stage_checksums(
                        transaction, (present if listed else _list_names(transaction)) - listed
                    )
                transaction.commit()
            finally:
                transaction.discard()
            if manifest.EDITS_FILE in names:
                resolved_path = self.path.resolve()
                heat_log.sync_names(resolved_path.parent, resolved_path.name)

    def load_snapshot(self, files: FileView) -> InspectionSnapshot:
        """`read_snapshot` for a caller that holds the lock."""
        return _make_snapshot(files, self._load_result(files))

    def stage_result(
        self, transaction: Transaction, result: ResultData, photo_jpeg: bytes | None
    ) -> InspectionSnapshot:
        """Stage `result` in place of the stored one. `photo_jpeg` is its encoded photograph.

        A new analysis of the same source keeps the edits, and the photograph and the scale unless
        it has its own.
        """
        replacement.check_replaceable(transaction, result.summary.inspection, result.maps)
        previous = replacement.read_previous_summary(transaction)
        inherit = replacement.has_same_source(transaction, result)
        has_new_photo = photo_jpeg is not None and not (
            transaction.exists(manifest.PHOTO_FILE)
            and transaction.read_bytes(manifest.PHOTO_FILE) == photo_jpeg
        )
        previous_source = get_source_identity(previous or result.summary)
        edits = collect_edits(transaction, previous_source).edits
        stored_result = replacement.stage_result_files(
            transaction, result, photo_jpeg, inherit=inherit
        )
        if not edits.is_empty:
            # While the previous result is known, the edits are bound to its source.
            if inherit and has_new_photo:
                edits = replace(edits, photo_removed=False)
            _stage_edits_file(transaction, edits)
            if inherit:
                source = get_source_identity(stored_result.summary)
                forced_names = [manifest.EDITS_FILE]
                edits = collect_edits(transaction, source, forced_names).edits
                edits = assign_annotation_numbers(stored_result.polygons, edits)
                _stage_edits_file(transaction, edits, forced_names)
        return _make_snapshot(transaction, stored_result)

    def _stage_edits(
        self,
        transaction: Transaction,
        result: ResultData,
        edits: Edits,
        forced_names: Collection[str] = (),
    ) -> InspectionSnapshot:
        edits = assign_annotation_numbers(
            result.polygons, replace(edits, revision=edits.revision + 1)
        )
        _stage_edits_file(transaction, edits, forced_names)
        return _make_snapshot(transaction, result)

    def _load_result(self, files: FileView) -> ResultData:
        result_files.require_result(files)
        statuses = (files.get_path(name).stat() for name in filter(files.exists, _RESULT_FILES))
        key = (
            _compute_analysis_token(files),
            [(status.st_size, status.st_mtime_ns) for status in statuses],
        )
        cached = self._cached_result
        if cached is None or cached[0] != key:
            cached = self._cached_result = key, result_files.decode_result(files)
        return cached[1]

    def _require_directory(self) -> None:
        if not self.path.exists():
            raise ThermartError(
                f"there is no directory {self.path}, so no {manifest.RESULT_FILE}; "
                "run `thermart analyze` first"
            )
        if not self.path.is_dir():
            raise ThermartError(f"{self.path} is a file; a result needs a directory")


def list_reports(files: FileView) -> dict[int, str]:
    """The file names of the issued reports by number, oldest first."""
    names = files.glob(manifest.REPORT_PATTERN)
    numbered = ((manifest.parse_report_number(name), name) for name in names)
    return dict(sorted((number, name) for number, name in numbered if number is not None))


def _make_snapshot(files: FileView, result: ResultData) -> InspectionSnapshot:
    if len(result.polygons) < len(result.findings) + len(result.summary.structures):
        raise ThermartError(
            f"{manifest.RESULT_FILE} and {manifest.MAPS_FILE} in {files.directory} are not of one "
            "analysis; analyse again"
        )
    edits, notices, _ = collect_edits(files, get_source_identity(result.summary))
    version = _read_version(files)
    edits = assign_annotation_numbers(result.polygons, replace(edits, revision=version.revision))
    return InspectionSnapshot(result, edits, version, notices)


def _read_version(files: FileView) -> InspectionVersion:
    has_edits = files.exists(manifest.EDITS_FILE)
    revision = decode_edits(files, manifest.EDITS_FILE).revision if has_edits else 0
    return InspectionVersion(_compute_analysis_token(files), revision, tuple(list_reports(files)))


def _compute_analysis_token(files: FileView) -> str:
    checksums = read_checksums(files)
    content = [files.read_bytes(manifest.RESULT_FILE), *map(checksums.get, _RESULT_FILES[1:])]
    return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:16]


def _stage_edits_file(
    transaction: Transaction, edits: Edits, forced_names: Collection[str] = ()
) -> None:
    """Stage `edits.json`. If the stored one belongs to another source, it is archived."""
    encoded = msgspec.json.encode(edits) + b"\n"
    if transaction.exists(manifest.EDITS_FILE) and edits.source:
        stored = transaction.read_bytes(manifest.EDITS_FILE)
        if stored == encoded:
            return
        if not collect_edits(transaction, edits.source, forced_names).is_current_applied:
            transaction.write_bytes(get_archive_name(stored), stored)
    transaction.write_bytes(manifest.EDITS_FILE, encoded)


def _list_names(files: FileView) -> set[str]:
    map_files = manifest.get_map_file_names(result_files.list_map_names(files))
    names = {name for pattern in manifest.FILE_PATTERNS for name in files.glob(pattern)}
    return names | set(filter(files.exists, map_files))
