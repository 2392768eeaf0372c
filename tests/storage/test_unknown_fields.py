"""Files to which a later release has added fields, within the same format version, still open."""

import json

import msgspec

from support.results import make_result, make_square_outline, read_review, update_edits
from thermart.domain.manifest import HEAT_LOG_FILE
from thermart.storage import heat_log

# The keys of these objects are data, not fields.
MAPPING_KEYS = {"models", "versions", "settings", "details"}


def add_unknown_fields(value, mapping_keys):
    if isinstance(value, list):
        return [add_unknown_fields(element, mapping_keys) for element in value]
    if not isinstance(value, dict):
        return value
    return {"added_later": [1]} | {
        key: child if key in mapping_keys else add_unknown_fields(child, mapping_keys)
        for key, child in value.items()
    }


def test_result_and_edits_ignore_unknown_fields_at_every_level(tmp_path):
    make_result().save(tmp_path)
    annotation = {"outline": make_square_outline(10, 10, 10), "note": "Hollow"}
    update_edits(tmp_path, marks=[annotation], details={"object": "Pietà"})
    expected = read_review(tmp_path)
    for path, mapping_keys in (
        (tmp_path / "result.json", MAPPING_KEYS),
        (tmp_path / "edits.json", ()),
    ):
        path.write_text(json.dumps(add_unknown_fields(json.loads(path.read_text()), mapping_keys)))
    (tmp_path / "SHA256SUMS").unlink()
    review = read_review(tmp_path)
    assert (review.summary, review.snapshot.edits) == (expected.summary, expected.snapshot.edits)
    assert (review.details.object, review.findings[0].note) == ("Pietà", "Hollow")


def test_heat_log_ignores_unknown_fields(tmp_path):
    entry = heat_log.HeatLogEntry(
        inspection="run-1", started_utc="", object="Pietà", inventory="", plan="", simulated=True
    )
    line = json.dumps(add_unknown_fields(msgspec.to_builtins(entry), ()))
    (tmp_path / HEAT_LOG_FILE).write_text(line + "\n")
    assert heat_log.read_entries(tmp_path) == [entry]
