"""Which cells of a sparse, sorted list are neighbours, and the connected components that they make.

Throughout this package, `adjacent` is the table that `neighbours` returns, and -1 stands for no cell or no label.
Appending a value to an array therefore gives that value to every missing neighbour.
"""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components

from ..arrays import first_of_runs

COLUMN_BITS = 32
#: A cell's key is row · ROW + column.
ROW = 1 << COLUMN_BITS
#: The four directions, clockwise.
EAST, SOUTH, WEST, NORTH = range(4)
#: From a key to that of the neighbour in each direction.
STEPS = np.array([1, ROW, -1, -ROW])


def look_up(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the position of each wanted key among the sorted `keys`, or -1."""
    position = np.searchsorted(keys, wanted)
    return np.where(keys.take(position, mode="clip") == wanted, position, -1)


def neighbours(keys: np.ndarray) -> np.ndarray:
    """Return the position of each cell's neighbour in each direction, or -1: (4, cells)."""
    adjacent = np.full((4, len(keys)), -1)
    has_east = np.flatnonzero(np.diff(keys) == 1)
    adjacent[EAST, has_east] = has_east + 1
    adjacent[WEST, has_east + 1] = has_east
    adjacent[SOUTH] = look_up(keys, keys + ROW)
    has_south = np.flatnonzero(adjacent[SOUTH] >= 0)
    adjacent[NORTH, adjacent[SOUTH, has_south]] = has_south
    return adjacent


def outer_sides(adjacent: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the direction and the cell of each side beyond which lies another label, or no cell."""
    differs = np.append(labels, np.intp(-1)).take(adjacent) != labels
    cells_per_direction = [np.flatnonzero(row) for row in differs]
    directions = np.arange(len(STEPS)).repeat([len(cells) for cells in cells_per_direction])
    return directions, np.concatenate(cells_per_direction)


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Label the components of a graph of `count` nodes, with edges from `first` to `second`, by their first nodes."""
    if not len(first):
        return np.arange(count)
    graph = csr_matrix((np.ones(len(first)), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1]


def connected(adjacent: np.ndarray, member: np.ndarray) -> np.ndarray:
    """Label the 4-connected components of the member cells. Other cells get -1."""
    # Runs along rows stand in for their cells, which makes the graph several times smaller.
    is_member = np.append(member, False)
    starts_run = member & ~is_member[adjacent[WEST]]
    run_of_cell = np.cumsum(starts_run) - 1
    has_south = np.flatnonzero(member & is_member[adjacent[SOUTH]])
    upper_run = run_of_cell[has_south]
    lower_run = run_of_cell[adjacent[SOUTH, has_south]]
    distinct = first_of_runs(upper_run) | first_of_runs(lower_run)
    run_labels = components(starts_run.sum(), upper_run[distinct], lower_run[distinct])
    return np.where(member, np.append(run_labels, np.intp(-1))[run_of_cell], -1)
