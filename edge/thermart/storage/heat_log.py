"""The heat dose of each run, by object. It persists when inspections are moved elsewhere."""

import logging
import os
import unicodedata
from contextlib import suppress
from pathlib import Path

import msgspec

from thermart.domain.manifest import EDITS_FILE, HEAT_LOG_FILE
from thermart.errors import ThermartError
from thermart.utils.files import lock_path
from thermart.utils.serialization import CorruptDocumentError, decode_versioned

FORMAT_VERSION = 1


class HeatLogEntry(msgspec.Struct, frozen=True, kw_only=True):
    """One run. It is logged before the lamps turn on, and again when it ends or is renamed."""

    version: int = FORMAT_VERSION
    inspection: str
    started_utc: str
    object: str
    inventory: str
    plan: str
    simulated: bool
    outcome: str = "interrupted"
    lamp_s: float | None = None
    peak_rise_k: float | None = None

    @property
    def object_key(self) -> str:
        """The same for all runs on one object."""
        return _normalize_name(self.inventory or self.object)


class _NameOverrides(msgspec.Struct):
    object: str | None = None
    inventory: str | None = None


class _EditedNames(msgspec.Struct):
    """The part of `edits.json` that the log needs. `Edits` itself would import NumPy."""

    recording: str
    details: _NameOverrides


def append_entry(data_directory: Path, entry: HeatLogEntry) -> None:
    with lock_path(data_directory / HEAT_LOG_FILE, create=True):
        _write_entry(data_directory, _apply_edited_names(data_directory, entry, entry))


def read_entries(data_directory: Path, name: str | None = None) -> list[HeatLogEntry]:
    """The runs, oldest first; with `name`, those with that object name or inventory number."""
    histories = _read_histories(data_directory).values()
    entries = (_apply_edited_names(data_directory, lines[0], lines[-1]) for lines in histories)
    return [
        entry
        for entry in entries
        if name is None
        or _normalize_name(name)
        in (_normalize_name(entry.object), _normalize_name(entry.inventory))
    ]


def sync_names(data_directory: Path, inspection_id: str | None = None) -> None:
    """Log the edited names of one inspection, or of all, in case its directory is moved."""
    if not (data_directory / HEAT_LOG_FILE).is_file():
        return
    try:
        with lock_path(data_directory / HEAT_LOG_FILE):
            for logged_id, lines in _read_histories(data_directory).items():
                if inspection_id in (None, logged_id):
                    entry = _apply_edited_names(data_directory, lines[0], lines[-1])
                    if entry != lines[-1]:
                        _write_entry(data_directory, entry)
    except (OSError, ThermartError) as error:
        logging.getLogger(__name__).warning("cannot update the names in the heat log: %s", error)


def _read_histories(data_directory: Path) -> dict[str, list[HeatLogEntry]]:
    """Each inspection's lines, in the order of writing."""
    histories: dict[str, list[HeatLogEntry]] = {}
    with suppress(FileNotFoundError), (data_directory / HEAT_LOG_FILE).open("rb") as log:
        for line in log:
            with suppress(CorruptDocumentError):
                entry = decode_versioned(
                    line,
                    HeatLogEntry,
                    max_version=FORMAT_VERSION,
                    name=data_directory / HEAT_LOG_FILE,
                    version_field="version",
                    default_version=FORMAT_VERSION,
                )
                histories.setdefault(entry.inspection, []).append(entry)
    return histories


def _apply_edited_names(
    data_directory: Path, first: HeatLogEntry, last: HeatLogEntry
) -> HeatLogEntry:
    """`last` with the names in its inspection's edits. `first` has the names as recorded."""
    try:
        data = (data_directory / last.inspection / EDITS_FILE).read_bytes()
        edits = msgspec.json.decode(data, type=_EditedNames)
    except OSError, ValueError, msgspec.DecodeError:
        return last
    if edits.recording != last.inspection:
        return last
    names = edits.details
    return msgspec.structs.replace(
        last,
        object=first.object if names.object is None else names.object,
        inventory=first.inventory if names.inventory is None else names.inventory,
    )


def _write_entry(data_directory: Path, entry: HeatLogEntry) -> None:
    with (data_directory / HEAT_LOG_FILE).open("a+b") as log:
        # A power cut may have left half a line.
        has_partial_line = log.tell() and os.pread(log.fileno(), 1, log.tell() - 1) != b"\n"
        log.write(b"\n" * has_partial_line + msgspec.json.encode(entry) + b"\n")
        log.flush()
        os.fsync(log.fileno())


def _normalize_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
