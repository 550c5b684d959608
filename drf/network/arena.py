"""Buffers that each thread reuses for the network. Allocating them for every block would cost a tenth of the time."""

import math
import threading
from collections.abc import Collection

import numpy as np

#: Buffers are this much larger than asked for, since blocks differ in size by a row and a column of windows.
_HEADROOM = 1.4
#: The bytes in a huge page. Aligning to one keeps vector loads within cache lines, and lets Linux use such pages.
_HUGE_PAGE = 2 << 20
_thread_buffers = threading.local()


def _buffer(purpose: str, count: int, dtype: np.dtype) -> np.ndarray:
    """Return `count` uninitialised values from the thread's buffer for `purpose`, which is replaced if too small."""
    buffers = vars(_thread_buffers)
    size = count * dtype.itemsize
    if purpose not in buffers or len(buffers[purpose]) < size:
        buffers.pop(purpose, None)  # free the old buffer first, so that the two are never held at once
        # Up to one page is lost to alignment, and NumPy asks for huge pages only from 4 MB up.
        unaligned = np.empty(int(size * _HEADROOM) + 3 * _HUGE_PAGE, np.uint8)
        padding = -unaligned.ctypes.data % _HUGE_PAGE
        buffers[purpose] = unaligned[padding:]
    return buffers[purpose][:size].view(dtype)


def scratch(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return an uninitialised array that is valid until the thread's next call.

    `np.empty` would be slower on Windows, which maps new pages for every array of a megabyte or more.
    """
    return _buffer("batch", math.prod(shape), dtype).reshape(shape)


class Arena:
    """Allocates flat arrays in one buffer, over those that are no longer needed. The thread's next arena reuses it."""

    def __init__(self, capacity: int, dtype: np.dtype) -> None:
        """Reserve room for `capacity` values. Only the part that gets used takes up physical memory."""
        self._memory = _buffer("layers", capacity, dtype)
        self._spans: list[tuple[int, int]] = []

    def take(self, size: int, needed: Collection[int | None]) -> np.ndarray:
        """Return the first gap of `size` values. `needed` numbers the earlier arrays that must not be overwritten."""
        occupied = sorted(span for number, span in enumerate(self._spans) if number in needed)
        start = 0
        for span_start, span_stop in occupied:
            if span_start < start + size:
                start = span_stop
        self._spans.append((start, start + size))
        return self._memory[start : start + size]
