"""Lamp boards that turn the lamps off when the host stops renewing its lease."""

from thermart_hardware.errors import DeviceError
from thermart_hardware.lamps.base import (
    BOTH_OFF,
    BOTH_ON,
    MAX_LEASE_S,
    CutoffReason,
    LampPair,
    Lamps,
    LampsInfo,
    LampStatus,
)
from thermart_hardware.lamps.thermart import ThermartLamps
from thermart_hardware.lamps.waveshare import WaveshareLamps

__all__ = [
    "BOTH_OFF",
    "BOTH_ON",
    "MAX_LEASE_S",
    "REAL_LAMPS",
    "CutoffReason",
    "LampPair",
    "LampStatus",
    "Lamps",
    "LampsInfo",
    "create_real_lamps",
]

REAL_LAMPS: dict[str, type[ThermartLamps | WaveshareLamps]] = {
    "thermart": ThermartLamps,
    "waveshare": WaveshareLamps,
}


def create_real_lamps(driver: str, port: str) -> Lamps:
    """Return the driver of the board on serial `port`, not yet opened."""
    if driver not in REAL_LAMPS:
        raise DeviceError(f"no lamp driver {driver!r}; choose from {', '.join(REAL_LAMPS)}")
    if not port:
        raise DeviceError(f"the {driver} lamps need a serial port")
    return REAL_LAMPS[driver](port)
