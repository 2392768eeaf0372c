import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thermart.analysis.excitation import find_phases

FLUCTUATION = np.sin(np.arange(300)[:, None] / [9, 5.3, 2.2]).sum(1)


def simulate_step(times_s, on_s, off_s, *, lag_s=0.0):
    """Return the temperature of a thick body under a lamp with a rise time of `lag_s`."""
    rise = np.sqrt(np.maximum(times_s - on_s, 0) + lag_s) - np.sqrt(
        np.maximum(times_s - off_s, 0) + lag_s
    )
    return 293 + 3 * rise / rise.max()


def add_noise(means, noise=0.003, seed=0):
    return means + np.random.default_rng(seed).normal(0, noise, len(means))


@settings(max_examples=60)
@given(st.integers(0, 60), st.integers(4, 120), st.integers(10, 200), st.sampled_from([0, 2, 30]))
def test_heating_is_dated_to_a_frame(baseline_s, heat_s, cool_s, lag_s):
    times_s = np.arange(baseline_s + heat_s + cool_s, dtype=float)
    means = add_noise(
        simulate_step(times_s, baseline_s, baseline_s + heat_s, lag_s=lag_s), seed=cool_s
    )
    phases = find_phases(times_s, means)
    assert (phases.kind, phases.inferred) == ("step", True)
    assert abs(phases.heating - baseline_s) <= 1
    assert abs(phases.cooling - baseline_s - heat_s) <= 1


def test_a_fast_camera_and_uneven_times_give_the_same_seconds():
    times_s = np.cumsum(np.random.default_rng(0).choice([0.02, 0.04], 2000))
    phases = find_phases(times_s, add_noise(simulate_step(times_s, 8, 20)))
    assert times_s[[phases.heating, phases.cooling]] == pytest.approx([8, 20], abs=0.15)


def test_recorded_lamp_states_take_precedence_over_the_means():
    times_s = np.arange(50.0)
    phases = find_phases(times_s, simulate_step(times_s, 5, 20), (times_s >= 7) & (times_s < 30))
    assert (phases.kind, phases.heating, phases.cooling) == ("step", 7, 30)
    assert not phases.inferred


def test_drift_with_the_lamps_off_is_no_heating():
    times_s = np.arange(50.0)
    assert find_phases(times_s, add_noise(times_s / 100), [False] * 50).kind == "none"
    assert find_phases(times_s, add_noise(times_s / 100), [None] * 50).kind == "heating"


@pytest.mark.parametrize("rate_hz", [1, 100])
def test_a_flash_is_distinguished_from_a_step(rate_hz):
    means = np.concatenate([np.zeros(10), 8 / np.sqrt(np.arange(1, 200))])
    phases = find_phases(np.arange(209) / rate_hz, add_noise(means))
    assert (phases.kind, phases.heating, phases.cooling) == ("flash", 9, 10)


def test_a_flash_that_fades_within_a_few_frames_is_detected():
    means = np.concatenate([np.zeros(3), 8 * np.exp(-np.arange(100))])
    phases = find_phases(np.arange(103) / 10, add_noise(means))
    assert (phases.kind, phases.heating, phases.cooling) == ("flash", 2, 3)


def test_cooling_alone_has_no_baseline():
    times_s = np.arange(1.0, 80)
    phases = find_phases(times_s, add_noise(300 + 4 / np.sqrt(times_s)))
    assert (phases.kind, phases.cooling, phases.starts_at_rest) == ("cooling", 0, False)


def test_an_outlier_or_a_missing_frame_does_not_change_the_phases():
    times_s = np.arange(100.0)
    means = add_noise(simulate_step(times_s, 10, 40))
    means[70], means[4], means[25] = 320, 280, np.nan
    phases = find_phases(times_s, means)
    assert (phases.kind, phases.heating, phases.cooling) == ("step", 10, 40)


@pytest.mark.parametrize(
    "means",
    [np.full(50, 293.0), add_noise(np.zeros(300)), FLUCTUATION, [1.0, 2.0], []],
)
def test_means_without_a_trend_have_kind_none(means):
    assert find_phases(np.arange(len(means)), means).kind == "none"


def test_real_auto_scaled_video_has_no_trend(shared):
    with np.load(shared / "samples/cfrp-cooling.npz") as archive:
        means = archive["frames"].mean(axis=(1, 2))
    assert find_phases(np.arange(len(means)), means).kind == "none"
