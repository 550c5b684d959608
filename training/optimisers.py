"""The optimisers and their schedule."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from .torch_network import PRECISION

WARM_UP_STEPS = 100
#: The learning rate falls to nothing over this last share of a run.
FALLING_SHARE = 0.7


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised steps (Jordan et al. 2024), for convolution kernels. The constants are theirs."""

    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:
        group = self.param_groups[0]
        by_shape: dict[torch.Size, list[Tensor]] = {}
        for kernel in group["params"]:
            by_shape.setdefault(kernel.shape, []).append(kernel)
        for shape, kernels in by_shape.items():
            gradients = torch.stack([kernel.grad for kernel in kernels]).flatten(2)
            momentum = self.state[kernels[0]].setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 0.05)
            steps = _orthogonalised(gradients.lerp(momentum, 0.95))
            for kernel, step in zip(kernels, steps, strict=True):
                kernel.mul_(1 - group["lr"] * group["weight_decay"])
                kernel.sub_(step.reshape(shape), alpha=group["lr"])


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Bring each matrix's singular values near 1, by five Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    x = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)).to(PRECISION)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def optimisers_for(model: nn.Module, rate: float) -> list[torch.optim.Optimizer]:
    """Return Muon for the kernels without a bias, and AdamW for the rest. `rate` scales their learning rates."""
    kernels = [part.weight for part in model.modules() if isinstance(part, nn.Conv2d) and part.bias is None]
    rest = [each for each in model.parameters() if not any(each is kernel for kernel in kernels)]
    return [Muon(kernels, 0.006 * rate, 0.03), torch.optim.AdamW(rest, 2e-3 * rate, weight_decay=0.01)]


def step(optimisers: list[torch.optim.Optimizer], number: int, done: float) -> None:
    """Take step `number`, with a learning rate that warms up, holds, and falls as `done` nears 1."""
    factor = min(number / WARM_UP_STEPS, 1, max(0.01, (1 - done) / FALLING_SHARE))
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * factor
        optimiser.step()
        optimiser.zero_grad()
