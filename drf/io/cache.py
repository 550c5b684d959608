"""GDAL's block cache, which all threads of the process share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import rasterio

from ..imagery.source import CACHE_BYTES


@contextmanager
def small_cache() -> Iterator[None]:
    """GDAL would otherwise let its cache grow to a twentieth of the machine's memory."""
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        yield


class _Turns:
    """Reads go together, and a write goes alone.

    A read that finds GDAL's cache full can push out a half-written tile, which a write at that moment would lose.
    """

    def __init__(self) -> None:
        self._changed, self._reads = threading.Condition(), 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._changed:
            self._reads += 1
        try:
            yield
        finally:
            with self._changed:
                self._reads -= 1
                self._changed.notify_all()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._reads)
            yield


turns = _Turns()
