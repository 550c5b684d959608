"""Train the footprints network, or the U-Net peer, for so many minutes of one core."""

import argparse
import time
from collections.abc import Iterable

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.unet import UNet
from drf.network.architecture import LAYERS
from drf.network.losses import DICE_SMOOTHING, DICE_WEIGHTS, ENTROPY_WEIGHT

from .crops import Crops
from .scenes import WORK
from .torch_network import PRECISION, SCOUT, Network


class Muon(torch.optim.Optimizer):
    """Momentum with orthogonalised steps (Jordan et al. 2024), for convolution kernels."""

    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:
        group = self.param_groups[0]
        for kernel in group["params"]:
            momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel)).lerp_(kernel.grad, 0.05)
            step = kernel.grad.lerp(momentum, 0.95).permute(0, 2, 3, 1)
            matrix = step.flatten(1)
            tall = matrix.shape[0] > matrix.shape[1]
            x = ((matrix.T if tall else matrix) / (matrix.norm() + 1e-9)).to(PRECISION)
            for _ in range(5):
                gram = x @ x.T
                x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            kernel.sub_((x.T if tall else x).reshape(step.shape).permute(0, 3, 1, 2), alpha=group["lr"])


def as_input(images: np.ndarray) -> Tensor:
    return ((torch.from_numpy(images).bfloat16() - 128) / 64).permute(0, 3, 1, 2)


def loss(logits: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
    """Cross-entropy plus Dice, on the association and on the outlines."""
    entropy = nn.functional.binary_cross_entropy_with_logits(logits, wanted, weights)
    chance = logits.sigmoid() * weights
    overlap, total = (chance * wanted).sum((0, 1, 2)), (chance + wanted * weights).sum((0, 1, 2))
    return ENTROPY_WEIGHT * entropy + (1 - (2 * overlap + DICE_SMOOTHING) / (total + DICE_SMOOTHING)) @ torch.tensor(
        DICE_WEIGHTS
    )


def build(kind: str, weights: str | None = None) -> nn.Module:
    model = (UNet() if kind == "unet" else Network(SCOUT if kind == "scout" else LAYERS)).to(
        memory_format=torch.channels_last
    )
    if weights:
        model.load_state_dict(torch.load(WORK / f"{weights}.pt"))
    return model


def optimisers_for(model: nn.Module) -> list[torch.optim.Optimizer]:
    if isinstance(model, UNet):
        return [torch.optim.AdamW(model.parameters(), 7e-4, weight_decay=0.05, fused=True)]
    kernels = [conv.weight for conv in model.convolutions[:-1]]
    rest = [each for each in model.parameters() if not any(each is kernel for kernel in kernels)]
    return [Muon(kernels, 0.01, 0.03), torch.optim.AdamW(rest, 2e-3, weight_decay=0.01, fused=True)]


def step(optimisers: list[torch.optim.Optimizer], rate: float, number: int, done: float) -> None:
    """Step number `number`, with a learning rate that warms up, holds, and falls as `done` nears 1."""
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = (
            optimiser.defaults["lr"] * rate * min(number / 100, 1, max(0.01, (1 - done) / 0.7))
        )
        optimiser.step()
        optimiser.zero_grad()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["network", "unet"])
    parser.add_argument("name", help="of the checkpoint to write")
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--start", help="the checkpoint to go on from")
    parser.add_argument("--taught", action="store_true", help="mix in the teacher's labels")
    parser.add_argument("--mild", action="store_true", help="augment about half as often, to finish on real pictures")
    parser.add_argument("--rate", type=float, default=1.0, help="factor on the learning rates")
    parser.add_argument("--side", type=int, default=192, help="of the crops, in pixels")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(args.seed)
    model, crops = build(args.kind, args.start), Crops(args.taught, args.seed, args.mild)
    optimisers = optimisers_for(model)
    begun, done, losses, saved, steps = time.process_time(), 0.0, [], 0.0, 0
    while done < 1:
        done, steps = (time.process_time() - begun) / (60 * args.minutes), steps + 1
        images, wanted, weights = crops.batch(6 if args.kind == "unet" else 12, args.side)
        with torch.autocast("cpu"):
            logits = model(as_input(images))
        value = loss(logits.permute(0, 2, 3, 1).float(), torch.from_numpy(wanted), torch.from_numpy(weights))
        value.backward()
        losses.append(value.item())
        step(optimisers, args.rate, steps, done)
        if done >= 1 or (done - saved) * args.minutes > 1:
            torch.save(model.state_dict(), WORK / f"{args.name}.pt")
            print(f"{done:.0%} step {steps} loss {np.mean(losses):.4f}", flush=True)
            losses, saved = [], done


if __name__ == "__main__":
    main()
