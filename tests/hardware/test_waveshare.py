from contextlib import closing

import pytest

from support.boards import RelayBoard
from thermart_hardware.errors import DeviceError
from thermart_hardware.lamps import BOTH_OFF, BOTH_ON, CutoffReason, LampStatus

use_relay_board = pytest.mark.parametrize("board", ["waveshare"], indirect=True)


@use_relay_board
def test_frames_are_those_of_the_manual(board, lamps):
    lamps.turn_on((True, False), until_s=0.8)
    assert {frame.hex(" ") for frame in board.cable.sent} == {
        "01 05 00 ff 00 00 fd fa",
        "01 01 00 00 00 08 3d cc",
        "01 05 02 00 00 07 8d b0",
    }


@use_relay_board
def test_only_timed_flashes_close_a_relay(board, lamps):
    for seconds in (0.01, 0.2, 3, 6528, 1e9):
        lamps.turn_on(BOTH_ON, until_s=seconds)
        lamps.renew_lease(until_s=seconds)
        lamps.turn_off()
    relay_writes = set(board.writes) - {(0x00FF, 0)}
    assert {address for address, _ in relay_writes} == {0x0200, 0x0201}
    assert all(1 <= ticks <= 30 for _, ticks in relay_writes)


@use_relay_board
def test_a_renewal_delayed_past_the_lease_turns_the_lamps_off(board, lamps):
    def delay_flash(data):
        if data.startswith(b"\x01\x05\x02"):
            board.cable.byte_filter = bytes
            board.advance_time(2)
        return data

    lamps.turn_on(BOTH_ON, until_s=1)
    board.cable.byte_filter = delay_flash
    assert lamps.renew_lease(until_s=3) == LampStatus(
        lamps_on=BOTH_OFF, cutoff_reason=CutoffReason.LEASE_EXPIRED
    )
    assert board.actual_lamp_state == BOTH_OFF


def test_a_board_without_timed_relays_is_refused():
    with (
        closing(RelayBoard(timed=False)) as board,
        pytest.raises(DeviceError, match=r"exception 3.*timed relays"),
        board.create_driver() as lamps,
    ):
        lamps.turn_on(BOTH_ON, until_s=2)
