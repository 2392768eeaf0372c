"""State messages from older and newer stations."""

import json
from pathlib import Path

import pytest

from support.command import THERMART_COMMAND
from support.polling import wait_until
from support.wire import BackgroundProcess, ScriptedPublisher, read_first_message
from thermart import Client, Region, ThermartError
from thermart.web.station_monitor import StationMonitor
from thermart.wire import message_buffer, protocol

RELEASED_HEADER = json.loads(Path(__file__).with_name("state-0.2.0.json").read_bytes())


def add_unknown_fields(value):
    """Return a copy of a JSON value with a new field in every object that encodes a struct."""
    if isinstance(value, list):
        return [add_unknown_fields(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {
        key: item if key == "plans" else add_unknown_fields(item) for key, item in value.items()
    }
    return fields | {"new_field": {"values": [1, None]}}


NEWER_HEADER = add_unknown_fields(
    RELEASED_HEADER
    | {
        "faults": [{"code": "camera", "text": "no frames"}],
        "next_setup": RELEASED_HEADER["run"]["setup"],
        "recovery": {"id": "earlier"},
    }
)


class NewerEnvelope(protocol.Envelope, frozen=True, kw_only=True):
    new_field: int = 1


@pytest.mark.parametrize("header", [RELEASED_HEADER, NEWER_HEADER], ids=["0.2.0", "newer"])
def test_every_reader_accepts_the_state(tmp_path, short_intervals, monkeypatch, header):
    monkeypatch.setattr("thermart.wire.publisher.to_json_value", lambda _: header)
    if header is NEWER_HEADER:
        monkeypatch.setattr(message_buffer, "Envelope", NewerEnvelope)
    with (
        ScriptedPublisher(tmp_path / "station") as publisher,
        BackgroundProcess([*THERMART_COMMAND, "watch", publisher.address], tmp_path) as watch,
        Client(publisher.address) as client,
        StationMonitor(Client(publisher.address), Client(publisher.address, kinds=[])) as monitor,
    ):
        assert read_first_message(client, "state").header == header

        state = wait_until(lambda: monitor.state, lambda: monitor.connection_error)
        assert state.run.setup.region == Region(top=4, left=4, height=40, width=56)
        assert state.limits.max_rise_k == 5

        wait_until(lambda: "s left" in watch.stdout or watch.process.poll() is not None)
        assert "(Panel), plan gentle\n10 s: lamps on\n" in watch.stdout
        assert "heating   lamps on, rise 0.1 K, 10 frames, at most 90 s left" in watch.stdout


def test_an_invalid_header_names_its_field(publisher):
    with Client(publisher.address) as client:
        message = read_first_message(client, "state")
    message.header["lamps"] = "on"
    with pytest.raises(ThermartError, match=r"invalid header in a state message.*\$\.lamps"):
        protocol.decode_header(message, protocol.StateHeader)
