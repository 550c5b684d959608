"""The threads that read rasters. They last as long as the process.

GDAL and QGIS keep coordinate transformations in caches that all threads share, each with the PROJ context of the
thread that last used it. Opening or reading a raster can add one, and after that thread has ended, the next use of it
writes to freed memory.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

#: Threads are started only as they are needed, up to this number. Not tuned.
_MAX_THREADS = 64
#: The first thread holds the pool in this attribute. That keeps it alive when QGIS unloads the plugin, and lets
#: the reloaded plugin use the same threads.
_POOL_ATTRIBUTE = "drf_pool"
_finding_pool = threading.Lock()


def _pool() -> ThreadPoolExecutor:
    with _finding_pool:
        for thread in threading.enumerate():
            if hasattr(thread, _POOL_ATTRIBUTE):
                return getattr(thread, _POOL_ATTRIBUTE)
        pool = ThreadPoolExecutor(_MAX_THREADS, "drf-reader")
        first_thread = pool.submit(threading.current_thread).result()
        setattr(first_thread, _POOL_ATTRIBUTE, pool)
        return pool


def on_lasting_thread(read: Callable[..., Result], *arguments: object) -> Result:
    """Call `read` on one of these threads, wait for it, and return its result."""
    return _pool().submit(read, *arguments).result()
