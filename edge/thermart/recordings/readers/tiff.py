"""TIFF frames and stacks, including ImageJ's and OME's."""

import math
import re
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tifffile

from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import (
    MAX_FRAMES,
    RawSequence,
    Values,
    create_size_mismatch_error,
    describe_corrupt_part,
    describe_truncation,
    validate_shape,
    wrap_decoder_errors,
)
from thermart.recordings.readers.arrays.metadata import SECONDS_PER_UNIT, Variables
from thermart.recordings.readers.arrays.stored_array import (
    Box,
    StoredArray,
    open_contiguous_array,
    wrap_array,
)
from thermart.recordings.readers.arrays.variables import open_variables
from thermart.recordings.readers.byte_source import FileBytes
from thermart.recordings.readers.png import decode_photo, extract_grey_channel
from thermart.utils.tiff import open_tiff_file

PHOTO_TAG = 65000
_MAX_PAGE_BYTES = 2**30


def open_tiff(path: Path, options: ReadOptions) -> RawSequence:
    with wrap_decoder_errors("TIFF structure"):
        tiff = open_tiff_file(path)
        try:
            first_page = tiff.pages.first
            stack, notes = _open_stack(tiff, FileBytes(path))
            variables: Variables = {**_read_metadata(tiff), "frames": stack}
            if "thermart_format" in variables and PHOTO_TAG in first_page.tags:
                try:
                    variables["photo"] = wrap_array(decode_photo(first_page.tags[PHOTO_TAG].value))
                except ThermartError as error:
                    notes.append(describe_corrupt_part("photo", error))
        except BaseException:
            tiff.close()
            raise
    weakref.finalize(stack, tiff.close)
    source = open_variables("TIFF", variables, options, default_order="thw")
    source.notes += notes
    if source.unit is None and stack.dtype.itemsize == 1:
        source.unit = "levels"
    if "Model" in first_page.tags:
        source.details["camera"] = str(first_page.tags["Model"].value)
    return source


def read_numeric_pages(path: Path) -> Values | None:
    """Return all pages or bands as (k, H, W), or None for a colour, indexed or inverted image."""
    with open_tiff_file(path) as tiff:
        first_page = tiff.pages.first
        is_grey = first_page.photometric == tifffile.PHOTOMETRIC.MINISBLACK
        if first_page.bitspersample <= 8 and not (is_grey and first_page.samplesperpixel == 1):
            return None
        stack, notes = _open_stack(tiff, FileBytes(path))
        if notes or stack.available_length is not None:
            raise ThermartError("the TIFF file is truncated")
        return stack.read_all()


def _open_stack(tiff: tifffile.TiffFile, file: FileBytes) -> tuple[StoredArray, list[str]]:
    first_page = tiff.pages.first
    height, width, band_count = (
        int(first_page.imagelength),
        int(first_page.imagewidth),
        int(first_page.samplesperpixel),
    )
    validate_shape(band_count, height, width)
    if (
        first_page.dtype is None
        or first_page.dtype.kind not in "biuf"
        or first_page.nbytes > _MAX_PAGE_BYTES
    ):
        raise ThermartError(
            f"expected pages of real numbers and at most {_MAX_PAGE_BYTES} bytes, got dtype"
            f" {first_page.dtype} and {first_page.nbytes} bytes"
        )
    declared_count = _get_declared_page_count(tiff)
    pages, is_complete = _scan_pages(tiff, file.size)
    # GIS programs store frames as the bands of one page.
    if band_count > 1 and first_page.dtype.itemsize > 1 and len(pages) == 1:
        values = first_page.asarray()
        if first_page.planarconfig == tifffile.PLANARCONFIG.SEPARATE:
            return wrap_array(values), []
        if first_page.photometric != tifffile.PHOTOMETRIC.RGB:
            return wrap_array(np.moveaxis(values, -1, 0)), []
    validate_shape(max(declared_count, len(pages)), height, width)
    # ImageJ and tifffile put the pixels first and the other pages' headers last, if anywhere.
    is_contiguous = len(pages) < 2 or pages[1][1] == first_page.dataoffsets[0] + first_page.nbytes
    if (
        len(pages) < declared_count
        and first_page.is_contiguous
        and band_count == 1
        and is_contiguous
    ):
        dtype = first_page.dtype.newbyteorder(tiff.byteorder)
        layout = (declared_count, height, width)
        return open_contiguous_array(
            file, first_page.dataoffsets[0], layout, dtype, end=file.size
        ), []

    def read_page(index: int) -> Values:
        with wrap_decoder_errors(f"page {index}"):
            page = tiff.pages.get(pages[index][0]).aspage()
            values = page.asarray(maxworkers=1)
            if band_count > 1 and page.planarconfig == tifffile.PLANARCONFIG.SEPARATE:
                values = np.moveaxis(values, 0, -1)
            return extract_grey_channel(values.reshape(height, width, -1))

    def read_box(box: Box) -> Values:
        return np.stack([read_page(index)[box[1:]] for index in range(box[0].start, box[0].stop)])

    stack = StoredArray(
        layout=(max(declared_count, len(pages)), height, width),
        dtype=first_page.dtype,
        read_box=read_box,
        available_length=len(pages) if len(pages) < declared_count else None,
    )
    return stack, [] if is_complete or len(pages) < declared_count else describe_truncation(
        len(pages)
    )


def _scan_pages(tiff: tifffile.TiffFile, size: int) -> tuple[list[tuple[int, int]], bool]:
    """Return each complete page's index and data offset, and whether the file is complete."""
    first_page = tiff.pages.first
    pages: list[tuple[int, int]] = []
    for index in range(min(len(tiff.pages), MAX_FRAMES + 1)):
        try:
            page = tiff.pages.get(index).aspage()
            ends = [
                offset + n for offset, n in zip(page.dataoffsets, page.databytecounts, strict=True)
            ]
            if max(ends) > size:
                return pages, False
        except tifffile.TiffFileError, ValueError, IndexError:
            return pages, False
        if index and (page.is_reduced or page.is_mask):
            continue
        if page.shape != first_page.shape:
            sizes = [(p.imagelength, p.imagewidth) for p in (page, first_page)]
            raise create_size_mismatch_error(f"page {index}", *sizes)
        pages.append((index, page.dataoffsets[0]))
    # In a complete file, the last page's next-page offset is 0.
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return pages, tiff.filehandle.read(tiff.tiff.offsetsize) == bytes(tiff.tiff.offsetsize)


def _get_declared_page_count(tiff: tifffile.TiffFile) -> int:
    imagej = tiff.imagej_metadata or {}
    if sum(imagej.get(axis, 1) > 1 for axis in ("channels", "slices", "frames")) > 1:
        raise ThermartError(
            "ImageJ hyperstacks are not supported; save one channel's time series by itself"
        )
    first_page = tiff.pages.first
    shape = _parse_json_object(first_page.description).get("shape", ())
    return int(imagej.get("images", 0)) or math.prod(shape) // first_page.size


def _read_metadata(tiff: tifffile.TiffFile) -> Variables:
    """Return the metadata in the description: Thermart's JSON, ImageJ's interval or OME's times."""
    first_page = tiff.pages.first
    imagej = tiff.imagej_metadata or {}
    metadata = _parse_json_object(first_page.description) | _parse_json_object(
        str(imagej.get("Info", ""))
    )
    # Pages are frames, unless tifffile wrote an array without axis labels, whose time may be last.
    if "axes" in metadata or "shape" not in metadata:
        metadata["axes"] = "hwt" if metadata.get("axes") == "YXT" else "thw"
    if imagej.get("finterval") and imagej.get("tunit", "sec") in SECONDS_PER_UNIT:
        metadata["fps"] = 1 / (imagej["finterval"] * SECONDS_PER_UNIT[imagej.get("tunit", "sec")])
    if tiff.is_ome:
        unit = re.search(r'(?:DeltaT|TimeIncrement)Unit="(\w+)"', first_page.description)
        if per_unit := SECONDS_PER_UNIT.get(unit[1] if unit else "s"):
            metadata["time"] = [
                per_unit * float(t) for t in _find_ome_values(first_page.description, "DeltaT")
            ]
            metadata["fps"] = [
                1 / (per_unit * float(t))
                for t in _find_ome_values(first_page.description, "TimeIncrement")
                if float(t)
            ]
    variables: Variables = {}
    for name, value in metadata.items():
        if isinstance(value, str):
            variables[name] = value
        elif all(
            isinstance(v, int | float) for v in (value if isinstance(value, list) else [value])
        ):
            variables[name] = wrap_array(np.array(value, np.float64))
    if "GDAL_NODATA" in first_page.tags:
        with suppress(ValueError):
            variables["nodata"] = wrap_array(np.array(float(first_page.tags["GDAL_NODATA"].value)))
    return variables


def _find_ome_values(xml: str, attribute: str) -> list[str]:
    return re.findall(rf'\b{attribute}="([-+.\deE]+)"', xml)


def _parse_json_object(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except msgspec.DecodeError:
        return {}
