"""Serves the listings and files of finished inspections to subscribers."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from thermart.domain.listing import Listing
from thermart.errors import ThermartError
from thermart.storage.inspection_directory import InspectionDirectory
from thermart.storage.repository import InspectionRepository
from thermart.utils.files import compute_sha256, get_file_stamp, resolve_safe_path
from thermart.wire.protocol import CHUNK_BYTES, RemoteFile

DirectoryLister = Callable[[], Mapping[str, Path]]
_FileStamp = tuple[int, int, int]

_MAX_LISTING_ATTEMPTS = 5


class FileService:
    """Serves only the files that Thermart wrote, in the directories from `list_directories`."""

    def __init__(self, list_directories: DirectoryLister) -> None:
        self._list_directories = list_directories

    def list_inspections(self) -> tuple[Listing, ...]:
        return tuple(
            InspectionRepository.read_listing(inspection_id, directory)
            for inspection_id, directory in self._list_directories().items()
        )

    def list_files(self, inspection_id: str) -> tuple[RemoteFile, ...]:
        """Return a consistent listing, retrying if a file changes while it is hashed."""
        directory = self._get_directory(inspection_id)
        for _ in range(_MAX_LISTING_ATTEMPTS):
            # Hashing does not hold the directory's lock, which would block an edit.
            with suppress(FileNotFoundError):
                stamps = _get_stamps(directory)
                files = tuple(
                    RemoteFile(name=name, bytes=size, sha256=compute_cached_sha256(path))
                    for name, (path, (_inode, size, _ctime_ns)) in stamps.items()
                )
                if _get_stamps(directory) == stamps:
                    return files
        raise ThermartError(f"inspection {inspection_id!r} is being saved; retry the request")

    def read_chunk(self, inspection_id: str, name: str, offset: int) -> bytes:
        if (path := _list_safe_paths(self._get_directory(inspection_id)).get(name)) is None:
            raise ThermartError(f"inspection {inspection_id!r} has no file {name!r}")
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)

    def _get_directory(self, inspection_id: str) -> Path:
        if (directory := self._list_directories().get(inspection_id)) is None:
            raise ThermartError(f"the station has no finished inspection {inspection_id!r}")
        return directory


def compute_cached_sha256(path: Path) -> str:
    """Return the file's hash, recomputing it only after the file has changed."""
    return _compute_sha256_for_stamp(path, get_file_stamp(path))


@lru_cache(maxsize=4096)
def _compute_sha256_for_stamp(path: Path, stamp: _FileStamp) -> str:
    return compute_sha256(path)


def _get_stamps(directory: Path) -> dict[str, tuple[Path, _FileStamp]]:
    paths = _list_safe_paths(directory)
    return {name: (path, get_file_stamp(path)) for name, path in paths.items()}


def _list_safe_paths(directory: Path) -> dict[str, Path]:
    """Return the inspection's files by name, without those that `resolve_safe_path` rejects."""
    paths = {}
    for name, path in InspectionDirectory(directory).list_files().items():
        with suppress(ThermartError):
            resolve_safe_path(directory, name)
            paths[name] = path
    return paths
