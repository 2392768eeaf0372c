"""The analytic response of an air gap against the three-dimensional simulator."""

import math

import numpy as np
import pytest

from thermart.analysis.detection import gap_response
from thermart.analysis.detection.transfer import TransferAccumulator, compute_transfer_images
from thermart_hardware.virtual.scene.heat_solver import Solid, reduce_to_modes
from thermart_hardware.virtual.scene.structure import Structure, split_into_layers

SIDE_PX = 24
# The number of cells in each nominal layer, and the thickness ratio of successive cells.
CELLS = {
    "panel": [(3, 2), (7, 1), (9, 1.6)],
    "canvas": [(3, 2), (2, 1), (4, 1), (1, 1), (3, 1)],
    "wall": [(1, 1), (14, 1.25), (6, 1.7)],
}


def simulate_gap(support, depth_mm, gap_mm, radius_px, pitch_mm, times_s, heating_s):
    """Return the rise around a gap centred on the top left corner, and the gap's true depth."""
    layers, ratios = [], []
    for layer, (count, growth) in zip(
        gap_response.NOMINAL_LAYERS[support], CELLS[support], strict=True
    ):
        layers += split_into_layers(count, layer.thickness_mm, growth, *layer[1:3])
        ratios += [layer.lateral_conductivity_ratio] * count
    structure = Structure((SIDE_PX, SIDE_PX), pitch_mm, layers, [])
    structure.conductivity[1:] *= np.float32(ratios)[:, None, None]
    mask = np.hypot(*np.indices(structure.shape) + 0.5) < radius_px
    structure.add_defect(mask, depth_mm, gap_mm, radiation_w_m2k=5)
    absorbed = np.zeros_like(structure.capacity)
    absorbed[0] = 100
    modes = reduce_to_modes(
        Solid(
            pitch_m=pitch_mm * 1e-3,
            thickness_m=structure.thickness_mm * 1e-3,
            capacity=structure.capacity,
            conductivity=structure.conductivity,
            gaps=structure.gaps,
            absorbed=absorbed,
            loss=10,
        )
    )
    switch_on, switch_off = (
        np.expm1(-np.outer(np.maximum(times_s - start_s, 0), modes.rates_hz))
        for start_s in (0, heating_s)
    )
    return np.tensordot(switch_off - switch_on, modes.maps_k, 1), structure.defects[0].depth_mm


@pytest.mark.parametrize(
    ("support", "depth_mm", "gap_mm", "diameter_mm", "heating_s"),
    [
        ("panel", 0.11, 0.1, 6, 20),
        ("panel", 0.7, 0.3, 60, 20),
        ("panel", 1.5, 0.1, 10, 60),
        ("canvas", 1.06, 0.1, 12, 20),
        ("wall", 10, 0.5, 60, 300),
    ],
)
def test_a_disc_matches_the_simulator(support, depth_mm, gap_mm, diameter_mm, heating_s):
    radius_px = 6.07  # a quarter of this disc has the area of its 29 pixels
    # The frames must resolve the shallowest gap's time constant, which is under 1 s.
    times_s = np.linspace(0, 3 * heating_s, 241)
    pitch_mm = diameter_mm / 2 / radius_px
    rise, depth_mm = simulate_gap(
        support, depth_mm, gap_mm, radius_px, pitch_mm, times_s, heating_s
    )
    sound = rise[:, -1, -1]
    profile = gap_response.compute_disc_profile(
        gap_response.NOMINAL_LAYERS[support], depth_mm, gap_mm, diameter_mm
    )
    predicted = gap_response.compute_lag_courses(times_s, sound) @ profile.T
    peak = np.abs(rise[:, 0, 0] - sound).max()
    for column in 0, 3, 8:
        radius = math.hypot(0.5, column + 0.5) / radius_px
        actual = [np.interp(radius, gap_response.RELATIVE_RADII, row) for row in predicted]
        assert actual == pytest.approx(rise[:, 0, column] - sound, abs=0.1 * peak)


def test_an_unbounded_gap_changes_the_transfer_images_as_in_the_simulator():
    times_s = np.arange(70.0)
    rise, depth_mm = simulate_gap("panel", 0.7, 0.1, 3, 100, times_s, 20)
    accumulator = TransferAccumulator(rise.shape[1:])
    for frame, time_s in zip(np.float32(rise), times_s, strict=True):
        accumulator.push(frame, time_s)
    transfer = compute_transfer_images(accumulator.get_sums())
    images = np.concatenate([transfer.amplitude[None], transfer.bands])
    expected = (images[:, 0, 0] - images[:, -1, -1]) / transfer.amplitude[-1, -1]
    layers = gap_response.NOMINAL_LAYERS["panel"]
    coefficients = gap_response.compute_gap_coefficients(layers, depth_mm, 0.1)
    actual = gap_response.compute_image_gains(transfer) @ coefficients
    assert actual == pytest.approx(expected, abs=0.05 * float(np.abs(expected).max()))
