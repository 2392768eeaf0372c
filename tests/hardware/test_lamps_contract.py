"""The contract of every lamp board, checked against its actual outputs."""

import math

import pytest

from thermart_hardware.errors import DeviceError
from thermart_hardware.lamps import (
    BOTH_OFF,
    BOTH_ON,
    MAX_LEASE_S,
    CutoffReason,
    LampStatus,
    create_real_lamps,
)

pytestmark = pytest.mark.parametrize("board", ["virtual", "firmware", "waveshare"], indirect=True)


def turn_on(board, lamps, seconds=MAX_LEASE_S, requested=BOTH_ON):
    return lamps.turn_on(requested, until_s=board.clock.now() + seconds)


def renew_lease(board, lamps, seconds=MAX_LEASE_S):
    return lamps.renew_lease(until_s=board.clock.now() + seconds)


def flip_bit(data):
    return data[:1] + bytes([data[1] ^ 4]) + data[2:] if len(data) > 1 else data


def test_lamps_start_off(board, lamps):
    assert lamps.poll_status() == LampStatus(lamps_on=BOTH_OFF)
    assert board.actual_lamp_state == BOTH_OFF


@pytest.mark.parametrize("requested", [(True, False), (False, True), BOTH_ON])
def test_each_lamp_switches_independently(board, lamps, requested):
    assert turn_on(board, lamps, requested=requested) == LampStatus(lamps_on=requested)
    assert board.actual_lamp_state == requested
    assert lamps.turn_off() == LampStatus(lamps_on=BOTH_OFF)
    assert board.actual_lamp_state == BOTH_OFF


@pytest.mark.parametrize("requested_s", [1.0, 3.0, 3600.0, math.inf])
def test_lamps_turn_off_when_the_lease_expires(board, lamps, requested_s):
    deadline_s = board.clock.now() + min(requested_s, MAX_LEASE_S + 0.05)
    turn_on(board, lamps, requested_s)
    board.advance_time(deadline_s - 0.2 - board.clock.now())
    assert board.actual_lamp_state == BOTH_ON
    board.advance_time(0.2)
    assert board.actual_lamp_state == BOTH_OFF


@pytest.mark.parametrize("seconds", [0.0, -5.0, math.nan])
def test_a_deadline_that_is_not_in_the_future_leaves_the_lamps_off(board, lamps, seconds):
    assert turn_on(board, lamps, seconds) == LampStatus(
        lamps_on=BOTH_OFF, cutoff_reason=CutoffReason.LEASE_EXPIRED
    )
    assert board.actual_lamp_state == BOTH_OFF


def test_renewals_keep_the_lamps_on_and_can_shorten_the_lease(board, lamps):
    turn_on(board, lamps)
    for _ in range(4):
        board.advance_time(2)
        assert board.actual_lamp_state == BOTH_ON
        assert renew_lease(board, lamps) == LampStatus(lamps_on=BOTH_ON)
    renew_lease(board, lamps, 0.5)
    board.advance_time(0.5)
    assert board.actual_lamp_state == BOTH_OFF


def test_an_expired_lease_is_latched_until_turn_off(board, lamps):
    turn_on(board, lamps, 1)
    board.advance_time(1.1)
    expired = LampStatus(lamps_on=BOTH_OFF, cutoff_reason=CutoffReason.LEASE_EXPIRED)
    assert [renew_lease(board, lamps), turn_on(board, lamps), lamps.poll_status()] == [expired] * 3
    assert board.actual_lamp_state == BOTH_OFF
    assert lamps.turn_off() == expired
    assert turn_on(board, lamps).lamps_on == board.actual_lamp_state == BOTH_ON


def test_a_renewal_never_turns_the_lamps_on(board, lamps):
    turn_on(board, lamps)
    lamps.turn_off()
    assert renew_lease(board, lamps) == LampStatus(lamps_on=BOTH_OFF)
    assert board.actual_lamp_state == BOTH_OFF


def test_a_board_reset_is_reported_and_the_lamps_stay_off(board, lamps):
    turn_on(board, lamps)
    board.advance_time(0.5)
    board.reset_board()
    assert renew_lease(board, lamps) == LampStatus(
        lamps_on=BOTH_OFF, cutoff_reason=CutoffReason.RESET
    )
    assert turn_on(board, lamps).lamps_on == board.actual_lamp_state == BOTH_OFF


def test_closing_turns_the_lamps_off(board):
    with pytest.raises(KeyError), board.create_driver() as lamps:
        assert turn_on(board, lamps).lamps_on == BOTH_ON
        raise KeyError
    assert board.actual_lamp_state == BOTH_OFF


def test_opening_turns_off_lamps_left_on_by_a_crashed_host(board):
    with board.create_driver() as crashed_driver:
        turn_on(board, crashed_driver)
        crashed_driver._port.close()
        assert board.actual_lamp_state == BOTH_ON
        with board.create_driver():
            assert board.actual_lamp_state == BOTH_OFF


def test_a_disconnected_cable_raises_and_the_lamps_turn_off(board, lamps):
    turn_on(board, lamps)
    board.disconnect_cable()
    for call in (lambda: renew_lease(board, lamps), lamps.poll_status, lamps.turn_off):
        with pytest.raises(DeviceError, match="disconnected"):
            call()
    board.advance_time(MAX_LEASE_S)
    assert board.actual_lamp_state == BOTH_OFF


def test_one_corrupt_message_is_retried(board):
    with board.create_driver(reply_timeout_s=0.4) as lamps:
        turn_on(board, lamps)
        pending_filters = [flip_bit]
        board.cable.byte_filter = lambda data: (
            pending_filters.pop()(data) if pending_filters else data
        )
        assert renew_lease(board, lamps) == LampStatus(lamps_on=BOTH_ON)
        assert not pending_filters


@pytest.mark.parametrize(
    ("byte_filter", "cause"), [(flip_bit, "garbled|not answer"), (lambda _: b"", "does not answer")]
)
def test_a_faulty_link_raises_and_does_not_renew_the_lease(board, lamps, byte_filter, cause):
    deadline_s = board.clock.now() + 2
    turn_on(board, lamps, 2)
    board.cable.byte_filter, lamps._reply_timeout_s = byte_filter, 0.05
    with pytest.raises(DeviceError, match=cause):
        renew_lease(board, lamps)
    board.advance_time(deadline_s - board.clock.now())
    assert board.actual_lamp_state == BOTH_OFF


def test_a_second_host_is_refused_without_affecting_the_lease(board, lamps):
    turn_on(board, lamps)
    with pytest.raises(DeviceError, match="busy"), board.create_driver():
        pass
    assert renew_lease(board, lamps).lamps_on == board.actual_lamp_state == BOTH_ON


def test_a_missing_or_invalid_port_raises_device_error(board, lamps, tmp_path):
    driver = lamps.info.driver
    with pytest.raises(DeviceError, match="nowhere does not exist"):
        create_real_lamps(driver, str(tmp_path / "nowhere")).open()
    (tmp_path / "file").touch()
    with pytest.raises(DeviceError, match="not a serial port"):
        create_real_lamps(driver, str(tmp_path / "file")).open()
