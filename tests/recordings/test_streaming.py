"""Files that exceed the memory budget: identical frames, bounded memory, and linear time."""

import tracemalloc

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_array_equal

from support import camera_files
from thermart import load
from thermart.recordings import lazy_frames
from thermart.recordings.readers import byte_source
from thermart.recordings.readers.arrays import stored_array
from thermart.recordings.writers import export_sequence

FRAMES = camera_files.create_warming_frames(300, (48, 64))
TIME_LAST = np.ascontiguousarray(np.moveaxis(FRAMES, 0, -1))


@pytest.fixture(autouse=True)
def _reduce_memory_budgets(monkeypatch):
    """Scale every budget down, so that 3.7 MB is a large file."""
    monkeypatch.setattr(lazy_frames, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(lazy_frames, "BLOCK_BYTES", 2**16)
    monkeypatch.setattr(stored_array, "TILE_BYTES", 2**17)
    monkeypatch.setattr(stored_array, "IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(byte_source, "_CHUNK_BYTES", 2**15)
    monkeypatch.setattr(byte_source, "_MAX_REWIND_BYTES", 2**18)


def _create_hdf5_writer(data, chunks):
    def save(path):
        with h5py.File(path, "w") as file:
            file.create_dataset("ir", data=data, chunks=chunks)

    return save


SAVERS = {
    "plain.npz": lambda path: np.savez(path, frames=FRAMES),
    "compressed.npz": lambda path: np.savez_compressed(path, frames=FRAMES),
    "compressed-last.npz": lambda path: np.savez_compressed(path, ir=TIME_LAST),
    "last.npy": lambda path: np.save(path, TIME_LAST),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(FRAMES)),
    "last.mat": lambda path: scipy.io.savemat(path, {"ir": TIME_LAST}, do_compression=True),
    "first.mat": lambda path: scipy.io.savemat(path, {"ir": FRAMES}),
    "cells.mat": lambda path: scipy.io.savemat(
        path, {"ir": camera_files.create_cell_array(FRAMES)}, do_compression=True
    ),
    "last.h5": _create_hdf5_writer(TIME_LAST, (13, 13, 125)),
    "first.h5": _create_hdf5_writer(FRAMES, (2, 48, 64)),
    "stack.tif": lambda path: tifffile.imwrite(path, FRAMES),
}


@pytest.mark.parametrize("name", SAVERS)
def test_any_layout_streams_in_any_order(tmp_path, monkeypatch, name):
    SAVERS[name](tmp_path / name)
    load(tmp_path / name)
    read_at, read_sizes = byte_source.FileBytes.read_at, []

    def read_and_count(file, offset, size):
        read_sizes.append(len(data := read_at(file, offset, size)))
        return data

    monkeypatch.setattr(byte_source.FileBytes, "read_at", read_and_count)
    tracemalloc.start()
    try:
        frames = load(tmp_path / name).frames
        assert all(np.array_equal(*pair) for pair in zip(frames, FRAMES, strict=True))
        assert all(np.array_equal(frames[index], FRAMES[index]) for index in range(299, 0, -10))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < FRAMES.nbytes / 3
    assert sum(read_sizes) < 4 * FRAMES.nbytes


@pytest.mark.parametrize(
    "index",
    [
        7,
        -1,
        np.s_[3:40],
        np.s_[::-7],
        np.s_[5:5],
        np.s_[:, 3, 4],
        np.s_[2, 3, 4],
        np.s_[10:30, 2:9, ::2],
        np.s_[..., 5],
        [4, 5, 2, -1],
        np.arange(300) % 3 == 0,
    ],
    ids=lambda index: str(index)[:30],
)
def test_lazy_frames_index_like_an_array(tmp_path, index):
    np.save(tmp_path / "a.npy", FRAMES)
    frames = load(tmp_path / "a.npy").frames
    assert_array_equal(frames[index], FRAMES[index], strict=True)
    with pytest.raises(IndexError):
        frames[300]


@pytest.mark.parametrize("suffix", [".npz", ".tif", ".mat", ".h5"])
def test_lazy_frames_export(tmp_path, suffix):
    np.save(tmp_path / "a.npy", FRAMES)
    export_sequence(load(tmp_path / "a.npy"), tmp_path / f"b{suffix}")
    assert_array_equal(np.asarray(load(tmp_path / f"b{suffix}").frames), FRAMES)
