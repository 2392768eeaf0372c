"""The station's typed files and messages keep their JSON, and ignore unknown fields."""

import msgspec
import numpy as np
import pytest

from thermart.domain.inspection import Inspection, Region, Setup
from thermart.domain.plan import Limits
from thermart.station.control.client import Command, SetupChanges, StartCommand, UpdateSetupCommand
from thermart.station.persistent_state import StateStore
from thermart.utils.serialization import NewerFormatError

PAPER_PLAN = (
    '{"name":"paper","baseline_s":10.0,"heat_s":90.0,"rise_k":null,"cool_s":180.0,'
    '"lamps":[true,true]}'
)
LIMITS = '{"max_rise_k":5.0,"max_celsius":30.0,"max_lamp_s":120.0,"max_rate_k_s":1.0}'
RIG = (
    '{"camera":{"driver":"gige","model":"A35","shape":[256,320],"unit":"kelvin","real":true,'
    '"details":{"source":"cam","emissivity":0.95,"bits":14}},"lamps":{"driver":"waveshare",'
    '"model":"Relay","real":true,"cap_s":null,"controls":false},"temperature_monitored":true}'
)


def add_unknown_fields(value):
    if not isinstance(value, dict):
        return value
    # `details` is a free-form dict, which keeps every key.
    fields = {k: v if k == "details" else add_unknown_fields(v) for k, v in value.items()}
    return fields | {"new_field": {"a": 1}}


@pytest.mark.parametrize(
    ("plan", "limits", "rig"),
    [(PAPER_PLAN, LIMITS, RIG), ('{"name":"replay","timed":false}', LIMITS, RIG), ("{}",) * 3],
    ids=["camera", "replay", "empty"],
)
def test_an_inspection_keeps_its_json_and_ignores_unknown_fields(plan, limits, rig):
    fields = f'"plan":{plan},"limits":{limits},"rig":{rig}'
    text = f'{{"id":"a","started_utc":"b",{fields}}}'
    inspection = msgspec.json.decode(text, type=Inspection)
    assert fields in msgspec.json.encode(inspection).decode()
    assert msgspec.convert(add_unknown_fields(msgspec.json.decode(text)), Inspection) == inspection


SETUP = Setup(object="Icon", region=Region(top=1, left=2, height=20, width=24))


@pytest.mark.parametrize(
    ("value", "value_type"),
    [
        (SETUP, Setup),
        (Limits(max_rise_k=2), Limits),
        (StartCommand(1.0, SETUP), Command),
        (UpdateSetupCommand(SetupChanges.from_setup(SETUP)), Command),
    ],
)
def test_messages_ignore_unknown_fields(value, value_type):
    assert msgspec.convert(add_unknown_fields(msgspec.to_builtins(value)), value_type) == value


def test_a_newer_state_file_is_refused_and_not_treated_as_corrupt(tmp_path):
    np.savez(tmp_path / "memory.npz", version=2)
    with pytest.raises(NewerFormatError, match="format version 2"):
        StateStore(tmp_path)
