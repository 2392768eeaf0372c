"""pyThermoNDT's layout within HDF5."""

import re

import msgspec
import numpy as np

from thermart.domain.units import parse_unit
from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import RawSequence, Values
from thermart.recordings.readers.arrays.metadata import Variables
from thermart.recordings.readers.arrays.stored_array import StoredArray
from thermart.recordings.readers.arrays.variables import open_variables

FRAMES = "Data/Tdata"
TABLE = "MetaData/LookUpTable"
TIMES = "MetaData/DomainValues"
EXCITATION = "MetaData/ExcitationSignal"
# Thermart's exports keep the exact frames and times here, under the names of the .npz layout.
EXACT = "Thermart"

_FORMAT_NAME = "HDF5 (pyThermoNDT)"


def open_pythermondt(variables: Variables, options: ReadOptions) -> RawSequence:
    options = msgspec.structs.replace(options, variable=None)
    frames = variables[FRAMES]
    if not isinstance(frames, StoredArray):
        raise ThermartError(f"expected a numeric array in {FRAMES}, got a string")
    if _is_unmodified_export(variables, frames):
        exact = {
            name[len(EXACT) + 1 :]: value
            for name, value in variables.items()
            if name.startswith((f"{EXACT}/", f"{EXACT}@"))
        }
        return open_variables(_FORMAT_NAME, {**exact, "axes": "thw"}, options)
    table = variables.get(TABLE) if frames.dtype.kind in "iu" else None
    mapped: dict[str, StoredArray | str | None] = {
        "frames": frames,
        "axes": "hwt",
        "unit": _get_unit(variables, FRAMES if table is None else TABLE),
        "times": variables.get(TIMES),
        "times@unit": _get_unit(variables, TIMES),
        "lamps": variables.get(EXCITATION),
    }
    source = open_variables(
        _FORMAT_NAME, {k: v for k, v in mapped.items() if v is not None}, options
    )
    if source.lamps is not None and not source.lamps.any():
        source.lamps = None
    source.simulated = variables.get("MetaData@Source") == "Simulation"
    if isinstance(table, StoredArray):
        _apply_lookup_table(source, table)
        source.unit = parse_unit(_get_unit(variables, TABLE) or "kelvin")
    return source


def _is_unmodified_export(variables: Variables, frames: StoredArray) -> bool:
    """Whether the `EXACT` group is current. pyThermoNDT's transforms copy it unchanged."""
    exported_shape = variables.get(f"{FRAMES}@ExportedShape")
    return (
        f"{EXACT}/frames" in variables
        and frames.dtype == np.uint16
        and isinstance(exported_shape, StoredArray)
        and tuple(exported_shape.read_all().ravel()) == frames.shape
    )


def _get_unit(variables: Variables, name: str) -> str | None:
    attribute = variables.get(f"{name}@Unit")
    if not isinstance(attribute, str):
        return None
    match = re.search(r'"name"\s*:\s*"([^"]*)"', attribute)
    return match[1] if match else attribute


def _apply_lookup_table(source: RawSequence, table: StoredArray) -> None:
    if table.size > 2**24 or table.available_length is not None:
        raise ThermartError(f"{TABLE} is truncated or corrupt: it declares {table.size} entries")
    values, read_indices = table.read_all().ravel().astype(np.float32), source.read_frames

    def read_frames(start: int, stop: int) -> Values:
        block = read_indices(start, stop)
        if block.min() < 0 or block.max() >= len(values):
            raise ThermartError(
                f"corrupt file: expected indices from 0 to {len(values) - 1} in {FRAMES}, got"
                f" {block.min()} to {block.max()}"
            )
        frames: Values = values[block]
        return frames

    source.read_frames = read_frames
