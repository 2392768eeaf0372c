"""`thermart heat-log`: list the logged heating of each object."""

from pathlib import Path
from typing import Annotated

import typer

from thermart.cli.control import DEFAULT_CONFIG
from thermart.cli.formatting import format_heat_log, format_json
from thermart.cli.options import ConfigFile, JsonFlag

app = typer.Typer()


@app.command("heat-log")
def print_heat_log(
    config_path: ConfigFile = DEFAULT_CONFIG,
    object_name: Annotated[
        str | None, typer.Option("--object", help="Only this object or inventory number.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """List the heat that each object has had at this station."""
    from thermart.station.config.loader import load_station_paths
    from thermart.storage.heat_log import read_entries

    entries = read_entries(Path(load_station_paths(config_path).data_dir), object_name)
    print(format_json(entries) if as_json else "\n".join(format_heat_log(entries)))
