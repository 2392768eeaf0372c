"""The information about a sequence that `thermart info` shows."""

from typing import Any

import msgspec
import numpy as np

from thermart.domain.sequence import Sequence
from thermart.domain.units import ZERO_CELSIUS_K


def collect_sequence_info(sequence: Sequence) -> dict[str, Any]:
    """Return the JSON object for `sequence`. Unknown values are None."""
    frame_count, height, width = map(int, sequence.frames.shape)
    first_frame = sequence.frames[0]
    finite = first_frame[np.isfinite(first_frame)].astype(np.float64)
    steps_s = np.diff(sequence.times_s)
    has_rate = sequence.timed and frame_count > 1 and steps_s.sum() > 0
    return {
        "name": sequence.name,
        **sequence.details,
        "frames": frame_count,
        "height": height,
        "width": width,
        "unit": sequence.unit,
        "duration_s": float(steps_s.sum()) if has_rate else None,
        "frame_rate_hz": float(1 / steps_s.mean()) if has_rate else None,
        "first_min": float(finite.min()) if finite.size else None,
        "first_mean": float(finite.mean()) if finite.size else None,
        "first_max": float(finite.max()) if finite.size else None,
        "lit_frames": None if sequence.lamps is None else int(sequence.lamps.sum()),
        "pitch_mm": sequence.pitch_mm,
        "photo": sequence.photo is not None,
        "simulated": sequence.simulated,
        "inspection": msgspec.to_builtins(sequence.inspection),
        "notes": list(sequence.notes),
    }


def format_sequence_info(sequence: Sequence) -> list[tuple[str, str]]:
    """Return the same information as (label, text) lines."""
    info = collect_sequence_info(sequence)
    size = f"{info['frames']} of {info['height']} × {info['width']} pixels (height × width)"
    lines = [*sequence.details.items(), ("frames", size), ("unit", sequence.unit)]
    if info["duration_s"] is not None:
        lines.append(("time", f"{info['duration_s']:.6g} s at {info['frame_rate_hz']:.4g} fps"))
    if info["first_mean"] is not None:
        values = [info[f"first_{name}"] for name in ("min", "max", "mean")]
        span = "{:.6g} to {:.6g}, mean {:.6g}".format(*values)
        if sequence.unit == "kelvin":
            span += " K ({:.2f} to {:.2f}, mean {:.2f} °C)".format(
                *(v - ZERO_CELSIUS_K for v in values)
            )
        lines.append(("first frame", span))
    lamps_on_count = info["lit_frames"]
    lines.append(
        ("lamps", "not recorded" if lamps_on_count is None else f"on in {lamps_on_count} frames")
    )
    if sequence.pitch_mm is not None:
        lines.append(("pitch", f"{sequence.pitch_mm:.4g} mm per pixel"))
    lines += [(name, "yes") for name in ("photo", "simulated") if info[name]]
    if (inspection := sequence.inspection) is not None:
        lines += [("inspection", inspection.id), ("started", inspection.started_utc)]
        lines += [("object", inspection.setup.object), ("outcome", inspection.outcome)]
        lines += [("event", f"{event.time_s:.1f} s: {event.text}") for event in inspection.events]
    return [line for line in lines if line[1]] + [("note", note) for note in sequence.notes]
