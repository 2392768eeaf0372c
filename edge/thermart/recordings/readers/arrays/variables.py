"""Selection of the frames among the named variables of a file."""

import re

from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions, parse_axis_order
from thermart.recordings.raw_sequence import (
    RawSequence,
    create_block_reader,
    create_size_mismatch_error,
    describe_truncation,
    validate_shape,
)
from thermart.recordings.readers.arrays.axis_order import infer_axis_order, is_clearly_time_last
from thermart.recordings.readers.arrays.metadata import MetadataLookup, Variables, get_leaf_name
from thermart.recordings.readers.arrays.stored_array import StoredArray, create_frame_reader
from thermart.utils.name_lists import format_name_list, group_numbered_names

MAX_VARIABLES = 200_000
MAX_DEPTH = 16


def open_variables(
    format_name: str,
    variables: Variables,
    options: ReadOptions,
    *,
    default_order: str | None = None,
) -> RawSequence:
    """Open the frames in `variables`. `default_order` applies to a variable named `frames`."""
    candidates = _find_candidates(variables)
    name = _select_candidate(candidates, options.variable)
    arrays = candidates[name]
    metadata = MetadataLookup(variables, frames_name=next(iter(arrays)))
    if len(arrays) == 1 and len((cube := next(iter(arrays.values()))).layout) == 3:
        default_order = default_order if get_leaf_name(name) == "frames" else None
        source, declared_count = _open_cube(format_name, cube, options, metadata, default_order)
    else:
        source, declared_count = _open_series(format_name, arrays, options), len(arrays)
    metadata.apply_metadata(source, declared_count)
    source.may_hold_no_data = source.no_data_value is not None or any(
        array.dtype.kind == "f" for array in arrays.values()
    )
    source.is_truncated = source.shape[0] < declared_count
    if name not in ("frames", "array"):
        source.details["variable"] = name
        if options.variable is None and len(candidates) > 1:
            source.notes.append(f"The frames were taken from {name}; --variable picks another.")
    source.applied_options |= {"axes", "variable"}
    return source


def _find_candidates(variables: Variables) -> dict[str, dict[str, StoredArray]]:
    """Return each 3-D array, 2-D array and numbered series of 2-D arrays, such as a cell array."""
    cubes, planes = {}, {}
    for name, value in variables.items():
        if isinstance(value, StoredArray) and get_leaf_name(name) != "photo":
            non_singleton_count = sum(length > 1 for length in value.layout)
            if len(value.layout) >= 3 and (
                non_singleton_count in (2, 3) or get_leaf_name(name) == "frames"
            ):
                cubes[name] = value.squeeze_axes(3)
            elif non_singleton_count == 2:
                planes[name] = value
    candidates = {name: {name: cube} for name, cube in cubes.items() if len(cube.layout) == 3}
    for names in group_numbered_names(planes).values():
        name = names[0] if len(names) == 1 else _derive_series_name(names[0], names[-1])
        candidates[name] = {member: planes[member] for member in names}
    return candidates


def _derive_series_name(first: str, last: str) -> str:
    """Return "c" for c{1} to c{9}, "s.t" for s(1).t to s(9).t, "Frame" for Frame1 to Frame9."""
    pairs = zip(
        re.split(r"([({]?\d+[)}]?)", first), re.split(r"([({]?\d+[)}]?)", last), strict=False
    )
    return "".join(one for one, other in pairs if one == other).rstrip("/_") or "*"


def _select_candidate(candidates: dict[str, dict[str, StoredArray]], requested: str | None) -> str:
    if not candidates:
        raise ThermartError("the file holds no 2-D or 3-D array of real numbers")
    if requested is not None:
        path = requested.strip("/_").replace("/", ".")
        dotted_names = {name: name.replace("/", ".") for name in candidates}
        matches = [name for name in candidates if dotted_names[name] == path] or [
            name for name in candidates if f".{path}.".lower() in f".{dotted_names[name]}.".lower()
        ]
        if not matches:
            raise ThermartError(
                f"--variable must be one of {format_name_list(candidates)}, got {requested!r}"
            )
    else:
        stacks = [name for name, arrays in candidates.items() if _is_stack(arrays)]
        matches = [name for name in candidates if name == "frames"] or stacks or list(candidates)
    if len(matches) > 1:
        raise ThermartError(
            f"the frames could be in {format_name_list(matches)}; pick one with --variable"
        )
    return matches[0]


def _is_stack(arrays: dict[str, StoredArray]) -> bool:
    first = next(iter(arrays.values()))
    is_colour_image = first.dtype == "u1" and first.shape[2:] == (3,)
    return len(arrays) > 1 or (len(first.layout) == 3 and not is_colour_image)


def _open_cube(
    format_name: str,
    cube: StoredArray,
    options: ReadOptions,
    metadata: MetadataLookup,
    default_order: str | None,
) -> tuple[RawSequence, int]:
    order = parse_axis_order(options.axes or metadata.get_text("axes") or "")
    notes: list[str] = []
    if sorted(order) != list("htw"):
        if options.axes:
            raise ThermartError(
                f"the array has 3 axes, but --axes {options.axes} names {len(order)}"
            )
        order, notes = _resolve_axis_order(cube, metadata.get_frame_count(), default_order)
    declared_count, height, width = validate_shape(
        *(cube.shape[order.index(name)] for name in "thw")
    )
    stored_order = order[::-1] if cube.fortran else order
    frame_count = declared_count
    if cube.available_length is not None:
        if stored_order[0] != "t":
            raise ThermartError(
                f"truncated file: in storage order {stored_order.upper()}, every frame is"
                " incomplete"
            )
        frame_count = cube.available_length
        notes += describe_truncation(frame_count, declared_count)
    read_frames = create_frame_reader(cube, stored_order)
    return RawSequence(
        format=format_name, shape=(frame_count, height, width), read_frames=read_frames, notes=notes
    ), declared_count


def _resolve_axis_order(
    cube: StoredArray, time_count: int | None, default_order: str | None
) -> tuple[str, list[str]]:
    first, middle, last = cube.shape
    if first != last and time_count in (first, last):
        order, reason = "thw" if time_count == first else "hwt", "as its times show"
    elif default_order is not None:
        order, reason = (
            "hwt" if is_clearly_time_last(cube) else default_order,
            "as its content shows",
        )
    else:
        # Check the size limits first, so that an oversized array is not reported as ambiguous.
        validate_shape(*((first, middle, last) if first > last else (last, first, middle)))
        order, reason = infer_axis_order(cube), "the only sensible reading"
    note = f"The array's axes were taken as {order.upper()}, {reason}; --axes overrides that."
    return order, [] if order == default_order else [note]


def _open_series(
    format_name: str, planes: dict[str, StoredArray], options: ReadOptions
) -> RawSequence:
    arrays = list(planes.values())
    height, width = arrays[0].shape
    validate_shape(len(arrays), height, width)
    for name, array in planes.items():
        if array.shape != (height, width):
            raise create_size_mismatch_error(name, array.shape, (height, width))
    frame_count = next(
        (index for index, array in enumerate(arrays) if array.available_length is not None),
        len(arrays),
    )
    is_transposed = parse_axis_order(options.axes or "hw").replace("t", "") == "wh"
    return RawSequence(
        format=format_name,
        shape=(frame_count, width, height) if is_transposed else (frame_count, height, width),
        read_frames=create_block_reader(
            lambda index: arrays[index].read_all().T if is_transposed else arrays[index].read_all()
        ),
        notes=describe_truncation(frame_count, len(arrays)),
    )
