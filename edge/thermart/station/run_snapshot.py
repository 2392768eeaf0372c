"""The immutable view of a run that the control loop passes to other threads."""

from dataclasses import dataclass
from typing import Literal

from thermart.domain.inspection import Event
from thermart.domain.plan import Plan


@dataclass(frozen=True, kw_only=True)
class RunSnapshot:
    """One run at one time. Times are on the rig's clock.

    Attributes
    ----------
    phase_end_s, end_s : float
        When the current phase and the whole run end at the latest, if nothing delays them.
    origin_s : float or None
        The time at which the recording's times are 0; None before the first frame.
    awaits_heating : bool
        The lamps have not been on yet. A run that ends in this state has nothing to analyse.
    outcome : str or None
        Set once the run has ended, after which no other field changes.
    """

    plan: Plan
    phase: Literal["baseline", "heating", "cooling"] = "baseline"
    phase_end_s: float
    end_s: float
    origin_s: float | None = None
    awaits_heating: bool = False
    has_lease: bool = False
    lamp_time_s: float = 0.0
    peak_rise_k: float | None = None
    peak_celsius: float | None = None
    events: tuple[Event, ...] = ()
    outcome: str | None = None

    def create_event(self, kind: str, text: str, now_s: float) -> Event:
        """Return an event at `now_s`, converted to the recording's time scale."""
        time_s = 0.0 if self.origin_s is None else round(now_s - self.origin_s, 3)
        return Event(time_s=time_s, kind=kind, text=text)
