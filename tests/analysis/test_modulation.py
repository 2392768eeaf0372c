"""Pulse trains, lock-in and codes, with and without a lamp signal."""

import numpy as np
import pytest
from scipy import signal

from thermart.analysis.dose import DoseAccumulator, compute_lamp_time_s
from thermart.analysis.excitation import build_timeline

SINE = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(200) / 40)
SCHEDULES = {
    "pulses": ("pulses", 8, np.tile(np.arange(30) < 4, 8)),
    "single-frame pulses": ("pulses", 5, np.tile(np.arange(20) < 1, 5)),
    "wall pulses": ("pulses", 3, np.tile(np.arange(290) < 70, 3)),
    "square": ("square", 6, np.tile(np.arange(30) < 15, 6)),
    "fast square": ("square", 20, np.tile(np.arange(8) < 4, 20)),
    "sine": ("sine", 5, SINE),
    "code": ("code", 4, np.repeat([1, 0, 1, 1, 1, 0, 0, 0, 1, 0, 1, 1], 8)),
}


def simulate_means(power, noise_k=0.003):
    """Return the times, means and lamp states of a thick body that peaks at 1 K."""
    power = np.concatenate([np.zeros(10), power, np.zeros(20)])
    times_s = np.arange(len(power), dtype=float)
    rise = signal.lfilter(np.diff(np.sqrt(times_s), prepend=0), 1, power)
    noise = np.random.default_rng(0).normal(0, noise_k, len(power))
    return times_s, 293 + rise / rise.max() + noise, power > 0.5


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_has_its_waveform_count_and_lamp_time(name, is_recorded):
    waveform, count, power = SCHEDULES[name]
    times_s, means, lamps_on = simulate_means(power)
    timeline = build_timeline(times_s, means, lamps_on if is_recorded else None)
    phases = timeline.phases
    assert (phases.kind, phases.waveform, phases.pulse_count) == ("pulses", waveform, count)
    assert (phases.inferred, phases.starts_at_rest) == (not is_recorded, True)
    assert f"{count} " in phases.text
    assert compute_lamp_time_s(timeline) == pytest.approx(power.sum(), rel=0.1)
    assert np.mean(timeline.excitation.sample_states(times_s) == lamps_on) > 0.9


@pytest.mark.parametrize("offset_k", [-0.3, 0.3])
@pytest.mark.parametrize("index", [25, 60, 110])
@pytest.mark.parametrize(
    ("power", "expected_count"), [(np.arange(150) < 40, 1), (SCHEDULES["pulses"][2], 8)]
)
def test_a_shutter_step_is_no_pulse(power, expected_count, index, offset_k):
    times_s, means, _ = simulate_means(power)
    means[index:] += offset_k
    assert build_timeline(times_s, means).phases.pulse_count == expected_count


def test_a_train_that_is_recorded_from_its_middle_has_no_lamp_time():
    times_s, means, _ = simulate_means(SCHEDULES["pulses"][2])
    timeline = build_timeline(times_s[48:], means[48:])
    assert (timeline.phases.pulse_count, timeline.phases.starts_at_rest) == (6, False)
    assert compute_lamp_time_s(timeline) is None


def test_the_rise_under_a_sine_counts_from_before_its_first_quarter():
    times_s, means, lamps_on = simulate_means(SINE, noise_k=0)
    accumulator = DoseAccumulator()
    for time_s, mean, is_on in zip(times_s, means, lamps_on.tolist(), strict=True):
        accumulator.push(np.full((4, 4), mean, np.float32), time_s, is_on)
    dose = accumulator.compute_dose(build_timeline(times_s, means, lamps_on), timed=True)
    assert dose.peak_rise_k == 1
