"""The real station on one machine, and its subscribers on another."""

import json
import sys
from contextlib import ExitStack

import pytest

from support.command import THERMART_COMMAND, run_thermart
from support.namespaces import create_namespace_pair
from support.polling import wait_until
from support.wire import BackgroundProcess
from thermart.station.config.loader import load_station_paths
from thermart.station.control.client import ControlClient
from thermart.wire import auth, protocol

CONFIG = """
[virtual]
speed = 20
height = 48
width = 64
[plan]
name = "paper"
baseline_s = 3
heat_s = 15
cool_s = 40
[analysis]
methods = ["pct"]
[network]
publish = "tcp://0.0.0.0:5556"
"""

# With an authorized key, this sends the control socket's commands to both network ports.
START_REQUESTS_SCRIPT = """
import json, sys, zmq, zmq.auth
context = zmq.Context()
requester, subscriber = context.socket(zmq.REQ), context.socket(zmq.XSUB)
for socket, port in ((subscriber, 5556), (requester, 5557)):
    socket.curve_publickey, socket.curve_secretkey = zmq.auth.load_certificate(sys.argv[2])
    socket.curve_serverkey = zmq.auth.load_certificate(sys.argv[3])[0]
    socket.linger = 0
    socket.connect(f"tcp://{sys.argv[1]}:{port}")
for command in ("start", "inspect", "press", "prepare", "reset", "lamps", "on"):
    request = {"request": command, "command": command, "type": command, "setup": {}}
    subscriber.send_json(request)
    requester.send_json(request)
    assert requester.recv_json()["error"]
"""


class RemoteSetup:
    def __init__(self, directory, stack):
        self.directory, self._stack = directory, stack
        self.station_host, self.subscriber_host = stack.enter_context(create_namespace_pair())
        self.config_path, self.key_directory = directory / "station.toml", directory / "keys"
        self.config_path.write_text(CONFIG + 'keys = "keys"')
        for name in ("station", "ana", "ben", "unauthorized"):
            auth.create_key_pair(self.key_directory, name)
        for name in ("ana", "ben"):
            auth.authorize_key(self.key_directory, self.key_directory / f"{name}.pub", name)
        self.control = ControlClient(load_station_paths(self.config_path).control_socket)

    def start_process(self, namespace, *command):
        return self._stack.enter_context(
            BackgroundProcess([*namespace.command_prefix, *command], self.directory)
        )

    def start_station(self):
        station = self.start_process(
            self.station_host, *THERMART_COMMAND, "station", "--config", self.config_path
        )
        wait_until(lambda: "ready" in station.stdout or station.process.poll() is not None)
        assert station.process.poll() is None, station.stderr
        return station

    def start_watch(self, name, *options):
        if name:
            options += (
                "--key",
                self.key_directory / f"{name}.key",
                "--server-key",
                self.key_directory / "station.pub",
            )
        return self.start_process(
            self.subscriber_host,
            *THERMART_COMMAND,
            "watch",
            self.station_host.host,
            "--json",
            *options,
        )

    def run_inspection(self):
        wait_until(lambda: not self.control.get_status().not_ready)
        process = run_thermart("inspect", "--wait", "--config", self.config_path)
        assert process.returncode == 0, process.stderr
        return self.control.get_status().run

    def assert_saved(self, watch, run, *names):
        wait_until(lambda: f"saved/{run.id}" in watch.stderr, "the saved result")
        for name in ("result.json", "maps.npz", "report.html", *names):
            original = self.directory / "inspections" / run.id / name
            assert (self.directory / "saved" / run.id / name).read_bytes() == original.read_bytes()


@pytest.fixture
def setup(tmp_path):
    with ExitStack() as stack:
        yield RemoteSetup(tmp_path, stack)


def get_messages(watch, kind):
    return [m for m in map(json.loads, watch.stdout.splitlines()) if m["kind"] == kind]


def test_only_authorized_keys_receive_messages_and_none_starts_the_lamps(setup):
    setup.start_station()
    ana = setup.start_watch("ana", "--save", setup.directory / "saved", "--recordings")
    ben, unauthorized, keyless = (
        setup.start_watch("ben"),
        setup.start_watch("unauthorized"),
        setup.start_watch(None),
    )
    wait_until(lambda: ana.stdout and ben.stdout)
    assert run_thermart("keys", "revoke", "ben", "--config", setup.config_path).returncode == 0
    wait_until(lambda: "closed the connection" in ben.stderr or "not admit" in ben.stderr)
    output_before = ben.stdout

    key_paths = (setup.key_directory / "ana.key", setup.key_directory / "station.pub")
    start_attempt = setup.start_process(
        setup.subscriber_host,
        sys.executable,
        "-c",
        START_REQUESTS_SCRIPT,
        setup.station_host.host,
        *key_paths,
    )
    assert start_attempt.process.wait(60) == 0
    assert setup.control.get_status().run is None
    assert not any(any(state["header"]["lamps"]) for state in get_messages(ana, "state"))

    run = setup.run_inspection()
    setup.assert_saved(ana, run, "recording.sqlite")
    wait_until(lambda: all(get_messages(ana, kind) for kind in protocol.KINDS))
    indices = [
        m["header"]["index"] for m in get_messages(ana, "frame") if m["header"]["inspection"]
    ]
    assert indices == list(range(run.frames))
    for rejected_watch in (ben, unauthorized, keyless):
        assert rejected_watch.process.wait(60) == 1
        assert "Traceback" not in rejected_watch.stderr
    assert (ben.stdout, unauthorized.stdout, keyless.stdout) == (output_before, "", "")


def test_a_subscriber_has_the_results_after_a_partition_and_after_a_power_cut(setup):
    station = setup.start_station()
    ana = setup.start_watch("ana", "--save", setup.directory / "saved")
    for power_cut in (False, True):
        wait_until(lambda: ana.stdout and not ana.stderr.endswith("waiting for it\n"))
        setup.station_host.set_link_down()
        run = setup.run_inspection()
        wait_until(lambda: ana.stderr.endswith("waiting for it\n"))
        if power_cut:
            station.process.kill()
            station.process.wait()
            setup.start_station()
        setup.station_host.set_link_up()
        setup.assert_saved(ana, run)
        wait_until(
            lambda run=run: (
                run.id in [m["header"]["inspection"] for m in get_messages(ana, "result")]
            )
        )


def test_a_subscriber_stops_the_heating(setup):
    slow_config = setup.config_path.read_text().replace("speed = 20", "speed = 2")
    setup.config_path.write_text(slow_config.replace("heat_s = 15", "heat_s = 90"))
    setup.start_station()
    wait_until(lambda: not setup.control.get_status().not_ready)
    setup.control.press_button()
    wait_until(lambda: any(setup.control.get_status().lamps))
    assert setup.start_watch("ana", "--stop").process.wait(60) == 0
    wait_until(lambda: not any(setup.control.get_status().lamps))
    assert any("subscriber" in event.text for event in setup.control.get_status().run.events)


def test_a_station_without_keys_refuses_to_listen_beyond_loopback(setup):
    setup.config_path.write_text(CONFIG)
    station = setup.start_process(
        setup.station_host, *THERMART_COMMAND, "station", "--config", setup.config_path
    )
    assert station.process.wait(60) == 1
    (line,) = station.stderr.splitlines()
    assert "needs keys" in line
