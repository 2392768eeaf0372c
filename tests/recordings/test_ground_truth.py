"""Reading masks and maps. Scoring against valid masks is tested in tests/paper."""

import io
import zipfile

import numpy as np
import pytest
import tifffile

from thermart import ThermartError
from thermart.recordings.ground_truth import read_arrays, read_ground_truth

SHAPE = (60, 80)


def test_a_flipped_bit_is_harmless_or_rejected_with_the_file_name(tmp_path):
    np.savez(original := io.BytesIO(), labels=np.zeros(SHAPE, np.uint8))
    for offset in (*range(200), *range(-80, 0)):
        corrupt = bytearray(original.getvalue())
        corrupt[offset] ^= 0x40
        (tmp_path / "mask.npz").write_bytes(corrupt)
        try:
            assert not read_ground_truth(tmp_path / "mask.npz", SHAPE).any()
        except ThermartError as error:
            assert "mask.npz" in str(error)


def test_an_archive_without_arrays_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "mask.npz", "w") as archive:
        archive.writestr("labels.txt", "0")
    with pytest.raises(ThermartError, match=r"expected one .* array `labels`"):
        read_ground_truth(tmp_path / "mask.npz", SHAPE)


@pytest.mark.parametrize(
    ("dtype", "page_count", "options"),
    [
        ("f4", 5, {"imagej": True}),
        ("f4", 5, {"imagej": True, "truncate": True}),
        ("f8", 3, {"photometric": "rgb", "planarconfig": "separate"}),
        ("u1", 2, {"photometric": "minisblack", "compression": "png"}),
    ],
)
def test_every_page_of_a_tiff_is_a_map(tmp_path, dtype, page_count, options):
    maps = np.random.default_rng(0).uniform(0, 255, (page_count, *SHAPE)).astype(dtype)
    tifffile.imwrite(tmp_path / "pct.tif", maps, **options)
    np.testing.assert_array_equal(read_arrays(tmp_path / "pct.tif")["pct"], maps)
    data = (tmp_path / "pct.tif").read_bytes()
    (tmp_path / "pct.tif").write_bytes(data[: len(data) * 3 // 4])
    with pytest.raises(ThermartError, match=r"pct\.tif"):
        read_arrays(tmp_path / "pct.tif")
