"""From a recording's accumulated sums to candidates, structures and the support."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from thermart.analysis.detection.detector_inputs import DetectorInputs, compute_detector_inputs
from thermart.analysis.detection.findings import (
    Candidates,
    StructureCandidates,
    compute_label_means,
    measure_candidates,
)
from thermart.analysis.detection.outlines import outline_gaps, select_components
from thermart.analysis.detection.structures import (
    INNER_KINDS,
    find_structure_candidates,
    find_surround,
)
from thermart.analysis.detection.transfer import (
    TransferImages,
    TransferSums,
    compute_transfer_images,
)
from thermart.analysis.detection.visibility import confirm_gilding
from thermart.analysis.detection.working_scale import (
    bin_sums,
    get_coarse_shape,
    get_working_shape,
    reduce_mask,
)
from thermart.analysis.image_ops import (
    blur_image,
    dilate_mask,
    downsample_images,
    resize_image,
    sigmoid,
)
from thermart.domain.arrays import Float32Array, Float64Array, Labels, Mask
from thermart.domain.support import SUPPORTS
from thermart.utils.parallel import run_parallel

_MIN_SUPPORT_PROBABILITY = 0.85
# A wall that is taken for a panel gets depths that are ten times too small.
_MAX_WALL_PROBABILITY = 0.03
_MIN_EXCLUDED_FRACTION = 0.02
_MIN_GILDING_PEAK_LOGIT = 2.2
_MIN_USABLE_SNR = 12
_SNR_PITCH_MM = 1.6


class Network(Protocol):
    """The detector's outputs by name. Inputs and outputs have a batch axis of length 1."""

    def __call__(
        self, *, images: Float32Array, run_features: Float32Array
    ) -> Mapping[str, Float32Array]: ...


@dataclass(frozen=True, kw_only=True)
class PassConditions:
    """What one pass of the network is given beside the images; see `compute_detector_inputs`."""

    paint: Mask  # (h, w)
    lamps_on: Mask | None
    pitch_mm: float | None  # of a working pixel
    support: str | None


@dataclass(frozen=True, kw_only=True)
class NetworkPass:
    """One evaluation of the network, at the working size (h, w)."""

    conditions: PassConditions
    transfer: TransferImages
    inputs: DetectorInputs
    outputs: dict[str, Float32Array]  # (h, w) each, and the logits of `SUPPORTS`

    @property
    def snr_per_amplitude(self) -> float:
        """Converts an amplitude to the signal-to-noise ratio of an area `_SNR_PITCH_MM` wide."""
        binning = max(_SNR_PITCH_MM / (self.conditions.pitch_mm or _SNR_PITCH_MM), 1)
        return binning / self.inputs.noise

    @property
    def signal_to_noise(self) -> float:
        """That ratio for typical paint."""
        return self.inputs.signal_to_noise * self.inputs.noise * self.snr_per_amplitude


@dataclass(frozen=True, kw_only=True)
class Segmentation:
    """The detector's reading of a view. The masks are (H, W) and disjoint.

    The properties are computed on first use. An estimate is a row of a logarithm and its Laplace
    scale for each candidate, from which `DetectorCalibration` makes a range.
    """

    last_pass: NetworkPass
    support: str | None  # as given, or inferred with confidence
    invalid: Mask
    surround: Mask
    gilded: Mask
    unheated: Mask

    @property
    def has_known_depth_scale(self) -> bool:
        """Whether the support is known, or is at least no wall."""
        return self.support is not None or not _may_be_wall(self.last_pass)

    @cached_property
    def searched(self) -> Mask:
        """(H, W): the painting, where it is visible."""
        return np.asarray(~(self.invalid | self.surround | self.gilded | self.unheated))

    @cached_property
    def likelihood(self) -> Float32Array:
        """(H, W): the probability of a detachment, and 0 outside `searched`."""
        return np.asarray(sigmoid(self._enlarge_output("detached")) * self.searched, np.float32)

    @cached_property
    def candidates(self) -> Candidates:
        scale = self.invalid.shape[1] / self.last_pass.conditions.paint.shape[1]
        mask = outline_gaps(self.likelihood, scale) & self.searched
        return measure_candidates(mask, self.likelihood, scale**2)

    @cached_property
    def depth_estimates(self) -> Float64Array:
        """(n, 2), of the depth in millimetres plus `DEPTH_OFFSET_MM`."""
        return self.average_estimates("log_depth", self.candidates.labels, self.likelihood)

    @cached_property
    def gap_estimates(self) -> Float64Array:
        """(n, 2), of the equivalent air gap in millimetres."""
        return self.average_estimates("log_gap", self.candidates.labels, self.likelihood)

    def find_structures(self, min_confidence: float = 0.0) -> StructureCandidates:
        """Return the surround, and the structures with a peak probability of `min_confidence`."""
        logits: dict[str, Float32Array] = {
            kind: self._enlarge_output(kind) for kind in (*INNER_KINDS, "surround")
        }
        return find_structure_candidates(logits, self.surround, self.searched, min_confidence)

    def _enlarge_output(self, name: str) -> Float32Array:
        return resize_image(self.last_pass.outputs[name], self.invalid.shape)

    def average_estimates(self, name: str, labels: Labels, weights: Float32Array) -> Float64Array:
        """Return the estimate of the output `name` for each of the (H, W) `labels`."""
        means, log_scales = (
            compute_label_means(labels, self._enlarge_output(key), weights)
            for key in (name, f"{name}_scale")
        )
        return np.column_stack([means, np.exp(log_scales)])


def segment_view(
    sums: TransferSums,
    network: Network,
    *,
    shape: tuple[int, ...] | None = None,
    pitch_mm: float | None = None,
    support: str | None = None,
    lamps_on: Mask | None = None,
    invalid: Mask | None = None,
) -> Segmentation:
    """Run `network` on `sums`, and again if the first pass finds gilding, a surround or a wall.

    Parameters
    ----------
    sums : TransferSums
        Accumulated at `get_working_shape`, or at a larger size.
    shape : (H, W)
        The size of the frames and of the result's maps; by default that of `sums`.
    pitch_mm : float
        The width of a pixel of `shape`.
    lamps_on : (T,)
        The lamp state from each frame of `sums`, for a run that starts at rest.
    invalid : (H, W)
        The pixels without valid data.
    """
    frame_shape = shape or sums.sums.shape[1:]
    invalid_mask = np.zeros(frame_shape, bool) if invalid is None else invalid

    def get_shape(known_support: str | None) -> tuple[int, int]:
        sums_shape = sums.sums.shape[1], sums.sums.shape[2]
        return min(get_working_shape(frame_shape, pitch_mm, known_support), sums_shape)

    def run_at_size(
        size: tuple[int, int], excluded: Mask, known_support: str | None
    ) -> NetworkPass:
        working_invalid = reduce_mask(invalid_mask, size)
        conditions = PassConditions(
            paint=~(working_invalid | dilate_mask(reduce_mask(excluded, size), 1)),
            lamps_on=lamps_on,
            pitch_mm=pitch_mm and pitch_mm * frame_shape[1] / size[1],
            support=known_support,
        )
        transfer = _compute_inpainted_images(
            bin_sums(sums, size), conditions.paint, working_invalid
        )
        return _run_pass(transfer, network, conditions, rotate=size == get_shape(known_support))

    # The first pass over a large view only finds the paint and the support, so it is halved.
    first_shape = get_coarse_shape(get_shape(support), frame_shape, pitch_mm)
    mask_pass = last_pass = run_at_size(first_shape, np.zeros(frame_shape, bool), support)
    support = support or _infer_support(last_pass)
    surround, dim, gilded = _find_excluded_areas(mask_pass, frame_shape)
    excluded = surround | dim
    excluded &= excluded.mean() > _MIN_EXCLUDED_FRACTION
    if get_shape(support) != first_shape:
        mask_pass = last_pass = run_at_size(get_shape(support), excluded, support)
        support = support or _infer_support(last_pass)
        surround, dim, gilded = _find_excluded_areas(mask_pass, frame_shape)
    elif excluded.any():
        last_pass = run_at_size(first_shape, excluded, support)
        last_pass.outputs["surround"] = mask_pass.outputs["surround"]

    unheated = _find_unheated_areas(last_pass, surround | dim) | (dim & ~gilded)
    return Segmentation(
        last_pass=last_pass,
        support=support,
        invalid=invalid_mask & ~surround,
        surround=surround,
        gilded=gilded & ~invalid_mask,
        unheated=unheated & ~invalid_mask,
    )


def resegment_window(
    segmentation: Segmentation,
    transfer: TransferImages,
    window: tuple[slice, slice],
    network: Network,
) -> Candidates:
    """Return the candidates in `transfer`, which replaces a `window` of the last pass's images."""
    conditions = segmentation.last_pass.conditions
    conditions = replace(conditions, paint=conditions.paint[window])
    logits = _run_pass(transfer, network, conditions, rotate=False).outputs["detached"]
    likelihood = np.asarray(sigmoid(logits) * conditions.paint, np.float32)
    return measure_candidates(outline_gaps(likelihood, 1), likelihood)


def _compute_inpainted_images(sums: TransferSums, paint: Mask, invalid: Mask) -> TransferImages:
    transfer = compute_transfer_images(sums, None if paint.all() else paint)
    if not invalid.any():
        return transfer
    images = np.concatenate([transfer.amplitude[None], transfer.bands])
    images = downsample_images(images, invalid.shape, invalid)
    return replace(transfer, amplitude=images[0], bands=images[1:])


def _run_pass(
    transfer: TransferImages, network: Network, conditions: PassConditions, *, rotate: bool = True
) -> NetworkPass:
    """Evaluate `network`. With `rotate`, average its outputs with those of a 180° rotation."""
    inputs = compute_detector_inputs(
        transfer,
        paint=conditions.paint,
        lamps_on=conditions.lamps_on,
        pitch_mm=conditions.pitch_mm,
        support=conditions.support,
    )

    def predict_outputs(step: int) -> dict[str, Float32Array]:
        images = np.ascontiguousarray(inputs.images[None, :, ::step, ::step])
        outputs = network(images=images, run_features=inputs.run_features[None])
        return {
            name: values[0] if name == "support" else values[0, ::step, ::step]
            for name, values in outputs.items()
        }

    results = run_parallel(*(partial(predict_outputs, step) for step in (1, -1)[: 1 + rotate]))
    outputs = {name: (results[0][name] + results[-1][name]) / 2 for name in results[0]}
    return NetworkPass(conditions=conditions, transfer=transfer, inputs=inputs, outputs=outputs)


def _find_excluded_areas(
    network_pass: NetworkPass, shape: tuple[int, ...]
) -> tuple[Mask, Mask, Mask]:
    """Return the surround, the areas that may be gilding, and those of them that surely are."""
    # Without signal, the network cannot tell gilding and the surround from paint.
    has_signal = network_pass.signal_to_noise >= _MIN_USABLE_SNR
    surround = find_surround(resize_image(network_pass.outputs["surround"], shape)) & has_signal
    logits = resize_image(network_pass.outputs["gilded"], shape)
    dim = (logits > 0) & ~surround & has_signal
    gilded = select_components(dim, logits > _MIN_GILDING_PEAK_LOGIT)
    amplitude = resize_image(network_pass.transfer.amplitude, shape)
    return surround, dim, confirm_gilding(gilded, amplitude, ~(dim | surround), surround)


def _compute_support_probabilities(network_pass: NetworkPass) -> dict[str, float]:
    logits = network_pass.outputs["support"]
    weights = np.exp(logits - logits.max())
    if network_pass.signal_to_noise < _MIN_USABLE_SNR:
        weights[:] = 1
    return dict(zip(SUPPORTS, (weights / weights.sum()).tolist(), strict=True))


def _may_be_wall(network_pass: NetworkPass) -> bool:
    return _compute_support_probabilities(network_pass)["wall"] > _MAX_WALL_PROBABILITY


def _infer_support(network_pass: NetworkPass) -> str | None:
    probabilities = _compute_support_probabilities(network_pass)
    support = max(probabilities, key=probabilities.__getitem__)
    is_confident = probabilities[support] >= _MIN_SUPPORT_PROBABILITY
    return (
        support if is_confident and (support == "wall" or not _may_be_wall(network_pass)) else None
    )


def _find_unheated_areas(network_pass: NetworkPass, excluded: Mask) -> Mask:
    """Return (H, W) where the paint has too little signal, outside the (H, W) `excluded`."""
    if network_pass.signal_to_noise < _MIN_USABLE_SNR:
        return ~excluded
    amplitude = network_pass.transfer.amplitude
    # Only the paint is averaged, since a cold neighbour would give it an unheated border.
    weights = (~reduce_mask(excluded, amplitude.shape)).astype(np.float32)
    min_amplitude = _MIN_USABLE_SNR / network_pass.snr_per_amplitude
    margin = blur_image((amplitude - np.float32(min_amplitude)) * weights, 3)
    return (resize_image(margin, excluded.shape) < 0) & ~excluded
