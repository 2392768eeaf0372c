"""Replacing several files of a directory atomically, with renames only.

New files and a journal are written to a staging directory. Renaming that directory commits them.
They are then moved into place; after a crash, the next user of the directory finishes the moves.
The caller holds the directory's lock.
"""

import shutil
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec

from thermart.domain.manifest import COMMIT_DIRECTORY, STAGING_DIRECTORY
from thermart.errors import ThermartError
from thermart.utils.files import sync_path
from thermart.utils.serialization import decode_versioned

_JOURNAL_FILE = "journal.json"
_JOURNAL_VERSION = 1


class _Journal(msgspec.Struct):
    """The staged copy of `written[index]` is the file named `index`."""

    format_version: int = _JOURNAL_VERSION
    written: list[str] = []
    removed: list[str] = []

    def __post_init__(self) -> None:
        for name in (*self.written, *self.removed):
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise ValueError(f"{name!r} is outside the directory")


class FileView:
    """A directory's files as they are once its committed transaction, if any, is applied."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._pending_directory = directory / COMMIT_DIRECTORY
        self._journal = _read_journal(self._pending_directory)

    def get_path(self, name: str) -> Path:
        """Where the content of `name` is now. The path does not exist if the file does not."""
        if name in self._journal.removed:
            return self._pending_directory / "removed"
        if name in self._journal.written:
            staged_path = self._pending_directory / str(self._journal.written.index(name))
            if staged_path.exists():
                return staged_path
        return self.directory / name

    def exists(self, name: str) -> bool:
        return self.get_path(name).is_file()

    def read_bytes(self, name: str) -> bytes:
        return self.get_path(name).read_bytes()

    def glob(self, pattern: str) -> list[str]:
        """The sorted names of the files that match `pattern`."""
        paths = self.directory.glob(pattern)
        names = {path.relative_to(self.directory).as_posix() for path in paths}
        names |= {name for name in self._journal.written if PurePosixPath(name).full_match(pattern)}
        return sorted(filter(self.exists, names))


class Transaction(FileView):
    """Changes that take effect together on `commit`. Reads see the staged changes."""

    def __init__(self, directory: Path) -> None:
        apply_committed(directory)
        super().__init__(directory)
        self._pending_directory = directory / STAGING_DIRECTORY
        self.discard()

    @property
    def written_names(self) -> tuple[str, ...]:
        return tuple(self._journal.written)

    @property
    def removed_names(self) -> tuple[str, ...]:
        return tuple(self._journal.removed)

    def stage_path(self, name: str) -> Path:
        """The path at which the caller must write the new content of `name`."""
        if (self.directory / name).is_dir():
            raise ThermartError(f"cannot write {self.directory / name}: it is a directory")
        self._pending_directory.mkdir(exist_ok=True)
        if name not in self._journal.written:
            self._journal.written.append(name)
        return self._pending_directory / str(self._journal.written.index(name))

    def write_bytes(self, name: str, data: bytes) -> None:
        self.stage_path(name).write_bytes(data)

    def remove(self, name: str) -> None:
        self._journal.removed.append(name)

    def commit(self) -> None:
        if not self._journal.written:
            return
        # Whatever needs disk space or can be refused happens before the commit.
        for parent in {(self.directory / name).parent for name in self._journal.written}:
            parent.mkdir(exist_ok=True)
        (self._pending_directory / _JOURNAL_FILE).write_bytes(msgspec.json.encode(self._journal))
        for path in (*self._pending_directory.iterdir(), self._pending_directory):
            sync_path(path)
        self._pending_directory.rename(self.directory / COMMIT_DIRECTORY)
        sync_path(self.directory)
        apply_committed(self.directory)

    def discard(self) -> None:
        """Delete whatever is staged and not committed."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self._pending_directory)


def has_committed(directory: Path) -> bool:
    return (directory / COMMIT_DIRECTORY).exists()


def apply_committed(directory: Path) -> None:
    """Move a committed transaction's files into place. Safe to interrupt and to repeat."""
    if not has_committed(directory):
        return
    commit_directory = directory / COMMIT_DIRECTORY
    journal = _read_journal(commit_directory)
    for name in journal.removed:
        (directory / name).unlink(missing_ok=True)
    for index, name in enumerate(journal.written):
        if (staged_path := commit_directory / str(index)).exists():
            (directory / name).parent.mkdir(exist_ok=True)
            staged_path.replace(directory / name)
    for parent in {directory, *((directory / name).parent for name in journal.written)}:
        sync_path(parent)
    shutil.rmtree(commit_directory)


def _read_journal(pending_directory: Path) -> _Journal:
    path = pending_directory / _JOURNAL_FILE
    if not path.exists():
        return _Journal()
    return decode_versioned(path.read_bytes(), _Journal, max_version=_JOURNAL_VERSION, name=path)
