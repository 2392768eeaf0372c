"""Decoding and encoding `result.json`, `maps.npz` and `photo.jpg`."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import msgspec
import numpy as np
from PIL import Image

from thermart.domain.arrays import UInt8Image
from thermart.domain.manifest import CHECKSUMS_FILE, MAPS_FILE, PHOTO_FILE, RESULT_FILE
from thermart.domain.summary import FORMAT_VERSION, Summary
from thermart.errors import ThermartError
from thermart.storage.checksums import is_intact, read_checksums
from thermart.storage.result_data import ResultData
from thermart.storage.transaction import FileView, Transaction
from thermart.utils.serialization import decode_versioned

_REQUIRED_MAPS = ("defects", "contrast", "findings", "visible")


def require_result(files: FileView) -> None:
    if not files.exists(RESULT_FILE):
        raise ThermartError(
            f"{files.directory} holds no {RESULT_FILE}; run `thermart analyze` first"
        )


def decode_summary(files: FileView) -> Summary:
    require_result(files)
    data, path = files.read_bytes(RESULT_FILE), files.directory / RESULT_FILE
    return decode_versioned(data, Summary, max_version=FORMAT_VERSION, name=path)


def decode_result(files: FileView, *, with_photo: bool = True) -> ResultData:
    """Refuses files that are corrupt or come from different analyses."""
    summary, checksums = decode_summary(files), read_checksums(files)
    for name in RESULT_FILE, MAPS_FILE:
        if not is_intact(files, name, checksums):
            raise ThermartError(
                f"{files.directory / name} is missing, corrupt or from another analysis than "
                f"{CHECKSUMS_FILE} lists; analyse again"
            )
    with _open_for_decoding(files, MAPS_FILE) as file, np.load(file) as archive:
        maps = dict(archive)
    shape = summary.input.height, summary.input.width
    has_structures = summary.structures or "structures" in maps
    for name in (*_REQUIRED_MAPS, "structures") if has_structures else _REQUIRED_MAPS:
        if name not in maps or maps[name].shape != shape:
            raise ThermartError(
                f"{files.directory / MAPS_FILE} has no map {name!r} of shape {shape}"
            )
    return ResultData(summary, maps, decode_stored_photo(files) if with_photo else None)


def decode_stored_photo(files: FileView) -> UInt8Image | None:
    if not files.exists(PHOTO_FILE):
        return None
    advice = "analyse again with --photo"
    with _open_for_decoding(files, PHOTO_FILE, advice) as file, Image.open(file) as photo:
        return np.asarray(photo.convert("RGB"))


def list_map_names(files: FileView) -> list[str]:
    """The names in `maps.npz`; none if it is unreadable."""
    try:
        with zipfile.ZipFile(files.get_path(MAPS_FILE)) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
    except FileNotFoundError, zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError:
        return []
    return [name for name in names if name.isidentifier()]


def stage_summary_and_maps(transaction: Transaction, result: ResultData) -> None:
    encoded = msgspec.json.format(msgspec.json.encode(result.summary))
    transaction.write_bytes(RESULT_FILE, encoded + b"\n")
    with transaction.stage_path(MAPS_FILE).open("wb") as file:
        np.savez(file, allow_pickle=False, **result.maps)


@contextmanager
def _open_for_decoding(
    files: FileView, name: str, advice: str = "analyse again"
) -> Iterator[BinaryIO]:
    """Open a file for NumPy or Pillow, which raise errors of any type on corrupt data."""
    with files.get_path(name).open("rb") as file:
        try:
            yield file
        except MemoryError:
            raise
        except Exception as error:
            raise ThermartError(f"{files.directory / name} is corrupt; {advice}") from error
