"""Times batch and incremental PCT against scikit-learn and against bare BLAS calls."""

import sys

import numpy as np
from panels import simulate_demo_frames
from sklearn.decomposition import PCA, IncrementalPCA
from timing import measure_medians, measure_times, print_comparison

import thermart


def compare_batch(frames):
    matrix = frames.reshape(len(frames), -1)
    filters = np.ones((8, len(frames)), np.float32)
    peer = PCA(8, svd_solver="arpack", random_state=0)
    seconds = measure_medians(
        {
            "thermart.pct": lambda: thermart.pct(frames),
            "PCA(arpack)": lambda: peer.fit(matrix),
            "bare BLAS": lambda: (matrix @ matrix.T, filters @ matrix),
        },
        round_count=3,
        calls_per_round=5,
    )
    blas_seconds = {name: seconds[name] for name in ("thermart.pct", "bare BLAS")}
    del seconds["bare BLAS"]
    is_met = print_comparison(
        f"Batch PCT of {frames.shape}", seconds, subject="thermart.pct", target_ratio=3
    )
    print_agreement(thermart.pct(frames), peer.components_, matrix)
    return (
        print_comparison(
            "Gram matrix and projection", blas_seconds, subject="thermart.pct", target_ratio=1 / 1.5
        )
        and is_met
    )


def compare_incremental(frames):
    """Both take the sequence frame by frame, after the 8 that the peer needs to start."""
    matrix = frames.reshape(len(frames), -1)
    ours, peer = thermart.IncrementalPCT(frames.shape[1:]), IncrementalPCA(8)
    for frame in frames[:8]:
        ours.push(frame)
    peer.partial_fit(matrix[:8])
    our_frames, peer_frames = iter(frames[8:]), iter(matrix[8:, None])
    candidates = {
        "push + maps": lambda: (ours.push(next(our_frames)), ours.maps()),
        "partial_fit": lambda: peer.partial_fit(next(peer_frames)),
    }
    times = measure_times(candidates, round_count=2, calls_per_round=(len(frames) - 8) // 2)
    mean = {name: np.mean(times_s) for name, times_s in times.items()}
    last = {name: np.median(times_s[-20:]) for name, times_s in times.items()}
    is_met = print_comparison(
        "One frame, mean over the sequence", mean, subject="push + maps", target_ratio=3
    )
    is_met &= print_comparison(
        "One of the last 20 frames", last, subject="push + maps", target_ratio=3
    )
    print_agreement(ours.maps(), peer.components_, matrix)
    return is_met


def print_agreement(ours, peer_maps, matrix):
    centred = matrix - matrix.mean(axis=0, dtype=np.float64)
    exact = np.linalg.eigh(centred @ centred.T)[1][:, :-9:-1].T @ centred
    exact /= np.linalg.norm(exact, axis=1, keepdims=True)
    min_cosines = [
        np.abs((maps.reshape(8, -1) * exact).sum(axis=1)).min() for maps in (ours, peer_maps)
    ]
    print(f"  min |cos| to float64: ours {min_cosines[0]:.6f}, the peer's {min_cosines[1]:.6f}")


if __name__ == "__main__":
    sequence = simulate_demo_frames()
    sys.exit(not all([compare_batch(sequence), compare_incremental(sequence)]))
