"""The station and its page, each run by its command line."""

import re
from contextlib import contextmanager

from support.command import THERMART_COMMAND
from support.polling import wait_until
from support.wire import BackgroundProcess


def format_virtual_config(speed, shape=(96, 128)):
    return f"[virtual]\nspeed = {speed}\nheight = {shape[0]}\nwidth = {shape[1]}\n"


def wait_for_address(program, scheme):
    def find_address():
        assert program.process.poll() is None, program.stderr
        return re.search(rf"{scheme}://\S+", program.stdout)

    return wait_until(find_address, "an address")[0]


@contextmanager
def run_station(directory, config, *, address="tcp://127.0.0.1:0", command=THERMART_COMMAND):
    """Yield the station's process and its address."""
    common = f'[analysis]\nmethods = ["pct"]\n[network]\npublish = "{address}"\n'
    (directory / "station.toml").write_text(f"{config}\n{common}")
    with BackgroundProcess(
        [*command, "station", "--config", directory / "station.toml"], directory
    ) as daemon:
        yield daemon, wait_for_address(daemon, "tcp")


@contextmanager
def serve_page(directory, *arguments):
    """Yield the address of the page that `thermart *arguments` serves."""
    with BackgroundProcess(
        [*THERMART_COMMAND, *arguments, "--web", "--no-browser"], directory
    ) as program:
        yield wait_for_address(program, "http")
    assert "Traceback" not in program.stderr
