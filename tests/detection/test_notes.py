"""The notes' causes, shares and advice, the verdict, and the areas that no lamp explains."""

import re
from itertools import combinations

import numpy as np
import pytest

from thermart.analysis.detection import quality
from thermart.analysis.detection.disturbance import find_disturbed_areas
from thermart.analysis.detection.time_bins import TimeBins
from thermart.analysis.detection.transfer import compute_lags
from thermart.analysis.detection.visibility import InvisibilityCause
from thermart.analysis.preprocessing.preprocessor import FramePreprocessor
from thermart.domain.summary import DepthLimit, DetectionLimits

ROWS, COLUMNS = np.indices((60, 80))
TIMES_S = np.arange(160.0)
POWERS = {
    "step": (TIMES_S > 10) & (TIMES_S < 50),
    "pulses": (TIMES_S % 40 > 15) & (TIMES_S % 40 < 22),
    "sine": 0.5 - 0.5 * np.cos(TIMES_S / 6),
}


def get_percents(notes):
    return [float(re.search(r"([\d.]+)%", note.text)[1]) for note in notes]


@pytest.mark.parametrize("seed", range(20))
def test_shares_of_overlapping_causes_add_up_and_come_largest_first(seed):
    rng = np.random.default_rng(seed)
    masks = {cause: rng.random((20, 30)) < rng.uniform(0, 0.9) ** 2 for cause in InvisibilityCause}
    masks[InvisibilityCause.UNHEATED][:] = True
    percents = get_percents(quality.make_visibility_notes(masks, has_region=False))
    assert percents == sorted(percents, reverse=True)
    assert 92 < sum(percents) <= 100


def test_only_the_gilded_cause_names_gilding():
    for cause in InvisibilityCause:
        (note,) = quality.make_visibility_notes({cause: ROWS < 30}, has_region=False)
        assert ("gild" in note.text + note.advice) == (cause == InvisibilityCause.GILDED)


def test_shares_are_of_the_painting_without_its_surround():
    masks = {InvisibilityCause.UNHEATED: ROWS < 40}
    notes = quality.make_visibility_notes(masks, has_region=False, surround=ROWS < 20)
    assert get_percents(notes) == [50]


@pytest.mark.parametrize("support", [None, "panel", "canvas", "wall"])
def test_no_pair_of_notes_advises_more_heat_for_a_view_that_is_partly_too_warm(support):
    notes = [
        quality.make_low_heat_note("0.10 K"),
        *quality.make_illumination_notes(np.float32(1 + COLUMNS), ROWS >= 0),
        *(
            quality.make_visibility_notes({cause: ROWS < 30}, has_region=False)[0]
            for cause in InvisibilityCause
        ),
    ]
    for pair in combinations(notes, 2):
        codes = {note.code for note in pair}
        advice = " ".join(note.advice for note in quality.reconcile_notes(pair, support=support))
        needs_heat = "too-little-heat" in codes and not codes & {"saturated", "uneven-light"}
        assert ("paint allows it" in advice) == needs_heat
        assert ("several minutes" in advice) == (needs_heat and support == "wall")
        assert "less heat" not in advice


def test_nothing_found_states_its_limits_and_needs_them():
    depth_limits = DepthLimit(depth_mm=0.5, diameter_mm=4), DepthLimit(depth_mm=2, diameter_mm=12)
    limits = DetectionLimits(smallest_mm=4, deepest_mm=2, gap_mm=0.1, limits=depth_limits, text="")
    verdict = quality.format_verdict(0, 1.0, limits, [], has_region=False)
    for text in "Nothing found", "4 mm across", "from 12 mm across down to 2 mm", "all over":
        assert text in verdict
    no_limits = DetectionLimits(gap_mm=0.1, limits=(), text="")
    assert "Nothing found" not in quality.format_verdict(0, 1.0, no_limits, [], has_region=False)


def simulate_frames(power):
    """Return a view with a picture, a large gap, a bar and a frame, which peaks near 2 K."""
    rng = np.random.default_rng(0)
    courses = compute_lags(TIMES_S, power.astype(float), np.array([2.0, 12, 70]))
    picture = 1 + 0.3 * np.sin(ROWS / 5) * np.cos(COLUMNS / 7)
    gap, bar, frame = np.hypot(ROWS - 30, COLUMNS - 25) < 18, abs(COLUMNS - 60) < 5, ROWS < 8
    maps = picture * np.array([0.5 - 0.3 * frame, 0.6 + 0.6 * gap, 1 - 0.7 * bar + frame])
    return np.float32(293 + np.tensordot(courses, maps, 1) + rng.normal(0, 0.05, (160, 60, 80)))


@pytest.mark.parametrize("name", POWERS)
def test_a_reflection_is_disturbed_but_gaps_bars_frames_and_draughts_are_not(name):
    def find_in(frames):
        bins = TimeBins(frames.shape[1:])
        for frame, time_s in zip(frames, TIMES_S, strict=True):
            bins.push(frame, time_s)
        return find_disturbed_areas(bins)

    frames = simulate_frames(POWERS[name])
    frames += 0.04 * np.sin(TIMES_S / 2.3)[:, None, None] * np.sin(COLUMNS / 15 + ROWS / 20)
    assert not find_in(frames).any()
    frames[100:108, 35:50, 50:70] += 1
    disturbed = find_in(frames)
    assert disturbed[35:50, 50:70].all()
    assert disturbed.mean() < 0.25


def preprocess_frames(frames):
    preprocessor = FramePreprocessor(frames.shape[1:], unit="kelvin")
    for frame, time_s in zip(frames, TIMES_S, strict=False):
        preprocessor.push(frame, time_s, None)
    return preprocessor.log


def test_unrecorded_switches_are_neither_hands_nor_shutter_steps():
    frames = simulate_frames(POWERS["pulses"])
    frames[POWERS["pulses"], 20:35, 40:55] += 5  # gilding mirrors the lamps
    frames[95:97] = frames[94]  # the lamps come on during a freeze
    log = preprocess_frames(frames)
    assert (log.occluded_count, log.offset_step_count, log.frozen_count) == (0, 0, 2)


def test_local_heating_is_no_hand():
    course = np.sqrt(np.maximum(TIMES_S[:30] - 5, 0)) - np.sqrt(np.maximum(TIMES_S[:30] - 18, 0))
    spot = 12 * np.exp(-((ROWS - 30) ** 2 + (COLUMNS - 40) ** 2) / 70)
    frames = simulate_frames(0 * TIMES_S)[:30] + np.float32(course[:, None, None] * spot)
    assert preprocess_frames(frames).occluded_count == 0
