"""Times each feature of the Python API, on frames in memory."""

import tempfile
from functools import partial
from pathlib import Path

import lower_bounds
import numpy as np
from cases import MAX_PEER_MB, Case, ResultColumn, run_grid
from sklearn.decomposition import PCA

import thermart
from thermart.analysis.decomposition.sparse_pct import sparse_pct
from thermart.analysis.ppt import ppt
from thermart.analysis.tsr import tsr
from thermart.models.cae import Cae


def measure_case(case: Case, temporary_directory: Path, column: ResultColumn) -> None:
    def add_comparison(candidates):
        column.add_times(case.measure_seconds(candidates))

    loaded = {}

    def load_sequence():
        loaded["sequence"] = sequence = thermart.load(case.path)
        loaded["frames"] = np.asarray(sequence.frames)

    add_comparison(
        {
            "`load`, into memory": load_sequence,
            "read the file": partial(lower_bounds.read_file, case.path),
        }
    )
    frames, times_s = loaded["frames"], loaded["sequence"].times_s
    matrix = frames.reshape(case.frame_count, -1)
    one_pass = {"read the frames once": partial(lower_bounds.read_memory, matrix)}

    candidates = {"`pct`": partial(thermart.pct, frames)}
    if case.megabytes < MAX_PEER_MB:
        peer = PCA(8, svd_solver="arpack", random_state=0)
        candidates["scikit-learn's `PCA`"] = partial(peer.fit, matrix)
        candidates["bare BLAS"] = partial(lower_bounds.compute_gram_and_projection, matrix)
    add_comparison(candidates)
    add_comparison({"`pct`, standardised": partial(thermart.pct, frames, standardize=True)})
    add_comparison({"`sparse_pct`": partial(sparse_pct, frames)})
    add_comparison({"`ppt`": lambda: ppt(frames, times_s).phase, **one_pass})
    fit = partial(tsr, frames, times_s, rest=frames[0], pulse_s=90.0)
    add_comparison({"`tsr`": fit, **one_pass})
    stream = Cae().create_stream(case.shape, "kelvin")
    add_comparison({"The CAE, one frame on one core": partial(stream.push, frames[-1])})

    def analyze_sequence():
        loaded["result"] = thermart.analyze(sequence)

    def save_result():
        loaded["result"].save(directory := Path(tempfile.mkdtemp(dir=temporary_directory)))
        return directory

    sequence = thermart.Sequence(**vars(loaded["sequence"]) | {"frames": frames})
    add_comparison({"`analyze`": analyze_sequence})
    byte_count = sum(path.stat().st_size for path in save_result().rglob("*"))
    write_to_disk = partial(lower_bounds.write_and_sync, temporary_directory / "bytes", byte_count)
    add_comparison({"`Result.save`": save_result, "write and sync as much": write_to_disk})


if __name__ == "__main__":
    run_grid(measure_case, __doc__)
