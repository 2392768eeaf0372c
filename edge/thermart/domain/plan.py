"""Heating plans, and the safety limits that apply to every plan."""

from typing import Annotated

import msgspec
from msgspec import Meta

from thermart_hardware.excitation import Excitation

BaselineSeconds = Annotated[float, Meta(ge=2, le=300)]
HeatSeconds = Annotated[float, Meta(ge=1, le=600)]
CoolSeconds = Annotated[float, Meta(ge=2, le=3600)]
RiseKelvin = Annotated[float, Meta(ge=0.2, le=30)]


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """`max_rate_k_s` is the fastest warming that the lamps can cause; the guard relies on it."""

    max_rise_k: RiseKelvin = 5.0
    max_celsius: Annotated[float, Meta(ge=0, le=80)] = 30.0
    max_lamp_s: HeatSeconds = 120.0
    max_rate_k_s: Annotated[float, Meta(ge=0.1, le=5)] = 1.0


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    """Record `baseline_s`, heat for `heat_s` or until a rise of `rise_k`, and record `cool_s`."""

    name: str
    baseline_s: float = 10.0
    heat_s: float = 90.0
    rise_k: float | None = None
    cool_s: float = 180.0
    lamps: tuple[bool, bool] = (True, True)

    @property
    def excitation(self) -> Excitation:
        """The planned lamp intervals, from the start of the run. `rise_k` may end them early."""
        return Excitation.from_step(self.baseline_s, self.heat_s)

    @property
    def duration_s(self) -> float:
        """The length of a run that is neither delayed nor ended early."""
        return self.excitation.end_s + self.cool_s

    def __str__(self) -> str:
        target = "" if self.rise_k is None else f"until a rise of {self.rise_k:g} K or "
        return f"heat {target}for {self.heat_s:g} s, then cool for {self.cool_s:g} s"


PLANS = {
    plan.name: plan
    for plan in (
        Plan(name="gentle", rise_k=3.0),
        Plan(name="fragile", rise_k=1.5),
        Plan(name="paper"),
    )
}
