"""Options that several commands share."""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args, get_type_hints

import typer

from thermart.cli.fast_path import CONFIG_VARIABLE
from thermart.cli.memory_limit import check_numpy_import
from thermart.domain.inspection import Region
from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions

# readable=False: `stop` must work with a config that cannot be read.
ConfigFile = Annotated[
    Path,
    typer.Option(
        "--config", envvar=CONFIG_VARIABLE, readable=False, help="The station's config file."
    ),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]

_READ_OPTION_FLAGS = {"reflected_celsius": ("--reflected", "--reflected-celsius")}


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add one flag to `command` for each field of its parameter `options: ReadOptions`."""
    fields = get_type_hints(ReadOptions, include_extras=True)

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        options = ReadOptions(**{name: arguments.pop(name) for name in fields})
        check_numpy_import()
        command(**arguments, options=options)

    declared_parameters = inspect.signature(command, eval_str=True).parameters
    parameters = [parameter for name, parameter in declared_parameters.items() if name != "options"]
    for name, hint in fields.items():
        value_type, meta = get_args(hint)
        option = typer.Option(*_READ_OPTION_FLAGS.get(name, ()), help=meta.description)
        parameters.append(
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[value_type, option],
            )
        )
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def parse_region(text: str | None) -> Region | None:
    """Parse the value of `--region`."""
    if not text:
        return None
    numbers = text.replace(",", " ").replace(";", " ").split()
    if len(numbers) != 4 or not all(re.fullmatch("[0-9]{1,6}", number) for number in numbers):
        raise ThermartError(
            f"--region takes four whole numbers, TOP,LEFT,HEIGHT,WIDTH in pixels, not {text!r}"
        )
    top, left, height, width = map(int, numbers)
    return Region(top=top, left=left, height=height, width=width)
