"""Each camera driver with a fake device that shows a known scene.

A rig has `create_camera()`, the expected `shape` and `unit`, and `level`, the scene's median in
that unit. Those of real drivers also have `freeze_image()`, `unplug()` and `shutter`, which is None
if the camera has no shutter control.
"""

import ctypes
import os
import struct
import threading
from binascii import crc_hqx
from contextlib import ExitStack
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from support.cable import Cable
from support.usb_camera import FakeV4l2Driver, UsbCamera, encode_lepton_image
from thermart_hardware import discovery
from thermart_hardware.cameras import lepton, v4l2_capture
from thermart_hardware.cameras.boson import Boson
from thermart_hardware.cameras.infiray import InfiRay
from thermart_hardware.cameras.v4l2 import V4l2Camera

PERIOD_S = 0.1
ROOM_K = 295.0


@dataclass
class Shutter:
    deferred: bool = False
    run_count: int = 0


class UsbRig(ExitStack):
    unit, level, shutter = "kelvin", ROOM_K, None
    counts_per_k = 100

    def __init__(self, directory, monkeypatch):
        super().__init__()
        monkeypatch.setattr(v4l2_capture, "fcntl", FakeV4l2Driver())
        self.kelvin = np.full(self.shape, ROOM_K)
        self._noise = np.random.default_rng(0).normal(0, 0.05, (7, *self.shape))
        self._image_index, self._step = 0, 1
        self.device = UsbCamera(directory / "video0", self.formats, self._generate_words, fps=30)
        self.enter_context(self.device)
        self.unplug = self.device.unplug

    def create_camera(self, **options):
        return self.driver(str(self.device.path), period_s=PERIOD_S, **options)

    def freeze_image(self):
        self._step = 0

    def encode_image(self, image):
        return image

    def _generate_words(self, time_s):
        self._image_index += self._step
        counts = self.counts_per_k * (self.kelvin + self._noise[self._image_index % 7])
        return self.encode_image(np.rint(counts.clip(0, 65535)))


class V4l2Rig(UsbRig):
    driver, shape, formats = V4l2Camera, (36, 64), (("YUYV", 36, 64), ("Y16 ", 36, 64))
    unit, level = "counts", 100 * ROOM_K


class InfiRayRig(UsbRig):
    driver, shape, formats = InfiRay, (192, 256), (("YUYV", 192, 256), ("YUYV", 384, 256))
    counts_per_k = 64

    def encode_image(self, image):
        return np.vstack([np.full(self.shape, 0x8040), image])


class LeptonRig(UsbRig):
    driver, shape = lepton.Lepton, (120, 160)
    formats = (("UYVY", 120, 160), ("Y16 ", 120, 160), ("Y16 ", 122, 160))

    def __init__(self, directory, monkeypatch):
        self.shutter, self.telemetry = Shutter(), {}
        self.frame_counter = 2**32 - 12
        monkeypatch.setattr(lepton, "fcntl", SimpleNamespace(ioctl=self._handle_ioctl))
        super().__init__(directory, monkeypatch)

    def encode_image(self, image):
        self.frame_counter += 3
        return encode_lepton_image(image, **{"frame_counter": self.frame_counter} | self.telemetry)

    def _handle_ioctl(self, device, request_code, request):
        unit, selector, query, size, address = struct.unpack("<BBBxH2xQ", request)
        assert (request_code, unit) == (0xC0107521, 6)
        other_settings = bytes(range(28))
        match selector, query, size:
            case 16, 0x81, 32:
                mode = struct.pack("<I", not self.shutter.deferred)
                ctypes.memmove(address, mode + other_settings, size)
            case 16, 0x01, 32:
                mode, remaining_settings = struct.unpack("<I28s", ctypes.string_at(address, size))
                assert remaining_settings == other_settings
                self.shutter.deferred = mode == 0
            case 17, 0x01, 1:
                self.shutter.run_count += 1
            case _:
                raise OSError("no such control")


class BosonRig(UsbRig):
    driver, shape, formats = Boson, (256, 320), (("NV12", 512, 640), ("Y16 ", 256, 320))
    SETTERS = (0x00040001, 0x00050012, 0x00050014, 0x000E000D, 0x003E0001)

    def __init__(self, directory, monkeypatch):
        super().__init__(directory, monkeypatch)
        self.shutter, self.radiometric = Shutter(), True
        self.settings = {0x00050012: 1, 0x00050014: 2}
        self.calls = []
        self.cable = Cable()
        (directory / "usb/interface").mkdir(parents=True)
        (directory / "class/video0").mkdir(parents=True)
        (directory / "class/video0/device").symlink_to(directory / "usb/interface")
        self.ports = [
            SimpleNamespace(device="/another/boson", usb_device_path=str(directory / "other")),
            SimpleNamespace(device=self.cable.port, usb_device_path=str(directory / "usb")),
        ]
        monkeypatch.setattr(discovery, "VIDEO_CLASS_DIRECTORY", directory / "class")
        monkeypatch.setattr(discovery.list_ports, "comports", lambda: self.ports)
        descriptor = os.open(self.cable.far_port, os.O_RDWR | os.O_NOCTTY)
        thread = threading.Thread(target=self._serve_commands, args=[descriptor], daemon=True)
        thread.start()
        self.callback(os.close, descriptor)
        self.callback(thread.join)
        self.callback(self.cable.disconnect)

    def _serve_commands(self, descriptor):
        received = b""
        while data := _read_bytes(descriptor):
            *packets, received = (received + data).split(b"\xae")
            for packet in packets:
                for plain, escaped in reversed(ESCAPES):
                    packet = packet.replace(escaped, plain)
                assert crc_hqx(packet[1:-2], 0x1D0F) == int.from_bytes(packet[-2:])
                status, payload = self._call_function(int.from_bytes(packet[6:10]), packet[14:-2])
                reply = packet[1:10] + status.to_bytes(4) + payload
                reply += crc_hqx(reply, 0x1D0F).to_bytes(2)
                for plain, escaped in ESCAPES:
                    reply = reply.replace(plain, escaped)
                os.write(descriptor, b"\x8e" + reply + b"\xae")

    def _call_function(self, function, payload):
        self.calls.append((function, payload))
        if function == 0x00050007:
            self.shutter.run_count += 1
        elif function == 0x003E0007 and self.radiometric:
            assert len(payload) == 4
        elif function == 0x0042007D and self.radiometric:
            return 0, (1).to_bytes(4)
        elif function in self.SETTERS:
            self.settings[function] = int.from_bytes(payload)
            self.shutter.deferred = self.settings[0x00050012] == 0
        elif function - 1 in self.settings:
            return 0, self.settings[function - 1].to_bytes(4)
        else:
            return 0x0161, b""
        return 0, b""


ESCAPES = ((b"\x9e", b"\x9e\x91"), (b"\x8e", b"\x9e\x81"), (b"\xae", b"\x9e\xa1"))


def _read_bytes(descriptor):
    try:
        return os.read(descriptor, 4096)
    except OSError:
        return b""


def read_frames(camera, max_count=100):
    return (camera.read_frame(timeout_s=30) for _ in range(max_count))
