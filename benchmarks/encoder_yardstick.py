"""Print the patches per second of the encoder alone, in PyTorch and in single precision, on all cores."""

import timeit

import numpy as np
import torch
from transformers import AutoModel

from drf.encoder.weights import NAME, REVISION

#: A window of 32 × 32 patches, as `precise` has.
PATCHES = 32
PATCH_PIXELS = 14
RUNS = 5

if __name__ == "__main__":
    encoder = AutoModel.from_pretrained(NAME, revision=REVISION).eval()
    picture = torch.rand(1, 3, PATCHES * PATCH_PIXELS, PATCHES * PATCH_PIXELS)
    with torch.inference_mode():
        seconds = timeit.repeat(lambda: encoder(picture), number=1, repeat=RUNS)
    print(PATCHES**2 / np.median(seconds))
