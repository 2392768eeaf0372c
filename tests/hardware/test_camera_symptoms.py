"""The drivers' handling of known failure modes of their cameras."""

import time

import numpy as np
import pytest

from support.cameras import ROOM_K, BosonRig, InfiRayRig, LeptonRig, V4l2Rig, read_frames
from thermart_hardware.cameras import streaming, v4l2
from thermart_hardware.cameras.boson_link import BosonLink
from thermart_hardware.errors import CameraTimeout, DeviceError


def use_rigs(*rigs):
    return pytest.mark.parametrize("rig", rigs, indirect=True)


def read_frame_matching(camera, predicate):
    return next(frame for frame in read_frames(camera) if predicate(frame))


@use_rigs(LeptonRig)
def test_a_shutter_freeze_is_flagged_from_telemetry_until_it_ends(rig):
    with rig.create_camera() as camera:
        rig.telemetry = {"status": 0x20}
        read_frame_matching(camera, lambda frame: frame.frozen)
        rig.kelvin += 1
        rig.telemetry = {}
        next_frame = read_frame_matching(camera, lambda frame: not frame.frozen)
    assert next_frame.pixels.mean() == pytest.approx(ROOM_K + 1, abs=0.01)


@use_rigs(LeptonRig)
def test_a_paused_stream_times_out_and_then_resumes(rig):
    with rig.create_camera() as camera:
        rig.device.streaming.clear()
        with pytest.raises(CameraTimeout):
            while camera.read_frame(timeout_s=0.3):
                pass
        resumed_s = time.monotonic()
        rig.device.streaming.set()
        assert not read_frame_matching(camera, lambda frame: frame.time_s > resumed_s).frozen


@use_rigs(LeptonRig)
def test_a_stalled_stream_raises_and_can_be_reopened(rig, monkeypatch):
    with rig.create_camera() as camera, monkeypatch.context() as patch:
        patch.setattr(v4l2, "STALL_TIMEOUT_S", 0.3)
        list(read_frames(camera, 2))
        rig.device.streaming.clear()
        with pytest.raises(DeviceError, match="stalled; unplug it"):
            list(read_frames(camera))
    rig.device.streaming.set()
    with camera:
        assert not camera.read_frame(timeout_s=30).frozen


@use_rigs(LeptonRig)
def test_a_slow_reader_gets_every_frame_with_its_capture_time(rig):
    start_s = time.monotonic()
    rig.device.generate_words = lambda time_s: rig.encode_image(
        100 * (rig.kelvin + time_s - start_s) + np.eye(*rig.shape)
    )
    with rig.create_camera() as camera:
        frames = [camera.read_frame(timeout_s=30)]
        with camera._condition:
            # As if the process were stopped: the kernel's buffers fill with ageing images.
            time.sleep(0.6)
        resumed_s = time.monotonic()
        while frames[-1].time_s < resumed_s:
            frames.append(camera.read_frame(timeout_s=30))
    assert frames[1].time_s < resumed_s - 0.3
    for frame in frames:
        assert frame.pixels[0, 1] - ROOM_K == pytest.approx(frame.time_s - start_s, abs=0.01)


@use_rigs(V4l2Rig)
def test_overflow_of_unread_frames_raises(rig, monkeypatch):
    monkeypatch.setattr(streaming, "_MAX_UNREAD_FRAME_COUNT", 2)
    with rig.create_camera() as camera:
        camera._thread.join(30)
        assert len(list(read_frames(camera, 2))) == 2
        with pytest.raises(DeviceError, match="left unread"):
            camera.read_frame(timeout_s=0)


@use_rigs(LeptonRig)
def test_a_leptons_coarse_scale_is_read_and_a_change_of_scale_is_refused(rig, monkeypatch):
    monkeypatch.setattr(streaming, "STALL_TIMEOUT_S", 0.3)
    rig.counts_per_k, rig.telemetry = 10, {"fine": False}
    with rig.create_camera() as camera:
        assert camera.read_frame(timeout_s=30).pixels.mean() == pytest.approx(ROOM_K, abs=0.01)
        rig.telemetry = {}
        with pytest.raises(DeviceError, match="changed its temperature scale"):
            list(read_frames(camera))


@use_rigs(LeptonRig, InfiRayRig)
@pytest.mark.parametrize("celsius", [186.7, 280.0])
def test_readings_at_the_top_of_the_range_stay_hot_and_finite(rig, celsius):
    with rig.create_camera() as camera:
        rig.kelvin[:10, :10] = celsius + 273.15
        read_frame_matching(camera, lambda frame: not frame.pixels[:10, :10].max() < 300)
        hot_pixels = camera.read_frame(timeout_s=30).pixels[:10, :10]
    assert hot_pixels == pytest.approx(celsius + 273.15, abs=0.3)


@use_rigs(InfiRayRig, LeptonRig)
def test_padding_after_each_row_is_removed(rig):
    rig.device.padding_words = 32
    rig.kelvin[5, 7] += 3
    with rig.create_camera() as camera:
        assert camera.read_frame(timeout_s=30).pixels == pytest.approx(rig.kelvin, abs=0.3)


@use_rigs(InfiRayRig)
def test_flat_startup_images_are_skipped(rig):
    startup_images, words = [np.full((384, 256), 0x8000)] * 5, rig.device.generate_words
    rig.device.generate_words = lambda time_s: (
        startup_images.pop() if startup_images else words(time_s)
    )
    with rig.create_camera() as camera:
        assert camera.read_frame(timeout_s=30).pixels.mean() == pytest.approx(ROOM_K, abs=0.01)


@use_rigs(V4l2Rig, LeptonRig, BosonRig, InfiRayRig)
def test_a_silent_fallback_to_another_format_is_refused(rig):
    rig.device.formats = [("YUYV", 480, 640)]
    with pytest.raises(DeviceError, match="gives 'YUYV' at 640 × 480"), rig.create_camera():
        pass


@use_rigs(LeptonRig, BosonRig)
def test_a_shutter_left_deferred_by_a_killed_station_is_released(rig):
    rig.shutter.deferred, rig.settings = True, {0x00050012: 0}
    with rig.create_camera():
        assert not rig.shutter.deferred


@use_rigs(BosonRig)
def test_a_boson_refreshes_its_lut_and_runs_its_shutter_after_enabling_tlinear(rig):
    with rig.create_camera():
        calls = rig.calls[rig.calls.index((0x003E0001, (1).to_bytes(4))) :]
    expected = [(0x003E0007, (0).to_bytes(4)), (0x003E0007, (1).to_bytes(4)), (0x00050007, b"")]
    assert [call for call in calls if call in expected] == expected


@use_rigs(BosonRig)
def test_boson_packets_match_those_of_flirpy(rig):
    link = BosonLink(rig.cable.port)
    link.port.open()
    link.call_function(0x00050007)
    assert rig.cable.sent == [bytes.fromhex("8E 00 00000000 00050007 FFFFFFFF C97F AE")]
    link.call_function(0x00050014, 0x8E9EAE91)
    assert link.call_function(0x00050015) == 0x8E9EAE91
    link.port.close()
