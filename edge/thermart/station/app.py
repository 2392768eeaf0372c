"""Constructs a station, and dispatches commands from other threads to its control loop."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

import cv2
from threadpoolctl import threadpool_limits

from thermart.domain.inspection import Setup
from thermart.domain.state import StationState
from thermart.errors import ThermartError
from thermart.report.edit_operations import apply_edit_request
from thermart.report.revisions import issue_report
from thermart.station.config.schema import Config
from thermart.station.control import client
from thermart.station.control.server import serve_control_socket, serve_discovery_socket
from thermart.station.control_loop import ControlLoop
from thermart.station.devices import open_rig
from thermart.station.pending_setup import SetupPhoto, SetupStore
from thermart.station.persistent_state import StateStore, acquire_station_lock
from thermart.station.processing.analysis_client import AnalysisClient
from thermart.station.processing.job import InspectionJob, StationContext
from thermart.station.processing.recovery import RecoveryJob
from thermart.station.processing.ring_buffer import FrameRingBuffer
from thermart.station.state_reporter import StateReporter
from thermart.storage import heat_log
from thermart.storage.inspection_directory import InspectionDirectory, InspectionVersion
from thermart.storage.repository import InspectionRepository
from thermart.utils import systemd
from thermart.utils.text import replace_surrogates
from thermart.wire.publisher import Publisher
from thermart_hardware.virtual.devices.lamp_controller import VirtualLamps

_MAX_START_AGE_S = 5.0
_REPLY_TIMEOUT_S = 25.0
_SHUTDOWN_TIMEOUT_S = 15.0

_Action = Callable[[], object]
_Reply = Future[StationState]


class Station:
    """Open for its `with` block, in which `run` drives the control loop and updates `state`."""

    state: StationState

    def __init__(
        self,
        config: Config,
        *,
        config_path: Path | None = None,
        repository: InspectionRepository | None = None,
    ) -> None:
        self._config, self._config_path = config, config_path
        self._repository = repository or InspectionRepository(Path(config.data_dir))
        self._actions: queue.SimpleQueue[tuple[_Action, _Reply]] = queue.SimpleQueue()
        self._remote_stop = threading.Event()
        self._job: InspectionJob | None = None
        self._recovery: RecoveryJob | None = None

    def __enter__(self) -> Self:
        config, network, repository = self._config, self._config.network, self._repository
        for path in (config.data_dir, str(config.control_socket)):
            # Commands and the page get these paths from the state, as JSON.
            if replace_surrogates(path) != path:
                raise ThermartError(f"{path} is not valid text in this locale; rename it")
        cv2.setNumThreads(1)
        with ExitStack() as stack:
            # A pool's idle threads spin, which would take a core from the analysis.
            stack.enter_context(threadpool_limits(1))
            # The lock comes first, so that a second station never opens the lamps' port.
            stack.enter_context(acquire_station_lock(config))
            if self._config_path:
                stack.enter_context(
                    serve_discovery_socket(self._config_path, config.control_socket)
                )
            store = stack.enter_context(StateStore(config.private_dir))
            repository.recover_interrupted(store.initial_state.running_id)
            heat_log.sync_names(repository.data_directory)
            publisher = Publisher(
                network.publish,
                keys=Path(network.keys) if network.keys else None,
                on_stop=self._remote_stop.set,
                inspections=self._list_finished,
            )
            stack.enter_context(publisher)
            rig = stack.enter_context(open_rig(config))
            ring = stack.enter_context(closing(FrameRingBuffer.allocate(rig.camera.info.shape)))
            stack.callback(self._join_jobs)
            analysis = stack.enter_context(AnalysisClient(config, ring, rig.camera.info.unit))
            setups = SetupStore(config, rig)
            context = StationContext(rig, ring, repository, analysis, publisher, setups)
            self._loop = ControlLoop(config, context, store)
            self._reporter = StateReporter(self._loop)
            stack.callback(self._loop.shut_down, _SHUTDOWN_TIMEOUT_S)
            self._loop.wait_for_first_frame()
            self._update_state()
            self._recovery = self._loop.recovery
            self._recovery.start()
            group = config.control.group
            stack.enter_context(
                serve_control_socket(config.control_socket, group, self._handle_command)
            )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exc: object) -> None:
        # Turn the lamps off first, since the control socket takes up to 0.25 s to close.
        with self._stack:
            self._loop.shut_down(0.0)

    def run(self, until: Callable[[StationState], object]) -> None:
        """Step the control loop until `until(state)` is true."""
        watchdog = systemd.Watchdog()
        while not until(self.state):
            watchdog.send_keepalive()
            if self._remote_stop.is_set():
                self._remote_stop.clear()
                self._loop.stop_heating("a subscriber said stop")
            replies = self._execute_actions()
            self._loop.step()
            self._update_state()
            # Reply after a step, so that a reset's reply shows a fault whose cause remains.
            for reply in replies:
                reply.set_result(self.state)

    @property
    def run_directory(self) -> Path | None:
        """The latest run's directory, exact even if its name is not valid text."""
        return self._job.directory if self._job else None

    def prepare_setup(self, setup: Setup) -> None:
        """Replace the pending set-up. Call this from the thread that calls `run`."""
        self._loop.update_setup(client.SetupChanges.from_setup(setup), None, None)

    def press_button(self) -> None:
        lamps = self._loop.context.rig.lamps
        if not isinstance(lamps, VirtualLamps):
            raise ThermartError("only the button on the lamp controller starts real lamps")
        lamps.controller.press_button()

    def _update_state(self) -> None:
        self._job = self._loop.job
        self.state = self._reporter.report_state()

    def _join_jobs(self) -> None:
        for job in self._job, self._recovery:
            if job:
                job.join(_SHUTDOWN_TIMEOUT_S)

    def _list_finished(self) -> dict[str, Path]:
        directories, job = self._repository.list_closed_directories(), self._job
        if job and job.analysed is None:
            directories.pop(job.inspection.id, None)
        return directories

    def _get_finished_directory(self, inspection_id: str) -> Path:
        if directory := self._list_finished().get(inspection_id):
            return directory
        raise ThermartError(f"this station has no finished inspection {inspection_id!r}")

    def _handle_command(self, command: client.Command) -> client.CommandReply:
        """Runs on the connection's thread, which does all slow work of the command."""
        loop = self._loop
        match command:
            case client.StartCommand():
                return self._run_in_loop(lambda: self._start_inspection(command))
            case client.StopCommand():
                return self._run_in_loop(lambda: loop.stop_heating("the operator said stop"))
            case client.ResetCommand():
                return self._run_in_loop(loop.reset_faults)
            case client.UpdateSetupCommand():
                return self._update_setup(command)
            case client.GetSetupPhotoCommand():
                photo = loop.context.setups.pending.photo
                return client.CommandReply(photo=photo.data if photo else None)
            case client.PressCommand():
                return self._run_in_loop(self.press_button)
            case client.EditCommand():
                self._apply_edit(command)
            case client.ReportCommand():
                directory = self._get_finished_directory(command.inspection)
                version = command.expected_version and InspectionVersion(*command.expected_version)
                path = issue_report(directory, expected_version=version)
                return client.CommandReply(file=str(path))
        return client.CommandReply(state=self.state)

    def _start_inspection(self, command: client.StartCommand) -> None:
        if not 0 <= (age_s := time.monotonic() - command.sent_s) <= _MAX_START_AGE_S:
            raise ThermartError(
                f"this start is stale: it took {age_s:.1f} s to arrive, and the limit is "
                f"{_MAX_START_AGE_S:g} s; give it again"
            )
        self._loop.start_with_options(command.setup)

    def _update_setup(self, command: client.UpdateSetupCommand) -> client.CommandReply:
        changes = command.changes
        photo = SetupPhoto.decode(changes.photo) if isinstance(changes.photo, bytes) else None
        reply = self._run_in_loop(lambda: self._loop.update_setup(changes, photo, command.setup_id))
        try:
            self._loop.context.setups.save()
        except OSError as error:
            raise ThermartError(f"the station cannot write to its disk: {error.strerror}") from None
        return reply

    def _apply_edit(self, command: client.EditCommand) -> None:
        directory, state = self._get_finished_directory(command.inspection), self.state
        apply_edit_request(directory, command.request)
        if any(
            status and status.id == command.inspection for status in (state.run, state.recovery)
        ):
            _, details = InspectionDirectory(directory).read_summary_and_details()
            names = Setup(
                object=details.object or "",
                inventory=details.inventory or "",
                operator=details.operator or "",
            )
            # The edit is stored, so its reply need not wait for the control loop.
            self._submit_action(lambda: self._loop.update_names(command.inspection, names))

    def _submit_action(self, action: _Action) -> _Reply:
        reply: _Reply = Future()
        self._actions.put((action, reply))
        return reply

    def _run_in_loop(self, action: _Action) -> client.CommandReply:
        try:
            return client.CommandReply(state=self._submit_action(action).result(_REPLY_TIMEOUT_S))
        except TimeoutError:
            raise ThermartError(
                f"the station's control loop did not answer in {_REPLY_TIMEOUT_S:g} s"
            ) from None

    def _execute_actions(self) -> list[_Reply]:
        """Run the queued actions, and return the pending replies of those that succeeded."""
        replies = []
        for _ in range(self._actions.qsize()):
            action, reply = self._actions.get()
            try:
                action()
                replies.append(reply)
            except ThermartError as error:
                reply.set_exception(error)
        return replies
