import shutil

import pytest
import zmq

from support.command import run_expecting_error, run_thermart
from support.wire import ScriptedPublisher, read_first_message, read_until, wait_for_subscription
from thermart import Client, ThermartError
from thermart.wire import auth, subscriber
from thermart.wire.address import Address
from thermart.wire.sockets import ServerSockets


@pytest.fixture
def key_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(subscriber, "_HANDSHAKE_RETRY_TIMEOUT_S", 0)
    directory = tmp_path / "keys"
    for name in ("station", "ana", "ben", "unauthorized"):
        auth.create_key_pair(directory, name)
    for name in ("ana", "ben"):
        auth.authorize_key(directory, directory / f"{name}.pub", name)
    return directory


@pytest.fixture
def curve_publisher(tmp_path, key_directory, short_intervals):
    with ScriptedPublisher(tmp_path / "station", keys=key_directory) as publisher:
        publisher.store_and_publish_result("run")
        yield publisher


def create_client(publisher, key_directory, name, server="station"):
    return Client(
        publisher.address,
        key=key_directory / f"{name}.key",
        server_key=key_directory / f"{server}.pub",
    )


def get_curve_options(key_directory, name):
    key_pair, server_public_key = auth.load_credentials(
        key_directory / f"{name}.key", key_directory / "station.pub"
    )
    return {
        "curve_publickey": key_pair.public,
        "curve_secretkey": key_pair.secret,
        "curve_serverkey": server_public_key,
    }


@pytest.mark.parametrize("name", ["ana", "station"])
def test_an_authorized_key_can_read_and_stop(curve_publisher, key_directory, name):
    with create_client(curve_publisher, key_directory, name) as client:
        wait_for_subscription(client)
        assert [listing.id for listing in client.inspections()] == ["run"]
        client.stop()
    assert len(curve_publisher.stop_times_s) == 1


@pytest.mark.parametrize(
    ("key_names", "expected_error"),
    [
        (("unauthorized",), "does not admit"),
        (("ana", "ben"), "is --server-key"),
        (None, "need --key"),
    ],
)
def test_other_keys_are_rejected_with_the_cause(
    curve_publisher, key_directory, key_names, expected_error
):
    with (
        create_client(curve_publisher, key_directory, *key_names)
        if key_names
        else Client(curve_publisher.address) as client
    ):
        for send_request in (client.stop, client.inspections):
            with pytest.raises(ThermartError):
                send_request()
        with pytest.raises(ThermartError, match=expected_error):
            client.receive(60)
    assert curve_publisher.stop_times_s == []


def test_authorizing_a_key_needs_no_restart(curve_publisher, key_directory):
    auth.authorize_key(key_directory, key_directory / "unauthorized.pub", "Św. Łucja")
    with create_client(curve_publisher, key_directory, "unauthorized") as client:
        assert read_first_message(client, "result")


def test_revoking_disconnects_one_subscriber_and_the_others_lose_no_frame(
    curve_publisher, key_directory, connect_socket
):
    ben = connect_socket(
        zmq.SUB, curve_publisher.address, subscribe=b"", **get_curve_options(key_directory, "ben")
    )
    ben.recv_multipart()
    monitor = ben.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH)
    with create_client(curve_publisher, key_directory, "ana") as ana:
        wait_for_subscription(ana)
        auth.revoke_key(key_directory, "ben")
        for index in range(3000):
            curve_publisher.publish_constant_frame(index)
            if monitor.poll(20):
                break
        while ben.poll(0):
            ben.recv_multipart()
        curve_publisher.store_and_publish_result("secret")
        messages = read_until(ana, lambda message: message.kind == "result")
    assert [m.header["index"] for m in messages if m.kind == "frame"] == list(range(index + 1))
    assert not ben.poll(100)


def test_deleting_the_authorized_keys_rejects_every_client(curve_publisher, key_directory):
    with create_client(curve_publisher, key_directory, "ana") as ana:
        wait_for_subscription(ana)
        shutil.rmtree(key_directory / "admitted")
        with pytest.raises(ThermartError, match="does not admit"):
            read_until(ana, lambda message: False)


def test_no_peer_is_accepted_without_a_zap_handler(key_directory, connect_socket):
    sockets = ServerSockets.bind(Address("127.0.0.1", 0), auth.read_station_key_pair(key_directory))
    try:
        sockets.handshakes.unbind("inproc://zeromq.zap.01")
        ana = connect_socket(
            zmq.DEALER, sockets.address.request_address, **get_curve_options(key_directory, "ana")
        )
        ana.send(b"{}")
        assert not sockets.requests.poll(500)
    finally:
        sockets.close()


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "[::]", "eth0", "192.0.2.1", "127.0.0.1.example"])
def test_an_address_beyond_loopback_needs_keys(host):
    assert not Address.parse(f"tcp://{host}:5556").is_loopback


def test_a_key_directory_without_a_station_key_is_refused(tmp_path):
    with pytest.raises(ThermartError, match="keys create station"):
        ScriptedPublisher(tmp_path, keys=tmp_path / "typo").__enter__()


def test_a_key_is_revoked_under_every_name(key_directory):
    auth.authorize_key(key_directory, key_directory / "ana.pub", "laptop")
    assert auth.revoke_key(key_directory, str(key_directory / "ana.pub")) == ["ana", "laptop"]
    assert list(auth.read_authorized_keys(key_directory)) == ["ben"]


def test_a_public_key_is_read_with_a_bom_and_crlf(key_directory):
    mailed_path = key_directory / "mailed.pub"
    text = (key_directory / "ana.pub").read_text()
    mailed_path.write_text("\n" + text + "\n", "utf-8-sig", newline="\r\n")
    assert auth.read_public_key(mailed_path) == auth.read_public_key(key_directory / "ana.pub")


@pytest.mark.parametrize("key", [b"", b"short", b"\xff" * 40, b"#" * 40, b"~" * 40, b"0" * 45])
def test_a_corrupt_key_file_is_skipped(key_directory, key):
    (key_directory / "admitted/ana.pub").write_bytes(b'public-key = "%s"' % key)
    assert list(auth.read_authorized_keys(key_directory)) == ["ben"]


def test_invalid_key_operations_are_refused(key_directory):
    secret = (key_directory / "ana.key").read_bytes()
    (key_directory / "ben.key").chmod(0o644)
    for expected_error, invalid_call in {
        "exists already": lambda: auth.create_key_pair(key_directory, "ana"),
        "invalid key name": lambda: auth.create_key_pair(key_directory, "../x"),
        "is a private key": lambda: auth.authorize_key(
            key_directory, key_directory / "unauthorized.key", "unauthorized"
        ),
        "another key": lambda: auth.authorize_key(
            key_directory, key_directory / "unauthorized.pub", "ana"
        ),
        "is a public key": lambda: auth.read_key_pair(key_directory / "ana.pub"),
        "chmod 600": lambda: auth.read_key_pair(key_directory / "ben.key"),
        "both": lambda: auth.load_credentials(key_directory / "ana.key", None),
    }.items():
        with pytest.raises(ThermartError, match=expected_error):
            invalid_call()
    assert (key_directory / "ana.key").read_bytes() == secret


def test_the_commands_create_admit_list_and_revoke(tmp_path):
    def run_keys(*arguments):
        process = run_thermart("keys", *arguments, cwd=tmp_path, umask=0)
        assert process.returncode == 0, process.stderr
        return process.stdout

    run_keys("create", "station")
    creation_output = run_keys("create", "ana", "--dir", "laptop")
    assert (tmp_path / "laptop/ana.key").stat().st_mode & 0o777 == 0o600
    run_keys("admit", "laptop/ana.pub")
    fingerprint = auth.compute_fingerprint(auth.read_public_key(tmp_path / "laptop/ana.pub"))
    assert fingerprint in creation_output and f"{fingerprint}  ana" in run_keys("list")
    run_keys("revoke", "ana")
    assert "admitted: nobody" in run_expecting_error("keys", "revoke", "ana", cwd=tmp_path)
