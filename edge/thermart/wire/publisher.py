"""The station's interface for publishing messages."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from thermart.domain.manifest import RESULT_FILE
from thermart.domain.state import StationState
from thermart.domain.summary import DetectionLimits, Finding, QualityNote
from thermart.errors import ThermartError
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.wire.address import Address
from thermart.wire.file_service import DirectoryLister, FileService
from thermart.wire.message_buffer import MessageLog
from thermart.wire.protocol import (
    Arrays,
    ComponentsHeader,
    DefectsHeader,
    FrameHeader,
    Header,
    Kind,
    Part,
    ResultHeader,
    SnapshotRequest,
    StateHeader,
    encode_arrays,
    to_json_value,
)
from thermart.wire.server import RequestHandler, WireServer, encode_reply

_STATE_REPEAT_INTERVAL_S = 0.5
_RESULT_LINGER_S = 10.0

log = logging.getLogger(__name__)


class Publisher:
    """Publishes within its `with` block. Any thread may call it, and no call blocks on a peer.

    Parameters
    ----------
    address : str
        The address to bind; requests use the next port. Port 0 picks two free ones.
    keys : Path, optional
        The station's key directory; required unless `address` is loopback.
    on_stop : callable
        Called on the network thread for a stop request. It must not block.
    inspections : callable
        Returns the directories of the finished inspections by id, oldest first.
    """

    def __init__(
        self,
        address: str,
        *,
        keys: Path | None = None,
        on_stop: Callable[[], object],
        inspections: DirectoryLister = dict,
    ) -> None:
        self._address, self._key_directory = Address.parse(address), keys
        self._on_stop, self._list_directories = on_stop, inspections
        self._message_log = MessageLog()
        self._lock = threading.RLock()
        self._state: tuple[StateHeader, float] | None = None
        self._last_result_s = float("-inf")

    def __enter__(self) -> Self:
        self._request_handler = RequestHandler(
            FileService(self._list_directories), self._on_stop, self._build_snapshot_reply
        )
        try:
            self._server = WireServer(
                self._address, self._key_directory, self._request_handler, self._repeat_state
            )
        except BaseException:
            self._request_handler.close()
            raise
        self._publish_last_result()
        self._server.start()
        return self

    def __exit__(self, *exc: object) -> None:
        with self._lock:
            self._message_log.closing = True
            self._repeat_state(force=True)
        # A demo exits straight after its result, which a slow subscriber may still have to fetch.
        self._server.close(deadline_s=self._last_result_s + _RESULT_LINGER_S)
        self._request_handler.close()

    @property
    def address(self) -> str:
        return str(self._server.address)

    def publish_state(self, state: StationState) -> None:
        """Publish `state`, and repeat it with a growing `age_s` until the next call."""
        header = StateHeader(**asdict(state), age_s=0.0)
        with self._lock:
            self._state = (header, time.monotonic())
            self._publish("state", header, {})

    def publish_frame(
        self,
        frame: NDArray[Any],
        *,
        inspection: str | None,
        index: int | None,
        time_s: float,
        unit: str,
        lamp: bool | None,
        obscured: bool = False,
    ) -> None:
        """Publish a recorded frame, or with no `inspection` a preview."""
        header = FrameHeader(
            inspection=inspection,
            index=index,
            time_s=time_s,
            unit=unit,
            lamp=lamp,
            obscured=obscured,
        )
        self._publish("frame", header, {"frame": frame})

    def publish_components(
        self,
        maps: NDArray[Any],
        *,
        inspection: str,
        method: str,
        frame_count: int,
        generated: bool = False,
    ) -> None:
        """Publish one method's maps. `generated` marks maps that use generated frames."""
        header = ComponentsHeader(
            inspection=inspection, method=method, frame_count=frame_count, generated=generated
        )
        self._publish("components", header, {"maps": maps}, topic=f"components/{method}/")

    def publish_defects(
        self,
        maps: Arrays,
        *,
        inspection: str,
        frame_count: int,
        findings: Iterable[Finding],
        quality: Iterable[QualityNote],
        verdict: str,
        reach: DetectionLimits,
    ) -> None:
        """Publish the preliminary defect maps and findings after `frame_count` frames."""
        header = DefectsHeader(
            inspection=inspection,
            frame_count=frame_count,
            findings=tuple(findings),
            quality=tuple(quality),
            verdict=verdict,
            reach=reach,
        )
        self._publish("defects", header, maps)

    def publish_result(self, inspection: str, directory: Path) -> None:
        """Publish the result that is stored in `directory`."""
        self._publish_stored_result(inspection, directory)
        self._last_result_s = time.monotonic()

    def _publish_stored_result(self, inspection: str, directory: Path) -> None:
        result = InspectionDirectory(directory).read_result()
        self._publish(
            "result", ResultHeader(inspection=inspection, summary=result.summary), result.maps
        )

    def _publish_last_result(self) -> None:
        """Publish the newest stored result, for subscribers that missed it before a restart."""
        for inspection, directory in reversed(list(self._list_directories().items())):
            if (directory / RESULT_FILE).exists():
                try:
                    self._publish_stored_result(inspection, directory)
                except (OSError, ThermartError) as error:
                    log.warning("cannot read the result in %s: %s", directory, error)
                return

    def _publish(self, kind: Kind, header: Header, arrays: Arrays, *, topic: str = "") -> None:
        content = (to_json_value(header), *encode_arrays(arrays))
        with self._lock:
            packet = self._message_log.append_message((topic or kind).encode(), kind, *content)
            self._server.send_message(packet.encode_parts())

    def _repeat_state(self, *, force: bool = False) -> None:
        with self._lock:
            if self._state:
                (header, created_s), now_s = self._state, time.monotonic()
                sent_s = self._message_log.latest_by_topic[b"state"].envelope.sent_s
                if force or now_s - sent_s >= _STATE_REPEAT_INTERVAL_S:
                    self._publish("state", replace(header, age_s=round(now_s - created_s, 2)), {})

    def _build_snapshot_reply(self, request: SnapshotRequest) -> list[Part]:
        with self._lock:
            packets = self._message_log.get_missed_packets(request)
            seq, closing = self._message_log.seq, self._message_log.closing
        included_packets = [] if request.peek else packets
        return encode_reply(
            *(part for packet in included_packets for part in packet.encode_parts()),
            stream=self._message_log.stream,
            closing=closing,
            seq=seq,
            sent_s=time.monotonic(),
            bytes=sum(packet.size for packet in packets),
        )
