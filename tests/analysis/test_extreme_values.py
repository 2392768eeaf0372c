"""Invalid values, such as the largest float, which some writers use for missing data."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import thermart
from support.sequences import assert_same_maps, simulate_inspection
from thermart.analysis.ppt import ppt
from thermart.analysis.tsr import tsr

pytestmark = pytest.mark.filterwarnings("error")
EXTREME_VALUES = [np.float32(1e32), np.float32(-3.4e38), np.float64(1e300)]
METHODS = "pct,cpct,spct,ppt,tsr"


def compute_incremental_pct(frames):
    incremental = thermart.IncrementalPCT(frames.shape[1:])
    for frame in frames:
        incremental.push(frame)
    return incremental.maps()


FUNCTIONS = {
    "analyze": lambda frames: thermart.analyze(
        replace(simulate_inspection(), frames=frames), METHODS
    ).maps["pct"],
    "pct": thermart.pct,
    "incremental": compute_incremental_pct,
    "ppt": lambda frames: ppt(frames).amplitude,
    "ppt by FFT": lambda frames: ppt(frames, harmonics=40).amplitude,
    "tsr": lambda frames: tsr(frames, rest=290, pulse_s=-1).at([40.0]),
}


def insert_value(value, index):
    frames = simulate_inspection().frames.astype(value.dtype)
    frames[index] = value
    return frames


@pytest.mark.parametrize("value", EXTREME_VALUES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_extreme_pixels_leave_the_others_unchanged(name, value):
    frames = insert_value(value, np.s_[:, 3, 3])
    frames[0, 3, 9], frames[20, 3, 20], frames[21, 3, 20] = value, value, -value
    maps, expected = (
        FUNCTIONS[name](variant)[:1, 8:] for variant in (frames, simulate_inspection().frames)
    )
    assert_same_maps(maps, expected, 0.999)


def test_no_worker_thread_warns_of_an_overflow():
    frames = np.tile(insert_value(EXTREME_VALUES[1], np.s_[20, 3, 3]), (1, 4, 4))
    with threadpool_limits(2, "blas"):
        assert np.isfinite(thermart.pct(frames, standardize=True)).all()


@pytest.mark.parametrize("index", [0, 50])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_extreme_frame_is_skipped_or_rejected(name, index):
    frames = insert_value(EXTREME_VALUES[1], index)
    if name.startswith(("ppt", "tsr")):
        with pytest.raises(thermart.ThermartError, match="within ±1e"):
            FUNCTIONS[name](frames)
    else:
        assert_same_maps(
            FUNCTIONS[name](frames)[:1], thermart.pct(simulate_inspection().frames, 1), 0.999
        )


@pytest.mark.parametrize("factor", [1e30, -1e36])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_frames_that_are_all_extreme_are_rejected(name, factor):
    with pytest.raises(thermart.ThermartError, match="within ±1e"):
        FUNCTIONS[name](simulate_inspection().frames * np.float32(factor))
