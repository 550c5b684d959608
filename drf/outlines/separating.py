"""Separating buildings that touch, along the walls where the couplings vanish."""

import numpy as np

from .adjacency import connected
from .cells import CORE, Cells

_SMALLEST_CORE_M2 = 3.0


def separate(cells: Cells, near: np.ndarray, metres: float) -> np.ndarray:
    """A building number per cell, from 0 without gaps. Each core takes the rim cells that are nearest to it."""
    numbers = np.append(connected(near, cells.kinds == CORE), -1)
    numbers[np.bincount(numbers + 1)[numbers + 1] * metres**2 < _SMALLEST_CORE_M2] = -1
    free = np.flatnonzero(numbers[:-1] < 0)
    while True:
        east, south, west, north = numbers.take(near.take(free, axis=1))
        # By direction, not by number, so that the result does not depend on what else is in the batch.
        offered = np.where(east >= 0, east, np.where(south >= 0, south, np.where(west >= 0, west, north)))
        if (offered < 0).all():
            break
        numbers[free] = offered
        free = free[offered < 0]
    numbers = numbers[:-1]
    numbers[free] = numbers.max() + 1 + connected(near, numbers < 0)[free]
    return (np.cumsum(np.bincount(numbers) > 0) - 1)[numbers]
