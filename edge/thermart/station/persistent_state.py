"""The state that survives a restart (faults, residual heat, the open run), and the station lock."""

import logging
import threading
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from thermart.domain.state import Fault
from thermart.errors import ThermartError
from thermart.station.config.schema import StationPaths
from thermart.station.safety.baseline import HeatRecord
from thermart.station.safety.residual_heat import ResidualHeat
from thermart.utils.files import lock_path, write_atomically
from thermart.utils.serialization import NewerFormatError, check_format_version

FORMAT_VERSION = 1
_STATE_FILE, _LOCK_FILE = "memory.npz", "lock"
_RETRY_INTERVAL_S = 1.0
_CLOSE_TIMEOUT_S = 5.0
# The monotonic clock restarts with the computer. Only this expiry uses the wall clock.
_HEAT_EXPIRY_S = 4 * 3600.0

log = logging.getLogger(__name__)


class _StoredMetadata(msgspec.Struct):
    """The JSON in the file's array `facts`."""

    faults: tuple[Fault, ...]
    running_id: str | None = msgspec.field(name="running")
    heat: ResidualHeat | None = None
    written_unix_s: float | None = None


@dataclass(frozen=True, eq=False)
class PersistentState:
    """`running_id` is the id of the inspection whose recording is open."""

    faults: tuple[Fault, ...] = ()
    running_id: str | None = None
    baseline: HeatRecord | None = None

    def is_same_as(self, other: Self) -> bool:
        """Compare `baseline` by identity, since it holds images."""
        is_equal = (self.faults, self.running_id) == (other.faults, other.running_id)
        return is_equal and self.baseline is other.baseline


class StateStore:
    """Writes the state from a thread of its own, so that the disk cannot delay the guard.

    `initial_state` is the file's content on opening. `error` is set while writes fail.
    """

    def __init__(self, directory: Path) -> None:
        self._path = directory / _STATE_FILE
        self.initial_state = self._requested = self._stored = _read_state(self._path)
        self.error: str | None = None
        self._changed = threading.Condition()
        self._is_closing = False
        self._thread = threading.Thread(target=self._write_changes, name="state", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exc: object) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify()
        self._thread.join(_CLOSE_TIMEOUT_S)

    @property
    def is_synced(self) -> bool:
        """Whether the latest state from `save_state` is on disk."""
        return self._stored is self._requested

    def save_state(self, state: PersistentState) -> None:
        """Queue `state` for writing, and return at once."""
        if not state.is_same_as(self._requested):
            with self._changed:
                self._requested = state
                self._changed.notify()

    def _write_changes(self) -> None:
        while not (self._is_closing and (self.is_synced or self.error)):
            with self._changed:
                self._changed.wait_for(lambda: self._is_closing or not self.is_synced)
                if self.error:
                    self._changed.wait(_RETRY_INTERVAL_S)
                requested = self._requested
            try:
                if requested is not self._stored:
                    _write_state(self._path, requested)
                self._stored, self.error = requested, None
            except OSError as error:
                self.error = f"cannot write to {self._path}: {error.strerror}"


def clear_stored_faults(paths: StationPaths) -> bool:
    """Reset a station that is not running, and return whether it had a fault to clear."""
    path = paths.private_dir / _STATE_FILE
    if not path.exists():
        return False
    with acquire_station_lock(paths):
        state = _read_state(path)
        _write_state(path, PersistentState(baseline=state.baseline))
    return bool(state.faults or state.running_id)


@contextmanager
def acquire_station_lock(paths: StationPaths) -> Iterator[None]:
    """Lock the data directory. The kernel releases the lock however this process ends."""
    with ExitStack() as stack:
        try:
            paths.private_dir.mkdir(parents=True, exist_ok=True)
            lock_file = paths.private_dir / _LOCK_FILE
            stack.enter_context(lock_path(lock_file, blocking=False, create=True))
        except BlockingIOError:
            raise ThermartError(f"a station is already running on {paths.data_dir}") from None
        except OSError as error:
            message = f"cannot use {paths.data_dir} as data_dir: {error.strerror}"
            raise ThermartError(message) from None
        yield


def _write_state(path: Path, state: PersistentState) -> None:
    record = state.baseline or HeatRecord(None)
    metadata = _StoredMetadata(state.faults, state.running_id, record.heat, time.time())
    images = [image for image in (record.reference, record.pattern) if image is not None]
    with write_atomically(path) as temporary_path:
        np.savez(
            temporary_path,
            version=FORMAT_VERSION,
            facts=msgspec.json.encode(metadata),
            baselines=np.array(images, np.float32),
        )


def _read_state(path: Path) -> PersistentState:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            check_format_version(int(arrays["version"]), max_version=FORMAT_VERSION, name=path)
            metadata = msgspec.json.decode(arrays["facts"].item(), type=_StoredMetadata)
            record = HeatRecord(metadata.heat, *arrays["baselines"])
    except FileNotFoundError:
        return PersistentState()
    except NewerFormatError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        log.warning("cannot read %s: %s", path, error)
        text = f"{path} is corrupt, so earlier faults and heat are unknown"
        # No camera has this shape, which makes the station wait as after a heating.
        record = HeatRecord(None, np.zeros((0, 0), np.float32))
        return PersistentState((Fault("memory", text),), None, record)
    is_empty = record.heat is None and record.reference is None
    age_s = time.time() - (metadata.written_unix_s or time.time())
    is_cool = is_empty or age_s > _HEAT_EXPIRY_S
    return PersistentState(metadata.faults, metadata.running_id, None if is_cool else record)
