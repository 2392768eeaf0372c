"""Temporary files and directories: on disk, and removed however the process ends."""

import os
import subprocess
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_PREFIX = "thermart-"
# /tmp is often a tmpfs, where a large file uses up memory.
_DEFAULT_PARENT_DIRECTORY = "/var/tmp"


def open_temporary_file(owner: object) -> BinaryIO:
    """Open an unnamed file for reading and writing. It is closed when `owner` is collected."""
    file = tempfile.TemporaryFile(prefix=_PREFIX, dir=_get_parent_directory())  # noqa: SIM115
    weakref.finalize(owner, file.close)
    return file


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a private directory, which is removed on exit, or when the process is killed."""
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, dir=_get_parent_directory()) as path,
        # A directory cannot be unnamed, so a child removes it once our end of its pipe closes.
        subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; command -p rm -rf -- "$0"', path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as cleanup_process,
    ):
        try:
            yield Path(path)
        finally:
            cleanup_process.kill()


def _get_parent_directory() -> str | None:
    """`$TMPDIR`, or else /var/tmp. If neither is writable, None leaves the choice to `tempfile`."""
    candidates = os.environ.get("TMPDIR", ""), _DEFAULT_PARENT_DIRECTORY
    return next((path for path in candidates if os.access(path, os.W_OK | os.X_OK)), None)
