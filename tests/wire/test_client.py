"""`Client` against a real publisher, including ZeroMQ's known failure modes."""

import gc
import threading
import time

import numpy as np
import pytest

from support.polling import wait_until
from support.tcp_proxy import TcpProxy
from support.wire import (
    ScriptedPublisher,
    read_first_message,
    read_until,
    store_inspection,
    wait_for_subscription,
)
from thermart import Client, ThermartError
from thermart.domain.summary import DetectionLimits
from thermart.wire import message_buffer, protocol, subscriber


def match_frame(index):
    return lambda message: message.kind == "frame" and message.header["index"] == index


def test_every_kind_arrives_intact_and_in_sequence(publisher):
    maps = np.random.default_rng(0).random((8, 6, 8), np.float32)
    with Client(publisher.address) as client:
        last_seq = wait_for_subscription(client)[-1].seq
        publisher.publish_constant_frame(7)
        publisher.publish_components(
            maps, inspection="run", method="gpct", frame_count=8, generated=True
        )
        sent_arrays = {
            "visible": maps[0] > 0.5,
            "turned": maps[1].T,
            "big": np.arange(3, dtype=">u2"),
        }
        publisher.publish_defects(
            sent_arrays,
            inspection="run",
            frame_count=np.int64(8),
            findings=[],
            quality=[],
            verdict="Św. Łucja",
            reach=DetectionLimits(text="Unknown"),
        )
        directory = publisher.store_and_publish_result("run")
        messages = read_until(client, lambda message: message.kind == "result")

    assert [message.seq for message in messages] == list(
        range(last_seq + 1, last_seq + 1 + len(messages))
    )
    frame, components, defects, result = (m for m in messages if m.kind != "state")
    np.testing.assert_array_equal(frame.arrays["frame"], np.full((6, 8), 7))
    np.testing.assert_array_equal(components.arrays["maps"], maps)
    assert frame.header == {
        "inspection": "run",
        "index": 7,
        "time_s": 7,
        "unit": "kelvin",
        "lamp": False,
        "obscured": False,
    }
    assert components.header == {
        "inspection": "run",
        "method": "gpct",
        "frames": 8,
        "generated": True,
    }
    reach = {
        "smallest_px": None,
        "smallest_mm": None,
        "deepest_mm": None,
        "gap_mm": None,
        "limits": None,
        "text": "Unknown",
    }
    assert defects.header == {
        "inspection": "run",
        "frames": 8,
        "findings": [],
        "quality": [],
        "verdict": "Św. Łucja",
        "reach": reach,
    }
    np.testing.assert_equal(defects.arrays, sent_arrays)
    assert result.header["summary"]["findings"][0]["area_px"] == 4
    with np.load(directory / "maps.npz") as stored:
        np.testing.assert_equal(result.arrays, dict(stored))


def test_an_idle_state_is_repeated_with_its_age(tmp_path):
    with ScriptedPublisher(tmp_path) as publisher, Client(publisher.address) as client:
        states = read_until(client, lambda message: message.header["age_s"] > 1)
    assert {state.header["state"] for state in states} == {"idle"}
    assert np.diff([state.sent_s for state in states]).min() < 1


def test_a_late_subscriber_gets_the_newest_of_every_topic(publisher):
    """CONFLATE would have kept one message across all topics."""
    publisher.store_and_publish_result("earlier")
    for index in range(1, 4):
        for method in ("pct", "cpct"):
            publisher.publish_components(
                np.zeros((2, 2, 2)), inspection="run", method=method, frame_count=index
            )
        publisher.publish_constant_frame(index)
    with Client(publisher.address) as client:
        messages = [message for message in wait_for_subscription(client) if message.kind != "state"]
    assert [(m.kind, m.header.get("method"), m.header.get("frames")) for m in messages] == [
        ("result", None, None),
        ("components", "pct", 3),
        ("components", "cpct", 3),
        ("frame", None, None),
    ]
    assert messages[-1].header["index"] == 3


def test_unrequested_kinds_are_not_transmitted(publisher):
    publisher.publish_constant_frame(0, (500, 500))
    with TcpProxy(publisher.address) as proxy, Client(proxy.address, kinds=["result"]) as client:
        wait_until(lambda: client.connected)
        publisher.publish_constant_frame(1, (500, 500))
        publisher.store_and_publish_result("run")
        assert client.receive(60).kind == "result"
        assert proxy.forwarded_bytes < 100_000


def test_a_slow_reader_skips_frames_but_misses_no_result(publisher, monkeypatch):
    """A viewer's queue would otherwise grow without bound."""
    monkeypatch.setattr(message_buffer, "RETENTION_S", 0)
    with Client(publisher.address) as client:
        wait_for_subscription(client)
        for index in range(40):
            publisher.publish_constant_frame(index)
            if index in (10, 20):
                publisher.store_and_publish_result(f"run-{index}")
        wait_until(lambda: any(map(match_frame(39), list(client._queue._messages))))
        messages = read_until(client, match_frame(39))
    assert [m.header["inspection"] for m in messages if m.kind == "result"] == ["run-10", "run-20"]
    assert sum(message.kind == "frame" for message in messages) == 1


def test_messages_that_the_subscription_drops_are_fetched(publisher, monkeypatch):
    monkeypatch.setattr(message_buffer, "RETENTION_S", 60)
    with Client(publisher.address) as client:
        wait_for_subscription(client)
        for index in range(2000):
            publisher.publish_constant_frame(index)
        messages = read_until(client, match_frame(1999))
    assert [m.header["index"] for m in messages if m.kind == "frame"] == list(range(2000))


def test_a_slow_link_has_bounded_lag_and_gets_a_result_sent_just_before_shutdown(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(subscriber, "MAX_LAG_S", 0.3)
    with ScriptedPublisher(tmp_path / "station") as publisher:
        proxy = TcpProxy(publisher.address, bytes_per_s=3e6).__enter__()
        client = Client(proxy.address)
        wait_for_subscription(client)
        for index in range(150):  # 46 MB, which the link would take 15 s to transfer
            publisher.publish_constant_frame(index, (240, 320))
            time.sleep(0.01)
        publisher.store_and_publish_result("run", shape=(240, 320))
    try:
        messages = read_until(client, lambda message: message.kind == "result")
    finally:
        client.close()
        proxy.__exit__()
    indices = [message.header["index"] for message in messages if message.kind == "frame"]
    assert indices == sorted(set(indices)) and indices[-1] == 149
    assert proxy.forwarded_bytes < 23e6


def test_a_client_waits_for_a_station_and_survives_its_restart(tmp_path, short_intervals):
    with ScriptedPublisher(tmp_path) as publisher:
        address = publisher.address
    with Client(address) as client:
        assert "does not answer" in wait_until(lambda: client.problem)
        with ScriptedPublisher(tmp_path, address) as publisher:
            publisher.store_and_publish_result("a")
            first_result = read_first_message(client, "result")
        wait_until(lambda: not client.connected)
        with ScriptedPublisher(tmp_path, address):
            messages = read_until(
                client, lambda m: m.stream != first_result.stream and not m.snapshot
            )
            assert client.connected and client.problem is None
        assert "result" not in {message.kind for message in messages}
        store_inspection(tmp_path, "b")
        with ScriptedPublisher(tmp_path, address):
            assert read_first_message(client, "result").header["inspection"] == "b"


def test_a_client_detects_a_power_cut_and_recovers(publisher, monkeypatch):
    """The stalled connections never close, so ZeroMQ alone would stay silent for ever."""
    monkeypatch.setattr(subscriber, "SILENCE_TIMEOUT_S", 0.8)
    with TcpProxy(publisher.address) as proxy, Client(proxy.address) as client:
        wait_for_subscription(client)
        proxy.stall_connections()
        publisher.store_and_publish_result("run")
        wait_until(lambda: not client.connected)
        assert read_first_message(client, "result").header["inspection"] == "run"


def test_a_newer_protocol_is_refused(publisher, monkeypatch):
    monkeypatch.setattr(message_buffer, "Envelope", lambda **f: protocol.Envelope(version=2, **f))
    publisher.publish_constant_frame(0)
    with (
        Client(publisher.address) as client,
        pytest.raises(ThermartError, match="version 2, from a newer Thermart"),
    ):
        read_first_message(client, "frame")


def test_closing_or_dropping_a_client_ends_its_thread(publisher):
    thread_count = threading.active_count()
    with Client(publisher.address) as client:
        next(client)
    assert list(client) == []
    for _ in Client(publisher.address):
        break
    gc.collect()
    assert threading.active_count() == thread_count


def test_a_stop_that_failed_does_not_arrive_later(tmp_path):
    with ScriptedPublisher(tmp_path) as publisher:
        address = publisher.address
    with Client(address) as client:
        with pytest.raises(ThermartError, match="does not answer"):
            client.stop()
        with ScriptedPublisher(tmp_path, address) as publisher:
            wait_for_subscription(client)
            assert publisher.stop_times_s == []
            client.stop()
            assert len(publisher.stop_times_s) == 1
