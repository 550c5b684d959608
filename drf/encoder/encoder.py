"""The frozen encoder, for pictures of any size."""

import math
import threading
import time
from collections.abc import Sequence
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from ..arrays import reduce_cells
from ..imagery.ortho import Picture
from ..network.architecture import PATCH
from .transformer import Transformer
from .weights import read_arrays

CHANNELS = 768
DEPTH = 12
#: The most patches across that are encoded together: the 37 that the encoder was trained on. Attention takes time
#: with the square of their number.
MAX_WINDOW_PATCHES = 37
#: The encoder's speed is measured on a picture of this many patches across, about as many as a town's window keeps,
#: through this many layers.
_TIMED_PATCHES = 24
_TIMED_DEPTH = 2


class Encoder:
    """It reads its weights at first use. A Dask worker gets only their path."""

    def __init__(self, path: Path, window_patches: int = MAX_WINDOW_PATCHES) -> None:
        self.path = path
        self._window_patches = window_patches
        self._lock = threading.Lock()
        self._loaded: Transformer | None = None

    def __reduce__(self) -> tuple[type, tuple[Path, int]]:
        return Encoder, (self.path, self._window_patches)

    def _spans(self, patches: int) -> list[slice]:
        """Cut a row or column of patches evenly into as few windows as will do."""
        count = math.ceil(patches / self._window_patches)
        return [slice(*ends) for ends in pairwise(patches * number // count for number in range(count + 1))]

    def _transformer(self) -> Transformer:
        with self._lock:
            if self._loaded is None:
                self._loaded = Transformer(read_arrays(self.path), DEPTH)
            return self._loaded

    def tokens(
        self, picture: Picture, depths: Sequence[int] = (DEPTH,), wanted: np.ndarray | bool = True
    ) -> np.ndarray:
        """Return each patch's tokens after so many layers, side by side, shaped (rows, columns, channels).

        Patches without data, and those that the mask `wanted` leaves out, are not seen at all. Their tokens are 0.
        """
        picture = picture.padded(PATCH)
        seen = reduce_cells(np.logical_or, picture.valid, PATCH) & wanted
        tokens = np.zeros((*seen.shape, CHANNELS * len(depths)), np.float32)
        for rows, columns in product(*map(self._spans, seen.shape)):
            kept = seen[rows, columns]
            if kept.any():
                in_pixels = [slice(span.start * PATCH, span.stop * PATCH) for span in (rows, columns)]
                pixels = picture.pixels[in_pixels[0], in_pixels[1], :3]
                tokens[rows, columns][kept] = self._transformer().tokens(pixels, kept, depths)
        return tokens

    def seconds_per_token(self) -> float:
        """Return the time that one thread of this machine takes for a token, measured on a small blank picture."""
        transformer = self._transformer()
        pixels = np.zeros((_TIMED_PATCHES * PATCH, _TIMED_PATCHES * PATCH, 3), np.uint8)
        kept = np.ones((_TIMED_PATCHES, _TIMED_PATCHES), bool)
        start = time.perf_counter()
        transformer.tokens(pixels, kept, [_TIMED_DEPTH])
        return (time.perf_counter() - start) * DEPTH / _TIMED_DEPTH / kept.size
