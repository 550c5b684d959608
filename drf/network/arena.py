"""Memory that a thread keeps for the network. Fresh pages for every block would cost a tenth of the time."""

import math
import threading
from collections.abc import Collection

import numpy as np

#: Blocks differ by a row and a column of windows, and growing for each larger one would mean fresh pages again.
_HEADROOM = 1.4
#: Starting on one keeps vector loads within cache lines, and lets Linux back the batches with such pages.
_HUGE_PAGE = 2 << 20
_kept = threading.local()


def _memory(purpose: str, count: int, dtype: np.dtype) -> np.ndarray:
    pieces, size = vars(_kept), count * dtype.itemsize
    if purpose not in pieces or len(pieces[purpose]) < size:
        pieces.pop(purpose, None)  # the old piece goes first, so that the two are never held at once
        # One page is spent on the start, and NumPy asks for huge pages only from 4 MB up.
        piece = np.empty(int(size * _HEADROOM) + 3 * _HUGE_PAGE, np.uint8)
        pieces[purpose] = piece[-piece.ctypes.data % _HUGE_PAGE :]
    return pieces[purpose][:size].view(dtype)


def scratch(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that lasts until the thread asks for the next. Windows gives fresh pages for any of a megabyte."""
    return _memory("batch", math.prod(shape), dtype).reshape(shape)


class Arena:
    """Hands out flat arrays, each in the place of those no longer needed. The thread's next arena reuses them all."""

    def __init__(self, most: int, dtype: np.dtype) -> None:
        """Of the room for `most` values, only the part that gets used becomes resident."""
        self._memory = _memory("layers", most, dtype)
        self._places: list[tuple[int, int]] = []

    def take(self, size: int, needed: Collection[int | None]) -> np.ndarray:
        """`needed` numbers the earlier arrays that must stay as they are."""
        start = 0
        for first, last in sorted(place for number, place in enumerate(self._places) if number in needed):
            start = last if first < start + size else start
        self._places.append((start, start + size))
        return self._memory[start : start + size]
