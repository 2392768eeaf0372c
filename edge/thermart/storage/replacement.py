"""What a new result may replace in a directory, and what it inherits from the previous one."""

import dataclasses
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from thermart.analysis.detection.rescaling import apply_pitch
from thermart.domain import manifest
from thermart.domain.inspection import Inspection
from thermart.domain.summary import Summary
from thermart.errors import ThermartError
from thermart.recordings.sqlite_store import RecordingReader
from thermart.storage import result_files
from thermart.storage.checksums import is_intact, read_checksums
from thermart.storage.edit_recovery import transpose_jpeg
from thermart.storage.map_similarity import have_same_data
from thermart.storage.result_data import ResultData
from thermart.storage.source_identity import get_source_identity, is_same_source, is_transposed
from thermart.storage.transaction import FileView, Transaction
from thermart.utils.serialization import NewerFormatError


def check_replaceable(
    files: FileView, inspection: Inspection | None, map_names: Iterable[str]
) -> None:
    """Refuse another inspection's directory, and one where saving would replace a foreign file."""
    if files.exists(manifest.RECORDING_FILE):
        recorded = RecordingReader(files.get_path(manifest.RECORDING_FILE)).read_header().inspection
        if inspection is None or inspection.id != recorded.id:
            raise ThermartError(
                f"{files.directory} holds the recording of another inspection; "
                "choose another directory"
            )
    previous = read_previous_summary(files)
    if files.exists(manifest.LEGACY_SAVE_MARKER):
        return
    output_names = {manifest.MAPS_FILE, manifest.REPORT_FILE, manifest.FINDINGS_FILE}
    names = {manifest.RESULT_FILE, manifest.PHOTO_FILE, *output_names}
    names |= manifest.get_map_file_names(map_names)
    checksums = read_checksums(files)
    if {manifest.RESULT_FILE, manifest.MAPS_FILE} <= checksums.keys():
        # Without a readable summary the source is unknown, so the photograph stays protected.
        names -= checksums.keys() - {manifest.PHOTO_FILE}
    if previous:
        names -= {manifest.RESULT_FILE, *output_names}
        names -= manifest.get_map_file_names(result_files.list_map_names(files) or map_names)
        names -= {manifest.PHOTO_FILE} if previous.settings.get("photo") else set()
    for name in sorted(names):
        if files.get_path(name).exists():
            raise ThermartError(
                f"saving would replace {files.directory / name}, which is not part of a Thermart "
                "result; move it or choose another directory"
            )


def read_previous_summary(files: FileView) -> Summary | None:
    """The stored summary; None if it is missing or corrupt, since a new analysis repairs that."""
    try:
        return result_files.decode_summary(files)
    except NewerFormatError:
        raise
    except ThermartError:
        return None


def has_same_source(files: FileView, result: ResultData) -> bool:
    """Whether the stored result and `result` are analyses of one source."""
    if (previous := read_previous_summary(files)) is None:
        return False
    decision = is_same_source(get_source_identity(previous), get_source_identity(result.summary))
    if decision is not None:
        return decision
    try:
        return have_same_data(result_files.decode_result(files, with_photo=False), result)
    except ThermartError:
        return False


def apply_stored_overrides(
    files: FileView, result: ResultData, default_fields: Collection[str]
) -> ResultData:
    """`result`, ready to inherit the scale and photograph that were given for the stored result.

    `default_fields` names those of "pitch_mm" and "photo" that `result` took from its source file.
    """
    previous = read_previous_summary(files)
    if previous is None or not has_same_source(files, result):
        return result
    summary, photo = result.summary, result.photo
    names = set(default_fields) - set(previous.settings.get("file_defaults", ()))
    kept_names = set()
    if "pitch_mm" in names and previous.input.pitch_mm not in (None, summary.input.pitch_mm):
        summary = apply_pitch(summary, previous.input.pitch_mm)
        kept_names.add("pitch_mm")
    if "photo" in names and is_intact(files, manifest.PHOTO_FILE, read_checksums(files)):
        photo = None
        kept_names.add("photo")
    if "file_defaults" in summary.settings:
        remaining = [name for name in default_fields if name not in kept_names]
        summary = replace(summary, settings={**summary.settings, "file_defaults": remaining})
    return dataclasses.replace(result, summary=summary, photo=photo)


def stage_result_files(
    transaction: Transaction, result: ResultData, photo_jpeg: bytes | None, *, inherit: bool
) -> ResultData:
    """Stage `result`, and return it as stored.

    With `inherit`, a result without a photograph or a scale takes the previous result's.
    """
    summary, previous = result.summary, read_previous_summary(transaction)
    photo = result.photo
    if photo_jpeg is not None:
        transaction.write_bytes(manifest.PHOTO_FILE, photo_jpeg)
    elif not inherit:
        transaction.remove(manifest.PHOTO_FILE)
    elif previous and (photo := result_files.decode_stored_photo(transaction)) is not None:
        if is_transposed(get_source_identity(previous), get_source_identity(summary)):
            transposed = transpose_jpeg(transaction.read_bytes(manifest.PHOTO_FILE))
            transaction.write_bytes(manifest.PHOTO_FILE, transposed)
            photo = photo.swapaxes(0, 1).copy()
        summary = replace(summary, settings={**summary.settings, "photo": True})
    if inherit and previous and summary.input.pitch_mm is None:
        summary = apply_pitch(summary, previous.input.pitch_mm)
    for name in manifest.get_map_file_names(
        set(result_files.list_map_names(transaction)) - result.maps.keys()
    ):
        transaction.remove(name)
    transaction.remove(manifest.LEGACY_SAVE_MARKER)
    result = dataclasses.replace(result, summary=summary, photo=photo)
    result_files.stage_summary_and_maps(transaction, result)
    return result
