"""Heat conduction in a three-dimensional solid, reduced to a few decaying modes.

The finite-volume equation C dT/dt = -K T + q is linear. It is projected on its own solutions at a
series of Laplace frequencies (a rational Krylov space), so one solve serves every lamp schedule,
and a time step of any length is exact.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

Cells = NDArray[np.float32]

FREQUENCIES_HZ = np.geomspace(0.002, 4.0, 14).tolist()
_MAX_ITERATION_COUNT = 60
_SOLVER_TOLERANCE = 0.02
# Above 1, the column solves converge by themselves, so the preconditioner is positive definite.
_LATERAL_DAMPING = 1.2


@dataclass(frozen=True, kw_only=True)
class Solid:
    """Cells (Z, H, W), front layer first, in SI units. No heat leaves through the sides."""

    pitch_m: float
    thickness_m: Cells  # (Z,)
    capacity: Cells  # J/(m³ K)
    conductivity: Cells  # (3, Z, H, W): through the layers, down the rows, along the rows
    gaps: Cells  # (Z - 1, H, W): contact resistance under each layer, m² K/W
    absorbed: Cells  # W/m² in each cell while the lamps are on
    loss: float  # W/(m² K), from the front and the back


@dataclass(frozen=True)
class ThermalModes:
    """The front's rise, t seconds after switching on, is sum(maps * (1 - exp(-rates * t)))."""

    rates_hz: NDArray[np.float64]
    maps_k: Cells


class _ThermalNetwork:
    """The solid as heat capacities joined by conductances, all per unit of front area."""

    def __init__(self, solid: Solid) -> None:
        thickness = solid.thickness_m[:, None, None]
        through, down, along = 0.5 / solid.conductivity
        sideways = thickness / np.float32(solid.pitch_m**2)
        through = through * thickness
        self.capacity = solid.capacity * thickness
        self.loss = solid.loss
        self.conductances = (
            1 / (through[:-1] + through[1:] + solid.gaps),
            sideways / (down[:, :-1] + down[:, 1:]),
            sideways / (along[:, :, :-1] + along[:, :, 1:]),
        )

    def compute_diagonal(self, lateral_weight: float) -> Cells:
        """Return the diagonal of K, with its lateral terms multiplied by `lateral_weight`."""
        diagonal = np.zeros_like(self.capacity)
        diagonal[[0, -1]] = self.loss
        for axis, conductance in enumerate(self.conductances):
            weighted = conductance * (lateral_weight if axis else 1)
            for side in slice(None, -1), slice(1, None):
                diagonal[(slice(None),) * axis + (side,)] += weighted
        return diagonal

    def compute_outflow(self, rise: Cells) -> Cells:
        """Return K T, the heat flow out of each cell."""
        outflow = np.zeros_like(rise)
        outflow[[0, -1]] = self.loss * rise[[0, -1]]
        for axis, conductance in enumerate(self.conductances):
            flow = np.diff(rise, axis=axis)
            flow *= conductance
            outflow[(slice(None),) * axis + (slice(None, -1),)] -= flow
            outflow[(slice(None),) * axis + (slice(1, None),)] += flow
        return outflow


class _ColumnSolver:
    """Solves a tridiagonal system in depth at every pixel; `diagonal` is overwritten."""

    def __init__(self, diagonal: Cells, conductances: Cells) -> None:
        for layer, conductance in enumerate(conductances):
            diagonal[layer + 1] -= conductance**2 / diagonal[layer]
        self._pivots, self._multipliers = diagonal, conductances / diagonal[:-1]

    def solve_in_place(self, heat: Cells) -> Cells:
        for layer, multiplier in enumerate(self._multipliers):
            heat[layer + 1] += multiplier * heat[layer]
        heat /= self._pivots
        for layer in reversed(range(len(self._multipliers))):
            heat[layer] += self._multipliers[layer] * heat[layer + 1]
        return heat


class _LayeredPreconditioner:
    """The exact inverse for laterally uniform layers, which preconditions the real solid.

    A cosine transform separates the spatial frequencies; each leaves a tridiagonal system in depth.
    """

    def __init__(self, network: _ThermalNetwork) -> None:
        def compute_layer_medians(cells: Cells) -> Cells:
            return np.asarray(np.median(cells[:, ::4, ::4], axis=(1, 2), keepdims=True))

        def compute_laplacian_eigenvalues(size: int) -> Cells:
            return np.asarray(2 - 2 * np.cos(np.pi * np.arange(size) / size), np.float32)

        _, height, width = network.capacity.shape
        self._through, down, along = map(compute_layer_medians, network.conductances)
        self._capacity = compute_layer_medians(network.capacity)
        self._diagonal = down * compute_laplacian_eigenvalues(height)[
            :, None
        ] + along * compute_laplacian_eigenvalues(width)
        self._diagonal[:-1] += self._through
        self._diagonal[1:] += self._through
        self._diagonal[[0, -1]] += network.loss

    def create_solver(self, frequency_hz: float) -> Callable[[Cells], Cells]:
        columns = _ColumnSolver(self._diagonal + frequency_hz * self._capacity, self._through)

        def solve_layers(heat: Cells) -> Cells:
            spectrum = columns.solve_in_place(np.asarray(fft.dctn(heat, axes=(1, 2), norm="ortho")))
            return np.asarray(fft.idctn(spectrum, axes=(1, 2), norm="ortho", overwrite_x=True))

        return solve_layers


def _solve_at_frequency(
    network: _ThermalNetwork,
    preconditioner: _LayeredPreconditioner,
    frequency_hz: float,
    heat: Cells,
) -> Cells:
    """Solve (K + s C) T = heat by preconditioned conjugate gradients.

    The uniform layers resolve lateral flow. A solve of each column before and after them resolves
    gaps, nails and other local departures from those layers.
    """
    stored = frequency_hz * network.capacity
    solve_layers = preconditioner.create_solver(frequency_hz)
    diagonal = stored + network.compute_diagonal(_LATERAL_DAMPING)
    columns = _ColumnSolver(diagonal, network.conductances[0])

    def apply_operator(rise: Cells) -> Cells:
        return network.compute_outflow(rise) + stored * rise

    def apply_preconditioner(residual: Cells) -> Cells:
        rise = columns.solve_in_place(residual.copy())
        rise += solve_layers(residual - apply_operator(rise))
        rise += columns.solve_in_place(residual - apply_operator(rise))
        return rise

    rise = np.zeros_like(heat)
    direction = apply_preconditioner(heat)
    initial_error = error = np.vdot(heat, direction)
    for _ in range(_MAX_ITERATION_COUNT):
        response = apply_operator(direction)
        step = error / np.vdot(direction, response)
        rise += step * direction
        heat = heat - step * response
        correction = apply_preconditioner(heat)
        error, previous = np.vdot(heat, correction), error
        if error <= initial_error * _SOLVER_TOLERANCE**2:
            return np.asarray(rise + correction, np.float32)
        direction = correction + error / previous * direction
    return rise


def reduce_to_modes(solid: Solid, frequencies_hz: Sequence[float] = FREQUENCIES_HZ) -> ThermalModes:
    """Compute the modes of the front surface's response to the lamps."""
    network = _ThermalNetwork(solid)
    preconditioner = _LayeredPreconditioner(network)
    shape, mode_count = solid.capacity.shape, len(frequencies_hz)
    capacity, source = network.capacity.ravel(), solid.absorbed.ravel()
    basis = np.zeros((mode_count, source.size), np.float32)
    stiffness, drive = np.zeros((mode_count, mode_count)), np.zeros(mode_count)
    residual = solid.absorbed
    for index, frequency_hz in enumerate(frequencies_hz):
        previous_basis = basis[:index]
        if index:
            reduced = stiffness[:index, :index] + frequency_hz * np.eye(index)
            weights = np.linalg.solve(reduced, drive[:index]).astype(np.float32)
            guess = (weights @ previous_basis).reshape(shape)
            stored = frequency_hz * network.capacity * guess
            residual = solid.absorbed - network.compute_outflow(guess) - stored
        vector = _solve_at_frequency(network, preconditioner, frequency_hz, residual).ravel()
        for _ in range(2):  # one Gram-Schmidt pass is not enough in float32
            vector -= (previous_basis @ (capacity * vector)) @ previous_basis
        basis[index] = vector / np.sqrt(np.vdot(vector, capacity * vector))
        outflow = network.compute_outflow(basis[index].reshape(shape)).ravel()
        stiffness[index, : index + 1] = stiffness[: index + 1, index] = basis[: index + 1] @ outflow
        drive[index] = basis[index] @ source
    rates_hz, eigenvectors = np.linalg.eigh(stiffness)
    front = basis.reshape(mode_count, *shape)[:, 0]
    maps = np.tensordot((eigenvectors * (drive @ eigenvectors / rates_hz)).T, front, axes=1)
    return ThermalModes(rates_hz, maps.astype(np.float32))
