"""From labelled cells to polygons, for all of them at once. Points are complex numbers: column + row · i."""

import numpy as np
import shapely
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order

from ..arrays import first_of_runs
from .adjacency import STEPS, components, look_up, outer_sides
from .cells import Cells

#: The unit vector of each direction: east, south, west and north.
_OUTWARD = np.array([1, 1j, -1, -1j])
_CELL_CENTRE = 0.5 + 0.5j
#: A probability counts as at least this far from the contour's level, which keeps points off cell centres.
#: Set by judgement.
_MIN_LEVEL_GAP = 0.05


def _linked_sides(cells: Cells, adjacent: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, for each cell side on an outline, the direction it faces, its cell, and the next side going clockwise."""
    label_at = np.append(labels, np.intp(-1))
    facing, cell = outer_sides(adjacent, labels)
    side_at = np.empty(adjacent.shape, np.int32)
    side_at[facing, cell] = np.arange(len(cell))
    label = labels[cell]
    # The outline runs a quarter turn clockwise from the direction that its side faces.
    forward = (facing + 1) & 3
    ahead = adjacent[forward, cell]
    diagonal = look_up(cells.keys, cells.keys[cell] + STEPS[facing] + STEPS[forward])
    # It turns left onto a diagonal cell of the same label, which keeps every ring from touching itself.
    # Otherwise it goes straight on if it can, or else turns right around its own cell.
    turns_left = label_at[diagonal] == label
    goes_straight = label_at[ahead] == label
    next_facing = np.where(turns_left, (facing - 1) & 3, np.where(goes_straight, facing, forward))
    next_cell = np.where(turns_left, diagonal, np.where(goes_straight, ahead, cell))
    return facing, cell, side_at[next_facing, next_cell]


def _order_in_rings(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sides in order along their rings, and the ring of each, given the side that follows each."""
    count = len(following)
    ring = components(count, np.arange(count), following)
    first_sides = np.flatnonzero(first_of_runs(np.maximum.accumulate(ring)))
    # Leading each ring on to the next makes one path, which SciPy walks in one call.
    closes_ring = following == first_sides[ring]
    path = np.where(closes_ring, np.roll(first_sides, -1)[ring], following)
    graph = csr_matrix((np.ones(count), path, np.arange(count + 1)))
    order = breadth_first_order(graph, 0, return_predecessors=False)
    return order, ring[order]


def _contour_distances(
    cells: Cells, adjacent: np.ndarray, facing: np.ndarray, cell: np.ndarray, level: float
) -> np.ndarray:
    """Return, per side, how far from its cell's centre the probability crosses `level`, in cells.

    Towards no-data or another building, the outline follows the side itself.
    """
    above = np.maximum(cells.probabilities[cell, 0] - level, _MIN_LEVEL_GAP)
    below = np.maximum(level - cells.probabilities[cell, facing + 1], _MIN_LEVEL_GAP)
    follows_side = np.isnan(below) | (adjacent[facing, cell] >= 0)
    return np.where(follows_side, 0.5, above / (above + below))


def trace(
    cells: Cells, adjacent: np.ndarray, labels: np.ndarray, level: float | None, min_hole_cells: float
) -> np.ndarray:
    """Return a valid polygon per label, in (column, row). Each label's cells must be 4-connected.

    The outline is the contour of the probability at `level`, or the cells' own sides if that is None.
    Holes with an area under `min_hole_cells` are filled.
    """
    facing, cell, following = _linked_sides(cells, adjacent, labels)
    order, ring = _order_in_rings(following)
    if level is None:
        ends_at_corner = (facing[following] != facing)[order]
        order = order[ends_at_corner]
        ring = ring[ends_at_corner]
    facing = facing[order]
    cell = cell[order]
    # An offset's real part points out of the side, and its imaginary part along it: 0.5 + 0.5i is the side's end.
    offsets = 0.5 + 0.5j if level is None else _contour_distances(cells, adjacent, facing, cell, level)
    points = cells.columns[cell] + 1j * cells.rows[cell] + _CELL_CENTRE + _OUTWARD[facing] * offsets

    # The shoelace formula gives shells a positive area, and holes a negative one.
    ring_starts = np.flatnonzero(first_of_runs(ring))
    relative = points - points[ring_starts][ring]
    areas = np.add.reduceat((relative.conj() * np.roll(relative, -1)).imag, ring_starts) / 2
    rings = shapely.linearrings(points.real, points.imag, indices=ring)
    owners = labels[cell[ring_starts]]
    kept = np.flatnonzero((areas > 0) | (areas <= -min_hole_cells))
    shells_first = kept[np.lexsort((areas[kept] < 0, owners[kept]))]
    return shapely.polygons(rings[shells_first], indices=owners[shells_first])
