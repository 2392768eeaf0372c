"""Bad input makes the station exit with a one-line error, and no lamp is switched on."""

import socket
import subprocess

import numpy as np
import pytest

import thermart
from support.bench import Bench
from support.command import run_expecting_error, run_thermart
from support.station import write_config
from thermart.models.runtime import SHIPPED_DIRECTORY
from thermart_hardware.clock import RealClock
from thermart_hardware.lamps import BOTH_OFF, create_real_lamps
from thermart_hardware.virtual.devices.lamp_controller import VirtualController


@pytest.fixture
def board():
    with VirtualController(RealClock()) as controller:
        yield controller
    assert [lamps for _, lamps in controller.switches] == [BOTH_OFF]


def run_invalid_station(
    directory, port, camera='driver = "lepton"\nsource = "absent"', extra_tables=""
):
    tables = f'[camera]\n{camera}\n[lamps]\ndriver = "thermart"\nport = "{port}"\n{extra_tables}'
    return run_expecting_error(
        "station", "--config", write_config(directory, tables), cwd=directory
    )


def test_a_missing_camera_is_reported(tmp_path, board):
    assert "camera absent does not exist" in run_invalid_station(tmp_path, board.port)


def test_a_missing_lamp_board_is_reported(tmp_path):
    assert f"{tmp_path}/tty does not exist" in run_invalid_station(tmp_path, tmp_path / "tty")


def test_a_busy_serial_port_is_reported(tmp_path, board):
    with create_real_lamps("thermart", board.port):
        line = run_invalid_station(tmp_path, board.port)
    assert f"{board.port} is busy" in line


def test_a_network_port_in_use_is_reported(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        (tmp_path / "station.toml").write_text(f'[network]\npublish = "{address}"')
        line = run_expecting_error("station", cwd=tmp_path)
    assert address in line
    assert "in use" in line


def test_a_misspelt_key_is_reported(tmp_path, board):
    assert "'max_rize_k'" in run_invalid_station(
        tmp_path, board.port, extra_tables="[limits]\nmax_rize_k = 3"
    )


def test_real_lamps_are_refused_without_a_real_camera(tmp_path, board):
    line = run_invalid_station(tmp_path, board.port, 'driver = "virtual"')
    assert "real lamps run only with a real camera" in line


def test_a_corrupt_model_is_reported_before_a_pressed_button_starts_a_run(tmp_path):
    model = bytearray((SHIPPED_DIRECTORY / "cae.onnx").read_bytes())
    model[len(model) // 2] ^= 1
    (tmp_path / "cae.onnx").write_bytes(model)
    with Bench(tmp_path) as bench:
        config = write_config(tmp_path, bench.config_toml + '[models]\ncae = "cae.onnx"')
        bench.controller.press_button()
        command = [*bench.thermart, "station", "--config", config]
        process = subprocess.run(command, capture_output=True, text=True, timeout=240)
    (line,) = process.stderr.splitlines()
    assert process.returncode == 1
    assert f"{tmp_path}/cae.onnx" in line
    assert [lamps for _, lamps in bench.controller.switches] == [BOTH_OFF]


def create_cooling_frames(frame_count):
    rng = np.random.default_rng(0)
    rise_k = np.linspace(2, 0, frame_count)[:, None, None] ** 2 * rng.uniform(0.5, 1, (24, 32))
    return (293 + rise_k + rng.normal(0, 0.05, rise_k.shape)).astype(np.float32)


def prepare_replay(directory, frames):
    np.savez(directory / "run.npz", frames=frames, unit="kelvin")
    return "demo", "--headless", "--replay", directory / "run.npz", "--out", directory / "out"


def test_a_truncated_replay_file_is_reported(tmp_path):
    arguments = prepare_replay(tmp_path, create_cooling_frames(5))
    (tmp_path / "run.npz").write_bytes((tmp_path / "run.npz").read_bytes()[:2000])
    assert "truncated or corrupt" in run_expecting_error(*arguments)
    assert not (tmp_path / "out").exists()


def test_too_few_frames_give_no_result_but_are_kept(tmp_path):
    assert "too few frames" in run_expecting_error(
        *prepare_replay(tmp_path, create_cooling_frames(2))
    )
    assert len(thermart.load(tmp_path / "out").frames) == 2


def test_a_nan_pixel_is_recorded_unchanged_and_leaves_every_map_finite(tmp_path):
    frames = create_cooling_frames(6)
    expected = thermart.pct(frames, components=1)
    frames[:, 5, 7] = np.nan
    assert run_thermart(*prepare_replay(tmp_path, frames)).returncode == 0
    np.testing.assert_array_equal(thermart.load(tmp_path / "out").frames, frames)
    result = thermart.Result.load(tmp_path / "out")
    assert all(np.isfinite(array).all() for array in result.maps.values())
    assert abs(np.corrcoef(result.maps["pct"][0].ravel(), expected.ravel())[0, 1]) > 0.98
    assert "bad-pixels" in [note.code for note in result.summary.quality]
