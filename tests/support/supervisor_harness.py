"""Paint, lamps and a camera in simulated time, around the real supervisor.

The paint is a lumped model. The lamps obey leases as a board does, their filaments lag, and
each frame is the mean of the second before it arrives.
"""

import numpy as np

from thermart.domain.plan import PLANS, Limits
from thermart.station.safety.supervisor import Supervisor
from thermart_hardware.frame import Frame

SHAPE = (24, 32)
STEPS_PER_FRAME = 10
FILAMENT_S = 0.2
# Each mode's fraction of the initial rate, and its time constant in seconds.
PANEL = ((0.55, 1.5), (0.27, 8.0), (0.13, 45.0), (0.05, 400.0))
SLAB = ((1.0, 150.0),)


class SupervisorHarness:
    """`rate_k_s` is the initial rate at which the darkest paint warms under the lamps.

    The camera reads `emissivity` of the true rise; `frame_filter`, if set, alters each frame.
    """

    def __init__(
        self, *, rate_k_s=0.35, paint=PANEL, limits=None, room_c=20, seed=0, counts_per_kelvin=None
    ):
        self.rate_k_s, self.counts_per_kelvin = rate_k_s, counts_per_kelvin
        self.now_s = self.lamp_s = self.peak_rise_k = self.offset_k = 0.0
        self.room_k = room_c + 273.15
        self.frame_filter = None
        self.emissivity = 0.92
        self.frozen = self.stalled = self.relay_stuck = False
        self.rng = np.random.default_rng(seed)
        self.absorption = np.kron(self.rng.uniform(0.4, 0.9, (6, 8)), np.ones((4, 4)))
        self.absorption[8:16, 12:20] = 1.0
        self._weights, self._time_constants_s = np.transpose(paint)
        self._heat_k = np.zeros(len(paint))
        self._lamp_power = 0.0
        self._pixels = None
        self.supervisor = Supervisor(
            limits or Limits(), is_radiometric=not counts_per_kelvin, now_s=0.0
        )
        self.advance_time(3)

    @property
    def rise_k(self):
        return float(self._heat_k.sum())

    @property
    def lamps_on(self):
        lease = self.supervisor.lease
        return lease is not None and self.now_s < lease.until_s

    @property
    def fault_codes(self):
        return [fault.code for fault in self.supervisor.faults]

    @property
    def event_kinds(self):
        return [event.kind for event in self.supervisor.run.events]

    def start_run(self, plan="gentle"):
        return self.supervisor.start_run(PLANS.get(plan, plan), self.now_s)

    def start_heating(self, plan="gentle", duration_s=0):
        run = self.start_run(plan)
        self.advance_until(lambda: run.phase != "baseline" or run.outcome)
        self.advance_time(duration_s)
        return run

    def finish_run(self):
        self.advance_until(lambda: not self.supervisor.active_run)

    def advance_until(self, condition, timeout_s=4000):
        """Advance simulated time until `condition()` is true, and return the time elapsed."""
        for elapsed_s in range(timeout_s):
            if condition():
                return elapsed_s
            self.advance_time(1)
        raise AssertionError(f"the condition was not met within {timeout_s=} of simulated time")

    def restart_supervisor(self):
        """Replace the supervisor, keeping only the state that a station persists."""
        old = self.supervisor
        self.supervisor = Supervisor(
            old.limits,
            is_radiometric=not self.counts_per_kelvin,
            now_s=self.now_s,
            baseline=old.get_persistent_baseline(),
            faults=old.faults,
        )

    def freeze_frames(self, duration_s, step_k=0.0):
        self.frozen = True
        self.advance_time(duration_s)
        self.frozen = False
        self.offset_k += step_k

    def advance_time(self, duration_s, *, suspended=False):
        for _ in range(duration_s):
            frame = self._capture_frame()
            if not suspended:
                if not self.stalled:
                    self.last_frame = self.supervisor.process_frame(frame, self.now_s)
                self.supervisor.check_deadlines(self.now_s)

    def _capture_frame(self):
        lease, step_s, mean_k = self.supervisor.lease, 1 / STEPS_PER_FRAME, 0.0
        decay = np.exp(-step_s / self._time_constants_s)
        for step in range(STEPS_PER_FRAME):
            remaining_steps = (lease.until_s - self.now_s) / step_s - step if lease else 0.0
            duty = 1.0 if self.relay_stuck else min(max(remaining_steps, 0.0), 1.0)
            self.lamp_s += duty * step_s
            self._lamp_power += (duty - self._lamp_power) * (1 - np.exp(-step_s / FILAMENT_S))
            gain_k = self._lamp_power * self.rate_k_s * step_s * self._weights
            mean_k += self.rise_k / STEPS_PER_FRAME / 2
            self._heat_k = self._heat_k * decay + gain_k
            mean_k += self.rise_k / STEPS_PER_FRAME / 2
            self.peak_rise_k = max(self.peak_rise_k, self.rise_k)
        self.now_s += 1.0
        if not self.frozen:
            scene = self.room_k + mean_k * self.emissivity * self.absorption
            scene = (self.frame_filter(scene) if self.frame_filter else scene) + self.offset_k
            scene = scene + self.rng.normal(0, 0.04, SHAPE)
            self._pixels = (scene * (self.counts_per_kelvin or 1)).astype(np.float32)
        return Frame(self._pixels, self.now_s - 0.5, frozen=self.frozen)

    def render_wall(self, scene):
        return np.full(SHAPE, self.room_k)

    def render_occlusion(self, scene):
        scene[14:, 4:12] = 305.0
        return scene
