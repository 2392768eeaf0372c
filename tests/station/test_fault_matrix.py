"""Injects each fault into the real daemon while it heats, in real time, over its real drivers.

The lamp board and the painting are simulated in this process, so they give the ground truth
whatever happens to the daemon. The cases mostly wait, and so run concurrently.
"""

import resource
import signal
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import thermart
from support import jumping_clock
from support.bench import SHAPE, Bench
from support.polling import wait_until
from support.station import StationProcess
from thermart.errors import ThermartError
from thermart.storage.inspection_directory import InspectionDirectory
from thermart_hardware.lamps import BOTH_OFF, BOTH_ON, MAX_LEASE_S
from thermart_hardware.virtual.scene.panel import build_demo_panel

pytestmark = pytest.mark.timeout(900)

WORKER_COUNT = 11
SHORT_HEAT_S = 8
# A failing camera still delivers the frame that it was averaging, which may renew the lease once.
LEASE_AND_FRAME_S = MAX_LEASE_S + 1.2
CASES = {}


class HostOverloadedError(Exception):
    """The host was too loaded to renew the lease. The case is then retried once, alone."""


def register_case(**options):
    def register_function(function):
        CASES[function.__name__.removeprefix("check_")] = (function, options)

    return register_function


class Trial(ExitStack):
    def __init__(self, directory, *, heat_s=60, cool_s=7, timeout_s=180, wrapper=()):
        super().__init__()
        self.bench = self.enter_context(Bench(directory, fps=3))
        self.board = self.bench.controller
        python, flag, script = self.bench.thermart
        self.daemon = StationProcess(
            directory,
            f"{self.bench.config_toml}[plan]\nbaseline_s = 2\n"
            f"heat_s = {heat_s}\ncool_s = {cool_s}\n"
            f'[analysis]\nmethods = ["pct"]\ntimeout_s = {timeout_s}\n',
            command=[python, flag, *wrapper, script],
        )

    def start_daemon(self):
        self.enter_context(self.daemon)

    def start_heating(self, *, is_daemon_running=False):
        if not is_daemon_running:
            self.start_daemon()
        self.daemon.start_inspection(object="Panel")
        state = self.daemon.wait_for_state(lambda state: state.run.lamp_s >= 3 or state.run.outcome)
        self.check_host_load(state)
        assert self.board.actual_lamp_state == BOTH_ON, self.daemon.get_output()
        self.directory, self.frame_count = Path(state.run.folder), state.run.frames
        self.injected_s = time.monotonic()

    def check_host_load(self, state):
        if {event.kind for event in state.run.events} & {"lapsed", "held_up", "disk"}:
            raise HostOverloadedError(self.daemon.get_output())

    def assert_lamps_off(self, within_s=MAX_LEASE_S):
        wait_until(lambda: self.board.actual_lamp_state == BOTH_OFF)
        assert self.board.switches[-1][0] - self.injected_s <= within_s, self.daemon.get_output()

    def assert_first_fault(self, code, expected_text=""):
        state = self.daemon.wait_for_state(lambda state: state.faults or state.run.outcome)
        first = [fault.code for fault in state.faults][:1]
        if first != [code]:
            self.check_host_load(state)
        assert first == [code], self.daemon.get_output()
        assert expected_text in state.faults[0].text

    def assert_outcome(self, outcome, *, analysed=True):
        """Assert one lamp interval, and a recording that opens and matches its checksums."""
        state = self.daemon.wait_until_finished()
        assert (state.run.outcome, state.run.analysed) == (outcome, analysed), (
            self.daemon.get_output()
        )
        assert state.state == ("fault" if outcome == "fault" else "idle")
        assert [lamps for _, lamps in self.board.switches] == [BOTH_OFF, BOTH_ON, BOTH_OFF]
        assert self.bench.peak_rise_k < 5
        sequence = thermart.load(self.directory)
        assert len(sequence.frames) == state.run.frames >= self.frame_count
        assert sequence.inspection.outcome == outcome
        assert InspectionDirectory(self.directory).find_altered_files() == []
        self.events = {event.kind: event.text for event in sequence.inspection.events}
        assert all(fault.code in self.events for fault in state.faults[:1])
        return sequence

    def assert_plan_completed(self):
        self.check_host_load(self.daemon.wait_until_finished())
        sequence = self.assert_outcome("complete")
        (on_s, _), (off_s, _) = self.board.switches[1:]
        assert off_s - on_s == pytest.approx(SHORT_HEAT_S, abs=0.35)
        assert np.diff(sequence.times_s).max() < 1.9
        assert sequence.times_s[-1] > 2 + SHORT_HEAT_S + 5
        return sequence


@register_case()
def check_killed(trial):
    trial.start_daemon()
    published = {}
    with thermart.Client(trial.daemon.control.get_status().address, kinds=["frame"]) as client:
        trial.start_heating(is_daemon_running=True)
        trial.daemon.process.kill()
        trial.assert_lamps_off()
        while message := client.receive(1):
            if message.header["inspection"]:
                published[message.header["index"]] = message.arrays["frame"]
    recorded = thermart.load(trial.directory)
    assert max(published) >= trial.frame_count - 1
    for index, frame in published.items():
        np.testing.assert_array_equal(recorded.frames[index], frame)
    assert recorded.inspection.outcome == "interrupted"

    trial.start_daemon()
    assert [fault.code for fault in trial.daemon.control.get_status().faults] == ["interrupted"]
    with pytest.raises(ThermartError, match="ended abruptly"):
        trial.daemon.start_inspection()
    assert [lamps for _, lamps in trial.board.switches] == [BOTH_OFF, BOTH_ON, BOTH_OFF]
    trial.daemon.wait_for_state(lambda state: state.recovery and state.recovery.analysed)
    assert InspectionDirectory(trial.directory).find_altered_files() == []
    assert thermart.analyze(trial.directory, ["pct"]).summary.input.frames == len(recorded.frames)


@register_case()
def check_terminated(trial):
    trial.start_heating()
    trial.daemon.process.terminate()
    trial.assert_lamps_off()
    assert trial.daemon.process.wait(60) == 0
    inspection = thermart.load(trial.directory).inspection
    assert (inspection.outcome, "shut down" in inspection.events[-1].text) == ("interrupted", True)


@register_case()
def check_restarted_while_the_paint_is_warm(trial):
    trial.start_heating()
    trial.daemon.wait_for_state(lambda state: state.rise_k > 0.8 or state.run.outcome)
    trial.bench.hold_temperature()
    trial.daemon.process.terminate()
    trial.daemon.process.wait(60)
    trial.start_daemon()
    assert trial.daemon.control.reset_faults().state == "idle"
    with pytest.raises(ThermartError, match="above its resting temperature"):
        trial.daemon.start_inspection()
    trial.bench.restore_camera()
    assert 0 < trial.daemon.wait_for_state(lambda state: not state.not_ready).rise_k < 0.65
    assert [lamps for _, lamps in trial.board.switches] == [BOTH_OFF, BOTH_ON, BOTH_OFF]


@register_case()
def check_suspended(trial):
    trial.start_heating()
    trial.daemon.process.send_signal(signal.SIGSTOP)
    trial.assert_lamps_off()
    wait_until(lambda: time.monotonic() > trial.injected_s + 3.2)
    trial.daemon.process.send_signal(signal.SIGCONT)
    trial.assert_first_fault("held_up")
    trial.assert_outcome("fault")


@register_case()
def check_camera_unplugged(trial):
    trial.start_heating()
    trial.bench.unplug_camera()
    trial.assert_lamps_off()
    trial.assert_first_fault("camera_lost", "video0")
    trial.assert_outcome("fault")
    assert trial.daemon.control.reset_faults().faults


@register_case()
def check_camera_stalled(trial):
    trial.start_heating()
    trial.bench.stall_camera()
    trial.assert_lamps_off(LEASE_AND_FRAME_S)
    trial.daemon.wait_for_state(lambda state: state.faults)
    trial.bench.restore_camera()
    trial.assert_outcome("fault")
    assert {"camera_stale", "camera_lost"} & set(trial.events)
    wait_until(lambda: not trial.daemon.control.reset_faults().faults)


@register_case()
def check_camera_frozen(trial):
    trial.start_heating()
    trial.bench.freeze_frames()
    trial.assert_lamps_off(LEASE_AND_FRAME_S)
    trial.assert_first_fault("camera_frozen")
    assert trial.assert_outcome("fault").frozen[-1]


@register_case()
def check_camera_gives_nan(trial):
    trial.start_heating()
    trial.bench.blank_frames()
    trial.assert_lamps_off()
    trial.assert_first_fault("camera_invalid")
    assert np.isnan(trial.assert_outcome("fault").frames[-1]).all()


@register_case()
def check_camera_moved(trial):
    trial.start_heating()
    trial.bench.show_wall()
    trial.assert_lamps_off()
    trial.assert_first_fault("view_changed")
    trial.assert_outcome("fault")


@register_case()
def check_view_occluded(trial):
    trial.start_heating()
    trial.bench.occlude_view()
    trial.assert_lamps_off()
    trial.bench.restore_camera()
    sequence = trial.assert_outcome("stopped")
    assert "hand" in trial.events["hand"]
    assert (sequence.obscured == (np.max(sequence.frames, axis=(1, 2)) > 297)).all()
    assert sequence.obscured.any()


@register_case()
def check_stop_switch_opened(trial):
    trial.start_heating()
    trial.board.set_interlock(True)
    trial.assert_lamps_off()
    trial.assert_outcome("stopped")
    with pytest.raises(ThermartError, match="stop switch is open"):
        trial.daemon.start_inspection()


@register_case()
def check_cable_disconnected(trial):
    trial.start_heating()
    trial.board.close()
    trial.assert_lamps_off()
    trial.assert_first_fault("lamp_board", trial.board.port)
    assert not trial.assert_outcome("fault").lamps[-3:].any()


@register_case()
def check_bytes_corrupted(trial):
    trial.start_heating()
    trial.board.byte_filter = lambda data: data.replace(b" ", b"!", 1)
    trial.assert_lamps_off()
    trial.assert_first_fault("lamp_board")
    trial.assert_outcome("fault")
    trial.board.byte_filter = bytes
    assert trial.daemon.control.reset_faults().state == "idle"


@register_case()
def check_board_reset(trial):
    trial.start_heating()
    trial.board.reset_board()
    trial.assert_lamps_off()
    trial.assert_first_fault("board_reset")
    trial.assert_outcome("fault")


@register_case(cool_s=40)
def check_relay_stuck(trial):
    """Software cannot open a welded contact. It turns off every output and sounds the alarm."""
    trial.start_heating()
    trial.board.set_stuck_relays(BOTH_ON)
    assert trial.daemon.control.stop_heating().lamps == BOTH_OFF
    trial.assert_first_fault("lamp_stuck", "unplug")
    wait_until(lambda: trial.board.alarm)
    assert trial.bench.peak_rise_k < 3
    trial.board.set_stuck_relays(BOTH_OFF)
    assert trial.board.actual_lamp_state == BOTH_OFF
    assert len(thermart.load(trial.directory).frames) > trial.frame_count


@register_case()
def check_disk_full(trial):
    trial.start_heating()
    pid, unlimited = trial.daemon.process.pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, unlimited))
    trial.assert_lamps_off()
    trial.assert_first_fault("disk", "full")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert np.diff(trial.assert_outcome("fault").times_s).max() < 1.9


@register_case()
def check_disk_stalled(trial):
    trial.start_heating()
    with closing(sqlite3.connect(trial.directory / "recording.sqlite", timeout=60)) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        trial.injected_s = time.monotonic()
        trial.assert_lamps_off(LEASE_AND_FRAME_S)
    trial.assert_first_fault("disk", "stalled")
    assert np.diff(trial.assert_outcome("fault").times_s).max() < 1.9


@register_case(heat_s=SHORT_HEAT_S, timeout_s=15)
def check_analysis_hung(trial):
    trial.start_heating()
    trial.daemon.signal_analysis(signal.SIGSTOP)
    trial.assert_plan_completed()
    assert "the analysis hung" in trial.daemon.get_output()


@register_case(heat_s=SHORT_HEAT_S)
def check_analysis_crashed(trial):
    trial.start_heating()
    trial.daemon.signal_analysis(signal.SIGKILL)
    trial.assert_plan_completed()
    assert "crashed" in trial.events["analysis"]


@register_case(heat_s=SHORT_HEAT_S, wrapper=[jumping_clock.__file__])
def check_wall_clock_jumps(trial):
    trial.start_heating()
    trial.daemon.process.send_signal(signal.SIGUSR1)
    trial.daemon.wait_for_state(lambda state: state.run.lamp_s >= 5 or state.run.outcome)
    trial.daemon.process.send_signal(signal.SIGUSR2)
    trial.assert_plan_completed()
    assert trial.daemon.control.get_status().rise_k > 0.05, (
        "a year's rest would have ended the rise"
    )


@register_case(heat_s=SHORT_HEAT_S)
def check_second_daemon_and_double_start(trial):
    trial.start_heating()
    with pytest.raises(ThermartError, match="already running"):
        trial.daemon.start_inspection()
    trial.board.press_button()
    second = subprocess.run(trial.daemon.command, capture_output=True, text=True, timeout=120)
    assert second.returncode != 0
    assert "a station is already running" in second.stderr
    trial.assert_plan_completed()


@register_case()
def check_stale_start_and_button_held_at_boot(trial):
    trial.board.press_button()
    trial.start_daemon()
    trial.daemon.process.send_signal(signal.SIGSTOP)
    trial.board.press_button()
    threading.Timer(6, trial.daemon.process.send_signal, [signal.SIGCONT]).start()
    with pytest.raises(ThermartError, match="stale"):
        trial.daemon.start_inspection()
    assert trial.daemon.control.stop_heating().run is None
    assert [lamps for _, lamps in trial.board.switches] == [BOTH_OFF]
    trial.board.press_button()
    trial.daemon.wait_for_state(lambda state: state.lamps == BOTH_ON)


def _run_case(name, directory):
    function, options = CASES[name]
    with Trial(directory, **options) as trial:
        function(trial)


@pytest.fixture(scope="module")
def trials(request, tmp_path_factory):
    selected = [item.callspec.id for item in request.session.items if item.module is request.module]
    build_demo_panel(SHAPE)  # Solved once, and not by every case at the same time.
    with threadpool_limits(1), ThreadPoolExecutor(WORKER_COUNT) as pool:
        yield {
            name: pool.submit(_run_case, name, tmp_path_factory.mktemp(name)) for name in selected
        }
        pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("case_name", CASES)
def test_the_lamps_turn_off_the_fault_is_reported_and_the_recording_opens(
    trials, case_name, tmp_path
):
    if isinstance(trials[case_name].exception(), HostOverloadedError):
        wait(trials.values())
        _run_case(case_name, tmp_path)
    else:
        trials[case_name].result()
