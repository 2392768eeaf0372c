"""The solver against closed forms."""

import numpy as np
import pytest
from scipy import integrate, special

from thermart_hardware.virtual.scene.heat_solver import Solid, reduce_to_modes

CONDUCTIVITY, CAPACITY, FLUX = 0.4, 1.3e6, 200.0
DIFFUSIVITY = CONDUCTIVITY / CAPACITY
PITCH_M = 0.5e-3


def build_solid(thickness_m, shape, *, flux=FLUX, loss=0.0):
    cells = np.ones((len(thickness_m), *shape), np.float32)
    absorbed = 0 * cells
    absorbed[0] = flux
    return Solid(
        pitch_m=PITCH_M,
        thickness_m=np.float32(thickness_m),
        capacity=CAPACITY * cells,
        conductivity=CONDUCTIVITY * np.stack([cells] * 3),
        gaps=0 * cells[1:],
        absorbed=absorbed,
        loss=loss,
    )


def compute_rise(solid, time_s):
    modes = reduce_to_modes(solid)
    return np.tensordot(-np.expm1(-modes.rates_hz * time_s), modes.maps_k, 1)


HALF_SPACE_LAYERS_M = 1e-5 * 1.25 ** np.arange(32)


@pytest.mark.parametrize("time_s", [1, 10, 90, 300])
def test_a_half_space_with_surface_loss_follows_carslaw_and_jaeger(time_s):
    loss = 10.0
    biot = loss * np.sqrt(DIFFUSIVITY * time_s) / CONDUCTIVITY
    expected = FLUX / loss * (1 - special.erfcx(biot))
    assert compute_rise(
        build_solid(HALF_SPACE_LAYERS_M, (8, 8), loss=loss), time_s
    ) == pytest.approx(expected, rel=0.015)


@pytest.mark.parametrize("axis", [0, 1])
def test_stripes_of_light_fade_as_heat_spreads_sideways(axis):
    wave = np.cos(2 * np.pi * (np.arange(32) + 0.5) / 32)
    stripes = np.moveaxis(np.tile(wave, (8, 1)), 1, axis)
    wavenumber = 2 * np.pi / (32 * PITCH_M)
    expected = (
        FLUX / (CONDUCTIVITY * wavenumber) * special.erf(wavenumber * np.sqrt(DIFFUSIVITY * 20))
    )
    actual = compute_rise(
        build_solid(HALF_SPACE_LAYERS_M, stripes.shape, flux=FLUX * (1 + stripes / 2), loss=1e-3),
        20,
    )
    assert 2 * (actual - actual.mean()) == pytest.approx(expected * stripes, abs=0.02 * expected)


def test_a_wide_gap_makes_its_cover_warm_as_an_insulated_slab():
    solid = build_solid([5e-5] * 10 + [1e-3] * 4, (8, 96), loss=1e-3)
    solid.gaps[9, :, :48] = 1.0
    cover_m = 5e-4
    slab = FLUX * 10 / (CAPACITY * cover_m) + FLUX * cover_m / (3 * CONDUCTIVITY)
    actual = compute_rise(solid, 10)
    assert actual[:, 0] == pytest.approx(slab, rel=0.02)
    assert actual[0, -1] < slab / 2


def test_a_small_defect_matches_plain_time_stepping():
    thickness_m = np.array([0.2, 0.3, 0.5, 1, 2]) * 1e-3
    solid = build_solid(thickness_m, (10, 12), loss=9.0)
    solid.gaps[1, 3:6, 4:9] = 0.004
    thickness = thickness_m[:, None, None]

    def compute_derivative(_, flat):
        cells = flat.reshape(solid.capacity.shape)
        vertical_flux = -np.diff(cells, axis=0) / (
            (thickness[1:] + thickness[:-1]) / (2 * CONDUCTIVITY) + solid.gaps
        )
        heat = solid.absorbed - np.diff(vertical_flux, axis=0, prepend=0, append=0)
        heat[[0, -1]] -= solid.loss * cells[[0, -1]]
        for axis in 1, 2:
            curvature = np.diff(np.diff(cells, axis=axis), axis=axis, prepend=0, append=0)
            heat += CONDUCTIVITY * thickness * curvature / PITCH_M**2
        return (heat / (CAPACITY * thickness)).ravel()

    stepped = integrate.solve_ivp(
        compute_derivative, (0, 15), np.zeros(solid.capacity.size), rtol=1e-6
    )
    front = stepped.y[:, -1].reshape(solid.capacity.shape)[0]
    assert np.abs(compute_rise(solid, 15) - front).max() < 0.01 * np.ptp(front)
