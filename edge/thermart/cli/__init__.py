"""The `thermart` command's entry point. This module must not import Typer."""

import atexit
import gc
import io
import signal
import sys

from thermart.cli.fast_path import match_fast_command
from thermart.cli.memory_limit import describe_memory_error, get_memory_limit
from thermart.errors import ThermartError
from thermart_hardware.errors import DeviceError

_TRAIN_EXTRA_MODULES = {"torch", "onnx", "onnxscript", "matplotlib"}


def main() -> None:
    """Run a command. An error that the user can correct prints one line and exits with 1."""
    atexit.register(_skip_final_collection)
    for stream in (sys.stdout, sys.stderr):
        # The locale's encoding may lack "°" or "×", and a file's name may be in no encoding.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        _run_command(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (ThermartError, DeviceError, OSError) as error:
        sys.exit(f"thermart: {error}")
    except ModuleNotFoundError as error:
        if error.name not in _TRAIN_EXTRA_MODULES:
            raise
        sys.exit(f"thermart: this command needs {error.name}; run `make train-setup` to install it")
    except UnicodeEncodeError as error:
        sys.exit(
            f"thermart: {error.object[:200]!r} cannot be encoded as {error.encoding};"
            " use a UTF-8 locale and UTF-8 names"
        )
    except Exception as error:
        # Under a limit, a failed allocation also raises ImportError (a library cannot be mapped),
        # RuntimeError (a thread cannot start) and the error types of OpenCV and ONNX Runtime.
        if not isinstance(error, MemoryError) and get_memory_limit() is None:
            raise
        sys.exit(f"thermart: {describe_memory_error(error)}")


def _run_command(arguments: list[str]) -> None:
    if fast_command := match_fast_command(arguments):
        fast_command()
        return
    from thermart.cli.app import create_app

    create_app(arguments[0] if arguments else None)(arguments, prog_name="thermart")


def _skip_final_collection() -> None:
    """Skip the garbage collection at exit, which takes a tenth of the time of `status`."""
    # torch imports triton, whose bindings print leak warnings unless they are collected.
    if "torch" not in sys.modules:
        gc.freeze()
