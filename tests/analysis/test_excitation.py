"""`Excitation`, and the timeline that the analysis derives from any lamp schedule."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import thermart
from support.sequences import simulate_inspection
from thermart.analysis.dose import compute_lamp_time_s
from thermart.analysis.excitation import build_timeline
from thermart_hardware.excitation import Excitation

PULSES = Excitation(((2, 5), (8, 9.5), (12, 16)))


@settings(max_examples=40)
@given(st.lists(st.booleans(), max_size=12))
def test_lamp_states_round_trip_through_intervals(lamps_on):
    times_s = np.arange(len(lamps_on)) * 0.3
    assert Excitation.from_lamp_states(times_s, lamps_on).sample_states(times_s) == lamps_on


@pytest.mark.parametrize(
    ("excitation", "expected_kind", "expected_on_time_s"),
    [
        (Excitation(), "none", 0),
        (Excitation.from_step(1, 0.25), "flash", 0.25),
        (Excitation.from_step(10, 90), "step", 90),
        (PULSES, "pulses", 8.5),
        (PULSES.truncate_at(9), "pulses", 4),
        (PULSES.truncate_at(7).advance_start(1), "step", 4),
    ],
)
def test_kind_and_on_time_follow_the_intervals(excitation, expected_kind, expected_on_time_s):
    assert (excitation.kind, excitation.on_time_s) == (expected_kind, expected_on_time_s)


@pytest.mark.parametrize("intervals_s", [((2, 1),), ((0, 3), (2, 4)), ((0, math.nan),)])
def test_unordered_or_overlapping_intervals_are_refused(intervals_s):
    with pytest.raises(ValueError, match="intervals_s must be ordered"):
        Excitation(intervals_s)


@pytest.mark.parametrize("frame_rate_hz", [2, 32])
def test_the_timeline_keeps_every_pulse_at_any_frame_rate(frame_rate_hz):
    times_s = np.arange(30 * frame_rate_hz) / frame_rate_hz
    lamps_on = PULSES.sample_states(times_s)
    means = np.cumsum([0, *lamps_on[:-1]]) / frame_rate_hz
    timeline = build_timeline(times_s, means, lamps_on)
    assert timeline.excitation == PULSES
    assert times_s[[timeline.phases.heating, timeline.phases.cooling]].tolist() == [2, 16]
    assert compute_lamp_time_s(timeline) == 8.5


def test_an_excitation_from_the_means_is_marked_as_inferred():
    sequence = simulate_inspection()
    timeline = build_timeline(sequence.times_s, sequence.frames.mean(axis=(1, 2), dtype=float))
    assert sequence.excitation == Excitation.from_step(5, 30)
    assert timeline.excitation == replace(sequence.excitation, inferred=True)
    assert replace(sequence, lamps=None).excitation is None


def test_records_carry_each_frames_time_and_flags():
    sequence = thermart.Sequence(
        frames=np.arange(8, dtype=np.float32).reshape(2, 2, 2),
        unit="counts",
        times_s=np.array([0.0, 0.5]),
        lamps=np.array([False, True]),
        obscured=np.array([True, False]),
    )
    records = list(sequence.iter_records())
    assert [record[1:] for record in records] == [
        (0.0, (False, False), False, True),
        (0.5, (True, True), False, False),
    ]
    np.testing.assert_array_equal([record.pixels for record in records], sequence.frames)
    assert replace(sequence, lamps=None).get_record(1).lamps_on is None
