"""The doctor's three commands. Each holds the station's lock, so none disturbs a running one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from thermart.station.config.loader import load_config
from thermart.station.config.schema import Config
from thermart.station.devices import open_lamps, open_rig
from thermart.station.doctor import checks
from thermart.station.doctor.checks import CheckResult
from thermart.station.doctor.lamp_tests import PulseTest, blink_lamps, check_persistent_state
from thermart.station.doctor.starter_config import write_starter_config
from thermart.station.persistent_state import StateStore, acquire_station_lock
from thermart_hardware.discovery import find_boards, find_cameras

_VIRTUAL_SPEED = 100.0
_SIMULATED_NOTE = CheckResult("note", "lamps", "they are virtual, so what follows is simulated")


def run_checks(config_path: Path) -> Iterator[CheckResult]:
    """Run the checks that need no lamp, after writing a config if `config_path` is missing."""
    cameras, boards = find_cameras(), find_boards()
    yield from checks.list_devices(cameras, boards)
    if not config_path.exists():
        yield write_starter_config(config_path, cameras, boards)
    with _lock_station(config_path) as (config, store), open_rig(config) as rig:
        if not rig.lamps.info.real:
            text = f"{config_path} names virtual devices: edit it for a real rig"
            yield CheckResult("note", "config", text)
        for fault in store.initial_state.faults:
            yield CheckResult("FAIL", "fault", f"{fault.text}; then run `thermart reset`")
        yield from checks.check_board(rig.lamps, config)
        if rig.source.is_live:
            yield from checks.check_camera(rig.camera)
        yield from checks.check_plan_and_disk(config, rig)
        yield checks.check_models(config, rig.camera)


def run_blink_test(config_path: Path) -> Iterator[CheckResult]:
    """Check the wiring with one flash of each lamp. No camera is opened."""
    with _lock_station(config_path) as (config, store), open_lamps(config) as (lamps, clock):
        check_persistent_state(store.initial_state)
        if not lamps.info.real:
            yield _SIMULATED_NOTE
        yield from blink_lamps(config, lamps, clock)


def run_pulse_test(config_path: Path) -> Iterator[CheckResult]:
    """Check the illumination with one guarded pulse of each lamp."""
    with _lock_station(config_path) as (config, store), open_rig(config) as rig:
        check_persistent_state(store.initial_state)
        if not rig.lamps.info.real:
            yield _SIMULATED_NOTE
        yield from PulseTest(config, rig, store).run()


@contextmanager
def _lock_station(config_path: Path) -> Iterator[tuple[Config, StateStore]]:
    config = load_config(config_path)
    config = replace(config, virtual=replace(config.virtual, speed=_VIRTUAL_SPEED))
    with acquire_station_lock(config), StateStore(config.private_dir) as store:
        yield config, store
