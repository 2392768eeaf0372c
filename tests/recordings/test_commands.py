"""`thermart info` and `thermart convert`, as a user runs them."""

import csv
import json
import os
import resource
import struct

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

from support import camera_files
from support.command import run_expecting_error, run_thermart
from thermart import Result, Sequence, analyze, load
from thermart.domain.inspection import Inspection, Setup
from thermart.recordings.writers import export_sequence

KELVIN = camera_files.create_warming_frames(4)


def test_info_describes_each_file_and_continues_after_an_error(tmp_path):
    (tmp_path / "empty.seq").touch()
    (tmp_path / "a.seq").write_bytes(b"".join(camera_files.encode_seq_frames(KELVIN))[:-50])
    process = run_thermart(
        "info", "empty.seq", "a.seq", "--json", "--emissivity", 0.9, cwd=tmp_path
    )
    assert (process.returncode, process.stderr) == (1, "thermart: empty.seq: the file is empty\n")
    info = json.loads(process.stdout)
    assert (info["frames"], info["frame_rate_hz"], info["emissivity"]) == (3, 2, "0.9")
    assert "truncated" in info["notes"][0]


def test_info_escapes_control_characters(tmp_path):
    inspection = Inspection(id="a", started_utc="b", setup=Setup(object="Pietà\x1b[2J"))
    sequence = Sequence(frames=KELVIN, unit="kelvin", times_s=np.arange(4.0), inspection=inspection)
    export_sequence(sequence, tmp_path / "a.npz")
    output = run_thermart("info", tmp_path / "a.npz").stdout
    assert "4 of 12 × 16 pixels" in output and r"Pietà\x1b[2J" in output


def test_an_oversized_header_is_rejected_under_a_memory_limit(tmp_path):
    header = struct.pack(">8sI4sIIBB", b"\x89PNG\r\n\x1a\n", 13, b"IHDR", 60_000, 60_000, 16, 0)
    (tmp_path / "a.png").write_bytes(header + bytes(100))

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    # OpenBLAS reserves memory for each core as it loads.
    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    assert "beyond the limits" in run_expecting_error(
        "info", tmp_path / "a.png", preexec_fn=limit_memory, env=env
    )


def test_convert_applies_the_options_and_replaces_only_with_force(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.rint(camera_files.create_warming_frames() * 25).astype("u2")
    )
    process = run_thermart("convert", "a.tif", "b.MAT", "--scale", 0.04, "--fps", 2, cwd=tmp_path)
    assert "taken as kelvin" in process.stdout
    sequence = load(tmp_path / "b.MAT")
    assert_allclose(sequence.frames, camera_files.create_warming_frames(), atol=0.021)
    assert (sequence.unit, sequence.times_s[1]) == ("kelvin", 0.5)
    assert "--force" in run_expecting_error("convert", "a.tif", "--out", "b.MAT", cwd=tmp_path)
    assert "own source" in run_expecting_error("convert", "a.tif", "a.tif", "--force", cwd=tmp_path)
    assert "--fps" in run_expecting_error("convert", "a.tif", "c.npz", "--fps", "nan", cwd=tmp_path)


def test_convert_exports_a_results_maps_and_findings(tmp_path):
    frames = camera_files.create_warming_frames(20, (48, 64))
    frames = np.concatenate([frames, frames[:9:-1]])
    sequence = Sequence(frames=frames, unit="kelvin", times_s=np.arange(30.0), pitch_mm=0.5)
    result = analyze(sequence, ["pct"])
    result.save(tmp_path / "result")
    assert run_thermart("convert", "result", "maps", cwd=tmp_path).returncode == 0
    for name, values in result.maps.items():
        with tifffile.TiffFile(tmp_path / f"maps/{name}.tif") as tiff:
            assert_array_equal(tiff.asarray(), values.astype(np.float32), strict=True)
            assert tiff.pages.first.resolution == (2, 2)
    with (tmp_path / "maps/findings.csv").open(encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert "area_mm2" in header and len(rows) == len(result.findings)
    assert "does not export .pdf" in run_expecting_error("convert", "result", "x.pdf", cwd=tmp_path)
    assert not (tmp_path / "x.pdf").exists()


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_a_latin_1_name_passes_through_the_commands_in_any_locale(tmp_path, locale):
    name = os.fsdecode(b"pi\xe8ce")
    frames = camera_files.create_warming_frames(20, (48, 64))
    np.savez(tmp_path / f"{name}.npz", frames=frames, unit="kelvin", times=np.arange(20))
    env = {**os.environ, "LC_ALL": locale, "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    for arguments in (
        ("info", f"{name}.npz"),
        ("analyze", f"{name}.npz", "--out", name),
        ("convert", name, f"{name}.csv"),
    ):
        process = run_thermart(*arguments, cwd=tmp_path, env=env)
        assert (process.returncode, process.stderr) == (0, "")
    assert Result.load(tmp_path / name).summary.input.name == "pi\ufffdce.npz"
    assert "pi\ufffdce" in (tmp_path / name / "report.html").read_text("utf-8")


# These fail in mapping a library, in an import, and in reading the frame. Between the first two,
# OpenBLAS exits the process from C with a message of its own, which Python cannot catch.
@pytest.mark.parametrize("limit_mib", [65, 125, 400])
def test_running_out_of_memory_gives_a_one_line_error(tmp_path, limit_mib):
    # One frame of the largest size, as a sparse file.
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float64, (4096, 8192))

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (limit_mib * 2**20, limit_mib * 2**20))

    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    line = run_expecting_error("info", tmp_path / "a.npy", preexec_fn=limit_memory, env=env)
    assert f"memory limit of {limit_mib} MiB" in line
