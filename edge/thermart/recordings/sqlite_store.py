"""The SQLite file of a recording: its schema, reader and writer."""

import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import imagecodecs
import msgspec
import numpy as np

from thermart.domain.arrays import UInt8Image
from thermart.domain.inspection import Event, Inspection
from thermart.domain.sequence import FrameRecord
from thermart.domain.units import validate_pitch_mm
from thermart.errors import ThermartError
from thermart.recordings.readers.png import decode_photo
from thermart.utils.files import sync_path, write_atomically
from thermart.utils.serialization import check_format_version
from thermart.utils.text import replace_surrogates

APPLICATION_ID = int.from_bytes(b"ThAr")
FORMAT_VERSION = 1
_READER_TIMEOUT_S = 5.0
_SHARED_INDEX_ERRORS = ("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_IOERR_SHM")
_TRANSIENT_ERRORS = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL")

# SQLite keeps these statements, comments included, so any SQLite browser explains the file.
SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE recording (
    unit TEXT NOT NULL,         -- of the pixels: kelvin, counts, ...
    inspection TEXT NOT NULL,   -- JSON: object, plan, limits, rig and outcome
    closed INTEGER NOT NULL,    -- 0 while recording, and after an interruption
    pitch_mm REAL,              -- width of one pixel on the painting
    photo BLOB                  -- PNG that covers exactly the camera's view
);
CREATE TABLE events (
    time_s REAL NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE TABLE frames (
    number INTEGER PRIMARY KEY, -- from 0
    time_s REAL NOT NULL,
    lamp_1 INTEGER,             -- 1 if on from this frame's time, NULL if unknown
    lamp_2 INTEGER,
    frozen INTEGER NOT NULL,    -- the camera repeated an earlier frame
    obscured INTEGER NOT NULL,  -- something stood in front of the painting
    height INTEGER NOT NULL,
    width INTEGER NOT NULL,
    dtype TEXT NOT NULL,        -- as NumPy spells it: <f4 is little-endian float32
    crc32 INTEGER NOT NULL,     -- of the pixels
    pixels BLOB NOT NULL        -- row by row from the top left, uncompressed
);
"""


def get_wal_path(path: Path) -> Path:
    """Return the path of the write-ahead log, which exists until the recording is closed."""
    return path.with_name(f"{path.name}-wal")


class RecordingHeader(NamedTuple):
    """A recording's metadata.

    A corrupt part has its default value, and an entry in `errors` under its name.
    """

    unit: str
    inspection: Inspection
    closed: bool
    pitch_mm: float | None
    photo: UInt8Image | None
    errors: dict[str, Exception]


class RecordingReader:
    """Read-only access to a recording's current content, from any thread or process.

    Each call opens and closes its own connection, so the reader needs no closing, and never
    prevents the writer from checkpointing its write-ahead log.
    """

    def __init__(self, path: Path) -> None:
        self.path = Path(path)
        with self._open_connection() as database:
            (application,) = database.execute("PRAGMA application_id").fetchone()
            (version,) = database.execute("PRAGMA user_version").fetchone()
        if application != APPLICATION_ID:
            raise ThermartError(
                "this SQLite file is not a Thermart recording: expected application_id"
                f" {APPLICATION_ID}, got {application}"
            )
        check_format_version(version, max_version=FORMAT_VERSION, name="the recording")

    def read_frame(self, index: int) -> FrameRecord:
        """Return frame `index`, verified by its CRC-32. Raise IndexError if it is not stored."""
        with self._open_connection() as database:
            row = database.execute(
                "SELECT time_s, lamp_1, lamp_2, frozen, obscured, height, width, dtype, crc32,"
                " pixels FROM frames WHERE number = ?",
                (int(index),),
            ).fetchone()
            if row is None:
                raise IndexError(f"the recording has no frame {index}")
            time_s, first, second, frozen, obscured, height, width, dtype, crc32, data = row
            if zlib.crc32(data) != crc32:
                raise ValueError(f"frame {index} does not match its checksum {crc32}")
            pixels = np.frombuffer(data, dtype).reshape(height, width).copy()
            lamps = None if first is None else (bool(first), bool(second))
            return FrameRecord(pixels, float(time_s), lamps, bool(frozen), bool(obscured))

    def read_header(self) -> RecordingHeader:
        """Return the unit, the inspection with its events so far, the pitch and the photo."""
        errors: dict[str, Exception] = {}
        with self._open_connection() as database:

            def read_part[T](name: str, query: str, parse: Callable[[Any], T], default: T) -> T:
                try:
                    return parse(database.execute(query).fetchall())
                except (sqlite3.Error, ValueError, TypeError, IndexError) as error:
                    if getattr(error, "sqlite_errorname", "").startswith(_TRANSIENT_ERRORS):
                        raise
                    errors[name] = error
                    return default

            def read_column[T](name: str, parse: Callable[[Any], T], default: T) -> T:
                query = f"SELECT {name} FROM recording"
                return read_part(name, query, lambda rows: parse(rows[0][0]), default)

            # One transaction gives a consistent snapshot while the writer is active.
            database.execute("BEGIN")
            unit = read_column("unit", partial(msgspec.convert, type=str), "")
            inspection = read_column(
                "inspection",
                partial(msgspec.json.decode, type=Inspection),
                Inspection(id=replace_surrogates(self.path.resolve().parent.name), started_utc=""),
            )
            closed = read_column("closed", bool, False)
            pitch_mm = read_column("pitch_mm", _parse_pitch, None)
            photo = read_column("photo", _parse_photo, None)
            query = "SELECT time_s, kind, text FROM events ORDER BY rowid"
            events: tuple[Event, ...] = read_part("event log", query, _parse_events, ())
        inspection = msgspec.structs.replace(inspection, events=events)
        return RecordingHeader(unit, inspection, closed, pitch_mm, photo, errors)

    @contextmanager
    def _open_connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(_connect_read_only(self.path)) as database:
                yield database
        except (sqlite3.Error, ValueError, TypeError) as error:
            raise ThermartError(f"the recording cannot be read: {error}") from error


def _parse_pitch(value: object) -> float | None:
    pitch_mm = None if value is None else msgspec.convert(value, float)
    validate_pitch_mm(pitch_mm)
    return pitch_mm


def _parse_photo(data: bytes | None) -> UInt8Image | None:
    return None if data is None else np.asarray(decode_photo(data), np.uint8)


def _parse_events(rows: list[tuple[object, ...]]) -> tuple[Event, ...]:
    checked_rows = msgspec.convert(rows, list[tuple[float, str, str]])
    return tuple(Event(time_s=time_s, kind=kind, text=text) for time_s, kind, text in checked_rows)


def _connect_read_only(path: Path) -> sqlite3.Connection:
    path = path.resolve()
    try:
        return _open_database(path, "mode=ro")
    except sqlite3.OperationalError as error:
        if not error.sqlite_errorname.startswith(_SHARED_INDEX_ERRORS):
            raise
    # On a read-only or full disk SQLite cannot create the shared index of an interrupted
    # recording's log. A writer would have made one, so it can live in this process, without locks.
    if get_wal_path(path).exists():
        return _open_database(path, "mode=ro&vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE")
    return _open_database(path, "mode=ro&immutable=1")


def _open_database(path: Path, parameters: str, initial_statement: str = "") -> sqlite3.Connection:
    database = sqlite3.connect(f"{path.as_uri()}?{parameters}", uri=True, isolation_level=None)
    try:
        database.execute(initial_statement)
        # Despite its name, this is what lets SQLite read the complete pages of a truncated file.
        database.execute("PRAGMA writable_schema = ON")
        database.execute("SELECT count(*) FROM sqlite_schema").fetchone()
    except sqlite3.Error:
        database.close()
        raise
    return database


class RecordingWriter:
    """Writes one new recording. Each method syncs its data to disk before it returns.

    It is thread-safe, and a `RecordingReader` never blocks it. A failed write raises
    `ThermartError` and leaves all earlier data intact. Leaving the `with` block without calling
    `close` leaves the recording marked as interrupted.

    While it is open, this process must access the file only through SQLite: closing any other
    descriptor of a file drops the process's POSIX locks on it.
    """

    def __init__(
        self,
        path: Path,
        inspection: Inspection,
        *,
        unit: str,
        pitch_mm: float | None = None,
        photo: UInt8Image | None = None,
    ) -> None:
        self.path = Path(path)
        self.frame_count = 0
        self._inspection = inspection
        self._shape: tuple[int, ...] | None = None
        self._lock = threading.Lock()
        with _wrap_write_errors(self.path):
            _create_database(self.path, inspection, unit, pitch_mm, photo)
            self._database = _connect_writable(self.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.release()

    def append_frame(self, record: FrameRecord) -> int:
        """Store `record`, with its (H, W) pixels bit for bit, and return its index."""
        pixels = np.ascontiguousarray(record.pixels)
        lamps = (None, None) if record.lamps is None else tuple(map(bool, record.lamps))
        metadata = (float(record.time_s), *lamps, bool(record.frozen), bool(record.obscured))
        layout = (*pixels.shape, pixels.dtype.str, zlib.crc32(pixels.data), pixels.data)
        with self._lock, _wrap_write_errors(self.path):
            if pixels.ndim != 2 or self._shape not in (None, pixels.shape):
                raise ThermartError(
                    f"expected a frame of shape {self._shape or '(H, W)'} for {self.path}, got"
                    f" {pixels.shape}"
                )
            self._database.execute(
                "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (self.frame_count, *metadata, *layout),
            )
            self._shape = pixels.shape
            self.frame_count += 1
            return self.frame_count - 1

    def append_event(self, event: Event) -> None:
        """Store `event`, which readers get in `Inspection.events`."""
        with self._lock, _wrap_write_errors(self.path):
            _insert_event(self._database, event)

    def close(
        self, outcome: str, *, peak_rise_k: float | None = None, peak_celsius: float | None = None
    ) -> None:
        """Record the run's outcome and the guard's measurements, and leave a single file."""
        inspection = msgspec.structs.replace(
            self._inspection, outcome=outcome, peak_rise_k=peak_rise_k, peak_celsius=peak_celsius
        )
        try:
            with self._lock, _wrap_write_errors(self.path):
                inspection_json = _encode_inspection(inspection)
                self._database.execute(
                    "UPDATE recording SET inspection = ?, closed = 1", (inspection_json,)
                )
        finally:
            self.release()

    def release(self) -> None:
        """Close the connection without marking the recording complete. Safe after `close`."""
        with self._lock, closing(self._database):
            _checkpoint_wal(self._database)


def consolidate_recording(path: Path) -> bool:
    """Make an interrupted recording a single file, still marked as interrupted.

    Returns False, and loses nothing, if the disk is still full or the file is in use.
    """
    with _wrap_write_errors(path), closing(_connect_writable(path)) as database:
        return _checkpoint_wal(database)


def _create_database(
    path: Path, inspection: Inspection, unit: str, pitch_mm: float | None, photo: UInt8Image | None
) -> None:
    # SQLite would replay a log left under this name into the new file.
    if path.exists() or get_wal_path(path).exists():
        raise ThermartError(f"{path} exists already, and a recording is never overwritten")
    png = None if photo is None else imagecodecs.png_encode(np.ascontiguousarray(photo), level=1)
    with (
        write_atomically(path, replace=False) as temporary_path,
        closing(sqlite3.connect(temporary_path, isolation_level=None)) as database,
    ):
        database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {SCHEMA}")
        database.execute(
            "INSERT INTO recording VALUES (?, ?, 0, ?, ?)",
            (
                unit,
                _encode_inspection(inspection),
                None if pitch_mm is None else float(pitch_mm),
                png,
            ),
        )
        for event in inspection.events:
            _insert_event(database, event)
        database.execute("PRAGMA journal_mode = WAL")
    # The inspection directory is usually new too, so its own entry must survive a power cut.
    sync_path(path.resolve().parent.parent)


def _connect_writable(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(
        f"{path.resolve().as_uri()}?mode=rw",
        uri=True,
        isolation_level=None,
        check_same_thread=False,
    )
    database.execute("PRAGMA synchronous = FULL")
    # Checkpoint after each frame, unless a reader blocks it: after a crash, users may copy the
    # recording without its write-ahead log.
    database.execute("PRAGMA wal_autocheckpoint = 1")
    return database


def _checkpoint_wal(database: sqlite3.Connection) -> bool:
    """Leave write-ahead mode, waiting up to `_READER_TIMEOUT_S` for readers. Return success."""
    deadline = time.monotonic() + _READER_TIMEOUT_S
    while True:
        try:
            return bool(database.execute("PRAGMA journal_mode = DELETE").fetchone() == ("delete",))
        except sqlite3.Error as error:
            is_busy = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            if not is_busy or time.monotonic() > deadline:
                return False
            time.sleep(0.003)


def _insert_event(database: sqlite3.Connection, event: Event) -> None:
    database.execute(
        "INSERT INTO events VALUES (?, ?, ?)", (float(event.time_s), event.kind, event.text)
    )


def _encode_inspection(inspection: Inspection) -> str:
    return msgspec.json.encode(msgspec.structs.replace(inspection, events=())).decode()


@contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise ThermartError(f"cannot write to {path}: {error}") from error
