"""Records, analyses and publishes one inspection, outside the control loop's thread."""

import logging
import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from thermart.domain.arrays import UInt8Image
from thermart.domain.inspection import Inspection
from thermart.domain.manifest import RECORDING_FILE
from thermart.domain.methods import METHODS
from thermart.domain.sequence import FrameRecord
from thermart.errors import ThermartError
from thermart.recordings.sqlite_store import RecordingWriter
from thermart.report.revisions import issue_report
from thermart.station.devices import Rig
from thermart.station.pending_setup import SetupClaim, SetupStore
from thermart.station.processing.analysis_client import (
    AnalysisClient,
    WorkerLostError,
    estimate_analysis_s,
)
from thermart.station.processing.analysis_protocol import AnalysisProgress
from thermart.station.processing.frame_writer import FrameWriter
from thermart.station.processing.ring_buffer import FrameRingBuffer
from thermart.station.run_snapshot import RunSnapshot
from thermart.storage import heat_log
from thermart.storage.analysis_failures import (
    CANCELLED_BEFORE_HEATING,
    AnalysisFailure,
    write_failure,
)
from thermart.storage.edits import Edits
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.storage.repository import InspectionRepository
from thermart.wire.publisher import Publisher

_MAX_ATTEMPT_COUNT = 3
_FINAL_FRAME_COUNT = 20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StationContext:
    """The resources that all inspections of a station share."""

    rig: Rig
    ring: FrameRingBuffer
    repository: InspectionRepository
    analysis: AnalysisClient
    publisher: Publisher
    setups: SetupStore


def release_setup(context: StationContext, inspection_id: str, *, restore: bool) -> None:
    """End the inspection's claim on its set-up: restore it, or store its corrections as edits."""
    try:
        claim = context.setups.release_claim(inspection_id, restore=restore)
        try:
            # Before the claim leaves the disk, so that a crash cannot lose its corrections.
            if claim and not restore:
                _store_corrections(context.repository.get_path(inspection_id), claim)
        finally:
            context.setups.save()
    except (ThermartError, OSError) as error:
        log.error("cannot store the set-up of %s: %s", inspection_id, error)


def _store_corrections(directory: Path, claim: SetupClaim) -> None:
    details = claim.get_corrected_details()
    photo = claim.draft.photo if "photo" in claim.corrected_fields else None
    if not (details or photo):
        return

    def correct_edits(edits: Edits) -> Edits:
        edits = replace(edits, details=replace(edits.details, **details))
        return replace(edits, photo=photo.data) if photo else edits

    inspection_directory = InspectionDirectory(directory)
    if inspection_directory.has_result():
        inspection_directory.update_edits(lambda snapshot: correct_edits(snapshot.edits))
        issue_report(directory)
    else:
        inspection_directory.write_initial_edits(claim.inspection_id, correct_edits(Edits()))


class InspectionJob:
    """Records one run on the frame writer's thread, and analyses it on another.

    `analysed` is None until the inspection's directory is complete, and `failure` explains False.
    `setup` includes later corrections, and belongs to the control loop's thread.
    """

    def __init__(
        self,
        context: StationContext,
        run: RunSnapshot,
        inspection: Inspection,
        photo: UInt8Image | None,
    ) -> None:
        self.inspection, self.setup = inspection, inspection.setup
        self.directory = context.repository.get_path(inspection.id)
        self.analysed: bool | None = None
        self.failure: AnalysisFailure | None = None
        self.elapsed_s = 0.0
        self._analysed_frame_count = 0
        self._backlog: tuple[float, int] | None = None
        self._context, self._photo = context, photo
        self._applies_heat, self._notes = context.rig.source.is_live, context.rig.source.notes
        self._heat_entry = heat_log.HeatLogEntry(
            inspection=inspection.id,
            started_utc=inspection.started_utc,
            object=inspection.setup.object,
            inventory=inspection.setup.inventory,
            plan=run.plan.name,
            simulated=inspection.simulated,
        )
        self.writer = FrameWriter(context.ring, run, self._create_recording, self._publish_frame)
        self._thread = threading.Thread(target=self._process_run, name="analysis", daemon=True)
        self._thread.start()

    @property
    def run(self) -> RunSnapshot:
        return self.writer.run

    @property
    def is_busy(self) -> bool:
        return self._thread.is_alive()

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def estimate_remaining_s(self) -> int:
        """Seconds of analysis left. The first call, after the run, starts the countdown."""
        if self._backlog is None:
            # Saving the result reads every frame again, at a fraction of the cost of analysing it.
            frame_count = self.writer.saved_count - self._analysed_frame_count * 3 // 4
            self._backlog = time.monotonic(), frame_count * math.prod(self._context.ring.shape)
        started_s, pixel_count = self._backlog
        return estimate_analysis_s(pixel_count, time.monotonic() - started_s)

    def _create_recording(self) -> RecordingWriter:
        try:
            # On disk before the lamps go on, so that a crash cannot make the set-up pending again.
            self._context.setups.save()
            self._context.repository.create_directory(self.inspection.id)
            self._log_heat(self._heat_entry)
        except OSError as error:
            data_directory = self._context.repository.data_directory
            raise ThermartError(f"cannot write to {data_directory}: {error.strerror}") from None
        return RecordingWriter(
            self.directory / RECORDING_FILE,
            self.inspection,
            unit=self._context.rig.camera.info.unit,
            pitch_mm=self.inspection.setup.pitch_mm,
            photo=self._photo,
        )

    def _publish_frame(self, index: int, frame: FrameRecord) -> None:
        self.elapsed_s = frame.time_s
        self._context.publisher.publish_frame(
            frame.pixels,
            inspection=self.inspection.id,
            index=index,
            time_s=frame.time_s,
            unit=self._context.rig.camera.info.unit,
            lamp=frame.lamps_on,
            obscured=frame.obscured,
        )

    def _process_run(self) -> None:
        analysed = False
        try:
            analysed = self._analyse_with_retries()
        finally:
            self.writer.wait_until_done()
            self._complete_records(analysed)
            self._record_failure(analysed)
            self.analysed = analysed
        if analysed:
            self._context.publisher.publish_result(self.inspection.id, self.directory)
        with suppress(ThermartError):
            self._context.analysis.release_memory()

    def _analyse_with_retries(self) -> bool:
        self.writer.wait_until(lambda: self.writer.is_open)
        for attempt in range(1, _MAX_ATTEMPT_COUNT + 1):
            try:
                return self.writer.is_open and self._analyse_recording()
            except (ThermartError, OSError) as error:
                if self._context.analysis.is_closed:
                    break
                will_retry = isinstance(error, WorkerLostError) and attempt < _MAX_ATTEMPT_COUNT
                consequence = (
                    "it starts again from the recording" if will_retry else "the recording is kept"
                )
                self.failure = AnalysisFailure(1, str(error))
                text, now_s = f"{error}; {consequence}", self._context.rig.clock.now()
                self.writer.add_event(self.run.create_event("analysis", text, now_s))
                if not will_retry:
                    break
        return False

    def _analyse_recording(self) -> bool:
        """Analyse the frames as they reach the disk, and return whether a result was saved."""
        analysis, writer = self._context.analysis, self.writer
        analysis.begin_run(self.directory / RECORDING_FILE)
        self._analysed_frame_count = 0
        while True:
            writer.wait_until(lambda: writer.saved_count > self._analysed_frame_count)
            is_done, saved_count, run = writer.is_done, writer.saved_count, self.run
            pending_count = saved_count - self._analysed_frame_count
            if is_done and run.awaits_heating:
                return False
            if is_done and not pending_count:
                break
            progress = analysis.process_frames(
                saved_count,
                None if writer.lost_count else writer.first_ring_index,
                # The last frames need no preview, since the result follows at once.
                with_preview=not run.outcome or pending_count > _FINAL_FRAME_COUNT,
            )
            self._publish_preview(progress)
            self._analysed_frame_count = progress.frame_count
        log.info("%s: %s", self.inspection.id, analysis.save_result(self._notes))
        return True

    def _publish_preview(self, progress: AnalysisProgress) -> None:
        publisher, inspection_id = self._context.publisher, self.inspection.id
        for method, maps in progress.components.items():
            publisher.publish_components(
                maps,
                inspection=inspection_id,
                method=method,
                frame_count=progress.frame_count,
                generated=METHODS[method].uses_generated_frames,
            )
        if defects := progress.defects:
            publisher.publish_defects(
                defects.maps,
                inspection=inspection_id,
                frame_count=progress.frame_count,
                findings=defects.findings,
                quality=defects.quality,
                verdict=defects.verdict,
                reach=defects.limits,
            )

    def _complete_records(self, analysed: bool) -> None:
        """Complete the heat log's entry, and write the checksums if no result has done so."""
        run = self.run
        try:
            if run.outcome:
                entry = replace(
                    self._heat_entry,
                    outcome=run.outcome,
                    lamp_s=round(run.lamp_time_s, 1),
                    peak_rise_k=run.peak_rise_k and round(run.peak_rise_k, 2),
                )
                self._log_heat(entry)
            if self.writer.is_open and not analysed:
                InspectionDirectory(self.directory).update_checksums()
        except (ThermartError, OSError) as error:
            log.error("cannot complete %s: %s", self.directory, error)

    def _record_failure(self, analysed: bool) -> None:
        is_cancelled = self.run.awaits_heating
        if analysed:
            self.failure = None
        elif is_cancelled:
            self.failure = CANCELLED_BEFORE_HEATING
        elif self._context.analysis.is_closed:
            return  # The next start of the station analyses it, and releases its set-up.
        if self.failure and self.writer.is_open:
            with suppress(OSError):
                write_failure(self.directory, self.failure)
        release_setup(self._context, self.inspection.id, restore=is_cancelled)

    def _log_heat(self, entry: heat_log.HeatLogEntry) -> None:
        if self._applies_heat:
            heat_log.append_entry(self._context.repository.data_directory, entry)
