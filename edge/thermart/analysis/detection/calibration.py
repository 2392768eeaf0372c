"""A detector's confidence, depth ranges and detection limits, fitted on simulated panels."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from thermart.analysis.detection import limits
from thermart.analysis.detection.features import RunFeatures
from thermart.analysis.image_ops import sigmoid
from thermart.domain.arrays import Float32Array, Float64Array, Mask
from thermart.domain.summary import DetectionLimits

DEPTH_OFFSET_MM = 0.3
"""The detector estimates log(depth + this), so that its error near the surface stays finite."""

_MIN_DETECTION_PROBABILITY = 0.9
_SIZES_MM = np.arange(3, 40.5, 0.5)
_DEPTHS_MM = np.arange(0.1, 2.55, 0.1)


class DetectorCalibration(msgspec.Struct, frozen=True, kw_only=True):
    """Stored in the detector's model file, under these field names.

    Attributes
    ----------
    features : int
        The version of the features that the detector was trained on.
    confidence, least_confidence
        Logistic weights on `Candidates.evidence`, and the threshold for a finding.
    depth_spreads : float
        Half of a depth range, in multiples of the detector's `log_depth_scale`.
    reach : tuple
        Logistic weights on `make_limit_terms`, for the probability that a defect is found.
    curves, farthest
        Mean curves of simulated paintings, and the maximum distance from them.
    """

    features: int
    panels: int
    confidence: tuple[float, ...]
    least_confidence: float
    depth_spreads: float
    reach: tuple[float, ...]
    curves: tuple[tuple[float, ...], ...]
    farthest: float

    def compute_depth_ranges_mm(
        self, log_depths: Float64Array, log_depth_scales: Float64Array
    ) -> Float64Array:
        """Return (n, 2) depth ranges from the detector's estimates, which are logarithms."""
        log_bounds = log_depths[:, None] + self.depth_spreads * np.outer(log_depth_scales, [-1, 1])
        return np.maximum(np.exp(log_bounds) - DEPTH_OFFSET_MM, 0)

    def is_in_domain(self, run: RunFeatures) -> bool:
        """Return whether the run's mean curve is near that of a simulated painting."""
        return compute_curve_distance(np.array(self.curves), run) <= self.farthest

    def estimate_detection_limits(
        self, descriptor: Float64Array, pitch_mm: float | None
    ) -> DetectionLimits:
        """Return the smallest and the deepest thin air gap found with a probability of 0.9."""

        def is_detectable(sizes_mm: ArrayLike, depths_mm: ArrayLike) -> Mask:
            terms = make_limit_terms(descriptor, sizes_mm, depths_mm, limits.GAP_MM)
            return np.asarray(sigmoid(terms @ np.array(self.reach)) >= _MIN_DETECTION_PROBABILITY)

        detectable_sizes_mm = _SIZES_MM[is_detectable(_SIZES_MM, limits.SHALLOW_DEPTH_MM)]
        if not detectable_sizes_mm.size:
            return DetectionLimits(text="This run could have missed even a large, shallow air gap.")
        smallest_mm = float(detectable_sizes_mm[0])
        depths_mm = _DEPTHS_MM[is_detectable(limits.get_wide_gap_mm(smallest_mm), _DEPTHS_MM)]
        deepest_mm = round(float(depths_mm.max(initial=limits.SHALLOW_DEPTH_MM)), 1)
        return limits.describe_detector_limits(smallest_mm, deepest_mm, pitch_mm)


def compute_curve_distance(curves: Float64Array, run: RunFeatures) -> float:
    """Return the distance from `run.curve` to the nearest row of `curves`."""
    return float(np.linalg.norm(curves - run.curve, axis=1).min())


def make_run_descriptor(images: Float32Array, run: RunFeatures) -> Float64Array:
    """Return what determines a run's limits: plan, material, signal, scale and mottling."""
    mottling = np.median(np.abs(images[:2, ::2, ::2]), axis=(1, 2))
    scalars = [
        run.log_heating_time,
        run.log_cooling_time,
        run.log_baseline_count,
        run.early_heating_level,
        run.early_cooling_level,
        run.log_signal_to_noise,
        run.log_pitch,
    ]
    return np.concatenate([scalars, np.log(mottling + 0.1)], dtype=np.float64)


def make_limit_terms(
    descriptor: Float64Array, size_mm: ArrayLike, depth_mm: ArrayLike, gap_mm: ArrayLike
) -> Float64Array:
    """Return (n, terms) for n defects in one run. `size_mm` is the equivalent diameter."""
    sizes, depths, gaps = np.broadcast_arrays(size_mm, depth_mm, gap_mm)
    size, depth, gap = np.log(sizes / 8), depths - 1, np.log(gaps / 0.1)
    defect_terms = [np.ones_like(size), size, depth, gap, np.minimum(size, 0), depth * size, gap**2]
    return np.hstack(
        [
            np.stack(defect_terms, 1),
            np.tile(descriptor, (len(size), 1)),
            np.outer(depth, descriptor[:2]),
        ]
    )
