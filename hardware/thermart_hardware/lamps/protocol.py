"""The line format between host and lamp controller; see docs/lamp-protocol.md."""

from binascii import crc_hqx
from typing import NamedTuple

from thermart_hardware.lamps.base import CutoffReason, LampPair

VERSION = 1
BAUD = 57600
MAX_LINE_LENGTH = 64
MAX_PRESS_AGE_MS = 60_000
CLOCK_WRAP = 2**32
CUTOFF_REASONS = (
    None,
    CutoffReason.LEASE_EXPIRED,
    CutoffReason.INTERLOCK,
    CutoffReason.CAP,
    CutoffReason.RESET,
)


class StatusReport(NamedTuple):
    """The controller's reply to any line. `tag` is the request's, or 0 if that was unreadable."""

    tag: int
    version: int
    clock_ms: int
    lamps: int
    ending: int
    interlock_open: int
    presses: int
    press_age_ms: int
    cap_s: int


def encode_line(*words: object) -> bytes:
    body = " ".join(map(str, words)).encode()
    return b"%s*%04X\n" % (body, crc_hqx(body, 0xFFFF))


def decode_line(line: bytes) -> list[str]:
    """Return the words of `line`, or an empty list if it is corrupt."""
    body, _, checksum = line.rstrip(b"\r\n").rpartition(b"*")
    if not body.isascii() or checksum != b"%04X" % crc_hqx(body, 0xFFFF):
        return []
    return body.decode().split(" ")


def encode_lamp_mask(lamps: LampPair) -> int:
    return lamps[0] + 2 * lamps[1]


def decode_lamp_mask(mask: int) -> LampPair:
    return bool(mask & 1), bool(mask & 2)
