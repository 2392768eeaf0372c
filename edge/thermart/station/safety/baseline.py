"""Accounts for the heat of earlier heatings, so that runs cannot add up past the limit.

An absolute baseline image cannot do this: offset steps, room drift and camera moves all change it.
Each run therefore measures from its own first frames, and adds the residual heat tracked here.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from thermart.domain.arrays import Float32Array
from thermart.domain.plan import Plan
from thermart.station.safety.cells import Mask, compute_cells, compute_correlation, select_warmest
from thermart.station.safety.frame_validator import ValidatedFrame
from thermart.station.safety.idle_monitor import IdleMonitor
from thermart.station.safety.lease import TYPICAL_EMISSIVITY
from thermart.station.safety.residual_heat import ResidualHeat
from thermart_hardware.frame import PERIOD_S

MAX_START_RISE_K = 0.5
# After this long, drift outweighs the cooling in a measurement, and a run may start warmer.
REST_DURATION_S = 600.0
_MAX_RESTED_RISE_K = 1.0
_HYSTERESIS_K = 0.15
_NEGLIGIBLE_K = 0.03
_SNAPSHOT_INTERVAL_S = 30.0
_DECAY_WINDOW_FRAME_COUNT, _ROLLBACK_FRAME_COUNT = 60, 30
_PROBE_FRACTION = 0.9
_MIN_PATTERN_STD_K = 0.1
_MIN_CORRELATION, _MAX_CORRELATION_DROP, _CORRELATION_FRAME_COUNT = 0.7, 0.3, 20
# A new view may hold paint that the lamps reached less, or not at all.
_NEW_VIEW_FRACTION, _MAX_NEW_VIEW_DISCOUNT_K = 0.35, 0.2
# Warm paint must cool, so a much smaller gain than elsewhere shows a lamp.
_REWARMING_K, _REWARMING_WINDOW_S, _MAX_ROOM_DRIFT_K_S = 0.15, 9.0, 4 / 3600
_MAX_DECAY_HZ = 1 / 80
# Lateral conduction evens out the warmest paint at about this rate, but not for long.
_LATERAL_DECAY_HZ = 1 / 1500
_MAX_UNKNOWN_RISE_K = 5.0
_UNPLANNED_HEATING_S = 60.0


@dataclass(frozen=True, eq=False)
class HeatRecord:
    """The heat state that is persisted across restarts.

    `reference` holds the cells as they would read at rest, and `pattern` the last heating's gain.
    Without `heat`, only `reference` is known; one that does not fit the camera means unknown heat.
    """

    heat: ResidualHeat | None
    reference: Float32Array | None = None
    pattern: Float32Array | None = None


class BaselineTracker:
    """Measures the cooling while the view is continuous, and extrapolates it otherwise.

    `estimate_k` and `bound_k` are the true rise that remains. `record` is replaced, not changed.
    """

    def __init__(self, record: HeatRecord | None, *, is_radiometric: bool, now_s: float) -> None:
        self.record = record
        self.estimate_k = self.bound_k = self._carried_k = 0.0
        self._is_radiometric = is_radiometric
        self._heat = record.heat.advance_to(now_s) if record and record.heat else None
        self._snapshot = self._heat
        self._reference = record.reference if record else None
        self._pattern = record.pattern if record else None
        self.is_tracking = self._has_moved = self._is_cool = False
        self._ceiling_k = self._measured_k = self._rewarming_k = self._excess_fall_k = 0.0
        self._probe: Mask = np.zeros((0, 0), np.bool_)
        self._coolest_level: Float32Array = np.zeros((0, 0), np.float32)
        self._prior_k: float | None = None
        self._correlations: deque[float] = deque(maxlen=_CORRELATION_FRAME_COUNT)
        self._history: list[ResidualHeat] = []
        self._update_estimates()

    @property
    def is_unknown(self) -> bool:
        """The paint was heated lately, but by how much is not known."""
        heat = self._heat
        if heat is None or heat.rested_s >= REST_DURATION_S:
            return False
        return not self._is_radiometric or (
            heat.model_k == 0 and heat.canvas_k > MAX_START_RISE_K / 2 and self._pattern is None
        )

    def get_wait_s(self, plan: Plan, now_s: float, excess_k: float = 0.0) -> float:
        """Return the estimated time until `plan` may start, or 0 if it may start now.

        `excess_k` is by how much the paint must cool in any case, to leave enough headroom.
        """
        heat, snapshot = self._heat, self._snapshot
        if heat is None or snapshot is None:
            return 0.0
        if self.is_unknown or not self._is_radiometric:
            return max(REST_DURATION_S - heat.rested_s, 0.0)
        rested_k = min(max(MAX_START_RISE_K, (plan.rise_k or math.inf) / 3), _MAX_RESTED_RISE_K)

        def get_threshold_k(rested_s: float) -> float:
            threshold_k = rested_k if rested_s >= REST_DURATION_S else MAX_START_RISE_K
            return min(threshold_k, self.bound_k - excess_k) if excess_k else threshold_k

        current_k = self.estimate_k if self.is_tracking else self.bound_k
        if not excess_k and (self._is_cool or current_k <= get_threshold_k(heat.rested_s)):
            return 0.0
        # The snapshot changes rarely, which keeps the estimate steady.
        for wait_s in (*range(60, 900, 60), *range(900, 7200, 300)):
            future = snapshot.advance_to(snapshot.time_s + wait_s)
            future_k = future.estimate_k if self.is_tracking else future.bound_k
            if future_k <= get_threshold_k(future.rested_s):
                break
        return max(snapshot.time_s + wait_s - now_s, 1.0)

    def predict_record(self, rise_k: float, duration_s: float, now_s: float) -> HeatRecord:
        """Return the record to assume if the station dies during a heating to `rise_k`."""
        heat = (self._heat or ResidualHeat(time_s=now_s)).advance_to(now_s)
        heat = heat.add_heating(rise_k, duration_s)
        return HeatRecord(replace(heat, time_s=now_s + duration_s))

    def add_heating(
        self,
        reference: Float32Array,
        pattern: Float32Array,
        unseen_k: float,
        duration_s: float,
        now_s: float,
    ) -> None:
        """Add a heating that began with the cells at `reference` and raised them by `pattern`.

        The paint may have gained up to `unseen_k` more, which counts until a measurement follows.
        """
        unseen_k += self.bound_k - self._carried_k
        self._prior_k = None
        self._start_tracking(reference, pattern, self._carried_k, duration_s, now_s)
        assert self._heat is not None
        self._heat = self._heat.add_uncertainty(max(unseen_k, 0.0))
        self._update_estimates()
        self._take_snapshot()

    def _start_tracking(
        self,
        reference: Float32Array,
        pattern: Float32Array,
        prior_k: float,
        duration_s: float,
        now_s: float,
    ) -> None:
        self._probe = select_warmest(pattern, _PROBE_FRACTION)
        gain_k = max(float(pattern[self._probe].mean()), 0.0) / TYPICAL_EMISSIVITY
        heat = (self._heat or ResidualHeat(time_s=now_s)).advance_to(now_s)
        self._heat = heat.add_heating(prior_k + gain_k, duration_s)
        self._reference, self._pattern = reference - prior_k * TYPICAL_EMISSIVITY, pattern
        self._measured_k = self._ceiling_k = prior_k + gain_k
        self.is_tracking, self._has_moved, self._is_cool = self._is_radiometric, False, False
        self._rewarming_k = self._excess_fall_k = 0.0
        self._coolest_level = reference + pattern
        self._history.clear()
        self._correlations.clear()
        self._update_estimates()
        self._take_snapshot()

    def add_unplanned_heating(self, monitor: IdleMonitor, now_s: float) -> None:
        """Account for the warming that `monitor` has detected. Call it on each such frame."""
        if self.is_tracking and self._heat:
            self._ceiling_k = max(self._ceiling_k, self._measured_k)
            self._heat = self._heat.add_heating(self._measured_k, _UNPLANNED_HEATING_S)
            self._is_cool = False
            self._history.clear()
            self._update_estimates()
            if self._snapshot and abs(self._snapshot.estimate_k - self._measured_k) > 0.2:
                self._take_snapshot()
        else:
            gain = monitor.get_unexplained_gain()
            # `gain` counts from the start of this warming, and so must the heat before it.
            if (
                self._prior_k is None
                or not self._heat
                or self._heat.rested_s > _UNPLANNED_HEATING_S
            ):
                self._prior_k = self._carried_k
            self._start_tracking(
                monitor.level - gain, gain, self._prior_k, _UNPLANNED_HEATING_S, now_s
            )

    def stop_tracking(self) -> None:
        """Extrapolate from now on, because the frames no longer continue those of the heating."""
        if self.is_tracking:
            self.is_tracking = False
            self._take_snapshot()

    def clear_rewarming(self) -> None:
        self._rewarming_k = 0.0

    def is_rewarming(self, monitor: IdleMonitor, max_rise_k: float) -> bool:
        """Whether paint that should be cooling from a heating is warming, or is past the limit."""
        if not self.is_tracking:
            return False
        if self._measured_k > max_rise_k:
            return True
        if self._rewarming_k < _REWARMING_K or self._measured_k < _MAX_RESTED_RISE_K:
            return False
        return monitor.is_region_warming(self._probe, _REWARMING_WINDOW_S) and self._renews_pattern(
            monitor
        )

    def _renews_pattern(self, monitor: IdleMonitor) -> bool:
        """A lamp renews the pattern of the heating; a pan along a gradient adds a constant."""
        pattern, gain = self._pattern, monitor.level - self._coolest_level
        if pattern is None or pattern.std() < _MIN_PATTERN_STD_K:
            return True
        slope = compute_correlation(gain, pattern) * gain.std() / pattern.std()
        return bool(slope * pattern[self._probe].mean() > 0.3 * gain[self._probe].mean())

    def process_frame(self, frame: ValidatedFrame, monitor: IdleMonitor) -> None:
        """Process a frame with the lamps off, after `monitor` has processed it."""
        if self.record and self._heat is None:
            self._heat = self._snapshot = self._measure_from_reference(frame)
        if self._heat is None:
            return
        elapsed_s = max(frame.time_s - self._heat.time_s, 0.0)
        self._heat = self._heat.advance_to(self._heat.time_s + elapsed_s)
        if self.is_tracking and not (
            self._is_same_paint(monitor) and self._track_cooling(self._heat, monitor, elapsed_s)
        ):
            # A slow move is noticed late, so the latest measurements are discarded.
            if self._history:
                self._heat = self._history[-_ROLLBACK_FRAME_COUNT:][0].advance_to(self._heat.time_s)
            self._has_moved = True
            self.stop_tracking()
        self._update_estimates(
            None if self.is_tracking or frame.occluded else self._match_pattern(frame)
        )
        current_k = self.estimate_k if self.is_tracking else self.bound_k
        # Only a measurement clears `_is_cool`; a switch to extrapolation does not.
        if self.is_tracking or not self._is_cool:
            self._is_cool = current_k <= MAX_START_RISE_K + _HYSTERESIS_K * self._is_cool

        if self._heat.rested_s >= REST_DURATION_S:
            self.stop_tracking()
            if not self._is_radiometric or self._heat.bound_k < _NEGLIGIBLE_K:
                self.record = self._heat = self._snapshot = self._reference = self._pattern = None
                self._update_estimates()
                return
        interval_s = _SNAPSHOT_INTERVAL_S * (1 if self._heat.rested_s < REST_DURATION_S else 10)
        if self._snapshot and self._heat.time_s - self._snapshot.time_s >= interval_s:
            self._take_snapshot()

    def _is_same_paint(self, monitor: IdleMonitor) -> bool:
        assert self._reference is not None
        assert self._pattern is not None
        if not monitor.is_continuous:
            return False
        # A slow pan makes no step, but it displaces the pattern of the heating.
        correlation = compute_correlation(monitor.level - self._reference, self._pattern)
        self._correlations.append(correlation)
        best = max(self._correlations)
        # At first the pattern also fades by itself, as small spots spread.
        is_early = self._heat is not None and self._heat.rested_s < 2 * _CORRELATION_FRAME_COUNT
        max_drop = _MAX_CORRELATION_DROP * (1.6 if is_early else 1.0)
        return best < _MIN_CORRELATION or correlation > best - max_drop

    def _track_cooling(self, heat: ResidualHeat, monitor: IdleMonitor, elapsed_s: float) -> bool:
        """Apply the measured rise to `heat`, or return False if it is implausible."""
        assert self._reference is not None
        rise = monitor.level - self._reference
        measured_k = float(rise[self._probe].mean()) / TYPICAL_EMISSIVITY
        # A pan along a gradient can look like cooling, but paint does not cool this fast.
        decay_hz = _MAX_DECAY_HZ + 2 / max(heat.rested_s - PERIOD_S, 0.1)
        fall_k = self._measured_k - measured_k - decay_hz * elapsed_s * max(measured_k, 0.0)
        self._excess_fall_k = max(self._excess_fall_k + fall_k - _MAX_ROOM_DRIFT_K_S, 0.0)
        if self._excess_fall_k > _REWARMING_K and heat.estimate_k > MAX_START_RISE_K / 2:
            return False
        gain_k = measured_k - self._measured_k - _MAX_ROOM_DRIFT_K_S * elapsed_s
        self._rewarming_k, self._measured_k = max(self._rewarming_k + gain_k, 0.0), measured_k
        if not self._rewarming_k:
            self._coolest_level = monitor.level
        elif self._rewarming_k > _REWARMING_K and not self._renews_pattern(monitor):
            return False
        heat = heat.apply_measurement(min(max(measured_k, 0.0), self._ceiling_k + MAX_START_RISE_K))
        start = self._history[0] if self._history else heat
        elapsed_s = max(heat.time_s - start.time_s, _DECAY_WINDOW_FRAME_COUNT * PERIOD_S)
        decay_hz = (start.log_model_ratio - heat.log_model_ratio) / elapsed_s
        # The first minute shows the spreading of small spots, which says nothing about later.
        if start.rested_s > _DECAY_WINDOW_FRAME_COUNT * PERIOD_S:
            heat = replace(heat, extra_decay_hz=max(decay_hz - _LATERAL_DECAY_HZ, 0.0))
        self._heat = heat
        self._history = [*self._history[-_DECAY_WINDOW_FRAME_COUNT:], self._heat]
        return True

    def _match_pattern(self, frame: ValidatedFrame) -> float | None:
        """Measure the rise if the last heating's pattern is in view, with no negative offset."""
        reference, pattern = self._reference, self._pattern
        if reference is None or pattern is None or reference.shape != frame.cells.shape:
            return None
        rise = frame.cells - reference
        correlation = compute_correlation(rise, pattern)
        if correlation < 0.8 or pattern.std() < _MIN_PATTERN_STD_K:
            return None
        offset_k = rise.mean() - correlation * rise.std() / pattern.std() * pattern.mean()
        if offset_k < -0.05:
            return None
        return float(rise[select_warmest(pattern, _PROBE_FRACTION)].mean()) / TYPICAL_EMISSIVITY

    def _measure_from_reference(self, frame: ValidatedFrame) -> ResidualHeat:
        heat = ResidualHeat(time_s=frame.time_s)
        if self._reference is None or self._reference.shape != frame.image.shape:
            return heat.add_uncertainty(_MAX_UNKNOWN_RISE_K)
        rise_k = float((frame.cells - compute_cells(self._reference)).max()) / TYPICAL_EMISSIVITY
        return heat.add_heating(min(max(rise_k, 0.01), _MAX_UNKNOWN_RISE_K), _UNPLANNED_HEATING_S)

    def _update_estimates(self, matched_k: float | None = None) -> None:
        heat = self._heat
        if heat is None:
            self.estimate_k = self.bound_k = self._carried_k = 0.0
        elif matched_k is not None and matched_k <= heat.bound_k:
            self.estimate_k = self.bound_k = self._carried_k = matched_k
        else:
            discount_k = min(_NEW_VIEW_FRACTION * heat.estimate_k, _MAX_NEW_VIEW_DISCOUNT_K)
            self.estimate_k = heat.estimate_k - discount_k * self._has_moved
            self.bound_k, self._carried_k = heat.bound_k, heat.estimate_k

    def _take_snapshot(self) -> None:
        self._snapshot = self._heat
        self.record = HeatRecord(self._heat, self._reference, self._pattern)
