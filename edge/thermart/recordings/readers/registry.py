"""Selection of a file's reader: by its signature, or else by its suffix."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path

from thermart.errors import ThermartError
from thermart.recordings.options import ReadOptions
from thermart.recordings.raw_sequence import RawSequence
from thermart.recordings.readers.byte_source import FileBytes

# Readers are imported lazily, so that opening an .npz does not load OpenCV and HDF5.
_READERS_BY_SIGNATURE = {
    rb"SQLite format 3\0": "recording.open_recording",
    rb"\x93NUMPY": "arrays.numpy_files.open_npy",
    rb"PK\x03\x04": "arrays.numpy_files.open_npz",
    rb"FFF\0": "vendors.flir.open_fff",
    rb"\xff\xd8\xff": "vendors.flir.open_jpeg",
    rb"\xffIRB\0": "vendors.infratec.open_irb",
    rb"CED[\0-\x1f]": "vendors.cedip.open_ptw",
    rb"II[*+]\0|MM\0[*+]": "tiff.open_tiff",
    rb"\x89PNG": "png.open_png",
    # MATLAB's version word at byte 124 decides: early HDF5 files are headed "MATLAB 7.0".
    rb"\x89HDF|MATLAB 7\.3|MATLAB.{118}(\0\x02IM|\x02\0MI)": "arrays.hdf5.open_hdf5",
    rb"MATLAB 5|MATLAB.{118}(\0\x01IM|\x01\0MI)": "arrays.matlab.open_mat",
    # Only these containers reach FFmpeg, which would follow a playlist onto the network.
    rb"RIFF....AVI |....(ftyp|moov|mdat|wide)|\x1aE\xdf\xa3|0&\xb2u|\0\0\x01[\xba\xb3]|FLV\x01": (
        "video.open_video"
    ),
}
_READERS_BY_SUFFIX = {
    **dict.fromkeys(
        (".csv", ".tsv", ".txt", ".asc", ".dat", ".tab", ".prn"), "text.reader.open_text"
    ),
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), "arrays.hdf5.open_hdf5"),
    ".mat": "arrays.matlab.open_mat",
    ".raw": "vendors.topdon.open_raw",
}
_SUFFIXES_WITH_SIGNATURE = {
    ".fff",
    ".jpg",
    ".jpeg",
    ".irb",
    ".ptw",
    ".tif",
    ".tiff",
    ".png",
    ".npy",
    ".npz",
}
FRAME_SUFFIXES = {*_READERS_BY_SUFFIX, *_SUFFIXES_WITH_SIGNATURE}


def open_file(path: Path, options: ReadOptions) -> RawSequence:
    file = FileBytes(path)
    if file.size == 0:
        raise ThermartError("the file is empty" if path.is_file() else "not a regular file")
    return _import_reader(_select_reader(file))(path, options)


@cache
def _import_reader(name: str) -> Callable[[Path, ReadOptions], RawSequence]:
    module, function = name.rsplit(".", 1)
    return getattr(import_module(f"thermart.recordings.readers.{module}"), function)  # type: ignore[no-any-return]


def _select_reader(file: FileBytes) -> str:
    suffix = file.path.suffix.lower()
    # Opening the file to read its signature would drop the locks of a `RecordingWriter` in this
    # process.
    if suffix == ".sqlite":
        return "recording.open_recording"
    head = file.read_at(0, 128)
    for signature, reader in _READERS_BY_SIGNATURE.items():
        if re.match(signature, head, re.DOTALL):
            return reader
    if suffix in _READERS_BY_SUFFIX:
        return _READERS_BY_SUFFIX[suffix]
    if suffix in {
        *_SUFFIXES_WITH_SIGNATURE,
        ".seq",
        ".csq",
        ".avi",
        ".ravi",
        ".mp4",
        ".mov",
        ".mkv",
    }:
        raise ThermartError(
            f"expected the signature of a {suffix} file at offset 0, got {head[:8]!r}; the file is"
            " corrupt, or has the wrong suffix"
        )
    raise ThermartError(
        f"unsupported file format (suffix {suffix!r}); `thermart info --help` lists the formats"
    )
