import pytest
import zmq

from support.wire import ScriptedPublisher


@pytest.fixture
def short_intervals(monkeypatch):
    """Publishers repeat their state often, and close without waiting for subscribers."""
    monkeypatch.setattr("thermart.wire.publisher._STATE_REPEAT_INTERVAL_S", 0.05)
    monkeypatch.setattr("thermart.wire.publisher._RESULT_LINGER_S", 0)


@pytest.fixture
def publisher(tmp_path, short_intervals):
    with ScriptedPublisher(tmp_path / "station") as publisher:
        yield publisher


@pytest.fixture
def connect_socket():
    """A function that connects plain pyzmq sockets, which are closed after the test."""
    context, sockets = zmq.Context(), []

    def connect(kind, address, **options):
        sockets.append(socket := context.socket(kind))
        for name, value in {"rcvtimeo": 60_000, **options}.items():
            setattr(socket, name, value)
        socket.connect(str(address))
        return socket

    yield connect
    context.destroy(linger=0)
