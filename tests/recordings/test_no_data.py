"""No-data markers become missing pixels."""

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal

from support.camera_files import create_warming_frames
from thermart import ThermartError, load

FRAMES = create_warming_frames(4)


def mark_pixels(marker, dtype=np.float32):
    frames = FRAMES.astype(dtype)
    frames[:, 0] = frames[2, 5, 5] = marker
    return frames


@pytest.mark.parametrize(
    ("marker", "dtype"),
    [
        (1e32, "f4"),
        (3e28, "f4"),
        (-1e20, "f8"),
        (-3.4028235e38, "f4"),
        (9.96921e36, "f4"),
        (-1.79e308, "f8"),
    ],
)
def test_huge_values_are_missing_pixels(tmp_path, marker, dtype):
    frames = mark_pixels(marker, dtype)
    np.savez(tmp_path / "a.npz", frames=frames)
    tifffile.imwrite(tmp_path / "a.tif", frames, photometric="minisblack")
    (tmp_path / "text").mkdir()
    for index, frame in enumerate(frames):
        np.savetxt(tmp_path / f"text/{index}.csv", frame, delimiter=",")
    for name in ("a.npz", "a.tif", "text"):
        sequence = load(tmp_path / name, unit="kelvin", fps=1)
        assert_array_equal(sequence.frames, mark_pixels(np.nan))
        assert "No-data markers" in sequence.notes[0]


def test_a_declared_marker_is_a_missing_pixel(tmp_path):
    tags = [("GDAL_NODATA", "s", 0, "-9999", True)]
    tifffile.imwrite(
        tmp_path / "a.tif", mark_pixels(-9999), photometric="minisblack", extratags=tags
    )
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["frames"] = mark_pixels(-9999)
        file["frames"].attrs["_FillValue"] = -9999
    for name in ("a.tif", "a.h5"):
        assert_array_equal(load(tmp_path / name, axes="THW").frames, mark_pixels(np.nan))


def test_large_values_that_the_scale_reduces_are_measurements(tmp_path):
    np.savez(tmp_path / "a.npz", frames=FRAMES * 1e16)
    sequence = load(tmp_path / "a.npz", scale=1e-16, unit="kelvin")
    np.testing.assert_allclose(sequence.frames, FRAMES, rtol=1e-6)


def test_a_file_of_markers_only_is_rejected(tmp_path):
    np.savez(tmp_path / "a.npz", frames=FRAMES * 1e30)
    with pytest.raises(ThermartError, match="only no-data markers"):
        load(tmp_path / "a.npz")
