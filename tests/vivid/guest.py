"""The capture code against a real V4L2 driver. `run` starts these inside its guest."""

import fcntl
import struct
import time
from pathlib import Path

import numpy as np
import pytest

from thermart_hardware.cameras import create_real_camera
from thermart_hardware.cameras.streaming import CorruptImageError
from thermart_hardware.cameras.v4l2 import V4l2Camera
from thermart_hardware.discovery import DiscoveredDevice, find_cameras
from thermart_hardware.errors import DeviceError

DEVICE, MULTI_PLANAR_DEVICE = "/dev/video0", "/dev/video1"
SET_CONTROL = 0xC008561C
TEST_PATTERN, OSD_TEXT, DISCONNECT = 0x00F0F000, 0x00F0F001, 0x00F0F041
INJECT_ERROR_FLAG = 0x00F0F042
GREY_RAMP, NO_TEXT = 20, 2


def set_control(control_id, value, path=DEVICE):
    with Path(path).open("r+b", buffering=0) as device:
        fcntl.ioctl(device, SET_CONTROL, struct.pack("Ii", control_id, value))


def read_frames(camera, count):
    return [camera.read_frame(timeout_s=30) for _ in range(count)]


def test_the_camera_is_listed():
    assert find_cameras() == [
        DiscoveredDevice(DEVICE, "vivid-000-vid-cap", None),
        DiscoveredDevice(MULTI_PLANAR_DEVICE, "vivid-001-vid-cap", None),
    ]


@pytest.mark.parametrize("path", [DEVICE, MULTI_PLANAR_DEVICE])
def test_sixteen_bit_images_are_averaged_to_one_frame_a_second(path):
    set_control(TEST_PATTERN, GREY_RAMP, path)
    with create_real_camera("v4l2", path) as camera:
        frames = read_frames(camera, 5)
        assert 0 < time.monotonic() - frames[-1].time_s < 2
    assert (camera.info.unit, camera.info.shape) == ("counts", frames[0].pixels.shape)
    assert all(frame.sample_count > 1 and not frame.frozen for frame in frames)
    assert np.diff([frame.time_s for frame in frames]) == pytest.approx(1, abs=0.4)
    ramp = frames[-1].pixels[-1]
    assert np.all(np.diff(ramp) >= 0)
    assert ramp[0] < 5000 < 55_000 < ramp[-1]


def test_an_image_that_waited_in_the_kernel_shows_its_age():
    camera = V4l2Camera(DEVICE)
    camera._connect()
    camera._read_sample()
    time.sleep(3)
    assert time.monotonic() - camera._read_sample().time_s > 2
    camera.close()


def test_an_image_with_the_error_flag_is_dropped():
    camera = V4l2Camera(DEVICE)
    camera._connect()
    camera._read_sample()
    set_control(INJECT_ERROR_FLAG, 1)
    with pytest.raises(CorruptImageError, match="corrupt"):
        for _ in range(10):
            camera._read_sample()
    assert np.ptp(camera._read_sample().words)
    camera.close()


def test_a_device_of_another_kind_is_refused():
    with pytest.raises(DeviceError, match="not a camera"), create_real_camera("v4l2", "/dev/null"):
        pass


@pytest.mark.parametrize("driver", ["lepton", "boson", "infiray"])
def test_another_camera_is_refused_by_its_format(driver):
    with pytest.raises(DeviceError, match="it gives"), create_real_camera(driver, DEVICE):
        pass


def test_a_second_reader_is_refused_without_affecting_the_first():
    with create_real_camera("v4l2", DEVICE) as camera:
        with pytest.raises(DeviceError, match="busy"), create_real_camera("v4l2", DEVICE):
            pass
        assert not read_frames(camera, 2)[-1].frozen


def test_a_still_image_is_frozen():
    with create_real_camera("v4l2", DEVICE) as camera:
        set_control(OSD_TEXT, NO_TEXT)
        assert read_frames(camera, 4)[-1].frozen


def test_unplugging_raises():
    with create_real_camera("v4l2", DEVICE) as camera:
        set_control(DISCONNECT, 1)
        with pytest.raises(DeviceError, match="unplugged"):
            read_frames(camera, 5)
