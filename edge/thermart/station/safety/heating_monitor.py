"""Measures the paint while the lamps are on: its rise, its rate, and whether it is in view."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from thermart.domain.arrays import Float32Array
from thermart.station.safety.cells import compute_cells, get_paint_level, select_warmest
from thermart.station.safety.frame_validator import ValidatedFrame, compute_blocks, find_maximum
from thermart.station.safety.hot_spots import HotSpotEstimator
from thermart.station.safety.lease import (
    MIN_EMISSIVITY,
    TYPICAL_EMISSIVITY,
    PaintReading,
    StopReason,
)
from thermart_hardware.frame import PERIOD_S

_MIN_WARMING_K = 0.03
# Counts are scaled to a noise of 0.01 K, a quarter of a typical camera's.
_COUNTS_PER_KELVIN = 0.25
_WARMING_TIMEOUT_S = 6.0
# The image shift from frame to frame that tripod jitter causes, as a fraction of the width.
_JITTER_FRACTION = 0.005
_MIN_STEP_K, _MAX_STEP_K = 0.06, 1.5
_MAX_STEP_NONUNIFORMITY = 0.05
# Paint under lamps warms as about the square root of time, and a thin canvas not much more slowly.
_MIN_EXPONENT, _TYPICAL_EXPONENT = 0.15, 0.6
_SHORTFALL_K, _SHORTFALL_FRAME_COUNT = 0.08, 2
# Early on, the whole warming may be less than that shortfall.
_MIN_FRACTION, _LOW_FRACTION_FRAME_COUNT = 0.9, 5
_PROBE_SELECTION_S = 6.0
_PROBE_FRACTION = 0.5
# Paint keeps more than this of its rise for a second; a reflection of the lamps keeps none.
_MIN_REMAINING_FRACTION = 0.15
_RATE_NOISE_K_S, _HIGH_RATE_K_S = 0.02, 1.0

NO_WARMING = StopReason(
    "no_warming",
    "the lamps were on, but the camera saw no warming; check its aim and the lamps",
    is_fault=True,
)
VIEW_CHANGED = StopReason(
    "view_changed",
    "the view changed under the lamps: the camera or the painting was moved, or covered",
    is_fault=True,
)


class HeatingMonitor:
    """One heating, from the frames of its baseline and the `initial` reading of residual heat.

    `reading` keeps the time of switching on, with no rate, until the camera has seen warming. The
    guard then assumes the fastest rate, so a camera that looks elsewhere is safe. Whenever the
    warming is later too slow, the last reading that matched the expected growth is
    extrapolated.

    The level is the mean rise of the probe: the cells that warm most, and so show paint.
    """

    def __init__(
        self, baseline: Sequence[ValidatedFrame], initial: PaintReading, *, is_radiometric: bool
    ) -> None:
        self.reading = self._initial = self._last_consistent = initial
        self.peak_position = (0, 0)
        self.estimated_peak_k = initial.peak_k
        self._min_warming_k = _MIN_WARMING_K * (1 if is_radiometric else _COUNTS_PER_KELVIN)
        self._first = self._before_last = self._last = baseline[-1]
        pixels, noise_k = _average_baseline(baseline)
        self._baseline_image = np.asarray(cv2.medianBlur(pixels, 3), np.float32)
        self._baseline_cells = compute_cells(self._baseline_image)
        self._hot_spots = HotSpotEstimator(pixels, noise_k, len(baseline))
        self._probe = np.ones(self._baseline_cells.shape, np.bool_)
        self._pattern_k = np.zeros_like(self._baseline_cells)
        self._probe_origin: ValidatedFrame | None = None
        self._noise_k = noise_k
        self._cell_noise_k = float(np.std(baseline[-1].cells - self._baseline_cells)) + noise_k / 20
        # What steps have added to the readings: the best estimate, and a lower bound.
        self._offset_k = self._min_offset_k = 0.0
        self.has_had_gap = self._has_unmeasured_step = self._has_had_jump = False
        self._level_rate_k_s = self._peak_k = 0.0
        self._measured_bound_k = initial.bound_k
        self._duration_s = self._level_k = self._growth_coefficient = 0.0
        self._shortfall_count = self._low_fraction_count = 0

    @property
    def time_s(self) -> float:
        """The time of the last frame that was measured."""
        return self._last.time_s

    @property
    def has_seen_warming(self) -> bool:
        return self.reading.rate_k_s is not None

    @property
    def is_unconfirmed(self) -> bool:
        """The camera shows none of the warming that the lamps must be causing, or too little."""
        return not self.has_seen_warming or self._low_fraction_count > 0

    @property
    def peaks_at_border(self) -> bool:
        """Paint outside the view may then be warmer than any that the guard can see."""
        gain = cv2.blur(self._last.image - self._baseline_image, (3, 3))
        rows, columns = (2 + size // 40 for size in gain.shape)
        inner = gain[rows:-rows, columns:-columns]
        return bool(inner.size and gain.max() > inner.max() + _MIN_WARMING_K)

    def get_reference_and_pattern(self, off_s: float) -> tuple[Float32Array, Float32Array]:
        """Return the cells at rest, with the current offset, and their gain by `off_s`."""
        reference = self._baseline_cells + self._offset_k
        pattern = self._pattern_k * self._get_growth(off_s)
        # Heat that the camera did not see is taken to be everywhere.
        seen_k = self._initial.rise_k + self._peak_k * self._get_growth(off_s) / TYPICAL_EMISSIVITY
        return reference, pattern + max(self.estimate_final_rise_k(off_s) - seen_k, 0.0)

    def estimate_final_rise_k(self, off_s: float) -> float:
        """Extrapolate the rise from the last frame to `off_s`, when the lamps went off."""
        gain_k = self.reading.rise_k - self._initial.rise_k
        return self._initial.rise_k + max(gain_k, 0.0) * self._get_growth(off_s)

    def shows_warming(self, frame: ValidatedFrame) -> bool:
        """Whether `frame`, taken just after a short heating, is warmer than the baseline."""
        gain = frame.cells - self._baseline_cells
        level_k = max(float(gain.mean()), get_paint_level(gain) - 3 * self._noise_k)
        return level_k > self._min_warming_k

    def bound_unseen_gain_k(self, off_s: float, max_rate_k_s: float) -> float:
        """Bound the warming until `off_s` that the frames did not show."""
        reading = self.reading
        rate_k_s = max_rate_k_s if reading.rate_k_s is None else reading.rate_k_s
        hidden_k = reading.bound_k - self._measured_bound_k + self._offset_k - self._min_offset_k
        return max(hidden_k, 0.0) + rate_k_s * max(off_s - reading.time_s - PERIOD_S / 2, 0.0)

    def was_glare(self, frame: ValidatedFrame) -> bool:
        """Whether the peak has vanished from `frame`, taken just after the lamps went off."""
        rise = frame.pixels - self._baseline_image - self._offset_k
        return bool(rise[self.peak_position] < _MIN_REMAINING_FRACTION * self._peak_k)

    def estimate_rise_afterwards_k(self, frame: ValidatedFrame, off_s: float) -> float:
        """Estimate the peak rise from a frame after `off_s`, as the cooling of a thick solid."""
        gain = frame.cells - self._baseline_cells
        gain_k = get_paint_level(gain) - 2 * self._cell_noise_k
        if self.has_had_gap or frame.time_s - self.time_s > 1.5 * PERIOD_S:
            # The offset may have stepped, so only the image contrast is reliable.
            contrast_k = max(gain_k + get_paint_level(-gain) - 2 * self._cell_noise_k, 0.0)
            if not contrast_k <= gain_k <= 6 * contrast_k:
                gain_k = 2 * contrast_k
        ratio = min((frame.time_s - off_s) / max(off_s - self._initial.time_s, 0.1), 1.0)
        gain_k = max(gain_k, 0.0) / TYPICAL_EMISSIVITY / ((1 + ratio) ** 0.5 - ratio**0.5)
        return float(self._initial.rise_k + gain_k)

    def process_frame(self, frame: ValidatedFrame) -> StopReason | None:
        """Process the next frame without occlusion, and return the fault that it shows, if any."""
        duration_s = frame.time_s - self._initial.time_s
        if duration_s < PERIOD_S / 4:
            return None
        before_last, last = self._before_last, self._last
        has_gap = frame.time_s - last.time_s > 1.5 * PERIOD_S
        # A move part of the way through a frame shows in full only over two.
        if self._has_moved(frame, last) or self._has_moved(frame, before_last):
            return VIEW_CHANGED
        if duration_s < _PROBE_SELECTION_S or not self.has_seen_warming:
            self._select_probe(frame, has_gap=has_gap)
        change = frame.cells - last.cells
        gain_k = float(change[self._probe].mean())
        if gain_k < -_MAX_STEP_K and not has_gap:
            return VIEW_CHANGED
        self._before_last, self._last = last, frame

        self.has_had_gap |= has_gap
        is_uniform = float(change.std()) < _MAX_STEP_NONUNIFORMITY * gain_k + 2 * self._cell_noise_k
        is_measured = self._update_level(gain_k, duration_s, has_gap=has_gap, is_uniform=is_uniform)
        self._update_reading(frame, duration_s - self._duration_s, is_measured=is_measured)
        self._duration_s = duration_s
        self._check_growth()
        if not self.has_seen_warming:
            return NO_WARMING if duration_s > _WARMING_TIMEOUT_S else None
        has_stalled = (
            self._shortfall_count >= _SHORTFALL_FRAME_COUNT
            or self._low_fraction_count >= _LOW_FRACTION_FRAME_COUNT
        )
        return NO_WARMING if has_stalled else None

    def _select_probe(self, frame: ValidatedFrame, *, has_gap: bool) -> None:
        """Select by the gain since the first frame under the lamps, which excludes their glare."""
        origin = self._probe_origin
        if has_gap or origin is None:
            self._probe_origin = frame
            return
        gain = frame.cells - origin.cells
        if not (self.has_seen_warming or self._is_significant(gain)):
            gain = np.sqrt(np.float32(2)) * (frame.cells - self._baseline_cells)
        if not self._is_significant(gain):
            return
        probe = select_warmest(gain, _PROBE_FRACTION)
        earlier = self._last.cells - self._baseline_cells
        level_k = self._level_k + float(earlier[probe].mean() - earlier[self._probe].mean())
        if self._level_k > self._min_warming_k:
            ratio = max(level_k, 0.0) / self._level_k
            self._growth_coefficient, self._level_rate_k_s = (
                self._growth_coefficient * ratio,
                self._level_rate_k_s * ratio,
            )
        self._probe, self._level_k = probe, max(level_k, 0.0)

    def _is_significant(self, gain: Float32Array) -> bool:
        """Whether a part of the difference of two frames has warmed more than noise explains."""
        floor_k = max(min(float(np.quantile(gain, 0.25)), float(gain[self._probe].mean())), 0.0)
        return get_paint_level(gain) - floor_k > 6 * self._cell_noise_k

    def _update_level(
        self, gain_k: float, duration_s: float, *, has_gap: bool, is_uniform: bool
    ) -> bool:
        """Split `gain_k` into warming and offset step; return whether the rate was measured."""
        elapsed_s = duration_s - self._duration_s
        max_expected_k = self._level_rate_k_s * elapsed_s
        slowing = (max(self._duration_s - PERIOD_S / 2, 0.1) / (duration_s - elapsed_s / 2)) ** 0.3
        expected_k = max_expected_k * slowing
        if has_gap or gain_k < -_MIN_STEP_K:
            # Paint under lamps does not cool: what is missing is heat that the camera hides.
            self._offset_k += gain_k - expected_k
            if self.has_seen_warming:
                self._min_offset_k += gain_k - max_expected_k
            else:
                self._min_offset_k += min(gain_k, 0.0)
            self._has_unmeasured_step |= self._duration_s < 2 * PERIOD_S
            self._level_k += expected_k if has_gap else 0.0
            return False

        rate_k_s = max(gain_k / elapsed_s, 0.0)
        is_jump = gain_k > 2 * max_expected_k + 3 * _MIN_STEP_K
        if self._has_unmeasured_step:
            # The rate was unknown during the step, so the level follows from the rate now.
            self._has_unmeasured_step = False
            middle_s = duration_s - elapsed_s / 2
            missing_k = rate_k_s * middle_s / _TYPICAL_EXPONENT - gain_k / 2 - self._level_k
            self._offset_k -= 0.7 * max(missing_k, 0.0)
            self._min_offset_k -= max(missing_k, 0.0)
        elif self.has_seen_warming and is_uniform and is_jump and not self._has_had_jump:
            # A step without a freeze. The bound keeps it, and a second one counts as warming.
            self._has_had_jump = True
            self._offset_k += gain_k - expected_k
            self._level_k += expected_k
            return False
        is_noise = abs(rate_k_s - self._level_rate_k_s) < _RATE_NOISE_K_S and duration_s > 10
        self._level_rate_k_s += (0.3 if is_noise else 1.0) * (rate_k_s - self._level_rate_k_s)
        self._level_k += gain_k
        return True

    def _update_reading(
        self, frame: ValidatedFrame, elapsed_s: float, *, is_measured: bool
    ) -> None:
        self._pattern_k = frame.cells - self._baseline_cells - self._offset_k
        level_k = float(self._pattern_k[self._probe].mean())
        estimate, bound = self._hot_spots.estimate_rise(frame.pixels - self._offset_k, level_k)
        previous_peak_k = self._peak_k
        self._peak_k, self.peak_position = find_maximum(estimate)
        self.estimated_peak_k = float((self._baseline_image + estimate / TYPICAL_EMISSIVITY).max())
        bound = (bound + max(self._offset_k - self._min_offset_k, 0.0)) / MIN_EMISSIVITY
        bound_k = self._initial.bound_k + float(bound.max())
        # After a step, either the earlier or the later calibration may be the right one.
        peak_k = float((self._baseline_image + bound).max()) + max(self._min_offset_k, 0.0)
        rise_k = self._initial.rise_k + self._peak_k / TYPICAL_EMISSIVITY

        rate_k_s = self.reading.rate_k_s
        if is_measured and (rate_k_s is not None or self._level_k > self._min_warming_k):
            scale = float(bound.max()) / max(level_k, _MIN_WARMING_K)
            spot_gain_k = self._peak_k - previous_peak_k - 2 * self._noise_k
            rate_k_s = max(self._level_rate_k_s * scale, spot_gain_k / MIN_EMISSIVITY / elapsed_s)
            if self._duration_s == 0:
                # This is the mean rate since switching on. Only paint that is already slowing
                # shows a high one, and a low one may come from filaments that are still cold.
                rate_k_s = max(min(rate_k_s, _HIGH_RATE_K_S), _TYPICAL_EXPONENT * rate_k_s)
        # One spot that warms alone proves nothing about the rest, but its heat counts.
        self.reading = PaintReading(
            time_s=self._initial.time_s if rate_k_s is None else frame.time_s,
            rise_k=rise_k,
            margin_k=max(bound_k - rise_k, 0.0),
            peak_k=peak_k,
            rate_k_s=rate_k_s,
        )
        self._measured_bound_k = self.reading.bound_k

    def _get_growth(self, off_s: float) -> float:
        """Return the factor by which the gain has grown between the last frame and `off_s`."""
        if not self.has_seen_warming:
            return 1.0
        exponent = self._level_rate_k_s * self._duration_s / max(self._level_k, _MIN_WARMING_K)
        ratio = max((off_s - self._initial.time_s) / self._duration_s, 1.0)
        return float(ratio ** min(exponent, 1.0 if self._duration_s > PERIOD_S else 0.5))

    def _has_moved(self, frame: ValidatedFrame, last: ValidatedFrame) -> bool:
        change = frame.blocks - last.blocks
        common_k = float(np.median(change))
        row_slopes, column_slopes = np.asarray(np.gradient(last.image), np.float32)
        slopes = np.abs(compute_blocks(row_slopes)) + np.abs(compute_blocks(column_slopes))
        jitter_k = slopes * _JITTER_FRACTION * last.image.shape[1]
        change -= np.clip(change - common_k, -jitter_k, jitter_k)
        if np.quantile(change, 0.05) < min(common_k, 0.0) - 0.5:
            return True
        # Dark paint warms most, so the contrast can only increase while the lamps are on.
        contrast = last.blocks - self._first.blocks
        contrast -= min(contrast.mean(), contrast.max())
        contrast_std_k = float(contrast.std())
        faded_k = -float(np.mean(change * contrast)) / (contrast_std_k or 1.0)
        # Glare on gilding also loses contrast as the paint warms, but its level does not fall.
        has_fallen = float(change[contrast >= 0].mean()) < min(common_k, 0.0) - _MIN_WARMING_K / 2
        return has_fallen and faded_k > max(0.5 * contrast_std_k, _MIN_WARMING_K)

    def _check_growth(self) -> None:
        growth = self._duration_s**_MIN_EXPONENT
        expected_k, level_k = self._growth_coefficient * growth, self._level_k
        is_short, is_low = level_k < expected_k - _SHORTFALL_K, level_k < expected_k * _MIN_FRACTION
        self._shortfall_count = (self._shortfall_count + 1) * is_short
        self._low_fraction_count = (self._low_fraction_count + 1) * is_low
        current, consistent = self.reading, self._last_consistent
        if level_k >= expected_k or consistent.rate_k_s is None:
            self._growth_coefficient, self._last_consistent = (
                max(self._growth_coefficient, level_k / growth),
                current,
            )
            return
        gain_k = consistent.rate_k_s * (current.time_s - consistent.time_s)
        self.reading = replace(
            current,
            margin_k=max(current.bound_k, consistent.bound_k + gain_k) - current.rise_k,
            peak_k=max(current.peak_k, consistent.peak_k + gain_k),
            rate_k_s=max(current.rate_k_s or 0.0, consistent.rate_k_s),
        )


def _average_baseline(baseline: Sequence[ValidatedFrame]) -> tuple[Float32Array, float]:
    """Return the mean frame at the offset of the last one, and the noise of one pixel."""
    last = baseline[-1]
    frames = np.array([s.pixels - np.median(s.blocks - last.blocks) for s in baseline])
    samples = np.diff(frames.reshape(len(frames), -1)[:, :: 1 + last.pixels.size // 2000], axis=0)
    noise_k = max(1.05 * float(np.median(np.abs(samples))) if samples.size else 0.05, 0.002)
    # Whatever has left the view since, or a move of the camera, must not stay in the mean.
    is_current = np.abs(frames - last.pixels) < 6 * noise_k
    mean = last.pixels + ((frames - last.pixels) * is_current).sum(axis=0) / is_current.sum(axis=0)
    return np.asarray(mean, np.float32), noise_k
