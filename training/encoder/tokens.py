"""Run the frozen encoder over crops once, and store its tokens in shards. A new run goes on where the last stopped."""

import argparse
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel

from drf.network.architecture import PATCH

from ..scenes import WORK
from ..torch_network import PRECISION
from .crops import SCENES, training_crop, validation_crops

ENCODER = "facebook/dinov2-base"
REVISION = "f9e44c814b77203eaa57a6bdbbd535f21ede1415"
#: The blocks of the encoder whose outputs the head sees.
BLOCKS = (4, 8, 12)
#: The encoder's own patch, in pixels. Crops are shrunk so that it covers one patch of the working grid.
ENCODER_PATCH = 14
#: ImageNet's, with which the encoder was trained.
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
SHARDS = WORK / "tokens"
CROPS_PER_SHARD = 50
VALIDATION_CROPS_PER_SCENE = 16


@cache
def _encoder() -> nn.Module:
    return AutoModel.from_pretrained(ENCODER, revision=REVISION).eval().to(PRECISION)


@torch.no_grad()
def tokens_of(pixels: np.ndarray) -> Tensor:
    """Return the normalised tokens of a picture, shaped (rows / 16, columns / 16, channels)."""
    rows, columns = (side // PATCH for side in pixels.shape[:2])
    shrunk = cv2.resize(pixels, (columns * ENCODER_PATCH, rows * ENCODER_PATCH), interpolation=cv2.INTER_LINEAR)
    scaled = (torch.from_numpy(shrunk) / 255 - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
    states = _encoder()(scaled.permute(2, 0, 1)[None].to(PRECISION), output_hidden_states=True).hidden_states
    # The first token stands for the whole picture.
    blocks = [states[number][0, 1:].float() for number in BLOCKS]
    normalised = [nn.functional.layer_norm(block, block.shape[-1:]) for block in blocks]
    return torch.cat(normalised, -1).reshape(rows, columns, -1)


def _store(path: Path, crops: Iterable[tuple[int, np.ndarray, np.ndarray]]) -> None:
    if path.exists():
        return
    scenes, pixels, numbers = zip(*crops, strict=True)
    shard = {
        "scenes": torch.tensor(scenes),
        "pixels": torch.from_numpy(np.stack(pixels)),
        "numbers": torch.from_numpy(np.stack(numbers)),
        # At one byte a value, all shards fit in memory.
        "tokens": torch.stack([tokens_of(each).to(torch.float8_e4m3fn) for each in pixels]),
    }
    torch.save(shard, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)
    print(path.stem, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shards", type=int, help=f"how many shards of {CROPS_PER_SHARD} training crops there should be")
    count = parser.parse_args().shards
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    SHARDS.mkdir(parents=True, exist_ok=True)
    for index, scene in enumerate(SCENES):
        _store(SHARDS / f"validation-{scene.name}.pt", validation_crops(index, VALIDATION_CROPS_PER_SCENE))
    for number in range(count):
        rng = np.random.default_rng(number)
        _store(SHARDS / f"training-{number:03}.pt", (training_crop(rng) for _ in range(CROPS_PER_SHARD)))


if __name__ == "__main__":
    main()
