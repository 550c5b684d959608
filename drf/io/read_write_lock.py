"""Keeping writes to rasters apart from reads, since all threads share GDAL's block cache."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class ReadWriteLock:
    """A lock that many readers can hold at once, or one writer alone.

    A read that finds GDAL's cache full can push out a half-written tile, which a write at that moment would lose.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._readers = 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._changed:
            self._readers += 1
        try:
            yield
        finally:
            with self._changed:
                self._readers -= 1
                self._changed.notify_all()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._readers)
            yield


cache_lock = ReadWriteLock()
