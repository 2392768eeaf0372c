"""The data directory, which has one subdirectory per inspection, named by its id."""

import hashlib
import logging
import os
import secrets
import shutil
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from thermart.analysis.detection.rescaling import apply_pitch
from thermart.domain.inspection import Inspection
from thermart.domain.listing import Listing
from thermart.domain.manifest import CHECKSUMS_FILE, RECORDING_FILE, RESULT_FILE
from thermart.errors import ThermartError
from thermart.recordings.sqlite_store import RecordingReader, consolidate_recording, get_wal_path
from thermart.storage.analysis_failures import read_failure
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.utils.files import get_file_stamp, is_safe_filename

# The maps and images of all methods take about as much space as this many frames.
_RESULT_FRAME_COUNT = 200
_RESERVED_BYTES = 50 * 2**20

log = logging.getLogger(__name__)


def generate_inspection_id(start_time: datetime) -> str:
    """Ids sort by `start_time`, and are unique even if the clock has been set back."""
    return f"{start_time:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


class InspectionRepository:
    """Creates, lists and recovers the inspection directories in `data_directory`."""

    def __init__(self, data_directory: Path) -> None:
        self.data_directory = data_directory

    def get_path(self, inspection_id: str) -> Path:
        """The directory for a new inspection. This does no I/O."""
        return self.data_directory / inspection_id

    def create_directory(self, inspection_id: str) -> None:
        self.get_path(inspection_id).mkdir(exist_ok=True)

    def list_closed_directories(self) -> dict[str, Path]:
        """The directories whose recording has no write-ahead log, by id, oldest first."""
        return {
            path.parent.name: path.parent.resolve()
            for path in self._list_recordings()
            if is_safe_filename(path.parent.name) and not get_wal_path(path).exists()
        }

    @staticmethod
    def read_listing(inspection_id: str, directory: Path) -> Listing:
        """The listing with the edits applied. It is cached until Thermart changes a file."""
        return _read_listing(inspection_id, directory, _compute_revision(directory))

    def check_free_space(self, frame_count: int, shape: tuple[int, int]) -> None:
        """Raise a `ThermartError` unless `frame_count` frames and their result fit on the disk."""
        frame_bytes = shape[0] * shape[1] * 4
        required_bytes = (frame_count + _RESULT_FRAME_COUNT) * frame_bytes + _RESERVED_BYTES
        try:
            free_bytes = shutil.disk_usage(self.data_directory).free
        except OSError as error:
            raise ThermartError(f"cannot use {self.data_directory}: {error.strerror}") from None
        if free_bytes < required_bytes:
            raise ThermartError(
                f"too little disk space in {self.data_directory}: {free_bytes / 1e6:.0f} MB are "
                f"free, and an inspection needs {required_bytes / 1e6:.0f} MB; move some "
                "inspections elsewhere"
            )

    def recover_interrupted(self, interrupted_id: str | None) -> None:
        """Consolidate each recording that a crash left open, and store its checksum."""
        for path in self._list_recordings():
            if path.parent.name == interrupted_id or get_wal_path(path).exists():
                try:
                    changed_names = [RECORDING_FILE] if get_wal_path(path).exists() else []
                    consolidate_recording(path)
                    InspectionDirectory(path.parent).update_checksums(changed_names)
                except (ThermartError, OSError) as error:
                    log.warning("cannot recover %s: %s", path, error)

    def _list_recordings(self) -> list[Path]:
        # Unlike Path.is_file, this skips a directory without search permission, such as lost+found.
        paths = (directory / RECORDING_FILE for directory in sorted(self.data_directory.iterdir()))
        return [path for path in paths if os.path.isfile(path)]  # noqa: PTH113


def _compute_revision(directory: Path) -> str:
    """Opens no file, so it suits thousands of directories. Every write replaces the checksums."""
    stamps = []
    for path in (directory, directory / CHECKSUMS_FILE):
        with suppress(OSError):
            stamps.append(get_file_stamp(path))
    return hashlib.sha256(msgspec.json.encode(stamps)).hexdigest()[:16]


@lru_cache(maxsize=16384)
def _read_listing(inspection_id: str, directory: Path, revision: str) -> Listing:
    listing = Listing(id=inspection_id, revision=revision)
    try:
        summary, details = InspectionDirectory(directory).read_summary_and_details()
    except (OSError, ThermartError) as error:
        has_result = (directory / RESULT_FILE).exists()
        reason = str(error) if has_result else read_failure(directory).reason
        return _add_recording_header(replace(listing, problem=reason), directory)
    return replace(
        _add_inspection(listing, summary.inspection) if summary.inspection else listing,
        object=details.object or "",
        inventory=details.inventory or "",
        verdict=apply_pitch(summary, details.pitch_mm).verdict,
        findings=len(summary.findings),
        simulated=summary.simulated,
    )


def _add_recording_header(listing: Listing, directory: Path) -> Listing:
    """Complete the `listing` of an inspection that has no readable result."""
    try:
        inspection = RecordingReader(directory / RECORDING_FILE).read_header().inspection
    except ThermartError as error:
        return replace(listing, problem=str(error))
    listing = _add_inspection(listing, inspection)
    try:
        overrides = InspectionDirectory(directory).read_initial_details(inspection.id)
    except OSError, ThermartError:
        return listing
    return replace(
        listing,
        object=listing.object if overrides.object is None else overrides.object,
        inventory=listing.inventory if overrides.inventory is None else overrides.inventory,
    )


def _add_inspection(listing: Listing, inspection: Inspection) -> Listing:
    return replace(
        listing,
        object=inspection.setup.object,
        inventory=inspection.setup.inventory,
        started_utc=inspection.started_utc,
        simulated=inspection.simulated,
        outcome=inspection.outcome,
    )
