"""FLIR's FFF container, in .fff, .seq and .csq files and in radiometric JPEGs."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np

from thermart.domain.units import ZERO_CELSIUS_K
from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import (
    MAX_FRAMES,
    RawSequence,
    Values,
    create_size_mismatch_error,
    describe_truncation,
    format_start_detail,
    validate_shape,
    wrap_decoder_errors,
)
from thermart.recordings.readers.byte_source import (
    Buffer,
    ByteSource,
    FileBytes,
    MemoryBytes,
    read_c_string,
    read_exactly,
    unpack_struct,
)
from thermart.recordings.readers.vendors.flir_radiometry import (
    CameraConstants,
    RadiometricConversion,
    SceneParameters,
    create_conversion,
)
from thermart.utils.name_lists import format_name_list

_RAW_DATA, _CAMERA_INFO = 1, 0x20
_MAX_RECORDS = 1024
_PAYLOAD_OFFSET = 32
_INFO_BYTES = 0x466
_SEARCH_BYTES = 2**20
_MAX_JPEG_BYTES = 64 * 2**20
_MAX_ERROR_COUNT = 1000
_DECODER_THREAD_COUNT = min(4, os.process_cpu_count() or 1)
# Up to this block size, a thread pool costs more time than it saves.
_MAX_SERIAL_FRAMES = 4
# The magic, the creator's name, and a version of 100 to 199 in either byte order.
_HEADER = re.compile(rb"FFF\0.{16}([\x64-\xc7]\0\0\0|\0\0\0[\x64-\xc7])", re.DOTALL)
_END_MARKERS = {"PNG": b"IEND", "JPEG-LS": b"\xff\xd9"}


class FffImage(NamedTuple):
    """The location of a frame's counts. `coding` is "PNG", "JPEG-LS", or a raw dtype."""

    offset: int
    size: int
    shape: tuple[int, int]
    coding: str

    def decode_counts(self, data: ByteSource) -> Values:
        if self.coding not in _END_MARKERS:
            stored = read_exactly(data, self.offset, 2 * self.shape[0] * self.shape[1])
            return np.frombuffer(stored, self.coding).reshape(self.shape)
        compressed = bytes(data.read_at(self.offset, self.size))
        # Decoding into an array of the declared shape bounds the memory that a corrupt PNG or JPEG-
        # LS header can request.
        counts = np.empty(self.shape, np.uint16)
        with wrap_decoder_errors(f"{self.coding} image"):
            if self.coding == "JPEG-LS":
                return imagecodecs.jpegls_decode(compressed, out=counts).reshape(self.shape)
            imagecodecs.spng_decode(compressed, out=counts)
        # Most cameras byte-swap their PNGs. The correct order has the smaller gradients.
        rows = counts[:: max(1, len(counts) // 16)]
        as_is, swapped = (
            np.abs(np.diff(r.astype(np.int32))).sum() for r in (rows, rows.byteswap())
        )
        return counts if as_is < swapped else counts.byteswap()


class CameraRecord(NamedTuple):
    """A frame's camera record."""

    camera: CameraConstants | None
    scene: SceneParameters
    model: str
    epoch_s: float | None
    nominal_fps: float | None


class FffFrame(NamedTuple):
    image: FffImage | None
    info: CameraRecord | None
    end: int


def _find_next_header(data: ByteSource, offset: int) -> int | None:
    """Return the offset of the first frame header at or after `offset`, or None.

    `offset` must not lie within a frame, because pixel data can match the header pattern.
    """
    if _HEADER.match(data.read_at(offset, 24)):
        return offset
    while chunk := data.read_at(offset, _SEARCH_BYTES + 23):
        if match := _HEADER.search(chunk):
            return offset + match.start()
        offset += _SEARCH_BYTES
    return None


def _parse_frame(data: ByteSource, start: int, size: int) -> FffFrame:
    """Parse the frame at `start` in `size` bytes of data, without decoding its pixels."""
    image = info = None
    end = start + 64
    for kind, offset, length in _iter_directory_entries(data, start):
        end = max(end, offset + length)
        if kind == _RAW_DATA and image is None:
            image = _parse_image_record(data, offset, length, size)
        elif kind == _CAMERA_INFO and info is None:
            info = _parse_camera_record(read_exactly(data, offset, min(length, _INFO_BYTES)))
    return FffFrame(image, info, end)


def _iter_directory_entries(data: ByteSource, start: int) -> Iterator[tuple[int, int, int]]:
    header = read_exactly(data, start, 32)
    order = "<" if header[0x14] else ">"
    offset, record_count = unpack_struct(f"{order}II", header, 0x18)
    if record_count > _MAX_RECORDS:
        raise ThermartError(
            f"corrupt file: expected at most {_MAX_RECORDS} records in the frame at offset"
            f" {start}, got {record_count}"
        )
    entries = read_exactly(data, start + offset, 32 * record_count)
    for position in range(0, len(entries), 32):
        kind, offset, length = unpack_struct(f"{order}H10xII", entries, position)
        if kind:
            yield kind, start + offset, length


def _detect_byte_order(record: Buffer) -> str:
    """Return the byte order of `record`, whose first word is a small integer."""
    return ">" if unpack_struct("<H", record)[0] >= 0x100 else "<"


def _parse_image_record(data: ByteSource, offset: int, length: int, size: int) -> FffImage:
    head = read_exactly(data, offset, _PAYLOAD_OFFSET + 4)
    order = _detect_byte_order(head)
    width, height = unpack_struct(f"{order}HH", head, 2)
    validate_shape(1, height, width)
    offset, length = offset + _PAYLOAD_OFFSET, min(length, size - offset) - _PAYLOAD_OFFSET
    signature = bytes(head[_PAYLOAD_OFFSET:])
    coding = (
        "PNG" if signature == b"\x89PNG" else "JPEG-LS" if signature[:3] == b"\xff\xd8\xff" else ""
    )
    if coding:
        # A file's last record may lack its padding; the end marker shows a complete image.
        tail = max(0, length - 4096)
        is_complete = _END_MARKERS[coding] in bytes(
            data.read_at(offset + tail, max(0, length - tail))
        )
    else:
        coding, is_complete = f"{order}u2", length >= 2 * width * height
        if length >= 4 * width * height + 4096 or length == 4 * width * height:
            raise ThermartError(
                f"expected {2 * width * height} bytes of 16-bit counts at offset {offset}, got"
                f" {length}; other pixel types are not supported"
            )
    if not is_complete:
        raise ThermartError(
            f"truncated or corrupt file: the {height} × {width} image at offset {offset} is"
            " incomplete"
        )
    return FffImage(offset, length, (height, width), coding)


def _parse_camera_record(record: Buffer) -> CameraRecord:
    order = _detect_byte_order(record)
    record = bytes(record).ljust(_INFO_BYTES, b"\0")
    camera = CameraConstants(
        *unpack_struct(f"{order}3f12x5f", record, 0x58), *unpack_struct(f"{order}if", record, 0x308)
    )
    seconds, fraction = unpack_struct(f"{order}II", record, 0x384)
    # The milliseconds are 16 bits of a 32-bit word.
    milliseconds = (fraction & 0xFFFF) or fraction >> 16 if order == ">" else fraction & 0xFFFF
    return CameraRecord(
        camera=camera if camera.r1 and camera.r2 and camera.b else None,
        scene=SceneParameters(*unpack_struct(f"{order}6f4xf", record, 0x20)),
        model=read_c_string(record, 0xD4, 32),
        epoch_s=seconds + milliseconds / 1000 if seconds else None,
        nominal_fps=unpack_struct(f"{order}H", record, 0x464)[0] or None,
    )


def open_fff(path: Path, options: ReadOptions) -> RawSequence:
    return _open_frames("FLIR", FileBytes(path), options, MAX_FRAMES + 1)


def open_jpeg(path: Path, options: ReadOptions) -> RawSequence:
    jpeg = memoryview(FileBytes(path).read_at(0, _MAX_JPEG_BYTES))
    chunks, last_index, position = {}, 0, 2
    while True:
        prefix, marker, length = unpack_struct(">BBH", jpeg, position)
        if prefix != 0xFF or marker in (0xDA, 0xD9):
            break
        body = jpeg[position + 4 : position + 2 + length]
        if marker == 0xE1 and bytes(body[:5]) == b"FLIR\0" and len(body) >= 8:
            chunks[body[6]], last_index = body[8:], body[7]
        # Any number of 0xFF may pad the space before a marker.
        position += 1 if marker == 0xFF else 2 + length
    if not chunks:
        raise ThermartError(
            "this JPEG has no FLIR radiometric data; use the camera's original file"
        )
    if sorted(chunks) != list(range(last_index + 1)):
        raise ThermartError(
            f"corrupt file: expected {last_index + 1} segments of radiometric data, got"
            f" {len(chunks)}"
        )
    joined = b"".join(chunks[index] for index in sorted(chunks))
    # A JPEG holds one frame; the bytes after it are padding, which need not be zero.
    return _open_frames("FLIR radiometric JPEG", MemoryBytes(joined), options, 1)


def _open_frames(
    format_name: str, data: FileBytes | MemoryBytes, options: ReadOptions, max_frame_count: int
) -> RawSequence:
    images, infos, notes = _scan_frames(data, max_frame_count)
    shape = validate_shape(len(images), *images[0].shape)
    for index, image in enumerate(images):
        if image.shape != shape[1:]:
            raise create_size_mismatch_error(f"frame {index}", image.shape, shape)
    source = RawSequence(
        format=format_name,
        shape=shape,
        read_frames=lambda start, stop: np.stack(
            [image.decode_counts(data) for image in images[start:stop]]
        ),
        unit="counts",
        notes=notes,
    )
    first = next((info for info in infos if info is not None), None)
    if first is not None:
        source.nominal_fps = first.nominal_fps
        source.details = {"camera": first.model, **format_start_detail(first.epoch_s, utc=True)}
        stamps = [info.epoch_s for info in infos if info is not None and info.epoch_s is not None]
        if len(stamps) == len(infos):
            source.epoch_s = stamps[0]
            source.times_s = np.array([round(stamp - stamps[0], 3) for stamp in stamps])
    if first is None or first.camera is None:
        notes.append("The file holds no temperature calibration, so its values are counts.")
        return source

    conversions, camera, scene = [], first.camera, first.scene
    scenes = {scene: None}
    for info in infos:
        # Some software writes the camera record only when it changes.
        if info is not None and info.camera is not None:
            camera, scene = info.camera, info.scene
            scenes[scene] = None
        conversions.append(_get_cached_conversion(camera, scene, options))
    setting_notes: dict[str, str] = {}
    for scene in scenes:
        setting_notes |= _override_scene(scene, options).describe_implausible_settings()
    notes += setting_notes.values()

    def read_frames(start: int, stop: int) -> Values:
        kelvin = np.empty((stop - start, *shape[1:]), np.float32)

        def convert_frame(index: int) -> None:
            conversions[index].convert_counts(
                images[index].decode_counts(data), kelvin[index - start]
            )

        if stop - start > (1 if images[start].coding == "JPEG-LS" else _MAX_SERIAL_FRAMES):
            with ThreadPoolExecutor(_DECODER_THREAD_COUNT) as pool:
                list(pool.map(np.errstate(all="ignore")(convert_frame), range(start, stop)))
        else:
            for index in range(start, stop):
                convert_frame(index)
        return kelvin

    scene = _override_scene(first.scene, options)
    source.read_frames, source.unit, source.applied_options = (
        read_frames,
        "kelvin",
        {"emissivity", "reflected_celsius"},
    )
    source.details |= {
        "emissivity": f"{scene.emissivity:.3g}",
        "reflected": f"{scene.reflected_k - ZERO_CELSIUS_K:.1f} °C",
        "distance": f"{scene.distance_m:.3g} m",
    }
    if scene.window_transmission not in (0, 1):
        source.details["window"] = f"transmission {scene.window_transmission:.3g}"
    return source


def _override_scene(scene: SceneParameters, options: ReadOptions) -> SceneParameters:
    if options.emissivity is not None:
        scene = scene._replace(emissivity=options.emissivity)
    if options.reflected_celsius is not None:
        scene = scene._replace(reflected_k=options.reflected_celsius + ZERO_CELSIUS_K)
    return scene


@lru_cache(1)
def _get_cached_conversion(
    camera: CameraConstants, scene: SceneParameters, options: ReadOptions
) -> RadiometricConversion:
    return create_conversion(camera, _override_scene(scene, options))


def _scan_frames(
    data: FileBytes | MemoryBytes, max_frame_count: int
) -> tuple[list[FffImage], list[CameraRecord | None], list[str]]:
    """Return each frame's image and camera record, and notes. Skip padding and corrupt frames."""
    images: list[FffImage] = []
    infos: list[CameraRecord | None] = []
    errors: dict[int, ThermartError] = {}
    position = error_count = 0
    while position < data.size and len(images) < max_frame_count and error_count < _MAX_ERROR_COUNT:
        # A frame that was extracted from a JPEG keeps its padding to a multiple of 4 bytes.
        if data.size - position < 4 and not b"FFF".startswith(data.read_at(position, 3)):
            break
        start = _find_next_header(data, position)
        try:
            # Padding is short or all zeros. Any other gap is a corrupt frame.
            gap = (data.size if start is None else start) - position
            if (gap > 1024 or start is None) and any(data.read_at(position, min(gap, 4096))):
                position = position + gap
                raise ThermartError(
                    f"expected a frame header at offset {position - gap}; the file is corrupt, or"
                    " has an unsupported FFF version"
                )
            if start is None:
                break
            position = start + 4
            frame = _parse_frame(data, start, data.size)
        except ThermartError as error:
            errors.setdefault(len(images), error)
            error_count += 1
            continue
        position = frame.end
        if frame.image is not None:
            images.append(frame.image)
            infos.append(frame.info)
    if not images:
        raise errors.get(0, ThermartError("the file holds no thermal image"))
    notes = []
    if errors.pop(len(images), None) or position > data.size + 4096:
        notes += describe_truncation(len(images))
    if errors:
        indices = format_name_list(map(str, errors))
        notes.append(f"The file is corrupt: frames are missing before frame {indices}.")
    return images, infos, notes
