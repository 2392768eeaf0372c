"""Writes a first config from the discovered devices."""

import json
from collections.abc import Iterable
from pathlib import Path

from thermart.errors import ThermartError
from thermart.station.doctor.checks import CheckResult
from thermart.utils.files import write_atomically
from thermart_hardware.cameras import REAL_CAMERAS
from thermart_hardware.discovery import DiscoveredDevice
from thermart_hardware.lamps import REAL_LAMPS

_TEMPLATE = """\
data_dir = "inspections"

[camera]
{camera}

[lamps]
{lamps}

[plan]
name = "gentle"  # what the button runs: gentle, fragile or paper

[limits]
max_rise_k = 5.0
max_celsius = 30.0
max_lamp_s = 120.0
"""


def write_starter_config(
    path: Path, cameras: list[DiscoveredDevice], boards: list[DiscoveredDevice]
) -> CheckResult:
    """Write a config that names the first known camera and board, or else virtual ones."""
    text = _TEMPLATE.format(
        camera=_format_table(cameras, "source", REAL_CAMERAS),
        lamps=_format_table(boards, "port", REAL_LAMPS),
    )
    try:
        with write_atomically(path, replace=False) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise ThermartError(f"cannot write a starter config to {path}: {error.strerror}") from None
    return CheckResult("ok", "config", f"there was no {path}, so a starter has been written")


def _format_table(devices: list[DiscoveredDevice], path_key: str, drivers: Iterable[str]) -> str:
    selected = next((device for device in devices if device.driver), None)
    driver = selected.driver if selected else "virtual"
    lines = [f'driver = "{driver}"  # virtual, {", ".join(drivers)}']
    for device in devices:
        quoted_path = json.dumps(device.path, ensure_ascii=False)
        lines.append(f"{'' if device is selected else '# '}{path_key} = {quoted_path}")
    return "\n".join(lines if devices else [*lines, f'# {path_key} = "/dev/..."'])
