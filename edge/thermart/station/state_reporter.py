"""Builds the `StationState` of a control loop, and logs and publishes its changes."""

import logging
import math
import secrets
import time

from thermart.domain.plan import PLANS
from thermart.domain.state import RunStatus, StationPhase, StationState
from thermart.station.control_loop import ControlLoop
from thermart.station.processing.job import InspectionJob
from thermart.utils import systemd
from thermart.utils.text import replace_surrogates
from thermart_hardware.virtual.devices.lamp_controller import VirtualLamps

_REPUBLISH_INTERVAL_S = 0.5

log = logging.getLogger(__name__)


class StateReporter:
    """For use by the control loop's thread."""

    def __init__(self, loop: ControlLoop) -> None:
        self._loop = loop
        self._station_id = secrets.token_hex(8)
        self._published: StationState | None = None
        self._published_s = 0.0

    def report_state(self) -> StationState:
        """Return the current state, and publish it if it has changed or is due again."""
        state = _build_state(self._loop, self._station_id)
        if state != self._published or time.monotonic() - self._published_s > _REPUBLISH_INTERVAL_S:
            _log_changes(self._published, state)
            self._loop.context.publisher.publish_state(state)
            self._published, self._published_s = state, time.monotonic()
        return state


def _build_state(loop: ControlLoop, station_id: str) -> StationState:
    config, rig, supervisor, job = loop.config, loop.context.rig, loop.guard.supervisor, loop.job
    phase: StationPhase = "fault" if supervisor.faults else "idle"
    # Read once, since the job's thread may end at any moment.
    is_busy = bool(job and job.is_busy)
    if job and not job.run.outcome:
        phase = job.run.phase
    elif job and is_busy and not job.writer.is_blocked:
        phase = "analysing"
    reading = supervisor.get_surface_reading()
    setups = loop.context.setups
    # Read the revision first: it must never be newer than the values that it is published with.
    revision, pending = setups.revision, setups.pending
    is_open_loop = rig.source.is_open_loop
    return StationState(
        state=phase,
        lamps=loop.guard.lamp_controller.status.lamps_on,
        rise_k=reading.rise_k,
        peak_celsius=reading.peak_celsius,
        warm_spot=reading.warm_spot,
        limits=config.limits,
        faults=supervisor.faults,
        not_ready=loop.get_start_refusal(setups.build_request(pending)),
        refusal=loop.refusal,
        run=_build_run_status(job, rig.clock.now(), is_busy=is_busy) if job else None,
        next_setup=None if pending.is_empty else pending.setup,
        next_has_photo=pending.photo is not None,
        next_photo_sha256=pending.photo.sha256 if pending.photo else None,
        next_setup_id=pending.id,
        setup_revision=revision,
        recovery=loop.recovery.status,
        plans={name: str(config.resolve_plan(name, is_open_loop=is_open_loop)) for name in PLANS},
        default_plan=config.plan.name,
        shape=rig.camera.info.shape,
        unit=rig.camera.info.unit,
        simulated=rig.simulated,
        virtual_button=isinstance(rig.lamps, VirtualLamps),
        station_id=station_id,
        address=loop.context.publisher.address,
        data_dir=config.data_dir,
        control_socket=str(config.control_socket),
    )


def _build_run_status(job: InspectionJob, now_s: float, *, is_busy: bool) -> RunStatus:
    # Read `is_done` first: an outcome must be published with the final frame count and events.
    run, is_recorded = job.run, job.writer.is_done
    return RunStatus(
        id=job.inspection.id,
        folder=replace_surrogates(str(job.directory)),
        setup=job.setup,
        plan=run.plan.name,
        frames=job.writer.saved_count,
        elapsed_s=round(job.elapsed_s, 1),
        phase_left_s=0 if run.outcome else max(0, math.ceil(run.phase_end_s - now_s)),
        lamp_s=math.floor(run.lamp_time_s) if run.has_lease else round(run.lamp_time_s, 1),
        target_rise_k=run.plan.rise_k,
        events=job.writer.events,
        outcome=run.outcome if is_recorded else None,
        analysed=None if is_busy else bool(job.analysed),
        analysis_left_s=job.estimate_remaining_s() if is_busy and run.outcome else None,
        problem=job.failure.reason if job.failure and not is_busy else None,
    )


def _log_changes(previous: StationState | None, current: StationState) -> None:
    if run := current.run:
        previous_run = previous.run if previous else None
        logged_count = len(previous_run.events) if previous_run and previous_run.id == run.id else 0
        for event in run.events[logged_count:]:
            log.info("%s: %s", run.id, event.text)
    for fault in current.faults:
        if not previous or fault not in previous.faults:
            log.error("FAULT %s: %s", fault.code, fault.text)
    if not previous or previous.state != current.state:
        log.info("%s", current.state)
        systemd.notify_systemd(f"STATUS={current.state}")
