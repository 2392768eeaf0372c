import numpy as np
import pytest
from scipy import ndimage

from thermart.analysis.detection.time_bins import TimeBins
from thermart.analysis.preprocessing.preprocessor import FramePreprocessor
from thermart_hardware.virtual.scene.panel import build_demo_panel
from thermart_hardware.virtual.scene.sensor import SensorNoise
from thermart_hardware.virtual.simulate import record_panel


@pytest.fixture(scope="module")
def recording():
    plan = {"rise_k": 5, "baseline_s": 5, "heat_s": 40, "cool_s": 45}
    rng = np.random.default_rng(0)
    return record_panel(
        rng, build_demo_panel((96, 128)), noise=SensorNoise(), camera_faults=False, **plan
    )


def preprocess_frames(recording, frames, *, lamps_known=True):
    preprocessor = FramePreprocessor(frames.shape[1:], unit="kelvin")
    lamps = recording.lamps.tolist() if lamps_known else [None] * len(frames)
    corrected = [
        preprocessor.push(*frame) for frame in zip(frames, recording.times_s, lamps, strict=True)
    ]
    return {
        index: frame for index, frame in enumerate(corrected) if frame is not None
    }, preprocessor.log


@pytest.mark.parametrize("lamps_known", [True, False])
@pytest.mark.parametrize("source", ["frames", "clean"])
def test_valid_frames_pass_unchanged(recording, source, lamps_known):
    frames = getattr(recording, source)
    used_frames, log = preprocess_frames(recording, frames, lamps_known=lamps_known)
    assert set(used_frames) >= set(range(6, len(frames)))
    assert all(np.array_equal(frame, frames[index]) for index, frame in used_frames.items())
    assert log.offset_step_count == log.occluded_count == 0


def test_dead_hot_and_nan_pixels_take_their_neighbours_value(recording):
    frames = recording.frames.copy()
    frames[:, 70, 10], frames[:, 70, 20:22], frames[30:, 70, 100] = 0, 330, np.nan
    used_frames, log = preprocess_frames(recording, frames)
    assert log.bad_pixels.sum() == 4
    assert (
        max(np.abs(frame - recording.frames[index]).max() for index, frame in used_frames.items())
        < 0.4
    )


def test_frozen_frames_are_dropped_and_their_offset_step_is_corrected(recording):
    frames = recording.frames.copy()
    frames[62:65] = frames[61]
    frames[65:] += 0.3
    used_frames, log = preprocess_frames(recording, frames)
    assert (log.frozen_count, log.offset_step_count) == (3, 1)
    assert not {62, 63, 64} & set(used_frames)
    assert (used_frames[80] - recording.frames[80]).mean() == pytest.approx(0, abs=0.02)


def test_blank_and_torn_frames_are_dropped(recording):
    frames = recording.frames.copy()
    frames[20], frames[30], frames[40, 60:] = np.nan, 0, np.nan
    used_frames, log = preprocess_frames(recording, frames)
    assert set(range(len(frames))) - set(used_frames) == {20, 30, 40}
    assert not log.bad_pixels.any()


def shift_frames(recording, shifts_px):
    noise = recording.frames - recording.clean
    scenes = [
        ndimage.shift(*pair, mode="reflect")
        for pair in zip(recording.clean, shifts_px, strict=True)
    ]
    return np.float32(scenes) + noise


def compute_error_k(recording, frames):
    inner = np.s_[8:-8, 8:-8]
    return np.mean([(frames[i] - recording.clean[i])[inner].var() for i in range(20, 90)]) ** 0.5


def test_vibration_is_mostly_compensated(recording):
    errors = []
    for shifts_px in np.random.default_rng(1).normal(0, 0.4, (4, 90, 2)):
        frames = shift_frames(recording, shifts_px)
        errors.append(
            [
                compute_error_k(recording, stack)
                for stack in (frames, preprocess_frames(recording, frames)[0])
            ]
        )
    before, after = np.transpose(errors) - compute_error_k(recording, recording.frames)
    assert (after < before).all()
    assert after.mean() < before.mean() / 3


@pytest.mark.parametrize("jump_px", [(1.5, -1.0), (-5.0, 7.0)])
def test_a_camera_jump_is_measured_and_compensated(recording, jump_px):
    used_frames, log = preprocess_frames(
        recording, shift_frames(recording, np.outer(recording.times_s >= 30, jump_px))
    )
    assert log.max_shift_px + log.min_shift_px == pytest.approx(jump_px, abs=0.4)
    assert compute_error_k(recording, used_frames) < 1.3 * compute_error_k(
        recording, recording.frames
    )


def test_frames_of_pure_noise_are_not_shifted():
    rng = np.random.default_rng(0)
    preprocessor = FramePreprocessor((64, 64), unit="counts")
    for time_s in range(300):
        preprocessor.push(rng.normal(0, 1, (64, 64)), time_s, None)
    assert not preprocessor.log.max_shift_px.any()


@pytest.mark.parametrize("lamps_known", [True, False])
def test_occluded_frames_are_dropped(recording, lamps_known):
    frames = recording.frames.copy()
    frames[60:64, 60:, 20:45] = 306 + frames[60:64, 60:, 20:45] - recording.clean[60:64, 60:, 20:45]
    used_frames, log = preprocess_frames(recording, frames, lamps_known=lamps_known)
    assert set(range(90)) - set(used_frames) == {60, 61, 62, 63}
    assert not log.occluded_mask.any()


def test_bins_keep_sums_exact_in_fixed_memory(recording):
    bins = TimeBins(recording.frames.shape[1:])
    for frame, time_s in zip(recording.frames, recording.times_s, strict=True):
        bins.push(frame, time_s)
    assert len(bins.counts) < len(recording.frames) == bins.counts.sum()
    assert bins.compute_mean_frame() == pytest.approx(
        recording.frames.mean(0, dtype=float), abs=1e-3
    )
