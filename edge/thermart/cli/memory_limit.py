"""Errors under a limit from `ulimit -v` or `ulimit -d`."""

import os
import resource
from importlib import import_module


def get_memory_limit() -> int | None:
    """Return the lower of the two limits in bytes, or None if neither is set."""
    limits = {resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)}
    return min(limits - {resource.RLIM_INFINITY}, default=None)


def check_numpy_import() -> None:
    """Raise `MemoryError` if importing NumPy would exit the process under the memory limit.

    OpenBLAS calls `exit` if it cannot allocate its buffers, so a child process tries first.
    """
    if get_memory_limit() is None:
        return
    if (pid := os.fork()) == 0:
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            import_module("numpy")
        finally:
            # The parent's own import raises any Python exception again.
            os._exit(0)
    if os.waitpid(pid, 0)[1]:
        raise MemoryError("while importing NumPy")


def describe_memory_error(error: Exception) -> str:
    limit_bytes = get_memory_limit()
    limit = "" if limit_bytes is None else f" under a memory limit of {limit_bytes >> 20:,} MiB"
    summary = "out of memory" if isinstance(error, MemoryError) else "failed"
    cause = error.__cause__ or error
    details = " ".join(f"{type(cause).__name__} {cause}".split())[:200]
    return f"{summary}{limit} ({details}); allow more memory, or use fewer frames or a --region"
