"""`thermart stop`. `fast_path.py` parses the same options."""

import typer

from thermart.cli.control import DEFAULT_CONFIG, stop_heating
from thermart.cli.options import ConfigFile

app = typer.Typer()


@app.command("stop")
def run_stop(config_path: ConfigFile = DEFAULT_CONFIG) -> None:
    """End the heating. The cooling is still recorded and analysed."""
    stop_heating(config_path)
