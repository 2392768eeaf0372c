"""NumPy, MATLAB and HDF5 files: finding the frames, their axes and their metadata."""

import io
import subprocess
import sys

import h5py
import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

from support import camera_files
from thermart import ThermartError, load

KELVIN = camera_files.create_warming_frames(11)
TIME_LAST = np.moveaxis(KELVIN, 0, -1)


@pytest.mark.parametrize(
    ("unit", "stored"),
    [("celsius", KELVIN - 273.15), (b"centikelvin", np.rint(KELVIN * 100).astype(">u2"))],
)
def test_npz_layout(tmp_path, unit, stored):
    times, lamps, photo = np.arange(11) * 0.5 + 3, np.arange(11) < 4, np.ones((5, 7, 3), np.uint8)
    np.savez_compressed(
        tmp_path / "a.npz",
        frames=stored,
        unit=unit,
        times=times,
        lamps=lamps,
        pitch_mm=0.7,
        photo=photo,
    )
    sequence = load(tmp_path / "a.npz")
    assert type(sequence.frames) is np.ndarray and sequence.frames.dtype == np.float32
    assert_allclose(sequence.frames, KELVIN, atol=1e-4)
    assert (sequence.unit, sequence.pitch_mm, sequence.notes) == ("kelvin", 0.7, ())
    assert_array_equal(sequence.times_s, times)
    assert_array_equal(sequence.lamps, lamps)
    assert_array_equal(sequence.photo, photo)


def test_missing_metadata_is_noted_or_taken_from_options(tmp_path):
    np.save(tmp_path / "a.npy", KELVIN)
    without_options = load(tmp_path / "a.npy")
    assert (without_options.unit, without_options.timed) == ("counts", False)
    assert all(flag in " ".join(without_options.notes) for flag in ("--unit", "--fps", "--axes"))
    with_options = load(tmp_path / "a.npy", unit="K", fps=4, axes="t,y,x")
    assert (with_options.unit, with_options.times_s[1], with_options.timed, with_options.notes) == (
        "kelvin",
        0.25,
        True,
        (),
    )


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"times": np.arange(5)}, "expected 11 values in times, one per frame, got 5"),
        ({"times": -np.arange(11)}, "got -1 s at frame 1.*--fps"),
        ({"times": np.full(11, np.nan)}, "got nan s at frame 0.*--fps"),
        ({"lamps": [1, 0]}, "expected 11 values in lamps, one per frame, got 2"),
        ({"pitch_mm": -1}, "pitch_mm"),
        ({"pitch_mm": 1e-300}, "from 0.001 to 1000 mm"),
        ({"thermart_format": 2}, "format version 2, from a newer"),
        ({"thermart_format": np.inf}, "newer"),
    ],
)
def test_invalid_metadata_is_rejected(tmp_path, metadata, cause):
    np.savez(tmp_path / "a.npz", frames=KELVIN, **metadata)
    with pytest.raises(ThermartError, match=cause):
        load(tmp_path / "a.npz")


def test_nothing_is_unpickled(tmp_path):
    class UnpickleProbe:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.save(tmp_path / "a.npy", np.array([UnpickleProbe()]))
    np.savez(tmp_path / "b.npz", frames=np.array([UnpickleProbe()]))
    np.savez(tmp_path / "c.npz", frames=KELVIN, remarks=np.array([UnpickleProbe()]))
    for name in ("a.npy", "b.npz"):
        with pytest.raises(ThermartError, match="never unpickled"):
            load(tmp_path / name)
    assert_array_equal(load(tmp_path / "c.npz").frames, KELVIN)
    assert not (tmp_path / "unpickled").exists()


def test_a_flipped_bit_in_an_archive_fails_the_checksum(load_content):
    np.savez(file := io.BytesIO(), frames=KELVIN)
    file.getbuffer()[5000] ^= 1
    with pytest.raises(ThermartError, match="checksum"):
        load_content("a.npz", file.getvalue())


@pytest.mark.parametrize("shape", [(10**6, 10**5, 10**5), (2**62, 2**62, 4), (900, 4000, 4000)])
def test_an_oversized_header_is_rejected(load_content, shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    with pytest.raises(ThermartError, match=r"limits|truncated"):
        load_content("a.npy", file.getvalue() + bytes(100))


def _create_mat_writer(version):
    def save(path, variables):
        def convert_cells(value):
            if isinstance(value, dict):
                return {key: convert_cells(member) for key, member in value.items()}
            return camera_files.create_cell_array(value) if isinstance(value, list) else value

        scipy.io.savemat(path, convert_cells(variables), do_compression=version == 7)

    return camera_files.write_mat73 if version == 7.3 else save


@pytest.mark.parametrize("version", [6, 7, 7.3])
@pytest.mark.parametrize(
    "variables",
    [
        {"data": TIME_LAST, "mask": KELVIN[0]},
        {"data": KELVIN},
        {"data": TIME_LAST[:, :, None]},
        {"movie": list(KELVIN)},
        {"run": {"camera": {"ir": TIME_LAST}, "gain": 2.0}},
        {"run": {"movie": list(KELVIN), "mask": KELVIN[0]}},
        {f"Frame{index + 1}": frame for index, frame in enumerate(KELVIN)},
    ],
)
def test_matlab_storage_layouts(tmp_path, version, variables):
    _create_mat_writer(version)(tmp_path / "a.mat", {**variables, "t": np.arange(11) / 2})
    sequence = load(tmp_path / "a.mat")
    assert_array_equal(sequence.frames, KELVIN)
    assert sequence.times_s[1] == 0.5


@pytest.mark.parametrize("version", [7, 7.3])
def test_ambiguous_variables_and_mixed_cell_sizes_are_rejected(tmp_path, version):
    path = tmp_path / "a.mat"
    _create_mat_writer(version)(path, {"s": {"hot": list(KELVIN), "cold": TIME_LAST - 1}})
    with pytest.raises(ThermartError, match="--variable"):
        load(path)
    assert_array_equal(load(path, variable="s.hot").frames, KELVIN)
    assert_array_equal(load(path, variable="cold").frames, KELVIN - 1)
    with pytest.raises(ThermartError, match=r"must be one of .*s\.hot.*, got 'warm'"):
        load(path, variable="warm")
    _create_mat_writer(version)(path, {"c": [KELVIN[0], KELVIN[1, :8]]})
    with pytest.raises(ThermartError, match="differ in size"):
        load(path)


@pytest.mark.parametrize("name", ["a.mat", "no suffix"])
def test_early_matlab_hdf5_is_recognised_by_its_version_word(tmp_path, load_content, name):
    camera_files.write_mat73(tmp_path / "b.mat", {"data": TIME_LAST})
    data = (tmp_path / "b.mat").read_bytes().replace(b"MATLAB 7.3", b"MATLAB 7.0")
    assert_array_equal(load_content(name, data).frames, KELVIN)


def test_the_pitch_option_is_validated_and_replaces_an_invalid_pitch(tmp_path):
    np.savez(tmp_path / "a.npz", frames=KELVIN, pitch_mm=1e-300)
    assert load(tmp_path / "a.npz", pitch_mm=0.001).pitch_mm == 0.001
    for pitch_mm in (1e-300, 1001, np.nan):
        with pytest.raises(ThermartError, match="--pitch-mm must be from"):
            load(tmp_path / "a.npz", pitch_mm=pitch_mm)


def test_matlab_struct_array_and_version_4(tmp_path):
    records = np.zeros(11, [("image", object), ("label", object)])
    records["image"], records["label"] = camera_files.create_cell_array(KELVIN), "x"
    scipy.io.savemat(tmp_path / "a.mat", {"s": records, "unit": "K"})
    assert_array_equal(load(tmp_path / "a.mat").frames, KELVIN)
    assert load(tmp_path / "a.mat").unit == "kelvin"
    scipy.io.savemat(tmp_path / "b.mat", {"frame": KELVIN[0], "label": "x"}, format="4")
    assert_array_equal(load(tmp_path / "b.mat").frames, KELVIN[:1])


@pytest.mark.parametrize("frame_count", [2, 13, 40, 200])
@pytest.mark.parametrize("shape", [(24, 32), (32, 24), (25, 37), (16, 90), (30, 30)])
def test_axes_are_inferred_correctly_or_required(tmp_path, shape, frame_count):
    frames = camera_files.create_warming_frames(frame_count, shape)
    for order, stored in (("THW", frames), ("HWT", np.moveaxis(frames, 0, -1))):
        np.save(tmp_path / "a.npy", stored)
        try:
            assert_array_equal(load(tmp_path / "a.npy").frames, frames)
        except ThermartError as error:
            assert "--axes" in str(error) and shape != (24, 32)
        assert_array_equal(load(tmp_path / "a.npy", axes=order).frames, frames)


def test_a_crop_with_a_sensor_aspect_ratio_is_not_misread(tmp_path, shared):
    frames = load(shared / "reference/sound.npz").frames[:60, :80, :110]
    np.save(tmp_path / "a.npy", frames)
    with pytest.raises(ThermartError, match="--axes"):
        load(tmp_path / "a.npy")
    np.savez(tmp_path / "a.npz", frames=frames)
    assert_array_equal(load(tmp_path / "a.npz").frames, frames)


def test_equal_axis_lengths_require_the_axes_option(tmp_path):
    np.save(tmp_path / "a.npy", camera_files.create_warming_frames(16, (16, 16)))
    with pytest.raises(ThermartError, match="--axes"):
        load(tmp_path / "a.npy")


def test_hdf5_attributes_and_a_dataset_for_each_frame(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("run/ir", data=KELVIN - 273.15).attrs["units"] = "degC"
        file.create_dataset("run/time", data=np.arange(11) * 20).attrs["unit"] = "ms"
    sequence = load(tmp_path / "a.h5")
    assert_allclose(sequence.frames, KELVIN, atol=1e-4)
    assert sequence.times_s[1] == 0.02
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.update({f"frames/{index}": frame for index, frame in enumerate(KELVIN)})
        file.attrs["fps"] = 10
    assert_array_equal(load(tmp_path / "b.h5").frames, KELVIN)
    assert load(tmp_path / "b.h5").times_s[1] == 0.1


def test_hdf5_external_data_and_unwritten_chunks_are_not_read(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["frames"] = KELVIN
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["link"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "frames")
        file.create_dataset("raw", (2, 12, 16), "u1", external=str(tmp_path / "other.h5"))
    with pytest.raises(ThermartError, match="no 2-D or 3-D array"):
        load(tmp_path / "a.h5")
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.create_dataset("frames", (50_000, 480, 640), "f4", chunks=(1, 480, 640))
    with pytest.raises(ThermartError, match="expected at least 1 complete frame, got 0"):
        load(tmp_path / "b.h5")


@pytest.mark.timeout(60, method="thread")
def test_a_corrupt_global_heap_does_not_hang_the_hdf5_library(load_content):
    with h5py.File(file := io.BytesIO(), "w") as opened:
        opened.create_dataset("frames", data=KELVIN).attrs["unit"] = "kelvin"
    data = bytearray(file.getvalue())
    free_space = data.index(b"GCOL") + 40
    data[free_space : free_space + 16] = bytes(16)
    with pytest.raises(ThermartError, match=r"corrupt.*global heap"):
        load_content("a.h5", bytes(data))


def test_hdf5_whose_writer_was_killed_gives_what_was_flushed(tmp_path):
    writer = """import h5py, os, sys
file = h5py.File(sys.argv[1], "w", libver="latest")
file.create_dataset("frames", (20, 12, 16), "f4", chunks=(1, 12, 16))[:7] = 300
file.flush()
os.kill(os.getpid(), 9)"""
    subprocess.run([sys.executable, "-c", writer, tmp_path / "a.h5"], check=False)
    with pytest.raises(OSError, match="h5clear"):
        h5py.File(tmp_path / "a.h5")
    sequence = load(tmp_path / "a.h5")
    assert_array_equal(sequence.frames, np.full((7, 12, 16), 300))
    assert all(part in " ".join(sequence.notes) for part in ("7 of 20", "never closed"))


def _create_hdf5_writer(**options):
    def save(file):
        with h5py.File(file, "w") as opened:
            opened.create_dataset("frames", data=KELVIN, **options)

    return save


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", lambda file: np.save(file, KELVIN)),
        ("a.npz", lambda file: np.savez(file, unit="kelvin", frames=KELVIN)),
        ("a.npz", lambda file: np.savez_compressed(file, frames=KELVIN)),
        ("a.mat", lambda file: scipy.io.savemat(file, {"a": TIME_LAST})),
        ("a.mat", lambda file: scipy.io.savemat(file, {"a": TIME_LAST}, do_compression=True)),
        (
            "a.mat",
            lambda file: scipy.io.savemat(file, {"a": camera_files.create_cell_array(KELVIN)}),
        ),
        ("a.h5", _create_hdf5_writer()),
        ("a.h5", _create_hdf5_writer(chunks=(1, 12, 16), compression="gzip")),
    ],
)
def test_a_truncated_file_gives_its_complete_frames(load_content, name, save):
    save(file := io.BytesIO())
    sequence = load_content(name, file.getvalue()[:-1500])
    assert 3 < len(sequence.frames) < 11
    assert_array_equal(sequence.frames, KELVIN[: len(sequence.frames)])
    assert any("truncated" in note for note in sequence.notes)
    assert (
        sum(note.startswith("The file is truncated") and "frame" in note for note in sequence.notes)
        == 1
    )
