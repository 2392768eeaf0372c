import json
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from support.results import make_result, make_square_outline, read_notes, read_review, update_edits
from thermart import ThermartError
from thermart.storage.inspection_directory import InspectionDirectory


def store_annotations(directory, *annotations):
    update_edits(directory, marks=annotations)


def read_findings(directory):
    return {reviewed.name: reviewed for reviewed in read_review(directory).findings}


@pytest.fixture
def directory(tmp_path):
    make_result().save(tmp_path)
    return tmp_path


def test_edits_leave_the_automatic_result_unchanged(directory):
    automatic = {name: (directory / name).read_bytes() for name in ("result.json", "maps.npz")}
    store_annotations(
        directory, {"outline": make_square_outline(10, 10, 10), "decision": "rejected"}
    )
    assert [reviewed.decision for reviewed in read_findings(directory).values()] == [
        "rejected",
        "open",
    ]
    assert automatic == {name: (directory / name).read_bytes() for name in automatic}


def test_a_judgement_follows_its_polygon_when_a_new_analysis_renumbers(directory):
    store_annotations(
        directory,
        {
            "outline": read_findings(directory)["1"].polygon.outline,
            "decision": "rejected",
            "note": "Nail",
        },
    )
    make_result([(30, 50, 12), (2, 60, 5), (11, 9, 11)]).save(directory)
    judgements = {
        name: (reviewed.decision, reviewed.note)
        for name, reviewed in read_findings(directory).items()
    }
    assert judgements == {"1": ("open", ""), "2": ("open", ""), "3": ("rejected", "Nail")}


def test_a_judgement_survives_an_analysis_that_misses_its_finding(directory):
    store_annotations(
        directory,
        {"outline": make_square_outline(10, 10, 10), "decision": "accepted", "note": "Hollow"},
    )
    make_result([(30, 50, 12)]).save(directory)
    kept = read_findings(directory)["E1"]
    assert (kept.origin, kept.decision, kept.note) == ("earlier", "accepted", "Hollow")


def test_rejecting_a_small_finding_does_not_reject_a_large_finding_that_later_covers_it(directory):
    store_annotations(
        directory, {"outline": make_square_outline(14, 14, 3), "decision": "rejected"}
    )
    assert read_findings(directory)["1"].decision == "open"


@pytest.mark.parametrize("side", [1, 2, 3, 30])
def test_findings_of_any_size_keep_their_judgement(tmp_path, side):
    make_result([(0, 0, side)]).save(tmp_path)
    store_annotations(
        tmp_path, {"outline": read_findings(tmp_path)["1"].polygon.outline, "decision": "accepted"}
    )
    assert [reviewed.decision for reviewed in read_findings(tmp_path).values()] == ["accepted"]


def test_a_drawn_finding_is_measured(directory):
    store_annotations(directory, {"outline": make_square_outline(40, 20, 8), "drawn": True})
    drawn = read_findings(directory)["D1"]
    assert (drawn.finding.area_px, *drawn.position_px) == pytest.approx((64, 24, 44), abs=0.1)


def test_edits_of_another_recording_are_kept_but_not_applied(directory):
    store_annotations(
        directory,
        {"outline": make_square_outline(10, 10, 10), "decision": "rejected", "note": "Other panel"},
    )
    source = msgspec.structs.replace(make_result().summary.input, sha256="ef" * 32, frames=9)
    with pytest.warns(UserWarning, match="another recording"):
        make_result(inspection=None, input=source).save(directory)
    assert read_findings(directory)["1"].decision == "open"
    update_edits(directory, details={"remarks": "New"})
    (archived,) = directory.glob("edits-*.json")
    assert "Other panel" in archived.read_text()
    with pytest.warns(UserWarning, match="another recording"):
        make_result().save(directory)
    assert read_notes(directory) == {"1": "Other panel"}
    assert read_review(directory).details.remarks == ""


@pytest.mark.parametrize(
    "annotation",
    [
        {"outline": [[0, 0], [1, 1]]},
        {"outline": [[0, 0], [1, 1], [2, 0]]},
        {"outline": make_square_outline(1, 1, 5), "decision": "perhaps"},
        {"outline": make_square_outline(1, 1, 5), "note": "x" * 10_001},
    ],
)
def test_malformed_edits_are_refused(directory, annotation):
    with pytest.raises(ThermartError, match="cannot be stored"):
        store_annotations(directory, annotation)
    assert not (directory / "edits.json").exists()


@pytest.mark.parametrize(
    ("text", "cause"), [(json.dumps({"format_version": 2}), "newer"), ("{", "corrupt")]
)
def test_unreadable_edits_are_never_replaced(directory, text, cause):
    (directory / "edits.json").write_text(text)
    with pytest.raises(ThermartError, match=cause):
        store_annotations(directory)
    assert (directory / "edits.json").read_text() == text


@pytest.mark.parametrize(
    ("points", "area_px", "centroid"),
    [
        ([(4, 4), (68, 50), (68, 56), (4, 10)], 384, (36, 30)),
        ([(0, 0), (20, 20), (20, 0), (0, 20)], 200, (10, 10)),
        ([(0, 0), (20, 0), (20, 20), (0, 20)] * 2, 400, (10, 10)),
        ([(0, 0), (20, 0), (20, 20), (60, 50), (20, 20), (0, 20)], 400, (10, 10)),
    ],
    ids=["thin diagonal", "figure of eight", "traced twice", "spike"],
)
def test_drawn_area_and_centroid_are_exact(directory, points, area_px, centroid):
    store_annotations(directory, {"outline": [(x / 80, y / 60) for x, y in points], "drawn": True})
    reviewed = read_findings(directory)["D1"]
    assert (reviewed.finding.area_px, *reviewed.position_px) == pytest.approx((area_px, *centroid))


@pytest.mark.parametrize("outline", [[(0.1, 0.1), (0.2, 0.23333), (0.4, 0.5)], [(0.5, 0.5)] * 3])
def test_new_outline_without_area_is_refused(directory, outline):
    with pytest.raises(ThermartError, match="no area"):
        store_annotations(directory, {"outline": outline, "drawn": True})


@pytest.mark.parametrize(("drawn", "letter"), [(True, "D"), (False, "E")])
def test_deleting_an_annotation_renames_no_other_and_frees_no_number(directory, drawn, letter):
    first, second, third = (
        {"outline": make_square_outline(45, left, 5), "drawn": drawn, "note": note}
        for left, note in ((0, "first"), (10, "second"), (20, "third"))
    )
    deleted, kept = msgspec.to_builtins(
        update_edits(directory, marks=[first, second]).edits.annotations
    )
    update_edits(directory, marks=[kept])
    assert read_notes(directory) == {f"{letter}2": "second"}
    update_edits(directory, marks=[])
    update_edits(directory, marks=[third, deleted])
    assert read_notes(directory) == {f"{letter}1": "first", f"{letter}3": "third"}


def test_concurrent_updates_are_all_stored(directory):
    def append_character(snapshot):
        details = snapshot.edits.details
        details = msgspec.structs.replace(details, remarks=details.remarks + "x")
        return msgspec.structs.replace(snapshot.edits, details=details)

    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda _: InspectionDirectory(directory).update_edits(append_character), range(8)
            )
        )
    assert read_review(directory).details.remarks == "x" * 8


def test_new_analysis_changes_the_token_and_the_cached_result(directory):
    stored = InspectionDirectory(directory)
    stale = stored.read_snapshot()
    make_result([(5, 5, 5)]).save(directory)
    current = stored.read_snapshot()
    assert (len(current.result.findings), current.version) == (1, stored.read_version())
    assert current.version.analysis_token != stale.version.analysis_token


def test_removed_photograph_stays_hidden_until_a_new_one_is_saved(directory):
    update_edits(directory, photo_removed=True)
    result = make_result()
    result.save(directory)
    assert not read_review(directory).has_photo
    result.photo[:] = 30
    result.save(directory)
    assert read_review(directory).has_photo
