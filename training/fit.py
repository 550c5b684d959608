"""Train a group of networks for so many minutes. A run that was stopped goes on from its last checkpoint."""

import argparse
import os
import time
from collections.abc import Iterator

import cv2
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset

from drf.network.architecture import OUTPUTS
from drf.network.losses import DICE_SMOOTHING, DICE_WEIGHTS, ENTROPY_WEIGHT

from .crops import Crops
from .groups import GROUPS, Group, build
from .guided import guided_batches
from .optimisers import optimisers_for, step
from .scenes import WORK
from .tokens import stored_batches
from .torch_network import DEVICE, per_patch

MINUTES_PER_CHECKPOINT = 0.5 if DEVICE == "cuda" else 5
#: Without a GPU, batches are this many times smaller.
CPU_BATCH_DIVISOR = 8


class Batches(IterableDataset):
    def __init__(self, crops: Crops, group: Group) -> None:
        self.crops = crops
        self.count = group.batch if DEVICE == "cuda" else group.batch // CPU_BATCH_DIVISOR
        self.side = group.side

    def __iter__(self) -> Iterator[list[Tensor]]:
        # The loader gives each of its processes another seed.
        for pixels, wanted, weights in self.crops.batches(torch.initial_seed(), self.count, self.side):
            yield [torch.from_numpy(pixels), torch.from_numpy(wanted).half(), torch.from_numpy(weights).half()]


def _batches(group: Group, taught: bool) -> Iterator[list[Tensor]]:
    dataset = Batches(Crops(group.grid, taught), group)
    workers = len(os.sched_getaffinity(0)) - 2 if DEVICE == "cuda" else 0
    for batch in DataLoader(dataset, batch_size=None, num_workers=workers, pin_memory=DEVICE == "cuda"):
        yield [each.to(DEVICE, non_blocking=True) for each in batch]


def loss(logits: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
    """Return cross-entropy plus Dice, on the association and on the outlines. The scout has a loss of its own."""
    wanted = wanted.permute(0, 3, 1, 2).float()
    weights = weights.permute(0, 3, 1, 2).float()
    if logits.shape[1] != OUTPUTS:
        return nn.functional.binary_cross_entropy_with_logits(logits, per_patch(wanted), per_patch(weights))
    entropy = nn.functional.binary_cross_entropy_with_logits(logits, wanted, weights)
    found = logits.sigmoid() * weights
    overlap = (found * wanted).sum((0, 2, 3))
    total = (found + wanted * weights).sum((0, 2, 3))
    dice = 1 - (2 * overlap + DICE_SMOOTHING) / (total + DICE_SMOOTHING)
    return ENTROPY_WEIGHT * entropy + sum(weight * each for weight, each in zip(DICE_WEIGHTS, dice, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=GROUPS)
    parser.add_argument("name", help="of the checkpoint, and of the weights that are written beside it")
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--start", help="the name of the weights to go on from")
    parser.add_argument("--rate", type=float, default=1, help="a factor on the learning rates; less for a short run")
    parser.add_argument("--taught", action="store_true", help="use the teacher's labels")
    parser.add_argument("--guide", help="the name of the networks that choose which patches a head sees, on a GPU")
    args = parser.parse_args()
    cv2.setNumThreads(0)
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    group = build(args.kind, args.start)
    optimisers = optimisers_for(group, args.rate)
    checkpoint = WORK / f"{args.name}.pt"
    minutes = 0.0
    steps = 0
    if checkpoint.exists():
        minutes, steps, states = torch.load(checkpoint, map_location=DEVICE)
        for part, state in zip((group, *optimisers), states, strict=True):
            part.load_state_dict(state)
    torch.manual_seed(steps + args.taught)
    batches: Iterator[list[Tensor]]
    if args.kind == "head" and DEVICE == "cpu":
        batches = ([each.to(DEVICE) for each in batch] for batch in stored_batches(steps))
    else:
        batches = _batches(group, args.taught)
        if args.guide:
            batches = guided_batches(batches, build("networks", args.guide))
    next(batches)  # so that loading the scenes is not counted as training
    while minutes < args.minutes:
        until = min(args.minutes, minutes + MINUTES_PER_CHECKPOINT)
        begun = time.monotonic() / 60 - minutes
        losses = []
        while minutes < until:
            pixels, wanted, weights, *tokens = next(batches)
            outputs = group(pixels, *tokens)
            values = torch.stack([loss(logits, wanted, weights) for logits in outputs.values()])
            values.sum().backward()
            losses.append(values.detach())
            steps += 1
            minutes = time.monotonic() / 60 - begun
            step(optimisers, steps, minutes / args.minutes)
        states = [part.state_dict() for part in (group, *optimisers)]
        torch.save((minutes, steps, states), checkpoint.with_suffix(".part"))
        checkpoint.with_suffix(".part").replace(checkpoint)
        group.save(args.name)
        print(f"{minutes:.1f} min, step {steps}, losses {torch.stack(losses).mean(0).cpu().numpy()}", flush=True)


if __name__ == "__main__":
    main()
