"""Analyses the recordings that a kill, a power cut or a shutdown left without a result."""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from thermart.domain.inspection import REPLAY_PLAN_NAME, Inspection
from thermart.domain.manifest import RECORDING_FILE
from thermart.domain.state import RecoveryStatus
from thermart.errors import ThermartError
from thermart.recordings.sqlite_store import RecordingReader
from thermart.station.processing.analysis_client import estimate_analysis_s
from thermart.station.processing.job import StationContext, release_setup
from thermart.storage import heat_log
from thermart.storage.analysis_failures import (
    CANCELLED_BEFORE_HEATING,
    MAX_ATTEMPT_COUNT,
    AnalysisFailure,
    read_failure,
    write_failure,
)
from thermart.storage.inspection_directory import InspectionDirectory

_BYTES_PER_PIXEL = 4

log = logging.getLogger(__name__)


class RecoveryJob:
    """Attempts each recording once per start of the station, and `MAX_ATTEMPT_COUNT` times in all.

    Its thread uses the station's analysis worker, so no run may start while `is_busy`.
    `status` describes the recording being analysed, or the last one.
    """

    def __init__(self, context: StationContext) -> None:
        self._context = context
        self._directories = {
            inspection_id: directory
            for inspection_id, directory in context.repository.list_closed_directories().items()
            if _needs_analysis(directory)
        }
        sizes = (
            (directory / RECORDING_FILE).stat().st_size for directory in self._directories.values()
        )
        self._pixel_count = sum(sizes) // _BYTES_PER_PIXEL
        self._started_s = time.monotonic()
        self._thread = threading.Thread(target=self._recover_all, name="recovery", daemon=True)
        self.status: RecoveryStatus | None = None
        self.is_busy = bool(self._directories)
        if (claim := context.setups.claim) and claim.inspection_id not in self._directories:
            directory = context.repository.get_path(claim.inspection_id)
            is_recorded = (directory / RECORDING_FILE).exists()
            is_unused = not is_recorded or read_failure(directory) == CANCELLED_BEFORE_HEATING
            release_setup(context, claim.inspection_id, restore=is_unused)

    def start(self) -> None:
        self._started_s = time.monotonic()
        self._thread.start()

    def join(self, timeout_s: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def estimate_remaining_s(self) -> int:
        elapsed_s = time.monotonic() - self._started_s
        return estimate_analysis_s(self._pixel_count, elapsed_s, len(self._directories))

    def _recover_all(self) -> None:
        try:
            for inspection_id, directory in self._directories.items():
                if not self._context.analysis.is_closed:
                    self._recover_inspection(inspection_id, directory)
        finally:
            self.is_busy = False

    def _recover_inspection(self, inspection_id: str, directory: Path) -> None:
        previous = read_failure(directory)
        failure = AnalysisFailure(previous.attempt_count + 1, "its analysis did not finish")
        status = RecoveryStatus(id=inspection_id)
        try:
            # Counted first, in case the attempt crashes the whole station.
            write_failure(directory, failure)
            inspection = RecordingReader(directory / RECORDING_FILE).read_header().inspection
            self.status = status = replace(status, object=inspection.setup.object)
            if _has_heated(inspection):
                _log_lamp_time(self._context.repository.data_directory, inspection)
                self._analyse_recording(directory / RECORDING_FILE)
                failure = AnalysisFailure()
            else:
                failure = CANCELLED_BEFORE_HEATING
        except (ThermartError, OSError) as error:
            is_shutdown = self._context.analysis.is_closed
            failure = previous if is_shutdown else replace(failure, reason=str(error))
            log.warning("%s has no result: %s", inspection_id, error)
        with suppress(OSError):
            write_failure(directory, failure)
        if self._context.analysis.is_closed:
            return
        release_setup(self._context, inspection_id, restore=failure == CANCELLED_BEFORE_HEATING)
        if failure == AnalysisFailure():
            self._context.publisher.publish_result(inspection_id, directory)
            self.status = replace(status, analysed=True)
        else:
            self.status = replace(status, analysed=False, problem=failure.reason)

    def _analyse_recording(self, path: Path) -> None:
        analysis = self._context.analysis
        try:
            frame_count, analysed_count = analysis.begin_recovery(path), 0
            while analysed_count < frame_count:
                analysed_count = analysis.process_frames(frame_count).frame_count
            log.info("%s: %s", path.parent.name, analysis.save_result())
        finally:
            with suppress(ThermartError):
                analysis.release_memory()


def _needs_analysis(directory: Path) -> bool:
    try:
        has_result = InspectionDirectory(directory).has_result()
    except (ThermartError, OSError) as error:
        log.warning("cannot read %s: %s", directory, error)
        return False
    return not has_result and read_failure(directory).attempt_count < MAX_ATTEMPT_COUNT


def _log_lamp_time(data_directory: Path, inspection: Inspection) -> None:
    """Complete the heat log's entry, if the recording has the end of the heating."""
    times_s = {event.kind: event.time_s for event in inspection.events}
    if "lamps_off" not in times_s:
        return
    lamp_s = round(times_s["lamps_off"] - times_s["lamps_on"], 1)
    for entry in heat_log.read_entries(data_directory):
        if entry.inspection == inspection.id and entry.lamp_s is None:
            outcome, rise_k = inspection.outcome, inspection.peak_rise_k
            completed = replace(entry, outcome=outcome, lamp_s=lamp_s, peak_rise_k=rise_k)
            heat_log.append_entry(data_directory, completed)


def _has_heated(inspection: Inspection) -> bool:
    is_replay = inspection.plan.name == REPLAY_PLAN_NAME
    return is_replay or any(event.kind == "lamps_on" for event in inspection.events)
