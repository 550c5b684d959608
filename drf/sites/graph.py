"""The one graph type that every support gives: sites, and the edges between neighbours."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np


@dataclass(frozen=True)
class Sites:
    count: int
    #: The two sites of each edge, shaped (2, edges). Each pair of neighbours is there once.
    edges: np.ndarray
    #: The most edges that one site has.
    degree: int
    #: Sites are made of square cells of `cell` pixels; `shape` counts those.
    cell: int
    shape: tuple[int, int]
    #: The site of each cell; None if each cell is a site, in reading order.
    of_cells: np.ndarray | None = None

    def paint(self, values: np.ndarray) -> np.ndarray:
        """A value per site, as an image with a value per cell."""
        return values.reshape(*self.shape, *values.shape[1:]) if self.of_cells is None else values[self.of_cells]

    def mean(self, image: np.ndarray) -> np.ndarray:
        """The mean per site of an image with a value per cell."""
        if self.of_cells is None:
            return image.ravel()
        index = self.of_cells.ravel()
        return np.bincount(index, image.ravel(), self.count) / np.bincount(index, minlength=self.count)


def _neighbours(index: np.ndarray) -> np.ndarray:
    """Each cell with the one to its east, then each with the one to its south."""
    return np.stack([np.append(index[:, :-1], index[:-1]), np.append(index[:, 1:], index[1:])])


@lru_cache(maxsize=4)
def lattice(shape: tuple[int, int], cell: int) -> Sites:
    """Square sites with four neighbours each."""
    count = shape[0] * shape[1]
    return Sites(count, _neighbours(np.arange(count, dtype=np.int32).reshape(shape)), 4, cell, shape)


def regions(index: np.ndarray) -> Sites:
    """Sites of any shape, from the number of each pixel's site. Numbers run from 0 without gaps."""
    count = int(index.max()) + 1
    pairs = _neighbours(index.astype(np.int64))
    low, high = np.sort(pairs[:, pairs[0] != pairs[1]], axis=0)
    edges = np.stack(np.divmod(np.unique(low * count + high), count))
    degree = int(np.bincount(edges.ravel(), minlength=1).max())
    return Sites(count, edges, degree, 1, (index.shape[0], index.shape[1]), index)
