"""Message buffers whose size stays bounded when the reader is slow or absent."""

import secrets
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from thermart.wire.protocol import ArrayLayout, Envelope, Kind, Packet, SnapshotRequest

RETENTION_S = 2.0
_MAX_RECENT_BYTES = 16 << 20


class _QueueEntry[T](NamedTuple):
    item: T
    topic: bytes
    size: int
    added_s: float


class ConflatingQueue[T]:
    """Keeps the newest item of each topic, and older ones within `RETENTION_S` and `max_bytes`.

    A short delay therefore loses nothing, and a long one skips to the newest. Not thread-safe.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[int, _QueueEntry[T]] = OrderedDict()
        self._topic_counts: Counter[bytes] = Counter()
        self._last_key = 0
        self._total_bytes = 0

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[T]:
        return (entry.item for entry in self._entries.values())

    def add(self, item: T, *, topic: bytes, size: int, now_s: float) -> None:
        self._last_key += 1
        self._entries[self._last_key] = _QueueEntry(item, topic, size, now_s)
        self._topic_counts[topic] += 1
        self._total_bytes += size
        for key, entry in list(self._entries.items()):
            if now_s - entry.added_s <= RETENTION_S and self._total_bytes <= self._max_bytes:
                break
            if self._topic_counts[entry.topic] > 1:
                self._remove_entry(key)

    def pop(self) -> T:
        return self._remove_entry(next(iter(self._entries)))

    def _remove_entry(self, key: int) -> T:
        entry = self._entries.pop(key)
        self._topic_counts[entry.topic] -= 1
        if not self._topic_counts[entry.topic]:
            del self._topic_counts[entry.topic]
        self._total_bytes -= entry.size
        return entry.item


class MessageLog:
    """Numbers the messages of one stream, and keeps recent ones for snapshots. Not thread-safe."""

    def __init__(self) -> None:
        self.stream = secrets.token_hex(8)
        self.seq = 0
        self.closing = False
        self._previous: dict[str, int] = {}
        self._recent = ConflatingQueue[Packet](_MAX_RECENT_BYTES)
        self.latest_by_topic: dict[bytes, Packet] = {}

    def append_message(
        self,
        topic: bytes,
        kind: Kind,
        header: dict[str, Any],
        layouts: tuple[ArrayLayout, ...],
        payload: Sequence[bytes],
    ) -> Packet:
        self.seq += 1
        envelope = Envelope(
            kind=kind,
            stream=self.stream,
            seq=self.seq,
            previous=dict(self._previous),
            sent_s=time.monotonic(),
            closing=self.closing,
            header=header,
            arrays=layouts,
        )
        self._previous[kind] = self.seq
        packet = self.latest_by_topic[topic] = Packet(topic, envelope, payload)
        self._recent.add(packet, topic=topic, size=packet.size, now_s=envelope.sent_s)
        return packet

    def get_missed_packets(self, request: SnapshotRequest) -> list[Packet]:
        """Return all packets after `request.after` if retained, else the newest of each topic."""
        is_same_stream = request.stream == self.stream
        after = request.after if is_same_stream else 0
        missed = [packet for packet in self._recent if packet.envelope.seq > after]
        if not is_same_stream or len(missed) < self.seq - after:
            missed = [packet for packet in missed if self.latest_by_topic[packet.topic] is packet]
        return [packet for packet in missed if packet.envelope.kind in request.kinds]
