"""Each kind of lamp board on a clock that the test advances, with access to its actual outputs."""

import asyncio
import shutil
import struct
import subprocess
import threading
from pathlib import Path

from pymodbus.pdu.data_message import PDUreadCoils, PDUwriteSingleCoil
from pymodbus.pdu.pdu import DefinePDU
from pymodbus.server import ModbusSerialServer
from pymodbus.simulator import DataType, SimData, SimDevice

from support.cable import Cable
from support.peers import require_dependency
from thermart_hardware.clock import VirtualClock
from thermart_hardware.lamps.thermart import ThermartLamps
from thermart_hardware.lamps.waveshare import WaveshareLamps
from thermart_hardware.virtual.devices.lamp_controller import VirtualController

ROOT = Path(__file__).resolve().parents[2]


def build_firmware(directory):
    """Build the firmware with `make firmware`, and the simavr harness, in `directory`."""
    require_dependency(shutil.which("avr-g++"), "gcc-avr and arduino-core-avr")
    require_dependency(Path("/usr/include/simavr").is_dir(), "libsimavr-dev")
    subprocess.run(["make", "-s", "-C", ROOT, "firmware", f"BUILD={directory}"], check=True)
    harness = [ROOT / "hardware/firmware/harness.c", "-o", directory / "harness"]
    subprocess.run(
        ["cc", "-O2", "-I/usr/include/simavr", *harness, "-lsimavr", "-lelf"], check=True
    )
    return directory


class BoardFixture:
    driver = ThermartLamps

    def create_driver(self, *, reply_timeout_s=20.0):
        return self.driver(self.cable.port, clock=self.clock, reply_timeout_s=reply_timeout_s)

    def advance_time(self, seconds):
        self.clock.sleep_until(self.clock.now() + seconds)

    def disconnect_cable(self):
        self.cable.disconnect()


class VirtualBoard(BoardFixture):
    def __init__(self):
        self.clock = VirtualClock()
        self.cable = self._controller = VirtualController(self.clock)
        self._controller.open()

    def __getattr__(self, name):
        return getattr(self._controller, name)

    def disconnect_cable(self):
        self._controller.close()


class SimulatedUno(BoardFixture):
    """The compiled firmware under simavr, which is its own clock."""

    LAMP_1, LAMP_2, MASTER, BUZZER, LED = 1, 2, 4, 8, 32
    START, STOP = 4, 8

    def __init__(self, build_directory, *, paced=False):
        self.cable, self.clock = Cable(), self
        self.pins = [(0.0, 0)]
        self._closed = self.STOP
        command = [
            build_directory / "harness",
            build_directory / "lamps.elf",
            self.cable.far_port,
            *["paced"] * paced,
        ]
        pipe = subprocess.PIPE
        self._simavr = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
        self.advance_time(0.05)

    def close(self):
        self._simavr.communicate(timeout=30)
        self.cable.disconnect()

    def send_command(self, command):
        print(command, file=self._simavr.stdin)
        for line in self._simavr.stdout:
            match line.split():
                case ["pins", ms, pins]:
                    self.pins.append((float(ms) / 1000, int(pins)))
                case ["ok", ms]:
                    return float(ms) / 1000
        raise AssertionError("simavr has stopped")

    def now(self):
        return self.send_command("run 0")

    def advance_time(self, seconds):
        self.send_command(f"run {1000 * seconds}")

    def is_pin_high(self, pin):
        self.now()
        return bool(self.pins[-1][1] & pin)

    @property
    def actual_lamp_state(self):
        return tuple(
            self.is_pin_high(pin) and self.is_pin_high(self.MASTER)
            for pin in (self.LAMP_1, self.LAMP_2)
        )

    @property
    def alarm(self):
        start_index = len(self.pins) - 1
        self.advance_time(1.1)
        return any(pins & self.BUZZER for _, pins in self.pins[start_index + 1 :])

    def set_switch(self, pin, *, closed, duration_s):
        self._closed = self._closed | pin if closed else self._closed & ~pin
        self.send_command(f"closed {self._closed}")
        self.advance_time(duration_s)

    def press_button(self):
        self.set_switch(self.START, closed=True, duration_s=0.08)
        self.set_switch(self.START, closed=False, duration_s=0.08)

    def set_interlock(self, is_open):
        self.set_switch(self.STOP, closed=not is_open, duration_s=0.002)

    def reset_board(self):
        self.send_command("reset")
        self.advance_time(0.01)


class RelayBoard(BoardFixture):
    """Framing and checksums are pymodbus's; the relays' timers are our model of the board."""

    driver = WaveshareLamps

    def __init__(self, *, timed=True):
        self.cable, self.clock = Cable(), VirtualClock()
        self.writes = []
        self.reset_board()
        self._original_pdu_table = dict(DefinePDU.pdu_table)
        if timed:
            for pdu in self._create_waveshare_pdus():
                DefinePDU.add(pdu)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._run_coroutine(self._start_server())

    def close(self):
        self._run_coroutine(self._server.shutdown())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self.cable.disconnect()
        DefinePDU.pdu_table.update(self._original_pdu_table)

    def disconnect_cable(self):
        self._run_coroutine(self._server.shutdown())
        self.cable.disconnect()

    def reset_board(self):
        self.opens_s = [0.0] * 8

    @property
    def actual_lamp_state(self):
        return tuple(self._get_relay_states()[:2])

    def _get_relay_states(self):
        return [self.clock.now() < opens_s for opens_s in self.opens_s]

    def _write_coil(self, address, value):
        self.writes.append((address, value))
        if (address, value) == (0xFF, 0):
            self.reset_board()
        elif address >> 8 == 2:
            self.opens_s[address & 0xFF] = self.clock.now() + value / 10
        else:
            self.opens_s[address & 7] = float("inf") if value else 0.0

    def _run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start_server(self):
        device = SimDevice(1, [SimData(0, count=1024, datatype=DataType.REGISTERS)])
        server = ModbusSerialServer(device, port=self.cable.far_port, baudrate=9600)
        await server.serve_forever(background=True)
        return server

    def _create_waveshare_pdus(self):
        board = self

        class ReadRelays(PDUreadCoils):
            async def build_response(self, v_get, v_set):
                self.is_request, self.bits = (
                    False,
                    board._get_relay_states()[self.address :][: self.count],
                )
                return self

        class WriteRelay(PDUwriteSingleCoil):
            def from_bytes(self, data):
                self.address, self.value = struct.unpack(">HH", data[2:6])

            def to_bytes(self):
                return self.preamble() + struct.pack(">HH", self.address, self.value)

            async def build_response(self, v_get, v_set):
                board._write_coil(self.address, self.value)
                self.is_request = False
                return self

        return ReadRelays, WriteRelay
