"""The threads that read rasters. They last as long as the process.

GDAL and QGIS keep coordinate transformations in caches that all threads share, each with the PROJ context of the
thread that last used it. Opening or reading a raster can add one, and after that thread has ended, the next use of it
writes to freed memory.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Result = TypeVar("Result")

#: They are started only as they are needed.
_MOST_READERS = 64


@cache
def _readers(process: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked one inherits no threads."""
    # The threads hold on to their pool, or else it would end them when QGIS unloads the plugin.
    pool: list[ThreadPoolExecutor] = []
    pool.append(ThreadPoolExecutor(_MOST_READERS, "drf-reader", len, (pool,)))
    return pool[0]


def on_lasting_thread(read: Callable[..., Result], *arguments: object) -> Result:
    return _readers(os.getpid()).submit(read, *arguments).result()
