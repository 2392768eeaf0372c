"""The Typer application.

Each command is the `app` of one module. Those modules import heavy libraries inside their
functions, because `thermart --help` imports all of them.
"""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import thermart

# In the order of `--help`.
COMMAND_MODULES = {
    "demo": "demo",
    "station": "station",
    "inspect": "inspect",
    "stop": "stop",
    "reset": "reset",
    "status": "status",
    "heat-log": "heat_log",
    "watch": "watch",
    "analyze": "analyze",
    "info": "info",
    "convert": "convert",
    "report": "report",
    "doctor": "doctor",
    "keys": "keys",
    "simulate": "simulate",
    "train": "train",
    "export": "export",
    "study": "study",
    "score": "score",
}


class _RootGroup(TyperGroup):
    """Adds the rejected value to usage errors, which Typer takes from Pydantic without it."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.BadParameter as error:
            if list_errors := getattr(error.__cause__, "errors", None):
                details = list_errors()[0]
                # Typer's own validators, such as that for a choice, name the value themselves.
                own_error = details.get("ctx", {}).get("error")
                error.message = str(own_error or f"{details['input']!r}. {error.message}.")
            raise


def create_app(command: str | None = None) -> typer.Typer:
    """Build the application with only `command`, or with every command if that is unknown."""
    app = typer.Typer(
        cls=_RootGroup,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_declare_global_options)
    commands = [command] if command in COMMAND_MODULES else COMMAND_MODULES
    for module_name in dict.fromkeys(COMMAND_MODULES[name] for name in commands):
        app.add_typer(import_module(f"thermart.cli.{module_name}").app)
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"thermart {thermart.__version__}")
        raise typer.Exit


def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Find detached paint with two lamps and an infrared camera."""
