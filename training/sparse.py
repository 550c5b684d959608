"""Encoding as detection does it, only near possible buildings. Without a GPU, that saves time on each crop."""

from functools import cache

import numpy as np

from drf.encoder.encoder import Encoder
from drf.encoder.weights import find_weights
from drf.imagery.ortho import Picture
from drf.io.hub import fetch_encoder
from drf.jobs.opening import default_guide
from drf.models.head import near_buildings
from drf.progress import SILENT

from .encoder import BLOCKS

_guide = cache(default_guide)


@cache
def encoder() -> Encoder:
    return Encoder(find_weights(fetch_encoder, SILENT))


def _picture(pixels: np.ndarray) -> Picture:
    return Picture(pixels, np.ones(pixels.shape[:2], bool))


def guided_patches(pixels: np.ndarray) -> np.ndarray:
    """Return a mask of the patches that detection would encode, with the bundled `footprints` as its guide."""
    picture = _picture(pixels)
    return near_buildings(_guide().outputs(picture), picture.valid)


def sparse_tokens(pixels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the tokens of `BLOCKS` side by side, which are 0 outside the mask of patches `wanted`."""
    return encoder().tokens(_picture(pixels), BLOCKS, wanted)
