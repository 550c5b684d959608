"""Separating buildings that touch, along the walls where the couplings vanish."""

import numpy as np

from .adjacency import connected
from .cells import CORE, Cells

#: A smaller core does not start a building of its own. Set by judgement.
_MIN_CORE_M2 = 3.0


def separate(cells: Cells, adjacent: np.ndarray, cell_metres: float) -> np.ndarray:
    """Return a building label per cell, from 0 without gaps. `adjacent` is from `neighbours`.

    Each core, a connected component of `CORE` cells, grows a step at a time over the cells that are nearest to it.
    """
    # The appended -1 is the label of a missing neighbour, whose position is -1.
    labels = np.append(connected(adjacent, cells.kinds == CORE), np.intp(-1))
    core_sizes = np.bincount(labels + 1)[labels + 1]
    labels[core_sizes * cell_metres**2 < _MIN_CORE_M2] = -1
    unlabelled = np.flatnonzero(labels[:-1] < 0)
    while True:
        east, south, west, north = labels.take(adjacent.take(unlabelled, axis=1))
        # Ties go by direction, not by label, so that the result does not depend on what else is in the batch.
        west_or_north = np.where(west >= 0, west, north)
        inherited = np.where(east >= 0, east, np.where(south >= 0, south, west_or_north))
        if (inherited < 0).all():
            break
        labels[unlabelled] = inherited
        unlabelled = unlabelled[inherited < 0]
    labels = labels[:-1]
    # Each component that no core reached is a building too.
    labels[unlabelled] = labels.max() + 1 + connected(adjacent, labels < 0)[unlabelled]
    without_gaps = np.cumsum(np.bincount(labels) > 0) - 1
    return without_gaps[labels]
