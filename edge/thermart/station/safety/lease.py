"""Computes the lamp lease from the latest reading. Pure functions: time is an argument.

Comparisons are written as "not safe", so that a NaN ends the heating.
"""

from dataclasses import dataclass

from thermart.domain.plan import Limits, Plan
from thermart.domain.units import ZERO_CELSIUS_K
from thermart_hardware.frame import PERIOD_S
from thermart_hardware.lamps import MAX_LEASE_S

# A real camera's frame is half a period old on arrival.
MAX_FRAME_AGE_S = 1.5
# A filament goes on heating for about this long after it is switched off.
AFTERGLOW_S = 0.3
_MARGIN_K = 0.05
# The camera reads a fraction of the true rise, the paint's emissivity, which no frame reveals.
# Estimates assume the typical value, and bounds the minimum.
TYPICAL_EMISSIVITY, MIN_EMISSIVITY = 0.92, 0.79
# Under constant power the rate only decreases. The factor covers noise, and a first slope
# that was measured while the filaments were still brightening.
_RATE_FACTOR = 2.0
_MIN_RATE_K_S = 0.01
# A shorter lease would lapse before the frame that could renew it.
_MIN_LEASE_S = 1.05 * PERIOD_S
_LEASE_NEAR_TARGET_S = 1.6 * PERIOD_S


@dataclass(frozen=True, kw_only=True)
class PaintReading:
    """The warmest paint at one time.

    `rise_k` is the best estimate of its true rise, which may be up to `margin_k` higher. `peak_k`
    and `rate_k_s` are upper bounds; the rate is None until warming has been seen.
    """

    time_s: float
    rise_k: float
    peak_k: float
    margin_k: float = 0.0
    rate_k_s: float | None = None

    @property
    def bound_k(self) -> float:
        return self.rise_k + self.margin_k


@dataclass(frozen=True)
class StopReason:
    """Why a heating ends. If `is_fault`, it latches with `kind` as the fault code."""

    kind: str
    text: str
    is_fault: bool = False


@dataclass(frozen=True)
class Lease:
    """The lamps may be on until `until_s`; `expiry_reason` applies unless it is renewed."""

    until_s: float
    expiry_reason: StopReason


LEASE_EXPIRED = StopReason(
    "lapsed", "the lamp lease lapsed, as no usable frame came in time to renew it"
)


def compute_headroom_k(reading: PaintReading, limits: Limits) -> float:
    """Return the further rise at which `reading` reaches either temperature limit."""
    return min(
        limits.max_rise_k - reading.bound_k,
        limits.max_celsius + ZERO_CELSIUS_K - reading.peak_k,
    )


def compute_missing_headroom_k(reading: PaintReading, plan: Plan, limits: Limits) -> float:
    """Return by how much the paint is too warm for `plan` to start, or 0."""
    return max(
        _compute_required_k(reading, plan, limits) - compute_headroom_k(reading, limits), 0.0
    )


def describe_missing_headroom(reading: PaintReading, plan: Plan, limits: Limits) -> str:
    return (
        f"too little headroom: the plan {plan.name} needs "
        f"{_compute_required_k(reading, plan, limits):.1f} K, but the paint is at "
        f"{reading.peak_k - ZERO_CELSIUS_K:.1f} °C and the limit is "
        f"{_describe_nearest_limit(reading, limits)}"
    )


def _compute_required_k(reading: PaintReading, plan: Plan, limits: Limits) -> float:
    first_lease_k = limits.max_rate_k_s * (_MIN_LEASE_S + AFTERGLOW_S) + _MARGIN_K
    return max(first_lease_k, (plan.rise_k or 0.0) - reading.rise_k)


def compute_lease(
    reading: PaintReading | None, plan: Plan, limits: Limits, *, lamps_on_s: float, now_s: float
) -> Lease | StopReason:
    """Extend a heating that began at `lamps_on_s`, or end it.

    `reading` is None for a camera without temperatures, which leaves only the lamp time.
    """
    if plan.heat_s <= limits.max_lamp_s:
        time_lease = Lease(
            lamps_on_s + plan.heat_s, StopReason("planned", f"{plan.heat_s:g} s had passed")
        )
    else:
        text = f"the limit of {limits.max_lamp_s:g} s of lamp time was reached"
        time_lease = Lease(lamps_on_s + limits.max_lamp_s, StopReason("limit", text))
    if not now_s + PERIOD_S / 4 < time_lease.until_s:
        return time_lease.expiry_reason
    leases = [time_lease, Lease(now_s + MAX_LEASE_S, LEASE_EXPIRED)]

    if reading is not None:
        rate_k_s = _bound_rate_k_s(reading, limits)
        if plan.rise_k is not None:
            reached = StopReason("planned", f"the paint had risen by about {plan.rise_k:g} K")
            ahead_s = now_s + PERIOD_S / 2 - reading.time_s
            gain_k = (reading.rate_k_s or 0.0) * ahead_s * MIN_EMISSIVITY / TYPICAL_EMISSIVITY
            if reading.rise_k + gain_k >= plan.rise_k:
                return reached
            target_s = reading.time_s + (plan.rise_k - reading.rise_k) / rate_k_s
            leases.append(Lease(max(target_s, now_s + _LEASE_NEAR_TARGET_S), LEASE_EXPIRED))

        limit = StopReason(
            "limit",
            f"more heat could have passed the limit of {_describe_nearest_limit(reading, limits)}",
        )
        safe_s = (
            reading.time_s
            + (compute_headroom_k(reading, limits) - _MARGIN_K) / rate_k_s
            - AFTERGLOW_S
        )
        is_finite = reading.bound_k + reading.peak_k < float("inf")
        if not (is_finite and safe_s >= min(now_s + _MIN_LEASE_S, time_lease.until_s)):
            return limit
        leases.append(Lease(safe_s, limit))
    return min(leases, key=lambda lease: lease.until_s)


def _bound_rate_k_s(reading: PaintReading, limits: Limits) -> float:
    if reading.rate_k_s is None:
        return limits.max_rate_k_s
    estimate_k_s = reading.rate_k_s * MIN_EMISSIVITY / TYPICAL_EMISSIVITY
    padded_k_s = min(_RATE_FACTOR * estimate_k_s, limits.max_rate_k_s)
    return max(padded_k_s, estimate_k_s, _MIN_RATE_K_S)


def _describe_nearest_limit(reading: PaintReading, limits: Limits) -> str:
    if compute_headroom_k(reading, limits) < limits.max_rise_k - reading.bound_k:
        return f"{limits.max_celsius:g} °C"
    return f"a {limits.max_rise_k:g} K rise"
