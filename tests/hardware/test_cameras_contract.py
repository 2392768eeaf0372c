"""The contract of every camera. The GigE driver is included in a loopback-only namespace."""

import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest

from support.cameras import BosonRig, InfiRayRig, LeptonRig, V4l2Rig, read_frames
from support.gige import GigeRig, is_network_isolated
from thermart_hardware.cameras import gige
from thermart_hardware.cameras.replay import ReplayCamera
from thermart_hardware.clock import RealClock, VirtualClock
from thermart_hardware.errors import CameraTimeout, DeviceError
from thermart_hardware.virtual.devices.camera import VirtualCamera
from thermart_hardware.virtual.devices.lamp_controller import VirtualController
from thermart_hardware.virtual.scene.panel import build_demo_panel


class VirtualRig(ExitStack):
    shape, unit = (24, 32), "kelvin"

    def __init__(self, directory, monkeypatch):
        super().__init__()
        self._panel, self._clock = build_demo_panel(self.shape), VirtualClock()
        self.level = np.median(self._panel.compute_apparent_k())

    def create_camera(self):
        return VirtualCamera(self._panel, VirtualController(self._clock), self._clock)


class ReplayRig(VirtualRig):
    def create_camera(self):
        recorded = np.full((9, *self.shape), self.level, np.float32)
        return ReplayCamera(recorded, np.arange(9) / 2, unit="kelvin", clock=self._clock)


REAL_RIGS = [V4l2Rig, LeptonRig, BosonRig, InfiRayRig, *[GigeRig] * is_network_isolated()]
use_all_cameras = pytest.mark.parametrize("rig", [*REAL_RIGS, VirtualRig, ReplayRig], indirect=True)
use_real_cameras = pytest.mark.parametrize("rig", REAL_RIGS, indirect=True)


@use_all_cameras
def test_frames_match_camera_info_and_are_in_order(rig):
    with rig.create_camera() as camera:
        assert (camera.info.shape, camera.info.unit) == (rig.shape, rig.unit)
        assert camera.info.real == (type(rig) in REAL_RIGS)
        frames = [camera.read_frame(timeout_s=30) for _ in range(4)]
    assert np.all(np.diff([frame.time_s for frame in frames]) > 0)
    for frame in frames:
        assert (frame.pixels.shape, frame.pixels.dtype) == (rig.shape, np.float32)
        assert np.median(frame.pixels) == pytest.approx(rig.level, rel=getattr(rig, "rel", 1e-4))
        assert not frame.frozen
    assert not np.shares_memory(frames[0].pixels, frames[1].pixels)


@use_all_cameras
def test_closing_joins_all_threads_and_allows_reopening(rig):
    threads = set(threading.enumerate())
    camera = rig.create_camera()
    for _ in range(2):
        with camera:
            assert camera.read_frame(timeout_s=30).pixels.shape == rig.shape
        assert set(threading.enumerate()) <= threads
    camera.close()


@use_real_cameras
def test_frames_carry_monotonic_time_and_waiting_is_bounded(rig):
    opened_s = RealClock().now()
    with rig.create_camera() as camera:
        assert opened_s < camera.read_frame(timeout_s=30).time_s < time.monotonic()
        with pytest.raises(CameraTimeout):
            for _ in range(100):
                camera.read_frame(timeout_s=0)
        assert not camera.read_frame(timeout_s=30).frozen


@use_real_cameras
def test_a_frozen_image_is_flagged(rig):
    with rig.create_camera() as camera:
        assert not camera.read_frame(timeout_s=30).frozen
        rig.freeze_image()
        assert any(frame.frozen and frame.sample_count == 0 for frame in read_frames(camera))


@use_real_cameras
def test_an_unplugged_camera_raises_and_cannot_be_opened(rig, monkeypatch):
    monkeypatch.setattr(gige, "STALL_TIMEOUT_S", 2)
    with rig.create_camera() as camera:
        rig.unplug()
        with pytest.raises(DeviceError, match="unplugged"):
            list(read_frames(camera))
    with pytest.raises(DeviceError, match=r"does not exist|cannot be opened"), camera:
        pass


@use_real_cameras
def test_the_shutter_runs_before_a_run_and_is_deferred_only_during_it(rig):
    with rig.create_camera() as camera:
        camera.read_frame(timeout_s=30)
        request_time_s = time.monotonic()
        initial_run_count = rig.shutter.run_count if rig.shutter else 0
        assert camera.hold_shutter() == (rig.shutter is not None)
        if rig.shutter:
            assert (rig.shutter.run_count, rig.shutter.deferred) == (initial_run_count + 1, True)
            assert camera.read_frame(timeout_s=30).time_s > request_time_s
            camera.release_shutter()
            assert not rig.shutter.deferred
            assert camera.hold_shutter()
    assert not (rig.shutter and rig.shutter.deferred)
