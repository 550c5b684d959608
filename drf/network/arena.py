"""Memory for a network's layers that a thread keeps. Fresh pages for every block would cost a tenth of the time."""

import threading
from collections.abc import Collection

import numpy as np

_kept = threading.local()


class Arena:
    """Hands out flat arrays, each in the place of those no longer needed. The thread's next arena reuses them all."""

    def __init__(self, most: int, dtype: np.dtype) -> None:
        """Of the room for `most` values, only the part that gets used becomes resident."""
        if len(getattr(_kept, "memory", ())) < (size := most * dtype.itemsize):
            _kept.memory = ()  # the old piece goes first, so that the two are never held at once
            _kept.memory = np.empty(size, np.uint8)
        self._memory = _kept.memory[:size].view(dtype)
        self._places: list[tuple[int, int]] = []

    def take(self, size: int, needed: Collection[int | None]) -> np.ndarray:
        """`needed` numbers the earlier arrays that must stay as they are."""
        start = 0
        for first, last in sorted(place for number, place in enumerate(self._places) if number in needed):
            start = last if first < start + size else start
        self._places.append((start, start + size))
        return self._memory[start : start + size]
