"""`thermart watch`, and the subscriber in the manual."""

import json
import re
import signal
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from support.command import THERMART_COMMAND, run_expecting_error, run_thermart
from support.polling import wait_until
from support.wire import IDLE_STATE, BackgroundProcess, ScriptedPublisher
from thermart.domain.inspection import Setup
from thermart.domain.listing import Listing
from thermart.domain.state import RunStatus
from thermart.wire import protocol

PROTOCOL_DOC = (Path(__file__).parents[2] / "docs/protocol.md").read_text("utf-8")
CONTROL_CHARACTER_NAME = "Św. Łucja [red]\x1b]0;title\x07\x9b2J\u202e\nFault: none"


def make_heating_state(object_name):
    setup = Setup(object=object_name)
    run = RunStatus(id="run", folder="", setup=setup, plan="gentle", phase_left_s=80)
    return replace(IDLE_STATE, state="heating", lamps=(True, True), rise_k=1.23, run=run)


def test_the_plain_subscriber_in_the_manual_gets_the_result(publisher, tmp_path):
    (code,) = (
        block for block in re.findall(r"```python\n(.*?)```", PROTOCOL_DOC, re.S) if "zmq" in block
    )
    with BackgroundProcess([sys.executable, "-c", code, publisher.address], tmp_path) as subscriber:
        wait_until(lambda: "idle" in subscriber.stdout)
        publisher.publish_constant_frame(0)
        publisher.store_and_publish_result("run")
        assert subscriber.process.wait(60) == 0
    assert subscriber.stdout.endswith("1 found in (6, 8)\n")


def test_the_manual_names_every_field():
    structs = (
        protocol.StateHeader,
        protocol.FrameHeader,
        protocol.ComponentsHeader,
        protocol.DefectsHeader,
        protocol.ResultHeader,
        RunStatus,
        protocol.Envelope,
        protocol.Reply,
        Listing,
        protocol.SnapshotRequest,
    )
    names = {field.encode_name for struct in structs for field in msgspec.structs.fields(struct)}
    assert {name for name in {*names, *protocol.KINDS} if f"`{name}`" not in PROTOCOL_DOC} == set()


def test_watch_reports_a_run_and_an_outage_and_escapes_names(tmp_path, short_intervals):
    with ScriptedPublisher(tmp_path / "station") as publisher:
        address = publisher.address
    with BackgroundProcess([*THERMART_COMMAND, "watch", address], tmp_path) as watch:
        wait_until(lambda: "does not answer; waiting" in watch.stderr)
        publisher = ScriptedPublisher(
            tmp_path / "station", address, state=make_heating_state(CONTROL_CHARACTER_NAME)
        )
        with publisher:
            publisher.store_and_publish_result("run")
            wait_until(lambda: "Down to 5 mm" in watch.stdout)
        watch.process.send_signal(signal.SIGINT)
        assert watch.process.wait(60) == 0
    assert "heating   lamps on, rise 1.2 K, 0 frames, at most 80 s left" in watch.stdout
    assert "Result of run (simulated): 1 finding\n  1: row 2, column 3, 4 px" in watch.stdout
    assert "Św. Łucja [red]" in watch.stdout and "\nFault" not in watch.stdout
    assert watch.stdout.replace("\n", "").isprintable()


def test_watch_saves_a_result_published_just_before_shutdown(tmp_path):
    options = ["--json", "--save", tmp_path / "saved", "--recordings"]
    with ScriptedPublisher(tmp_path / "station") as publisher:
        address = publisher.address
    with BackgroundProcess([*THERMART_COMMAND, "watch", address, *options], tmp_path) as watch:
        with ScriptedPublisher(
            tmp_path / "station", address, state=make_heating_state(CONTROL_CHARACTER_NAME)
        ) as publisher:
            publisher.store_and_publish_result("past")
            wait_until(lambda: "past" in watch.stderr)
            publisher.publish_constant_frame(0)
            directory = publisher.store_and_publish_result("run", recording_bytes=5_000_000)
        wait_until(lambda: "saved/run" in watch.stderr)
    for name in ("recording.sqlite", "maps.npz", "result.json"):
        assert (tmp_path / "saved/run" / name).read_bytes() == (directory / name).read_bytes()
    assert watch.stdout.isascii()
    last_by_kind = {line["kind"]: line for line in map(json.loads, watch.stdout.splitlines())}
    assert last_by_kind["state"]["header"]["run"]["setup"]["object"] == CONTROL_CHARACTER_NAME
    assert last_by_kind["frame"]["arrays"] == {"frame": {"dtype": "float32", "shape": [6, 8]}}
    assert last_by_kind["result"]["header"]["inspection"] == "run"


def test_on_the_station_its_config_gives_the_address_and_the_keys(tmp_path, short_intervals):
    assert run_thermart("keys", "create", "station", "--dir", tmp_path / "keys").returncode == 0
    with ScriptedPublisher(tmp_path / "station", keys=tmp_path / "keys") as publisher:
        wildcard_address = str(publisher.address).replace("127.0.0.1", "*")
        config_path = tmp_path / "station.toml"
        config_path.write_text(f'[network]\npublish = "{wildcard_address}"\nkeys = "keys"\n')
        assert run_thermart("watch", "--config", config_path, "--stop").returncode == 0
        assert len(publisher.stop_times_s) == 1


def test_invalid_arguments_give_a_one_line_error(tmp_path):
    assert "--config" in run_expecting_error("watch")
    assert "tcp://HOST" in run_expecting_error("watch", "http://localhost:5556")
    assert "both" in run_expecting_error("watch", "localhost", "--key", tmp_path / "ana.key")
    (tmp_path / "station.toml").write_text('[network]\npublish = "tcp://127.0.0.1:0"\n')
    assert "port 0" in run_expecting_error("watch", "--config", tmp_path / "station.toml")
