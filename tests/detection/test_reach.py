"""Detection limits measured by adding simulated gaps to a recording."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from support.sequences import simulate_inspection
from thermart.analysis.detection.detector_inputs import compute_detector_inputs
from thermart.analysis.detection.gap_injection import place_gaps
from thermart.analysis.detection.reach import estimate_min_index, measure_limits
from thermart.analysis.detection.transfer import TransferAccumulator, compute_transfer_images
from thermart.analysis.image_ops import label_components, sigmoid


@functools.cache
def build_uniform_view(shape):
    """Return the images of uniform paint that follows the demo panel's mean course, with noise."""
    sequence, rng = simulate_inspection(), np.random.default_rng(0)
    accumulator = TransferAccumulator((24, 32))
    for frame, time_s in zip(sequence.frames, sequence.times_s, strict=True):
        accumulator.push(np.float32(frame.mean() + rng.normal(0, 0.03, (24, 32))), time_s)
    transfer = compute_transfer_images(accumulator.get_sums())
    noise = np.float32(rng.normal(0, transfer.noise, (1 + len(transfer.bands), *shape)))
    transfer = replace(transfer, amplitude=transfer.amplitude.mean() + noise[0], bands=noise[1:])
    return transfer, compute_detector_inputs(transfer)


def measure_with_threshold(threshold, *, shape=(120, 160), sound=None, pitch_mm=1.0, calls=None):
    """Measure a detector that finds each change of the bands above `threshold` times the noise."""
    transfer, inputs = build_uniform_view(shape)

    def detect_changes(altered, window):
        change = np.linalg.norm(altered.bands - transfer.bands[:, *window], axis=0)
        if calls is not None:
            calls.append((window, change))
        labels, count = label_components(change > threshold * transfer.noise)
        for label in range(1, count + 1):
            labels[(labels == label) & (change < change[labels == label].max() / 2)] = 0
        return labels

    sound = np.ones(shape, bool) if sound is None else sound
    return measure_limits(
        transfer, inputs, sound, detect_changes, support="panel", pitch_mm=pitch_mm, binning=1
    )


def test_a_less_sensitive_detection_states_narrower_limits():
    sensitive, insensitive = measure_with_threshold(0.3), measure_with_threshold(15)
    assert sensitive.deepest_mm > insensitive.deepest_mm
    assert sensitive.smallest_mm <= insensitive.smallest_mm
    for reach in sensitive, insensitive:
        depths_mm, diameters_mm = np.transpose([(x.depth_mm, x.diameter_mm) for x in reach.limits])
        assert (np.diff([depths_mm, diameters_mm]) > 0).all()
        assert (reach.smallest_mm, reach.deepest_mm) == (diameters_mm[0], depths_mm[-1])
        assert reach.gap_mm == 0.1
        assert f"{diameters_mm[-1]:g} mm across and at most {depths_mm[-1]:g} mm deep" in reach.text
    assert measure_with_threshold(15) == insensitive


def test_a_detection_that_finds_nothing_states_no_limit():
    reach = measure_with_threshold(np.inf)
    assert reach.limits == ()
    assert reach.smallest_mm is reach.smallest_px is reach.deepest_mm is None


def test_without_a_scale_the_limits_are_in_pixels():
    reach = measure_with_threshold(0.3, pitch_mm=None)
    assert reach.limits is reach.smallest_mm is None
    assert f"{reach.smallest_px:.0f} pixels across" in reach.text


@pytest.mark.parametrize("side_px", [0, 12])
def test_too_little_sound_paint_leaves_the_limits_unmeasured(side_px):
    sound = np.zeros((120, 160), bool)
    sound[:side_px, :side_px] = True
    reach = measure_with_threshold(0.3, sound=sound)
    assert reach.limits is reach.deepest_mm is None


def test_a_large_view_is_sampled_in_six_bounded_windows_of_sound_paint():
    sound, calls = np.ones((240, 330), bool), []
    sound[:, :170] = False
    measure_with_threshold(3, shape=sound.shape, sound=sound, calls=calls)
    assert len(calls) == 6
    assert len({(rows.start, columns.start) for (rows, columns), _ in calls}) > 1
    for window, change in calls:
        assert change.shape == (120, 160)
        assert sound[window].flat[change.argmax()]


def test_placed_gaps_are_few_lie_on_sound_paint_and_do_not_touch():
    rng = np.random.default_rng(0)
    sound = np.ones((90, 120), bool)
    sound[30:50] = False
    diameters_px = rng.uniform(3, 16, 40)
    centres = place_gaps(rng, sound, diameters_px)
    rows, columns = np.indices(sound.shape)
    covered = np.any(
        [np.hypot(rows - r, columns - c) <= diameters_px[i] / 2 for i, (r, c) in centres.items()], 0
    )
    assert label_components(covered)[1] == len(centres) == 3
    assert sound[covered].all()
    assert covered.sum() < 0.05 * sound.sum()


@pytest.mark.parametrize(("midpoint", "slope"), [(1, 4), (2, 2), (3, 3)])
def test_nine_in_ten_are_found_above_the_estimated_index(midpoint, slope):
    rng, probabilities = np.random.default_rng(0), []
    for _ in range(20):
        indices = rng.normal(midpoint + 1.5 / slope, 0.6, 70)
        found = rng.random(70) < sigmoid(slope * (indices - midpoint))
        min_index = estimate_min_index(list(zip(indices, found, strict=True)))
        probabilities.append(sigmoid(slope * (min_index + np.log([1, 1.4, 2]) - midpoint)))
    assert np.mean(probabilities) == pytest.approx(0.9, abs=0.04)
