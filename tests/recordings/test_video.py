"""Video: bit depth, times, truncation and false colour."""

import av
import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr

from support import camera_files
from support.command import run_expecting_error
from thermart import ThermartError, load

ROWS, COLUMNS = np.mgrid[:64, :96]
HOT_SPOT = np.exp(-((COLUMNS - 60) ** 2 + (ROWS - 30) ** 2) / 50)
# Only the last frame's hot spot reaches the palette's end.
LEVELS = np.array([20 + COLUMNS + peak * HOT_SPOT for peak in (0, 20, 40, 175)]).astype(np.uint8)


def write_video(path, frames, input_format, codec, pixel_format):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=5)
        context = stream.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt = pixel_format
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format=input_format)))
        container.mux(stream.encode())
    return path


def create_palette(name):
    if name.isupper():
        code = getattr(cv2, f"COLORMAP_{name}")
        return cv2.applyColorMap(np.arange(256, dtype=np.uint8), code).reshape(-1, 3)[:, ::-1]
    stops = np.frombuffer(bytes.fromhex(name), np.uint8).reshape(-1, 3)
    positions = np.linspace(0, 255, len(stops))
    return np.stack([np.interp(range(256), positions, c) for c in stops.T], 1).astype(np.uint8)


def write_colour_video(directory, frames):
    return write_video(directory / "a.avi", frames, "rgb24", "mjpeg", "yuvj420p")


def _create_ramps(frame_count=12):
    return [
        np.tile(np.linspace(20, 200, 64) + 3 * n, (48, 1)).astype(np.uint8)
        for n in range(frame_count)
    ]


@pytest.mark.parametrize(("name", "codec"), [("a%d.avi", "MJPG"), ("a.MP4", "mp4v")])
def test_video_gives_levels_and_times(tmp_path, name, codec):
    camera_files.write_opencv_video(
        path := tmp_path / name.replace("%d", ""), _create_ramps(), codec
    )
    sequence = load(path := path.rename(tmp_path / name))
    assert sequence.unit == "levels"
    assert np.abs(sequence.frames - _create_ramps()).mean() < 3
    assert_allclose(sequence.times_s, np.arange(12) / 5)
    assert load(path, fps=0.5).times_s[1] == 2


def test_rainbow_video_keeps_warm_above_cold(tmp_path):
    camera_files.write_opencv_video(
        tmp_path / "a.avi", [cv2.applyColorMap(ramp, cv2.COLORMAP_JET) for ramp in _create_ramps()]
    )
    assert np.abs(load(tmp_path / "a.avi").frames - _create_ramps()).mean() < 3


def test_a_truncated_video_gets_a_note_and_no_decoder_output(tmp_path, load_content):
    camera_files.write_opencv_video(tmp_path / "a.avi", _create_ramps(40))
    data = (tmp_path / "a.avi").read_bytes()
    truncated = load_content("b.avi", data[: len(data) * 2 // 3])
    assert_array_equal(truncated.frames, load(tmp_path / "a.avi").frames[: len(truncated.frames)])
    assert "truncated" in truncated.notes[0]
    (tmp_path / "c.avi").write_bytes(data[:100])
    assert "c.avi: truncated or corrupt video" in run_expecting_error(
        "info", tmp_path / "b.avi", tmp_path / "c.avi"
    )


@pytest.mark.parametrize(
    ("name", "input_format", "codec", "pixel_format", "max_value"),
    [
        ("a.avi", "gray", "ffv1", "gray", 255),
        ("a.avi", "gray16le", "png", "gray16be", 65535),
        ("a.mov", "gray16le", "rawvideo", "gray16be", 65535),
        ("a.mkv", "gray16le", "ffv1", "gray16le", 65535),
        ("a.mkv", "gray12le", "ffv1", "gray12le", 4095),
        ("a.mov", "rgb48le", "png", "rgb48be", 65535),
    ],
)
def test_lossless_grey_video_keeps_every_bit(
    tmp_path, name, input_format, codec, pixel_format, max_value
):
    expected = np.random.default_rng(0).integers(max_value, size=(3, 21, 35))
    frames = expected.astype(np.min_scalar_type(max_value))
    if input_format == "rgb48le":
        frames = np.stack([frames] * 3, axis=-1)
    sequence = load(write_video(tmp_path / name, frames, input_format, codec, pixel_format))
    assert_array_equal(sequence.frames, expected)
    assert not any("truncated" in note for note in sequence.notes)


@pytest.mark.parametrize(
    "palette",
    [
        "JET",
        "TURBO",
        "INFERNO",
        "HOT",
        "000000 20008c cc0077 ffd700 ffffff",
        "0000ff 00ffff 00ff00 ffff00 ff0000 ff00ff",
    ],
)
def test_known_palettes_keep_the_order_of_levels(tmp_path, palette):
    frames = load(write_colour_video(tmp_path, create_palette(palette)[LEVELS])).frames
    assert spearmanr(frames.ravel(), LEVELS.ravel()).statistic > 0.97
    assert frames[-1, 30, 60] > np.quantile(frames, 0.995)


@pytest.mark.parametrize(
    "palette",
    [
        "COOL",
        "HSV",
        "3b4cc0 dddddd b40426",
        "000080 0000ff 0080ff 00ffff 80ff80 ffff00 ff8000 ff0000 ffffff",
        "000000 d000d0 0000c0 00d0d0 008000 e0e000 d00000 ffffff",
    ],
)
def test_unknown_palettes_are_rejected(tmp_path, palette):
    with pytest.raises(ThermartError, match=r"fit no known palette.*--palette"):
        load(write_colour_video(tmp_path, create_palette(palette)[LEVELS]))


def test_colours_that_two_palettes_order_differently_need_the_option(tmp_path):
    levels = (160 + COLUMNS * 0.6).astype(np.uint8)[None]
    path = write_colour_video(tmp_path, create_palette("JET")[levels])
    with pytest.raises(ThermartError, match="fit both the jet and the hot palette"):
        load(path)
    assert np.abs(load(path, palette="jet").frames - levels).mean() < 3


def test_borders_are_missing_pixels_and_text_does_not_hide_the_palette(tmp_path):
    frames = create_palette("JET")[LEVELS]
    frames[:, -16:] = 0
    for frame in frames:
        cv2.putText(frame, "23.4", (2, 12), 0, 0.4, (255, 255, 255))
    levels = load(write_colour_video(tmp_path, frames)).frames
    assert np.isnan(levels[:, -14:]).all()
    assert np.abs(levels - LEVELS)[:, 16:46].mean() < 3
