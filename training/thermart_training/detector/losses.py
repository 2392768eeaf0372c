"""The detector's objective."""

import torch
from torch import Tensor
from torch.nn import functional

from thermart.analysis.detection.calibration import DEPTH_OFFSET_MM
from thermart_hardware.virtual.scene.structure import StructureLabel

_TYPICAL_AREA_PX = 150
# The weight of a pixel of each `StructureLabel`, which makes up for how few there are of some.
_STRUCTURE_WEIGHTS = (1.5, 4.0, 2.0, 2.0, 1.0, 1.0)


def _compute_laplace_loss(estimate: Tensor, log_scale: Tensor, target: Tensor) -> Tensor:
    log_scale = log_scale.clamp(min=-3)
    return (estimate - target).abs() * (-log_scale).exp() + log_scale


def _halve_size(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images, 2)


def compute_losses(
    detached_logits: Tensor, maps: Tensor, support_logits: Tensor, *, truth: dict[str, Tensor]
) -> dict[str, Tensor]:
    """Weighted losses of `SegmentationNet.compute_logits` against a batch of examples."""
    labels, structures, gilded = truth["labels"].long().unbind(1)
    depths_mm, gaps_mm = truth["defects"].unbind(2)

    def gather_by_label(values: Tensor) -> Tensor:
        return values.gather(1, labels.flatten(1)).view(labels.shape)

    detached = (labels > 0).float()
    areas = torch.zeros_like(depths_mm).scatter_add(1, labels.flatten(1), detached.flatten(1))
    # A small gap counts for more per pixel, or the large ones would be all that is learnt.
    inverse_sizes = gather_by_label((_TYPICAL_AREA_PX / areas.clamp(min=1)).sqrt())
    # Nothing is claimed under gilding, and a fill that is taken for a gap costs double.
    weights = torch.where(
        labels > 0,
        inverse_sizes.clamp(0.5, 2.5) * (1 - gilded),
        1.0 + (structures == StructureLabel.FILL),
    )
    gap_weights = inverse_sizes.clamp(0.1, 3) * detached * (1 - gilded)
    coarse_weights = _halve_size(gap_weights)

    def compute_regression_loss(index: int, values: Tensor) -> Tensor:
        target = _halve_size(gather_by_label(values) * gap_weights) / coarse_weights.clamp(min=1e-6)
        loss = _compute_laplace_loss(maps[:, index], maps[:, index + 1], target)
        return (loss * coarse_weights).sum() / coarse_weights.sum().clamp(min=1)

    kinds = torch.arange(1, 1 + len(StructureLabel), device=maps.device)[:, None, None]
    fractions = _halve_size((structures[:, None] == kinds).float())
    # A joint or a nail may be narrower than a pixel of these maps.
    fractions[:, 1:4:2] = (2 * fractions[:, 1:4:2]).clamp(max=1)
    kind_weights = 1 + fractions * (maps.new_tensor(_STRUCTURE_WEIGHTS)[:, None, None] - 1)
    cross_entropy = functional.binary_cross_entropy_with_logits
    return {
        "detached": 10 * cross_entropy(detached_logits, detached, weights),
        "structures": 12 * cross_entropy(maps[:, :6], fractions, kind_weights),
        "gilded": 2 * cross_entropy(maps[:, 6], _halve_size(gilded.float())),
        "depth": 0.1 * compute_regression_loss(7, (depths_mm + DEPTH_OFFSET_MM).log()),
        "gap": 0.12 * compute_regression_loss(9, gaps_mm.log()),
        "support": 0.15 * functional.cross_entropy(support_logits, truth["support"]),
    }
