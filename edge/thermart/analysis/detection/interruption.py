"""The note on a run that ended before its plan did."""

from collections.abc import Iterable

from msgspec.structs import replace

from thermart.analysis.detection.quality import CUT_SHORT_CODE, MORE_HEAT_CODES
from thermart.domain.inspection import Event, Inspection
from thermart.domain.summary import QualityNote

_OUTCOME_TEXTS = {
    "interrupted": "the station was shut down or failed before the end",
    "fault": "the station had a fault",
    "cancelled": "it was called off",
}
_DEFAULT_OUTCOME_TEXT = "it was stopped"
_REPEAT_ADVICE = "Before you change the plan, let the painting cool and repeat the run in full."
_LIMIT_ADVICE = (
    "The limits allowed no more heat. If the result is too faint, let the painting cool, and "
    "check for a spot that warms far more than the rest."
)
_COOLING_TOLERANCE_S = 3.0


def add_interruption_note(
    notes: Iterable[QualityNote], inspection: Inspection | None, *, last_frame_s: float
) -> tuple[QualityNote, ...]:
    """Prepend a `cut-short` note if the run ended early, and replace any advice to heat more.

    `last_frame_s` is the time of the last frame, on the scale of the inspection's events.
    """
    if inspection is None:
        return tuple(notes)
    heating_end = _find_heating_end(inspection.events)
    is_heating_short = heating_end is not None and heating_end.kind != "planned"
    if inspection.outcome == "complete" and not is_heating_short:
        return tuple(notes)
    if heating_end and is_heating_short:
        cause = heating_end.text
    else:
        cause = _OUTCOME_TEXTS.get(inspection.outcome, _DEFAULT_OUTCOME_TEXT)
    sentences = [
        f"The run was cut short: {cause.removesuffix('.')}.",
        *_describe_missing_phases(inspection, last_frame_s, is_heating_short=is_heating_short),
    ]
    # "complete" with a short heating means that a limit ended it, and would end a repeat too.
    advice = _LIMIT_ADVICE if inspection.outcome == "complete" else _REPEAT_ADVICE
    return (
        QualityNote(
            code=CUT_SHORT_CODE,
            severity="warning",
            text=" ".join(sentences),
            advice=advice,
        ),
        *(replace(note, advice=advice) if note.code in MORE_HEAT_CODES else note for note in notes),
    )


def _find_heating_end(events: tuple[Event, ...]) -> Event | None:
    """Return the event after the last `lamps_off`, which holds the reason for it."""
    indices = [index for index, event in enumerate(events[:-1]) if event.kind == "lamps_off"]
    return events[indices[-1] + 1] if indices else None


def _describe_missing_phases(
    inspection: Inspection, last_frame_s: float, *, is_heating_short: bool
) -> list[str]:
    event_times_s = {event.kind: event.time_s for event in inspection.events}
    on_s, off_s = event_times_s.get("lamps_on"), event_times_s.get("lamps_off")
    if on_s is None:
        return [f"The recording ends at {last_frame_s:.0f} s, and the rest of the run is missing."]
    if off_s is None or off_s < on_s:
        return [
            f"The recording ends {max(last_frame_s - on_s, 0):.0f} s into the heating. The rest of "
            "the heating and all of the cooling are missing, from the dose too."
        ]
    sentences = []
    if is_heating_short:
        signs = {"lamps_on": -1, "lamps_off": 1}
        lamp_s = sum(signs.get(event.kind, 0) * event.time_s for event in inspection.events)
        sentences.append(f"The lamps were on for {lamp_s:.0f} s, less than planned.")
    cooling_s, planned_s = max(last_frame_s - off_s, 0), inspection.plan.cool_s
    if planned_s and cooling_s < planned_s - _COOLING_TOLERANCE_S:
        sentences.append(f"Of {planned_s:g} s of cooling, {cooling_s:.0f} s were recorded.")
    return sentences
