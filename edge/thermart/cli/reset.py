"""`thermart reset`: clear the latched faults of a running or stopped station."""

import typer

from thermart.cli.control import DEFAULT_CONFIG, create_control_client
from thermart.cli.options import ConfigFile
from thermart.errors import ThermartError
from thermart.station.control.client import StationNotRunningError

app = typer.Typer()


@app.command("reset")
def reset_faults(config_path: ConfigFile = DEFAULT_CONFIG) -> None:
    """Clear the latched faults, once their cause is put right."""
    try:
        faults = create_control_client(config_path).reset_faults().faults
    except StationNotRunningError:
        from thermart.station.config.loader import load_station_paths
        from thermart.station.persistent_state import clear_stored_faults

        if not clear_stored_faults(load_station_paths(config_path)):
            raise
        faults = ()
    if faults:
        raise ThermartError(f"the fault remains: {faults[0].text}")
    print("No fault is latched.")
