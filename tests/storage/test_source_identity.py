"""Edits, photograph and scale belong to the source, whatever the reading options."""

import dataclasses

import numpy as np
import pytest
from PIL import Image

import thermart
from support.results import read_notes, read_review, update_edits
from support.sequences import simulate_inspection
from thermart.analysis.rank_sample import RankSampler, find_axis_order
from thermart.cli.batch import BatchAnalyzer
from thermart.domain.inspection import Region
from thermart.recordings.options import ReadOptions
from thermart.storage.inspection_directory import InspectionDirectory

OUTLINE = ((0.5, 0.25), (0.75, 0.25), (0.75, 0.5))
NOTES = {"D1": "Hollow"}


def make_counts(seed=0):
    return (simulate_inspection((24, 32), seed).frames[:40] * 100).round().astype(np.uint16)


def write_source(path, counts):
    if path.suffix:
        np.save(path, counts)
        return path
    path.mkdir()
    for index, frame in enumerate(counts):
        Image.fromarray(frame).save(path / f"{index}.png")
    return path


def analyze_file(path, directory, *, photo=None, region=None, width_mm=None, **options):
    batch = BatchAnalyzer(("pct",), (), ReadOptions(**options), photo, region, width_mm, 8)
    return batch.analyze_file(path, directory, lambda *counts: None)[1]


def analyze_with_api(path, directory, *, region=None, **options):
    thermart.analyze(thermart.load(path, **options), ["pct"], region=region).save(directory)


def add_edits(directory):
    annotation = {"outline": OUTLINE, "drawn": True, "note": "Hollow"}
    update_edits(directory, marks=[annotation], details={"object": "Pietà"})


def encode_sample(frames):
    sampler = RankSampler(frames.shape)
    for index, frame in enumerate(frames.astype(np.float32)):
        sampler.push(index, frame)
    return sampler.encode()


def test_rank_sample_ignores_units_and_emissivity_but_not_sensor_noise():
    kelvin = simulate_inspection().frames.astype(float)
    sample = encode_sample(kelvin)
    for same in kelvin - 273.15, (kelvin**4 - 0.2 * 293**4) ** 0.25, kelvin * 1000:
        assert find_axis_order(sample, encode_sample(same)) == (0, 1, 2)
    assert find_axis_order(sample, encode_sample(kelvin.transpose(1, 2, 0))) == (1, 2, 0)
    for other in simulate_inspection(seed=1).frames, kelvin[:, ::-1], np.zeros_like(kelvin):
        assert find_axis_order(sample, encode_sample(other)) is None
    coarse = [
        encode_sample((simulate_inspection(seed=seed).frames * 10).round()) for seed in (0, 1)
    ]
    assert find_axis_order(*coarse) is None


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("analyze", "suffix"), [(analyze_file, ".npy"), (analyze_file, ""), (analyze_with_api, ".npy")]
)
def test_edits_survive_new_options_and_a_renamed_source(tmp_path, analyze, suffix):
    source, directory = write_source(tmp_path / f"a{suffix}", make_counts()), tmp_path / "result"
    analyze(source, directory)
    add_edits(directory)
    source = source.rename(tmp_path / f"b{suffix}")
    region = Region(top=2, left=4, height=20, width=24)
    assert not analyze(source, directory, fps=2, unit="kelvin", scale=0.01, region=region)
    review = read_review(directory)
    assert (review.details.object, review.findings[-1].polygon.outline) == ("Pietà", OUTLINE)
    assert "Hollow" in (directory / "report.html").read_text()
    assert not list(directory.glob("edits-*"))


def test_annotations_and_photograph_follow_exchanged_rows_and_columns(tmp_path):
    source, directory = write_source(tmp_path / "a.npy", make_counts()), tmp_path / "result"
    Image.new("RGB", (64, 48)).save(tmp_path / "photo.png")
    analyze_file(source, directory, axes="THW", photo=tmp_path / "photo.png")
    add_edits(directory)
    analyze_file(source, directory, axes="TWH")
    review = read_review(directory)
    assert review.findings[-1].polygon.outline == tuple((y, x) for x, y in OUTLINE)
    assert review.snapshot.result.photo.shape == (64, 48, 3)


def test_second_recording_under_the_same_name_inherits_nothing(tmp_path):
    source, directory = write_source(tmp_path / "a.npy", make_counts()), tmp_path / "result"
    Image.new("RGB", (64, 48)).save(tmp_path / "photo.png")
    analyze_file(source, directory, photo=tmp_path / "photo.png", width_mm=64)
    add_edits(directory)
    notices = analyze_file(write_source(source, make_counts(seed=1)), directory)
    assert "no photograph or scale is kept" in notices[0]
    assert "edits.json were made on another recording" in notices[1]
    review = read_review(directory)
    assert (read_notes(directory), review.has_photo, review.details.pitch_mm) == ({}, False, None)
    update_edits(directory, details={"remarks": "Second recording"})
    analyze_file(write_source(source, make_counts()), directory, fps=2)
    assert (read_notes(directory), read_review(directory).details.remarks) == (NOTES, "")


def test_two_variables_of_one_file_are_two_sources(tmp_path):
    np.savez(tmp_path / "a.npz", first=make_counts(), second=make_counts(seed=1))
    analyze_file(tmp_path / "a.npz", tmp_path / "result", variable="first")
    add_edits(tmp_path / "result")
    assert analyze_file(tmp_path / "a.npz", tmp_path / "result", variable="second")
    assert read_notes(tmp_path / "result") == {}


@pytest.mark.parametrize("has_own_metadata", [False, True])
def test_new_analysis_keeps_the_given_photograph_and_scale(tmp_path, has_own_metadata):
    source, directory = tmp_path / "a.npz", tmp_path / "result"
    metadata = {"pitch_mm": 1.0, "photo": np.zeros((24, 32, 3), np.uint8)}
    np.savez(source, frames=make_counts(), **(metadata if has_own_metadata else {}))
    Image.new("RGB", (64, 48), "red").save(tmp_path / "photo.png")
    analyze_file(source, directory, fps=1, photo=tmp_path / "photo.png", width_mm=64)
    photo, expected = (directory / "photo.jpg").read_bytes(), thermart.Result.load(directory)
    (notice,) = analyze_file(source, directory, fps=1)
    assert "scale is kept: 2 mm" in notice
    assert (directory / "photo.jpg").read_bytes() == photo
    assert thermart.Result.load(directory).summary == expected.summary
    analyze_file(source, directory, pitch_mm=1.5)
    assert read_review(directory).details.pitch_mm == 1.5
    assert InspectionDirectory(directory).find_altered_files() == []


@pytest.mark.parametrize("has_own_metadata", [False, True])
def test_api_result_keeps_the_given_photograph_and_scale(tmp_path, has_own_metadata):
    source, directory = tmp_path / "a.npz", tmp_path / "result"
    metadata = {"pitch_mm": 1.0, "photo": np.zeros((24, 32, 3), np.uint8)}
    np.savez(source, frames=make_counts(), **(metadata if has_own_metadata else {}))
    photo = np.zeros((48, 64, 3), np.uint8)
    sequence = dataclasses.replace(thermart.load(source, pitch_mm=2), photo=photo)
    thermart.analyze(sequence, ["pct"]).save(directory)
    analyze_with_api(source, directory, fps=2)
    stored = thermart.Result.load(directory)
    assert (stored.summary.input.pitch_mm, stored.photo.shape) == (2, photo.shape)
    analyze_with_api(source, directory, fps=2, pitch_mm=1.0)
    assert thermart.Result.load(directory).summary.input.pitch_mm == 1
