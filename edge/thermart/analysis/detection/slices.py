"""Depth slices: linear filters of the measured frames that are independent of the detector."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
import scipy

from thermart.analysis.detection.detector_inputs import DetectorInputs
from thermart.analysis.detection.gap_response import (
    NOMINAL_LAYERS,
    compute_gap_spectrum,
    compute_image_gains,
)
from thermart.analysis.detection.matched_filter import (
    WAVENUMBERS_PER_PX,
    MatchedFilterBank,
    blur_within,
    compute_moments,
    equalize_borders,
)
from thermart.analysis.detection.picture_model import (
    build_regressors,
    fit_residuals,
    remove_picture,
    remove_stripes,
)
from thermart.analysis.detection.slice_background import select_background
from thermart.analysis.detection.transfer import TransferImages
from thermart.analysis.image_ops import (
    blur_image,
    downsample_images,
    estimate_robust_std,
    resize_image,
)
from thermart.domain.arrays import Float32Array, Float64Array, Mask


@dataclass(frozen=True, kw_only=True)
class _TemplateSettings:
    max_depth_mm: float
    depth_offset_mm: float  # the bands are even in log(depth + offset)
    gap_mm: float
    default_pitch_mm: float


_SETTINGS = {
    "panel": _TemplateSettings(
        max_depth_mm=2.5, depth_offset_mm=0.2, gap_mm=0.1, default_pitch_mm=1.3
    ),
    "canvas": _TemplateSettings(
        max_depth_mm=1.5, depth_offset_mm=0.2, gap_mm=0.1, default_pitch_mm=1.3
    ),
    "wall": _TemplateSettings(max_depth_mm=25, depth_offset_mm=4, gap_mm=0.5, default_pitch_mm=4.5),
}
# Adjacent depths have similar signals, so adjacent slices are matched to different sizes of gap.
_TARGET_SCALES_PX = np.array([1.7, 5.6, 2.0, 6.5, 2.3, 7.5, 2.7, 8.7])
_BLURS_PX = ((1.2, 1.2), (3, 3), (8, 8))
_RING_COUNT = 64

_ANOMALY_PIXEL_COUNT = 120 * 160
_ANOMALY_BLURS_PX = (2.0, 4.0)
_ANOMALY_TREND_RATIO = 4
_ANOMALY_DIRECTION_COUNT = 4
_MIN_IMAGE_COUNT, _MIN_PIXEL_COUNT = 3, 64


@dataclass(frozen=True)
class DepthSlices:
    """Images in standard deviations of the background, positive over a gap and 0 off the paint.

    Attributes
    ----------
    images : (k, h, w)
    depths_mm : tuple or None
        The depth band of each image, shallow to deep, if it is known.
    """

    images: Float32Array
    depths_mm: tuple[tuple[float, float], ...] | None = None

    def make_maps(self, shape: tuple[int, ...]) -> dict[str, Float32Array]:
        """Return the result maps `slices` and `contrast`, resized to `shape`."""
        slices = np.stack([resize_image(image, shape) for image in self.images])
        return {"slices": slices, "contrast": slices.max(0)}


def _compute_depths_mm(support: str) -> Float64Array:
    """Return the bands' edges at even indices, and their centres at odd ones."""
    settings, count = _SETTINGS[support], 2 * len(_TARGET_SCALES_PX) + 1
    offset_mm = settings.depth_offset_mm
    return np.geomspace(offset_mm, offset_mm + settings.max_depth_mm, count) - offset_mm


@functools.lru_cache(maxsize=8)
def _compute_spectra(support: str, pitch_mm: float) -> Float64Array:
    """Return the lag coefficients (wavenumbers, lags, slices) of each slice's target."""
    layers, gap_mm = NOMINAL_LAYERS[support], _SETTINGS[support].gap_mm
    spectra = [
        compute_gap_spectrum(layers, depth_mm, gap_mm, 1e3 * WAVENUMBERS_PER_PX / pitch_mm)
        for depth_mm in _compute_depths_mm(support)[1::2]
    ]
    # The power of an outlined area falls as k**-3, and a logarithmic ring's area grows as k**2.
    squares = WAVENUMBERS_PER_PX[:, None] ** 2
    ring_powers = squares * (1 + squares * _TARGET_SCALES_PX**2 / 1.5) ** -1.5
    return np.asarray(np.stack(spectra, -1) * ring_powers[:, None])


def _estimate_picture_gains(
    amplitude: Float32Array, picture: Float32Array, paint: Mask
) -> Float64Array:
    """Return the gain (wavenumbers, bands) from `amplitude` to each band's fitted `picture`."""
    images = np.concatenate([amplitude[None], picture])
    images = (images - images.mean((1, 2), where=paint, keepdims=True)) * paint
    spectra = scipy.fft.dctn(images, axes=(1, 2), norm="ortho")
    vertical, horizontal = (np.linspace(0, np.pi, size, endpoint=False) for size in paint.shape)
    rings = np.rint(np.hypot(vertical[:, None], horizontal) * _RING_COUNT / np.pi).astype(np.intp)
    products = np.array([np.bincount(rings.ravel(), (s * spectra[0]).ravel()) for s in spectra]).T
    ring_wavenumbers = np.arange(len(products)) * np.pi / _RING_COUNT
    distances = np.log((ring_wavenumbers + 0.05) / (WAVENUMBERS_PER_PX[:, None] + 0.05))
    pooled = np.exp(-0.5 * (distances / 0.3) ** 2) @ products
    return np.asarray(pooled[:, 1:] / (pooled[:, :1] + 1e-30))


def compute_depth_slices(
    transfer: TransferImages,
    inputs: DetectorInputs,
    *,
    paint: Mask | None = None,
    support: str | None = None,
    pitch_mm: float | None = None,
) -> DepthSlices:
    """Return a matched filter's output for each band of depths.

    `inputs` must come from `transfer` and `paint`, and `pitch_mm` is the width of their pixels.
    Without a `support`, the templates are a panel's and the depths are withheld.
    """
    if paint is None or not paint.any():
        paint = np.ones(transfer.amplitude.shape, bool)
    assumed_support = support or "panel"
    amplitude, bands = (
        images / np.float32(inputs.noise) for images in (transfer.amplitude, transfer.bands)
    )
    spectra = _compute_spectra(
        assumed_support, pitch_mm or _SETTINGS[assumed_support].default_pitch_mm
    )
    signals = compute_image_gains(transfer) @ spectra
    # A gap also raises the amplitude, and the picture model subtracts that from the bands.
    picture_gains = _estimate_picture_gains(amplitude, bands - inputs.residuals, paint)
    templates = signals[:, 1:] - picture_gains[..., None] * signals[:, :1]

    regressors = build_regressors(amplitude, bands, paint)
    weights = select_background(
        amplitude,
        bands,
        regressors,
        templates,
        wide_signals=signals[0, 1:],
        paint=paint,
        typical=inputs.weights,
        support=support,
    )
    residuals = fit_residuals(regressors, bands, weights > 0, weights)
    remove_stripes(residuals, weights)
    images = MatchedFilterBank(templates, _BLURS_PX).filter_residuals(residuals * paint, weights)
    edges_mm = [float(f"{depth_mm:.2g}") for depth_mm in _compute_depths_mm(assumed_support)[::2]]
    return DepthSlices(images * paint, tuple(itertools.pairwise(edges_mm)) if support else None)


def compute_anomaly_slices(images: Float32Array, usable: Mask) -> DepthSlices:
    """Return slices without depths, for a recording that the physical templates do not describe.

    `images` (k, H, W) are linear in the frames, and the first is mostly the picture. Each slice is
    a combination of them whose variance over all `usable` pixels most exceeds that over the typical
    ones. Its sign makes the outliers positive.
    """
    step = max(1, round(np.sqrt(usable.size / _ANOMALY_PIXEL_COUNT)))
    shape = max(usable.shape[0] // step, 1), max(usable.shape[1] // step, 1)
    paint = resize_image(usable.astype(np.float32), shape) > 0.99
    if len(images) < _MIN_IMAGE_COUNT or paint.sum() < _MIN_PIXEL_COUNT:
        return DepthSlices(np.zeros((1, *shape), np.float32))
    images = downsample_images(images, shape, None)
    images -= images.mean((1, 2), where=paint, keepdims=True)
    images /= images.std((1, 2), where=paint, keepdims=True) + 1e-20
    residuals, weights = remove_picture(images[0], images[1:], paint)
    slices = []
    for blur_px in _ANOMALY_BLURS_PX:
        # Uneven heating leaves smooth trends, which would outweigh the anomalies.
        detail = residuals - blur_within(residuals, weights > 0.5, _ANOMALY_TREND_RATIO * blur_px)
        features = np.stack([blur_image(image * paint, blur_px) for image in detail])
        _, total = compute_moments(features, paint.astype(np.float32))
        _, typical = compute_moments(features, weights)
        typical += np.diag(1e-5 * np.diag(typical) + 1e-12)
        filters = scipy.linalg.eigh(total, typical)[1][:, : -_ANOMALY_DIRECTION_COUNT - 1 : -1]
        for image in np.tensordot(filters.T.astype(np.float32), features, 1):
            image -= np.median(image[paint])
            values = image[paint]
            scale = np.copysign(max(estimate_robust_std(values), 1e-3), np.mean(values**3))
            slices.append(image * paint / np.float32(scale))
    return DepthSlices(equalize_borders(np.stack(slices), weights))
