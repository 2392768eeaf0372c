import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import thermart
from support.sequences import (
    assert_same_maps,
    compute_cosines,
    compute_svd_maps,
    make_low_rank_frames,
    simulate_inspection,
)
from thermart import Sequence, ThermartError
from thermart.analysis.scene_signature import SceneSignature
from thermart.domain.inspection import Region
from thermart.domain.methods import METHODS, get_map_label
from thermart.domain.sequence import FrameRecord
from thermart.models.cae import Cae, CaeStream
from thermart.models.generator import DEMO_GENERATOR
from thermart.models.model_set import ModelSet
from thermart.pipeline import methods as pipeline_methods
from thermart.pipeline.analysis import Analysis
from thermart_hardware.virtual.scene.panel import build_demo_panel
from thermart_hardware.virtual.scene.sensor import Sensor

DETECTION_MAPS = {"defects", "contrast", "findings", "structures", "visible"}


def get_note_texts(result):
    return {note.code: note.text for note in result.summary.quality}


def test_the_default_result_has_the_documented_maps():
    sequence = simulate_inspection()
    result = thermart.analyze(sequence)
    stacks = {"pct", "cpct", "pct_standardized", "cpct_standardized"}
    assert set(result.maps) == stacks | DETECTION_MAPS | {"slices"}
    assert {result.maps[name].shape for name in stacks} == {(8, 48, 64)}
    assert {result.maps[name].shape for name in DETECTION_MAPS} == {(48, 64)}
    assert {finding.id for finding in result.findings} == set(result.maps["findings"].flat) - {0}
    assert set(result.summary.models) == {"cae", "detector", "step_detector"}
    for name, frames in (
        ("pct", sequence.frames),
        ("cpct", Cae().denoise_frames(sequence.frames, "kelvin")),
    ):
        assert_same_maps(result.maps[name][:3], compute_svd_maps(frames, 3), 0.999)
        standardized = compute_svd_maps(frames, 2, standardize=True)
        assert_same_maps(result.maps[f"{name}_standardized"][:2], standardized, 0.999)


def test_every_method_is_registered_and_each_of_its_maps_has_a_label():
    assert list(pipeline_methods.REGISTRY) == list(METHODS)
    names = [name for name, info in METHODS.items() if info.model_kind != "generator"]
    map_names = (
        set(thermart.analyze(simulate_inspection(), names).maps) - DETECTION_MAPS - {"slices"}
    )
    assert map_names >= set(names)
    assert not map_names & set(map(get_map_label, map_names))


@pytest.mark.parametrize("megabytes", [100, 0])
def test_previews_leave_the_result_bit_identical(monkeypatch, megabytes):
    monkeypatch.setattr(pipeline_methods, "_MEASURED_MB", megabytes)
    sequence, methods = simulate_inspection(), ["pct", "cpct", "spct", "ppt", "tsr"]
    analysis = Analysis((48, 64), unit="kelvin", methods=methods, pitch_mm=sequence.pitch_mm)
    first_indices, previous_maps, buffer = {}, {}, np.empty((48, 64), np.float32)
    for index, record in enumerate(sequence.iter_records()):
        buffer[:] = record.pixels
        analysis.push(record._replace(pixels=buffer))
        preview = analysis.get_preview()
        for name, maps in preview.components.items():
            assert (
                name not in previous_maps or compute_cosines(maps[:1], previous_maps[name][:1]) > 0
            )
            previous_maps[name] = maps
        for name in [*preview.components, *(preview.assessment.maps if preview.assessment else ())]:
            first_indices.setdefault(name, index)
    assert first_indices["pct"] == first_indices["cpct"] == 1
    assert first_indices["spct"] < 35 < first_indices["defects"] < 60
    previewed, offline = (
        analysis.finalize(frames=sequence.frames),
        thermart.analyze(sequence, methods),
    )
    assert previewed.summary.settings["pct"] == {"exact": bool(megabytes)}
    assert previewed.findings == offline.findings
    assert previewed.summary.input.sha256 == offline.summary.input.sha256
    np.testing.assert_equal(previewed.maps, offline.maps)


def test_the_result_is_bit_identical_for_any_thread_count():
    results = []
    for thread_count in 1, 2:
        with threadpool_limits(thread_count, "blas"):
            results.append(thermart.analyze(simulate_inspection()).maps)
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("failing_index", [10, 79])
def test_a_denoiser_that_fails_on_another_thread_fails_the_analysis(monkeypatch, failing_index):
    indices = iter(range(80))

    def push(self, frame):
        if next(indices) == failing_index:
            raise ThermartError("not finite")
        return frame

    monkeypatch.setattr(CaeStream, "push", push)
    with threadpool_limits(2, "blas"), pytest.raises(ThermartError, match="not finite"):
        thermart.analyze(simulate_inspection())


def test_a_region_is_analysed_alone_and_the_rest_is_not_visible():
    sequence = simulate_inspection()
    region = Region(top=8, left=20, height=30, width=40)
    result = thermart.analyze(sequence, ["pct", "ppt"], region=region)
    outside = np.ones((48, 64), bool)
    outside[8:38, 20:60] = False
    for name in "pct", "ppt", "visible", "findings":
        assert not result.maps[name][..., outside].any()
    inside = sequence.frames[:, 8:38, 20:60]
    assert_same_maps(result.maps["pct"][:3, 8:38, 20:60], compute_svd_maps(inside, 3), 0.999)


def test_obscured_frames_do_not_affect_the_maps():
    sequence = simulate_inspection()
    frames, obscured = sequence.frames.copy(), np.isin(np.arange(80), [35, 36, 37])
    frames[obscured, 10:30, 10:30] += 1.5
    result = thermart.analyze(replace(sequence, frames=frames, obscured=obscured), ["pct"])
    assert_same_maps(result.maps["pct"][:3], compute_svd_maps(frames[~obscured], 3), 0.999)
    assert result.summary.settings["frames_used"] == 77
    assert result.summary.dose.lamp_s == 30


def test_non_finite_pixels_corrupt_no_map():
    sequence = simulate_inspection()
    frames = sequence.frames.copy()
    frames[:, 3, 3], frames[20, 9, 9], frames[50] = np.nan, np.inf, np.nan
    result = thermart.analyze(replace(sequence, frames=frames), "pct,cpct,spct,ppt,tsr")
    assert all(np.isfinite(values).all() for values in result.maps.values())
    assert_same_maps(result.maps["pct"][:2], compute_svd_maps(sequence.frames, 2), 0.99)


def test_without_lamps_the_phases_are_inferred_with_a_note():
    recorded = thermart.analyze(simulate_inspection(), [])
    inferred = thermart.analyze(replace(simulate_inspection(), lamps=None), [])
    assert "phases-inferred" not in get_note_texts(recorded)
    assert "heating from 5 s to 35 s" in get_note_texts(inferred)["phases-inferred"]
    assert inferred.summary.dose.lamp_s == recorded.summary.dose.lamp_s == 30


def test_the_dose_is_that_of_the_warmest_area():
    times_s = np.arange(40.0)
    rise = np.interp(times_s, [4, 14, 34], [0, 2, 0])[:, None, None]
    shading = np.where(np.arange(32) < 16, 1, 0.5) * np.ones((32, 1))
    noise = np.random.default_rng(0).normal(0, 0.002, (40, 32, 32))
    frames = (293.15 + rise * shading + noise).astype(np.float32)
    frames[14, 5, 5] += 1
    sequence = Sequence(
        frames=frames, unit="kelvin", times_s=times_s, lamps=(times_s >= 4) & (times_s < 14)
    )
    dose = thermart.analyze(sequence, []).summary.dose
    assert (dose.lamp_s, dose.peak_rise_k, dose.peak_celsius) == pytest.approx(
        (10, 2, 22), abs=0.03
    )
    assert dose.kelvin_seconds == pytest.approx(30, abs=0.5)


def test_a_dose_that_cannot_be_known_is_not_given():
    sequence = simulate_inspection()
    counts = thermart.analyze(replace(sequence, unit="counts"), []).summary.dose
    assert (counts.lamp_s, counts.peak_rise_k, counts.peak_celsius) == (30, None, None)
    untimed = thermart.analyze(replace(sequence, timed=False), []).summary.dose
    assert untimed.lamp_s is untimed.kelvin_seconds is None
    cooling = Sequence(frames=sequence.frames[36:], unit="kelvin", times_s=sequence.times_s[36:])
    assert thermart.analyze(cooling, []).summary.dose.peak_rise_k is None


def test_the_input_hash_depends_on_every_pixel_and_time():
    sequence = simulate_inspection()
    frames = sequence.frames.copy()
    frames[-1, -1, -1] += 0.001
    variants = (
        sequence,
        replace(sequence, frames=frames),
        replace(sequence, times_s=np.arange(1, 81)),
    )
    assert len({thermart.analyze(variant, []).summary.input.sha256 for variant in variants}) == 3


@pytest.mark.parametrize("frame_count", [3, 5, 20, 37])
def test_a_run_that_ended_early_still_has_a_result(frame_count):
    complete = simulate_inspection()
    sequence = replace(
        complete,
        frames=complete.frames[:frame_count],
        times_s=complete.times_s[:frame_count],
        lamps=complete.lamps[:frame_count],
    )
    result = thermart.analyze(sequence, ["pct", "cpct", "spct", "ppt"])
    assert all(np.isfinite(values).all() for values in result.maps.values())
    assert result.summary.input.frames == frame_count


@pytest.mark.parametrize(
    ("changes", "options", "expected_error"),
    [
        ({"frames": np.zeros((2, 9, 9))}, {}, "too few frames"),
        ({"frames": np.full((80, 9, 9), np.nan)}, {}, "0 of 80"),
        ({"times_s": np.zeros(80)}, {}, "time stamps"),
        ({"lamps": np.zeros(3, bool)}, {}, "expected 80 values of lamps.* got 3"),
        ({"pitch_mm": float("nan")}, {}, "pitch_mm must be from"),
        ({"pitch_mm": 1e-300}, {}, "pitch_mm must be from"),
        ({}, {"methods": ["pca"]}, "no method 'pca'"),
        ({}, {"methods": ["gpct"]}, "needs a generator"),
        ({}, {"components": 0}, "from 1 to 32"),
        ({}, {"region": Region(top=40, left=0, height=9, width=9)}, "48 high and 64 wide"),
        ({}, {"models": ["absent.onnx"]}, "no model file"),
    ],
)
def test_invalid_input_is_refused_with_its_cause(changes, options, expected_error):
    with pytest.raises(ThermartError, match=expected_error):
        thermart.analyze(replace(simulate_inspection(), **changes), **options)


def test_memory_does_not_grow_with_the_frames(monkeypatch):
    monkeypatch.setattr(pipeline_methods, "_MEASURED_MB", 0)
    frames, allocated_bytes = make_low_rank_frames(900, (40, 50)), []
    tracemalloc.start()
    try:
        analysis = Analysis((40, 50), unit="counts", methods=["pct", "ppt"])
        for index, frame in enumerate(frames):
            analysis.push(FrameRecord(frame, index))
            allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert max(allocated_bytes[600:]) - max(allocated_bytes[:600]) < 0.1 * frames[600:].nbytes


def test_tsr_of_a_pulse_that_spans_frames_fits_only_the_cooling():
    times_s = np.arange(300) * 0.05
    rise = np.sqrt(np.maximum(times_s - 0.5, 0)) - np.sqrt(np.maximum(times_s - 0.8, 0))
    frames = 293 + 20 * rise[:, None, None] * np.linspace(1, 2, 20) * np.ones((20, 1))
    frames += np.random.default_rng(0).normal(0, 1e-3, frames.shape)
    sequence = Sequence(frames=frames.astype(np.float32), unit="kelvin", times_s=times_s)
    result = thermart.analyze(sequence, ["tsr"])
    assert result.summary.settings["tsr"]["pulse_s"] == pytest.approx(0.65, abs=0.06)
    np.testing.assert_allclose(result.maps["tsr"][3:], -0.5, atol=0.05)


def test_a_generator_adds_gpct_for_its_own_painting_and_changes_no_finding():
    panel, sensor, frames = build_demo_panel(rise_k=6), Sensor((240, 320)), []
    times_s = np.arange(0, 270, 10.0)
    for time_s in times_s:
        frames.append(sensor.read_frame(panel.compute_apparent_k()))
        panel.advance_time(10, (time_s < 90,) * 2)
    sequence = Sequence(frames=np.stack(frames), unit="kelvin", times_s=times_s, lamps=times_s < 90)
    models = ModelSet.load(["gpct"], generator=DEMO_GENERATOR)
    without_gpct = thermart.analyze(sequence, [])
    result = thermart.analyze(sequence, ["gpct"], models=models)
    generated = models.generator.generate_frames(SceneSignature.from_frames(sequence.frames))
    expected = compute_svd_maps(np.concatenate([sequence.frames, generated]), 3)
    assert_same_maps(result.maps["gpct"][:3], expected, 0.999)
    assert "not evidence" in get_note_texts(result)["generated-frames"]
    detection_names = DETECTION_MAPS | {"slices"}
    np.testing.assert_equal(
        {name: result.maps[name] for name in detection_names}, without_gpct.maps
    )

    mirrored = replace(sequence, frames=sequence.frames[:12, :, ::-1], lamps=None)
    with pytest.raises(ThermartError, match="another painting"):
        thermart.analyze(replace(mirrored, times_s=np.arange(12)), [], models=[DEMO_GENERATOR])
    analysis = Analysis((240, 320), unit="kelvin", methods=["pct", "gpct"], models=models)
    for index, frame in enumerate(mirrored.frames):
        analysis.push(FrameRecord(frame, index))
    partial_result = analysis.finalize()
    assert set(partial_result.maps) == detection_names | {"pct", "pct_standardized"}
    assert "another painting" in get_note_texts(partial_result)["method-left-out"]
