import json
import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "benchmarks/subscribers.py"


def test_fifty_subscribers_and_bad_requests_cause_no_frame_loss_or_memory_growth():
    options = "--json --frames 90 --height 168 --speed 10 --methods pct --kinds frame result"
    process = subprocess.run([sys.executable, BENCHMARK, *options.split()], capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    metrics = json.loads(process.stdout)
    assert metrics["frames recorded"] >= 90
    assert metrics["longest gap in the recording, s"] < 1.5
    assert metrics["readers with every frame"] == 25
    assert metrics["bad requests"] >= 100
    assert metrics["growth in the second half, MB"] < 25
