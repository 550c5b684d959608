"""From numbered cells to polygons, for all of them at once."""

import numpy as np
import shapely
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order

from ..arrays import first_of_runs
from .adjacency import STEPS, components, look_up, outer_sides
from .cells import Cells

_OUTWARD = np.array([1, 1j, -1, -1j])


def _sides(cells: Cells, near: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell side on an outline: its direction, its cell, and the next side going clockwise."""
    number_at = np.append(numbers, -1)
    facing, cell = outer_sides(near, numbers)
    position = np.empty(near.shape, np.int32)
    position[facing, cell] = np.arange(len(cell))
    onward, own = (facing + 1) & 3, numbers[cell]
    ahead = near[onward, cell]
    diagonal = look_up(cells.keys, cells.keys[cell] + STEPS[facing] + STEPS[onward])
    # Crossing over to a diagonal cell of the same building keeps every ring from touching itself.
    inward, straight = number_at[diagonal] == own, number_at[ahead] == own
    next_facing = np.where(inward, (facing - 1) & 3, np.where(straight, facing, onward))
    return facing, cell, position[next_facing, np.where(inward, diagonal, np.where(straight, ahead, cell))]


def _in_rings(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sides in order along their rings, and the ring of each."""
    count = len(following)
    ring = components(count, np.arange(count), following)
    heads = np.flatnonzero(first_of_runs(np.maximum.accumulate(ring)))
    # Leading each ring on to the next makes one path, which SciPy walks in one call.
    path = np.where(following == heads[ring], np.roll(heads, -1)[ring], following)
    order = breadth_first_order(csr_matrix((np.ones(count), path, np.arange(count + 1))), 0, return_predecessors=False)
    return order, ring[order]


def _distances(cells: Cells, near: np.ndarray, facing: np.ndarray, cell: np.ndarray, level: float) -> np.ndarray:
    """How far from the cell's centre the probability crosses `level`: halfway at no-data and at a neighbour."""
    above = np.maximum(cells.probabilities[cell, 0] - level, 0.05)
    below = np.maximum(level - cells.probabilities[cell, facing + 1], 0.05)
    return np.where(np.isnan(below) | (near[facing, cell] >= 0), 0.5, above / (above + below))


def trace(cells: Cells, near: np.ndarray, numbers: np.ndarray, level: float | None, smallest_hole: float) -> np.ndarray:
    """A valid polygon per number, in (column, row). Each number's cells are 4-connected.

    The outline is the contour of the probability at `level`, or the cells' own sides if that is None.
    """
    facing, cell, following = _sides(cells, near, numbers)
    order, ring = _in_rings(following)
    turns = facing[following] != facing
    if level is None:
        order, ring = order[turns[order]], ring[turns[order]]
    facing, cell = facing[order], cell[order]
    offsets = 0.5 + 0.5j if level is None else _distances(cells, near, facing, cell, level)
    points = cells.columns[cell] + 1j * cells.rows[cell] + (0.5 + 0.5j) + _OUTWARD[facing] * offsets
    starts = np.flatnonzero(first_of_runs(ring))
    local = points - points[starts][ring]
    areas = np.add.reduceat((local.conj() * np.roll(local, -1)).imag, starts) / 2
    rings = shapely.linearrings(points.real, points.imag, indices=ring)
    owners = numbers[cell[starts]]
    kept = np.flatnonzero((areas > 0) | (areas <= -smallest_hole))
    kept = kept[np.lexsort((areas[kept] < 0, owners[kept]))]
    return shapely.polygons(rings[kept], indices=owners[kept])
