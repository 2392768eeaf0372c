"""`thermart doctor`: its checks, the blink test and the pulse test."""

import subprocess
import tomllib
from contextlib import closing
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from support.bench import Bench
from support.boards import SimulatedUno
from support.command import run_expecting_error, run_thermart
from thermart.errors import ThermartError
from thermart.station import devices
from thermart.station.config.loader import load_config
from thermart.station.doctor import illumination, runner
from thermart.station.persistent_state import StateStore, acquire_station_lock
from thermart.storage import heat_log
from thermart_hardware import discovery
from thermart_hardware.clock import VirtualClock
from thermart_hardware.lamps import BOTH_OFF
from thermart_hardware.virtual.devices.firmware_model import FirmwareModel
from thermart_hardware.virtual.devices.lamp_controller import VirtualLamps
from thermart_hardware.virtual.scene import panel as panels

SMALL_CONFIG = "[virtual]\nheight = 48\nwidth = 64\n"


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "station.toml"
    path.write_text(SMALL_CONFIG)
    return path


@pytest.fixture
def install_panel(monkeypatch):
    """Give every virtual rig of a test the same panel. `wiring` maps commanded to actual lamps."""
    monkeypatch.setattr(runner, "_VIRTUAL_SPEED", 1e6)
    monkeypatch.setattr("thermart.station.acquisition._MAX_IDLE_SPEED", 1e6)

    def install(rise_k=4.0, wiring=lambda lamps: lamps):
        panel = panels.build_demo_panel((48, 64), rise_k=rise_k)
        advance_time, rest_k = panel.advance_time, panel.compute_temperature_k().copy()
        panel.peak_k = 0.0

        def advance_and_track_peak(duration_s, lamps):
            advance_time(duration_s, wiring(lamps))
            panel.peak_k = max(panel.peak_k, (panel.compute_temperature_k() - rest_k).max())

        panel.advance_time = advance_and_track_peak
        monkeypatch.setattr(panels, "build_demo_panel", lambda *_, **__: panel)
        return panel

    return install


def index_by_subject(checks):
    return {check.subject: check for check in checks}


def test_the_first_run_writes_a_config_and_the_second_does_not_change_it(tmp_path):
    process = run_thermart("doctor", cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    for subject in ("frame rate", "noise", "disk", "models", "a starter has been written"):
        assert subject in process.stdout
    (tmp_path / "station.toml").write_text("[limits]\nmax_rise = 4\n")
    assert "max_rise" in run_expecting_error("doctor", cwd=tmp_path)
    assert (tmp_path / "station.toml").read_text() == "[limits]\nmax_rise = 4\n"


def test_devices_are_found_by_usb_id_and_configured_by_stable_path(tmp_path, monkeypatch):
    dev, usb, nodes = tmp_path / "dev", tmp_path / "usb", tmp_path / "class"
    (dev / "v4l/by-id").mkdir(parents=True)
    for node_index, (ids, index) in enumerate(
        [("046d:0825", 0), ("1e4e:0100", 0), ("1e4e:0100", 1)]
    ):
        device, node = usb / ids, nodes / f"video{node_index}"
        (device / "1.0").mkdir(parents=True, exist_ok=True)
        node.mkdir(parents=True)
        (node / "device").symlink_to(device / "1.0")
        files = [device / "idVendor", device / "idProduct", node / "index", node / "name"]
        for file, text in zip(files, [*ids.split(":"), index, "cam\x1b[2J"], strict=True):
            file.write_text(f"{text}\n")
        (dev / node.name).touch()
    stable_path = dev / 'v4l/by-id/usb-"Pure"Thermal'
    stable_path.symlink_to(dev / "video1")
    ports = [
        SimpleNamespace(device=str(dev / name), description=name, vid=vid, pid=pid)
        for name, vid, pid in [("ttyS0", None, None), ("a", 0x1A86, 0x7523), ("b", 0x2341, 0x43)]
    ]
    monkeypatch.setattr(discovery, "VIDEO_CLASS_DIRECTORY", nodes)
    monkeypatch.setattr(discovery, "DEVICE_DIRECTORY", dev)
    monkeypatch.setattr(discovery.list_ports, "comports", lambda: ports)

    checks = runner.run_checks(tmp_path / "new.toml")
    lines = [str(next(checks)) for _ in range(5)]
    assert "for the driver lepton" in lines[1]
    assert "usermod -aG dialout" in lines[3]
    assert all(line.isprintable() for line in lines)
    starter = tomllib.loads((tmp_path / "new.toml").read_text())
    assert starter["camera"] == {"driver": "lepton", "source": str(stable_path)}
    assert starter["lamps"] == {"driver": "thermart", "port": str(dev / "b")}


def test_a_real_rig_is_measured_and_its_failures_are_reported(tmp_path, config):
    with Bench(tmp_path) as bench:
        bench.controller.set_interlock(True)
        config.write_text(bench.config_toml + '[models]\ncae = "missing.onnx"\n')
        command = [*bench.thermart, "doctor", "--config", config]
        process = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert len(bench.controller.switches) == 1
    lines = {line[6:18].strip(): line for line in process.stdout.splitlines()}
    assert (process.returncode, len(process.stderr.splitlines())) == (1, 1)
    assert lines["stop switch"].startswith("FAIL")
    assert lines["models"].startswith("FAIL") and "missing.onnx" in lines["models"]
    assert 17 <= int(lines["noise"].split()[2]) <= 30


def test_a_blink_sets_each_pin_once_for_under_a_second_without_a_camera(config, firmware):
    with closing(SimulatedUno(firmware, paced=True)) as uno:
        config.write_text(
            '[camera]\ndriver = "lepton"\nsource = "/no/such/camera"\n'
            f'[lamps]\ndriver = "thermart"\nport = "{uno.cable.port}"\n'
        )
        process = run_thermart("doctor", "--config", config, "--blink")
        assert uno.actual_lamp_state == BOTH_OFF
    assert process.returncode == 0, process.stderr
    for pin in SimulatedUno.LAMP_1, SimulatedUno.LAMP_2:
        on_s, off_s = (t for (_, a), (t, b) in pairwise(uno.pins) if (a ^ b) & pin)
        assert 0 < off_s - on_s <= 1


def test_blinks_are_rate_limited(config, monkeypatch):
    clock = VirtualClock()

    class FakeRealLamps(VirtualLamps):
        def open(self):
            super().open()
            self.info = SimpleNamespace(real=True)

    config.write_text('[lamps]\ndriver = "thermart"\nport = "/dev/lamps"\n')
    monkeypatch.setattr(devices, "RealClock", lambda: clock)
    monkeypatch.setattr(devices, "create_real_lamps", lambda *_: FakeRealLamps(clock))
    for _ in range(4):
        assert len(list(runner.run_blink_test(config))) == 2
    with pytest.raises(ThermartError, match="blinked 4 times"):
        list(runner.run_blink_test(config))


@pytest.mark.parametrize(
    "run_test", [runner.run_checks, runner.run_blink_test, runner.run_pulse_test]
)
def test_the_doctor_refuses_while_a_station_is_running(config, run_test):
    with (
        acquire_station_lock(load_config(config)),
        pytest.raises(ThermartError, match="already running"),
    ):
        list(run_test(config))


def test_a_pulse_predicts_the_plan_with_little_heat(config, install_panel):
    panel = install_panel(rise_k=5.0)
    checks = index_by_subject(runner.run_pulse_test(config))
    assert {checks[name].verdict for name in ("lamp 1", "lamp 2", "lease", "suggestion")} == {"ok"}
    assert panel.peak_k < 1.2
    (entry,) = heat_log.read_entries(config.parent / "inspections")
    assert (entry.plan, entry.outcome) == ("pulse", "complete")
    assert entry.peak_rise_k == pytest.approx(panel.peak_k, abs=0.2)

    panel.advance_time(1e5, BOTH_OFF)
    rest_k, true_s = panel.compute_temperature_k().copy(), 0
    while (panel.compute_temperature_k() - rest_k).max() < 3:
        panel.advance_time(1, (True, True))
        true_s += 1
    assert int(checks["suggestion"].text.split()[-2]) == pytest.approx(true_s, rel=0.5)


def test_repeated_pulses_do_not_accumulate_heat(config, install_panel):
    panel = install_panel(rise_k=12.0)
    for _ in range(6):
        try:
            list(runner.run_pulse_test(config))
        except ThermartError as error:
            assert "above its resting temperature" in str(error)
    assert panel.peak_k < 2
    with StateStore(load_config(config).private_dir) as store:
        assert store.initial_state.baseline is not None


@pytest.mark.parametrize(
    ("wiring", "cause"),
    [
        (lambda lamps: (lamps[0], False), r"lamp 2: .*no warming"),
        (
            lambda lamps, history=set(): (history.add(lamps[0]) or True in history, lamps[1]),
            "lamps off",
        ),
    ],
    ids=["dead", "welded"],
)
def test_a_dead_or_stuck_lamp_latches_a_fault(config, install_panel, wiring, cause):
    install_panel(wiring=wiring)
    with pytest.raises(ThermartError, match=cause):
        list(runner.run_pulse_test(config))
    for run_test in runner.run_pulse_test, runner.run_blink_test:
        with pytest.raises(ThermartError, match="latched"):
            list(run_test(config))


@pytest.mark.parametrize("run_test", [runner.run_blink_test, runner.run_pulse_test])
def test_a_board_whose_lease_never_expires_is_detected(
    config, install_panel, monkeypatch, run_test
):
    panel, grant_lease = install_panel(), FirmwareModel._grant_lease

    def grant_endless_lease(board, *arguments):
        grant_lease(board, *arguments)
        board._lease_end_ms += 10**6

    monkeypatch.setattr(FirmwareModel, "_grant_lease", grant_endless_lease)
    with pytest.raises(ThermartError, match="did not end its lease"):
        list(run_test(config))
    assert panel.peak_k < 1.2


@pytest.mark.parametrize(
    ("first_second_k", "headroom_k", "verdict", "expected_text"),
    [
        (0.3, 5, "ok", "gentle would reach 3 K in roughly 53 s"),
        (0.15, 2, "ok", "fragile would reach 1.5 K in roughly 53 s"),
        (1.12, 5, "note", "at 2.0 times their distance"),
        (0.07, 5, "note", "at 0.5 times their distance"),
        (0.4, 1, "note", "too little for any plan"),
    ],
)
def test_the_suggested_plan_fits_the_lamps_and_the_headroom(
    first_second_k, headroom_k, verdict, expected_text
):
    lamp = np.full((9, 9), first_second_k / 2, np.float32)
    suggestion = index_by_subject(illumination.check_illumination([lamp, lamp], headroom_k))[
        "suggestion"
    ]
    assert suggestion.verdict == verdict
    assert expected_text in suggestion.text


def test_uneven_light_is_reported_with_its_position():
    strong = np.full((9, 9), 0.3, np.float32)
    strong[6:, :3] = 0.05
    checks = index_by_subject(illumination.check_illumination([strong, strong / 3], 5))
    assert (checks["balance"].verdict, checks["evenness"].verdict) == ("note", "note")
    assert "lamp 2 gives 33%" in checks["balance"].text
    assert "bottom left warms 17%" in checks["evenness"].text
