from contextlib import closing

import pytest

from support.boards import RelayBoard, SimulatedUno, VirtualBoard, build_firmware


@pytest.fixture(scope="session")
def firmware(tmp_path_factory):
    return build_firmware(tmp_path_factory.mktemp("firmware"))


@pytest.fixture
def board(request):
    """The board that the test is parametrised with."""
    factories = {
        "virtual": VirtualBoard,
        "firmware": lambda: SimulatedUno(request.getfixturevalue("firmware")),
        "waveshare": RelayBoard,
    }
    with closing(factories[request.param]()) as board:
        yield board


@pytest.fixture
def lamps(board):
    with board.create_driver() as lamps:
        yield lamps


@pytest.fixture
def rig(request, tmp_path, monkeypatch):
    """The camera rig that the test is parametrised with."""
    with request.param(tmp_path, monkeypatch) as rig:
        yield rig
