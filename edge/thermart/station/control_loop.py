"""The control loop, which alone reads a station's frames and switches its lamps.

While a lamp can be on, it never waits for the disk, the analysis or a subscriber.
"""

import logging
import math
import time
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from thermart.domain.inspection import Setup
from thermart.domain.sequence import FrameRecord
from thermart.domain.state import Fault
from thermart.errors import ThermartError
from thermart.station.acquisition import TICK_S
from thermart.station.config.schema import Config
from thermart.station.control.client import SetupChanges
from thermart.station.guarded_rig import GuardedRig
from thermart.station.pending_setup import SetupDraft, SetupPhoto
from thermart.station.persistent_state import StateStore
from thermart.station.processing.frame_writer import FrameWriter
from thermart.station.processing.job import InspectionJob, StationContext
from thermart.station.processing.recovery import RecoveryJob
from thermart.station.processing.run_request import RunRequest
from thermart.station.safety.lease import StopReason

_MAX_PENDING_FRAMES_LAMPS_ON = 2
# With the lamps off, the ring buffer absorbs the write stalls of a memory card.
_MAX_PENDING_FRAMES_LAMPS_OFF = 20
_FIRST_FRAME_TIMEOUT_S = 10.0
_FINAL_ANALYSIS_TIMEOUT_S = 5.0
_PAUSE_TIMEOUT_S = 30.0
_DISK_CHECK_INTERVAL_S = 1.0
_PREVIEW_INTERVAL_S = 0.2

log = logging.getLogger(__name__)


class _Refusal(NamedTuple):
    """A refused start. `activity` is `_get_activity()` at that time; `checked_s` is monotonic."""

    request: RunRequest
    reason: str
    activity: tuple[bool, ...]
    checked_s: float


class ControlLoop:
    """Only the thread that calls `step` may call the other methods."""

    def __init__(self, config: Config, context: StationContext, store: StateStore) -> None:
        self.config, self.context = config, context
        self.guard = GuardedRig(context.rig, config.limits, store)
        # Raises if the config's plan does not suit the rig.
        context.setups.build_request(SetupDraft())
        self.job: InspectionJob | None = None
        self.recovery = RecoveryJob(context)
        self._store, self._clock = store, context.rig.clock
        self._checked_job: InspectionJob | None = None
        self._refusal: _Refusal | None = None
        self._last_preview_s = self._last_synced_s = 0.0
        if running_id := store.initial_state.running_id:
            text = f"the station ended abruptly during inspection {running_id}"
            self.guard.supervisor.latch_fault(Fault("interrupted", text), self._clock.now())

    def step(self) -> None:
        """Run one safety step, pass its frame on, and start a run if the button was pressed."""
        job = self.job if self.guard.poll_active_run() else None
        if job and self._pause_for_disk(job.writer):
            return
        frame, is_button_pressed = self.guard.step(
            may_switch_on=job is not None and job.writer.is_caught_up,
            find_fault=self._find_disk_fault,
        )
        if frame and job:
            self.context.ring.write_frame(frame)
        elif frame:
            self._publish_preview(frame)
        self._sync_recorder_and_state()
        self._update_refusal()
        if is_button_pressed:
            self._start_by_button()

    def wait_for_first_frame(self) -> None:
        """Step until a frame is fresh, which discards those that queued up during start-up."""
        deadline_s = time.monotonic() + _FIRST_FRAME_TIMEOUT_S
        source = self.context.rig.source
        while not source.is_ready(self.guard.supervisor) and time.monotonic() < deadline_s:
            self.step()

    @property
    def refusal(self) -> str | None:
        """The reason why the latest start was refused, while it still applies."""
        return self._refusal.reason if self._refusal else None

    def get_start_refusal(self, request: RunRequest) -> str | None:
        run = self.guard.poll_active_run()
        if self.job and self.job.is_busy and not run:
            if self.job.writer.is_blocked:
                return "the last inspection's frames still wait for the disk; make room on it"
            remaining_s = self.job.estimate_remaining_s()
            return f"the last inspection is still being analysed; wait about {remaining_s} s"
        if self.recovery.is_busy and not self.guard.supervisor.faults:
            remaining_s = self.recovery.estimate_remaining_s()
            return f"an interrupted inspection is being analysed; wait about {remaining_s} s"
        if run:
            remaining_s = max(math.ceil(run.end_s - self._clock.now()), 1)
            return f"an inspection is already running, for up to {remaining_s} s more"
        if self.guard.lamp_controller.status.interlock_open:
            return "the stop switch is open"
        return self.guard.get_start_refusal(request.plan)

    def start_with_options(self, options: Setup) -> None:
        """Start for `thermart inspect`, which uses the pending set-up unless it names another."""
        draft = self.context.setups.merge_options(options)
        self._start_run(draft or SetupDraft(options), claim_setup=draft is not None)

    def update_setup(
        self, changes: SetupChanges, photo: SetupPhoto | None, setup_id: str | None
    ) -> None:
        """Change the pending set-up, or correct the latest run if that has claimed `setup_id`."""
        setups, run = self.context.setups, self.guard.poll_active_run()
        setups.update(changes, photo, setup_id)
        claim = setups.claim
        if not (self.job and claim and claim.draft.id == setup_id):
            return
        self.job.setup = replace(self.job.setup, **claim.get_corrected_details())
        if run is None:
            return
        # The operator pressed the button with these changes on the screen.
        request = setups.build_request(claim.draft)
        is_other_plan = changes.plan is not UNSET and request.plan != run.plan
        is_other_region = changes.region not in (UNSET, self.job.inspection.setup.region)
        is_other_support = changes.support not in (UNSET, self.job.inspection.setup.support)
        if is_other_plan or (is_other_region and run.phase == "baseline"):
            self.stop_heating("a change of plan or region reached the station after the start")
        elif is_other_support and run.phase == "baseline":
            self.stop_heating("a change of support reached the station after the start")

    def update_names(self, inspection_id: str, names: Setup) -> None:
        """Show edited `names` in the state, if `inspection_id` is the latest run or recovery."""
        if (job := self.job) and job.inspection.id == inspection_id:
            job.setup = replace(
                job.setup, object=names.object, inventory=names.inventory, operator=names.operator
            )
        status = self.recovery.status
        if not self.recovery.is_busy and status and status.id == inspection_id:
            self.recovery.status = replace(status, object=names.object)

    def stop_heating(self, reason: str) -> None:
        self.guard.end_heating(StopReason("stopped", reason))
        self._sync_recorder_and_state()

    def reset_faults(self) -> None:
        self._refusal = None
        self.guard.reset_faults()
        self._sync_recorder_and_state()

    def shut_down(self, timeout_s: float) -> None:
        """Turn the lamps off, and wait up to `timeout_s` each for the recording and its result."""
        self.guard.abort_run("interrupted", "the station was shut down")
        self._sync_recorder_and_state()
        if self.job:
            self.job.writer.stop_retrying()
            self.job.writer.wait_until_done(timeout_s)
            self.job.join(min(timeout_s, _FINAL_ANALYSIS_TIMEOUT_S))
        self._sync_recorder_and_state()

    def _start_by_button(self) -> None:
        try:
            self._start_run(self.context.setups.pending, claim_setup=True)
        except ThermartError:
            return  # The page shows `refusal`, and the set-up stays pending.

    def _start_run(self, draft: SetupDraft, *, claim_setup: bool) -> None:
        rig, request = self.context.rig, self.context.setups.build_request(draft)
        if reason := self.get_start_refusal(request) or self._check_disk_space(request):
            self._refusal = _Refusal(request, reason, self._get_activity(), time.monotonic())
            log.warning("start refused: %s", reason)
            raise ThermartError(reason)
        self._refusal = None
        run = self.guard.start_run(request.plan)
        photo = rig.photo if request.photo is None else request.photo
        inspection = request.create_inspection(self.config, rig)
        if claim_setup:
            self.context.setups.claim_pending(inspection.id)
        else:
            self.context.setups.skip_pending()
        self.recovery.status = None
        self.job = InspectionJob(self.context, run, inspection, photo)
        self._last_synced_s = time.monotonic()
        self._sync_recorder_and_state()

    def _check_disk_space(self, request: RunRequest) -> str | None:
        rig = self.context.rig
        frame_count = rig.source.estimate_frame_count(request.plan)
        try:
            self.context.repository.check_free_space(frame_count, rig.camera.info.shape)
        except ThermartError as error:
            return str(error)
        return None

    def _get_activity(self) -> tuple[bool, ...]:
        is_analysing = self.recovery.is_busy or bool(self.job and self.job.is_busy)
        return bool(self.guard.poll_active_run()), is_analysing, bool(self.guard.supervisor.faults)

    def _update_refusal(self) -> None:
        """Keep the refusal's reason current, and drop it once that start would not be refused."""
        if (refusal := self._refusal) is None:
            return
        if refusal.activity != self._get_activity():
            self._refusal = None
        elif reason := self.get_start_refusal(refusal.request):
            self._refusal = refusal._replace(reason=reason, checked_s=-math.inf)
        elif time.monotonic() - refusal.checked_s >= _DISK_CHECK_INTERVAL_S:
            reason, now_s = self._check_disk_space(refusal.request), time.monotonic()
            self._refusal = refusal._replace(reason=reason, checked_s=now_s) if reason else None

    def _pause_for_disk(self, writer: FrameWriter) -> bool:
        """Wait briefly for the disk if the source can pause, and return whether to skip the step.

        No disk keeps up with a fast clock. After `_PAUSE_TIMEOUT_S` the steps resume regardless,
        so that a stalled disk still becomes a fault.
        """
        if not self.context.rig.source.can_pause or writer.error:
            return False

        def is_synced() -> bool:
            return writer.is_caught_up and self._store.is_synced

        if time.monotonic() - self._last_synced_s >= _PAUSE_TIMEOUT_S:
            if is_synced():
                self._last_synced_s = time.monotonic()
            return False
        if not (self._store.error or writer.wait_until(is_synced, TICK_S / 5)):
            return True
        self._last_synced_s = time.monotonic()
        return False

    def _find_disk_fault(self) -> Fault | None:
        if self.job is None or self.job is self._checked_job:
            return None
        writer = self.job.writer
        # `is_done` is read before `error`, so that the writer's last error cannot be missed.
        if writer.is_done:
            self._checked_job = self.job
        if error := writer.error or self._store.error:
            return Fault("disk", f"{error}; is the disk full?")
        has_lease = self.guard.supervisor.lease is not None
        max_count = _MAX_PENDING_FRAMES_LAMPS_ON if has_lease else _MAX_PENDING_FRAMES_LAMPS_OFF
        if (count := writer.pending_frame_count) > max_count:
            return Fault("disk", f"the disk has stalled: the recording is {count} frames behind")
        return None

    def _sync_recorder_and_state(self) -> None:
        """Pass the run's snapshot to the frame writer, and persist the faults and the heat."""
        job = self.job
        if job and (run := self.guard.poll_run()):
            job.writer.update_run(run)
        self.guard.save_state(job.inspection.id if job and not job.writer.is_done else None)

    def _publish_preview(self, frame: FrameRecord) -> None:
        if time.monotonic() - self._last_preview_s >= _PREVIEW_INTERVAL_S:
            self._last_preview_s = time.monotonic()
            self.context.publisher.publish_frame(
                frame.pixels,
                inspection=None,
                index=None,
                time_s=frame.time_s,
                unit=self.context.rig.camera.info.unit,
                lamp=False,
                obscured=frame.obscured,
            )
