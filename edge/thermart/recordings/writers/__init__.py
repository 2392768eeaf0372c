"""Export of sequences to third-party formats. Each format's writer is imported on first use."""

from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from thermart.domain.sequence import Sequence
from thermart.errors import ThermartError
from thermart.recordings.readers.arrays.metadata import EXPORT_VERSION
from thermart.utils.files import write_atomically

_WRITERS = {
    ".npz": "npz",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".mat": "matlab",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
}
TARGET_SUFFIXES = tuple(_WRITERS)


def is_export_format(path: Path) -> bool:
    """Whether the suffix of `path` is that of an export format."""
    return path.suffix.lower() in _WRITERS


def validate_export_target(path: Path, *, replace: bool = False) -> None:
    """Raise if `export_sequence` would reject `path`. Call it before a long read."""
    if not is_export_format(path):
        raise ThermartError(
            f"cannot write {path}: the suffix must be one of {', '.join(_WRITERS)}, got"
            f" {path.suffix!r}"
        )
    validate_output_path(path, replace=replace)


def validate_output_path(path: Path, *, replace: bool) -> None:
    """Raise if the parent directory is missing, or if `path` exists and `replace` is false."""
    if not path.parent.is_dir():
        raise ThermartError(f"cannot write {path}: there is no directory {path.parent}")
    if path.exists() and not replace:
        raise ThermartError(f"{path} exists already; choose another name, or pass --force")


def export_sequence(sequence: Sequence, path: str | Path, *, replace: bool = False) -> list[str]:
    """Write `sequence` atomically, in the format that the suffix of `path` selects.

    Returns a note for each change that the format required.
    """
    path = Path(path)
    validate_export_target(path, replace=replace)
    writer = import_module(f"thermart.recordings.writers.{_WRITERS[path.suffix.lower()]}")
    try:
        with write_atomically(path, replace=replace) as temporary_path:
            notes: list[str] = writer.write_sequence(sequence, temporary_path)
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise ThermartError(f"cannot write {path}: {cause.splitlines()[0]}") from error
    return notes


def collect_metadata(sequence: Sequence) -> dict[str, Any]:
    """Return the variables of the .npz layout, except `frames` and those that are unknown."""
    inspection = sequence.inspection
    metadata = {
        "thermart_format": EXPORT_VERSION,
        "unit": sequence.unit,
        "times": np.asarray(sequence.times_s, np.float64) if sequence.timed else None,
        "lamps": sequence.lamps,
        "obscured": sequence.obscured,
        "frozen": sequence.frozen,
        "pitch_mm": sequence.pitch_mm,
        "photo": sequence.photo,
        "simulated": sequence.simulated or None,
        "inspection": inspection and msgspec.json.encode(inspection).decode(),
    }
    return {name: value for name, value in metadata.items() if value is not None}
