"""`thermart status`. `fast_path.py` parses the same options."""

import typer

from thermart.cli.control import DEFAULT_CONFIG, print_status
from thermart.cli.options import ConfigFile, JsonFlag

app = typer.Typer()


@app.command("status")
def run_status(config_path: ConfigFile = DEFAULT_CONFIG, as_json: JsonFlag = False) -> None:
    """Say what the station is doing."""
    print_status(config_path, as_json=as_json)
