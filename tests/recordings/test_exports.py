"""Exports round-trip, and open in their target programs."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from support.camera_files import create_warming_frames
from support.peers import require_dependency
from thermart import Sequence, ThermartError, load
from thermart.domain.inspection import Inspection, Setup
from thermart.recordings.lazy_frames import LazyFrames
from thermart.recordings.writers import export_sequence, matlab

SUFFIXES = [".npz", ".tif", ".mat", ".h5"]
FULL = Sequence(
    frames=create_warming_frames(9, (11, 9)),
    unit="kelvin",
    times_s=np.array([2, 3.01, 4, 5, 8, 9, 10, 11, 12]),
    lamps=np.arange(9) < 3,
    obscured=np.arange(9) == 5,
    frozen=np.arange(9) == 6,
    pitch_mm=0.66,
    photo=np.arange(60, dtype=np.uint8).reshape(4, 5, 3),
    simulated=True,
    inspection=Inspection(id="a", started_utc="b", setup=Setup(object='Pietà "=1"\n聖母')),
)
FULL.frames[1, 2, 3] = np.nan
MINIMAL = Sequence(
    frames=create_warming_frames(3), unit="levels", times_s=np.arange(3.0), timed=False
)
SINGLE = Sequence(frames=create_warming_frames(1), unit="millikelvin", times_s=np.zeros(1))


def assert_sequences_equal(actual, expected):
    for name in ("frames", "times_s", "lamps", "obscured", "frozen", "photo"):
        assert_array_equal(getattr(actual, name), getattr(expected, name), err_msg=name)
    for name in ("unit", "timed", "pitch_mm", "simulated", "inspection"):
        assert getattr(actual, name) == getattr(expected, name)


@pytest.mark.parametrize("sequence", [FULL, MINIMAL, SINGLE], ids=["full", "minimal", "single"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_export_round_trips(tmp_path, suffix, sequence):
    export_sequence(sequence, tmp_path / f"a{suffix}")
    assert_sequences_equal(load(tmp_path / f"a{suffix}"), sequence)


def test_a_large_matlab_export_uses_version_73(tmp_path, monkeypatch):
    monkeypatch.setattr(matlab, "MAX_VERSION_5_BYTES", 100)
    export_sequence(FULL, tmp_path / "a.mat")
    assert scipy.io.matlab.matfile_version(tmp_path / "a.mat") == (2, 0)
    assert_sequences_equal(load(tmp_path / "a.mat"), FULL)


def test_other_libraries_read_the_exports(tmp_path):
    for suffix in SUFFIXES:
        export_sequence(FULL, tmp_path / f"a{suffix}")
    with np.load(tmp_path / "a.npz") as archive:
        assert_array_equal(archive["frames"], FULL.frames)
        assert archive["unit"] == "kelvin"
    variables = scipy.io.loadmat(tmp_path / "a.mat")
    assert_array_equal(variables["frames"], np.moveaxis(FULL.frames, 0, -1))
    assert_array_equal(variables["times"][0], FULL.times_s)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert_array_equal(tiff.asarray(), FULL.frames)
        assert (tiff.imagej_metadata["frames"], tiff.imagej_metadata["finterval"]) == (9, 1)


def test_pythermondt_opens_and_transforms_an_export(tmp_path):
    python = Path(sys.prefix, "peers/pythermondt/bin/python")
    require_dependency(python.exists(), "pyThermoNDT (.ci/peers/pythermondt.sh)")
    assert "even times" in export_sequence(FULL, tmp_path / "a.h5")[0]
    peer = """import json
from pythermondt import LocalReader, transforms
container = transforms.ApplyLUT()(LocalReader("a.h5")[0])
container.save_to_hdf5("theirs.h5")
print(json.dumps(container.get_dataset("/Data/Tdata").tolist()))
transforms.PulsePhaseThermography()(container)"""
    actual = json.loads(subprocess.check_output([python, "-c", peer], cwd=tmp_path))
    nearest = FULL.frames[[0, 1, 2, 3, 3, 4, 4, 5, 6, 7, 8]]
    assert_allclose(np.moveaxis(actual, -1, 0), nearest, atol=1e-4)
    peer_sequence = load(tmp_path / "theirs.h5")
    assert_allclose(peer_sequence.frames, nearest, atol=1e-4)
    assert (peer_sequence.unit, peer_sequence.times_s.tolist()) == ("kelvin", list(range(2, 13)))


def test_jitter_alone_keeps_every_frame_for_pythermondt(tmp_path):
    times_s = np.arange(9) + np.resize([0, 0.03], 9)
    assert export_sequence(replace(FULL, times_s=times_s), tmp_path / "a.h5") == []
    with h5py.File(tmp_path / "a.h5") as file:
        assert_array_equal(file["MetaData/DomainValues"], np.arange(9))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_export_leaves_the_old_file_and_no_other(tmp_path, suffix):
    def raise_error(start, stop):
        raise ThermartError("unplugged")

    (path := tmp_path / f"a{suffix}").write_text("old")
    with pytest.raises(ThermartError, match="--force"):
        export_sequence(FULL, path)
    with pytest.raises(ThermartError, match="unplugged"):
        export_sequence(
            replace(FULL, frames=LazyFrames((9, 11, 9), raise_error)), path, replace=True
        )
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
