"""Video, whose pixels are image levels or sensor counts, and not temperatures."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.container import InputContainer

from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import (
    MAX_FRAMES,
    MAX_PIXELS,
    RawSequence,
    Values,
    create_size_mismatch_error,
    describe_truncation,
    validate_shape,
)
from thermart.recordings.readers.byte_source import StreamBytes, read_exactly
from thermart.recordings.readers.palettes import PaletteDetector, create_level_converter

# Other demuxers, such as those of playlists, would open further files or the network.
_DEMUXERS = "avi,mov,matroska,asf,mpeg,mpegvideo,flv"
_MAX_GREY_CHROMA = 8


class _PixelDecoder(NamedTuple):
    decode: Callable[[av.VideoFrame], Values]
    unit: str
    notes: list[str]


def open_video(path: Path, options: ReadOptions) -> RawSequence:
    detector = PaletteDetector()
    stamps_s: list[float] = []
    first_frame, has_colour = None, False
    with _open_stream(path) as (container, stream):
        fps = float(stream.average_rate or stream.guessed_rate or 0)
        declared_count = _get_declared_frame_count(container, stream, fps)
        # A container's frame count is an estimate, so the decoded frames are counted.
        for frame in _decode_frames(container, stream):
            if first_frame is None:
                first_frame = frame
                holds_counts = _holds_counts(frame, path)
            if (frame.height, frame.width) != (first_frame.height, first_frame.width):
                sizes = [(each.height, each.width) for each in (frame, first_frame)]
                raise create_size_mismatch_error(f"frame {len(stamps_s)}", *sizes)
            stamps_s.append(np.nan if frame.time is None else frame.time)
            if len(stamps_s) > MAX_FRAMES:
                break
            if not holds_counts and not _is_grey_format(frame):
                rgb = frame.to_ndarray(format="rgb24")
                has_colour = has_colour or _has_colour(rgb)
                if has_colour and options.palette is None:
                    detector.add_frame(rgb)
    if first_frame is None:
        raise ThermartError(
            "truncated or corrupt video: expected at least 1 decodable frame, got 0"
        )

    if holds_counts:
        note = "Its pixels are 16-bit counts, as Optris saves them; the first row is metadata."
        decoder = _PixelDecoder(_decode_counts, "counts", [note])
    else:
        palette = (options.palette or detector.identify_palette()) if has_colour else "grey"
        decoder = _create_level_decoder(first_frame, palette, is_inferred=options.palette is None)
    # Phones store the sensor's orientation, and the angle by which players turn it.
    quarter_turns = round(first_frame.rotation / 90)

    def decode_frame(frame: av.VideoFrame) -> Values:
        return np.rot90(decoder.decode(frame), quarter_turns)

    sample = decode_frame(first_frame)
    shape = validate_shape(len(stamps_s), *sample.shape)

    def generate_frames() -> Iterator[bytes]:
        with _open_stream(path) as (container, stream):
            yield from (
                decode_frame(frame).tobytes() for frame in _decode_frames(container, stream)
            )

    data = StreamBytes(generate_frames)

    def read_frames(start: int, stop: int) -> Values:
        block = read_exactly(data, start * sample.nbytes, (stop - start) * sample.nbytes)
        return np.frombuffer(block, sample.dtype).reshape(-1, *sample.shape)

    source = RawSequence(
        format="video", shape=shape, read_frames=read_frames, unit=decoder.unit, nominal_fps=fps
    )
    times_s = np.array(stamps_s) - stamps_s[0]
    # A variable-rate video has fewer frames than its duration implies.
    if not times_s.max() * fps + 1.5 >= declared_count:
        source.notes += describe_truncation(shape[0], declared_count)
    source.notes += decoder.notes
    if has_colour:
        source.applied_options.add("palette")
    # A video's times are those of its playback, which need not be those of the experiment.
    if options.fps is None and shape[0] > 1 and (np.diff(times_s) > 0).all():
        source.times_s = times_s
        source.notes.append(
            "Times are those of playback; for a time-lapse, give the rate with --fps."
        )
    return source


@contextmanager
def _open_stream(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    # A file object, because FFmpeg takes a name for a URL or a pattern such as frame%03d.
    with path.open("rb") as file:
        try:
            with av.open(file, "r", container_options={"format_whitelist": _DEMUXERS}) as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise ThermartError("the file has no video stream with a supported codec")
                validate_shape(1, stream.codec_context.height or 1, stream.codec_context.width or 1)
                stream.codec_context.options = {"max_pixels": str(2 * MAX_PIXELS)}
                yield container, stream
        except MemoryError:
            raise
        except (av.FFmpegError, OSError, UnicodeError) as error:
            raise ThermartError("truncated or corrupt video, or an unsupported codec") from error


def _get_declared_frame_count(container: InputContainer, stream: av.VideoStream, fps: float) -> int:
    if stream.frames:
        return stream.frames
    if stream.duration and stream.time_base:
        return round(float(stream.duration * stream.time_base) * fps)
    # A container's duration is that of its longest stream, which may be the audio.
    if len(container.streams) == 1:
        return round((container.duration or 0) / av.time_base * fps)
    return 0


def _decode_frames(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """Yield the frames before the first corrupt packet, whose errors a decoder would conceal."""
    with suppress(av.InvalidDataError, av.EOFError):
        for packet in container.demux(stream):
            if packet.is_corrupt:
                break
            if packet.size:
                yield from stream.decode(packet)
    with suppress(av.InvalidDataError, av.EOFError):
        yield from stream.decode(None)


def _create_level_decoder(
    frame: av.VideoFrame, palette: str, *, is_inferred: bool
) -> _PixelDecoder:
    note = "A video holds levels, not temperatures."
    bit_count = frame.format.components[0].bits
    if palette == "grey" and bit_count > 8:
        return _PixelDecoder(_decode_high_bit_depth, "levels", [note])
    convert, palette_note = create_level_converter(palette, is_inferred=is_inferred)
    return _PixelDecoder(
        lambda frame: convert(frame.to_ndarray(format="rgb24")),
        "levels",
        [f"{note} {palette_note}".rstrip()],
    )


def _is_grey_format(frame: av.VideoFrame) -> bool:
    return frame.format.name.startswith(("gray", "ya"))


def _has_colour(rgb: Values) -> bool:
    red, green, blue = cv2.split(rgb)
    return max(cv2.norm(channel, green, cv2.NORM_INF) for channel in (red, blue)) > _MAX_GREY_CHROMA


def _holds_counts(frame: av.VideoFrame, path: Path) -> bool:
    """Whether a stream that declares YUY2 holds one 16-bit integer for each pixel."""
    is_ravi = path.suffix.lower() == ".ravi"
    if frame.format.name != "yuyv422":
        if is_ravi:
            raise ThermartError(f"expected YUY2 in a .ravi file, got {frame.format.name}")
        return False
    # The integers' high bytes are in the positions of U and V, which are equal only in grey images.
    chroma = _view_plane(frame, "<u2") >> 8
    u, v = chroma[:, :-1:2].astype(np.int16), chroma[:, 1::2].astype(np.int16)
    return is_ravi or bool(np.abs(u - v).mean() < 1 and np.abs(u - 128).mean() > 16)


def _decode_counts(frame: av.VideoFrame) -> Values:
    return _view_plane(frame, "<i2")[1:]


def _decode_high_bit_depth(frame: av.VideoFrame) -> Values:
    """Return the stored values of a grey frame with more than 8 bits."""
    pixel_format = frame.format
    if pixel_format.is_planar or pixel_format.name.startswith("gray"):
        kind = {"f16": "f2", "f32": "f4", "y32": "u4"}.get(pixel_format.name[-5:-2], "u2")
        return _view_plane(frame, (">" if pixel_format.is_big_endian else "<") + kind)
    if pixel_format.is_rgb:
        return frame.to_ndarray(format="rgb48le")[..., 1]
    return frame.to_ndarray(format="gray16le")


def _view_plane(frame: av.VideoFrame, dtype: str) -> Values:
    """Return the first plane as (height, width), without the padding of its rows."""
    plane = frame.planes[0]
    item_size = np.dtype(dtype).itemsize
    stride = abs(plane.line_size)
    rows = np.ndarray((frame.height, frame.width), dtype, plane, strides=(stride, item_size))
    return rows[::-1] if plane.line_size < 0 else rows
