"""The calls and replies between `AnalysisClient` and the worker process.

They are pickled, over a socket pair that only the station and its child hold.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from thermart.domain.arrays import Float32Array
from thermart.domain.summary import DetectionLimits, Finding, QualityNote
from thermart.station.config.schema import Config


@dataclass(frozen=True, kw_only=True)
class DefectPreview:
    """The detector's output for the frames so far."""

    maps: dict[str, NDArray[Any]]
    findings: tuple[Finding, ...]
    quality: tuple[QualityNote, ...]
    verdict: str
    limits: DetectionLimits


@dataclass(frozen=True)
class AnalysisProgress:
    """The maps that were refreshed after `frame_count` frames; `components` is keyed by method."""

    frame_count: int
    components: dict[str, Float32Array] = field(default_factory=dict)
    defects: DefectPreview | None = None


class WorkerCall[ReturnType]:
    """The arguments of one method of `AnalysisWorker`, which returns a `ReturnType`."""


@dataclass(frozen=True)
class OpenCall(WorkerCall[None]):
    config: Config
    ring_descriptor: int
    shape: tuple[int, int]
    unit: str


@dataclass(frozen=True)
class BeginRunCall(WorkerCall[None]):
    recording_path: Path


@dataclass(frozen=True)
class BeginRecoveryCall(WorkerCall[int]):
    recording_path: Path


@dataclass(frozen=True)
class ProcessFramesCall(WorkerCall[AnalysisProgress]):
    frame_count: int
    first_ring_index: int | None
    with_preview: bool


@dataclass(frozen=True)
class SaveResultCall(WorkerCall[str]):
    notes: tuple[str, ...]


@dataclass(frozen=True)
class ReleaseMemoryCall(WorkerCall[None]):
    pass


@dataclass(frozen=True)
class WorkerReply[ReturnType]:
    """A call's return value, which is meaningless if `error` is set."""

    value: ReturnType
    error: str | None = None
