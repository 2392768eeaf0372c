"""The analysis process, which cannot delay the control loop even if it hangs or crashes.

It reads each frame from the ring buffer, or from the recording once the ring has overwritten it.
"""

import os
import pickle
import socket
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from thermart.domain.sequence import FrameRecord, Sequence
from thermart.errors import ThermartError
from thermart.pipeline.analysis import Analysis
from thermart.recordings.loader import load
from thermart.recordings.sqlite_store import RecordingReader
from thermart.report.html_report import load_template
from thermart.report.revisions import save_result
from thermart.station.config.schema import Config
from thermart.station.model_loader import load_models
from thermart.station.processing import analysis_protocol as protocol
from thermart.station.processing.ring_buffer import FrameRingBuffer, RingOverrunError
from thermart.utils import malloc

_MAX_BATCH_S = 0.5


class AnalysisWorker:
    """Analyses one recording at a time. The methods are listed in the order of their use."""

    _analysis: Analysis | None = None
    _sequence: Sequence | None = None

    def open(self, config: Config, ring_descriptor: int, shape: tuple[int, int], unit: str) -> None:
        self._methods = config.analysis.methods
        self._models = load_models(config, shape, unit)
        self._ring = FrameRingBuffer(ring_descriptor, shape)
        load_template()  # Compiled now, so that the first result does not wait for it.

    def begin_run(self, recording_path: Path) -> None:
        """Begin to analyse the run that is being recorded."""
        self._recording, self._sequence = RecordingReader(recording_path), None
        self._create_analysis(self._ring.shape)

    def begin_recovery(self, recording_path: Path) -> int:
        """Begin to analyse the readable frames of an earlier run, and return their count."""
        self._recording = RecordingReader(recording_path)
        self._sequence = load(recording_path)
        frame_count, height, width = self._sequence.frames.shape
        self._create_analysis((height, width))
        return frame_count

    def process_frames(
        self, frame_count: int, first_ring_index: int | None = None, *, with_preview: bool = False
    ) -> protocol.AnalysisProgress:
        """Analyse the frames up to `frame_count`, or as many as fit in `_MAX_BATCH_S`.

        `first_ring_index` is the ring's index of the recording's frame 0, or None to bypass it.
        """
        assert self._analysis is not None
        deadline_s = time.monotonic() + _MAX_BATCH_S
        while self._pushed_count < frame_count and time.monotonic() < deadline_s:
            self._analysis.push(self._read_frame(self._pushed_count, first_ring_index))
            self._pushed_count += 1
        if not with_preview:
            return protocol.AnalysisProgress(self._pushed_count)
        preview, defects = self._analysis.get_preview(), None
        if assessment := preview.assessment:
            defects = protocol.DefectPreview(
                maps=dict(assessment.maps),
                findings=tuple(assessment.findings),
                quality=tuple(assessment.quality),
                verdict=assessment.verdict,
                limits=assessment.limits,
            )
        return protocol.AnalysisProgress(self._pushed_count, preview.components, defects)

    def save_result(self, notes: tuple[str, ...] = ()) -> str:
        """Save the result beside the closed recording, and return its verdict."""
        assert self._analysis is not None
        header = self._recording.read_header()
        frames = (self._read_frame(index, None).pixels for index in range(self._pushed_count))
        # No run can start until this is done, so it may use every core.
        with threadpool_limits(os.process_cpu_count(), "blas"):
            result = self._analysis.finalize(
                name=header.inspection.id,
                photo=header.photo,
                simulated=header.inspection.simulated,
                notes=self._sequence.notes if self._sequence else notes,
                inspection=header.inspection,
                frames=frames,
            )
            save_result(self._recording.path.parent, result)
        return result.summary.verdict

    def release_memory(self) -> None:
        self._analysis = self._sequence = None
        malloc.trim_heap()

    def _create_analysis(self, shape: tuple[int, int]) -> None:
        header = self._recording.read_header()
        self._pushed_count = 0
        self._analysis = Analysis(
            shape,
            unit=header.unit,
            methods=self._methods,
            models=self._models,
            region=header.inspection.setup.region,
            pitch_mm=header.pitch_mm,
            support=header.inspection.setup.support,
            timed=header.inspection.plan.timed is not False,
        )

    def _read_frame(self, index: int, first_ring_index: int | None) -> FrameRecord:
        if self._sequence:
            return self._sequence.get_record(index)
        if first_ring_index is not None:
            with suppress(RingOverrunError):
                return self._ring.read_frame(first_ring_index + index)
        return self._recording.read_frame(index)


def _dispatch_call(worker: AnalysisWorker, call: protocol.WorkerCall[Any]) -> object:
    match call:
        case protocol.OpenCall(config, ring_descriptor, shape, unit):
            worker.open(config, ring_descriptor, shape, unit)
        case protocol.BeginRunCall(recording_path):
            worker.begin_run(recording_path)
        case protocol.BeginRecoveryCall(recording_path):
            return worker.begin_recovery(recording_path)
        case protocol.ProcessFramesCall(frame_count, first_ring_index, with_preview):
            return worker.process_frames(frame_count, first_ring_index, with_preview=with_preview)
        case protocol.SaveResultCall(notes):
            return worker.save_result(notes)
        case protocol.ReleaseMemoryCall():
            worker.release_memory()
        case _:
            raise TypeError(f"unknown call {call!r}")
    return None


def _handle_call(
    worker: AnalysisWorker, call: protocol.WorkerCall[Any]
) -> protocol.WorkerReply[object]:
    try:
        return protocol.WorkerReply(_dispatch_call(worker, call))
    except (ThermartError, OSError) as error:
        return protocol.WorkerReply(None, str(error))
    except Exception as error:
        traceback.print_exc()
        return protocol.WorkerReply(None, repr(error))


def main() -> None:
    worker = AnalysisWorker()
    os.nice(5)
    with (
        suppress(EOFError, ConnectionError),
        socket.socket(fileno=int(sys.argv[1])) as connection,
        connection.makefile("rb") as calls,
    ):
        while True:
            connection.sendall(pickle.dumps(_handle_call(worker, pickle.load(calls))))


if __name__ == "__main__":
    main()
