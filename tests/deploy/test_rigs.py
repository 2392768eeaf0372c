"""The example configs, and the names that the udev rules give their devices."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from thermart.domain.plan import Limits
from thermart.errors import ThermartError
from thermart.station.config.loader import load_config
from thermart.station.devices import open_rig
from thermart_hardware import discovery
from thermart_hardware.cameras import REAL_CAMERAS
from thermart_hardware.errors import DeviceError
from thermart_hardware.lamps import REAL_LAMPS

DEPLOY = Path(__file__).parents[2] / "deploy"
RIGS = sorted(path.stem for path in DEPLOY.glob("rigs/*.toml"))


def load_example(name):
    return load_config(DEPLOY / "rigs" / f"{name}.toml")


def parse_device_links():
    """Return the symlink that the udev rules create for each USB id."""
    rules = (DEPLOY / "system/lib/udev/rules.d/70-thermart.rules").read_text()
    matches = re.findall(r'idVendor}=="(\w+)".*idProduct}=="([\w|]+)".*SYMLINK\+="(.+)"', rules)
    return {
        f"{vendor}:{product}": f"/dev/{link}"
        for vendor, products, link in matches
        for product in products.split("|")
    }


def test_every_driver_has_an_example():
    assert {load_example(name).camera.driver for name in RIGS} == {"virtual", *REAL_CAMERAS}
    assert {load_example(name).lamps.driver for name in RIGS} == {"virtual", *REAL_LAMPS}


@pytest.mark.parametrize("name", RIGS)
def test_an_example_matches_the_units_and_raises_no_limit(name):
    config = load_example(name)
    assert (config.data_dir, config.control.group) == ("/var/lib/thermart", "thermart")
    assert config.limits == Limits()


@pytest.mark.parametrize("name", [name for name in RIGS if name != "virtual"])
def test_an_example_fails_only_on_its_missing_lamp_board(name, tmp_path):
    config = load_example(name)
    camera = replace(config.camera, source=str(tmp_path / "camera"))
    lamps = replace(config.lamps, port=str(tmp_path / "unplugged"))
    with (
        pytest.raises(DeviceError, match="unplugged"),
        open_rig(replace(config, camera=camera, lamps=lamps)),
    ):
        pass


def test_no_example_chooses_the_lamp_time_for_a_camera_without_temperatures():
    with pytest.raises(ThermartError, match="set heat_s"):
        load_example("v4l2").resolve_plan(is_open_loop=True)


def test_udev_links_match_discovery_and_the_examples():
    cameras = {
        usb_id: load_example(driver).camera.source
        for usb_id, driver in discovery._CAMERA_DRIVERS.items()
    }
    assert parse_device_links() == cameras | dict.fromkeys(
        discovery._UNO_USB_IDS, load_example("lepton").lamps.port
    )
