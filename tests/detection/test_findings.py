"""The automatic map, from `thermart.analyze`, on a simulated painting with five air gaps."""

from dataclasses import replace

import numpy as np
import pytest

import thermart
from thermart.analysis import metrics
from thermart.domain.inspection import Region
from thermart.pipeline.analysis import Analysis
from thermart_hardware.virtual.foreign import apply_auto_scaling, crop_to_cooling, generate_plate
from thermart_hardware.virtual.scene import pictures
from thermart_hardware.virtual.scene.panel import build_demo_panel, generate_panel
from thermart_hardware.virtual.scene.sensor import SensorNoise
from thermart_hardware.virtual.simulate import record_panel

SHAPE = (144, 192)


def record_plan(panel, *, rise_k=3, heat_s=60, cool_s=100, baseline_s=10):
    plan = {"rise_k": rise_k, "heat_s": heat_s, "cool_s": cool_s, "baseline_s": baseline_s}
    return record_panel(
        np.random.default_rng(0), panel, noise=SensorNoise(), camera_faults=False, **plan
    )


def make_sequence(recording, **changes):
    sequence = thermart.Sequence(
        frames=recording.frames.copy(),
        unit="kelvin",
        times_s=recording.times_s,
        lamps=recording.lamps,
        pitch_mm=recording.panel.pitch_mm,
    )
    return replace(sequence, **changes)


def analyze_with_pct(sequence, **options):
    return thermart.analyze(sequence, ["pct"], **options)


def count_matches(result, panel):
    matches = metrics.match_findings(result.maps["findings"], panel.labels)
    return len(matches.found), len(matches.false)


def get_codes(result):
    return {note.code for note in result.summary.quality}


@pytest.fixture(scope="module")
def panel():
    return build_demo_panel(SHAPE)


@pytest.fixture(scope="module")
def gentle_recording(panel):
    return record_plan(panel)


@pytest.fixture(scope="module")
def result(gentle_recording):
    return analyze_with_pct(make_sequence(gentle_recording))


def test_each_gap_is_found_with_its_position_size_and_depth(result, panel):
    matches = metrics.match_findings(result.maps["findings"], panel.labels)
    assert (result.summary.path, matches.missed, matches.false) == ("detector", [], [])
    depth_hit_count = 0
    for label, finding_id in matches.found.items():
        finding, defect = result.findings[finding_id - 1], panel.defects[label - 1]
        centre = np.argwhere(panel.labels == label).mean(0)
        assert (finding.row, finding.column) == pytest.approx(centre, abs=2)
        assert finding.area_mm2**0.5 == pytest.approx(defect.area_mm2**0.5, abs=1.5)
        assert finding.area_px == np.count_nonzero(result.maps["findings"] == finding.id)
        depth_hit_count += finding.depth_mm[0] <= defect.depth_mm <= finding.depth_mm[1]
    assert depth_hit_count >= 4


def test_gilding_is_invisible_and_paint_is_visible(result, panel):
    assert result.maps["visible"][panel.gilded].mean() < 0.05
    assert result.maps["visible"][~panel.gilded].mean() > 0.99
    assert "gilded" in get_codes(result)


@pytest.mark.parametrize("seed", [2, 5])
def test_a_figure_on_a_gold_ground_is_normalized_by_its_paint(monkeypatch, seed):
    rows, columns = np.indices(SHAPE)
    gold = np.hypot(rows - 90, columns - 96) > 55
    monkeypatch.setattr(pictures, "generate_gilding", lambda rng, shape: gold)
    rng = np.random.default_rng([77, seed])
    icon = generate_panel(rng, SHAPE, support="wood", pitch_mm=0.9, gilding=True, defect_count=8)
    result = analyze_with_pct(make_sequence(record_plan(icon, heat_s=30)))
    assert gold.mean() > 0.6
    assert result.maps["visible"][gold].mean() < 0.05
    assert result.maps["visible"][~gold].mean() > 0.95
    assert not get_codes(result) & {"too-little-heat", "unheated", "uneven-light"}
    assert metrics.match_findings(result.maps["findings"], icon.labels * ~gold).found


@pytest.mark.parametrize(
    ("rise_k", "heat_s", "baseline_s", "min_found_count"),
    [(4, 90, 0, 5), (3, 90, 10, 5), (3, 8, 10, 4), (1.5, 90, 10, 4), (1.5, 4, 10, 2)],
    ids=["paper", "gentle weak lamps", "gentle strong", "fragile weak", "fragile strong"],
)
def test_the_detector_finds_gaps_under_every_plan(
    panel, rise_k, heat_s, baseline_s, min_found_count
):
    recording = record_plan(panel, rise_k=rise_k, heat_s=heat_s, baseline_s=baseline_s, cool_s=180)
    result = analyze_with_pct(make_sequence(recording))
    found_count, false_count = count_matches(result, panel)
    assert (result.summary.path, false_count) == ("detector", 0)
    assert found_count >= min_found_count


@pytest.mark.parametrize("unknown", [{"lamps": None}, {"pitch_mm": None}, {"unit": "counts"}])
def test_missing_metadata_loses_no_finding(gentle_recording, panel, unknown):
    result = analyze_with_pct(make_sequence(gentle_recording, **unknown))
    assert count_matches(result, panel) == (5, 0)
    assert (result.findings[0].area_mm2 is None) == ("pitch_mm" in unknown)


def test_uneven_and_dropped_frames_lose_no_finding(gentle_recording, panel):
    is_kept = np.random.default_rng(0).random(len(gentle_recording.frames)) > 0.25
    is_kept[[0, 10, 70]] = True
    times_s, lamps = gentle_recording.times_s[is_kept], gentle_recording.lamps[is_kept]
    result = analyze_with_pct(
        make_sequence(
            gentle_recording, frames=gentle_recording.frames[is_kept], times_s=times_s, lamps=lamps
        )
    )
    assert count_matches(result, panel) == (5, 0)
    assert "frames-lost" in get_codes(result)


def test_a_sound_painting_states_its_detection_limits():
    panel = generate_panel(np.random.default_rng(5), (96, 128), defect_count=0, support="wood")
    strong, weak = (
        analyze_with_pct(make_sequence(record_plan(panel, rise_k=k))).summary for k in (5, 1.2)
    )
    assert strong.findings == weak.findings == ()
    assert strong.verdict.startswith("Nothing found")
    assert "simulat" in strong.calibration
    assert strong.reach.smallest_mm <= weak.reach.smallest_mm
    assert strong.reach.deepest_mm > weak.reach.deepest_mm


@pytest.mark.parametrize("lamps", ["recorded", None])
@pytest.mark.parametrize("rise_k", [0.001, 0.12])
def test_too_little_heat_gives_the_could_not_see_verdict(panel, rise_k, lamps):
    sequence = make_sequence(record_plan(panel, rise_k=rise_k))
    result = analyze_with_pct(sequence if lamps else replace(sequence, lamps=None))
    assert not result.findings
    assert result.maps["visible"].mean() < 0.05
    assert result.summary.verdict.startswith("Could not see")
    assert "too-little-heat" in get_codes(result)


def test_saturated_paint_is_invisible(gentle_recording, panel):
    saturation_k = np.quantile(gentle_recording.frames[70], 0.9)
    result = analyze_with_pct(
        make_sequence(gentle_recording, frames=np.minimum(gentle_recording.frames, saturation_k))
    )
    assert result.maps["visible"][gentle_recording.frames[62] > saturation_k + 0.1].mean() < 0.05
    assert "saturated" in get_codes(result)
    assert count_matches(result, panel)[1] == 0


@pytest.mark.parametrize(
    ("frames", "warmer_k"), [(slice(40, 46), 10), (slice(90, 140), 10), (slice(90, 100), 2)]
)
def test_an_occluded_area_is_invisible_and_is_not_a_finding(
    gentle_recording, panel, frames, warmer_k
):
    sequence, hand = make_sequence(gentle_recording), np.s_[55:90, :30]
    sequence.frames[frames, *hand] += warmer_k
    result = analyze_with_pct(sequence)
    assert not result.maps["visible"][hand].any()
    assert result.maps["visible"].mean() > 0.8
    assert count_matches(result, panel) == (5, 0)
    assert any("hand" in note.text for note in result.summary.quality)


def test_one_failed_lamp_gives_the_uneven_light_note(gentle_recording, result):
    baseline = gentle_recording.frames[:10].mean(0)
    frames = baseline + (gentle_recording.frames - baseline) * np.linspace(
        1, 0.25, SHAPE[1], dtype=np.float32
    )
    assert "uneven-light" in get_codes(
        analyze_with_pct(make_sequence(gentle_recording, frames=frames))
    ) - get_codes(result)


def test_a_region_keeps_the_views_coordinates(gentle_recording, result):
    cropped = analyze_with_pct(
        make_sequence(gentle_recording), region=Region(top=90, left=50, height=54, width=142)
    )
    assert not cropped.maps["visible"][:90].any()
    assert "of the view" not in cropped.summary.verdict + str(cropped.summary.quality)
    positions = [
        [(finding.row, finding.column) for finding in each_result.findings if finding.row > 90]
        for each_result in (cropped, result)
    ]
    assert np.array(positions[0]) == pytest.approx(np.array(positions[1]), abs=1.5)


def test_the_preview_has_findings_from_early_in_the_cooling(gentle_recording, panel):
    analysis = Analysis(SHAPE, unit="kelvin", methods=["pct"], pitch_mm=panel.pitch_mm)
    for record in make_sequence(gentle_recording).iter_records():
        analysis.push(record)
        if assessment := analysis.get_preview().assessment:
            break
    assert 70 < record.time_s < 100
    assert len(metrics.match_findings(assessment.maps["findings"], panel.labels).found) >= 4


def test_the_best_slice_has_three_times_the_snr_of_pct(result, panel):
    pct_maps = np.concatenate([result.maps["pct"], result.maps["pct_standardized"]])
    pct_snrs, slice_snrs = (
        metrics.compute_best_snr(maps, panel.labels) for maps in (pct_maps, result.maps["slices"])
    )
    assert slice_snrs.mean() > 3 * pct_snrs.mean()


@pytest.mark.parametrize("video", [False, True])
def test_a_cooling_plate_takes_the_model_free_path(video):
    rng = np.random.default_rng(3)
    plate = generate_plate(rng, (106, 120), defect_count=3)
    recording = crop_to_cooling(record_plan(plate, rise_k=10, heat_s=3, cool_s=70))
    recording = apply_auto_scaling(rng, recording) if video else recording
    result = analyze_with_pct(make_sequence(recording, lamps=None, unit="counts", pitch_mm=None))
    assert (result.summary.path, count_matches(result, plate)) == ("model-free", (3, 0))
    assert all(finding.depth_mm is None for finding in result.findings)


@pytest.mark.parametrize(
    "shape", [(3, 40, 40), (5, 1, 1), (30, 2, 300), (20, 17, 16), (40, 30, 25)]
)
def test_small_frames_of_noise_give_the_could_not_see_verdict(shape):
    frames = np.random.default_rng(0).normal(293, 0.05, shape).astype(np.float32)
    times_s = np.arange(shape[0], dtype=float)
    result = analyze_with_pct(
        thermart.Sequence(frames=frames, unit="kelvin", times_s=times_s, lamps=times_s < 5)
    )
    assert result.summary.verdict.startswith("Could not see")
    assert all(np.isfinite(values).all() for values in result.maps.values())
