import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import thermart
from support.sequences import (
    assert_same_maps,
    compute_cosines,
    compute_svd_maps,
    make_low_rank_frames,
)
from thermart import IncrementalPCT, ThermartError


def push_frames(frames, components=8, **options):
    incremental = IncrementalPCT(frames.shape[1:], components, **options)
    for frame in frames:
        incremental.push(frame)
    return incremental


def compute_incremental_maps(frames, components=8, **options):
    return push_frames(frames, components, **options).maps()


for_each_implementation = pytest.mark.parametrize(
    "method", [thermart.pct, compute_incremental_maps]
)
for_each_variant = pytest.mark.parametrize("standardize", [False, True])


@pytest.mark.parametrize("name", ["reference/inserts.npz", "samples/cfrp-cooling.npz"])
def test_all_components_of_the_public_sequences_are_exact(shared, name):
    with np.load(shared / name) as archive:
        frames = archive["frames"]
    if frames.dtype == np.uint16:
        frames = frames * np.float32(0.01)
    incremental = push_frames(frames[:-3])
    for frame in frames[-3:]:
        incremental.push(frame)
        maps = incremental.maps()
    expected = compute_svd_maps(frames)
    assert_same_maps(maps, expected)
    assert_same_maps(thermart.pct(frames), expected)


@for_each_implementation
@for_each_variant
@pytest.mark.parametrize("noise_k", [0.02, 0])
def test_maps_are_the_singular_vectors(method, standardize, noise_k):
    frames = make_low_rank_frames(noise_k=noise_k)
    maps = method(frames, standardize=standardize)
    assert maps.shape == (8, 24, 32)
    assert maps.dtype == np.float32
    assert np.linalg.norm(maps, axis=(1, 2)) == pytest.approx(1, abs=1e-5)
    assert_same_maps(maps, compute_svd_maps(frames, standardize=standardize))


@for_each_implementation
@for_each_variant
@pytest.mark.parametrize(
    ("dtype", "gain", "offset"),
    [("u1", 3, 128), ("u2", 100, 60000), ("i2", 800, 0), ("i4", 100, 2e9), ("f8", 1e-6, 1e3)],
)
def test_no_dtype_overflows_or_loses_precision(method, standardize, dtype, gain, offset):
    frames = ((make_low_rank_frames().astype(float) - 293) * gain + offset).astype(dtype)
    assert_same_maps(
        method(frames, 6, standardize=standardize),
        compute_svd_maps(frames, 6, standardize=standardize),
    )


@for_each_implementation
@for_each_variant
@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, np.finfo(np.float32).min])
def test_invalid_values_are_forward_filled(method, standardize, invalid_value):
    filled = make_low_rank_frames()
    filled[:, 0, 0], filled[:3, 1, 1], filled[40:43, 2, 2], filled[50] = (
        0,
        293,
        filled[39, 2, 2],
        filled[49],
    )
    filled[3, 1, 1] = 293
    frames = filled.copy()
    frames[:, 0, 0] = frames[:3, 1, 1] = frames[40:43, 2, 2] = frames[50] = invalid_value
    original = frames.copy()
    maps = method(frames, standardize=standardize)
    assert_same_maps(maps, compute_svd_maps(filled, standardize=standardize))
    assert not maps[:, 0, 0].any()
    np.testing.assert_array_equal(frames, original)


@for_each_implementation
@for_each_variant
def test_maps_beyond_the_rank_are_zero(method, standardize):
    frames = make_low_rank_frames()[::20]
    maps = method(frames, standardize=standardize)
    assert_same_maps(maps[:3], compute_svd_maps(frames, 3, standardize=standardize))
    assert not maps[3:].any()
    repeated = method(np.tile(frames[:2], (10, 1, 1)), standardize=standardize)
    assert repeated[0].any()
    assert not repeated[1:].any()
    assert not method(np.full((12, 4, 5), 293.15), standardize=standardize).any()


@settings(max_examples=25)
@given(st.integers(2, 30), st.integers(1, 9), st.integers(1, 1100), st.integers(0, 99))
def test_any_size_gives_the_leading_component(frame_count, height, width, seed):
    frames = make_low_rank_frames(frame_count, (height, width), seed=seed)
    expected = compute_svd_maps(frames, 1)
    assert_same_maps(thermart.pct(frames)[:1], expected)
    assert_same_maps(compute_incremental_maps(frames)[:1], expected)


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (np.zeros((1, 4, 4)), "too few frames"),
        (np.zeros((4, 4)), r"\(T, H, W\)"),
        (np.zeros((4, 0, 4)), r"\(T, H, W\)"),
        (np.zeros((4, 4, 4), complex), "real numbers"),
    ],
)
def test_invalid_stack_is_rejected(frames, message):
    with pytest.raises(ThermartError, match=message):
        thermart.pct(frames)


def test_frame_of_another_shape_is_rejected_without_changing_state():
    frames = make_low_rank_frames()
    incremental = push_frames(frames)
    with pytest.raises(ThermartError, match=r"\(32, 24\)"):
        incremental.push(frames[0].T)
    assert_same_maps(incremental.maps(), compute_svd_maps(frames))


def test_incremental_maps_are_exact_at_every_frame_and_keep_their_signs():
    frames = make_low_rank_frames(50)
    incremental = IncrementalPCT((24, 32), 4)
    assert not incremental.maps().any()
    buffer, before = np.empty_like(frames[0]), None
    for frame_count, frame in enumerate(frames, 1):
        buffer[:] = frame
        incremental.push(buffer)
        maps = incremental.maps()
        if frame_count > 5:
            assert_same_maps(maps, compute_svd_maps(frames[:frame_count], 4))
            assert (compute_cosines(maps, before) > 0).all()
        before = maps.copy()
        maps *= -1
    np.testing.assert_array_equal(
        incremental.compute_final_maps(), push_frames(frames, 4).compute_final_maps()
    )


def test_largest_feature_is_positive():
    frames = np.zeros((20, 8, 8))
    frames[:, 3, 3] = np.arange(20)
    assert thermart.pct(frames)[0, 3, 3] == thermart.pct(-frames)[0, 3, 3] == pytest.approx(1)


def test_white_noise_is_exact_at_600_frames():
    frames = np.random.default_rng(1).normal(293, 0.05, (600, 30, 40)).astype(np.float32)
    assert_same_maps(compute_incremental_maps(frames), compute_svd_maps(frames))


@for_each_variant
def test_rank_truncation_keeps_a_long_sequence_accurate(standardize):
    frames = make_low_rank_frames(900, (40, 50))
    incremental = IncrementalPCT((40, 50), exact_frames=60, standardize=standardize)
    for index, frame in enumerate(frames):
        incremental.push(frame)
        if index % 25 == 0:
            incremental.maps()
    assert not incremental.is_exact
    assert_same_maps(incremental.maps(), compute_svd_maps(frames, standardize=standardize), 0.999)


def test_batch_pct_streams_a_long_sequence():
    frames = make_low_rank_frames(1600, (16, 20))
    assert_same_maps(thermart.pct(frames), compute_svd_maps(frames), 0.999)


@pytest.mark.parametrize("exact_frames", [600, 40])
def test_extra_frames_affect_one_call_only(exact_frames):
    frames = make_low_rank_frames(120)
    incremental = push_frames(frames[:90], exact_frames=exact_frames)
    assert_same_maps(
        incremental.compute_final_maps(extra_frames=frames[:89:-1]), compute_svd_maps(frames), 0.999
    )
    assert_same_maps(incremental.maps()[:5], compute_svd_maps(frames[:90], 5))


def test_mode_norms_are_the_singular_values():
    frames = make_low_rank_frames()
    matrix = frames.reshape(80, -1).astype(float)
    expected = np.linalg.svd(matrix - matrix.mean(axis=0), compute_uv=False)[:12]
    assert np.linalg.norm(push_frames(frames).compute_modes(12), axis=(1, 2)) == pytest.approx(
        expected, 1e-3
    )


def test_thread_count_does_not_affect_the_result_and_is_restored():
    frames = make_low_rank_frames(20, (120, 160))
    with threadpool_limits(1):
        single_threaded = thermart.pct(frames)
    with threadpool_limits(2):
        before = threadpool_info()
        np.testing.assert_array_equal(thermart.pct(frames), single_threaded)
        assert threadpool_info() == before


def test_second_pass_refines_a_component_near_the_noise_level():
    rng = np.random.default_rng(0)
    series = np.cos(np.pi * np.linspace(0, 1, 400)[:, None] * [1, 2]) * [30, 0.09]
    frames = np.tensordot(series, rng.choice([-1.0, 1.0], (2, 100, 120)), 1)
    frames = (frames + rng.standard_normal(frames.shape)).astype(np.float32)
    expected = [compute_svd_maps(frames, 2, standardize=flag) for flag in (False, True)]
    frames[7, 0, 0] = np.nan
    incremental = push_frames(frames, 4, exact_frames=100)
    assert abs(compute_cosines(incremental.compute_final_maps()[:2], expected[0])[1]) < 0.995
    for maps, exact in zip(incremental.compute_refined_maps(frames), expected, strict=True):
        assert_same_maps(maps[:2], exact, 0.999)
