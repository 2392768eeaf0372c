"""`thermart doctor`: check a rig."""

from typing import Annotated

import typer

from thermart.cli.control import DEFAULT_CONFIG
from thermart.cli.options import ConfigFile
from thermart.errors import ThermartError

app = typer.Typer()


@app.command()
def doctor(
    config: ConfigFile = DEFAULT_CONFIG,
    blink: Annotated[
        bool, typer.Option("--blink", help="Flash each lamp once, without a camera.")
    ] = False,
    pulse: Annotated[
        bool,
        typer.Option(
            "--pulse", help="Warm the paint a little with each lamp, and judge the light."
        ),
    ] = False,
) -> None:
    """List cameras and lamp boards, check the rig, and write a starter config if there is none."""
    from thermart.station.doctor.runner import run_blink_test, run_checks, run_pulse_test

    lamp_tests = (run_blink_test, blink), (run_pulse_test, pulse)
    for run_test in [test for test, is_requested in lamp_tests if is_requested] or [run_checks]:
        failures = []
        for result in run_test(config):
            print(result, flush=True)
            if result.verdict == "FAIL":
                failures.append(result)
        if failures:
            raise ThermartError(f"{failures[0].subject}: {failures[0].text}")
