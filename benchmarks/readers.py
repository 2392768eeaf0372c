"""Reading FLIR files as temperatures: Thermart against flirpy and flyr.

The peers pin an older NumPy, so this runs in the environment that `make bench` makes:

    .venv/peers/flir/bin/python benchmarks/readers.py [FILE ...]

Without arguments it reads the FLIR files in ../shared/samples, and a long sequence made of one.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import flyr
import numpy as np
from flirpy.io.fff import Fff
from flirpy.io.seq import Seq
from timing import measure_medians, print_comparison

import thermart

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"
# The peers model the air as two half-paths, which differs from FLIR Tools and us by up to 0.3 K.
AGREEMENT_K = 0.32

# Each returns its frames in °C.
PEERS: dict[str, Callable[[Path], list[np.ndarray]]] = {
    "flirpy Fff": lambda path: [Fff(str(path)).get_radiometric_image()],
    "flirpy Seq": lambda path: [frame.get_radiometric_image() for frame in Seq(str(path))],
    "flyr": lambda path: [flyr.unpack(str(path)).celsius],
}


def compare_readers(path: Path) -> bool:
    frames = np.asarray(thermart.load(path).frames)
    readers = {"thermart": thermart.load}
    for name, read_frames in PEERS.items():
        try:
            peer_frames = np.array(read_frames(path)) + 273.15
        except Exception:  # A peer that cannot read the file is not compared.
            continue
        if peer_frames.shape == frames.shape and np.abs(peer_frames - frames).max() < AGREEMENT_K:
            readers[name] = read_frames
    calls_per_round = 1 if frames.size > 2_000_000 else 15
    seconds = measure_medians(
        {name: partial(read_frames, path) for name, read_frames in readers.items()},
        round_count=3,
        calls_per_round=calls_per_round,
    )
    title = f"{path.name}, {' × '.join(map(str, frames.shape))}"
    if len(readers) == 1:
        return print_comparison(f"{title}; neither peer reads it", seconds, subject="thermart")
    return print_comparison(title, seconds, subject="thermart", target_ratio=2)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(name) for name in sys.argv[1:]]
        if not paths:
            long_path = Path(directory, "long.seq")
            long_path.write_bytes((SAMPLES / "flir-sc660.seq").read_bytes() * 50)
            paths = [*(p for p in sorted(SAMPLES.glob("flir-*")) if p.suffix != ".tiff"), long_path]
        is_met = [compare_readers(path) for path in paths]
    sys.exit(not all(is_met))


if __name__ == "__main__":
    main()
