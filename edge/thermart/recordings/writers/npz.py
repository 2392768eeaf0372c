"""The .npz layout."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.lib import format as npy_format

from thermart.domain.sequence import Sequence
from thermart.recordings.lazy_frames import iter_blocks
from thermart.recordings.writers import collect_metadata


def write_sequence(sequence: Sequence, path: Path) -> list[str]:
    shape = tuple(map(int, sequence.frames.shape))
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in collect_metadata(sequence).items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, value, allow_pickle=False)
        # The frames come last, so that a truncated copy keeps its unit and times.
        with archive.open("frames.npy", "w", force_zip64=True) as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            npy_format.write_array_header_1_0(member, header)
            for block in iter_blocks(sequence.frames):
                member.write(np.ascontiguousarray(block, "<f4").data.cast("B"))
    return []
