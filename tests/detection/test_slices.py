"""Depth slices of a textured view, to which gaps are added from their analytic response."""

import functools
import subprocess
import sys

import numpy as np
import pytest

from thermart.analysis.detection import gap_response
from thermart.analysis.detection.detector_inputs import compute_detector_inputs
from thermart.analysis.detection.matched_filter import WAVENUMBERS_PER_PX, MatchedFilterBank
from thermart.analysis.detection.slices import compute_anomaly_slices, compute_depth_slices
from thermart.analysis.detection.transfer import TransferAccumulator, compute_transfer_images
from thermart.analysis.image_ops import blur_image, dilate_mask

SHAPE = (72, 96)
ROWS, COLUMNS = np.indices(SHAPE)
TIMES_S = np.arange(120.0)
COURSE_K = 0.5 * (np.sqrt(np.maximum(TIMES_S - 5, 0)) - np.sqrt(np.maximum(TIMES_S - 40, 0)))
NOISE_K = 0.04


def make_disc(row, column, radius_px):
    return np.hypot(ROWS - row, COLUMNS - column) < radius_px


@functools.cache
def build_sound_frames():
    rng = np.random.default_rng(0)
    absorption = np.exp(blur_image(rng.standard_normal(SHAPE, np.float32), 1.5))
    return absorption, np.multiply.outer(COURSE_K, absorption) + rng.normal(
        0, NOISE_K, (len(TIMES_S), *SHAPE)
    )


def build_frames(gaps=()):
    """Return frames with a gap of 0.1 mm for each pair of mask and depth in millimetres."""
    absorption, frames = build_sound_frames()
    courses = gap_response.compute_lag_courses(TIMES_S, COURSE_K)
    for mask, depth_mm in gaps:
        layers = gap_response.NOMINAL_LAYERS["panel"]
        change_k = courses @ gap_response.compute_gap_coefficients(layers, depth_mm, 0.1)
        frames = frames + np.multiply.outer(change_k, blur_image(absorption * mask, 1))
    return np.float32(frames)


def compute_slices(frames, *, paint=None, support="panel"):
    accumulator = TransferAccumulator(frames.shape[1:])
    for frame, time_s in zip(frames, TIMES_S, strict=True):
        accumulator.push(frame, time_s)
    transfer = compute_transfer_images(accumulator.get_sums(), paint)
    inputs = compute_detector_inputs(transfer, paint=paint)
    return compute_depth_slices(transfer, inputs, paint=paint, support=support, pitch_mm=3.0)


def test_a_sound_view_is_unit_noise_up_to_its_borders():
    images = compute_slices(build_frames()).images
    assert images.mean((1, 2)) == pytest.approx(0, abs=0.1)
    assert images.std((1, 2)) == pytest.approx(1, abs=0.15)
    border = dilate_mask(~np.pad(np.ones((70, 94), bool), 1), 1)
    assert images[:, border].std() < 1.15
    assert images.max() < 5


def test_each_gap_is_positive_and_strongest_near_its_depth():
    gaps = [(make_disc(20, 20, 7), 0.13), (make_disc(50, 48, 7), 0.65), (make_disc(20, 76, 7), 1.5)]
    slices = compute_slices(build_frames(gaps))
    lows_mm, highs_mm = np.transpose(slices.depths_mm)
    assert len(lows_mm) == len(slices.images) <= 8
    assert (lows_mm < highs_mm).all() and (lows_mm[1:] == highs_mm[:-1]).all()
    indices = []
    for mask, depth_mm in gaps:
        means, expected_index = slices.images[:, mask].mean(1), np.searchsorted(highs_mm, depth_mm)
        assert means[expected_index] > 8
        assert abs(means.argmax() - expected_index) <= 1
        indices.append(means.argmax())
    assert indices == sorted(set(indices))


@pytest.mark.parametrize("radius_px", [25, 38])
def test_a_gap_under_much_of_the_view_is_not_fitted_away(radius_px):
    gap = make_disc(40, 40, radius_px)
    contrast = compute_slices(build_frames([(gap, 0.6)])).make_maps(SHAPE)["contrast"]
    assert np.quantile(contrast[gap], 0.05) > 12
    assert np.median(contrast[~dilate_mask(gap, 8)]) < 3


@pytest.mark.parametrize("support", ["canvas", None])
def test_a_stretcher_bar_is_background(support):
    bar, gap = abs(COLUMNS - 35) < 10, make_disc(30, 75, 6)
    frames = build_frames([(gap, 0.2)])
    frames -= np.multiply.outer(np.cumsum(COURSE_K) / 400, bar * build_sound_frames()[0])
    contrast = compute_slices(frames, support=support).images.max(0)
    assert np.median(contrast[bar]) < 3
    assert contrast[gap].mean() > 12


def test_areas_outside_the_paint_are_zero_and_do_not_inflate_the_background():
    gap, paint = make_disc(36, 60, 6), COLUMNS >= 25
    frames = build_frames([(gap, 0.6)])
    expected = compute_slices(frames).images.max(0)[gap].mean()
    frames[:, :, :23] = np.random.default_rng(1).normal(0, 1, (len(TIMES_S), SHAPE[0], 23))
    images = compute_slices(frames, paint=paint).images
    assert not images[:, ~paint].any()
    assert images.max(0)[gap].mean() > 0.6 * expected


def test_the_filter_is_linear_for_a_given_background():
    rng = np.random.default_rng(2)
    bank = MatchedFilterBank(rng.random((len(WAVENUMBERS_PER_PX), 3, 2)), [(1, 1), (2, 2)])
    noise = rng.standard_normal((3, *SHAPE), np.float32)
    first, second = 10 * rng.standard_normal((2, 3, *SHAPE), np.float32) * make_disc(36, 75, 5)
    weights = np.float32(COLUMNS < 55)
    base, with_first, with_second, with_both = (
        bank.filter_residuals(noise + change, weights)
        for change in (0, first, second, 3 * first - second)
    )
    assert abs(with_first - base).max() > 3
    np.testing.assert_allclose(
        with_both - base, 3 * (with_first - base) - (with_second - base), atol=1e-3
    )


def test_slices_do_not_depend_on_the_unit_of_the_frames():
    frames = build_frames([(make_disc(36, 48, 6), 0.6)])
    np.testing.assert_allclose(
        compute_slices(128 * frames).images, compute_slices(frames).images, rtol=0.02, atol=0.1
    )


def test_slices_import_neither_the_findings_nor_a_model():
    code = "import sys, thermart.analysis.detection.slices; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "thermart.analysis.detection.slices" in modules
    assert not {"thermart.analysis.detection.findings", "thermart.models.detector"} & set(modules)


def test_depths_are_withheld_without_a_support():
    assert compute_slices(build_frames(), support=None).depths_mm is None


@pytest.mark.parametrize("shape", [(8, 8), (24, 24)])
@pytest.mark.parametrize("scale", [0, 1])
def test_tiny_and_constant_views_give_finite_slices(shape, scale):
    frames = scale * build_frames()[:, : shape[0], : shape[1]]
    assert np.isfinite(compute_slices(frames).images).all()
    assert np.isfinite(compute_anomaly_slices(frames[30:38], np.ones(shape, bool)).images).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_anomaly_slices_are_positive_over_an_anomaly_of_either_sign(sign):
    gap, usable = make_disc(36, 60, 6), COLUMNS >= 10
    sound, damaged = (
        compute_anomaly_slices(sign * build_frames(gaps)[[40, 10, 20, 30, 50, 70, 110]], usable)
        for gaps in ([], [(gap, 0.6)])
    )
    assert damaged.depths_mm is None
    assert damaged.images[0, gap].mean() > 8
    assert not damaged.images[:, ~usable].any()
    assert sound.images[:, usable].std() == pytest.approx(1, abs=0.15)
    assert sound.images.max() < 5
