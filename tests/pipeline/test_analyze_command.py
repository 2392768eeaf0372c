import hashlib
import json
import os
import pty
import subprocess
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from support.command import THERMART_COMMAND, run_expecting_error, run_thermart
from support.sequences import simulate_inspection
from thermart.cli.batch import BatchAnalyzer
from thermart.recordings.options import ReadOptions


def write_sequence(path):
    sequence = simulate_inspection()
    path.parent.mkdir(exist_ok=True)
    np.savez(path, frames=sequence.frames, unit="kelvin", times=sequence.times_s)
    return path


def test_a_file_becomes_a_result_directory_and_a_printed_summary(tmp_path):
    path, output_directory = write_sequence(tmp_path / "panel.npz"), tmp_path / "out"
    Image.fromarray(simulate_inspection().photo).save(tmp_path / "seen.png")
    process = run_thermart(
        *(
            "analyze",
            path,
            "--out",
            output_directory,
            "--method",
            "PCT",
            "--method",
            "tsr",
            "--components",
            4,
        ),
        *("--photo", tmp_path / "seen.png", "--width-mm", 128, "--region", "2,4,40,50"),
        *("--support", "canvas"),
    )
    assert (process.returncode, process.stderr) == (0, "")
    summary = json.loads((output_directory / "result.json").read_text())
    assert (summary["input"]["pitch_mm"], summary["support"]) == (2, "canvas")
    assert summary["settings"]["region"] == {"top": 2, "left": 4, "height": 40, "width": 50}
    assert summary["settings"]["source"]["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert summary["settings"]["source"]["uri"] == path.as_uri()
    assert (output_directory / "photo.jpg").exists()
    with np.load(output_directory / "maps.npz") as maps:
        assert maps["pct"].shape == maps["tsr"].shape == (4, 48, 64)
        assert "cpct" not in maps
    for expected_text in (
        summary["verdict"],
        "phases were found from the frames",
        str(output_directory / "report.html"),
    ):
        assert expected_text in process.stdout


def test_a_new_analysis_keeps_the_support_only_for_the_same_recording(tmp_path):
    path, output_directory = write_sequence(tmp_path / "panel.npz"), tmp_path / "out"

    def analyze_with(support):
        batch = BatchAnalyzer(("pct",), (), ReadOptions(), None, None, None, 2, support=support)
        review, _ = batch.analyze_file(path, output_directory, lambda done, total: None)
        return review.summary.settings["support"]

    assert [analyze_with(one) for one in ("canvas", None, "panel")] == ["canvas", "canvas", "panel"]
    other = simulate_inspection(seed=1)
    np.savez(path, frames=other.frames[:, ::-1], unit="kelvin", times=other.times_s)
    assert analyze_with(None) is None


def test_each_file_gets_a_directory_and_an_invalid_one_does_not_stop_the_batch(tmp_path):
    corrupt_path = tmp_path / "cut\x1b[2J.npz"
    paths = [
        write_sequence(tmp_path / "a/run.npz"),
        corrupt_path,
        tmp_path / "absent",
        write_sequence(tmp_path / "b/RUN.npz"),
    ]
    corrupt_path.write_bytes(paths[0].read_bytes()[:100])
    process = run_thermart("analyze", *paths, "--out", tmp_path / "out", "--method", "pct")
    assert process.returncode == 1
    assert len(process.stderr.splitlines()) == 2
    assert "\x1b" not in process.stderr
    assert "Analysed 2 of 4 files." in process.stdout
    assert {report.parent.name for report in tmp_path.glob("out/*/report.html")} == {"run", "RUN-2"}


def test_corruption_detected_only_at_the_end_of_a_file_leaves_no_result(tmp_path):
    path = write_sequence(tmp_path / "panel.npz")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert "expected checksum" in run_expecting_error("analyze", path, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_terminal_shows_progress(tmp_path):
    master_fd, slave_fd = pty.openpty()
    command = [
        *THERMART_COMMAND,
        "analyze",
        write_sequence(tmp_path / "[red].npz"),
        "--out",
        tmp_path / "out",
    ]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    terminal_output = b""
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=slave_fd, env=environment
    ) as process:
        os.close(slave_fd)
        with suppress(OSError):
            while chunk := os.read(master_fd, 4096):
                terminal_output += chunk
    os.close(master_fd)
    assert process.returncode == 0
    assert b"[red].npz" in terminal_output
    assert b"making maps and report" in terminal_output


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (["--method", "pca"], "choose from pct"),
        (["--support", "wood"], "panel, canvas, wall"),
        (["--region", "1,2,3"], "four whole numbers"),
        (["--width-mm", "100", "--pitch-mm", "1"], "give one"),
        (["--model", "panel.npz"], "panel.npz"),
        (["--photo", "square.png"], "other proportions"),
        (["--out", "panel.npz"], "is a file"),
    ],
)
def test_an_invalid_option_gives_one_error_line_and_no_directory(tmp_path, options, expected_error):
    write_sequence(tmp_path / "panel.npz")
    Image.new("RGB", (50, 50)).save(tmp_path / "square.png")
    assert expected_error in run_expecting_error(
        "analyze", "panel.npz", "--out", "out", *options, cwd=tmp_path
    )
    assert not (tmp_path / "out").exists()


def test_the_input_directory_is_refused_as_the_output_directory(tmp_path):
    for index, frame in enumerate(simulate_inspection().frames[:5]):
        Image.fromarray((frame * 100).astype(np.uint16)).save(tmp_path / f"{index}.png")
    assert "holds the frames" in run_expecting_error("analyze", tmp_path, "--out", tmp_path)
