"""Run every speed benchmark, each in a process of its own. Exits with 1 if a target is missed.

Arguments, such as `--frames 270 --sizes 240x320`, narrow the grid of cases.
"""

import os
import subprocess
import sys
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
ROOT = BENCHMARK_DIRECTORY.parent
COMPARISONS = ("pct", "sparse_pct", "cae")
GRID_BENCHMARKS = ("api", "live", "commands", "inspection")
# These peers have environments of their own, as their pins conflict with the project's.
PEER_ENVIRONMENTS = {"ppt": "pythermondt", "readers": "flir"}


def run_benchmark(name: str, *arguments: str, python: Path = Path(sys.executable)) -> bool:
    print(f"\n## {name}\n", flush=True)
    environment = os.environ | {"PYTHONPATH": f"{ROOT / 'edge'}:{ROOT / 'hardware'}"}
    command = [python, BENCHMARK_DIRECTORY / f"{name}.py", *arguments]
    return subprocess.run(command, env=environment).returncode == 0


def main() -> None:
    passed = {name: run_benchmark(name) for name in COMPARISONS}
    for name, peer in PEER_ENVIRONMENTS.items():
        passed[name] = run_benchmark(
            name, python=ROOT / ".venv" / "peers" / peer / "bin" / "python"
        )
    passed |= {name: run_benchmark(name) for name in ("subscribers", "soak")}
    passed |= {name: run_benchmark(name, *sys.argv[1:]) for name in GRID_BENCHMARKS}
    missed = [name for name, has_passed in passed.items() if not has_passed]
    sys.exit(f"\nMissed a target, or failed: {', '.join(missed)}" if missed else None)


if __name__ == "__main__":
    main()
