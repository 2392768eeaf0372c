"""Principal component thermography, one frame at a time."""

from collections.abc import Callable, Iterable

import cv2
import numpy as np
from numpy.typing import ArrayLike

from thermart.analysis.decomposition.gram import (
    BLOCK_SIZE,
    DifferenceBasis,
    check_any_valid,
    check_component_count,
    compute_gram,
    compute_reciprocal,
    compute_top_eigenpairs_numpy,
    is_valid_value,
    normalize_maps,
    project_rows,
)
from thermart.domain.arrays import Float32Array, Float64Array
from thermart.errors import ThermartError
from thermart.utils.parallel import limit_blas_threads, map_blocks

EXACT_FRAMES = 600
_MAX_RETAINED_MODES = 64
_ROW_PADDING = 80
_BATCH_SIZE = 16
_VALUES_PER_BLOCK = 3_000_000


def compute_frame_capacity(megabytes: float, pixel_count: int) -> int:
    """Return the `exact_frames` that keeps an `IncrementalPCT` within `megabytes` of memory."""
    return min(EXACT_FRAMES, max(64, int(megabytes * 1e6 / (4 * pixel_count))))


class IncrementalPCT:
    """The PCT of the frames pushed so far.

    Parameters
    ----------
    shape : (H, W)
    components : int
        Number of maps.
    standardize : bool
        Also scale each pixel to unit variance. A new frame changes every pixel's scale, so
        each `maps` then costs as much as `pct`.
    exact_frames : int
        Up to this many frames, all are kept (4 bytes a pixel) and the maps are exact. Whenever
        the buffer is full it is truncated to its leading modes, which bounds memory and time.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        components: int = 8,
        *,
        standardize: bool = False,
        exact_frames: int = EXACT_FRAMES,
    ) -> None:
        check_component_count(components)
        if len(shape) != 2 or min(shape) < 1:
            raise ThermartError(f"shape must be (height, width), not {shape}")
        self.shape = (int(shape[0]), int(shape[1]))
        self.components = components
        self.standardize = standardize
        self.frame_count = 0
        self._pixel_count = pixel_count = self.shape[0] * self.shape[1]
        self._retained_rank = max(min(_MAX_RETAINED_MODES, exact_frames // 3), 2 * components)
        # Untouched pages use no memory. A row stride that is a multiple of 4 kB would map all
        # rows to the same cache sets, so each row is padded with zeros.
        capacity = max(exact_frames, 2 * self._retained_rank + 2)
        self._rows = np.zeros((capacity, pixel_count + _ROW_PADDING), np.float32)
        self._mode_count = 0
        self._weights = [1.0]
        self._gram = np.zeros((0, 0))
        self._previous_maps: Float32Array | None = None
        self._last_frame: Float32Array | Float64Array = np.full(pixel_count, np.nan, np.float32)
        # Per pixel, relative to its first valid value: the latest value, sum and sum of squares.
        self._rise, self._sum, self._square_sum = np.zeros((3, pixel_count))

    def push(self, frame: ArrayLike) -> None:
        """Add an (H, W) frame. A non-finite value is replaced by the pixel's previous value."""
        values = np.asarray(frame)
        if values.shape != self.shape:
            raise ThermartError(f"frame must have shape {self.shape}, not {values.shape}")
        values = values.astype(np.result_type(values.dtype, np.float32), order="C").ravel()
        if not (is_valid := is_valid_value(values)).all():
            values = np.where(is_valid, values, self._last_frame)
        if self.frame_count:
            if self._row_count == len(self._rows):
                self._truncate_rank()
            difference = np.subtract(values, self._last_frame, out=self._append_row(weight=1))[None]
            cv2.patchNaNs(difference, 0)
            cv2.accumulate(difference, self._rise[None])
            self._sum += self._rise
            cv2.accumulateSquare(self._rise[None], self._square_sum[None])
        self._last_frame = values
        self.frame_count += 1

    def maps(self) -> Float32Array:
        """Return (components, H, W) maps as `pct` does, with the signs of the previous call."""
        self._check_any_valid()
        if self.standardize:
            maps = self._decompose_rows(self.components, standardize=True)
        else:
            maps = self._project_rows(
                self._basis.compute_filters(self._update_gram(), self.components)
            )
        self._previous_maps = normalize_maps(maps, sign_reference=self._previous_maps)
        return maps.reshape(-1, *self.shape).copy()

    def compute_final_maps(
        self, *, standardize: bool = False, extra_frames: Float32Array | None = None
    ) -> Float32Array:
        """Compute the maps without cached state, so that earlier calls affect no sign or bit.

        `extra_frames` holds (N, H, W) finite frames to include in this call only.
        """
        self._check_any_valid()
        maps = self._decompose_rows(
            self.components, standardize=standardize, extra_frames=extra_frames
        )
        return normalize_maps(maps).reshape(-1, *self.shape)

    def compute_refined_maps(
        self, frames: Iterable[ArrayLike], standardize_flags: Iterable[bool] = (False, True)
    ) -> list[Float32Array]:
        """Refine the final maps for each of `standardize_flags` in a second pass over `frames`.

        This changes them only after a rank truncation, and only components near the noise level.
        """
        self._check_any_valid()
        norms = self._compute_pixel_norms()
        mean = np.nan_to_num(self._last_frame - self._rise + self._sum / self.frame_count)
        scales = {False: np.ones(self._pixel_count, np.float32), True: compute_reciprocal(norms)}
        refiners = [
            PowerIterationRefiner(
                self._decompose_rows(self.components, standardize=standardize),
                scales[standardize],
                float(np.square(norms * scales[standardize]).sum()),
                self.frame_count,
            )
            for standardize in standardize_flags
        ]
        batch = np.empty((_BATCH_SIZE, self._pixel_count), np.float32)
        centered = -self._sum / self.frame_count
        with limit_blas_threads():
            for index, frame in enumerate(frames):
                np.subtract(
                    np.ravel(frame), mean, out=centered, where=is_valid_value(np.ravel(frame))
                )
                batch[index % _BATCH_SIZE] = centered
                if (index + 1) % _BATCH_SIZE == 0 or index + 1 == self.frame_count:
                    for refiner in refiners:
                        refiner.add_frames(batch[: index % _BATCH_SIZE + 1])
            return [refiner.compute_maps().reshape(-1, *self.shape) for refiner in refiners]

    def compute_modes(self, count: int, *, final: bool = False) -> Float32Array:
        """Return the `count` leading centred maps, each multiplied by its singular value."""
        if final:
            modes = self._decompose_rows(count)
        else:
            modes = self._project_rows(self._basis.compute_filters(self._update_gram(), count))
        return modes.reshape(-1, *self.shape)

    @property
    def is_exact(self) -> bool:
        """Whether no rank truncation has occurred."""
        return not self._mode_count

    @property
    def _row_count(self) -> int:
        return self._mode_count + len(self._weights) - 1

    @property
    def _basis(self) -> DifferenceBasis:
        return DifferenceBasis(np.array(self._weights), self._mode_count)

    def _check_any_valid(self) -> None:
        if self.frame_count > 1:
            check_any_valid(np.isfinite(self._last_frame))

    def _compute_pixel_norms(self) -> Float64Array:
        """Return the L2 norm of each pixel's centred time series."""
        return np.sqrt(np.maximum(self._square_sum - self._sum**2 / max(self.frame_count, 1), 0))

    def _get_rows(self, block: slice) -> Float32Array:
        return self._rows[: self._row_count, block]

    def _project_rows(self, filters: Float32Array) -> Float32Array:
        return project_rows(filters, self._get_rows, self._pixel_count)

    def _append_row(self, *, weight: float) -> Float32Array:
        """Allocate the row for the difference to a point that represents `weight` frames."""
        self._weights.append(weight)
        return self._rows[self._row_count - 1, : self._pixel_count]

    def _update_gram(self) -> Float64Array:
        cached_count, row_count = len(self._gram), self._row_count
        if cached_count < row_count // 2:
            self._gram = compute_gram(self._get_rows, self._pixel_count)
        elif cached_count < row_count:
            gram = np.empty((row_count, row_count))
            gram[:cached_count, :cached_count] = self._gram

            def fill_blocks(blocks: list[slice]) -> None:
                for rows in blocks:
                    # Unlike `@`, `dot` releases the GIL even when its result is small.
                    gram[rows, cached_count:] = np.dot(
                        self._rows[rows], self._rows[cached_count:row_count].T
                    )

            map_blocks(
                fill_blocks, row_count, block_size=max(16, _VALUES_PER_BLOCK // self._pixel_count)
            )
            # A difference's noise correlates with itself and the previous difference. These two
            # products are by far the largest, so they use pairwise summation to limit rounding.
            for row in range(cached_count, row_count):
                pair = slice(max(row - 1, 0), row + 1)
                products = self._rows[pair] * self._rows[row]
                gram[pair, row] = gram[row, pair] = products.sum(axis=1)
            gram[cached_count:] = gram[:, cached_count:].T
            self._gram = gram
        return self._gram

    def _decompose_rows(
        self, count: int, *, standardize: bool = False, extra_frames: Float32Array | None = None
    ) -> Float32Array:
        weights = self._weights
        get_rows: Callable[[slice], Float32Array] = self._get_rows
        if extra_frames is not None:
            if standardize:
                raise NotImplementedError("extra_frames requires standardize=False")
            flat = extra_frames.reshape(len(extra_frames), -1)
            first_difference = np.nan_to_num(flat[:1] - self._last_frame).astype(np.float32)
            weights = weights + [1.0] * len(extra_frames)

            def get_rows(block: slice) -> Float32Array:
                differences = np.diff(flat[:, block], axis=0)
                return np.concatenate(
                    [self._get_rows(block), first_difference[:, block], differences]
                )

        elif standardize:
            scale = compute_reciprocal(self._compute_pixel_norms())

            def get_rows(block: slice) -> Float32Array:
                return self._get_rows(block) * scale[block]

        basis = DifferenceBasis(np.array(weights), self._mode_count)
        filters = basis.compute_filters(
            compute_gram(get_rows, self._pixel_count), count, compute_top_eigenpairs_numpy
        )
        if standardize:
            return self._project_rows(filters) * scale
        return project_rows(filters, get_rows, self._pixel_count)

    def _truncate_rank(self) -> None:
        gram = compute_gram(self._get_rows, self._pixel_count)
        filters = self._basis.compute_filters(
            gram, self._retained_rank, compute_top_eigenpairs_numpy
        )

        def project_blocks(blocks: list[slice]) -> None:
            for block in blocks:
                self._rows[: self._retained_rank, block] = filters @ self._get_rows(block)

        map_blocks(project_blocks, self._pixel_count, block_size=BLOCK_SIZE)
        # The basis restarts at the mean, which represents every frame so far. The latest frame
        # follows with weight 0, because that mean already includes it.
        self._mode_count, self._weights = self._retained_rank, [float(self.frame_count)]
        self._append_row(weight=0)[:] = self._rise - self._sum / self.frame_count
        self._gram = np.zeros((0, 0))


# Rank truncation does not affect a component with more than this multiple of the noise energy.
_MIN_UNAFFECTED_ENERGY_RATIO = 100


class PowerIterationRefiner:
    """Refines (k, P) `modes`, each a singular value times its map, by one shifted power iteration.

    The modes decompose `frame_count` centred frames, multiplied by `scale`, whose squares sum to
    `energy`.
    """

    def __init__(
        self, modes: Float32Array, scale: Float32Array, energy: float, frame_count: int
    ) -> None:
        energies = np.einsum("kp,kp->k", modes, modes, dtype=np.float64)
        self._noise_energy = min(
            (energy - energies.sum()) / max(frame_count - 1 - len(modes), 1), energies[-1]
        )
        self._is_weak = energies < _MIN_UNAFFECTED_ENERGY_RATIO * self._noise_energy
        self._maps, self._scale = normalize_maps(modes), scale
        self._probes = self._maps[self._is_weak] * scale
        self._sums = np.zeros_like(self._probes)

    def add_frames(self, centered: Float32Array) -> None:
        """Accumulate the next (n, P) centred frames."""
        self._sums += (self._probes @ centered.T) @ centered

    def compute_maps(self) -> Float32Array:
        """Return (k, P) maps of unit norm. Call it after adding every frame."""
        maps, initial = self._maps.astype(np.float64), self._maps[self._is_weak].astype(np.float64)
        iterated = self._sums * self._scale - self._noise_energy * initial
        rotation = np.linalg.eigh(initial @ iterated.T)[1][:, ::-1]
        maps[self._is_weak] = rotation.T @ iterated
        for index in np.flatnonzero(self._is_weak):
            maps[index] -= (maps[:index] @ maps[index]) @ maps[:index]
            maps[index] *= compute_reciprocal(np.linalg.norm(maps[index], axis=0, keepdims=True))
        return normalize_maps(maps.astype(np.float32))
