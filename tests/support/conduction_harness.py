"""The conduction model, optics and a sensor in simulated time, around the real supervisor."""

from functools import cache

import numpy as np

from support.supervisor_harness import SupervisorHarness
from thermart.domain.plan import Limits
from thermart.station.safety.supervisor import Supervisor
from thermart_hardware.frame import Frame
from thermart_hardware.virtual.scene import textures
from thermart_hardware.virtual.scene.panel import ROOM_K, Panel, solve_modes
from thermart_hardware.virtual.scene.sensor import Sensor
from thermart_hardware.virtual.scene.structure import Layer, Structure, split_into_layers
from thermart_hardware.virtual.scene.surface import Surface, compute_irradiance

SUPPORTS = {
    "panel": (
        split_into_layers(2, 1.5, 1.5, 0.43, 1.2e6),
        split_into_layers(4, 20, 2.5, 0.13, 0.75e6),
    ),
    "canvas": (split_into_layers(2, 0.4, 1, 0.4, 1.4e6), split_into_layers(2, 1, 1, 0.12, 1.1e6)),
    "wall": (split_into_layers(2, 3, 2, 0.65, 1.45e6), split_into_layers(4, 30, 2, 0.8, 1.6e6)),
}


@cache
def build_panel(
    support="panel",
    shape=(36, 48),
    *,
    emissivity=0.93,
    paint_fraction=1.0,
    paint_width_px=None,
    spot=None,
    glare=0.0,
):
    """Build a painting of 2 mm pixels. `spot` is (row, column, width) of black on pale paint.

    `paint_width_px` leaves only that many columns at the left border ungilded.
    """
    rng = np.random.default_rng(0)
    coats, layers = SUPPORTS[support]
    structure = Structure(shape, 2.0, [Layer(0.1, 0.3, 1.7e6), *coats], layers)
    absorption = np.clip(0.65 + 0.15 * textures.generate_smooth_noise(rng, shape, 6), 0.3, 0.9)
    if spot:
        row, column, width = spot
        absorption = 0.3 * absorption
        absorption[row : row + width, column : column + width] = 0.95
    field = textures.generate_smooth_noise(rng, shape, 14)
    gilded = field > np.quantile(field, paint_fraction)
    if paint_width_px:
        gilded[:, paint_width_px:] = True
    surface = Surface(
        photo=np.zeros((*shape, 3), np.uint8),
        gilded=gilded,
        absorption=np.where(gilded, 0.2, absorption).astype(np.float32),
        translucency=np.zeros(shape, np.float32),
        emissivity=np.where(gilded, 0.05, emissivity).astype(np.float32),
        light=compute_irradiance(shape, offset=0.5, distance=1.4),
        glare=(glare * gilded).astype(np.float32),
    )
    return structure, surface, solve_modes(structure, surface)


class ConductionHarness(SupervisorHarness):
    """`rise_k` is the lamps' peak rise in 90 s; `peak_rise_k` is the true peak so far.

    The view is `view_width` columns from `left_px`. `background_k` is added to what it shows.
    """

    def __init__(
        self,
        panel=None,
        *,
        rise_k=4.0,
        blur_px=0.6,
        view_width=None,
        limits=None,
        counts_per_kelvin=None,
    ):
        self.panel = panel if isinstance(panel, Panel) else Panel(*(panel or build_panel()))
        self.panel.reset_state(rise_k=rise_k, after_s=90.0)
        height, width = self.panel.shape
        self.blur_px, self.view_width, self.counts_per_kelvin = (
            blur_px,
            view_width or width,
            counts_per_kelvin,
        )
        self.now_s = self.lamp_s = self.peak_rise_k = 0.0
        self.offset_k = self.left_px = self.background_k = 0.0
        self.frame_filter = None
        self.frozen = self.stalled = self.relay_stuck = False
        self.sensor = Sensor((height, self.view_width))
        self.supervisor = Supervisor(
            limits or Limits(), is_radiometric=not counts_per_kelvin, now_s=0.0
        )
        self.advance_time(3)

    @property
    def rise_k(self):
        return float(self._crop_view(self.panel.compute_temperature_k()).max()) - self.panel.room_k

    def add_gradient(self, kelvin_per_view):
        columns = np.arange(self.panel.shape[1], dtype=np.float32)
        self.background_k = kelvin_per_view * columns / self.view_width

    def pan_camera(self, view_count, duration_s):
        for _ in range(duration_s):
            self.left_px += view_count * self.view_width / duration_s
            self.advance_time(1)

    def run_when_ready(self, plan):
        """Return the finished run; `peak_rise_k` then covers only this run."""
        self.advance_until(lambda: self.fault_codes or not self.supervisor.get_start_refusal(plan))
        self.peak_rise_k = 0.0
        run = self.start_run(plan)
        self.finish_run()
        return run

    def _crop_view(self, image):
        left, fraction = int(self.left_px + 1e-6), max(self.left_px % 1, 0)
        view = image[:, left : left + self.view_width]
        if 1e-6 < fraction < 1 - 1e-6:
            return view + fraction * (image[:, left + 1 : left + 1 + self.view_width] - view)
        return view

    def _capture_frame(self):
        lease = self.supervisor.lease
        on_s = (
            1.0
            if self.relay_stuck
            else min(max(lease.until_s - self.now_s, 0), 1)
            if lease
            else 0.0
        )
        self.lamp_s += on_s
        self._advance_half_frame(min(on_s, 0.5))
        scene = self.panel.compute_apparent_k() - ROOM_K + self.background_k
        self._advance_half_frame(max(on_s - 0.5, 0.0))
        self.now_s += 1.0
        if not self.frozen:
            scene = self._crop_view(textures.blur_image(scene, self.blur_px)) + ROOM_K
            scene = self.sensor.read_frame(scene + self.offset_k)
            scene = self.frame_filter(scene) if self.frame_filter else scene
            self._pixels = (scene * (self.counts_per_kelvin or 1)).astype(np.float32)
        return Frame(self._pixels, self.now_s - 0.5, frozen=self.frozen)

    def _advance_half_frame(self, on_s):
        if on_s:
            self.panel.advance_time(on_s, (True, True))
            self.peak_rise_k = max(self.peak_rise_k, self.rise_k)
        if on_s < 0.5:
            self.panel.advance_time(0.5 - on_s, (False, False))
