"""Reading rasters that are stored in strips of their full width."""

import threading
from collections import deque
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..geometry.windows import Window
from .source import CACHE_BYTES, Source

# The numbers below were set by judgement.

#: The lower and upper limits on the capacity of the cache of rows, in bytes.
_KEPT_BYTES = (48_000_000, 384_000_000)
#: Between those limits, the cache holds this many times the rows of the window being read.
_KEPT_WINDOW_HEIGHTS = 1.5
#: A gap of up to this many times a window's height, between the cache and that window, is read too.
_MAX_GAP_WINDOW_HEIGHTS = 2


class Strips:
    """A source that caches the latest rows of `span`, so that reading from the top down decodes each strip once.

    Otherwise each block of a row would decode that row's strips, and a JPEG or PNG all that lies above them too.
    Reads outside `span`, or with another `step` or other `bands`, bypass the cache.
    """

    def __init__(self, source: Source, span: Window, step: int, bands: Sequence[int]) -> None:
        self.info = source.info
        self._source = source
        self._span = span
        self._step = step
        self._bands = tuple(bands)
        #: Consecutive runs of rows from the top down, each with its pixels.
        self._cache: deque[tuple[Window, np.ndarray]] = deque()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple]:
        """Pickle without the cache and the lock."""
        return type(self), (self._source, self._span, self._step, self._bands)

    def read(self, window: Window, step: int, bands: Sequence[int]) -> np.ndarray:
        min_bytes, max_bytes = _KEPT_BYTES
        row_bytes = self._span.shape[1] * len(bands) * self.info.dtype.itemsize
        rows = window.shape[0]
        cacheable = step == self._step and tuple(bands) == self._bands and window.intersection(self._span) == window
        if not cacheable or rows * row_bytes > max_bytes:
            return self._source.read(window, step, bands)
        capacity = int(np.clip(_KEPT_WINDOW_HEIGHTS * rows * row_bytes, min_bytes, max_bytes))
        with self._lock:
            self._cache_rows(window, max_rows=capacity // row_bytes)
            cached = list(self._cache)
        pixels = np.empty((len(bands), *window.shape), self.info.dtype)
        for run, values in cached:
            overlap = run.intersection(window)
            if 0 not in overlap.shape:
                pixels[(..., *overlap.slices(window))] = values[(..., *overlap.slices(run))]
        return pixels

    def _cache_rows(self, window: Window, max_rows: int) -> None:
        """Read on to the bottom of `window`, and drop rows above it once the cache would exceed `max_rows`."""
        cache = self._cache
        if cache:
            # A short gap is no reason to start afresh: another thread is about to ask for those rows.
            max_gap = _MAX_GAP_WINDOW_HEIGHTS * window.shape[0]
            if not cache[0][0].top <= window.top <= cache[-1][0].bottom + max_gap:
                cache.clear()
        first_row = cache[-1][0].bottom if cache else window.top
        # The strips of one read must fit well within GDAL's cache, since bands may be read in turn.
        stored_row_bytes = self._step * self.info.shape[1] * len(self.info.bands) * self.info.dtype.itemsize
        rows_per_read = max(1, CACHE_BYTES // 4 // stored_row_bytes)
        tops = range(first_row, window.bottom, rows_per_read)
        for top, bottom in pairwise([*tops, window.bottom]):
            while cache and cache[0][0].bottom <= window.top and bottom - cache[0][0].top > max_rows:
                cache.popleft()
            run = Window(top, self._span.left, bottom, self._span.right)
            cache.append((run, self._source.read(run, self._step, self._bands)))
