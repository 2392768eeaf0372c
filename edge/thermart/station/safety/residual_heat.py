"""A model of the heat that the paint still holds, for the times when it cannot be measured."""

import math

import msgspec
import numpy as np
from msgspec.structs import replace

from thermart.domain.arrays import Float64Array

# With weights of √τ, these modes cool as a thick solid does, the slowest of real supports.
_TIME_CONSTANTS_S = np.geomspace(1.0, 20000.0, 16)
# A canvas has no mass behind it to draw heat away, so at first it cools more slowly still.
_CANVAS_TIME_CONSTANT_S = 250.0
# A board or plaster of finite thickness keeps somewhat more heat than a thick solid.
_FINITE_THICKNESS_FACTOR = 1.2
# Until the cooling has been observed, the estimate lies between those of a wall and a canvas.
_TYPICAL_EXTRA_DECAY_HZ = 1 / 1800
# Camera drift can imitate cooling, so the bound never falls below this fraction of the model.
_MIN_MODEL_FRACTION = 0.4


class ResidualHeat(msgspec.Struct, frozen=True, kw_only=True):
    """The true rise of the warmest paint at `time_s`, a time on the monotonic clock.

    Attributes
    ----------
    rested_s : float
        The time since the last heating.
    estimate_k, canvas_k, solid_k : float
        The last measurement, extrapolated at the observed rate, as a canvas, and as a thick solid.
    modes_k : tuple
        The model of all heatings so far, which no measurement changes.
    extra_decay_hz : float
        By how much faster than the model the paint was seen to cool.
    """

    time_s: float
    rested_s: float = 0.0
    estimate_k: float = 0.0
    canvas_k: float = 0.0
    solid_k: float = 0.0
    modes_k: tuple[float, ...] = (0.0,) * len(_TIME_CONSTANTS_S)
    extra_decay_hz: float = _TYPICAL_EXTRA_DECAY_HZ

    @property
    def model_k(self) -> float:
        return sum(self.modes_k)

    @property
    def log_model_ratio(self) -> float:
        return math.log(max(self.estimate_k, 0.01) / max(self.model_k, 0.01))

    @property
    def bound_k(self) -> float:
        solid_k = self.solid_k * _FINITE_THICKNESS_FACTOR
        return max(self.canvas_k, solid_k, _MIN_MODEL_FRACTION * self.model_k)

    def advance_to(self, time_s: float) -> ResidualHeat:
        """Return the heat at `time_s`. A clock that restarted counts as no time elapsed."""
        elapsed_s = max(time_s - self.time_s, 0.0)
        modes_k: Float64Array = np.array(self.modes_k) * np.exp(-elapsed_s / _TIME_CONSTANTS_S)
        decay = float(modes_k.sum()) / (self.model_k or 1.0)
        return replace(
            self,
            time_s=time_s,
            rested_s=self.rested_s + elapsed_s,
            estimate_k=self.estimate_k * decay * math.exp(-self.extra_decay_hz * elapsed_s),
            canvas_k=self.canvas_k * math.exp(-elapsed_s / _CANVAS_TIME_CONSTANT_S),
            solid_k=self.solid_k * decay,
            modes_k=tuple(modes_k.tolist()),
        )

    def add_heating(self, rise_k: float, duration_s: float) -> ResidualHeat:
        """Return the heat after a heating of `duration_s` that ends now at a total of `rise_k`."""
        weights = np.sqrt(_TIME_CONSTANTS_S) * -np.expm1(-max(duration_s, 1.0) / _TIME_CONSTANTS_S)
        modes_k = self.modes_k + weights / weights.sum() * max(rise_k - self.estimate_k, 0.0)
        heat = ResidualHeat(time_s=self.time_s, modes_k=tuple(modes_k.tolist()))
        return heat.apply_measurement(rise_k)

    def add_uncertainty(self, gain_k: float) -> ResidualHeat:
        return replace(self, canvas_k=self.canvas_k + gain_k)

    def apply_measurement(self, rise_k: float) -> ResidualHeat:
        return replace(self, estimate_k=rise_k, canvas_k=rise_k, solid_k=rise_k)
