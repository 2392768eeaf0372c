"""Find cameras and lamp boards by their USB ids, without opening any."""

from dataclasses import dataclass
from pathlib import Path

from serial.tools import list_ports

VIDEO_CLASS_DIRECTORY = Path("/sys/class/video4linux")
DEVICE_DIRECTORY = Path("/dev")

_BOSON_USB_ID = "09cb:4007"
_CAMERA_DRIVERS = {"1e4e:0100": "lepton", _BOSON_USB_ID: "boson", "0bda:5830": "infiray"}
_UNO_USB_IDS = {"2341:0043", "2341:0001", "2341:0243", "2a03:0043"}


@dataclass(frozen=True)
class DiscoveredDevice:
    """`path` is a persistent udev link if there is one; `driver` is None if unknown."""

    path: str
    name: str
    driver: str | None


def find_cameras() -> list[DiscoveredDevice]:
    # A UVC camera has a second node, of index 1, for its metadata.
    return [
        DiscoveredDevice(
            _get_persistent_path(DEVICE_DIRECTORY / node.name, "v4l"),
            _read_attribute(node / "name"),
            _CAMERA_DRIVERS.get(_read_usb_id(node)),
        )
        for node in sorted(VIDEO_CLASS_DIRECTORY.glob("video*"))
        if _read_attribute(node / "index") == "0"
    ]


def find_boards() -> list[DiscoveredDevice]:
    """USB serial ports. Clone Unos and RS-485 adapters share their ids with unrelated devices."""
    return [
        DiscoveredDevice(
            _get_persistent_path(Path(port.device), "serial"),
            port.description,
            "thermart" if usb_id in _UNO_USB_IDS else None,
        )
        for port in sorted(list_ports.comports(), key=lambda port: port.device)
        if port.vid is not None and (usb_id := f"{port.vid:04x}:{port.pid:04x}") != _BOSON_USB_ID
    ]


def find_boson_port(camera_path: str) -> str | None:
    """Return the serial port of the same USB device as `camera_path`."""
    usb_directory = _get_usb_directory(VIDEO_CLASS_DIRECTORY / Path(camera_path).resolve().name)
    for port in list_ports.comports():
        if (parent := getattr(port, "usb_device_path", None)) and Path(parent) == usb_directory:
            return port.device
    return None


def _get_usb_directory(node: Path) -> Path:
    return (node / "device").resolve().parent


def _read_usb_id(node: Path) -> str:
    directory = _get_usb_directory(node)
    return ":".join(_read_attribute(directory / name) for name in ("idVendor", "idProduct"))


def _read_attribute(path: Path) -> str:
    return path.read_text(errors="replace").strip() if path.is_file() else ""


def _get_persistent_path(device: Path, kind: str) -> str:
    links = (
        link
        for by in ("by-id", "by-path")
        for link in sorted((DEVICE_DIRECTORY / kind / by).glob("*"))
    )
    return str(next((link for link in links if link.resolve() == device), device))
