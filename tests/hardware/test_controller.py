"""The behaviour of the firmware and of its model, apart from the lease contract."""

import time

import pytest
import serial

from thermart_hardware.errors import DeviceError
from thermart_hardware.lamps import BOTH_OFF, BOTH_ON, CutoffReason, LampStatus
from thermart_hardware.lamps.protocol import BAUD, StatusReport, decode_line, encode_line

pytestmark = pytest.mark.parametrize("board", ["virtual", "firmware"], indirect=True)


@pytest.fixture
def send_line(board):
    """A function that writes raw bytes to an armed board, and returns its report."""
    with serial.Serial(board.cable.port, BAUD, timeout=20) as port:

        def send_line(line):
            port.write(line)
            return StatusReport(*map(int, decode_line(port.readline())))

        send_line(encode_line(1, "OFF"))
        yield send_line


def run_heating(board, lamps, duration_s):
    end_s = board.clock.now() + duration_s
    status = lamps.turn_on(BOTH_ON, until_s=board.clock.now() + 3)
    while status.lamps_on == BOTH_ON and (remaining_s := end_s - board.clock.now()) > 0:
        board.advance_time(min(remaining_s, 2.5))
        status = lamps.renew_lease(until_s=board.clock.now() + 3)
    return status


def test_a_press_is_reported_once_and_turns_no_lamp_on(board, lamps):
    board.press_button()
    assert not lamps.turn_off().button_pressed
    assert [lamps.poll_status().button_pressed for _ in range(2)] == [True, False]
    assert board.actual_lamp_state == BOTH_OFF


def test_stale_presses_are_dropped(board):
    board.press_button()
    with board.create_driver() as lamps:
        assert not lamps.poll_status().button_pressed
        board.press_button()
        board.advance_time(3.1)
        assert not lamps.poll_status().button_pressed
        board.reset_board()
        assert not lamps.poll_status().button_pressed


def test_the_stop_switch_acts_without_the_host(board, lamps):
    run_heating(board, lamps, 0)
    board.set_interlock(True)
    assert board.actual_lamp_state == BOTH_OFF
    stopped = LampStatus(
        lamps_on=BOTH_OFF, cutoff_reason=CutoffReason.INTERLOCK, interlock_open=True
    )
    assert [lamps.turn_off(), run_heating(board, lamps, 0)] == [stopped] * 2
    board.set_interlock(False)
    assert run_heating(board, lamps, 0) == LampStatus(
        lamps_on=BOTH_OFF, cutoff_reason=CutoffReason.INTERLOCK
    )
    lamps.turn_off()
    assert run_heating(board, lamps, 0).lamps_on == BOTH_ON


def test_a_brief_stop_with_the_lamps_off_is_latched(board, lamps):
    board.set_interlock(True)
    board.set_interlock(False)
    assert run_heating(board, lamps, 0) == LampStatus(
        lamps_on=BOTH_OFF, cutoff_reason=CutoffReason.INTERLOCK
    )


def test_the_board_caps_lamp_time_across_pauses_until_it_has_rested(board, lamps):
    assert lamps.info.cap_s == 125
    assert run_heating(board, lamps, 100).lamps_on == BOTH_ON
    lamps.turn_off()
    board.advance_time(30)
    started_s = board.clock.now()
    assert run_heating(board, lamps, 100) == LampStatus(
        lamps_on=BOTH_OFF, cutoff_reason=CutoffReason.CAP
    )
    assert 24 < board.clock.now() - started_s < 28
    lamps.turn_off()
    assert run_heating(board, lamps, 0).cutoff_reason == CutoffReason.CAP
    lamps.turn_off()
    board.advance_time(60.1)
    assert run_heating(board, lamps, 5).lamps_on == board.actual_lamp_state == BOTH_ON


def test_the_alarm_sounds_until_it_is_silenced(board, lamps):
    assert not board.alarm
    lamps.set_alarm(True)
    lamps.turn_off()
    assert board.alarm
    lamps.set_alarm(False)
    assert not board.alarm


def test_a_request_delayed_on_the_wire_gains_no_time(board, send_line):
    request = encode_line(2, "ON", 3, send_line(encode_line(1, "GET")).clock_ms, 2000)
    board.advance_time(1.5)
    assert send_line(request).lamps == 3
    board.advance_time(0.5)
    assert board.actual_lamp_state == BOTH_OFF
    send_line(encode_line(3, "OFF"))
    assert send_line(request).lamps == 0


def test_the_board_itself_limits_a_lease(board, send_line):
    now_ms = send_line(encode_line(1, "GET")).clock_ms
    assert send_line(encode_line(2, "ON", 3, now_ms, 2**32 - 1)).lamps == 3
    board.advance_time(3)
    assert board.actual_lamp_state == BOTH_OFF
    send_line(encode_line(3, "OFF"))
    assert send_line(encode_line(4, "ON", 3, now_ms + 60_000, 3000)).lamps == 0


def test_malformed_lines_turn_no_lamp_on(board, send_line):
    valid_line = encode_line(7, "ON", 3, 0, 3000)
    flipped = [
        valid_line[:i] + bytes([valid_line[i] ^ 1]) + valid_line[i + 1 :]
        for i in range(len(valid_line) - 1)
    ]
    invalid_commands = [
        (7,),
        (7, "ON"),
        (7, "ON", 3, 0),
        (7, "ON", 7, 0, 3000),
        (7, "ON", 3, 0, -1),
        (7, "ON", 3, 0, 2**32 + 3000),
        (7, "ON", 3, 0, 3000, 1),
        (7, "on", 3, 0, 3000),
        ("x", "ON", 3, 0, 3000),
    ]
    for line in [
        *flipped,
        *(encode_line(*words) for words in invalid_commands),
        b"\xff" * 300 + valid_line,
    ]:
        report = send_line(line)
        assert (report.tag, report.lamps) == (0, 0), line
    assert send_line(valid_line).lamps == 3


def test_opening_retries_while_the_board_is_booting(board):
    ready_s = time.monotonic() + 0.4 * 4
    board.cable.byte_filter = lambda data: data if time.monotonic() > ready_s else b""
    with board.create_driver(reply_timeout_s=0.4) as lamps:
        assert lamps.poll_status() == LampStatus(lamps_on=BOTH_OFF)


def test_another_protocol_version_is_refused(board):
    board.cable.byte_filter = lambda data: encode_line(1, 2, 0) if b"OFF" not in data else data
    with pytest.raises(DeviceError, match=r"protocol 2.*make flash"), board.create_driver():
        pass
