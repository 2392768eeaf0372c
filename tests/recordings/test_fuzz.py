"""A corrupt file gives frames or a one-line `ThermartError`, and nothing else.

For a long run: FUZZ_ROUNDS=20000 FUZZ_SEED=1 pytest tests/recordings/test_fuzz.py
"""

import io
import os
import random
import struct
import tracemalloc
import warnings

import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
import tifffile

from support import camera_files
from thermart import Sequence, ThermartError, load
from thermart.domain.inspection import Inspection
from thermart.domain.sequence import FrameRecord
from thermart.recordings.sqlite_store import RecordingWriter
from thermart.recordings.writers import export_sequence

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", "60"))
KELVIN = camera_files.create_warming_frames(3, (6, 8))
COUNTS = camera_files.compute_black_body_counts(KELVIN)
BINARY_TOKENS = [
    b"\xff" * 4,
    bytes(4),
    b"\xff\xff\xff\x7f",
    b"\0\0\xc0\x7f",
    b"\1\0\0\0",
    b"\0\0\0\x80",
]
TEXT_TOKENS = [
    b"\n",
    b"\n\n",
    b";",
    b",",
    b'"',
    b"e999",
    b"nan",
    b"-",
    b" ",
    b"\t",
    b"Frame 2,",
    b"\xb0C",
]


def create_builder(save, *arguments, **options):
    def build(path):
        save(file := io.BytesIO(), *arguments, **options)
        return file.getvalue()

    return build


def build_export(path):
    metadata = {"lamps": np.arange(3) < 1, "pitch_mm": 1.0, "photo": np.zeros((2, 2, 3), np.uint8)}
    export_sequence(
        Sequence(frames=KELVIN, unit="kelvin", times_s=np.arange(3.0), **metadata), path
    )
    return path.read_bytes()


def build_compressed_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("ir", data=KELVIN, chunks=(1, 6, 8), compression="gzip").attrs[
            "unit"
        ] = "K"
    return path.read_bytes()


def build_recording(path):
    with RecordingWriter(path, Inspection(id="a", started_utc=""), unit="kelvin") as writer:
        for index, frame in enumerate(KELVIN):
            writer.append_frame(FrameRecord(frame, index, (True, False)))
    return path.read_bytes()


NESTED = {"s": {"c": camera_files.create_cell_array(KELVIN), "unit": "K", "t": np.arange(3)}}
SEEDS = {
    "uncompressed.seq": lambda _: b"".join(camera_files.encode_seq_frames(KELVIN)),
    "compressed.csq": lambda _: b"".join(
        camera_files.encode_seq_frames(KELVIN, coding="jpeg-ls", order=">")
    ),
    "flir.jpg": lambda _: camera_files.encode_flir_jpeg(
        camera_files.encode_fff(COUNTS[0], coding="swapped png")
    ),
    "a.ptw": lambda _: camera_files.encode_ptw(COUNTS, range(3)),
    "a.irb": lambda _: camera_files.encode_irb(KELVIN[0]),
    "a.raw": lambda _: struct.pack("<4H", 384, 256, 8, 2) + b"\0\x4a" * 384 * 256,
    "a.png": lambda _: bytes(imagecodecs.png_encode(COUNTS[0])),
    "a.npy": create_builder(np.save, KELVIN),
    "compressed.npz": create_builder(np.savez_compressed, frames=KELVIN, unit="kelvin"),
    "nested.mat": create_builder(scipy.io.savemat, NESTED),
    "compressed.mat": create_builder(scipy.io.savemat, NESTED, do_compression=True),
    "four.mat": create_builder(scipy.io.savemat, {"a": KELVIN[0]}, format="4"),
    "pages.tif": create_builder(
        tifffile.imwrite, COUNTS, photometric="minisblack", compression="zlib"
    ),
    "export.npz": build_export,
    "export.tif": build_export,
    "export.mat": build_export,
    "compressed.h5": build_compressed_hdf5,
    "a.sqlite": build_recording,
    "a.csv": lambda _: (
        "T (°C)\n" + "\n".join(camera_files.format_table(f, ";", ",") for f in KELVIN)
    ).encode(),
    "a.txt": lambda _: (
        f"ImageWidth=8\nImageHeight=6\n[Data]\n{camera_files.format_table(KELVIN[0])}".encode()
    ),
}


def mutate_bytes(data, rng, tokens):
    data = bytearray(data)
    # Long runs of zeros are padding, where a mutation has no effect.
    nonzero_offsets = np.flatnonzero(np.frombuffer(data[: 2**17], "u1"))
    for _ in range(rng.randint(1, 4)):
        offset = min(len(data) - 1, max(0, int(rng.choice(nonzero_offsets)) + rng.randint(-3, 3)))
        match rng.randrange(8):
            case 0:
                del data[offset + 1 :]
            case 1:
                del data[offset + 1 : offset + rng.randint(2, 9)]
            case 2 | 3 | 4:
                token = rng.choice(tokens)
                data[offset : offset + len(token)] = token
            case _:
                data[offset] = rng.randrange(256)
    return data


@pytest.mark.parametrize("name", SEEDS)
def test_mutated_files(tmp_path, name, capfd):
    path = tmp_path / name
    path.write_bytes(original := SEEDS[name](path))
    load(path)
    rng = random.Random(os.environ.get("FUZZ_SEED", "0") + name)
    tokens = TEXT_TOKENS if path.suffix in (".csv", ".txt") else BINARY_TOKENS
    refused_count = 0
    tracemalloc.start()
    try:
        for _ in range(ROUND_COUNT):
            path.write_bytes(mutate_bytes(original, rng, tokens))
            try:
                with warnings.catch_warnings(action="error"):
                    sequence = load(path)
            except ThermartError as error:
                assert str(error).isprintable()
                refused_count += 1
            else:
                assert sequence.frames.dtype == np.float32 and sequence.frames.ndim == 3
                assert len(sequence.times_s) == len(sequence.frames) > 0
                assert (np.diff(sequence.times_s) > 0).all()
        assert tracemalloc.get_traced_memory()[1] < 600 * 2**20
    finally:
        tracemalloc.stop()
    assert refused_count > 0
    assert capfd.readouterr().err == ""
