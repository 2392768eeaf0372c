"""A real-time simulated rig that a `thermart` process opens through its real drivers."""

import sys
from contextlib import ExitStack

import numpy as np
from threadpoolctl import threadpool_limits

from support import usb_camera
from thermart_hardware.clock import RealClock
from thermart_hardware.virtual.devices.lamp_controller import VirtualController
from thermart_hardware.virtual.scene.panel import build_demo_panel

SHAPE = (120, 160)
NOISE_K = 0.04


class Bench:
    """A painting, a Lepton that images it, and the `controller` of its lamps.

    `rise_k` is the painting's rise after 90 s under both lamps. `view` is a filter applied to each
    frame, in kelvin; the methods below set it to inject faults.
    """

    thermart = (sys.executable, "-P", usb_camera.__file__)

    def __init__(self, directory, *, rise_k=4.0, fps=4):
        self.panel = build_demo_panel(SHAPE, rise_k=rise_k)
        self.controller = VirtualController(RealClock())
        self.camera = usb_camera.UsbCamera(
            directory / "video0", [("Y16 ", 122, 160)], self._render_words, fps=fps
        )
        self.view = np.copy
        self.peak_rise_k = 0.0
        self._rest_k = self.panel.compute_temperature_k().copy()
        self._panel_s = RealClock().now()
        self._rng = np.random.default_rng(0)

    def __enter__(self):
        self._devices = ExitStack()
        # Waiting for a pool of threads on a busy machine would make the camera late.
        self._devices.enter_context(threadpool_limits(1))
        self._devices.enter_context(self.controller)
        self._devices.enter_context(self.camera)
        return self

    def __exit__(self, *exc):
        self._devices.close()

    @property
    def config_toml(self):
        return (
            f'[camera]\ndriver = "lepton"\nsource = "{self.camera.path}"\n'
            f'[lamps]\ndriver = "thermart"\nport = "{self.controller.port}"\n'
        )

    def unplug_camera(self):
        self.camera.unplug()

    def stall_camera(self):
        self.camera.streaming.clear()

    def freeze_frames(self):
        self.view = lambda _, still=self._last_frame_k: still

    def blank_frames(self):
        """Send raw values of zero, which the driver turns into NaN."""
        self.view = np.zeros_like

    def show_wall(self):
        """Show a uniform wall at the painting's resting temperature."""
        self.view = lambda _: self._add_noise(np.full(SHAPE, self._rest_k.mean()))

    def hold_temperature(self):
        """Keep showing the current temperatures until `restore_camera`."""
        warm_k = self.panel.compute_apparent_k()
        self.view = lambda _: self._add_noise(warm_k)

    def occlude_view(self):
        def add_occlusion(kelvin):
            kelvin[50:, 60:100] = self._add_noise(np.full((70, 40), 305.0))
            return kelvin

        self.view = add_occlusion

    def restore_camera(self):
        self.view = np.copy
        self.camera.streaming.set()

    def _add_noise(self, kelvin):
        return kelvin + NOISE_K * self._rng.standard_normal(kelvin.shape, np.float32)

    def _render_words(self, time_s):
        for duration_s, lamps in self.controller.get_lamp_spans(self._panel_s, time_s):
            self.panel.advance_time(duration_s, lamps)
        self._panel_s = max(time_s, self._panel_s)
        rise_k = float((self.panel.compute_temperature_k() - self._rest_k).max())
        self.peak_rise_k = max(self.peak_rise_k, rise_k)
        self._last_frame_k = self.view(self._add_noise(self.panel.compute_apparent_k()))
        return usb_camera.encode_lepton_image(100 * self._last_frame_k)
