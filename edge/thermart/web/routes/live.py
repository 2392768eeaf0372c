"""The routes of a running station: state, images, set-up and stop. None turns real lamps on."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from starlette.routing import BaseRoute

from thermart.domain.polygon import Outline
from thermart.domain.state import StationState
from thermart.domain.units import ZERO_CELSIUS_K
from thermart.errors import ThermartError
from thermart.imaging import overlays, polygons
from thermart.imaging.codecs import encode_png_data_uri
from thermart.imaging.colormaps import apply_colormap, choose_map_scale, compute_robust_range
from thermart.station.control.client import ControlClient, SetupChanges
from thermart.web.routing import create_get_route, create_post_route, encode_legend
from thermart.web.station_monitor import ReceivedMessage, StationMonitor
from thermart.wire.client import Client
from thermart.wire.protocol import DefectsHeader

# With a narrower colour scale, a painting at ambient temperature would show only sensor noise.
_MIN_SPAN_K = 1.0
_LOCAL_STOP_TIMEOUT_S = 1.0


class SetupUpdate(msgspec.Struct, forbid_unknown_fields=True):
    """`setup_id` is the state's `next_setup_id` at the time when the changes were typed."""

    changes: SetupChanges
    setup_id: str | None = None


class LiveRoutes:
    def __init__(self, client: Client, monitor: StationMonitor) -> None:
        self._client = client
        self._monitor = monitor

    def create_routes(self) -> list[BaseRoute]:
        return [
            create_get_route("/live", self.get_status),
            create_get_route("/live/frame", self.get_frame),
            create_get_route("/live/defects", self.get_defects),
            create_get_route(
                "/setup/photo", lambda: self._require_control_client().get_setup_photo()
            ),
            create_post_route("/setup", self.update_setup, SetupUpdate),
            create_post_route("/stop", self.stop_run),
            create_post_route("/reset", lambda: self._require_control_client().reset_faults()),
            create_post_route("/press", lambda: self._require_control_client().press_button()),
        ]

    def get_status(self) -> dict[str, Any]:
        """Return the state, and message ids that change when there is a new image to fetch."""
        frame, defects = self._monitor.frame_message, self._get_defects_message()
        error = self._monitor.connection_error
        return {
            "connection_error": error,
            "state": self._monitor.state,
            "on_site": not error and self._monitor.get_control_client() is not None,
            "frame": frame and frame.id,
            "frame_age_s": frame and frame.age_s,
            "defects": defects and defects.id,
        }

    def get_frame(self) -> dict[str, Any] | None:
        if (message := self._monitor.frame_message) is None:
            return None
        values, unit = message.arrays["frame"], message.header.unit
        low, high = compute_robust_range(values)
        if unit == "kelvin":
            values, unit = values - ZERO_CELSIUS_K, "°C"
            margin = max(0.0, _MIN_SPAN_K - (high - low)) / 2
            low, high = low - margin - ZERO_CELSIUS_K, high + margin - ZERO_CELSIUS_K
        return {
            "image": encode_png_data_uri(apply_colormap(values, "inferno", (low, high))),
            "legend": encode_legend("inferno", (low, high), unit),
            "shape": values.shape,
        }

    def get_defects(self) -> dict[str, Any] | None:
        if (message := self._get_defects_message()) is None:
            return None
        maps = message.arrays
        palette, limits = choose_map_scale("defects", maps["defects"])
        return {
            "image": encode_png_data_uri(apply_colormap(maps["defects"], palette, limits)),
            "legend": encode_legend(palette, limits, ""),
            "hatching": encode_png_data_uri(overlays.render_hatching(maps["visible"].astype(bool))),
            "outlines": _trace_rings(maps["findings"]),
            "structure_outlines": _trace_rings(maps["structures"]) if "structures" in maps else [],
            "verdict": message.header.verdict,
            "quality": message.header.quality,
        }

    def update_setup(self, update: SetupUpdate) -> StationState:
        return self._require_control_client().update_setup(update.changes, update.setup_id)

    def stop_run(self) -> None:
        """Try the local socket, which subscribers cannot congest, and then the network."""
        try:
            self._require_control_client(_LOCAL_STOP_TIMEOUT_S).stop_heating()
        except ThermartError, OSError:
            self._client.stop()

    def _require_control_client(self, timeout_s: float = 30.0) -> ControlClient:
        if (control := self._monitor.get_control_client(timeout_s)) is None:
            raise ThermartError("this can be done only at the station")
        return control

    def _get_defects_message(self) -> ReceivedMessage[DefectsHeader] | None:
        """Return the latest defect map, unless it belongs to an earlier run."""
        message, state = self._monitor.defects_message, self._monitor.state
        if message and state and state.run and message.header.inspection == state.run.id:
            return message
        return None


def _trace_rings(labels: NDArray[Any]) -> list[Outline]:
    traced = polygons.trace_polygons(labels.astype(np.int32)).values()
    return [ring for polygon in traced for ring in (polygon.outline, *polygon.holes)]
