"""Which cells of a sparse, sorted list are neighbours, and the connected parts that they make."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components

from ..arrays import first_of_runs

#: A cell's key is row · ROW + column.
ROW = 1 << 32
#: From a key to that of the neighbour to the east, south, west and north.
STEPS = np.array([1, ROW, -1, -ROW])


def look_up(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The position of each wanted key, or -1."""
    position = np.searchsorted(keys, wanted)
    return np.where(keys.take(position, mode="clip") == wanted, position, -1)


def neighbours(keys: np.ndarray) -> np.ndarray:
    """The position of the cell at each of `STEPS`, or -1: (4, n)."""
    found = np.full((4, len(keys)), -1)
    eastward = np.flatnonzero(np.diff(keys) == 1)
    found[0, eastward], found[2, eastward + 1] = eastward + 1, eastward
    found[1] = look_up(keys, keys + ROW)
    southward = np.flatnonzero(found[1] >= 0)
    found[3, found[1, southward]] = southward
    return found


def outer_sides(near: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The direction and the cell of each side beyond which lies another number, or no cell."""
    cells = [np.flatnonzero(each) for each in np.append(numbers, -1).take(near) != numbers]
    return np.arange(len(STEPS)).repeat([len(each) for each in cells]), np.concatenate(cells)


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Numbers the connected parts of a graph in the order of their first nodes."""
    return connected_components(csr_matrix((np.ones(len(first)), (first, second)), (count, count)), directed=False)[1]


def connected(near: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Numbers the 4-connected parts of the member cells; -1 for other cells. `near` is from `neighbours`."""
    # Runs along rows stand in for their cells, which makes the graph several times smaller.
    is_member = np.append(member, False)
    starts = member & ~is_member[near[2]]
    run = np.cumsum(starts) - 1
    above = np.flatnonzero(member & is_member[near[1]])
    upper, lower = run[above], run[near[1, above]]
    new = first_of_runs(upper) | first_of_runs(lower)
    return np.where(member, np.append(components(starts.sum(), upper[new], lower[new]), -1)[run], -1)
