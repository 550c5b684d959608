"""Reading rasters that are stored in strips of their full width."""

import threading
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..geometry.windows import Window
from .source import CACHE_BYTES, Source

#: The rows kept take at least the first and at most the second of these many bytes.
_KEPT_BYTES = (48_000_000, 256_000_000)


class Strips:
    """Keeps the latest rows of `span`, so that windows asked for from the top down decode each strip once.

    Otherwise each block of a row would decode that row's strips, and a JPEG or PNG all that lies above them too.
    """

    def __init__(self, source: Source, span: Window, step: int, bands: Sequence[int]) -> None:
        self.info, self._source, self._span, self._kind = source.info, source, span, (step, tuple(bands))
        self._kept: deque[tuple[Window, np.ndarray]] = deque()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self._source, self._span, *self._kind)

    def read(self, window: Window, step: int, bands: Sequence[int]) -> np.ndarray:
        row_bytes = self._span.shape[1] * len(bands) * self.info.dtype.itemsize
        rows = window.shape[0]
        suits = (step, tuple(bands)) == self._kind and window.intersection(self._span) == window
        if not suits or rows * row_bytes > _KEPT_BYTES[1]:
            return self._source.read(window, step, bands)
        with self._lock:
            self._advance(window, int(np.clip(1.5 * rows * row_bytes, *_KEPT_BYTES)) // row_bytes)
            kept = list(self._kept)
        pixels = np.empty((len(bands), *window.shape), self.info.dtype)
        for place, values in kept:
            if 0 not in (shared := place.intersection(window)).shape:
                pixels[(..., *shared.slices(window))] = values[(..., *shared.slices(place))]
        return pixels

    def _advance(self, window: Window, most_rows: int) -> None:
        kept, (step, bands) = self._kept, self._kind
        # A short gap is read too: the thread that needs it is only late.
        if kept and not kept[0][0].top <= window.top <= kept[-1][0].bottom + 2 * window.shape[0]:
            kept.clear()
        # In pieces whose strips fit in GDAL's cache, since bands may be read in turn.
        stored = step * self.info.shape[1] * len(self.info.bands) * self.info.dtype.itemsize
        tops = range(kept[-1][0].bottom if kept else window.top, window.bottom, max(1, CACHE_BYTES // 4 // stored))
        for top, bottom in pairwise([*tops, window.bottom]):
            while kept and kept[0][0].bottom <= window.top and bottom - kept[0][0].top > most_rows:
                kept.popleft()
            place = Window(top, self._span.left, bottom, self._span.right)
            kept.append((place, self._source.read(place, step, bands)))
