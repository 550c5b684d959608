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

from drf.arrays import dilate, enlarge, reduce_cells
from drf.network.architecture import PATCH, SITE

from .augmentations import recolour
from .crops import Crops, Example
from .encoder import WINDOW
from .scenes import ENCODER_GRID, WORK
from .sparse import guided_patches, sparse_tokens

SHARDS = WORK / "tokens"
CROPS_PER_SHARD = 25
#: A crop with less labelled ground than this is not worth encoding.
LEAST_KNOWN_SHARE = 0.7
#: This share of the crops is encoded whole, since a head that a user trains sees all ground.
WHOLE_SHARE = 0.04
#: A batch has this many pieces of crops, each of this many tokens across.
PIECES = 12
PIECE_TOKENS = 12
#: This share of the pieces gets other colours than the encoder saw, so that the head cannot learn its few crops by
#: heart, and takes what a thing is from the tokens.
RECOLOURED_SHARE = 0.8


def _encoded(example: Example, rng: np.random.Generator) -> list[np.ndarray]:
    """Return an example with its tokens, and a mask of the patches that have any. The others are not learned from."""
    pixels, wanted, weights = example
    cells = PATCH // SITE
    labelled = reduce_cells(np.maximum, wanted[..., 0], cells) > 0.5
    kept = guided_patches(pixels) | dilate(labelled, 1) | (rng.random() < WHOLE_SHARE)
    return [pixels, wanted, weights * enlarge(kept, cells)[..., None], sparse_tokens(pixels, kept), kept]


def _shard(crops: Crops, seed: int) -> list[Tensor]:
    """Return the pixels, targets, weights, tokens and masks of some crops."""
    rng = np.random.default_rng(seed)
    drawn = iter(lambda: crops.example(rng, WINDOW), None)
    full = (example for example in drawn if (example[2][..., 0] > 0).mean() > LEAST_KNOWN_SHARE)
    encoded = (_encoded(example, rng) for example in full)
    examples = islice((each for each in encoded if each[-1].any()), CROPS_PER_SHARD)
    pixels, wanted, weights, tokens, kept = (torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True))
    # At one byte a value, all shards fit in memory.
    return [pixels, wanted.half(), weights.half(), tokens.to(torch.float8_e4m3fn), kept]


def _piece(shard: list[Tensor], rng: np.random.Generator) -> list[Tensor]:
    """Return a piece of a crop around one of the patches that have a token."""
    *parts, kept = shard
    places = np.argwhere(kept.numpy())
    crop, *centre = places[rng.integers(len(places))]
    corner = centre - rng.integers(PIECE_TOKENS // 4, PIECE_TOKENS * 3 // 4 + 1, 2)
    top, left = corner.clip(0, WINDOW // PATCH - PIECE_TOKENS)
    pieces = []
    for values, step in zip(parts, (PATCH, PATCH // SITE, PATCH // SITE, 1), strict=True):
        rows = slice(top * step, (top + PIECE_TOKENS) * step)
        columns = slice(left * step, (left + PIECE_TOKENS) * step)
        pieces.append(values[crop, rows, columns])
    if rng.random() < RECOLOURED_SHARE:
        pieces[0] = torch.from_numpy(recolour(np.ascontiguousarray(pieces[0].numpy()), rng))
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
