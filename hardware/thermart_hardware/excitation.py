"""When the lamps are on: one value for plans, recordings, the simulator and the analysis.

This module imports no NumPy, because `thermart status` loads it with the plans.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Self

type ExcitationKind = Literal["none", "flash", "step", "pulses"]

MAX_FLASH_S = 1.0
"""A single interval shorter than this is a flash."""


@dataclass(frozen=True)
class Excitation:
    """Any number of intervals in which a lamp is on.

    Attributes
    ----------
    intervals_s : tuple of (on_s, off_s)
        In order of time and without overlap. An interval includes `on_s` and excludes `off_s`.
        The last `off_s` is infinite if a recording ends with a lamp on.
    inferred : bool
        Whether the intervals were estimated from frames, as opposed to planned or recorded.
    """

    intervals_s: tuple[tuple[float, float], ...] = ()
    inferred: bool = False

    def __post_init__(self) -> None:
        intervals_s = tuple((float(on_s), float(off_s)) for on_s, off_s in self.intervals_s)
        switches_s = [time_s for interval_s in intervals_s for time_s in interval_s]
        # Written as "not ordered" so that NaN is rejected.
        if not all(earlier_s <= later_s for earlier_s, later_s in pairwise(switches_s)):
            raise ValueError(f"intervals_s must be ordered and must not overlap, got {intervals_s}")
        object.__setattr__(self, "intervals_s", intervals_s)

    @classmethod
    def from_step(cls, start_s: float, duration_s: float) -> Self:
        """Create a single interval of `duration_s` from `start_s`."""
        return cls(((start_s, start_s + duration_s),))

    @classmethod
    def from_lamp_states(
        cls, times_s: Iterable[float], lamps_on: Iterable[object], *, inferred: bool = False
    ) -> Self:
        """Create the intervals of a sampled signal. Each state holds from its own time."""
        switches_s: list[float] = []
        for time_s, is_on in zip(times_s, lamps_on, strict=True):
            if bool(is_on) != (len(switches_s) % 2 == 1):
                switches_s.append(time_s)
        off_times_s = [*switches_s[1::2], math.inf]
        return cls(tuple(zip(switches_s[::2], off_times_s, strict=False)), inferred)

    @property
    def kind(self) -> ExcitationKind:
        """The shape: "none" for no interval, "flash" or "step" for one, "pulses" for several."""
        if len(self.intervals_s) != 1:
            return "pulses" if self.intervals_s else "none"
        return "flash" if self.on_time_s < MAX_FLASH_S else "step"

    @property
    def start_s(self) -> float:
        """When a lamp first comes on. Requires at least one interval."""
        return self.intervals_s[0][0]

    @property
    def end_s(self) -> float:
        """When the lamps last go off. Requires at least one interval."""
        return self.intervals_s[-1][1]

    @property
    def on_time_s(self) -> float:
        """The total length of the intervals."""
        return math.fsum(off_s - on_s for on_s, off_s in self.intervals_s)

    def is_on(self, time_s: float) -> bool:
        """Return whether a lamp is on at `time_s`."""
        return any(on_s <= time_s < off_s for on_s, off_s in self.intervals_s)

    def sample_states(self, times_s: Iterable[float]) -> list[bool]:
        """Return `is_on` for each of `times_s`; the inverse of `from_lamp_states`."""
        return [self.is_on(time_s) for time_s in times_s]

    def truncate_at(self, end_s: float) -> Self:
        """Return the excitation up to and including `end_s`."""
        intervals_s = tuple(
            (on_s, min(off_s, end_s)) for on_s, off_s in self.intervals_s if on_s <= end_s
        )
        return replace(self, intervals_s=intervals_s)

    def advance_start(self, lead_s: float) -> Self:
        """Return the excitation with its first interval beginning `lead_s` earlier."""
        (on_s, off_s), *later_s = self.intervals_s
        return replace(self, intervals_s=((on_s - lead_s, off_s), *later_s))
