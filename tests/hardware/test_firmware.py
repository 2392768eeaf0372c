"""The compiled firmware's pins, switch inputs and watchdog."""

from itertools import pairwise

import pytest

from support.boards import SimulatedUno
from thermart_hardware.lamps import BOTH_OFF, BOTH_ON, CutoffReason

pytestmark = pytest.mark.parametrize("board", ["firmware"], indirect=True)

POWER_PINS = SimulatedUno.LAMP_1 | SimulatedUno.LAMP_2 | SimulatedUno.MASTER


def test_only_the_led_output_changes_at_boot(board):
    board.advance_time(3)
    assert {pins for _, pins in board.pins} == {0, SimulatedUno.LED}


def test_the_master_opens_with_the_lamps_and_renewals_cause_no_flicker(board, lamps):
    lamps.turn_on((True, False), until_s=board.now() + 2)
    for _ in range(3):
        board.advance_time(1)
        lamps.renew_lease(until_s=board.now() + 2)
    board.advance_time(2)
    changes = [b & POWER_PINS for (_, a), (_, b) in pairwise(board.pins) if (a ^ b) & POWER_PINS]
    assert changes == [
        SimulatedUno.LAMP_1,
        SimulatedUno.LAMP_1 | SimulatedUno.MASTER,
        SimulatedUno.MASTER,
        0,
    ]


def test_the_watchdog_restarts_a_hung_program_with_the_lamps_off(board, lamps):
    lamps.turn_on(BOTH_ON, until_s=board.now() + 3)
    board.send_command("hang")
    board.advance_time(0.1)
    assert board.actual_lamp_state == BOTH_ON
    board.advance_time(0.2)
    assert not board.is_pin_high(POWER_PINS)
    assert lamps.renew_lease(until_s=board.now() + 3).cutoff_reason == CutoffReason.RESET
    assert board.actual_lamp_state == BOTH_OFF


def test_a_button_held_at_boot_starts_nothing(board, lamps):
    board.set_switch(SimulatedUno.START, closed=True, duration_s=0)
    board.reset_board()
    board.advance_time(1)
    assert not lamps.poll_status().button_pressed
    board.set_switch(SimulatedUno.START, closed=False, duration_s=0.1)
    assert not lamps.poll_status().button_pressed
    board.press_button()
    assert lamps.poll_status().button_pressed


def test_a_spike_is_no_press_and_a_bouncing_press_is_one(board, lamps):
    def bounce_button():
        for closed in (True, False) * 3:
            board.set_switch(SimulatedUno.START, closed=closed, duration_s=0.004)

    board.advance_time(0.1)
    bounce_button()
    assert not lamps.poll_status().button_pressed
    board.set_switch(SimulatedUno.START, closed=True, duration_s=0.1)
    assert lamps.poll_status().button_pressed
    bounce_button()
    board.set_switch(SimulatedUno.START, closed=True, duration_s=0.1)
    assert not lamps.poll_status().button_pressed
