"""HDF5 in pyThermoNDT's layout, with the exact frames beside it.

pyThermoNDT's transforms expect 16-bit indices into a table, at uniform times. Neither holds every
sequence exactly, so the group `Thermart` keeps the frames and times as they are.
"""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from thermart.domain.arrays import Float64Array
from thermart.domain.sequence import Sequence
from thermart.recordings.lazy_frames import get_frames_per_block, iter_blocks
from thermart.recordings.raw_sequence import Values
from thermart.recordings.readers.arrays import pythermondt
from thermart.recordings.writers import collect_metadata

_NON_FINITE_INDEX = 2**16 - 1
_MAX_UPSAMPLING_FACTOR = 4
_UNITS = {
    "kelvin": ("temperature", "K"),
    "second": ("time", "s"),
    "dimensionless": ("dimensionless", "1"),
    "arbitrary": ("arbitrary", "a. u."),
}


def write_sequence(sequence: Sequence, path: Path) -> list[str]:
    times_s, nearest = _compute_uniform_times(np.asarray(sequence.times_s, np.float64))
    with h5py.File(path, "w") as file:
        exact = file.create_group(pythermondt.EXACT)
        for name, value in collect_metadata(sequence).items():
            # pyThermoNDT makes a tensor of every dataset, and fails on strings and scalars.
            (exact if np.ndim(value) else exact.attrs)[name] = value
        low, high = _copy_frames(sequence, exact)
        step = (high - low) / (_NON_FINITE_INDEX - 1) or 1.0
        _write_indices(file, exact["frames"], nearest, low, step)
        table = np.append(low + step * np.arange(_NON_FINITE_INDEX), np.nan)
        lamps = np.zeros(len(nearest)) if sequence.lamps is None else sequence.lamps[nearest]
        for name, values, unit in (
            (pythermondt.TABLE, table, "kelvin" if sequence.unit == "kelvin" else "arbitrary"),
            (pythermondt.TIMES, times_s, "second"),
            (pythermondt.EXCITATION, lamps.astype(np.float64), "dimensionless"),
        ):
            _set_unit(file.create_dataset(name, data=values), unit)
        if sequence.simulated:
            file["MetaData"].attrs["Source"] = "Simulation"
    if np.array_equal(nearest, np.arange(len(sequence.times_s))):
        return []
    return [
        f"pyThermoNDT needs even times, so its view has the frame nearest to each of {len(times_s)}"
        f" times; /{pythermondt.EXACT} keeps the frames and times as recorded."
    ]


def _compute_uniform_times(times_s: Float64Array) -> tuple[Float64Array, Values]:
    """Return a uniform grid over `times_s`, and the nearest frame's index for each grid time."""
    frame_count, span_s = len(times_s), times_s[-1] - times_s[0]
    grid_s = np.linspace(times_s[0], times_s[-1], frame_count)
    if frame_count > 1 and np.abs(grid_s - times_s).max() >= span_s / (frame_count - 1) / 2:
        grid_count = round(span_s / np.median(np.diff(times_s))) + 1
        grid_s = np.linspace(
            times_s[0], times_s[-1], min(grid_count, _MAX_UPSAMPLING_FACTOR * frame_count)
        )
    return grid_s, np.searchsorted((times_s[1:] + times_s[:-1]) / 2, grid_s)


def _copy_frames(sequence: Sequence, group: Any) -> tuple[float, float]:
    """Store the frames and return the range of their finite values."""
    frames = group.create_dataset("frames", sequence.frames.shape, "<f4")
    low, high, start = np.inf, -np.inf, 0
    for block in iter_blocks(sequence.frames):
        values = np.asarray(block, np.float32)
        frames[start : start + len(block)] = values
        finite = np.isfinite(values)
        low = float(values.min(initial=low, where=finite))
        high = float(values.max(initial=high, where=finite))
        start += len(block)
    return (low, high) if low <= high else (0.0, 0.0)


def _write_indices(file: Any, frames: Any, nearest: Values, low: float, step: float) -> None:
    _, height, width = frames.shape
    depth = min(len(nearest), get_frames_per_block(frames.shape))
    shape = (height, width, len(nearest))
    indices = file.create_dataset(
        pythermondt.FRAMES, shape, "<u2", chunks=(min(32, height), width, depth)
    )
    indices.attrs["ExportedShape"] = shape
    _set_unit(indices, "arbitrary")
    for start in range(0, len(nearest), depth):
        block = np.stack([frames[index] for index in nearest[start : start + depth]])
        scaled = np.rint((block.astype(np.float64) - low) / step)
        scaled[~np.isfinite(scaled)] = _NON_FINITE_INDEX
        indices[:, :, start : start + depth] = np.moveaxis(scaled.astype("<u2"), 0, -1)


def _set_unit(dataset: Any, name: str) -> None:
    quantity, symbol = _UNITS[name]
    dataset.attrs["Unit"] = json.dumps({"name": name, "quantity": quantity, "symbol": symbol})
