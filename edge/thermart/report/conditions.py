"""The plan, limits and rig of a run as text, from whichever fields its recording has."""

import msgspec

from thermart.domain.inspection import (
    Inspection,
    RecordedCamera,
    RecordedLamps,
    RecordedLimits,
    RecordedPlan,
)

_PLAN_FORMATS = {
    "name": "“{}”",
    "baseline_s": "rest for {:g} s",
    "heat_s": "heat for at most {:g} s",
    "rise_k": "stop at a rise of {:g} K",
    "cool_s": "cool for {:g} s",
}
_LIMIT_FORMATS = {
    "max_rise_k": "a rise of {:g} K",
    "max_celsius": "{:g} °C",
    "max_lamp_s": "{:g} s of lamp time",
    "max_rate_k_s": "warming of {:g} K a second",
}


def describe_conditions(inspection: Inspection | None) -> dict[str, str]:
    """Lines of the report by title; a line is empty if nothing was recorded for it."""
    if inspection is None:
        return {"Plan, limits and rig": ""}
    plan, limits, rig = inspection.plan, inspection.limits, inspection.rig
    plan_phrases = _format_phrases(plan, _PLAN_FORMATS)
    if sum(lamps := plan.lamps or ()) == 1:
        plan_phrases.append(f"lamp {list(lamps).index(True) + 1} only")
    return {
        "Plan": ", ".join(plan_phrases),
        "Limits in force": ", ".join(_format_phrases(limits, _LIMIT_FORMATS)),
        "Camera": _describe_device(rig.camera),
        "Lamp controller": _describe_device(rig.lamps),
    }


def _format_phrases(record: RecordedPlan | RecordedLimits, formats: dict[str, str]) -> list[str]:
    values = msgspec.to_builtins(record)
    keys = (key for key in formats if values.get(key) is not None)
    return [formats[key].format(values[key]) for key in keys]


def _describe_device(device: RecordedCamera | RecordedLamps | None) -> str:
    if device is None:
        return ""
    details = device.details if isinstance(device, RecordedCamera) else {}
    metadata = {"driver": device.driver, **details}
    phrases = [
        f"{key.replace('_', ' ')} {format(value, '.4g' if isinstance(value, float) else '')}"
        for key, value in metadata.items()
        if value is not None
    ]
    return ", ".join(filter(None, [device.model, *phrases]))
