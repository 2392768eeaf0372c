"""`thermart inspect`: start an inspection at the station on this machine."""

import time
from typing import Annotated

import typer

from thermart.cli.control import DEFAULT_CONFIG, create_control_client
from thermart.cli.formatting import RESET_HINT, format_inherited_setup
from thermart.cli.options import ConfigFile, parse_region
from thermart.cli.progress import ProgressPrinter
from thermart.domain.inspection import Setup
from thermart.domain.support import SUPPORTS, validate_support
from thermart.errors import ThermartError
from thermart.station.control.client import CommandRefusedError

app = typer.Typer()

_POLL_INTERVAL_S = 0.2


@app.command("inspect")
def start_inspection(
    config_path: ConfigFile = DEFAULT_CONFIG,
    plan: Annotated[str | None, typer.Option(help="gentle, fragile or paper.")] = None,
    object_name: Annotated[str, typer.Option("--object", help="What is inspected.")] = "",
    inventory: Annotated[str, typer.Option(help="Its inventory number.")] = "",
    operator: Annotated[str, typer.Option(help="Who inspects it.")] = "",
    region: Annotated[
        str | None, typer.Option(help="Analyse only TOP,LEFT,HEIGHT,WIDTH, in pixels.")
    ] = None,
    width_mm: Annotated[
        float | None, typer.Option(help="The true width of the camera's whole view.")
    ] = None,
    support: Annotated[
        str | None,
        typer.Option(help=f"What the paint lies on: {', '.join(SUPPORTS)}. Inferred if not given."),
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Follow it until its result.")] = False,
) -> None:
    """Start an inspection. This lights the lamps."""
    from thermart.domain.units import validate_pitch_mm

    validate_support(support)
    control, parsed_region = create_control_client(config_path), parse_region(region)
    initial_state, pitch_mm = control.get_status(), None
    if width_mm is not None:
        pitch_mm = width_mm / initial_state.shape[1]
        validate_pitch_mm(pitch_mm, name="--width-mm / width in pixels")
    texts = {"--object": object_name, "--inventory": inventory, "--operator": operator}
    for option, text in texts.items():
        if text != text.encode(errors="replace").decode():
            raise ThermartError(
                f"{option} {text!r} is not valid UTF-8; check this terminal's encoding"
            )
    setup = Setup(
        object=object_name,
        inventory=inventory,
        operator=operator,
        plan=plan,
        region=parsed_region,
        pitch_mm=pitch_mm,
        support=support,
    )
    try:
        state = control.start_inspection(setup)
    except CommandRefusedError as error:
        if control.get_status().faults:
            raise ThermartError(f"{error}; {RESET_HINT}") from None
        raise
    assert state.run is not None
    print(
        f"Started {state.run.id} with the plan {state.run.plan}; `thermart stop` ends the heating."
    )
    if inherited := format_inherited_setup(setup, state.run.setup, initial_state):
        print(f"From the page's set-up: {inherited}.")
    print(f"Recording into {state.run.folder}", flush=True)
    if not wait:
        return
    printer = ProgressPrinter()
    try:
        while printer.print_update(state):
            time.sleep(_POLL_INTERVAL_S)
            state = control.get_status()
    except KeyboardInterrupt:
        control.stop_heating()
        raise ThermartError("the heating is stopped; the station records the cooling") from None
    printer.print_result(state)
