"""Starts, calls and restarts the analysis worker process."""

import math
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Self

from thermart.errors import ThermartError
from thermart.station.config.schema import Config
from thermart.station.processing import analysis_protocol as protocol
from thermart.station.processing.ring_buffer import FrameRingBuffer
from thermart.utils.malloc import MALLOC_ENVIRONMENT

_WORKER_MODULE = "thermart.station.processing.analysis_worker"
_MIN_OPEN_TIMEOUT_S = 120.0
_FIXED_ANALYSIS_S, _ANALYSIS_S_PER_PIXEL = 3.0, 3e-7
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class WorkerLostError(ThermartError):
    """The worker timed out or died, and has been killed. The next call starts another."""


def estimate_analysis_s(pixel_count: int, elapsed_s: float, recording_count: int = 1) -> int:
    """Seconds left to analyse `pixel_count` pixels. The estimate grows once it is overdue."""
    expected_s = recording_count * _FIXED_ANALYSIS_S + pixel_count * _ANALYSIS_S_PER_PIXEL
    return math.ceil(max(expected_s - elapsed_s, elapsed_s / 4))


class AnalysisClient:
    """A proxy of `AnalysisWorker`, which documents the methods. For one thread at a time.

    Entering it starts the worker, which checks the models against the camera.
    """

    def __init__(self, config: Config, ring: FrameRingBuffer, unit: str) -> None:
        self._open_call = protocol.OpenCall(config, ring.descriptor, ring.shape, unit)
        self._timeout_s = config.analysis.timeout_s
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self.is_closed = False

    def __enter__(self) -> Self:
        try:
            self._start_worker()
        except BaseException:
            self._kill_worker()
            raise
        return self

    def __exit__(self, *exc: object) -> None:
        with self._lock:
            self.is_closed = True
            if self._process:
                self._process.kill()
                self._process.wait()

    def begin_run(self, recording_path: Path) -> None:
        self._call_worker(protocol.BeginRunCall(recording_path))

    def begin_recovery(self, recording_path: Path) -> int:
        return self._call_worker(protocol.BeginRecoveryCall(recording_path))

    def process_frames(
        self, frame_count: int, first_ring_index: int | None = None, *, with_preview: bool = False
    ) -> protocol.AnalysisProgress:
        call = protocol.ProcessFramesCall(frame_count, first_ring_index, with_preview)
        return self._call_worker(call)

    def save_result(self, notes: tuple[str, ...] = ()) -> str:
        return self._call_worker(protocol.SaveResultCall(notes))

    def release_memory(self) -> None:
        self._call_worker(protocol.ReleaseMemoryCall())

    def _call_worker[ReturnType](self, call: protocol.WorkerCall[ReturnType]) -> ReturnType:
        if self._process is None:
            self._start_worker()
        return self._send_call(call, self._timeout_s)

    def _start_worker(self) -> None:
        # One core is left to the control loop and the frame writer.
        thread_count = min(max((os.process_cpu_count() or 1) - 1, 1), 4)
        thread_limits = dict.fromkeys(_THREAD_VARIABLES, str(thread_count))
        with self._lock:
            if self.is_closed:
                raise WorkerLostError("the station is shutting down")
            self._socket, worker_socket = socket.socketpair()
            self._replies = self._socket.makefile("rb")
            with worker_socket:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", _WORKER_MODULE, str(worker_socket.fileno())],
                    pass_fds=(worker_socket.fileno(), self._open_call.ring_descriptor),
                    env=thread_limits | MALLOC_ENVIRONMENT | os.environ,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                )
        try:
            self._send_call(self._open_call, max(self._timeout_s, _MIN_OPEN_TIMEOUT_S))
        except ThermartError:
            self._kill_worker()
            raise

    def _send_call[ReturnType](
        self, call: protocol.WorkerCall[ReturnType], timeout_s: float
    ) -> ReturnType:
        try:
            self._socket.settimeout(timeout_s)
            self._socket.sendall(pickle.dumps(call))
            reply: protocol.WorkerReply[ReturnType] = pickle.load(self._replies)
        except TimeoutError:
            self._kill_worker()
            raise WorkerLostError(f"the analysis hung for {timeout_s:g} s") from None
        except OSError, EOFError, pickle.UnpicklingError:
            exit_code = self._kill_worker()
            cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
            raise WorkerLostError(f"the analysis crashed ({cause})") from None
        if reply.error is not None:
            raise ThermartError(reply.error)
        return reply.value

    def _kill_worker(self) -> int:
        """Kill the worker, if there is one, and return its exit code."""
        with self._lock:
            process, self._process = self._process, None
            if process is None:
                return 0
            process.kill()
            self._replies.close()
            self._socket.close()
            return process.wait()
