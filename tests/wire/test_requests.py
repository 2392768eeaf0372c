import json
import threading

import pytest
import zmq

from support.wire import ScriptedPublisher, wait_for_subscription
from thermart import Client, ThermartError
from thermart.wire import file_service
from thermart.wire.address import Address


@pytest.fixture
def send_request(publisher, connect_socket):
    socket = connect_socket(zmq.REQ, Address.parse(publisher.address).request_address)

    def send_request(*parts, **request):
        socket.send_multipart(parts or [json.dumps(request).encode()])
        reply, *payload = socket.recv_multipart()
        return json.loads(reply), payload

    return send_request


def test_malformed_requests_get_an_error_and_do_nothing(publisher, send_request):
    for parts in (
        [b""],
        [b"\xff\xfe"],
        [b"[]"],
        [b"[" * 4000],
        [b'{"x":' + b"[" * 4000],
        [b'{"request": "start"}'],
        [b'{"request": "inspect"}'],
        [b'{"request": "stop", "version": 2}'],
        [b'{"request": "snapshot", "after": -1}'],
        [b'{"request": "files", "inspection": "\xff"}'],
        [b'{"request": "fetch", "inspection": "a", "name": "b", "offset": 1e99}'],
        [b"extra", b'{"request": "stop"}'],
    ):
        assert send_request(*parts)[0]["error"]
    assert publisher.stop_times_s == []
    assert send_request(request="stop") == ({"version": 1}, [])
    assert len(publisher.stop_times_s) == 1


def test_an_oversized_request_ends_only_its_own_connection(publisher, connect_socket, send_request):
    oversized_socket = connect_socket(zmq.DEALER, Address.parse(publisher.address).request_address)
    monitor = oversized_socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
    oversized_socket.send(b'{"request": "stop"}' + b" " * 100_000)
    assert monitor.poll(60_000)
    assert "error" not in send_request(request="snapshot")[0]
    assert publisher.stop_times_s == []


def test_only_an_inspections_own_files_are_served(publisher, send_request, tmp_path):
    directory = publisher.store_and_publish_result("run")
    (tmp_path / "outside.png").write_text("private")
    (directory / "diary.txt").write_text("private")
    (directory / "link.png").symlink_to(tmp_path / "outside.png")
    assert [
        file["name"] for file in send_request(request="files", inspection="run")[0]["files"]
    ] == [
        "SHA256SUMS",
        "maps.npz",
        "recording.sqlite",
        "report.html",
        "reports/report-1.html",
        "result.json",
    ]
    for name in ("../../outside.png", str(tmp_path / "outside.png"), "link.png", "diary.txt", "\0"):
        assert (
            "has no file" in send_request(request="fetch", inspection="run", name=name)[0]["error"]
        )
    assert send_request(request="fetch", inspection="../..", name="outside.png")[0]["error"]
    assert send_request(request="fetch", inspection="run", name="report.html", offset=1)[1] == [
        b"un"
    ]
    assert not send_request(request="fetch", inspection="run", name="report.html", offset=1 << 62)[
        0
    ].get("bytes")


def test_stop_and_messages_do_not_wait_for_a_stalled_disk(publisher, connect_socket, monkeypatch):
    stalled, release = threading.Event(), threading.Event()
    monkeypatch.setattr(
        file_service, "compute_cached_sha256", lambda path: (stalled.set(), release.wait(60), "")[2]
    )
    publisher.store_and_publish_result("run")
    request_socket = connect_socket(zmq.DEALER, Address.parse(publisher.address).request_address)
    request_socket.send_json({"request": "files", "inspection": "run"})
    assert stalled.wait(60)
    with Client(publisher.address) as client:
        wait_for_subscription(client)
        client.stop()
    assert len(publisher.stop_times_s) == 1 and not request_socket.poll(0)
    release.set()
    assert request_socket.recv_json()["files"]


def test_a_port_in_use_is_named_in_the_error(publisher, tmp_path):
    bound_address = Address.parse(publisher.address)
    for port in (bound_address.port, bound_address.port - 1):
        with pytest.raises(ThermartError, match=r"cannot listen on .* in use"):
            ScriptedPublisher(tmp_path, f"tcp://127.0.0.1:{port}").__enter__()


@pytest.mark.parametrize("text", ["tcp://127.0.0.1:5556", " TCP://LocalHost:5556/ ", "127.0.0.1"])
def test_address_variants_are_normalized(text):
    assert str(Address.parse(text)) == "tcp://127.0.0.1:5556"


@pytest.mark.parametrize(
    "text", ["", "http://a:1", "ipc:///x", "a:65535", "a:b", "tcp://a:1;b:2", "..", "tcp://-a"]
)
def test_invalid_addresses_are_refused(text):
    with pytest.raises(ThermartError, match="tcp://HOST"):
        Address.parse(text)
