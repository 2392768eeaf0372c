"""The metadata variables that are stored with the frames: unit, times, lamps, pitch and photo."""

import math
import re

import msgspec
import numpy as np

from thermart.domain.arrays import Float64Array, Mask
from thermart.domain.inspection import Inspection
from thermart.domain.units import UNITS, parse_unit
from thermart.errors import ThermartError
from thermart.recordings.raw_sequence import (
    MAX_FRAMES,
    MAX_PIXELS,
    RawSequence,
    Values,
    describe_corrupt_part,
)
from thermart.recordings.readers.arrays.stored_array import StoredArray
from thermart.utils.serialization import check_format_version

EXPORT_VERSION = 1
# The variables of the .npz layout, other than `frames`.
METADATA_NAMES = frozenset(
    {
        "thermart_format",
        "unit",
        "times",
        "lamps",
        "obscured",
        "frozen",
        "pitch_mm",
        "photo",
        "simulated",
        "inspection",
    }
)

Variables = dict[str, StoredArray | str]

_TIME_NAMES = ("times", "times_s", "time_s", "time", "timestamps", "t")
_RATE_NAMES = ("fps", "frame_rate", "framerate", "frame_rate_hz", "fs")
_NO_DATA_NAMES = ("_fillvalue", "missing_value", "nodata")
SECONDS_PER_UNIT = {
    "s": 1,
    "sec": 1,
    "second": 1,
    "ms": 1e-3,
    "millisecond": 1e-3,
    "us": 1e-6,
    "min": 60,
}


def get_leaf_name(name: str) -> str:
    """Return `name` in lower case, without its parent structs or groups. `@` marks an attribute."""
    return re.split(r"[./@]", name)[-1].lower()


class MetadataLookup:
    """Looks up variables by leaf name, preferring those nearest to the variable `frames_name`."""

    def __init__(self, variables: Variables, *, frames_name: str) -> None:
        self._variables = variables
        self._frames_name = frames_name
        self._notes: list[str] = []

    def get_text(self, *names: str) -> str | None:
        value = self._variables.get(self._find_key(names))
        return value if isinstance(value, str) else None

    def get_frame_count(self) -> int | None:
        """Return the length of the times or lamp states, or None if the file has neither."""
        value = self._variables.get(self._find_key(_TIME_NAMES) or self._find_key(("lamps",)))
        return max(value.layout, default=1) if isinstance(value, StoredArray) else None

    def apply_metadata(self, source: RawSequence, declared_count: int) -> None:
        """Set the metadata of `source`, which has under `declared_count` frames if truncated."""
        version = self._read_scalar("thermart_format") or 0
        # The version is stored as an array of any numeric type, so it may be infinite.
        check_format_version(
            math.ceil(np.clip(version, 0, 2**31)), max_version=EXPORT_VERSION, name="the file"
        )
        if unit_text := self.get_text("unit", "units"):
            source.unit = parse_unit(unit_text)
            if source.unit is None:
                source.notes.append(f"Its unit {unit_text[:40]!r} is none of {', '.join(UNITS)}.")
        frame_count = source.shape[0]
        times_s = self._read_times(declared_count)
        source.times_s = None if times_s is None else times_s[:frame_count]
        source.no_data_value = self._read_scalar(*_NO_DATA_NAMES)
        source.nominal_fps = self._read_scalar(*_RATE_NAMES)
        source.lamps, source.obscured, source.frozen = (
            self._read_flags(name, declared_count, frame_count)
            for name in ("lamps", "obscured", "frozen")
        )
        source.simulated = bool(self._read_scalar("simulated"))
        source.pitch_mm = self._read_scalar("pitch_mm")
        source.photo = self._read_photo()
        if (inspection_json := self.get_text("inspection")) and self._read_scalar(
            "thermart_format"
        ):
            try:
                source.inspection = msgspec.json.decode(inspection_json, type=Inspection)
            except (ValueError, RecursionError) as error:
                self._notes.append(describe_corrupt_part("inspection", error))
        source.notes += self._notes

    def _find_key(self, names: tuple[str, ...]) -> str:
        """Search the frames' attributes, then their siblings, then each parent level."""
        parents = [
            self._frames_name[: match.end()] for match in re.finditer(r"[./]", self._frames_name)
        ]
        prefixes = [f"{self._frames_name}@"]
        for parent in reversed(["", *parents]):
            prefixes += [parent, f"{parent[:-1]}@"]
        keys_by_lowercase = {
            key.lower(): key for key in self._variables if get_leaf_name(key) in names
        }
        keys = (f"{prefix}{name}".lower() for prefix in prefixes for name in names)
        return next((keys_by_lowercase[key] for key in keys if key in keys_by_lowercase), "")

    def _read_values(self, key: str, max_size: int) -> Values | None:
        value = self._variables.get(key)
        if not isinstance(value, StoredArray) or value.available_length is not None:
            return None
        try:
            return value.read_all() if 0 < value.size <= max_size else None
        except ThermartError as error:
            self._notes.append(describe_corrupt_part(key, error))
            return None

    def _read_scalar(self, *names: str) -> float | None:
        values = self._read_values(self._find_key(names), 1)
        return None if values is None or np.isnan(values.item()) else float(values.item())

    def _read_times(self, declared_count: int) -> Float64Array | None:
        key = self._find_key(_TIME_NAMES)
        if (values := self._read_values(key, MAX_FRAMES)) is None:
            return None
        if values.size != declared_count:
            if get_leaf_name(key) != "times":
                return None
            raise ThermartError(
                f"expected {declared_count} values in {key}, one per frame, got {values.size}"
            )
        unit = MetadataLookup(
            {name: value for name, value in self._variables.items() if name.startswith(f"{key}@")},
            frames_name=key,
        ).get_text("unit", "units")
        per_unit = SECONDS_PER_UNIT.get(re.sub(r"(?<=...)s$", "", (unit or "s").lower()))
        return None if per_unit is None else values.astype(np.float64).ravel() * per_unit

    def _read_flags(self, name: str, declared_count: int, frame_count: int) -> Mask | None:
        if (values := self._read_values(self._find_key((name,)), 8 * MAX_FRAMES)) is None:
            return None
        if values.size != declared_count and values.shape[:1] != (declared_count,):
            raise ThermartError(
                f"expected {declared_count} values in {name}, one per frame, got {values.size}"
            )
        # With one column per lamp, the flag is set if any lamp is on.
        flags: Mask = np.any(values.reshape(declared_count, -1) > 0, axis=1)
        return flags[:frame_count]

    def _read_photo(self) -> Values | None:
        if (photo := self._read_values(self._find_key(("photo",)), 6 * MAX_PIXELS)) is None:
            return None
        if photo.ndim == 2:
            photo = np.stack([photo] * 3, axis=-1)
        if photo.ndim != 3 or photo.shape[2] not in (3, 4):
            self._notes.append(
                f"The file's photo was left out: its shape is {photo.shape}, not (h, w, 3)."
            )
            return None
        if photo.dtype == np.uint16 and photo.max() > 255:
            photo = photo >> 8
        elif photo.dtype.kind == "f":
            photo = np.nan_to_num(photo)
            photo = np.rint(photo * 255 if photo.max() <= 1 else photo)
        return np.ascontiguousarray(photo[..., :3].clip(0, 255), np.uint8)
