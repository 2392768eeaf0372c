"""The types of messages, requests and replies, and their encoding.

A message has a topic, a JSON envelope, and one part for each array.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from thermart.domain.listing import Listing
from thermart.domain.state import StationState
from thermart.domain.summary import DetectionLimits, Finding, QualityNote, Summary
from thermart.errors import ThermartError
from thermart.utils.serialization import decode_versioned

VERSION = 1
MAX_REQUEST_BYTES = 4096
CHUNK_BYTES = 1 << 20
Kind = Literal["state", "frame", "components", "defects", "result"]
KINDS: tuple[Kind, ...] = get_args(Kind)

Arrays = Mapping[str, NDArray[Any]]
Part = bytes | memoryview


class ArrayLayout(msgspec.Struct, frozen=True):
    """The dtype and shape of one array part, whose bytes are in C order."""

    name: str
    dtype: Annotated[str, msgspec.Meta(pattern=r"\A[<|][biuf][1248]\Z")]
    shape: tuple[Annotated[int, msgspec.Meta(ge=0)], ...]


class Envelope(msgspec.Struct, frozen=True, kw_only=True):
    """The second part of a message.

    `stream` changes when the station restarts, and `seq` then counts from 1 again. `previous`
    holds the last `seq` of each kind before this message, so that a subscriber to some kinds can
    distinguish lost messages from filtered ones. `sent_s` is on the station's monotonic clock.
    `closing` is true once the station is shutting down.
    """

    version: int = VERSION
    kind: str
    stream: str
    seq: int
    previous: dict[str, int]
    sent_s: float
    closing: bool = False
    header: dict[str, Any]
    arrays: tuple[ArrayLayout, ...]


class StateHeader(StationState, frozen=True, kw_only=True):
    """The header of a `state` message. `age_s` is the time since the control loop produced it."""

    age_s: float


class FrameHeader(msgspec.Struct, frozen=True, kw_only=True):
    """The header of a `frame` message. `inspection` and `index` are None in a preview."""

    inspection: str | None
    index: int | None
    time_s: float
    unit: str
    lamp: bool | None
    obscured: bool


class ComponentsHeader(msgspec.Struct, frozen=True, kw_only=True):
    """The header of a `components` message. `generated` marks maps that use generated frames."""

    inspection: str
    method: str
    frame_count: int = msgspec.field(name="frames")
    generated: bool


class DefectsHeader(msgspec.Struct, frozen=True, kw_only=True):
    """The header of a `defects` message: the preliminary result after `frame_count` frames."""

    inspection: str
    frame_count: int = msgspec.field(name="frames")
    findings: tuple[Finding, ...]
    quality: tuple[QualityNote, ...]
    verdict: str
    reach: DetectionLimits


class ResultHeader(msgspec.Struct, frozen=True, kw_only=True):
    """The header of a `result` message."""

    inspection: str
    summary: Summary


Header = StateHeader | FrameHeader | ComponentsHeader | DefectsHeader | ResultHeader


@dataclass(frozen=True, kw_only=True)
class Message:
    """One message from a station.

    Attributes
    ----------
    kind : str
        "state", "frame", "components", "defects" or "result".
    seq : int
        Increases with each message of the station, and restarts when `stream` changes.
    header : dict
        The fields of this kind.
    arrays : dict of ndarray
        By name.
    stream, previous, sent_s
        As in the envelope.
    snapshot : bool
        Whether it was published before the subscriber joined or caught up.
    """

    kind: str
    seq: int
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
    stream: str
    previous: dict[str, int]
    sent_s: float
    snapshot: bool = False


@dataclass(frozen=True)
class Packet:
    """A message with its arrays as bytes."""

    topic: bytes
    envelope: Envelope
    payload: Sequence[Part]

    @property
    def size(self) -> int:
        return sum(map(len, self.payload))

    def encode_parts(self) -> list[Part]:
        return [self.topic, msgspec.json.encode(self.envelope), *self.payload]

    def to_message(self, *, snapshot: bool) -> Message:
        envelope = self.envelope
        try:
            arrays = {
                layout.name: np.frombuffer(part, layout.dtype).reshape(layout.shape)
                for layout, part in zip(envelope.arrays, self.payload, strict=True)
            }
        except (ValueError, TypeError) as error:
            raise ThermartError(
                f"the parts of message {envelope.seq} do not match its array layouts: {error}"
            ) from error
        return Message(
            kind=envelope.kind,
            seq=envelope.seq,
            header=envelope.header,
            arrays=arrays,
            stream=envelope.stream,
            previous=envelope.previous,
            sent_s=envelope.sent_s,
            snapshot=snapshot,
        )


def encode_arrays(arrays: Arrays) -> tuple[tuple[ArrayLayout, ...], list[bytes]]:
    """Copy arrays into little-endian bytes, so that the caller may modify them afterwards."""
    little_endian = {
        name: array.astype(array.dtype.newbyteorder("<"), copy=False)
        for name, array in arrays.items()
    }
    layouts = tuple(
        ArrayLayout(name, array.dtype.str, array.shape) for name, array in little_endian.items()
    )
    return layouts, [array.tobytes() for array in little_endian.values()]


def decode_packets(parts: Sequence[Part]) -> Iterator[Packet]:
    """Split parts into messages: one from the subscription, or any number from a snapshot."""
    start = 0
    while start < len(parts):
        envelope = decode_message(parts[start + 1] if start + 1 < len(parts) else b"", Envelope)
        end = start + 2 + len(envelope.arrays)
        yield Packet(bytes(parts[start]), envelope, parts[start + 2 : end])
        start = end


def decode_message(data: Part, message_type: Any) -> Any:
    """Decode an envelope, request or reply. A later `version` raises `NewerFormatError`."""
    return decode_versioned(
        data,
        message_type,
        max_version=VERSION,
        name="the message",
        version_field="version",
        default_version=VERSION,
    )


def decode_header[T: Header](message: Message, header_type: type[T]) -> T:
    """Convert `message.header` to `header_type`, ignoring unknown fields."""
    try:
        return msgspec.convert(message.header, header_type)
    except msgspec.ValidationError as error:
        raise ThermartError(f"invalid header in a {message.kind} message: {error}") from error


def to_json_value(value: Any) -> Any:
    """Convert structs and NumPy values to JSON-compatible built-in types."""
    return msgspec.to_builtins(value, enc_hook=lambda number: number.tolist(), str_keys=True)


_NonNegativeInt = Annotated[int, msgspec.Meta(ge=0, le=1 << 62)]


class _Request(msgspec.Struct, frozen=True, kw_only=True, tag_field="request"):
    version: int = VERSION


class StopRequest(_Request, tag="stop", frozen=True):
    """End the heating."""


class SnapshotRequest(_Request, tag="snapshot", frozen=True):
    """Get the messages after `after` in `stream`, or else the newest of each topic.

    With `peek` the reply gives only their size, from which the client computes its timeout.
    """

    stream: str = ""
    after: _NonNegativeInt = 0
    kinds: tuple[str, ...] = KINDS
    peek: bool = False


class ListRequest(_Request, tag="list", frozen=True):
    """List the finished inspections."""


class FilesRequest(_Request, tag="files", frozen=True):
    """List the files of one inspection."""

    inspection: str


class FetchRequest(_Request, tag="fetch", frozen=True):
    """Read up to `CHUNK_BYTES` of one file."""

    inspection: str
    name: str
    offset: _NonNegativeInt = 0


Request = StopRequest | SnapshotRequest | ListRequest | FilesRequest | FetchRequest


class RemoteFile(msgspec.Struct, frozen=True, kw_only=True):
    """A file of an inspection. `name` is relative to its directory, with forward slashes."""

    name: str
    bytes: _NonNegativeInt
    sha256: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Reply(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The first part of every reply: `error`, or the fields that answer the request."""

    version: int
    error: str | None = None
    stream: str = ""
    seq: int = 0
    sent_s: float = 0.0
    closing: bool = False
    bytes: _NonNegativeInt = 0
    inspections: tuple[Listing, ...] = ()
    files: tuple[RemoteFile, ...] = ()
