"""Runs the `thermart` command in a subprocess."""

import subprocess
import sys

THERMART_COMMAND = [sys.executable, "-m", "thermart"]


def run_thermart(*arguments, timeout_s=240, **options):
    command = [*THERMART_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout_s, **options)


def run_expecting_error(*arguments, **options):
    """Run a command that must fail with one clear line, and return that line."""
    process = run_thermart(*arguments, **options)
    lines = process.stderr.strip().splitlines()
    assert process.returncode != 0, process.stdout
    assert len(lines) == 1, process.stderr
    return lines[0]
