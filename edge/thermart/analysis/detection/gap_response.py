"""The change that an air gap makes to the surface's temperature, under any lamp schedule.

The change is a linear filter of the sound paint's course, with coefficients on that course and on
its lags. The layers are solved by thermal quadrupoles [1]_. For a disc, the temperature jump across
the gap is a Galerkin fit in the Hankel domain.

References
----------
.. [1] D. Maillet et al., Thermal Quadrupoles, Wiley (2000), chapters 3 and 4.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from thermart.analysis.detection.transfer import TIME_CONSTANTS_S, TransferImages, compute_lags
from thermart.domain.arrays import Float64Array

type _Spectrum = NDArray[np.complex128]


class Layer(NamedTuple):
    """Conductivity is through the layer, in W/(m K); capacity is in J/(m³ K)."""

    thickness_mm: float
    conductivity: float
    capacity: float
    lateral_conductivity_ratio: float = 1.0


type Layers = tuple[Layer, ...]

_PAINT = Layer(0.11, 0.31, 1.7e6)
_CANVAS = Layer(0.7, 0.11, 1.0e6, 1.6)
NOMINAL_LAYERS: dict[str, Layers] = {
    "panel": (_PAINT, Layer(1.4, 0.42, 1.27e6), Layer(17, 0.135, 0.85e6, 1.5)),
    "canvas": (_PAINT, Layer(0.25, 0.42, 1.27e6), _CANVAS, Layer(0.15, 0.26, 1.9e6), _CANVAS),
    "wall": (_PAINT, Layer(21, 0.65, 1.47e6), Layer(130, 1.15, 1.77e6)),
}
RELATIVE_RADII = np.concatenate([np.linspace(0, 1.5, 31), np.geomspace(1.6, 6, 12)])
"""The distances from a disc's centre, in disc radii, at which its profile is computed."""

_AIR_W_MK = 0.025
_RADIATION_W_M2K = 5.0
_SURFACE_LOSS_W_M2K = 10.0
# The real part weights the fit towards the duration of a recording.
_LAPLACE_FREQUENCIES_HZ = 1e-3 + 1j * np.geomspace(5e-4, 3, 14)
# Wavenumbers times the disc's radius: dense near zero, and even where Bessel functions oscillate.
_WAVENUMBER_EDGES = np.concatenate([[0], np.geomspace(0.02, 2, 24), np.arange(2.4, 70, 0.4)])
_WAVENUMBERS = (_WAVENUMBER_EDGES[1:] + _WAVENUMBER_EDGES[:-1]) / 2
_WAVENUMBER_WEIGHTS = _WAVENUMBERS * np.diff(_WAVENUMBER_EDGES)


def _split_layers(layers: Layers, depth_mm: float) -> tuple[list[Layer], list[Layer]]:
    """Return the layers above and below `depth_mm`, each ordered towards that depth."""
    above, below, top_mm = [], [], 0.0
    for layer in layers:
        above_mm = min(max(depth_mm - top_mm, 0), layer.thickness_mm)
        if above_mm > 0:
            above.append(layer._replace(thickness_mm=above_mm))
        if above_mm < layer.thickness_mm:
            below.append(layer._replace(thickness_mm=layer.thickness_mm - above_mm))
        top_mm += layer.thickness_mm
    return above, below[::-1]


def _solve_stack(
    layers: list[Layer], wavenumbers_per_m: Float64Array, outer_admittance: _Spectrum | float
) -> tuple[_Spectrum, _Spectrum]:
    """Return the inner face's admittance, and the outer face's temperature over the inner face's.

    Both are (frequencies, wavenumbers). `layers` run from the outer face to the inner.
    """
    gain = np.ones((len(_LAPLACE_FREQUENCIES_HZ), len(wavenumbers_per_m)), np.complex128)
    admittance = outer_admittance * gain
    for layer in layers:
        decay_per_m = np.sqrt(
            layer.lateral_conductivity_ratio * wavenumbers_per_m**2
            + _LAPLACE_FREQUENCIES_HZ[:, None] * layer.capacity / layer.conductivity
        )
        characteristic = layer.conductivity * decay_per_m
        attenuation = np.exp(-1e-3 * layer.thickness_mm * decay_per_m)
        reflection = (characteristic - admittance) / (characteristic + admittance)
        echo = reflection * attenuation**2
        gain = gain * attenuation * (1 + reflection) / (1 + echo)
        admittance = characteristic * (1 - echo) / (1 + echo)
    return admittance, gain


def _solve_interface(
    layers: Layers, depth_mm: float, wavenumbers_per_m: Float64Array
) -> tuple[_Spectrum, _Spectrum, _Spectrum]:
    """Return three transfer functions of the interface at `depth_mm`.

    They are the sound flux through it per unit of surface temperature, and the flux lost and the
    surface temperature gained per unit of temperature jump across it.
    """
    above, below = _split_layers(layers, depth_mm)
    upward, surface_gain = _solve_stack(above, wavenumbers_per_m, _SURFACE_LOSS_W_M2K)
    downward, _ = _solve_stack(below, wavenumbers_per_m, _SURFACE_LOSS_W_M2K)
    uniform = np.zeros(1)
    backing, _ = _solve_stack(below, uniform, _SURFACE_LOSS_W_M2K)
    _, interface_gain = _solve_stack(above[::-1], uniform, backing)
    upper_fraction = downward / (upward + downward)
    return backing * interface_gain, upward * upper_fraction, surface_gain * upper_fraction


def _compute_conductance(gap_mm: float) -> float:
    return _AIR_W_MK / (1e-3 * gap_mm) + _RADIATION_W_M2K


@functools.cache
def _compute_lag_fit() -> Float64Array:
    """Return the least-squares map from a spectrum's real and imaginary parts to coefficients."""
    lags = 1 / (1 + np.outer(_LAPLACE_FREQUENCIES_HZ, np.append(0, TIME_CONSTANTS_S)))
    return np.linalg.pinv(np.vstack([lags.real, lags.imag]))


def _fit_lags(spectra: _Spectrum) -> Float64Array:
    """Return read-only coefficients (n, 1 + BAND_COUNT) for `spectra` (frequencies, n)."""
    coefficients: Float64Array = (_compute_lag_fit() @ np.vstack([spectra.real, spectra.imag])).T
    coefficients.flags.writeable = False
    return coefficients


@functools.cache
def _compute_disc_basis() -> tuple[Float64Array, Float64Array, Float64Array, Float64Array]:
    """Return the unit disc's trial functions as integrals, Gram matrix and Hankel transforms.

    The last array is the inverse transform to `RELATIVE_RADII`. The functions vanish at the rim,
    over widths from the whole radius to a thin boundary layer.
    """
    radii = (np.arange(100) + 0.5) / 100
    functions = np.stack([np.sqrt(1 - radii**2), *(1 - radii**power for power in (2, 6, 18, 54))])
    weighted = functions * radii / len(radii)
    return (
        weighted.sum(1),
        weighted @ functions.T,
        weighted @ scipy.special.j0(np.outer(radii, _WAVENUMBERS)),
        _WAVENUMBER_WEIGHTS[:, None] * scipy.special.j0(np.outer(_WAVENUMBERS, RELATIVE_RADII)),
    )


@functools.lru_cache(maxsize=1024)
def compute_disc_profile(
    layers: Layers, depth_mm: float, gap_mm: float, diameter_mm: float
) -> Float64Array:
    """Return the coefficients (len(RELATIVE_RADII), 1 + BAND_COUNT) around a circular gap."""
    integrals, gram, transforms, inverse_transform = _compute_disc_basis()
    flux, admittance, gain = _solve_interface(layers, depth_mm, _WAVENUMBERS / (5e-4 * diameter_mm))
    stiffness = (admittance * _WAVENUMBER_WEIGHTS)[:, None] * transforms @ transforms.T
    jumps = flux * np.linalg.solve(stiffness + _compute_conductance(gap_mm) * gram, integrals)
    return _fit_lags(gain * (jumps @ transforms) @ inverse_transform)


def compute_gap_spectrum(
    layers: Layers, depth_mm: float, gap_mm: float, wavenumbers_per_m: Float64Array
) -> Float64Array:
    """Return the coefficients (wavenumbers, 1 + BAND_COUNT) of each spatial frequency of a gap."""
    flux, admittance, gain = _solve_interface(layers, depth_mm, wavenumbers_per_m)
    return _fit_lags(gain * flux / (admittance + _compute_conductance(gap_mm)))


def compute_gap_coefficients(
    layers: Layers, depth_mm: float, gap_mm: float, diameter_mm: float = math.inf
) -> Float64Array:
    """Return the coefficients (1 + BAND_COUNT,) over the centre of a gap, by default unbounded."""
    if math.isfinite(diameter_mm):
        return np.asarray(compute_disc_profile(layers, depth_mm, gap_mm, diameter_mm)[0])
    return np.asarray(compute_gap_spectrum(layers, depth_mm, gap_mm, np.zeros(1))[0])


def compute_lag_courses(times_s: Float64Array, course: Float64Array) -> Float64Array:
    """Return (T, 1 + BAND_COUNT); its product with coefficients is the change in `course`."""
    interval_means = np.append(course[0], (course[1:] + course[:-1]) / 2)
    return np.column_stack([course, compute_lags(times_s, interval_means, TIME_CONSTANTS_S)])


def compute_image_gains(transfer: TransferImages) -> Float64Array:
    """Return the square matrix from coefficients to the change in `amplitude` and in each band.

    `compute_image_gains(transfer) @ coefficients` is per unit of the sound pixel's amplitude.
    """
    gains = transfer.filters.T @ compute_lag_courses(transfer.times_s, transfer.mean_course)
    return np.asarray(gains / (gains[0, 0] or 1.0))
