"""Run the trained U-Net over the scenes whose labels are missing or doubtful, and cache what it sees."""

import argparse

import cv2
import numpy as np
import torch
from torch import nn

from drf.imagery.ortho import GREY
from drf.network.architecture import SITE

from .crops import PIXEL_SIZE
from .fit import as_input, build
from .scenes import NO_DATA, SCENES

TILE, MARGIN = 1024, 64


@torch.no_grad()
def unet_outputs(model: nn.Module, pixels: np.ndarray) -> np.ndarray:
    """The U-Net's log-odds per site, for an image of any size."""
    rows, columns = pixels.shape[:2]
    padded = np.pad(pixels, [(MARGIN, MARGIN + -n % 32) for n in (rows, columns)] + [(0, 0)], constant_values=GREY)

    def tile(top: int, left: int) -> np.ndarray:
        with torch.autocast("cpu"):
            logits = model(
                as_input(padded[None, top : top + TILE + 2 * MARGIN, left : left + TILE + 2 * MARGIN].copy())
            )
        return logits[0, :, MARGIN // SITE : -MARGIN // SITE, MARGIN // SITE : -MARGIN // SITE].float().numpy()

    tiles = [[tile(top, left) for left in range(0, columns, TILE)] for top in range(0, rows, TILE)]
    return np.block(tiles).transpose(1, 2, 0)[: rows // SITE, : columns // SITE]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    torch.set_num_threads(1)
    model = build("unet", parser.parse_args().checkpoint).eval()
    for scene in (each for each in SCENES if each.trust < 1):
        pixels, scale = np.load(scene.cached("pixels")), float(np.load(scene.cached("size"))) / PIXEL_SIZE
        pixels[np.load(scene.cached("numbers")) == NO_DATA] = GREY
        working = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        chance = torch.from_numpy(unet_outputs(model, working)).sigmoid().numpy()
        # Crops are rotated, so the outlines to the east and to the south become one map, centred on the sites.
        east, south = chance[..., 1], chance[..., 2]
        outline = np.maximum(east + np.roll(east, 1, 1), south + np.roll(south, 1, 0)) / 2
        np.save(scene.cached("teacher"), (np.stack([chance[..., 0], outline], -1) * 255).round().astype(np.uint8))
        print(scene.name, flush=True)


if __name__ == "__main__":
    main()
