"""Estimates the strength, balance and evenness of the lamps from short pulses."""

from collections.abc import Iterator

import cv2
import numpy as np

from thermart.domain.arrays import Float32Array
from thermart.domain.plan import PLANS
from thermart.station.doctor.checks import CheckResult
from thermart.station.safety.frame_validator import ValidatedFrame

# A thick solid warms as the square root of time, and a ground on insulating wood a little faster.
_TIME_EXPONENT = 0.58
_MIN_BALANCE_RATIO = 0.6
_MIN_EVENNESS_RATIO = 0.6
# A shorter heating hardly reaches a defect under the ground.
_MIN_HEAT_S = 20.0
_TARGET_HEAT_S = 60.0


def fit_heating_rate(
    baseline: list[ValidatedFrame], heating: list[ValidatedFrame], lamps_on_s: float
) -> Float32Array:
    """Fit each pixel's rise in kelvin after the first second from `lamps_on_s`."""
    growth = np.array([frame.time_s - lamps_on_s for frame in heating]) ** _TIME_EXPONENT
    reference = np.mean([frame.image for frame in baseline], axis=0)
    rises_k = np.array([frame.image for frame in heating]) - reference
    fitted_k = np.tensordot(growth, rises_k, axes=1) / (growth @ growth)
    return np.asarray(cv2.blur(fitted_k, (3, 3)), np.float32)


def check_illumination(
    heating_rates: list[Float32Array], headroom_k: float
) -> Iterator[CheckResult]:
    """Check one `fit_heating_rate` map per lamp. `headroom_k` is the rise that the limits allow."""
    means = [float(rate.mean()) for rate in heating_rates]
    if len(means) == 2:
        ratio, weaker_number = min(means) / max(means), 1 + means.index(min(means))
        text = f"lamp {weaker_number} gives {ratio:.0%} of the other's heat"
        advice = "bring it nearer, or aim it better"
        yield CheckResult.from_condition(ratio >= _MIN_BALANCE_RATIO, "balance", text, advice)

    total = np.sum(heating_rates, axis=0)
    cell_means = cv2.resize(total, (3, 3), interpolation=cv2.INTER_AREA)
    row, column = divmod(int(cell_means.argmin()), 3)
    position = f"{('top', 'middle', 'bottom')[row]} {('left', 'centre', 'right')[column]}"
    ratio = float(cell_means.min() / cell_means.max())
    text = f"the {position} warms {ratio:.0%} as much as the warmest ninth of the view"
    advice = "unless the paint is paler there, move the lamps back or aim them apart"
    yield CheckResult.from_condition(ratio >= _MIN_EVENNESS_RATIO, "evenness", text, advice)
    yield _suggest_plan(float(total.max()), headroom_k)


def _suggest_plan(first_second_k: float, headroom_k: float) -> CheckResult:
    for plan in PLANS["gentle"], PLANS["fragile"]:
        if plan.rise_k and plan.rise_k <= headroom_k:
            break
    else:
        text = f"the limits leave only {headroom_k:.1f} K, too little for any plan; cool the room"
        return CheckResult("note", "suggestion", text)
    planned_s = plan.excitation.on_time_s
    required_s = (plan.rise_k / first_second_k) ** (1 / _TIME_EXPONENT)
    reached_k = first_second_k * planned_s**_TIME_EXPONENT
    text = f"the plan {plan.name} would reach " + (
        f"{plan.rise_k:g} K in roughly {required_s:.0f} s"
        if required_s <= planned_s
        else f"roughly {reached_k:.1f} K in its {planned_s:g} s"
    )
    # Irradiance falls with the square of the distance.
    distance_factor = (first_second_k * _TARGET_HEAT_S**_TIME_EXPONENT / plan.rise_k) ** 0.5
    is_suitable = required_s >= _MIN_HEAT_S and reached_k >= 2 / 3 * plan.rise_k
    advice = f"put the lamps at {distance_factor:.1f} times their distance, and pulse again"
    return CheckResult.from_condition(is_suitable, "suggestion", text, advice)
