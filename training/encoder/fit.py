"""Train the head on the stored tokens, for so many minutes of one core. A new run goes on where the last stopped."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from drf.network.architecture import PATCH
from drf.network.targets import site_means, targets

from ..fit import Muon, loss, step
from ..scenes import NO_DATA, WORK
from .crops import SCENES, SIDE, scene_grid
from .head import Head
from .tokens import SHARDS

Shard = dict[str, Tensor]

PIECES_PER_STEP = 12
#: The side of a piece of a crop, in tokens.
PIECE_TOKENS = 14
#: A building under this area counts more, up to `MOST_WEIGHT` times. Without it, sheds are missed.
SMALL_BUILDING_M2 = 50
MOST_WEIGHT = 2.5
#: Where a scene's labels merge attached buildings, "no outline" inside a building counts this much.
MERGED_WEIGHT = 0.3
MINUTES_PER_CHECKPOINT = 5


def _load(pattern: str) -> list[Shard]:
    return [torch.load(path, mmap=True) for path in sorted(SHARDS.glob(pattern))]


def _piece(shard: Shard, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the pixels, tokens, targets and weights of a random piece of a random crop."""
    crop = rng.integers(len(shard["scenes"]))
    scene = SCENES[shard["scenes"][crop]]
    # Corners beyond the crop are moved back into it, so that its edges are seen about as often as its middle.
    last = SIDE // PATCH - PIECE_TOKENS
    corner = rng.integers(-PIECE_TOKENS // 3, last + PIECE_TOKENS // 3 + 1, 2).clip(0, last)
    in_tokens = (crop, *(slice(start, start + PIECE_TOKENS) for start in corner))
    in_pixels = (crop, *(slice(start * PATCH, (start + PIECE_TOKENS) * PATCH) for start in corner))
    numbers = shard["numbers"].numpy()[in_pixels]
    known = numbers != NO_DATA
    wanted, weights = targets(numbers * known, known)
    area = np.bincount(shard["numbers"].numpy()[crop].ravel())[numbers] * scene_grid(scene) ** 2
    weights[..., 0] *= site_means(np.sqrt(SMALL_BUILDING_M2 / area).clip(1, MOST_WEIGHT))
    if not scene.party_walls:
        weights[..., 1:] *= np.where((wanted[..., :1] == 1) & (wanted[..., 1:] == 0), MERGED_WEIGHT, 1)
    weights *= scene.trust
    return shard["pixels"][in_pixels], shard["tokens"][in_tokens].float(), torch.tensor(wanted), torch.tensor(weights)


def _batches(shards: list[Shard], seed: int) -> Iterator[list[Tensor]]:
    rng = np.random.default_rng(seed)
    while True:
        pieces = [_piece(shards[number], rng) for number in rng.integers(len(shards), size=PIECES_PER_STEP)]
        yield [torch.stack(each) for each in zip(*pieces, strict=True)]


@torch.no_grad()
def validate(head: Head) -> str:
    """Return the IoU of a plain threshold on each validation strip, or its false share where it has no buildings."""
    head.eval()
    ious, false = {}, {}
    for shard in _load("validation-*.pt"):
        scene, numbers = SCENES[shard["scenes"][0]], shard["numbers"].numpy()
        pairs = zip(shard["pixels"].split(4), shard["tokens"].split(4), strict=True)
        known = site_means(numbers != NO_DATA) == 1
        found = torch.cat([head(*pair)[..., 0] > 0 for pair in pairs]).numpy()[known]
        built = site_means(numbers > 0)[known] > 0.5
        if built.any():
            ious[scene.name] = (found & built).sum() / (found | built).sum()
        elif known.any():
            false[scene.name] = found.mean()
    head.train()
    scores = ", ".join(f"{name} {value:.3f}" for name, value in ious.items())
    return f"IoU {np.mean([*ious.values()]):.4f} ({scores}), false share {np.mean([*false.values()]):.5f}"


def _optimisers(head: Head) -> list[torch.optim.Optimizer]:
    kernels = [each.weight for each in (*head.network.convolutions[:-1], head.projection[1], *head.feeds)]
    rest = [each for each in head.parameters() if not any(each is kernel for kernel in kernels)]
    return [Muon(kernels, 0.01, 0.03), torch.optim.AdamW(rest, 2e-3, weight_decay=0.01, fused=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="of the checkpoint, and of the head that is written beside it")
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--start", type=Path, help="a head to go on from, in place of the default's network")
    parser.add_argument("--rate", type=float, default=0.5, help="factor on the learning rates")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    shards, checkpoint = _load("training-*.pt"), WORK / f"{args.name}.pt"
    head = Head().to(memory_format=torch.channels_last)
    optimisers = _optimisers(head)
    minutes, steps = 0.0, 0
    if checkpoint.exists():
        minutes, steps, states = torch.load(checkpoint)
        for part, state in zip((head, *optimisers), states, strict=True):
            part.load_state_dict(state)
    elif args.start:
        head.load(args.start)
    else:
        head.start_from_default(shards[0]["pixels"][:24])
    print(f"{len(shards)} shards, step {steps}: {validate(head)}", flush=True)
    batches = _batches(shards, steps)
    while minutes < args.minutes:
        until, losses = min(args.minutes, minutes + MINUTES_PER_CHECKPOINT), []
        begun = time.process_time() / 60 - minutes
        while minutes < until:
            pixels, tokens, wanted, weights = next(batches)
            value = loss(head(pixels, tokens), wanted, weights)
            value.backward()
            losses.append(value.item())
            minutes, steps = time.process_time() / 60 - begun, steps + 1
            step(optimisers, args.rate, steps, minutes / args.minutes)
        states = [part.state_dict() for part in (head, *optimisers)]
        torch.save((minutes, steps, states), checkpoint.with_suffix(".part"))
        checkpoint.with_suffix(".part").replace(checkpoint)
        head.save(checkpoint.with_suffix(".safetensors"))
        print(f"step {steps}, loss {np.mean(losses):.4f}: {validate(head)}", flush=True)


if __name__ == "__main__":
    main()
