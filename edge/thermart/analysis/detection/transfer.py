"""How each pixel follows the view's mean temperature, under any lamp schedule.

Conduction is linear, so a pixel's course is the view's mean course passed through a filter of its
own. That filter is expanded in first-order lags with fixed time constants. The expansion needs no
lamp signal, and since each lag is causal, a fixed number of running sums holds a recording of any
length.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from thermart.analysis.image_ops import resize_image
from thermart.domain.arrays import Float32Array, Float64Array, Mask

TIME_CONSTANTS_S = 0.6 * 2.4 ** np.arange(9)
BAND_COUNT = len(TIME_CONSTANTS_S)
# A combination of bands that is weaker than this share of the mean course fades out.
_MIN_BAND_STRENGTH = 2e-3
_BLOCK_FRAME_COUNT = 16


def compute_lags(
    times_s: Float64Array,
    values: Float64Array,
    time_constants_s: Float64Array,
    state: Float64Array | None = None,
) -> Float64Array:
    """(T, lags): first-order lags that approach `values[n]` from `times_s[n - 1]` on.

    The first row is `state`, or zero.
    """
    gains = -np.expm1(-np.diff(times_s)[:, None] / time_constants_s)
    lags = np.vstack([np.zeros_like(time_constants_s), gains * values[1:, None]])
    if state is not None:
        lags[0] = state
    for previous, row, retained in zip(lags, lags[1:], 1 - gains, strict=False):
        row += retained * previous
    return lags


def compute_basis(
    times_s: Float64Array, levels: Float64Array, state: Float64Array | None = None
) -> Float64Array:
    """(T, 2 + BAND_COUNT): a constant, the mean rise `levels`, and its lags from `state` on."""
    lags = compute_lags(times_s, levels, TIME_CONSTANTS_S, state)
    return np.column_stack([np.ones_like(levels), levels, lags])


@dataclass(frozen=True, kw_only=True)
class TransferSums:
    """The frames' products with each column of `basis`, in the frames' unit."""

    times_s: Float64Array  # (T,)
    basis: Float64Array  # (T, 2 + BAND_COUNT)
    sums: Float64Array  # (2 + BAND_COUNT, h, w)
    noise: float  # standard deviation of one pixel in one frame


@dataclass(frozen=True, kw_only=True)
class TransferImages:
    """Linear filters of the frames, in the frames' unit.

    Attributes
    ----------
    amplitude : (h, w)
        The projection on the paint's mean course: mostly the absorbed light.
    bands : (BAND_COUNT, h, w)
        The departures from that course, from fast to slow. Their noise is at most `noise`.
    filters : (T, 1 + BAND_COUNT)
        The weight of each frame in `amplitude` and in each band.
    mean_course : (T,)
        The paint's mean rise above the first frame.
    band_strengths : (BAND_COUNT,)
        How strongly the schedule excites each band, relative to the mean course.
    """

    amplitude: Float32Array
    bands: Float32Array
    filters: Float64Array
    times_s: Float64Array
    mean_course: Float64Array
    band_strengths: Float64Array
    noise: float


class TransferAccumulator:
    """Collects `TransferSums` from frames, which it averages down to `shape`."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape
        self._first: Float32Array = np.zeros(shape, np.float32)
        self._pending: list[Float32Array] = []
        self._times_s: list[float] = []
        self._basis: Float64Array = np.zeros((0, 2 + BAND_COUNT))
        self._sums: Float64Array = np.zeros((2 + BAND_COUNT, shape[0] * shape[1]))
        self._squares: Float64Array = np.zeros(shape[0] * shape[1])

    def push(self, frame: Float32Array, time_s: float) -> None:
        small = resize_image(frame, self.shape)
        if not self._times_s:
            self._first = small
        self._times_s.append(time_s)
        self._pending.append(small - self._first)
        if len(self._pending) == _BLOCK_FRAME_COUNT:
            self._basis, self._sums, self._squares = self._add_pending()
            self._pending.clear()

    def get_sums(self) -> TransferSums:
        """The sums so far. Calling this does not change later results."""
        basis, sums, squares = self._add_pending()
        sample = slice(None, None, len(squares) // 4000 + 1)
        gram = basis.T @ basis
        gram += 1e-11 * np.trace(gram) * np.eye(len(gram))
        explained = np.sum(sums[:, sample] * np.linalg.solve(gram, sums[:, sample]), axis=0)
        variance = np.median(squares[sample] - explained) / max(len(basis) - len(gram), 1)
        return TransferSums(
            times_s=np.array(self._times_s),
            basis=basis,
            sums=sums.reshape(-1, *self.shape),
            noise=float(np.sqrt(max(variance, 0))),
        )

    def _add_pending(self) -> tuple[Float64Array, Float64Array, Float64Array]:
        if not self._pending:
            return self._basis, self._sums, self._squares
        # The last row so far starts the lags, so it is computed again and dropped.
        overlap = min(len(self._basis), 1)
        levels = np.array([0.0] * overlap + [cv2.mean(frame)[0] for frame in self._pending])
        state = self._basis[-1, 2:] if overlap else None
        rows = compute_basis(np.array(self._times_s[-len(levels) :]), levels, state)[overlap:]
        block = np.array(self._pending, np.float64).reshape(len(rows), -1)
        return (
            np.vstack([self._basis, rows]),
            self._sums + rows.T @ block,
            self._squares + np.einsum("tp,tp->p", block, block),
        )


def compute_transfer_images(sums: TransferSums, paint: Mask | None = None) -> TransferImages:
    """Separate amplitude from departures; the mean course is that of the `paint`, or of all."""
    means = sums.basis[:, 1:].mean(0)
    basis = sums.basis[:, 1:] - means  # a pixel's resting level carries no information
    products = sums.sums[1:] - means[:, None, None] * sums.sums[0]
    gram = basis.T @ basis
    course = np.eye(len(gram))[0]
    if paint is not None and paint.any():
        ridge = 1e-7 * gram[0, 0] * np.eye(len(gram))
        course = np.linalg.solve(gram + ridge + 1e-30, products[:, paint].mean(1))
    unit_course = course / max(np.sqrt(course @ gram @ course), 1e-30)

    differences = (np.eye(len(gram), k=-1) - np.eye(len(gram)))[:, :-1]
    departures = differences - np.outer(unit_course, unit_course @ gram @ differences)
    departures /= max(np.sqrt(gram[0, 0]), 1e-30)
    band_gram = departures.T @ gram @ departures
    # Symmetric orthogonalisation keeps each band near its own time constant under any schedule.
    variances, axes = np.linalg.eigh(band_gram)
    whitening = (axes / np.sqrt(np.maximum(variances, 0) + _MIN_BAND_STRENGTH**2)) @ axes.T
    mixing = np.column_stack([unit_course, departures @ whitening])
    images = np.tensordot(mixing.T, products, 1).astype(np.float32)
    return TransferImages(
        amplitude=images[0],
        bands=images[1:],
        filters=basis @ mixing,
        times_s=sums.times_s,
        mean_course=sums.basis[:, 1:] @ course,
        band_strengths=np.sqrt(np.maximum(np.diag(band_gram), 0)),
        noise=sums.noise,
    )
