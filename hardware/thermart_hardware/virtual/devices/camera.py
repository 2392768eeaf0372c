"""A camera that images a simulated painting under the virtual controller's lamps."""

from thermart_hardware.cameras import Camera, CameraInfo
from thermart_hardware.clock import Clock
from thermart_hardware.errors import CameraTimeout
from thermart_hardware.frame import PERIOD_S, Frame
from thermart_hardware.virtual.devices.lamp_controller import VirtualController
from thermart_hardware.virtual.scene.panel import Panel
from thermart_hardware.virtual.scene.sensor import Sensor


class VirtualCamera(Camera):
    """Reading sleeps on `clock` until the next frame is due, which drives a virtual clock."""

    def __init__(
        self, panel: Panel, controller: VirtualController, clock: Clock, *, seed: int = 0
    ) -> None:
        self.panel = panel
        self.info = CameraInfo(
            driver="virtual",
            model="virtual camera",
            shape=panel.shape,
            unit="kelvin",
            real=False,
            details={"pitch_mm": panel.pitch_mm},
        )
        self._controller, self._clock = controller, clock
        self._sensor = Sensor(panel.shape, seed=seed)
        self._panel_s = clock.now()

    def open(self) -> None:
        self._advance_panel(self._clock.now())

    def close(self) -> None:
        """The virtual camera holds no resources."""

    def read_frame(self, *, timeout_s: float) -> Frame:
        due_s, deadline_s = self._panel_s + PERIOD_S, self._clock.now() + timeout_s
        self._clock.sleep_until(min(due_s, deadline_s))
        if deadline_s < due_s:
            raise CameraTimeout(f"no virtual frame is due within timeout_s={timeout_s:g}")
        self._advance_panel(due_s)
        return Frame(self._sensor.read_frame(self.panel.compute_apparent_k()), due_s)

    def hold_shutter(self) -> bool:
        return True

    def _advance_panel(self, time_s: float) -> None:
        for duration_s, lamps in self._controller.get_lamp_spans(self._panel_s, time_s):
            self.panel.advance_time(duration_s, lamps)
        self._panel_s = time_s
