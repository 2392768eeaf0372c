"""`thermart station` in a child process, started as a user starts it."""

import os
import signal
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from support.command import THERMART_COMMAND
from support.polling import wait_until
from thermart.domain.inspection import Setup
from thermart.station.config.loader import load_station_paths
from thermart.station.control.client import ControlClient

SMALL_FAST_CONFIG = "[virtual]\nspeed = 200\nheight = 48\nwidth = 64\n"


def write_config(directory, tables):
    path = Path(directory, "station.toml")
    path.write_text(f'{tables}\n[network]\npublish = "tcp://127.0.0.1:0"\n')
    return path


class StationProcess:
    """Runs for its `with` block. Entering the block again restarts the station."""

    def __init__(self, directory, tables, *, command=THERMART_COMMAND):
        self.config = write_config(directory, tables)
        self.command = [*command, "station", "--config", str(self.config)]
        self.control = ControlClient(load_station_paths(self.config).control_socket)

    def __enter__(self):
        self.log = []
        self.process = subprocess.Popen(
            self.command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        arguments = (self.process, self.log)
        threading.Thread(target=self._collect_output, args=arguments, daemon=True).start()
        try:
            wait_until(
                lambda: self.process.poll() is not None or "Station ready" in self.get_output()
            )
            assert self.process.poll() is None, self.get_output()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc):
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()

    @staticmethod
    def _collect_output(process, log):
        with process.stdout:
            for line in process.stdout:
                log.append(line)

    def get_output(self):
        return "".join(self.log)

    def start_inspection(self, **setup):
        return self.control.start_inspection(Setup(**setup))

    def wait_for_state(self, condition):
        """Return the first polled state for which `condition` is true."""
        return wait_until(
            lambda: condition(state := self.control.get_status()) and state, self.get_output
        )

    def wait_until_finished(self):
        return self.wait_for_state(lambda state: state.run and state.run.analysed is not None)

    def signal_analysis(self, signal_number):
        """Send a signal to the analysis worker, which is the station's only child process."""
        for path in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                if int(path.read_text().rpartition(")")[2].split()[1]) == self.process.pid:
                    return os.kill(int(path.parent.name), signal_number)
        raise AssertionError(f"process {self.process.pid} has no analysis worker")
