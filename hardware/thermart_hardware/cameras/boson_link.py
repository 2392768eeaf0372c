"""The FLIR Boson's serial command channel."""

import re
import struct
import threading
from binascii import crc_hqx

from thermart_hardware.errors import DeviceError
from thermart_hardware.serial_port import SerialPort

_BAUD = 921_600
_REPLY_TIMEOUT_S = 1.0
_HEADER = struct.Struct(">BIII")  # channel, sequence, function, status
_CRC_SEED = 0x1D0F
_ESCAPE_SHIFT = 0x0D


class BosonCommandError(DeviceError):
    """The camera replied with an error status, as for an unsupported function."""


class BosonLink:
    def __init__(self, path: str) -> None:
        self.port = SerialPort(path, _BAUD, "Boson control port")
        self._sequence = 0
        self._lock = threading.Lock()

    def call_function(self, function: int, *values: int) -> int:
        """Call `function` with 32-bit `values`, and return the reply's payload as an integer."""
        with self._lock:
            sequence, self._sequence = self._sequence, (self._sequence + 1) % 2**32
            header = _HEADER.pack(0, sequence, function, 0xFFFFFFFF)
            self.port.send_request(
                _encode_packet(header + struct.pack(f">{len(values)}I", *values))
            )
            for received in self.port.receive_bytes(_REPLY_TIMEOUT_S):
                for reply in _decode_packets(received):
                    _, reply_sequence, _, status = _HEADER.unpack_from(reply)
                    if reply_sequence == sequence and status:
                        raise BosonCommandError(
                            f"{self.port.name} refused function {function:#010x}"
                        )
                    if reply_sequence == sequence:
                        return int.from_bytes(reply[_HEADER.size :])
        raise DeviceError(f"{self.port.name} does not answer")


def _encode_packet(body: bytes) -> bytes:
    body += crc_hqx(body, _CRC_SEED).to_bytes(2)
    escaped = re.sub(rb"[\x8e\x9e\xae]", lambda m: bytes([0x9E, m[0][0] - _ESCAPE_SHIFT]), body)
    return b"\x8e" + escaped + b"\xae"


def _decode_packets(received: bytes) -> list[bytes]:
    bodies = (
        re.sub(rb"\x9e([\x81\x91\xa1])", lambda m: bytes([m[1][0] + _ESCAPE_SHIFT]), packet)
        for packet in re.findall(rb"\x8e([^\x8e\xae]*)\xae", received)
    )
    return [b[:-2] for b in bodies if len(b) >= _HEADER.size + 2 and not crc_hqx(b, _CRC_SEED)]
