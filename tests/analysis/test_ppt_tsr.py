import numpy as np
import pytest

from support.sequences import make_low_rank_frames
from thermart import ThermartError
from thermart.analysis import frame_stack
from thermart.analysis.excitation import find_phases
from thermart.analysis.ppt import Spectrum, ppt
from thermart.analysis.tsr import estimate_pulse_and_baseline, tsr
from thermart.pipeline.frame_file import TemporaryFrameFile

rng = np.random.default_rng(0)
UNIFORM = np.arange(400) * 0.05
DROPPED = np.delete(UNIFORM, [3, 50, 51, 52, 53, 200, 301])
JITTERED = UNIFORM + np.pad(rng.uniform(-0.02, 0.02, 398), 1)
TWO_RATES = np.concatenate([UNIFORM[:100], UNIFORM[103::4]])
for_each_timing = pytest.mark.parametrize("times", [UNIFORM, DROPPED, JITTERED, TWO_RATES])


def create_pixel_row(*values):
    return np.reshape(values, (1, 1, -1))


def simulate_slab(times, thickness_s):
    """Simulate an insulated plate after a flash; `thickness_s` is thickness² / diffusivity."""
    echoes = np.arange(1, 60).reshape(-1, 1, 1, 1)
    times = times[:, None, None]
    return (1 + 2 * np.exp(-(echoes**2) * thickness_s / times).sum(axis=0)) / np.sqrt(times)


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
@pytest.mark.parametrize("harmonics", [20, 35, 99])
def test_ppt_is_the_fourier_transform_at_uniform_times(dtype, harmonics):
    frames = (make_low_rank_frames(81) * 100).astype(dtype)
    expected = np.fft.rfft(frames.astype(float), axis=0)[1 : harmonics + 1] * 2 / 81
    spectrum = ppt(frames, np.arange(81) / 4 + 1000, harmonics=harmonics)
    actual = spectrum.amplitude * np.exp(1j * spectrum.phase)
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    np.testing.assert_allclose(spectrum.frequencies_hz, np.fft.rfftfreq(81, 0.25)[1:][:harmonics])


@for_each_timing
def test_ppt_gives_the_phase_of_an_exponential_decay(times):
    decay_s = create_pixel_row(0.8, 1.5, 2.5)
    spectrum = ppt(293 + 5 * np.exp(-times[:, None, None] / decay_s), times, harmonics=4)
    # The sum of a geometric series, on the camera's 20 Hz grid.
    rate = 1 / decay_s + 2j * np.pi * np.arange(1, 5)[:, None, None] / 20
    expected = 5 * (1 - np.exp(-rate * 20)) / (1 - np.exp(-rate * 0.05)) * 2 / 400
    np.testing.assert_allclose(spectrum.frequencies_hz, np.arange(1, 5) / 20, rtol=1e-3)
    np.testing.assert_allclose(spectrum.phase, np.angle(expected), atol=0.012)
    np.testing.assert_allclose(spectrum.amplitude, np.abs(expected), rtol=0.012)


@for_each_timing
def test_tsr_of_a_semi_infinite_body_has_a_slope_of_minus_one_half(times):
    heat = create_pixel_row(2, 9)
    fit = tsr(293 + heat / np.sqrt(times + 0.05)[:, None, None], times, rest=293, pulse_s=-0.05)
    sample_s = fit.get_sample_times_s(8)
    np.testing.assert_allclose(
        fit.at(sample_s), np.log(heat / np.sqrt(sample_s)[:, None, None]), atol=1e-4
    )
    np.testing.assert_allclose(fit.at(sample_s, derivative=1), -0.5, atol=1e-4)
    np.testing.assert_allclose(fit.at(sample_s, derivative=2), 0, atol=1e-3)


@for_each_timing
def test_second_derivative_peaks_at_the_back_wall_time(times):
    thickness_s = create_pixel_row(3, 5, 8)
    fit = tsr(simulate_slab(times[2:], thickness_s), times[2:], degree=12)
    sample_s = np.geomspace(0.3, 10, 600)
    peak_s = sample_s[fit.at(sample_s, derivative=2).argmax(axis=0)]
    np.testing.assert_allclose(peak_s, thickness_s[0] / np.pi, rtol=0.04)


@pytest.mark.parametrize("baseline_frame_count", [0, 10])
@pytest.mark.parametrize("delay_s", [0.05, 0.02])
def test_pulse_time_and_baseline_are_estimated(baseline_frame_count, delay_s):
    elapsed_s = (np.arange(-baseline_frame_count, 300) * 0.05 + delay_s)[:, None, None]
    frames = 293 + np.where(
        elapsed_s > 1e-9, create_pixel_row(2, 3) / np.sqrt(abs(elapsed_s) + 1e-12), 0
    )
    times, means = np.arange(len(frames)) * 0.05, frames.mean(axis=(1, 2))
    pulse_s, rest = estimate_pulse_and_baseline(frames, times, means, find_phases(times, means))
    fit = tsr(frames, times, rest=rest, pulse_s=pulse_s)
    np.testing.assert_allclose(fit.at(fit.get_sample_times_s(8), derivative=1), -0.5, atol=0.01)


def test_file_read_in_batches_matches_an_array(monkeypatch):
    monkeypatch.setattr(frame_stack, "_BATCH_BYTES", 7 * 24 * 32 * 4)
    frames, spool = make_low_rank_frames(), TemporaryFrameFile((24, 32))
    for frame in frames:
        spool.append(frame)
    np.testing.assert_allclose(ppt(spool).real, ppt(frames).real, atol=1e-4)
    fits = [tsr(stack, rest=250, pulse_s=9.5).coefficients for stack in (spool, frames)]
    np.testing.assert_allclose(*fits, atol=1e-4)


def test_tsr_is_finite_where_noise_makes_the_rise_negative():
    assert np.isfinite(tsr(make_low_rank_frames(), rest=293).coefficients).all()


@pytest.mark.parametrize("method", [ppt, tsr])
@pytest.mark.parametrize("times", [[0, 1, 2], [0, 1, 1, 2], [0, 1, np.nan, 3]])
def test_invalid_times_are_rejected(method, times):
    with pytest.raises(ThermartError, match="time stamps"):
        method(np.ones((4, 2, 2)), times)


def test_phase_matches_arctan2_on_the_axes_at_any_magnitude_and_for_nan():
    rng = np.random.default_rng(0)
    values = [0, 1, -1, np.nan, *(rng.normal(size=300) * 10.0 ** rng.integers(-12, 12, 300))]
    real, imaginary = (grid[None] for grid in np.meshgrid(*[np.float32(values)] * 2))
    phase = Spectrum(np.ones(1), real, imaginary).phase
    np.testing.assert_allclose(phase, np.arctan2(imaginary, real, dtype=float), atol=1e-6)
    assert np.nanmax(np.abs(phase)) <= np.float32(np.pi)


def test_unwrapped_phase_is_continuous_across_pi():
    lags = create_pixel_row(3.0, 3.1, 3.2)
    spectrum = ppt(np.cos(2 * np.pi * np.arange(40)[:, None, None] / 40 + lags), harmonics=1)
    assert np.ptp(spectrum.phase) > 6
    np.testing.assert_allclose(spectrum.unwrapped_phase, lags, atol=1e-5)
