"""States, results and heat-log entries as text for a terminal.

`thermart status` imports this module, so it must not import NumPy, ZeroMQ or Typer.
"""

import json
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from thermart.domain.inspection import Setup
from thermart.domain.state import Fault, StationState
from thermart.utils.text import escape_control_characters

if TYPE_CHECKING:
    from thermart.domain.summary import Finding, Summary
    from thermart.storage.heat_log import HeatLogEntry
    from thermart.wire.protocol import ResultHeader, StateHeader

RESET_HINT = "once the cause is put right, run `thermart reset`"

_MAX_LISTED_FINDINGS = 12
_PROGRESS_INTERVAL_FRAMES = 10
_MAX_STATE_AGE_S = 5


def format_json(value: object) -> str:
    """Encode `value` as ASCII, which stays valid JSON in any locale."""
    return json.dumps(json.loads(msgspec.json.encode(value)), separators=(",", ":"))


def find_lamp_fault(state: StationState) -> Fault | None:
    """Return the first fault after which `state.lamps` cannot be trusted."""
    faults = (fault for fault in state.faults if fault.code in ("lamp_board", "lamp_stuck"))
    return next(faults, None)


def format_status(state: StationState) -> Iterator[str]:
    """Return the labelled lines of `thermart status`."""
    limits, run = state.limits, state.run
    remaining = f", at most {run.phase_left_s:g} s left" if run and run.phase_left_s else ""
    rows = [("State", state.state + remaining + " (simulated)" * state.simulated)]
    rows += [("Fault", f"{fault.text} [{fault.code}]") for fault in state.faults]
    if state.faults:
        rows.append(("", RESET_HINT))
    lamps = ", ".join("on" if is_on else "off" for is_on in state.lamps)
    rows.append(("Lamps", "unknown; look at them" if find_lamp_fault(state) else lamps))
    if state.peak_celsius is None:
        rows.append(("Paint", "temperature not monitored"))
    else:
        rise = "" if state.rise_k is None else f", {state.rise_k:.1f} K above rest"
        rows.append(("Paint", f"{state.peak_celsius:.1f} °C at its warmest{rise}"))
    template = "a {max_rise_k:g} K rise, {max_celsius:g} °C, {max_lamp_s:g} s of lamp time"
    rows.append(("Limits", template.format(**msgspec.structs.asdict(limits))))
    if state.state == "idle":
        plan = (state.next_setup and state.next_setup.plan) or state.default_plan
        rows.append(
            ("Start", f"refused: {state.not_ready}" if state.not_ready else f"ready, {plan}")
        )
    if recovery := state.recovery:
        progress = {None: "being analysed", True: "analysed"}.get(recovery.analysed)
        parts = (recovery.id, recovery.object, progress or f"no result: {recovery.problem}")
        rows.append(("Recovery", ", ".join(filter(None, parts))))
    if run:
        fields = (run.id, run.setup.object, run.plan, f"{run.frames} frames", run.outcome)
        rows.append(("Run", ", ".join(filter(None, fields))))
        rows += [("", f"{event.time_s:5.0f} s  {event.text}") for event in run.events]
        rows.append(("Folder", run.folder))
    rows.append(("Address", state.address))
    return (escape_control_characters(f"{label:<9}{text}") for label, text in rows)


def format_state_changes(previous: StateHeader | None, state: StateHeader) -> list[str]:
    """Return the lines of `thermart watch` for what differs between two successive states."""
    previous_notices = _format_notices(previous) if previous else []
    lines = [notice for notice in _format_notices(state) if notice not in previous_notices]
    # The text of one refusal counts down, so only its first version is printed.
    if state.refusal and not (previous and previous.refusal):
        lines.append(f"Start refused: {state.refusal}")
    if previous is None or _get_progress_key(previous) != _get_progress_key(state):
        lines.append(_format_progress(state))
    return [escape_control_characters(line) for line in lines]


def _get_progress_key(state: StationState) -> tuple[str, tuple[bool, bool], int]:
    frame_count = state.run.frames if state.run else 0
    return state.state, state.lamps, frame_count // _PROGRESS_INTERVAL_FRAMES


def _format_progress(state: StationState) -> str:
    parts = ["lamps on" if any(state.lamps) else "lamps off"]
    if state.rise_k is not None:
        parts.append(f"rise {state.rise_k:.1f} K")
    if (run := state.run) and state.state in ("baseline", "heating", "cooling"):
        bound = "at most " if state.state == "heating" else ""
        parts += [f"{run.frames} frames", f"{bound}{run.phase_left_s:.0f} s left"]
    return f"{state.state:<10}{', '.join(parts)}"


def _format_notices(state: StateHeader) -> list[str]:
    notices = ["This station is simulated."] if state.simulated else []
    if run := state.run:
        object_name = run.setup.object or "no name given"
        notices.append(f"Inspection {run.id} ({object_name}), plan {run.plan}")
        notices += [f"{event.time_s:.0f} s: {event.text}" for event in run.events]
    if state.age_s > _MAX_STATE_AGE_S:
        notices.append("The station is connected, but has stopped renewing its state.")
    return notices + [f"Fault: {fault.text}" for fault in state.faults]


def format_inherited_setup(options: Setup, run_setup: Setup, initial_state: StationState) -> str:
    """List the values of `run_setup` that came from the pending set-up and not from `options`."""
    pending_setup = initial_state.next_setup or Setup()
    descriptions = {
        "object": f"object {run_setup.object!r}",
        "inventory": f"inventory number {run_setup.inventory!r}",
        "operator": f"operator {run_setup.operator!r}",
        "pitch_mm": f"view width {(run_setup.pitch_mm or 0) * initial_state.shape[1]:g} mm",
        "region": "the marked region",
        "support": f"support {run_setup.support}",
    }
    return ", ".join(
        description
        for key, description in descriptions.items()
        if not getattr(options, key)
        and (value := getattr(pending_setup, key))
        and value == getattr(run_setup, key)
    )


def format_heat_log(entries: list[HeatLogEntry]) -> Iterator[str]:
    """Yield each object's total lamp time, followed by its runs."""
    runs_by_object: dict[str, list[HeatLogEntry]] = {}
    for entry in entries:
        runs_by_object.setdefault(entry.object_key, []).append(entry)
    if not runs_by_object:
        yield "No heat is logged."
    for runs in runs_by_object.values():
        name = ", ".join(filter(None, (runs[-1].object, runs[-1].inventory))) or "(no name)"
        bound = "at least " * any(run.lamp_s is None for run in runs)
        total_s = sum(run.lamp_s or 0 for run in runs)
        yield escape_control_characters(f"{name}: {bound}{total_s:.0f} s of lamp time")
        for run in runs:
            lamp_time = "time unknown" if run.lamp_s is None else f"{run.lamp_s:.0f} s"
            rise = "" if run.peak_rise_k is None else f", {run.peak_rise_k:.1f} K"
            simulated = " (simulated)" * run.simulated
            yield escape_control_characters(
                f"  {run.started_utc}  {run.plan}, {lamp_time}{rise}, {run.outcome}{simulated}"
            )


def format_summary(summary: Summary) -> list[str]:
    """Return the lines of `thermart analyze` for one result."""
    from thermart.report.formatting import describe_support, format_number

    source, findings = summary.input, summary.findings
    suffix = ", simulated" if summary.simulated else ""
    lines = [
        f"{source.name}: {source.frames} frames of {source.width} × {source.height} pixels{suffix}",
        summary.verdict,
        *map(_format_finding, findings[:_MAX_LISTED_FINDINGS]),
    ]
    if len(findings) > _MAX_LISTED_FINDINGS:
        lines.append(f"  and {len(findings) - _MAX_LISTED_FINDINGS} more in the report")
    lines += _format_structures(summary)
    if support := describe_support(summary):
        lines.append(f"Support: {support}.")
    lines.append(summary.reach.text)
    if summary.dose.peak_rise_k is not None:
        lines.append(f"The surface warmed by up to {format_number(summary.dose.peak_rise_k)} K.")
    for note in sorted(summary.quality, key=lambda note: note.severity != "warning"):
        label = "Warning" if note.severity == "warning" else "Note"
        lines.append(f"{label}: {note.text} {note.advice}".rstrip())
    return lines


def _format_structures(summary: Summary) -> list[str]:
    counts = Counter(structure.kind for structure in summary.structures)
    phrases = [f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.most_common()]
    return [f"Structures, not counted as findings: {', '.join(phrases)}."] if phrases else []


def _format_gap_and_edge(finding: Finding) -> list[str]:
    gap_mm = finding.gap_mm
    parts = [f"air gap {gap_mm[0]:.2g}–{gap_mm[1]:.2g} mm"] if gap_mm else []
    return parts + ["cut by the edge of the view"] * finding.touches_edge


def _format_finding(finding: Finding) -> str:
    from thermart.report.formatting import format_number

    area_mm2, depth_mm = finding.area_mm2, finding.depth_mm
    parts = [
        f"row {finding.row:.0f}, column {finding.column:.0f}",
        f"{finding.area_px} pixels" if area_mm2 is None else f"{format_number(area_mm2)} mm²",
        *([f"{depth_mm[0]:.1f}–{depth_mm[1]:.1f} mm deep"] if depth_mm else []),
    ]
    if finding.confidence is not None:
        parts.append(f"confidence {min(finding.confidence, 0.99):.0%}")
    return f"  {finding.id}: {', '.join(parts + _format_gap_and_edge(finding))}"


def format_result_header(header: ResultHeader) -> list[str]:
    """Return the lines of `thermart watch` for a `result` message."""
    summary = header.summary
    finding_count = len(summary.findings)
    suffix = " (simulated)" if summary.simulated else ""
    noun = "finding" if finding_count == 1 else "findings"
    lines = [f"Result of {header.inspection}{suffix}: {finding_count} {noun}"]
    for finding in summary.findings:
        area_mm2 = finding.area_mm2
        area = f"{finding.area_px} px" if area_mm2 is None else f"{area_mm2:.0f} mm²"
        confidence = "" if finding.confidence is None else f", confidence {finding.confidence:.2f}"
        details = "".join(f", {part}" for part in _format_gap_and_edge(finding))
        lines.append(
            f"  {finding.id}: row {finding.row:.0f}, column {finding.column:.0f}, "
            f"{area}{confidence}{details}"
        )
    warnings = [note.text for note in summary.quality if note.severity == "warning"]
    lines += [
        f"  {text}"
        for text in (summary.verdict, *_format_structures(summary), *warnings, summary.reach.text)
    ]
    return [escape_control_characters(line) for line in lines]
