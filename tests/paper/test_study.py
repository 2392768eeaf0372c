import json

import pytest

from support.paintings import run_in_process
from thermart.analysis.metrics import compute_best_snr
from thermart_export.study.experiments import compute_pct_variants


def test_study_writes_tables_and_figures_and_resumes_its_rounds(
    small_recording, recording_path, tmp_path
):
    command = (
        "study",
        recording_path,
        "--truth",
        recording_path.with_suffix(".truth.npz"),
        "--out",
        tmp_path,
    )
    command += "--cae-epochs", 1, "--sngan-epochs", 2
    run_in_process(*command, "--rounds", 1, "--full-rounds", 0)
    first = json.loads((tmp_path / "study.json").read_text())["scores"]
    output = run_in_process(*command, "--rounds", 2)
    assert "cae-1 1/1" in output and "cae-0" not in output

    scores = json.loads((tmp_path / "study.json").read_text())["scores"]
    counts = {"PCT": 1, "SPCT": 1, "GPCT": 1, "GPCT, half size": 2, "CPCT": 2, "Blur, then PCT": 1}
    assert {method: len(scores[method]) for method in counts} == counts
    assert first["CPCT"][0] == scores["CPCT"][0] != scores["CPCT"][1]
    expected_snr = compute_best_snr(
        compute_pct_variants(small_recording.frames), small_recording.panel.labels
    )
    assert scores["PCT"][0]["snr"] == pytest.approx(expected_snr, rel=1e-3)
    gain = 100 * (scores["SPCT"][0]["snr"][0] / scores["PCT"][0]["snr"][0] - 1)
    assert f"| SPCT | {gain:.1f} |" in (tmp_path / "tables.md").read_text().split("Table 3")[1]
    assert all((tmp_path / f"figure{n}.png").read_bytes()[1:4] == b"PNG" for n in (7, 8))
