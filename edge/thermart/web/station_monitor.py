"""The station's latest message of each kind, shared by all browser sessions."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from thermart.domain.state import StationState
from thermart.errors import ThermartError
from thermart.station.control.client import ControlClient
from thermart.wire.client import Client
from thermart.wire.protocol import (
    Arrays,
    DefectsHeader,
    FrameHeader,
    Header,
    Message,
    StateHeader,
    decode_header,
)

# The station publishes its state at 2 Hz.
_MAX_STATE_AGE_S = 4.0
_PROBE_TIMEOUT_S = 3.0


@dataclass(frozen=True)
class ReceivedMessage[T: Header]:
    """A decoded message. `id` is unique across restarts of the station."""

    id: str
    header: T
    arrays: Arrays
    received_s: float

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.received_s


class StationMonitor:
    """Receives from each client on its own thread, which ends when that client is closed."""

    def __init__(self, state_client: Client, image_client: Client) -> None:
        self.frame_message: ReceivedMessage[FrameHeader] | None = None
        self.defects_message: ReceivedMessage[DefectsHeader] | None = None
        self._state_message: ReceivedMessage[StateHeader] | None = None
        self._client = state_client
        self._receive_error: str | None = None
        self._local_station_id: str | None = None
        self._threads = {
            client: threading.Thread(
                target=self._receive_messages, args=[client], name="monitor", daemon=True
            )
            for client in (state_client, image_client)
        }

    def __enter__(self) -> Self:
        for thread in self._threads.values():
            thread.start()
        return self

    def __exit__(self, *exc: object) -> None:
        for client, thread in self._threads.items():
            client.close()
            thread.join(10)

    @property
    def state(self) -> StationState | None:
        return self._state_message.header if self._state_message else None

    @property
    def connection_error(self) -> str | None:
        """The reason why `state` may be stale, or None if it is current."""
        if self._receive_error:
            return self._receive_error
        if not self._client.connected or (message := self._state_message) is None:
            return self._client.problem or "waiting for the station to answer"
        if message.age_s + message.header.age_s > _MAX_STATE_AGE_S:
            return "the station has stopped reporting"
        return None

    def get_control_client(self, timeout_s: float = 30.0) -> ControlClient | None:
        """Return a client if the station is on this host and this user may open its socket."""
        state = self.state
        if state is None:
            return None
        if self._local_station_id != state.station_id:
            # A remote station's path may also exist here, and belong to another station.
            try:
                if not Path(state.control_socket).is_socket():
                    return None
                local_state = ControlClient(
                    state.control_socket, timeout_s=_PROBE_TIMEOUT_S
                ).get_status()
            except ValueError, OSError:
                return None
            if local_state.station_id != state.station_id:
                return None
            self._local_station_id = state.station_id
        return ControlClient(state.control_socket, timeout_s=timeout_s)

    def _receive_messages(self, client: Client) -> None:
        try:
            for message in client:
                match message.kind:
                    case "state":
                        self._state_message = _decode_message(message, StateHeader)
                    case "frame":
                        self.frame_message = _decode_message(message, FrameHeader)
                    case "defects":
                        self.defects_message = _decode_message(message, DefectsHeader)
        except ThermartError as error:
            self._receive_error = f"the station cannot be followed: {error}"


def _decode_message[T: Header](message: Message, header_type: type[T]) -> ReceivedMessage[T]:
    header = decode_header(message, header_type)
    message_id = f"{message.stream}-{message.seq}"
    return ReceivedMessage(message_id, header, message.arrays, time.monotonic())
