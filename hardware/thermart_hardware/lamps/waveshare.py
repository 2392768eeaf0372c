"""The driver for a Waveshare Modbus RTU relay board, with the lamps on its first two relays.

The only way this closes a relay is "flash on", which the board times by itself. A plain "on"
would outlive the host.
"""

import struct
import time

from thermart_hardware.errors import DeviceError
from thermart_hardware.lamps.base import (
    BOTH_OFF,
    MAX_LEASE_S,
    CutoffReason,
    LampPair,
    LampsInfo,
    LampStatus,
)
from thermart_hardware.lamps.protocol import decode_lamp_mask
from thermart_hardware.lamps.serial_board import MAX_ATTEMPTS, SerialBoard

_UNIT_ID = 1
_READ_COILS, _WRITE_COIL = 1, 5
_FLASH_ON, _ALL_RELAYS = 0x0200, 0x00FF
_TICK_S = 0.1
# Modbus RTU delimits frames by an idle time of 3.5 characters.
_INTERFRAME_GAP_S = 0.005
# A flash starts when the board receives it, and would close a relay that has opened meanwhile.
_TRANSIT_S = 0.05


class WaveshareLamps(SerialBoard):
    info = LampsInfo(
        driver="waveshare", model="Waveshare Modbus relay", real=True, cap_s=None, controls=False
    )

    _BAUD = 9600
    _requested = BOTH_OFF
    _lease_deadline_s = 0.0
    _cutoff_reason: CutoffReason | None = None

    def _perform_handshake(self) -> None:
        self.turn_off()

    def turn_on(self, lamps: LampPair, *, until_s: float) -> LampStatus:
        with self._lock:
            if not self.poll_status().cutoff_reason and self._requested == BOTH_OFF:
                self._requested, self._lease_deadline_s = lamps, float("inf")
                self._flash_relays(until_s)
            return self.poll_status()

    def renew_lease(self, *, until_s: float) -> LampStatus:
        with self._lock:
            self.poll_status()
            if self._requested != BOTH_OFF:
                self._flash_relays(until_s)
            return self.poll_status()

    def turn_off(self) -> LampStatus:
        with self._lock:
            if self._requested != BOTH_OFF and self._clock.now() >= self._lease_deadline_s:
                self._cutoff_reason = CutoffReason.LEASE_EXPIRED
            cutoff_reason = self._cutoff_reason
            self._end_lease(None)
            return LampStatus(lamps_on=self._read_relays(), cutoff_reason=cutoff_reason)

    def poll_status(self) -> LampStatus:
        with self._lock:
            lamps_on = self._read_relays()
            if self._requested != BOTH_OFF and lamps_on != self._requested:
                # Relays that open well before their time have lost their power.
                is_early = self._clock.now() < self._lease_deadline_s - _TICK_S
                self._end_lease(CutoffReason.RESET if is_early else CutoffReason.LEASE_EXPIRED)
                lamps_on = self._read_relays()
            return LampStatus(lamps_on=lamps_on, cutoff_reason=self._cutoff_reason)

    def set_alarm(self, enabled: bool) -> None:
        """This board has no buzzer."""

    def _end_lease(self, cutoff_reason: CutoffReason | None) -> None:
        self._requested, self._cutoff_reason = BOTH_OFF, cutoff_reason
        self._send_request(_WRITE_COIL, _ALL_RELAYS, 0)

    def _flash_relays(self, until_s: float) -> None:
        deadlines_s = [
            self._flash_relay(relay, until_s) for relay in (0, 1) if self._requested[relay]
        ]
        # If the previous lease expired meanwhile, these flashes have turned the lamps on again.
        if not all(deadlines_s) or self._clock.now() >= self._lease_deadline_s:
            self._end_lease(CutoffReason.LEASE_EXPIRED)
        self._lease_deadline_s = min(deadlines_s, default=0.0)

    def _flash_relay(self, relay: int, until_s: float, max_attempts: int = MAX_ATTEMPTS) -> float:
        """Return the time at which `relay` will open, or 0 if it is too late to flash it."""
        now_s = self._clock.now()
        remaining_s = min(until_s - now_s, MAX_LEASE_S) - _TRANSIT_S
        if not remaining_s >= _TICK_S or now_s + _TRANSIT_S >= self._lease_deadline_s:
            return 0.0
        tick_count = int(remaining_s / _TICK_S)
        try:
            self._send_request(_WRITE_COIL, _FLASH_ON + relay, tick_count, max_attempts=1)
        except DeviceError:
            if max_attempts == 1:
                raise
            # The board counts from reception, so each attempt recomputes `tick_count`.
            return self._flash_relay(relay, until_s, max_attempts - 1)
        return now_s + tick_count * _TICK_S

    def _read_relays(self) -> LampPair:
        return decode_lamp_mask(self._send_request(_READ_COILS, 0, 8)[3])

    def _send_request(
        self, function: int, address: int, value: int, *, max_attempts: int = MAX_ATTEMPTS
    ) -> bytes:
        request = _append_crc(struct.pack(">BBHH", _UNIT_ID, function, address, value))
        # A write is echoed; a read is answered with a count of 1 and one byte of relays.
        prefix, size = (request, 8) if function == _WRITE_COIL else (request[:2] + b"\x01", 6)

        def find_reply(received: bytes) -> bytes | None:
            reply, exception_reply = received[-size:], received[-5:]
            if reply.startswith(prefix) and reply == _append_crc(reply[: size - 2]):
                return reply
            if exception_reply == _append_crc(
                bytes([_UNIT_ID, function | 0x80]) + exception_reply[2:3]
            ):
                raise DeviceError(
                    f"{self._port.name} refused a command (Modbus exception {exception_reply[2]}); "
                    "only Waveshare boards with timed relays, version 2 or later, are supported"
                )
            return None

        time.sleep(_INTERFRAME_GAP_S)
        return self._exchange_messages(request, find_reply, max_attempts)


def _append_crc(message: bytes) -> bytes:
    crc = 0xFFFF
    for byte in message:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return message + crc.to_bytes(2, "little")
