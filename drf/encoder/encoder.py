"""The frozen encoder, for pictures of any size."""

import math
import threading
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

    def tokens(self, picture: Picture) -> np.ndarray:
        """Return the last layer's token for each patch, shaped (rows, columns, channels). It is 0 on no-data."""
        picture = picture.padded(PATCH)
        has_data = reduce_cells(np.logical_or, picture.valid, PATCH)
        tokens = np.zeros((*has_data.shape, CHANNELS), np.float32)
        for rows, columns in product(*map(self._spans, has_data.shape)):
            kept = has_data[rows, columns]
            if kept.any():
                in_pixels = [slice(span.start * PATCH, span.stop * PATCH) for span in (rows, columns)]
                pixels = picture.pixels[in_pixels[0], in_pixels[1], :3]
                tokens[rows, columns][kept] = self._transformer().tokens(pixels, kept, [DEPTH])
        return tokens
