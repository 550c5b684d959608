"""Joining what crosses block borders. Cells are joined, not polygons, so no seam can show."""

import numpy as np

from ..imagery.windows import Window
from .cells import Cells, groups


def _split(cells: Cells, unfinished: np.ndarray, gap: int) -> tuple[Cells, Cells]:
    group = groups(cells, gap)
    waiting = np.isin(group, np.unique(group[unfinished]))
    return cells[~waiting], cells[waiting]


def split_at_border(cells: Cells, block: Window, gap: int) -> tuple[Cells, Cells]:
    """The groups that the block holds whole, and those that may go on in another block."""
    top, left, bottom, right = block.grown(-2 * gap)
    rows, columns = cells.rows, cells.columns
    return _split(cells, (rows < top) | (rows >= bottom) | (columns < left) | (columns >= right), gap)


class Stitcher:
    """Holds the groups on block borders until the last row of blocks that they reach has come in."""

    def __init__(self, gap: int) -> None:
        self._gap = gap
        self._waiting: list[Cells] = []

    def add(self, cells: Cells) -> None:
        self._waiting.append(cells)

    def release(self, next_row: float) -> Cells:
        """The groups that are whole, given that no cell above `next_row` is still to come."""
        cells = Cells.joined(self._waiting)
        whole, waiting = _split(cells, cells.rows >= next_row - 2 * self._gap, self._gap)
        self._waiting = [waiting]
        return whole
