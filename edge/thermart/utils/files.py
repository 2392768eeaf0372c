"""Atomic writes, file locks, file hashes and safe paths."""

import fcntl
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from thermart.errors import ThermartError


@contextmanager
def write_atomically(path: Path, *, replace: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write to; on success it is synced and renamed to `path`.

    With `replace=False` an existing `path` is kept, and `FileExistsError` is raised.
    """
    temporary_path = path.with_name(f".{secrets.token_hex(6)}.part{path.suffix}")
    try:
        yield temporary_path
        sync_path(temporary_path)
        if not replace:
            # Claims the name atomically, also on FAT, which has no hard links.
            path.touch(exist_ok=False)
        temporary_path.replace(path)
        sync_path(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)


def sync_path(path: Path) -> None:
    """Flush a file's content, or a directory's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def lock_path(
    path: Path, *, shared: bool = False, blocking: bool = True, create: bool = False
) -> Iterator[None]:
    """Lock a file or directory against other threads and processes, until this process dies.

    With `create`, `path` is a lock file that is created if missing. Otherwise it must exist, and
    may be on read-only media. With `blocking=False`, a held lock raises `BlockingIOError`.
    """
    operation = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if blocking else fcntl.LOCK_NB)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT if create else os.O_RDONLY, 0o666)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)


def get_file_stamp(path: Path) -> tuple[int, int, int]:
    """The inode, size and change time of `path`. Any write or replacement changes one of them."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_safe_filename(name: str) -> bool:
    """Whether `name` is a single, printable path component that is not hidden."""
    return (
        0 < len(name.encode(errors="replace")) <= 255
        and name.isprintable()
        and not name.startswith(".")
        and not {"/", "\\"} & set(name)
    )


def resolve_safe_path(directory: Path, name: str) -> Path:
    """The path of `name` below `directory`. Refuses `..`, absolute names and symbolic links."""
    path = directory
    for component in name.split("/"):
        if not is_safe_filename(component) or (path := path / component).is_symlink():
            raise ThermartError(f"{name!r} is not a name within the directory {directory}")
    return path
