"""The doctor's checks that need no lamp: devices, board, camera, plan, disk and models."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from thermart.domain.inspection import Setup
from thermart.domain.units import ZERO_CELSIUS_K
from thermart.errors import ThermartError
from thermart.station.config.schema import Config
from thermart.station.devices import Rig
from thermart.station.model_loader import load_models
from thermart.station.processing.run_request import RunRequest
from thermart.station.safety.frame_validator import FrameError, FrameValidator
from thermart.storage.repository import InspectionRepository
from thermart.utils.text import escape_control_characters
from thermart_hardware.cameras import Camera
from thermart_hardware.discovery import DiscoveredDevice
from thermart_hardware.frame import PERIOD_S, Frame
from thermart_hardware.lamps import Lamps

_FRAME_COUNT = 6
_FRAME_TIMEOUT_S = 6.0
_MIN_IMAGE_RATE_HZ = 4.0
_MAX_NOISE_K = 0.08


@dataclass(frozen=True)
class CheckResult:
    """One line of the doctor's output."""

    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str

    @classmethod
    def from_condition(cls, is_ok: bool, subject: str, text: str, advice: str) -> Self:
        """Return "ok" with `text`, or else a note with `text` and `advice`."""
        return cls("ok", subject, text) if is_ok else cls("note", subject, f"{text}; {advice}")

    def __str__(self) -> str:
        return escape_control_characters(f"{self.verdict:<5} {self.subject:<12} {self.text}")


def list_devices(
    cameras: list[DiscoveredDevice], boards: list[DiscoveredDevice]
) -> Iterator[CheckResult]:
    for subject, devices, group in ("camera", cameras, "video"), ("lamp board", boards, "dialout"):
        if not devices:
            yield CheckResult("note", subject, "none is plugged in by USB")
        for device in devices:
            name = f"{device.path} ({device.name})"
            if not os.access(device.path, os.R_OK | os.W_OK):
                advice = f"run `sudo usermod -aG {group} $USER` and log in again"
                text = f"{name} may not be opened by this user; {advice}"
                yield CheckResult("note", subject, text)
            elif device.driver:
                yield CheckResult("ok", subject, f"{name}, for the driver {device.driver}")
            else:
                text = f"{name}, of a kind that its USB id does not tell"
                yield CheckResult("note", subject, text)


def check_board(lamps: Lamps, config: Config) -> Iterator[CheckResult]:
    info = lamps.info
    yield CheckResult("ok", "lamps", f"the {info.model} answers, and its lamps are off")
    if lamps.poll_status().interlock_open:
        yield CheckResult("FAIL", "stop switch", "it is open; release it, or check its wires")
    if not info.controls:
        yield CheckResult("note", "lamps", "this board has no start button, stop switch or buzzer")
    if info.driver == "waveshare":
        text = "latching relays, as on the Modbus RTU Relay (C), stay closed without power"
        advice = "cut the board's supply during `thermart doctor --pulse`: the lamps must go out"
        yield CheckResult("note", "relays", f"{text}; {advice}")
    if info.cap_s is not None and info.cap_s < config.limits.max_lamp_s:
        text = f"the board ends a heating at {info.cap_s:g} s, before max_lamp_s does"
        yield CheckResult("note", "lamps", f"{text}; `make flash CAP_S=…` changes that")


def check_camera(camera: Camera) -> Iterator[CheckResult]:
    info = camera.info
    text = f"{info.model}, {info.shape[1]} × {info.shape[0]} pixels"
    is_radiometric = info.unit == "kelvin"
    if is_radiometric:
        yield CheckResult("ok", "camera", f"{text}, gives temperatures")
    else:
        reason = info.details.get("no_temperatures", "its driver knows no scale")
        yield CheckResult("note", "camera", f"{text}, gives no temperatures: {reason}")
    if camera.hold_shutter():
        yield CheckResult("ok", "shutter", "it runs before an inspection, and waits during it")
    else:
        text = "it cannot be deferred; frozen frames will be left out"
        yield CheckResult("note", "shutter", text)
    frames = [camera.read_frame(timeout_s=_FRAME_TIMEOUT_S) for _ in range(_FRAME_COUNT)]
    camera.release_shutter()
    yield from _check_frames(frames, is_radiometric=is_radiometric)


def check_plan_and_disk(config: Config, rig: Rig) -> Iterator[CheckResult]:
    """Check that the config's plan suits this camera, and that its recording fits on the disk."""
    data_directory = Path(config.data_dir)
    subject = "plan"
    try:
        plan = RunRequest.from_setup(config, rig, Setup()).plan
        yield CheckResult("ok", subject, f"{plan.name}: {plan}")
        subject = "disk"
        frame_count = rig.source.estimate_frame_count(plan)
        InspectionRepository(data_directory).check_free_space(frame_count, rig.camera.info.shape)
        free_bytes = shutil.disk_usage(data_directory).free
        yield CheckResult("ok", subject, f"{free_bytes / 1e9:.1f} GB are free in {data_directory}")
    except ThermartError as error:
        yield CheckResult("FAIL", subject, str(error))


def check_models(config: Config, camera: Camera) -> CheckResult:
    try:
        models = load_models(config, camera.info.shape, camera.info.unit)
    except ThermartError as error:
        return CheckResult("FAIL", "models", str(error))
    names = ", ".join(f"{kind} {digest[:12]}" for kind, digest in models.get_hashes().items())
    return CheckResult("ok", "models", f"{names}: whole, and fit for this camera")


def _check_frames(frames: list[Frame], *, is_radiometric: bool) -> Iterator[CheckResult]:
    validator = FrameValidator(is_radiometric=is_radiometric)
    results = [validator.validate_frame(frame) for frame in frames]
    valid_frames = [
        frame
        for frame, result in zip(frames, results, strict=True)
        if not isinstance(result, FrameError)
    ]
    if len(valid_frames) < 2:
        is_invalid = any(result is FrameError.INVALID for result in results)
        error = "blank, or not plausible temperatures" if is_invalid else "frozen"
        text = f"they are {error}; unplug the camera and plug it in again"
        yield CheckResult("FAIL", "frames", text)
        return
    duration_s = frames[-1].time_s - frames[0].time_s + PERIOD_S
    frame_rate_hz = len(valid_frames) / duration_s
    image_rate_hz = sum(frame.sample_count for frame in frames) / duration_s
    text = f"{frame_rate_hz:.1f} frames a second, averaged from {image_rate_hz:.1f} images"
    is_slow = 1 < image_rate_hz < _MIN_IMAGE_RATE_HZ or len(valid_frames) < 0.8 * duration_s
    yield CheckResult.from_condition(not is_slow, "frame rate", text, "try another USB port")

    pixels = np.array([frame.pixels for frame in valid_frames])
    finite_pixels = pixels[:, np.isfinite(pixels).all(axis=0)]
    noise = float(np.median(np.diff(finite_pixels, axis=0).std(axis=1))) / 2**0.5
    text = f"{1000 * noise:.0f} mK" if is_radiometric else f"{noise:.1f} counts"
    text += f" a frame, {pixels[0].size - finite_pixels.shape[1]} pixels without a reading"
    is_noisy = is_radiometric and noise > _MAX_NOISE_K
    advice = "faint defects will be missed: let the camera warm up, and steady it"
    yield CheckResult.from_condition(not is_noisy, "noise", text, advice)
    if is_radiometric:
        celsius = float(np.median(finite_pixels)) - ZERO_CELSIUS_K
        text = f"it reads {celsius:.1f} °C; compare that with a thermometer"
        yield CheckResult("ok", "scene", text)
