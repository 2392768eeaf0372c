"""TIFF, PNG, and directories of frames."""

import io
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from support import camera_files
from thermart import ThermartError, load

KELVIN = camera_files.create_warming_frames(11)
COUNTS = np.rint(KELVIN * 100).astype(np.uint16)


def _write_with_pillow(file):
    first, *rest = map(Image.fromarray, COUNTS)
    first.save(file, "TIFF", save_all=True, append_images=rest)


def _write_page_by_page(file):
    with tifffile.TiffWriter(file) as tiff:
        for frame in COUNTS:
            tiff.write(frame)


TIFFS = {
    "tifffile": lambda file: tifffile.imwrite(file, COUNTS),
    "compressed": lambda file: tifffile.imwrite(file, COUNTS, compression="lzw", bigtiff=True),
    "imagej": lambda file: tifffile.imwrite(file, COUNTS, imagej=True, byteorder=">"),
    "one header": lambda file: tifffile.imwrite(file, COUNTS, imagej=True, truncate=True),
    "pillow": _write_with_pillow,
    "page by page": _write_page_by_page,
}


@pytest.mark.parametrize("writer", TIFFS)
def test_tiff_stacks_complete_and_truncated(load_content, writer):
    TIFFS[writer](file := io.BytesIO())
    data = file.getvalue()
    complete = load_content("a.TIF", data, unit="centikelvin", fps=1)
    assert_allclose(complete.frames, KELVIN, atol=1e-4)
    assert complete.notes == ()
    for size in range(len(data) // 4, len(data) * 2 // 3, 97):
        truncated = load_content("a.tif", data[:size])
        assert_array_equal(truncated.frames, COUNTS[: len(truncated.frames)])
        assert len(truncated.frames) < 11 and "truncated" in truncated.notes[0]


def test_png_compressed_tiff_never_reaches_libpng(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", COUNTS, compression="png")
    program = """
import imagecodecs, numpy, pathlib, thermart
from thermart.recordings.ground_truth import read_arrays
imagecodecs.png_decode = None
frames = thermart.load("a.tif").frames
assert (read_arrays(pathlib.Path("a.tif"))["a"] == frames).all()
numpy.save("frames.npy", frames)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "frames.npy"), COUNTS)


def test_tiff_times_and_bands(tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, COUNTS, imagej=True, metadata={"axes": "TYX", "finterval": 0.25})
    assert load(path).times_s[1] == 0.25
    tifffile.imwrite(path, COUNTS, ome=True, metadata={"axes": "TYX", "TimeIncrement": 0.5})
    assert load(path).times_s[1] == 0.5
    tifffile.imwrite(path, KELVIN[:3], photometric="rgb", planarconfig="separate")
    assert_array_equal(load(path).frames, KELVIN[:3])


def test_tiff_saved_with_time_last_is_not_misread(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(camera_files.create_warming_frames(50), 0, -1))
    assert_array_equal(load(tmp_path / "a.tif").frames, camera_files.create_warming_frames(50))


def test_tiff_pages_of_mixed_sizes_and_colour_images_are_rejected(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", COUNTS[0])
    tifffile.imwrite(tmp_path / "a.tif", COUNTS[0, :6], append=True)
    with pytest.raises(ThermartError, match="differ in size"):
        load(tmp_path / "a.tif")
    for name in ("b.tif", "b.png"):
        Image.new("RGB", (16, 12), "red").save(tmp_path / name)
        with pytest.raises(ThermartError, match="got a colour image"):
            load(tmp_path / name)


SAVERS = {
    "png": lambda path, n: Image.fromarray(COUNTS[n]).save(path),
    "TIFF": lambda path, n: tifffile.imwrite(path, COUNTS[n]),
    "npy": lambda path, n: np.save(path, COUNTS[n]),
    "txt": lambda path, n: path.write_text(camera_files.format_table(COUNTS[n], "\t")),
}


@pytest.fixture
def directory(tmp_path):
    for index in range(11):
        SAVERS["png"](tmp_path / f"f{index}.png", index)
    return tmp_path


@pytest.mark.parametrize("kind", SAVERS)
def test_a_directory_is_read_in_natural_order_without_unrelated_files(tmp_path, kind):
    for index in range(11):
        SAVERS[kind](tmp_path / f"Frame {index + 1}.{kind}", index)
    for unrelated_name in (
        ".DS_Store",
        "Thumbs.db",
        f"._Frame 1.{kind}",
        "notes.txt",
        "log 2024.txt",
    ):
        (tmp_path / unrelated_name).write_text("warmed for 90 s")
    for index in range(11):
        (tmp_path / f"preview{index}.jpg").write_bytes(camera_files.encode_plain_jpeg())
    SAVERS["png"](tmp_path / "mask.png", 0)
    (tmp_path / "results").mkdir()
    sequence = load(tmp_path)
    assert_array_equal(sequence.frames, COUNTS)
    assert "Left out" in sequence.notes[0]


@pytest.mark.parametrize(
    "names",
    [
        ("t0.25", "t0.5", "t1"),
        ("v1.9", "v1.10", "v1.11"),
        ("a", "B", "c"),
        ("ir", "ir (2)", "ir (3)"),
    ],
)
def test_other_naming_schemes_sort_naturally(tmp_path, names):
    for index, name in enumerate(names):
        SAVERS["png"](tmp_path / f"{name}.png", index)
    assert_array_equal(load(tmp_path).frames, COUNTS[:3])


def test_a_directory_uses_the_time_stamps_of_its_files(tmp_path):
    for index, day in enumerate(45000 + np.array([0, 2, 7]) / 86400):
        (tmp_path / f"{index}.irb").write_bytes(camera_files.encode_irb(KELVIN[index], day=day))
    assert_allclose(load(tmp_path).times_s, [0, 2, 7])


def test_missing_and_corrupt_files_are_named(directory):
    (directory / "f3.png").unlink()
    (directory / "f10.png").write_bytes(b"")
    sequence = load(directory)
    assert len(sequence.frames) == 9
    assert "skips after f2.png" in sequence.notes[0] and "f10.png" in sequence.notes[1]
    (directory / "f5.png").write_bytes(b"")
    with pytest.raises(ThermartError, match=r"f5\.png: the file is empty"):
        load(directory)


def test_a_directory_of_mixed_sizes_is_rejected(directory):
    Image.fromarray(COUNTS[0, :6]).save(directory / "f4.png")
    with pytest.raises(ThermartError, match=r"f4\.png is 6 × 16"):
        load(directory)


def test_two_series_in_a_directory_require_the_variable_option(directory):
    for index in range(5):
        SAVERS["png"](directory / f"phase_{index}.png", index)
    with pytest.raises(ThermartError, match=r"--variable: 'f\*\.png', 'phase_\*\.png'"):
        load(directory)
    assert_array_equal(load(directory, variable="phase_*.png").frames, COUNTS[:5])
