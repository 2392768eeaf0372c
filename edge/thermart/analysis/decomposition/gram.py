"""PCT through the Gram matrix of frame differences, computed in blocks of pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from thermart.domain.arrays import Float32Array, Float64Array, Mask
from thermart.domain.units import MAX_PIXEL_MAGNITUDE
from thermart.errors import ThermartError
from thermart.utils.parallel import limit_blas_threads, map_blocks

Eigensolver = Callable[[Float64Array, int], tuple[Float64Array, Float64Array]]


def compute_top_eigenpairs_numpy(
    matrix: Float64Array, count: int
) -> tuple[Float64Array, Float64Array]:
    """As `compute_top_eigenpairs`, three times slower per call but without importing SciPy."""
    values, vectors = np.linalg.eigh(matrix)
    return values[-count:], vectors[:, -count:]


def compute_top_eigenpairs(matrix: Float64Array, count: int) -> tuple[Float64Array, Float64Array]:
    """Return the top `count` eigenvalues of symmetric `matrix`, ascending, and their vectors."""
    size, (solve, blas) = len(matrix), _load_lapack()
    with blas.limit(limits=1):
        # A small `lwork` makes LAPACK use a small block size, which is a third faster here.
        values, vectors, found_count, _, error_code = solve(
            matrix.T, range="I", il=size - count + 1, iu=size, lwork=12 * size, lower=1
        )
    if error_code or found_count != count:
        return compute_top_eigenpairs_numpy(matrix, count)
    return values[:count], vectors


@cache
def _load_lapack() -> tuple[Any, Any]:
    """Return the eigensolver and a thread pool controller that includes SciPy's own BLAS."""
    from scipy.linalg import lapack

    return lapack.dsyevx, ThreadpoolController().select(user_api="blas")


BLOCK_SIZE = 2048
VALID_VALUE_RULE = f"finite and within ±{MAX_PIXEL_MAGNITUDE:g}"
# An eigenvalue below this fraction of the squared terms that sum to it is rounding error.
_ROUNDING_TOLERANCE = 1e-7


def is_valid_value(values: NDArray[Any]) -> Mask:
    """Return a mask of the values that satisfy `VALID_VALUE_RULE`."""
    return np.asarray(np.abs(values) < np.float32(MAX_PIXEL_MAGNITUDE))


def check_any_valid(is_valid: Mask) -> None:
    """Raise a `ThermartError` if the mask from `is_valid_value` is all false."""
    if not is_valid.any():
        raise ThermartError(
            f"PCT needs values that are {VALID_VALUE_RULE}, and the frames have none"
        )


def check_component_count(components: int, *, name: str = "components") -> None:
    if components < 1:
        raise ThermartError(f"{name} must be at least 1, not {components}")


@dataclass(frozen=True)
class DifferenceBasis:
    """The linear map from stored rows to a centred sequence.

    The first `mode_count` rows are already centred. Each other row is the difference between two
    consecutive points, and `weights` holds the number of frames that each point represents.
    """

    weights: Float64Array
    mode_count: int = 0

    def center_rows(self, rows: Float64Array) -> Float64Array:
        """Return rows whose scatter matrix equals that of the centred sequence."""
        points = np.zeros((len(self.weights), rows.shape[1]))
        np.cumsum(rows[self.mode_count :], axis=0, out=points[1:])
        points -= self.weights @ points / self.weights.sum()
        points *= np.sqrt(self.weights)[:, None]
        return np.concatenate([rows[: self.mode_count], points]) if self.mode_count else points

    def compute_filters(
        self, gram: Float64Array, count: int, solve: Eigensolver = compute_top_eigenpairs
    ) -> Float32Array:
        """Return (count, rows) weights that map the rows to singular value × unit-norm map.

        They are ordered by decreasing singular value, and are zero beyond the sequence's rank.
        """
        with limit_blas_threads():
            scatter = self.center_rows(self.center_rows(gram).T)
            solved_count = min(count, len(gram))
            filters = np.zeros((count, len(gram)), np.float32)
            if not solved_count:
                return filters
            values, vectors = solve(scatter, solved_count)
            # Apply the transpose of `center_rows`.
            points = vectors[self.mode_count :] * np.sqrt(self.weights)[:, None]
            points -= np.outer(self.weights / self.weights.sum(), points.sum(axis=0))
            differences = np.cumsum(points[:0:-1], axis=0)[::-1]
            weights = np.concatenate([vectors[: self.mode_count], differences])
            is_significant = values > np.maximum(
                _ROUNDING_TOLERANCE * gram.diagonal() @ weights**2, 1e-13 * values[-1]
            )
        filters[:solved_count] = (weights * is_significant).T[::-1]
        return filters


def compute_gram(get_rows: Callable[[slice], Float32Array], pixel_count: int) -> Float64Array:
    """Return the Gram matrix of the rows that `get_rows` returns for each block of pixels."""

    def sum_blocks(blocks: list[slice]) -> Float64Array:
        first, *others = blocks
        total = _multiply_by_transpose(get_rows(first)).astype(np.float64)
        for block in others:
            total += _multiply_by_transpose(get_rows(block))
        return total

    total, *others = map_blocks(sum_blocks, pixel_count, block_size=2 * BLOCK_SIZE)
    for partial_sum in others:
        total += partial_sum
    return total


def _multiply_by_transpose(rows: Float32Array) -> Float32Array:
    product: Float32Array = rows @ rows.T
    return product


def project_rows(
    filters: Float32Array, get_rows: Callable[[slice], Float32Array], pixel_count: int
) -> Float32Array:
    """Return `filters @ rows`, where `get_rows` returns the rows for each block of pixels."""
    maps = np.empty((len(filters), pixel_count), np.float32)

    def project_blocks(blocks: list[slice]) -> None:
        for block in blocks:
            np.matmul(filters, get_rows(block), out=maps[:, block])

    map_blocks(project_blocks, pixel_count, block_size=BLOCK_SIZE)
    return maps


def compute_reciprocal(values: NDArray[np.floating]) -> Float32Array:
    """Return `1 / values` where `values` is positive, and 0 elsewhere."""
    result = np.zeros(values.shape, np.float32)
    np.divide(1, values, out=result, where=values > 0)
    return result


def normalize_maps(
    maps: Float32Array, *, sign_reference: Float32Array | None = None
) -> Float32Array:
    """Scale (k, P) `maps` in place to unit norm, and fix their signs.

    Each map correlates positively with its counterpart in `sign_reference`. Without one, its
    third moment is positive, which makes its largest features bright.
    """
    maps *= compute_reciprocal(np.sqrt(np.einsum("kp,kp->k", maps, maps)))[:, None]
    for index, component in enumerate(maps):
        correlation = (
            0
            if sign_reference is None
            else np.einsum("p,p", component, sign_reference[index].ravel())
        )
        if (correlation or np.einsum("p,p,p", component, component, component)) < 0:
            component *= -1
    return maps
