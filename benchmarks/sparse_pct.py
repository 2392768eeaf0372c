"""Times sparse PCT against scikit-learn's SparsePCA, on one objective.

scikit-learn gets ITERATIONS of its faster solver. While its objective is still above ours, the
time that it needs to equal ours is longer, and the ratio is a lower bound.
"""

import sys
import warnings

import numpy as np
from panels import simulate_demo_frames
from sklearn.decomposition import SparsePCA
from timing import measure_medians, print_comparison

from thermart.analysis.decomposition.sparse_pct import sparse_pct

ALPHA = 1.0
ITERATIONS = int(sys.argv[1]) if len(sys.argv) > 1 else 5


def compute_objective(matrix, maps):
    """Return the objective of unit-length `maps`, after fitting their scales and dictionary."""
    maps = maps[maps.any(axis=1)].astype(np.float64)
    overlaps, products, costs = maps @ maps.T, maps @ matrix.T, ALPHA * np.abs(maps).sum(axis=1)
    dictionary = np.zeros_like(products)
    for _ in range(2000):
        for index, cost in enumerate(costs):
            unshrunk = dictionary[index] + products[index] - overlaps[index] @ dictionary
            dictionary[index] = unshrunk * max(1 - cost / np.linalg.norm(unshrunk), 0)
    residual = np.square(matrix - dictionary.T @ maps).sum()
    return residual / 2 + costs @ np.linalg.norm(dictionary, axis=1)


def main():
    warnings.simplefilter("ignore")
    frames = simulate_demo_frames()[:, ::2, ::2].copy()
    matrix = frames.reshape(len(frames), -1).astype(np.float64)
    matrix -= matrix.mean(axis=0)
    peer = SparsePCA(8, alpha=ALPHA, method="cd", max_iter=ITERATIONS, random_state=0)
    seconds = measure_medians(
        {
            "sparse_pct": lambda: sparse_pct(frames, alpha=ALPHA),
            f"SparsePCA, {ITERATIONS} iterations": lambda: peer.fit(matrix),
        },
        round_count=1,
    )
    is_met = print_comparison(
        f"Sparse PCT of {frames.shape}", seconds, subject="sparse_pct", target_ratio=10
    )
    our_objective = compute_objective(matrix, sparse_pct(frames, alpha=ALPHA).reshape(8, -1))
    peer_objective = compute_objective(matrix, peer.components_)
    print(f"  objective: ours {our_objective:.1f}, scikit-learn's {peer_objective:.1f}")
    return is_met and our_objective <= peer_objective


if __name__ == "__main__":
    sys.exit(not main())
