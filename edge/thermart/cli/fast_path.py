"""Runs `stop` and `status` without Typer, whose import takes longer than either command."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

CONFIG_VARIABLE = "THERMART_CONFIG"


def match_fast_command(arguments: Sequence[str]) -> Callable[[], None] | None:
    """Return the call that `arguments` stand for, or None if Typer must parse them.

    Only well-formed command lines match, so that all help and usage errors come from Typer.
    """
    if not arguments or arguments[0] not in ("stop", "status"):
        return None
    from thermart.cli.control import DEFAULT_CONFIG, print_status, stop_heating

    command, *options = arguments
    config_path, as_json = Path(os.environ.get(CONFIG_VARIABLE) or DEFAULT_CONFIG), False
    while options:
        match options:
            case ["--config", value, *options]:
                config_path = Path(value)
            case ["--json", *options]:
                as_json = True
            case [option, *options] if option.startswith("--config="):
                config_path = Path(option.removeprefix("--config="))
            case _:
                return None
    if command == "status":
        return partial(print_status, config_path, as_json=as_json)
    return None if as_json else partial(stop_heating, config_path)
