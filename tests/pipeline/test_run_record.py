"""What a result states about the run itself: its dose, and whether it ended early."""

from dataclasses import replace

import pytest

import thermart
from support.sequences import simulate_inspection, slice_sequence
from thermart.domain.inspection import Event, Inspection, RecordedPlan


def make_inspection(outcome, *events, **fields):
    return Inspection(
        id="run",
        started_utc="2027-01-07T10:00:00Z",
        plan=RecordedPlan(heat_s=90.0, cool_s=44.0),
        events=tuple(Event(time_s=time_s, kind=kind, text=f"<{kind}>") for time_s, kind in events),
        outcome=outcome,
        **fields,
    )


def make_heating_events(end_kind):
    return (5, "lamps_on"), (35, "lamps_off"), (35, end_kind)


def test_the_dose_states_the_peaks_that_the_guard_stored():
    inspection = make_inspection("complete", peak_rise_k=2.449, peak_celsius=23.5)
    dose = thermart.analyze(replace(simulate_inspection(), inspection=inspection), []).summary.dose
    assert (dose.peak_rise_k, dose.peak_celsius) == (2.449, 23.5)


@pytest.mark.parametrize("step_k", [-1, 1])
@pytest.mark.parametrize(
    ("index", "frozen_count"), [(4, 1), (7, 2), (9, 0), (20, 2), (34, 0), (37, 2)]
)
def test_an_offset_step_does_not_change_the_dose(index, frozen_count, step_k):
    sequence = simulate_inspection()
    frames = sequence.frames.copy()
    frames[index - frozen_count : index] = frames[index - frozen_count - 1]
    expected = thermart.analyze(replace(sequence, frames=frames.copy()), []).summary.dose
    frames[index:] += step_k
    dose = thermart.analyze(replace(sequence, frames=frames), []).summary.dose
    assert dose.peak_rise_k == pytest.approx(expected.peak_rise_k, abs=0.15)
    assert dose.peak_celsius == pytest.approx(expected.peak_celsius, abs=0.15)


@pytest.mark.parametrize(
    ("outcome", "events", "frame_count", "expected_text"),
    [
        ("interrupted", (), 4, "ends at 3 s"),
        ("interrupted", ((5, "lamps_on"),), 20, "14 s into the heating"),
        ("interrupted", make_heating_events("planned"), 56, "Of 44 s of cooling, 20 s"),
        ("stopped", make_heating_events("hand"), 80, "<hand>. The lamps were on for 30 s"),
        ("fault", make_heating_events("camera_lost"), 40, "Of 44 s of cooling, 4 s"),
        ("complete", make_heating_events("limit"), 80, "<limit>"),
    ],
)
def test_an_incomplete_run_states_what_is_missing(outcome, events, frame_count, expected_text):
    sequence = slice_sequence(simulate_inspection(), slice(frame_count))
    faint_frames = sequence.frames[0] + (sequence.frames - sequence.frames[0]) / 100
    inspection = make_inspection(outcome, *events)
    summary = thermart.analyze(
        replace(sequence, frames=faint_frames, inspection=inspection), []
    ).summary
    assert (summary.quality[0].code, summary.quality[0].severity) == ("cut-short", "warning")
    assert expected_text in summary.quality[0].text
    assert summary.verdict.endswith("The run was cut short.")
    assert not any("larger rise" in note.advice for note in summary.quality)


def test_a_complete_run_has_no_interruption_note():
    inspection = make_inspection("complete", *make_heating_events("planned"), (35, "border"))
    summary = thermart.analyze(replace(simulate_inspection(), inspection=inspection), []).summary
    assert "cut-short" not in {note.code for note in summary.quality}
