"""Sparse PCT by dictionary learning, with a batched exact lasso solver."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from thermart.analysis.decomposition.gram import check_component_count, normalize_maps
from thermart.analysis.decomposition.incremental_pct import IncrementalPCT, compute_frame_capacity
from thermart.analysis.frame_stack import validate_stack
from thermart.domain.arrays import Float32Array, Float64Array, Mask
from thermart.domain.sequence import Frames
from thermart.errors import ThermartError
from thermart.utils.parallel import limit_blas_threads, map_blocks

_RIDGE = 1e-11


def solve_lasso(
    gram: Float64Array, products: Float64Array, alpha: float, initial: Float64Array
) -> Float64Array:
    """For each row c of (n, k) `products`, minimise ½ v·gram·v − c·v + alpha·|v|₁ over v.

    This is an active-set method (Lee et al., NIPS 2006) that starts at (n, k) `initial`. Cooling
    curves are nearly collinear, which stalls coordinate descent but not this method.
    """
    size = len(gram)
    gram = gram + _RIDGE * np.eye(size)
    solution = initial.copy()
    active_rows, values, signs = np.arange(len(initial)), initial, np.sign(initial)
    for _ in range(8 * size):
        values, reached_target = _step_towards_targets(
            values, _solve_on_support(signs != 0, gram, products - alpha * signs), signs
        )
        solution[active_rows] = values
        signs = np.sign(values)
        correlations = (products - values @ gram) * (signs == 0)
        rows, best_columns = np.arange(len(correlations)), np.abs(correlations).argmax(axis=1)
        best_correlation = correlations[rows, best_columns]
        enters_support = reached_target & (np.abs(best_correlation) > alpha * (1 + 1e-7))
        signs[rows[enters_support], best_columns[enters_support]] = np.sign(
            best_correlation[enters_support]
        )
        unconverged = np.flatnonzero(enters_support | ~reached_target)
        if not len(unconverged):
            break
        active_rows, products = active_rows[unconverged], products[unconverged]
        values, signs = values[unconverged], signs[unconverged]
    return solution


def _solve_on_support(support: Mask, gram: Float64Array, targets: Float64Array) -> Float64Array:
    """Solve gram·v = target with v zero outside each row's support, inverting once per support."""
    size = len(gram)
    packed = np.packbits(support, axis=1)
    keys = packed[:, 0] if size <= 8 else packed.view(f"V{packed.shape[1]}")[:, 0]
    _, first, support_indices = np.unique(keys, return_index=True, return_inverse=True)
    used = support[first, :, None] & support[first, None, :]
    inverses = np.linalg.inv(np.where(used, gram, np.eye(size))) * used
    solved: Float64Array = np.einsum("nij,nj->ni", inverses.take(support_indices, axis=0), targets)
    return solved


def _step_towards_targets(
    values: Float64Array, targets: Float64Array, signs: Float64Array
) -> tuple[Float64Array, Mask]:
    """Move each row towards its target, stopping at the first sign change."""
    crossing = targets * signs < 0
    blocked = np.asarray(crossing.any(axis=1))
    old, new = values[blocked], targets[blocked]
    step_sizes = np.divide(old, old - new, out=np.ones_like(old), where=crossing[blocked])
    min_step = step_sizes.min(axis=1, keepdims=True)
    targets[blocked] = np.where(step_sizes == min_step, 0, old + min_step * (new - old))
    return targets, ~blocked


SPARSE_MODE_COUNT = 32
"""The number of PCT modes that approximate the frames; later modes hold only noise."""

_RELATIVE_ALPHA = 0.003
_SAMPLE_PIXELS = 2000
_SAMPLE_ITERATIONS = 60
_TOLERANCE = 1e-8
_STORE_MB = 400


def sparse_pct(
    frames: NDArray[Any] | Frames, components: int = 8, *, alpha: float | None = None
) -> Float32Array:
    """Sparse PCT: maps in which most pixels are exactly zero.

    Minimises ½‖X − UV‖² + alpha·‖V‖₁ over maps V and temporal atoms U of at most unit norm, where
    X holds each pixel centred over time. This is the objective of scikit-learn's `SparsePCA`.

    Parameters
    ----------
    frames : (T, H, W)
        Temperatures, or any unit linear in them.
    components : int
        Number of maps.
    alpha : float, optional
        Weight of sparsity, in the unit of the frames. The default is 0.3% of the root mean square
        norm of a pixel's time series, so that the maps do not depend on the unit.

    Returns
    -------
    (components, H, W) ndarray
        Maps of unit norm, by decreasing energy. The map of an unused atom is zero.
    """
    check_component_count(components)
    stack = validate_stack(frames, min_frame_count=2, method="sparse PCT")
    frame_count, height, width = stack.shape
    capacity = compute_frame_capacity(_STORE_MB, height * width)
    stream = IncrementalPCT((height, width), components, exact_frames=capacity)
    for index in range(frame_count):
        stream.push(stack[index])
    modes = stream.compute_modes(max(SPARSE_MODE_COUNT, 2 * components), final=True)
    return compute_sparse_components(modes, components=components, alpha=alpha)


def compute_sparse_components(
    modes: Float32Array, *, components: int = 8, alpha: float | None = None
) -> Float32Array:
    """Compute `sparse_pct` from (m, H, W) centred PCT maps, each times its singular value."""
    maps = factorize_modes(modes.reshape(len(modes), -1), components, alpha)[1]
    maps = maps[np.argsort(-np.einsum("kp,kp->k", maps, maps), kind="stable")]
    return normalize_maps(maps.astype(np.float32)).reshape(components, *modes.shape[1:])


def factorize_modes(
    modes: Float32Array, components: int, alpha: float | None
) -> tuple[Float64Array, Float64Array]:
    """Return a (k, m) dictionary in the basis of the (m, P) `modes`, and its (k, P) sparse maps.

    The dictionary is learned on a sample of the pixels; the maps are solved for all pixels.
    """
    if alpha is not None and not 0 <= alpha < np.inf:
        raise ThermartError(f"alpha must be zero or more, not {alpha}")
    pixels = np.ascontiguousarray(modes.T, np.float64)
    energies = np.einsum("pm,pm->p", pixels, pixels)
    if alpha is None:
        alpha = _RELATIVE_ALPHA * float(np.sqrt(energies.mean()))
    if not energies.any():
        return np.eye(components, len(modes)), np.zeros((components, len(pixels)))
    with limit_blas_threads():
        sample, weights = _sample_pixels(pixels, components)
        max_iterations = (
            _SAMPLE_ITERATIONS * _SAMPLE_PIXELS // max(len(sample), _SAMPLE_PIXELS // 10)
        )
        dictionary = _learn_dictionary(sample, weights, components, alpha, max_iterations)
    maps = np.empty((components, len(pixels)))

    def solve_blocks(blocks: list[slice]) -> None:
        for block in blocks:
            products = pixels[block] @ dictionary.T
            maps[:, block] = solve_lasso(dictionary @ dictionary.T, products, alpha, 0 * products).T

    map_blocks(solve_blocks, len(pixels), block_size=2 * _SAMPLE_PIXELS)
    return dictionary, maps


def _sample_pixels(pixels: Float64Array, components: int) -> tuple[Float64Array, Float64Array]:
    """Return a sample of `pixels` and its importance weights, sampled by leverage score.

    This favours outliers such as defects.
    """
    if len(pixels) <= _SAMPLE_PIXELS:
        return pixels, np.ones(len(pixels))
    squares = pixels[:, :components] ** 2
    leverage = squares @ (1 / np.maximum(squares.sum(axis=0), np.finfo(np.float32).tiny))
    cumulative = np.cumsum(leverage + leverage.mean())
    step = cumulative[-1] / _SAMPLE_PIXELS
    indices = np.searchsorted(cumulative, (np.arange(_SAMPLE_PIXELS) + 0.5) * step)
    return pixels[indices], step / (leverage[indices] + leverage.mean())


def _learn_dictionary(
    pixels: Float64Array, weights: Float64Array, atom_count: int, alpha: float, max_iterations: int
) -> Float64Array:
    """Alternate sparse coding and dictionary updates with momentum, starting from the PCT basis."""
    dictionary = previous = np.eye(atom_count, pixels.shape[1])
    values = np.zeros((len(pixels), atom_count))
    best, min_cost, descent_count = dictionary, np.inf, 0
    for _ in range(max_iterations):
        values = solve_lasso(dictionary @ dictionary.T, pixels @ dictionary.T, alpha, values)
        residual = np.square(pixels - values @ dictionary).sum(axis=1)
        cost = weights @ (residual / 2 + alpha * np.abs(values).sum(axis=1))
        if cost > min_cost:
            dictionary, descent_count = previous, 0
            continue
        best, gain, min_cost = dictionary, min_cost - cost, cost
        if gain < _TOLERANCE * cost:
            break
        updated = _update_dictionary(dictionary, pixels, values, weights, residual)
        dictionary = _normalize_atoms(
            updated + descent_count / (descent_count + 3) * (updated - previous)
        )
        previous, descent_count = updated, descent_count + 1
    return best


def _update_dictionary(
    dictionary: Float64Array,
    pixels: Float64Array,
    values: Float64Array,
    weights: Float64Array,
    residual: Float64Array,
) -> Float64Array:
    """Update each atom in turn; reinitialise an unused atom from a pixel with a large residual."""
    weighted = values.T * weights
    overlaps, targets = weighted @ values, weighted @ pixels
    dictionary = dictionary.copy()
    for index, energy in enumerate(overlaps.diagonal()):
        if energy > 0:
            atom = dictionary[index] + (targets[index] - overlaps[index] @ dictionary) / energy
        else:
            atom = pixels[np.argsort(-residual)[index % len(pixels)]]
        dictionary[index] = _normalize_atoms(atom)
    return dictionary


def _normalize_atoms(atoms: Float64Array) -> Float64Array:
    norms = np.linalg.norm(atoms, axis=-1, keepdims=True)
    return np.asarray(atoms / np.where(norms > 0, norms, 1))
