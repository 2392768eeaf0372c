"""Momentum with orthogonalised updates, for convolution kernels.

torch's own Muon takes only matrices and computes in bfloat16, which most CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.92
_ITERATION_COUNT = 5
# Coefficients of the Newton-Schulz polynomial that moves singular values towards 1 (Jordan, 2024).
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)


def _orthogonalize(matrices: Tensor) -> Tensor:
    linear, cubic, quintic = _POLYNOMIAL
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ITERATION_COUNT):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices


class KernelMuon(torch.optim.Optimizer):
    """Updates have about the size of AdamW's, so both take the same `lr`."""

    def __init__(self, kernels: Iterable[Tensor], *, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for kernel in group["params"]:
            by_shape[kernel.shape].append(kernel)
        for kernels in by_shape.values():
            gradients = torch.stack([kernel.grad.flatten(1) for kernel in kernels])
            momentum = self.state[kernels[0]].setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            updates = _orthogonalize(gradients.lerp(momentum, _MOMENTUM))
            step_size = 0.2 * group["lr"] * max(updates.shape[1:]) ** 0.5
            for kernel, update in zip(kernels, updates, strict=True):
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(update.view(kernel.shape), alpha=step_size)
