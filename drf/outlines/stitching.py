"""Joining what crosses block borders. Cells are joined, not polygons, so no seam can show."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..geometry.windows import Window
from .cells import NO_DATA, Cells, group_nearby

# The numbers below count cells, and were set by judgement. But for `_VAST`, they do not affect the polygons.

#: Cells this close are grouped. Only those that touch must be drawn together, but a coarser grid groups them faster.
_GROUP_GAP = 2
#: Complete groups are passed on in batches of about this size.
_BATCH = 60_000
#: More cells than this, as where all roofs of a settlement touch, are passed on building by building.
#: Neighbours that are drawn apart still meet, but do not share a direction or a front.
_VAST = 300_000
#: Such a building must lie this far from the blocks that are still to come, which could change where it ends.
_CLEARANCE = 8


def _in_group_of(chosen: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, per cell, whether its group holds any chosen cell."""
    chosen_per_group = np.bincount(groups[chosen], minlength=groups.max(initial=0) + 1)
    return (chosen_per_group > 0)[groups]


def split_at_border(cells: Cells, block: Window) -> tuple[Cells, Cells]:
    """Return the cells of the groups that lie wholly inside the block, and of those that may continue in another.

    No-data always goes with the first, since its components may be cut anywhere.
    """
    top, left, bottom, right = block.expand(-1)
    rows = cells.rows
    columns = cells.columns
    found = cells.kinds != NO_DATA
    on_border = (rows < top) | (rows >= bottom) | (columns < left) | (columns >= right)
    may_continue = found & _in_group_of(on_border & found, group_nearby(cells, _GROUP_GAP))
    return cells[~may_continue], cells[may_continue]


def next_block_starts(rows: list[list[Window]], cell: int) -> list[tuple[float, float]]:
    """Return, per block, the column at which the next of its row starts and the row at which the next row does.

    Both are in cells, and infinite where nothing follows.
    """
    tops = [min(block.top for block in row) / cell for row in rows]
    starts = []
    for row, next_top in zip(rows, [*tops[1:], math.inf], strict=True):
        lefts = [block.left / cell for block in row]
        starts += [(next_left, next_top) for next_left in [*lefts[1:], math.inf]]
    return starts


class Stitcher:
    """Holds the groups of cells on block borders until the last block that they reach has come in.

    Blocks must come row by row, from the left. `buildings` returns each cell's building.
    """

    def __init__(self, buildings: Callable[[Cells], np.ndarray]) -> None:
        self._buildings = buildings
        #: Cells that wait for a block of this row, each with a column. They join the first block that ends beyond it.
        self._for_this_row: list[tuple[int, Cells]] = []
        self._for_next_row: list[Cells] = []
        self._complete: list[Cells] = []

    def add(self, cells: Cells, next_column: float, next_row: float) -> Iterator[Cells]:
        """Take a block's border cells, and perhaps yield a batch of complete groups.

        The next block of the row starts at `next_column`, and the next row at `next_row`. Each is infinite at the end.
        """
        reached = [cells, *(part for column, part in self._for_this_row if column < next_column)]
        row_ends = next_column == np.inf
        # Regrouping one vast region at every block would take quadratic time, so it waits for the row's end.
        if sum(map(len, reached[1:])) > _VAST and not row_ends:
            self._for_this_row.append((0, cells))
            return
        cells = Cells.concatenate(reached)
        self._for_this_row = [(column, part) for column, part in self._for_this_row if column >= next_column]
        is_vast = len(cells) > _VAST
        groups = self._buildings(cells) if is_vast else group_nearby(cells, _GROUP_GAP)
        clearance = _CLEARANCE if is_vast else 1
        continues_right = _in_group_of(cells.columns >= next_column - clearance, groups)
        continues_down = ~continues_right & _in_group_of(cells.rows >= next_row - clearance, groups)
        self._for_this_row.append((0, cells[continues_right]))
        if continues_down.any():
            self._for_next_row.append(cells[continues_down])
        self._complete.append(cells[~continues_right & ~continues_down])
        if row_ends:
            self._for_this_row = [(part.columns.min(), part) for part in self._for_next_row]
            self._for_next_row = []
        if row_ends or sum(map(len, self._complete)) >= _BATCH:
            yield Cells.concatenate(self._complete)
            self._complete = []

    def first_pending_row(self, next_row: float) -> float:
        """Return the top row of all cells that are held or still to come. Call it after a row of blocks."""
        return min([next_row, *(part.rows[0] for _, part in self._for_this_row)])
