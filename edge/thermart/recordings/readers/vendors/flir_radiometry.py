"""FLIR's radiometric formula: from a sensor's counts to the temperature of a surface."""

import math
from typing import NamedTuple

import numpy as np

from thermart.domain.arrays import Float32Array
from thermart.domain.units import ZERO_CELSIUS_K
from thermart.errors import ThermartError
from thermart.recordings.raw_sequence import Values

_HINTS = {
    "emissivity": " --emissivity replaces it.",
    "reflected temperature": " --reflected replaces it, in °C.",
}


class SceneParameters(NamedTuple):
    """The camera's settings for the surface and the optical path to it."""

    emissivity: float
    distance_m: float
    reflected_k: float
    air_k: float
    window_k: float
    window_transmission: float
    humidity: float

    def describe_implausible_settings(self) -> dict[str, str]:
        """Return a note, by setting, for each value that is unlikely in front of a painting."""
        notes = {}
        has_window = self.window_transmission not in (0, 1)
        for name, value, unit, low, high, applies in (
            ("emissivity", self.emissivity, "", 0.3, 1.001, True),
            ("reflected temperature", self.reflected_k - ZERO_CELSIUS_K, " °C", -60, 80, True),
            ("air temperature", self.air_k - ZERO_CELSIUS_K, " °C", -50, 70, self.distance_m > 0),
            ("distance", self.distance_m, " m", 0, 1000, True),
            ("window temperature", self.window_k - ZERO_CELSIUS_K, " °C", -50, 80, has_window),
            ("window transmission", self.window_transmission, "", 0.3, 1, has_window),
        ):
            if applies and not low <= value <= high:
                notes[name] = (
                    f"The {name} is set to {value:.4g}{unit}, which is implausible;"
                    f" all temperatures depend on it.{_HINTS.get(name, '')}"
                )
        return notes


class CameraConstants(NamedTuple):
    """A camera's calibration: its Planck curve, and the atmospheric absorption in its waveband."""

    r1: float
    b: float
    f: float
    alpha_1: float
    alpha_2: float
    beta_1: float
    beta_2: float
    x: float
    o: float
    r2: float

    def compute_signal(self, kelvin: float) -> float:
        """Return the counts for a black body at `kelvin`."""
        if kelvin <= 0 or self.b / kelvin > 700:
            return -self.o
        return self.r1 / (self.r2 * (math.exp(self.b / kelvin) - self.f)) - self.o

    def compute_air_transmission(self, scene: SceneParameters) -> float:
        """The transmittance of one path over the whole `distance_m`, as in FLIR Tools."""
        t = scene.air_k - ZERO_CELSIUS_K
        # Some software writes the humidity in per cent.
        humidity = scene.humidity / 100 if scene.humidity > 2 else scene.humidity
        water = humidity * math.exp(1.5587 + 0.06939 * t - 2.7816e-4 * t**2 + 6.8455e-7 * t**3)
        path = math.sqrt(scene.distance_m)
        first = math.exp(-path * (self.alpha_1 + self.beta_1 * math.sqrt(water)))
        second = math.exp(-path * (self.alpha_2 + self.beta_2 * math.sqrt(water)))
        return self.x * first + (1 - self.x) * second


class RadiometricConversion(NamedTuple):
    """kelvin = b / ln(r / (counts + shift) + f), including every layer of the scene."""

    r: float
    shift: float
    b: float
    f: float

    def convert_counts(self, counts: Values, out: Float32Array) -> None:
        """Write the temperatures to `out`. Counts below the calibrated range give NaN."""
        np.add(counts, np.float32(self.shift), out=out)
        if int(counts.min()) + self.shift <= 1:
            out[out <= 0] = np.nan
        np.divide(np.float32(self.r), out, out=out)
        out += np.float32(self.f)
        if self.f < 1:
            out[out <= 1] = np.nan
        np.log(out, out=out)
        np.divide(np.float32(self.b), out, out=out)


def create_conversion(camera: CameraConstants, scene: SceneParameters) -> RadiometricConversion:
    """Compose the layers. Each scales the signal and adds its emission, so the sum is affine."""
    if not 0 < scene.emissivity <= 1.001:
        raise ThermartError(
            f"expected an emissivity above 0 and at most 1, got {scene.emissivity:g}; replace it"
            " with --emissivity"
        )
    gain, shift = 1.0, 0.0
    try:
        air = (camera.compute_air_transmission(scene), scene.air_k)
        # Zero is what cameras without a window setting write.
        window = (scene.window_transmission or 1.0, scene.window_k)
        for transmission, kelvin in (window, air, (scene.emissivity, scene.reflected_k)):
            gain, shift = (
                gain / transmission,
                (shift - (1 - transmission) * camera.compute_signal(kelvin)) / transmission,
            )
        conversion = RadiometricConversion(
            camera.r1 / camera.r2 / gain, (shift + camera.o) / gain, camera.b, camera.f
        )
    except ArithmeticError, ValueError:
        conversion = RadiometricConversion(math.nan, 0, 0, 0)
    if not (
        all(abs(value) < 1e30 for value in conversion) and min(conversion.r, conversion.b, gain) > 0
    ):
        raise ThermartError(
            f"corrupt calibration: R1={camera.r1:g}, R2={camera.r2:g}, B={camera.b:g},"
            f" F={camera.f:g} and O={camera.o:g} give no temperatures with the file's scene"
            " parameters"
        )
    return conversion
