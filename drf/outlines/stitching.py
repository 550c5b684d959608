"""Joining what crosses block borders. Cells are joined, not polygons, so no seam can show."""

from collections.abc import Iterator

import numpy as np

from ..geometry.windows import Window
from .cells import VOID, Cells, groups

#: In cells. Only cells that touch must be drawn together, but they are grouped faster on a lattice this coarse.
_LINK = 2
#: Whole groups are passed on in batches of about this many cells.
_BATCH = 60_000
_VAST = 500_000


def _in_group_of(chosen: np.ndarray, group: np.ndarray) -> np.ndarray:
    return (np.bincount(group[chosen], minlength=group.max(initial=0) + 1) > 0)[group]


def split_at_border(cells: Cells, block: Window) -> tuple[Cells, Cells]:
    """The groups that the block holds whole, and those that may go on in another block.

    No-data never waits, since its components may be cut anywhere.
    """
    top, left, bottom, right = block.expand(-1)
    rows, columns, found = cells.rows, cells.columns, cells.kinds != VOID
    on_border = (rows < top) | (rows >= bottom) | (columns < left) | (columns >= right)
    waiting = found & _in_group_of(on_border & found, groups(cells, _LINK))
    return cells[~waiting], cells[waiting]


class Stitcher:
    """Holds the groups on block borders until the last block that they reach has come in.

    Blocks come row by row, from the left. Each meets the held parts that begin to the left of its end.
    """

    def __init__(self) -> None:
        #: Parts that wait for a block of this row, with their first column, and parts that wait for the next row.
        self._beside: list[tuple[int, Cells]] = []
        self._above: list[Cells] = []
        self._whole: list[Cells] = []

    def add(self, cells: Cells, next_column: float, next_row: float) -> Iterator[Cells]:
        """Take a block's border groups, and perhaps give a batch of whole ones.

        The next block of the row starts at `next_column`, which is infinite after the last one.
        """
        met = [cells, *(part for first, part in self._beside if first < next_column)]
        row_ends = next_column == np.inf
        # Regrouping a vast connected region at every block would take quadratic time, so it waits for the row's end.
        if sum(map(len, met)) > _VAST and not row_ends:
            self._beside.append((0, cells))
            return
        cells = Cells.concatenate(met)
        self._beside = [(first, part) for first, part in self._beside if first >= next_column]
        group = groups(cells, _LINK)
        beside = _in_group_of(cells.columns >= next_column - 1, group)
        above = ~beside & _in_group_of(cells.rows >= next_row - 1, group)
        self._beside += [(0, cells[beside])]
        self._above += [cells[above]] if above.any() else []
        self._whole.append(cells[~beside & ~above])
        if row_ends:
            self._beside, self._above = [(part.columns.min(), part) for part in self._above], []
        if row_ends or sum(map(len, self._whole)) >= _BATCH:
            yield Cells.concatenate(self._whole)
            self._whole = []

    def first_row(self, next_row: float) -> float:
        """Of all that is still to come, after a row of blocks."""
        return min([next_row, *(part.rows[0] for _, part in self._beside)])
