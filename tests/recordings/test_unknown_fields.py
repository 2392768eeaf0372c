"""Files from a later Thermart, with new fields at the same format version, load unchanged."""

import json
import sqlite3
from contextlib import closing

import msgspec
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from support.camera_files import create_warming_frames
from thermart import load
from thermart.domain.inspection import Inspection
from thermart.domain.sequence import FrameRecord
from thermart.recordings.sqlite_store import RecordingWriter

FRAMES = create_warming_frames(5)
INSPECTION = msgspec.convert(
    {
        "id": "run",
        "started_utc": "2027-01-01T00:00:00Z",
        "setup": {"object": "Pietà", "region": {"top": 1, "left": 2, "height": 8, "width": 9}},
        "plan": {"heat_s": 90.0},
        "limits": {"max_rise_k": 3.0},
        "rig": {"camera": {}, "lamps": {}},
        "events": [{"time_s": 1.0, "kind": "stop", "text": "stopped"}],
        "outcome": "stopped",
    },
    Inspection,
)


def add_unknown_fields(value):
    """Return the JSON `value` with a new field in every object, at any depth."""
    if isinstance(value, list):
        return [add_unknown_fields(item) for item in value]
    if isinstance(value, dict):
        # A camera's `details` is a mapping, whose keys are data and not fields.
        fields = {
            name: item if name == "details" else add_unknown_fields(item)
            for name, item in value.items()
        }
        return fields | {"added_later": {"values": [1, "two", None]}}
    return value


def extend_json(text):
    return json.dumps(add_unknown_fields(json.loads(text)))


def assert_loads_unchanged(path):
    sequence = load(path)
    assert_array_equal(sequence.frames, FRAMES)
    assert_array_equal(sequence.times_s, np.arange(5))
    assert (sequence.inspection, sequence.unit, sequence.notes) == (INSPECTION, "kelvin", ())


def test_a_recording_with_new_fields_columns_and_tables_loads(tmp_path):
    path = tmp_path / "recording.sqlite"
    with RecordingWriter(path, INSPECTION, unit="kelvin") as writer:
        for index, pixels in enumerate(FRAMES):
            writer.append_frame(FrameRecord(pixels, index))
        writer.close("stopped")
    with closing(sqlite3.connect(path, autocommit=True)) as database:
        database.create_function("extend_json", 1, extend_json)
        database.execute("UPDATE recording SET inspection = extend_json(inspection)")
        for table in ("recording", "events", "frames"):
            database.execute(f"ALTER TABLE {table} ADD COLUMN added_later TEXT DEFAULT 'new'")
        database.execute("CREATE TABLE added_later (value)")
    assert_loads_unchanged(path)


@pytest.mark.parametrize("suffix", [".npz", ".tif"])
def test_an_export_with_new_fields_and_variables_loads(tmp_path, suffix):
    path = tmp_path / f"export{suffix}"
    metadata = {
        "thermart_format": 1,
        "unit": "kelvin",
        "times": list(range(5)),
        "inspection": extend_json(msgspec.json.encode(INSPECTION)),
    }
    if suffix == ".npz":
        np.savez(path, frames=FRAMES, added_later=FRAMES + 1, **metadata)
    else:
        info = json.dumps(add_unknown_fields(metadata))
        tifffile.imwrite(path, FRAMES, imagej=True, metadata={"axes": "TYX", "Info": info})
    assert_loads_unchanged(path)
