"""Teach the scout where a network sees buildings, on augmented training crops."""

import argparse

import cv2
import numpy as np
import torch
from torch import nn

from .crops import Crops
from .fit import as_input, build, optimisers_for, step
from .scenes import WORK
from .torch_network import per_patch

_SIDE, _BATCH, _BATCHES, _ROUNDS = 256, 12, 2500, 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    network, scout, crops = build("network", parser.parse_args().checkpoint).eval(), build("scout"), Crops(True, 0)
    # The crops are made once and used many times, since making them takes longer than learning from them.
    images, seen = np.empty((_BATCHES * _BATCH, _SIDE, _SIDE, 3), np.uint8), []
    for batch in np.split(images, _BATCHES):
        batch[:] = crops.batch(_BATCH, _SIDE)[0]
        with torch.no_grad(), torch.autocast("cpu"):
            seen.append(per_patch(network(as_input(batch))).sigmoid())
    chances, optimisers, steps = torch.cat(seen), optimisers_for(scout), _ROUNDS * _BATCHES
    for number in range(steps):
        chosen = crops.rng.integers(len(images), size=_BATCH)
        pixels, wanted = images[chosen], chances[chosen]
        if number % 2:
            pixels, wanted = pixels[:, ::-1].copy(), wanted.flip(2)
        with torch.autocast("cpu"):
            logits = scout(as_input(pixels))
        nn.functional.binary_cross_entropy_with_logits(logits.float(), wanted).backward()
        step(optimisers, 1.0, number + 1, number / steps)
    torch.save(scout.state_dict(), WORK / "scout.pt")


if __name__ == "__main__":
    main()
