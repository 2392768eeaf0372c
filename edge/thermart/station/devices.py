"""Constructs the clock, lamps, camera and frame source that a config describes."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from typing import cast

from thermart.domain.arrays import Float32Array, UInt8Image
from thermart.domain.inspection import RecordedCamera, RecordedLamps, RecordedRig
from thermart.errors import ThermartError
from thermart.recordings.loader import load
from thermart.station.acquisition import CameraSource, FrameSource
from thermart.station.config.schema import Config
from thermart.station.replay import FileSource
from thermart_hardware.cameras import REAL_CAMERAS, Camera, create_real_camera
from thermart_hardware.cameras.replay import ReplayCamera
from thermart_hardware.clock import Clock, RealClock, VirtualClock
from thermart_hardware.lamps import REAL_LAMPS, Lamps, create_real_lamps
from thermart_hardware.virtual.devices.lamp_controller import VirtualLamps

_SIMULATED_CAMERAS = ("virtual", "replay")


@dataclass(frozen=True, kw_only=True)
class Rig:
    """Open devices. `photo` and `pitch_mm` come from the simulator or the replayed file."""

    clock: Clock
    camera: Camera
    lamps: Lamps
    source: FrameSource
    simulated: bool
    photo: UInt8Image | None = None
    pitch_mm: float | None = None

    @property
    def is_radiometric(self) -> bool:
        return self.camera.info.unit == "kelvin"

    def describe(self) -> RecordedRig:
        """Return the rig as a recording stores it."""
        return RecordedRig(
            camera=RecordedCamera(**asdict(self.camera.info)),
            lamps=RecordedLamps(**asdict(self.lamps.info)),
            temperature_monitored=self.is_radiometric,
        )


@contextmanager
def open_rig(config: Config) -> Iterator[Rig]:
    """Open all devices. The lamps are opened first, which turns them off, and closed first."""
    _validate_drivers(config)
    is_real_time = config.camera.driver not in _SIMULATED_CAMERAS
    with open_lamps(config, is_real_time=is_real_time) as (lamps, clock), ExitStack() as stack:
        if is_real_time:
            rig = _open_real_rig(config, clock, lamps, stack)
        elif config.camera.driver == "replay":
            rig = _open_replay_rig(config, clock, lamps, stack)
        else:
            rig = _open_virtual_rig(config, clock, cast(VirtualLamps, lamps), stack)
        stack.callback(lamps.close)
        yield rig


@contextmanager
def open_lamps(config: Config, *, is_real_time: bool = False) -> Iterator[tuple[Lamps, Clock]]:
    """Open the lamps alone, with their clock. Real lamps always get the real clock."""
    is_virtual = config.lamps.driver == "virtual"
    clock = VirtualClock(config.virtual.speed) if is_virtual and not is_real_time else RealClock()
    lamps = (
        VirtualLamps(clock)
        if is_virtual
        else create_real_lamps(config.lamps.driver, config.lamps.port)
    )
    with lamps:
        yield lamps, clock


def _validate_drivers(config: Config) -> None:
    camera, lamps = config.camera, config.lamps
    for table, driver, known_drivers in (
        ("camera", camera.driver, (*_SIMULATED_CAMERAS, *REAL_CAMERAS)),
        ("lamps", lamps.driver, ("virtual", *REAL_LAMPS)),
    ):
        if driver not in known_drivers:
            raise ThermartError(
                f"[{table}] has no driver {driver!r}; choose from {', '.join(known_drivers)}"
            )
    if camera.driver != "virtual" and not camera.source:
        raise ThermartError(f"the {camera.driver} camera needs a source under [camera]")
    if lamps.driver != "virtual" and not lamps.port:
        raise ThermartError(f"the {lamps.driver} lamps need a port under [lamps]")
    if lamps.driver != "virtual" and camera.driver in _SIMULATED_CAMERAS:
        raise ThermartError(
            f"real lamps run only with a real camera, and a {camera.driver} one cannot guard them; "
            'set driver = "virtual" under [lamps]'
        )


def _open_real_rig(config: Config, clock: Clock, lamps: Lamps, stack: ExitStack) -> Rig:
    camera = create_real_camera(
        config.camera.driver, config.camera.source, radiometric=config.camera.radiometric
    )
    stack.enter_context(camera)
    source = CameraSource(camera, clock)
    return Rig(clock=clock, camera=camera, lamps=lamps, source=source, simulated=False)


def _open_replay_rig(config: Config, clock: Clock, lamps: Lamps, stack: ExitStack) -> Rig:
    sequence = load(config.camera.source, config.camera.file)
    frames = cast(Float32Array, sequence.frames)
    camera = ReplayCamera(
        frames, sequence.times_s, unit=sequence.unit, clock=clock, lamps=sequence.lamps
    )
    stack.enter_context(camera)
    return Rig(
        clock=clock,
        camera=camera,
        lamps=lamps,
        source=FileSource(sequence, camera, clock),
        simulated=sequence.simulated,
        photo=sequence.photo,
        pitch_mm=sequence.pitch_mm,
    )


def _open_virtual_rig(config: Config, clock: Clock, lamps: VirtualLamps, stack: ExitStack) -> Rig:
    # Imported here, so that a station with a real camera does not load the simulator.
    from thermart_hardware.virtual.devices.camera import VirtualCamera
    from thermart_hardware.virtual.scene.panel import build_demo_panel

    shape = config.virtual.height, config.virtual.width
    panel = build_demo_panel(shape, rise_k=config.virtual.rise_k)
    camera = stack.enter_context(VirtualCamera(panel, lamps.controller, clock))
    return Rig(
        clock=clock,
        camera=camera,
        lamps=lamps,
        source=CameraSource(camera, clock),
        simulated=True,
        photo=panel.photo,
        pitch_mm=panel.pitch_mm,
    )
