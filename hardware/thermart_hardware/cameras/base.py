"""The interface of cameras."""

from abc import abstractmethod
from dataclasses import dataclass, field

from thermart_hardware.device import Device
from thermart_hardware.frame import Frame


@dataclass(frozen=True, kw_only=True)
class CameraInfo:
    """`unit` is "kelvin" only if the pixels are temperatures; `details` go into the recording."""

    driver: str
    model: str
    shape: tuple[int, int]
    unit: str
    real: bool
    details: dict[str, str | float] = field(default_factory=dict)


class Camera(Device):
    """A source of one frame a second. `info` is known once it is open."""

    info: CameraInfo

    @abstractmethod
    def read_frame(self, *, timeout_s: float) -> Frame:
        """Return the oldest unread frame, or raise `CameraTimeout`."""

    def hold_shutter(self) -> bool:
        """Recalibrate now and defer the next recalibration; return whether the camera can.

        This takes a few seconds. Frames from before its return are dropped, since the shutter
        shifts the readings.
        """
        return False

    def release_shutter(self) -> None:
        """Restore automatic recalibration."""
