"""Detection limits measured on the recording itself.

Simulated gaps are added to the sound paint, and the detection is run on them. A few dozen trials
cannot determine each depth alone, so they are pooled: each gap has an index of detectability, and
the trials locate the index above which nine in ten are found.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from thermart.analysis.detection import limits
from thermart.analysis.detection.detector_inputs import DetectorInputs
from thermart.analysis.detection.gap_injection import SimulatedGap, add_gaps, place_gaps
from thermart.analysis.detection.gap_response import (
    NOMINAL_LAYERS,
    RELATIVE_RADII,
    Layers,
    compute_disc_profile,
    compute_image_gains,
)
from thermart.analysis.detection.transfer import TransferImages
from thermart.analysis.image_ops import sigmoid
from thermart.analysis.metrics import match_findings
from thermart.domain.arrays import Float64Array, Labels, Mask
from thermart.domain.summary import DepthLimit, DetectionLimits
from thermart.utils.parallel import run_parallel

type Window = tuple[slice, slice]
type DetectFindings = Callable[[TransferImages, Window], Labels]
"""Returns the labels of the findings in images that were cropped to the window. Thread-safe."""

GAPS_MM = {"panel": 0.1, "canvas": 0.1, "wall": 0.5}
DEPTHS_MM = {
    "panel": (0.25, 0.5, 1.0, 1.5, 2.0, 2.5),
    "canvas": (0.25, 0.5, 1.0, 1.5),
    "wall": (2.5, 5.0, 10.0, 15.0, 20.0, 25.0),
}

_MIN_FOUND_PROBABILITY = 0.9
_DIAMETERS_PX = 4 * 1.5 ** np.arange(7)
_MAX_RELATIVE_DIAMETER = 0.55  # of the window's shorter side
_WINDOW_SHAPE = (120, 160)
_MIN_ROUND_COUNT = 3
_MAX_ROUND_COUNT = 6
_THREAD_COUNT = 2
_DRAWS_PER_PASS = 12
_MIN_TRIAL_COUNT = 6
_MIN_SOUND_AREA_PX = 300
_MIN_GROUND_MM = 1.2

_CLUTTER_SHRINKAGE = 0.02
# Fitted on simulated objects: a small gap is hard to outline, and a wide one resembles a repair.
_BEST_DIAMETER_PX = 10
_SIZE_PENALTY = 0.5
# The probability of being found is sigmoid(slope * (index - midpoint)); this is the prior's grid.
_MIDPOINTS, _SLOPES = np.meshgrid(np.linspace(-2, 7, 91), np.geomspace(0.8, 8, 12))
_LOG_PRIOR = -(((_MIDPOINTS - 2.2) / 0.8) ** 2 + (np.log(_SLOPES / 3) / 0.4) ** 2) / 2
_INDEX_GRID = np.linspace(-2, 9, 111)
# The limits speak of the gaps within them: those with 1 to 2 times the least signal stand for all.
_AVERAGED_INDEX_COUNT = 8
_TRIAL_INDEX_STD = 0.5


@dataclass(frozen=True, kw_only=True)
class _GapTable:
    """Gaps of each depth and diameter. `indices` is (depths, diameters), and `gaps` is flat."""

    diameters_px: Float64Array
    gaps: list[SimulatedGap]
    indices: Float64Array


def _get_layers(support: str, depth_mm: float) -> Layers:
    """Return the nominal layers, with a panel's ground ending at a deep gap.

    That is where a panel most often comes apart, and where a gap of that depth is faintest.
    """
    if support != "panel":
        return NOMINAL_LAYERS[support]
    paint, ground, wood = NOMINAL_LAYERS[support]
    ground_mm = max(depth_mm - paint.thickness_mm, _MIN_GROUND_MM)
    return paint, ground._replace(thickness_mm=ground_mm), wood


def _choose_windows(sound: Mask, window_count: int) -> list[Window]:
    """Return windows of bounded area, which sample the view in proportion to its `sound` paint."""
    height, width = sound.shape
    max_area_px = _WINDOW_SHAPE[0] * _WINDOW_SHAPE[1]
    window_height = min(height, max(_WINDOW_SHAPE[0], max_area_px // width))
    window_width = min(width, max_area_px // window_height)

    def split_axis(size: int, window_size: int) -> list[slice]:
        starts = np.linspace(0, size - window_size, -(-size // window_size)).astype(int).tolist()
        return [slice(start, start + window_size) for start in starts]

    tiles = [
        (rows, columns)
        for rows in split_axis(height, window_height)
        for columns in split_axis(width, window_width)
    ]
    cumulative_areas = np.cumsum([np.count_nonzero(sound[tile]) for tile in tiles])
    # Steps of the golden ratio spread any number of successive windows evenly.
    fractions = (0.5 + 0.618 * np.arange(window_count)) % 1
    return [tiles[i] for i in np.searchsorted(cumulative_areas, fractions * cumulative_areas[-1])]


def _estimate_clutter(
    inputs: DetectorInputs, sound: Mask, window: Window, diameter_px: float
) -> Float64Array:
    """Return the covariance of the residual bands' means over patches of `sound` of that size."""
    side_px = round(0.8 * diameter_px)
    stride = max(side_px // 3, 2)
    weights = inputs.weights[window] * sound[window]
    coverage, *sums = (
        cv2.blur(image * weights, (side_px, side_px))[::stride, ::stride].ravel()
        for image in (1, *inputs.residuals[:, window[0], window[1]])
    )
    means = np.array(sums, np.float64) / (coverage + 1e-6)
    covariance = (means * coverage) @ means.T / (coverage.sum() + 1e-6)
    floor = _CLUTTER_SHRINKAGE * covariance.diagonal().mean() + 0.5 / side_px**2
    return np.asarray(covariance + floor * np.eye(len(means)))


def _build_gap_table(
    transfer: TransferImages,
    inputs: DetectorInputs,
    sound: Mask,
    window: Window,
    support: str,
    working_pitch_mm: float,
) -> _GapTable:
    """The index is the logarithm of a gap's signal over the clutter of its own size."""
    diameters_px = _DIAMETERS_PX[_MAX_RELATIVE_DIAMETER * min(sound[window].shape) >= _DIAMETERS_PX]
    gains = compute_image_gains(transfer)
    gaps = [
        SimulatedGap(
            diameter_px=diameter_px,
            profile=compute_disc_profile(
                _get_layers(support, depth_mm),
                depth_mm,
                GAPS_MM[support],
                diameter_px * working_pitch_mm,
            )
            @ gains.T,
        )
        for depth_mm in DEPTHS_MM[support]
        for diameter_px in diameters_px.tolist()
    ]
    ring_areas = RELATIVE_RADII * (RELATIVE_RADII < 1)
    signals = np.array([np.average(gap.profile[:, 1:], 0, ring_areas) for gap in gaps])
    signals = inputs.signal_to_noise * signals.reshape(-1, len(diameters_px), signals.shape[1])
    precisions = np.linalg.inv([_estimate_clutter(inputs, sound, window, d) for d in diameters_px])
    indices = np.log(np.einsum("zdi,dij,zdj->zd", signals, precisions, signals) + 1e-12) / 2
    indices -= _SIZE_PENALTY * np.abs(np.log(diameters_px / _BEST_DIAMETER_PX))
    return _GapTable(diameters_px=diameters_px, gaps=gaps, indices=indices)


def estimate_min_index(trials: list[tuple[float, bool]]) -> float:
    """Return the least index above which nine in ten are found, given trials (index, was found).

    The probability is averaged over the curves that the trials allow, so few trials claim less.
    """
    log_posterior = _LOG_PRIOR.copy()
    for index, was_found in trials:
        log_odds = _SLOPES * (index - _MIDPOINTS)
        log_posterior -= np.logaddexp(0, -log_odds if was_found else log_odds)
    posterior = np.exp(log_posterior - log_posterior.max()).ravel()
    curves = sigmoid(_SLOPES.ravel() * (_INDEX_GRID[:, None] - _MIDPOINTS.ravel()))
    probabilities = curves @ posterior / posterior.sum()
    means = sliding_window_view(probabilities, _AVERAGED_INDEX_COUNT).mean(1)
    return float(np.interp(_MIN_FOUND_PROBABILITY, means, _INDEX_GRID[: len(means)], right=np.inf))


def _draw_trials(rng: Generator, table: _GapTable, min_index: float) -> list[int]:
    """Return positions in `table.gaps`, with indices around `min_index`."""
    target = np.clip(min_index, table.indices.min(), table.indices.max())
    density = np.exp(-(((table.indices - target) / _TRIAL_INDEX_STD) ** 2) / 2)
    weights = (density / table.diameters_px).ravel()  # a pass has room for more small gaps
    return [int(i) for i in rng.choice(len(weights), _DRAWS_PER_PASS, p=weights / weights.sum())]


def _run_trials(
    transfer: TransferImages, sound: Mask, detect: DetectFindings, table: _GapTable
) -> list[tuple[float, bool]]:
    """Return (index, was found) for each gap. Each round aims at the limit estimated so far."""
    window_area_px = sound[_choose_windows(sound, 1)[0]].size
    # A small view holds fewer gaps and costs less, so it gets more rounds.
    round_count = min(
        _MIN_ROUND_COUNT * math.prod(_WINDOW_SHAPE) // window_area_px, _MAX_ROUND_COUNT
    )
    windows = _choose_windows(sound, round_count * _THREAD_COUNT)

    def run_pass(pass_index: int, min_index: float) -> list[tuple[float, bool]]:
        rng, window = np.random.default_rng(pass_index), windows[pass_index]
        drawn = _draw_trials(rng, table, min_index)
        centres = place_gaps(rng, sound[window], [table.gaps[i].diameter_px for i in drawn])
        placed = [drawn[i] for i in centres]
        cropped = replace(
            transfer,
            amplitude=transfer.amplitude[window],
            bands=transfer.bands[:, window[0], window[1]],
        )
        altered, labels = add_gaps(cropped, [table.gaps[i] for i in placed], [*centres.values()])
        found = match_findings(detect(altered, window), labels).found
        return [(table.indices.flat[i], label in found) for label, i in enumerate(placed, 1)]

    trials: list[tuple[float, bool]] = []
    for pass_indices in itertools.batched(range(len(windows)), _THREAD_COUNT, strict=True):
        min_index = estimate_min_index(trials)
        for outcomes in run_parallel(*(partial(run_pass, i, min_index) for i in pass_indices)):
            trials += outcomes
    return trials


def _find_depth_limits(
    table: _GapTable, min_index: float, depths_mm: tuple[float, ...], working_pitch_mm: float
) -> tuple[DepthLimit, ...]:
    """Return the least diameter that reaches `min_index` at each depth and at all shallower."""
    depths_by_diameter_mm = {}
    for depth_mm, indices in zip(depths_mm, np.minimum.accumulate(table.indices), strict=True):
        # A wider gap is no fainter, so a fall in the index is the scatter of the clutter estimate.
        envelope = np.maximum.accumulate(indices)
        if envelope[-1] >= min_index:
            diameter_px = np.exp(np.interp(min_index, envelope, np.log(table.diameters_px)))
            diameter_mm = limits.round_up_diameter(diameter_px * working_pitch_mm)
            depths_by_diameter_mm[diameter_mm] = depth_mm
    return tuple(
        DepthLimit(depth_mm=depth_mm, diameter_mm=diameter_mm)
        for diameter_mm, depth_mm in depths_by_diameter_mm.items()
    )


def measure_limits(
    transfer: TransferImages,
    inputs: DetectorInputs,
    sound: Mask,
    detect: DetectFindings,
    *,
    support: str | None,
    pitch_mm: float | None,
    binning: float,
) -> DetectionLimits:
    """Return the gaps that `detect` finds nine times in ten when they are added to `transfer`.

    Parameters
    ----------
    inputs : DetectorInputs
        Computed from `transfer`.
    sound : (h, w)
        The visible paint outside findings and repairs.
    support : str
        A key of `NOMINAL_LAYERS`. None counts as a panel.
    pitch_mm : float
        The width of one pixel of the frames.
    binning : float
        The width of one pixel of `transfer`, in pixels of the frames.
    """
    support = support or "panel"
    working_pitch_mm = binning * (pitch_mm or limits.DEFAULT_PITCH_MM)
    if np.count_nonzero(sound) < _MIN_SOUND_AREA_PX:
        return limits.describe_unmeasured_limits(GAPS_MM[support])
    window = _choose_windows(sound, 1)[0]
    table = _build_gap_table(transfer, inputs, sound, window, support, working_pitch_mm)
    trials = _run_trials(transfer, sound, detect, table)
    if len(trials) < _MIN_TRIAL_COUNT:
        return limits.describe_unmeasured_limits(GAPS_MM[support])
    # The curve is not extrapolated from trials of which even the clearer half was mostly missed.
    clearer_half = [was_found for _, was_found in sorted(trials)[len(trials) // 2 :]]
    min_index = estimate_min_index(trials) if np.mean(clearer_half) > 0.5 else math.inf
    depth_limits = _find_depth_limits(table, min_index, DEPTHS_MM[support], working_pitch_mm)
    return limits.describe_measured_limits(GAPS_MM[support], depth_limits, pitch_mm)
