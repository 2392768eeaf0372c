"""Each pixel's response to the lamps, as features that mean the same under any excitation.

Heat conduction is linear, so every pixel follows a sum of exponentials driven by the lamps. The
channels are orthonormal combinations of such curves, with time constants in seconds, taken at the
frames' own times. Uneven stamps, lost frames and a missing baseline need no special care, and
sensor noise stays equal and independent in all channels.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from thermart.analysis.detection.background_removal import remove_background, whiten_images
from thermart.analysis.detection.time_bins import TimeBins
from thermart.analysis.image_ops import (
    blur_image,
    downsample_images,
    estimate_robust_std,
    resize_image,
)
from thermart.domain.arrays import Float32Array, Float64Array, Mask
from thermart_hardware.excitation import Excitation

CHANNEL_COUNT = 8
_TIME_CONSTANTS_S = np.geomspace(0.4, 400, 14)
_RESIDUAL_CHANNEL_COUNT = 12


@dataclass(frozen=True, kw_only=True)
class ThermalResponse:
    """The fitted response of every pixel, as images in the frames' unit."""

    channels: Float32Array  # (CHANNEL_COUNT, H, W): the mean curve, deviations, then lamp glare
    residuals: Float32Array  # (k, H, W): curves that conduction cannot produce; normally only noise
    peak_per_amplitude: float  # turns the first channel into the peak rise
    mean_curve: Float64Array  # (T,): the mean rise, without the noise and drift

    @property
    def amplitude(self) -> Float32Array:
        """(H, W): the channel of the mean curve."""
        return np.asarray(self.channels[0])


def _make_basis_curves(times_s: Float64Array, excitation: Excitation) -> Float64Array:
    """Return (T, time constants + 1): each exponential's response, and the lamp signal."""
    intervals_s = np.array(excitation.intervals_s)
    elapsed_s = np.maximum(times_s[:, None, None] - intervals_s, 0)  # (T, intervals, 2)
    step_responses = -np.expm1(-elapsed_s[..., None] / _TIME_CONSTANTS_S) * _TIME_CONSTANTS_S**0.25
    step_responses = np.concatenate([step_responses, elapsed_s[..., None] > 0], axis=-1)
    return np.asarray((step_responses[:, :, 0] - step_responses[:, :, 1]).sum(1))


def _project_out(columns: Float64Array, basis: Float64Array) -> Float64Array:
    return np.asarray(columns - basis @ (basis.T @ columns))


def fit_response(bins: TimeBins, excitation: Excitation) -> ThermalResponse:
    """Fit every pixel's response to `excitation`. Needs more bins than `CHANNEL_COUNT` + 2."""
    curves = _make_basis_curves(np.array(bins.times_s), excitation)
    bin_weights = np.sqrt(bins.counts)[:, None]
    constant = bin_weights / np.linalg.norm(
        bin_weights
    )  # a pixel's baseline carries no information
    design = _project_out(bins.average_columns(curves) * bin_weights, constant)
    levels = _project_out(
        bins.average_columns(np.array(bins.levels)[:, None]) * bin_weights, constant
    )
    ridge = 1e-5 * np.sum(design**2) * np.eye(design.shape[1])
    coefficients = np.linalg.solve(design.T @ design + ridge, design.T @ levels)
    norm = float(np.linalg.norm(design @ coefficients))
    mean = design @ coefficients / norm

    deviations, _, loadings = np.linalg.svd(_project_out(design[:, :-1], mean), full_matrices=False)
    deviations = (deviations * np.sign(loadings[:, -1]))[:, : CHANNEL_COUNT - 2]
    basis = np.hstack([mean, deviations])
    glare = _project_out(design[:, -1:], basis)
    basis = np.hstack([basis, glare / np.linalg.norm(glare)])

    # The smoothest of the remaining curves are those that a passing disturbance excites most.
    bin_indices = np.arange(len(bin_weights))
    cosines = np.cos(np.outer(bin_indices + 0.5, bin_indices) * np.pi / len(bin_weights))
    residual_basis = np.linalg.qr(np.hstack([constant, basis, cosines]))[0][:, CHANNEL_COUNT + 1 :]
    images = bins.combine_bins(
        (np.hstack([basis, residual_basis[:, :_RESIDUAL_CHANNEL_COUNT]]) * bin_weights).T
    )
    mean_curve = (curves @ coefficients)[:, 0]
    return ThermalResponse(
        channels=images[:CHANNEL_COUNT],
        residuals=images[CHANNEL_COUNT:],
        peak_per_amplitude=float(mean_curve.max()) / norm,
        mean_curve=mean_curve,
    )


VERSION = 1
IMAGE_COUNT = 2 * (CHANNEL_COUNT - 1) + 4
# Width of one of the detector's pixels on the painting.
WORKING_PITCH_MM = (0.9, 3.0)
PITCH_RANGE_MM = (0.45, 3.0)  # of the camera
_PITCH_MARGIN = 1.1
MIN_UNBINNED_PITCH_MM = WORKING_PITCH_MM[0] / 2 / _PITCH_MARGIN
"""The finest camera pitch of the training set, less the margin."""
_TRAINING_SIDE_PX = 64
_REFERENCE_PIXEL_COUNT = 240 * 320
_MAX_SIGNAL_TO_NOISE = 6000


class RunFeatures(NamedTuple):
    """The scalar inputs of the detector, in the order of its `facts` vector.

    Each is centred and scaled to about ±1 over the training set, and clipped to ±3.
    """

    log_heating_time: float
    log_cooling_time: float
    log_baseline_count: float
    early_heating_level: float  # of the mean curve, a third of the way through the heating
    early_cooling_level: float
    log_signal_to_noise: float
    log_pitch: float  # 0 if the pitch is unknown
    is_pitch_unknown: float

    @classmethod
    def from_vector(cls, vector: Float32Array) -> Self:
        return cls(*vector.tolist())

    def to_vector(self) -> Float32Array:
        return np.array(self, np.float32)

    @property
    def curve(self) -> tuple[float, float, float, float]:
        """The features that identify a material: the durations, and the response to them."""
        return (
            self.log_heating_time,
            self.log_cooling_time,
            self.early_heating_level,
            self.early_cooling_level,
        )


RUN_FEATURE_COUNT = len(RunFeatures._fields)


@dataclass(frozen=True, kw_only=True)
class DetectorFeatures:
    """The inputs of the detector, at its working resolution."""

    images: Float32Array  # (IMAGE_COUNT, h, w)
    run: RunFeatures
    noise: float  # of one working pixel in one frame
    signal_to_noise: float  # of a typical working pixel's whole warming
    pitch_mm: float | None  # of a working pixel, if it is in the trained range


def get_working_shape(shape: tuple[int, ...], pitch_mm: float | None) -> tuple[int, int]:
    """Return half of `shape`, or the reduction that is nearest to the trained pitch."""
    if pitch_mm is None:
        factor = 2 * max(1, round(np.sqrt(shape[0] * shape[1] / _REFERENCE_PIXEL_COUNT) / 1.5))
    elif 2 * pitch_mm < WORKING_PITCH_MM[0]:
        factor = round(min(1.3 / pitch_mm, max(shape)))
    else:
        factor = 2 if 2 * pitch_mm <= WORKING_PITCH_MM[1] else 1
    return max(shape[0] // factor, 8), max(shape[1] // factor, 8)


def get_working_pitch_mm(
    shape: tuple[int, ...], reduced_shape: tuple[int, int], pitch_mm: float | None
) -> float | None:
    """Return the pitch of `shape` reduced to `reduced_shape`, or None if it is untrained."""
    if pitch_mm is None:
        return None
    working_pitch_mm = pitch_mm * shape[1] / reduced_shape[1]
    low_mm, high_mm = WORKING_PITCH_MM
    is_trained = low_mm / _PITCH_MARGIN <= working_pitch_mm <= high_mm * _PITCH_MARGIN
    return working_pitch_mm if is_trained else None


def is_calibrated_pitch(shape: tuple[int, ...], pitch_mm: float) -> bool:
    """Return whether `shape` at `pitch_mm` reduces to images like the detector's training set."""
    reduced_shape = get_working_shape(shape, pitch_mm)
    if pitch_mm < MIN_UNBINNED_PITCH_MM and min(reduced_shape) < _TRAINING_SIDE_PX:
        return False
    return get_working_pitch_mm(shape, reduced_shape, pitch_mm) is not None


def _make_run_features(
    response: ThermalResponse,
    times_s: Float64Array,
    excitation: Excitation,
    signal_to_noise: float,
    working_pitch_mm: float | None,
) -> RunFeatures:
    start_s, end_s = excitation.start_s, excitation.end_s
    heat_s, cool_s = end_s - start_s, times_s[-1] - end_s
    sample_times_s = [start_s + heat_s / 3, end_s + min(heat_s, cool_s) / 2]
    # The shape of the mean curve distinguishes wood from canvas and plaster.
    heating_level, cooling_level = np.interp(
        sample_times_s, times_s, response.mean_curve / response.mean_curve.max()
    )
    baseline_count = np.count_nonzero(times_s <= start_s)
    unclipped = RunFeatures(
        log_heating_time=np.log(heat_s / 45),
        log_cooling_time=np.log(cool_s / 90),
        log_baseline_count=np.log(baseline_count / 4 + 0.1) / 2,
        early_heating_level=8 * heating_level - 4,
        early_cooling_level=8 * cooling_level - 4,
        log_signal_to_noise=np.log(signal_to_noise / 400),
        log_pitch=2 * np.log(working_pitch_mm / 1.6) if working_pitch_mm else 0.0,
        is_pitch_unknown=float(working_pitch_mm is None),
    )
    return RunFeatures.from_vector(np.clip(unclipped.to_vector(), -3, 3))


def make_features(
    response: ThermalResponse,
    times_s: Float64Array,
    excitation: Excitation,
    pitch_mm: float | None,
    invalid_mask: Mask | None = None,
    typical_amplitude: float | None = None,
) -> DetectorFeatures:
    """Compute the detector's inputs. `excitation` must have ended.

    The areas in `invalid_mask` are inpainted, so that they do not bias their neighbours.
    `typical_amplitude` is the paint's amplitude; by default, the median of the view.
    """
    full_shape = response.channels.shape[1:]
    shape = get_working_shape(full_shape, pitch_mm)
    channels = downsample_images(response.channels, shape, invalid_mask)
    typical_amplitude = typical_amplitude or max(float(np.median(channels[0])), 1e-12)
    noise = float(
        np.median(
            [estimate_robust_std(resize_image(image, shape)) for image in response.residuals[-3:]]
        )
    )
    noise = max(noise, typical_amplitude / _MAX_SIGNAL_TO_NOISE)

    amplitude = channels[0] / typical_amplitude
    residuals, weights = remove_background(amplitude, channels[1:] / noise)
    floored = np.maximum(amplitude, 0.02)
    detail = amplitude - blur_image(amplitude, 6)
    images = np.stack(
        [
            *np.arcsinh(residuals / 2),
            *np.arcsinh(whiten_images(residuals, weights) / 2),
            np.log(floored),
            np.arcsinh(detail / (estimate_robust_std(detail) + 1e-6)) / 2,
            *np.arcsinh(channels[1:3] / (floored * typical_amplitude) * 20) / 2,
        ]
    )
    working_pitch_mm = get_working_pitch_mm(full_shape, shape, pitch_mm)
    signal_to_noise = typical_amplitude / noise
    return DetectorFeatures(
        images=images.astype(np.float32),
        run=_make_run_features(response, times_s, excitation, signal_to_noise, working_pitch_mm),
        noise=noise,
        signal_to_noise=signal_to_noise,
        pitch_mm=working_pitch_mm,
    )
