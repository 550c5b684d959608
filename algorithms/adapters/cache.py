"""Keeping a job's pixels from filling GDAL's block cache, which QGIS lets grow to a twentieth of all memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from osgeo import gdal

from ...drf.imagery.source import CACHE_BYTES

_lock = threading.Lock()
_under_way: list[int] = []


@contextmanager
def passing_through(size: int) -> Iterator[None]:
    """Around a read of `size` stored bytes. Afterwards the cache keeps little more than other reads still need.

    They do need it: a provider reads band by band, and would otherwise decode each tile once per band.
    """
    with _lock:
        _under_way.append(size)
    try:
        yield
    finally:
        with _lock:
            _under_way.remove(size)
            # Lowering the limit drops the oldest blocks. It is the whole process's, so it is put back at once.
            usual = gdal.GetCacheMax()
            gdal.SetCacheMax(min(usual, CACHE_BYTES + 2 * sum(_under_way)))
            gdal.SetCacheMax(usual)
