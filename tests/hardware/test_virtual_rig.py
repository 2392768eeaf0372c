import time

import numpy as np
import pytest

from thermart_hardware.cameras.replay import ReplayCamera
from thermart_hardware.clock import VirtualClock
from thermart_hardware.errors import EndOfFrames
from thermart_hardware.lamps import BOTH_OFF, BOTH_ON
from thermart_hardware.virtual.devices.camera import VirtualCamera
from thermart_hardware.virtual.devices.lamp_controller import VirtualLamps
from thermart_hardware.virtual.scene.panel import build_demo_panel

SHAPE = (24, 32)


@pytest.fixture
def devices():
    clock = VirtualClock()
    with (
        VirtualLamps(clock) as lamps,
        VirtualCamera(build_demo_panel(SHAPE), lamps.controller, clock) as camera,
    ):
        yield lamps, camera


def compute_expected_k(*spans):
    panel = build_demo_panel(SHAPE)
    for duration_s, lamps in spans:
        panel.advance_time(duration_s, lamps)
    return pytest.approx(panel.compute_temperature_k(), abs=1e-3)


def test_a_slow_host_loses_no_frame_and_no_lease(devices):
    lamps, camera = devices
    lamps.turn_on(BOTH_ON, until_s=1.01)
    for second in range(1, 6):
        assert camera.read_frame(timeout_s=2).time_s == second
        time.sleep(0.02)
        assert lamps.renew_lease(until_s=second + 1.01).lamps_on == BOTH_ON
    assert camera.panel.compute_temperature_k() == compute_expected_k((5, BOTH_ON))


def test_the_paint_gets_exactly_the_light_of_a_lease_that_ends_between_frames(devices):
    lamps, camera = devices
    lamps.turn_on((False, True), until_s=1.4)
    for _ in range(3):
        camera.read_frame(timeout_s=2)
    assert camera.panel.compute_temperature_k() == compute_expected_k(
        (1.4, (False, True)), (1.6, BOTH_OFF)
    )


def test_a_welded_lamp_warms_the_paint_while_the_board_reports_off(devices):
    lamps, camera = devices
    lamps.controller.set_stuck_relays((True, False))
    camera.read_frame(timeout_s=2)
    assert lamps.turn_off().lamps_on == BOTH_OFF
    assert camera.panel.compute_temperature_k() == compute_expected_k((1, (True, False)))


def test_a_virtual_clock_is_never_faster_than_its_speed():
    started_s, clock = time.monotonic(), VirtualClock(speed=100)
    for second in range(1, 11):
        clock.sleep_until(second)
    assert time.monotonic() - started_s >= 0.1
    assert clock.now() == 10


def test_replay_passes_frames_times_and_lamps_unchanged():
    frames = np.random.default_rng(0).random((3, 4, 5), np.float32)
    frames[1, 0, 0] = np.nan
    times_s, lamp_states, clock = [7.25, 7.3, 30.0], [False, True, False], VirtualClock()
    with ReplayCamera(frames, times_s, unit="counts", clock=clock, lamps=lamp_states) as camera:
        received = [camera.read_frame(timeout_s=30) for _ in frames]
        with pytest.raises(EndOfFrames):
            camera.read_frame(timeout_s=1)
    np.testing.assert_array_equal([frame.pixels for frame in received], frames)
    assert [(frame.time_s, frame.lamp) for frame in received] == list(
        zip(times_s, lamp_states, strict=True)
    )
    assert clock.now() == 22.75
