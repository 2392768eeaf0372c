"""Copies inspections from a station, verifying each file against its hash."""

import hashlib
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Self

from thermart.domain import manifest
from thermart.errors import ThermartError
from thermart.report.revisions import issue_report
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.utils.files import is_safe_filename, lock_path, resolve_safe_path
from thermart.wire.client import Client
from thermart.wire.file_service import compute_cached_sha256
from thermart.wire.protocol import RemoteFile
from thermart.wire.subscriber import UnreachableError

_REVIEW_PATTERNS = ("edits*", "report*", manifest.FINDINGS_FILE, manifest.CHECKSUMS_FILE)
# Issuing a report rewrites these too.
_REISSUED_PATTERNS = ("findings.png", "*.tif")
_IMAGE_SUFFIXES = (".png", ".tif", ".jpg")
_MAX_RETRY_COUNT = 3
_POLL_INTERVAL_S = 15.0


def fetch_inspection(
    client: Client, inspection: str, into: Path, *, recording: bool = False
) -> Path:
    """Update `into/inspection` from the station atomically, and return that directory.

    An interrupted download resumes. No local change is lost: a local review and its report are
    kept, and any other modified file is copied to `NAME.changed-HASH` before it is replaced.
    """
    if not is_safe_filename(inspection):
        raise ThermartError(f"inspection id {inspection!r} is not a safe directory name")
    directory, state_directory = resolve_safe_path(into, inspection), into / ".fetched" / inspection

    def list_files() -> dict[RemoteFile, Path]:
        return {
            file: resolve_safe_path(directory, file.name)
            for file in client.files(inspection)
            if recording or not file.name.startswith(manifest.RECORDING_FILE)
        }

    paths = list_files()
    state_directory.mkdir(parents=True, exist_ok=True)
    with lock_path(state_directory / "lock", create=True):
        for retry_count in range(_MAX_RETRY_COUNT + 1):
            try:
                _update_copy(client, directory, state_directory, paths)
                break
            except UnreachableError:
                raise
            except ThermartError:
                # Worth a retry only if the station has saved the inspection again meanwhile.
                previous_paths, paths = paths, list_files()
                if paths == previous_paths or retry_count == _MAX_RETRY_COUNT:
                    raise
    return directory


def _update_copy(
    client: Client, directory: Path, state_directory: Path, paths: dict[RemoteFile, Path]
) -> None:
    local_copy = InspectionDirectory(directory)
    local_paths = local_copy.list_files() if directory.is_dir() else {}
    outdated = [file for file, path in paths.items() if not _matches_hash(path, file)]
    remote_names, outdated_names = {f.name for f in paths}, {f.name for f in outdated}
    is_new_analysis = bool(outdated_names & {manifest.RESULT_FILE, manifest.MAPS_FILE})
    is_reviewed = _is_locally_changed(directory / manifest.EDITS_FILE, state_directory) and (
        manifest.EDITS_FILE not in remote_names - outdated_names
    )
    if is_reviewed:
        patterns = _REVIEW_PATTERNS + (() if is_new_analysis else _REISSUED_PATTERNS)
        outdated = [
            file
            for file in outdated
            if not (paths[file].exists() and any(fnmatch(file.name, p) for p in patterns))
        ]
    downloads = {
        file.name: _download_file(client, directory.name, file, state_directory)
        for file in outdated
    }
    # The images of an earlier analysis would be mistaken for this one's.
    obsolete_names = [n for n in local_paths.keys() - remote_names if n.endswith(_IMAGE_SUFFIXES)]
    with local_copy.open_transaction(create=True, update_checksums=is_reviewed) as transaction:
        for name in (*downloads, *(obsolete_names if is_new_analysis else ())):
            if _is_locally_changed(path := directory / name, state_directory):
                shutil.copyfile(
                    path, path.with_name(f"{path.name}.changed-{compute_cached_sha256(path)[:8]}")
                )
            if name in downloads:
                shutil.move(downloads[name], transaction.stage_path(name))
            else:
                transaction.remove(name)
        for file in paths:
            # The station has had this content, so a later version may replace it.
            (state_directory / file.sha256).touch()
    for path in state_directory.glob("*.part"):
        path.unlink()
    if is_reviewed and is_new_analysis:
        issue_report(directory)


def _matches_hash(path: Path, file: RemoteFile) -> bool:
    return path.is_file() and compute_cached_sha256(path) == file.sha256


def _is_locally_changed(path: Path, state_directory: Path) -> bool:
    return path.is_file() and not (state_directory / compute_cached_sha256(path)).exists()


def _download_file(
    client: Client, inspection: str, file: RemoteFile, state_directory: Path
) -> Path:
    name_hash = hashlib.sha256(file.name.encode()).hexdigest()[:8]
    partial_path = state_directory / f"{file.sha256}-{name_hash}.part"
    with partial_path.open("ab") as sink:
        if file.bytes - sink.tell() > shutil.disk_usage(state_directory).free:
            raise ThermartError(
                f"too little disk space in {state_directory} for {file.name!r} of {inspection!r} "
                f"({file.bytes} bytes)"
            )
        for chunk in client.read_file(inspection, file, offset=sink.tell()):
            sink.write(chunk)
    if not _matches_hash(partial_path, file):
        partial_path.unlink()
        raise ThermartError(f"{file.name!r} of {inspection!r} does not match its hash")
    return partial_path


class InspectionMirror:
    """In its `with` block, a thread saves each inspection as `output_directory/ID`, newest first.

    It polls on connecting, after each result, and periodically for later edits and reports.
    `on_saved` and `on_error` are called on that thread.
    """

    def __init__(
        self,
        address: str,
        output_directory: Path,
        *,
        key: Path | None = None,
        server_key: Path | None = None,
        recordings: bool = False,
        on_saved: Callable[[Path], object] = lambda directory: None,
        on_error: Callable[[str], object] = lambda text: None,
    ) -> None:
        output_directory.mkdir(parents=True, exist_ok=True)
        self._output_directory, self._recordings = output_directory, recordings
        self._on_saved, self._on_error = on_saved, on_error
        self._revisions: dict[str, str] = {}
        self._reported_errors: set[str] = set()
        self._client = Client(address, key=key, server_key=server_key, kinds=["state"])
        self._thread = threading.Thread(
            target=self._poll_station, name="thermart-mirror", daemon=True
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exc: object) -> None:
        self._client.close()
        self._thread.join(30)

    def _poll_station(self) -> None:
        last_marker, due_s = None, 0.0
        # A rejected key ends the iteration. The caller's own client reports that error.
        with suppress(ThermartError):
            for state in self._client:
                marker = (state.stream, state.previous.get("result"))
                if marker != last_marker or time.monotonic() >= due_s:
                    try:
                        self._fetch_changed_inspections()
                    except UnreachableError:
                        continue
                    last_marker, due_s = marker, time.monotonic() + _POLL_INTERVAL_S

    def _fetch_changed_inspections(self) -> None:
        with self._report_errors():
            for listing in reversed(self._client.inspections()):
                is_saved = (self._output_directory / listing.id).is_dir()
                if not is_saved or self._revisions.get(listing.id) != listing.revision:
                    with self._report_errors():
                        directory = fetch_inspection(
                            self._client,
                            listing.id,
                            self._output_directory,
                            recording=self._recordings,
                        )
                        self._revisions[listing.id] = listing.revision
                        self._on_saved(directory)
                        self._verify_checksums(directory)

    def _verify_checksums(self, directory: Path) -> None:
        """Report files that were copied correctly, but were already corrupt on the station."""
        if (directory / manifest.CHECKSUMS_FILE).exists():
            for path in (
                directory / name for name in InspectionDirectory(directory).find_altered_files()
            ):
                if path.exists():
                    self._on_error(f"{path} differs from its entry in {manifest.CHECKSUMS_FILE}")

    @contextmanager
    def _report_errors(self) -> Iterator[None]:
        """Suppress errors and pass each distinct one to `on_error` once. The next poll retries."""
        try:
            yield
        except UnreachableError:
            raise
        except (ThermartError, OSError) as error:
            if (text := f"not saved yet: {error}") not in self._reported_errors:
                self._reported_errors.add(text)
                self._on_error(text)
