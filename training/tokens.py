"""Store crops with the encoder's tokens, for a machine without a GPU, where a crop takes seconds to encode.

A new run goes on where the last stopped.
"""

import argparse
from collections.abc import Iterator
from itertools import islice

import cv2
import numpy as np
import torch
from torch import Tensor

from drf.network.architecture import PATCH, SITE

from .crops import Crops
from .encoder import BLOCKS, WINDOW, tokens_of
from .scenes import ENCODER_GRID, WORK

SHARDS = WORK / "tokens"
CROPS_PER_SHARD = 25
#: A crop with less labelled ground than this is not worth encoding.
LEAST_KNOWN_SHARE = 0.7
#: A batch has this many pieces of crops, each of this many tokens across.
PIECES = 12
PIECE_TOKENS = 14


def _shard(crops: Crops, seed: int) -> list[Tensor]:
    """Return the pixels, targets, weights and tokens of some crops."""
    rng = np.random.default_rng(seed)
    drawn = iter(lambda: crops.example(rng, WINDOW), None)
    full = (example for example in drawn if (example[2][..., 0] > 0).mean() > LEAST_KNOWN_SHARE)
    examples = islice(full, CROPS_PER_SHARD)
    pixels, wanted, weights = (torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True))
    tokens = [torch.cat(list(tokens_of(each[None], list(BLOCKS)).values()), -1) for each in pixels]
    # At one byte a value, all shards fit in memory.
    return [pixels, wanted.half(), weights.half(), torch.cat(tokens).to(torch.float8_e4m3fn)]


def _piece(shard: list[Tensor], rng: np.random.Generator) -> list[Tensor]:
    crop = rng.integers(len(shard[0]))
    last = WINDOW // PATCH - PIECE_TOKENS
    # Corners beyond the crop are moved back into it, so that its edges are seen about as often as its middle.
    top, left = rng.integers(-PIECE_TOKENS // 3, last + PIECE_TOKENS // 3 + 1, 2).clip(0, last)
    pieces = []
    for values, step in zip(shard, (PATCH, PATCH // SITE, PATCH // SITE, 1), strict=True):
        rows = slice(top * step, (top + PIECE_TOKENS) * step)
        columns = slice(left * step, (left + PIECE_TOKENS) * step)
        pieces.append(values[crop, rows, columns])
    return pieces


def stored_batches(seed: int) -> Iterator[list[Tensor]]:
    """Yield the pixels, targets, weights and tokens of random pieces of the stored crops, without end."""
    shards = [torch.load(path, mmap=True) for path in sorted(SHARDS.glob("*.pt"))]
    rng = np.random.default_rng(seed)
    while True:
        pieces = [_piece(shards[number], rng) for number in rng.integers(len(shards), size=PIECES)]
        yield [torch.stack(part) for part in zip(*pieces, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", type=int, help=f"how many shards of {CROPS_PER_SHARD} crops there should be")
    parser.add_argument("--taught", action="store_true", help="use the teacher's labels for the new shards")
    args = parser.parse_args()
    cv2.setNumThreads(0)
    SHARDS.mkdir(exist_ok=True)
    # The head must see the scenes with loose labels too, in order to correct them.
    crops = Crops(ENCODER_GRID, args.taught, strictness=1)
    for number in range(args.shards):
        path = SHARDS / f"{number:03}.pt"
        if not path.exists():
            torch.save(_shard(crops, number), path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
            print(path.stem, flush=True)


if __name__ == "__main__":
    main()
