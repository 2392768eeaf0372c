"""Infrared cameras."""

from importlib import import_module

from thermart_hardware.cameras.base import Camera, CameraInfo
from thermart_hardware.errors import DeviceError

__all__ = ["REAL_CAMERAS", "Camera", "CameraInfo", "create_real_camera"]

# Driver name (also its module's name) -> class name. The module is imported on first use.
REAL_CAMERAS = {
    "v4l2": "V4l2Camera",
    "lepton": "Lepton",
    "boson": "Boson",
    "infiray": "InfiRay",
    "gige": "GigeCamera",
}


def create_real_camera(driver: str, source: str, *, radiometric: bool = True) -> Camera:
    """Return the camera at `source`, a device or an address, not yet opened.

    With `radiometric`, it gives temperatures or fails to open; without, it gives counts. The
    `v4l2` driver always gives counts.
    """
    if driver not in REAL_CAMERAS:
        raise DeviceError(f"no camera driver {driver!r}; choose from {', '.join(REAL_CAMERAS)}")
    camera_class = getattr(import_module(f"{__name__}.{driver}"), REAL_CAMERAS[driver])
    camera: Camera = camera_class(source, radiometric=radiometric)
    return camera
