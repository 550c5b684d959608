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
    #: The site of each cell; None for a `lattice`, where each cell is a site, in reading order.
    of_cells: np.ndarray | None = None

    def paint(self, values: np.ndarray) -> np.ndarray:
        """A value per site, as an image with a value per cell."""
        return values.reshape(*self.shape, *values.shape[1:]) if self.of_cells is None else values[self.of_cells]

    def edges_at(self, chosen: np.ndarray) -> np.ndarray:
        """The indices of the edges that have a chosen site at either end."""
        if self.of_cells is None:  # a lattice, where slices are far quicker
            image = self.paint(chosen)
            return np.flatnonzero(np.append(image[:, :-1] | image[:, 1:], image[:-1] | image[1:]))
        return np.flatnonzero(chosen[self.edges].any(0))

    def mean(self, image: np.ndarray) -> np.ndarray:
        """The mean per site of an image with a value per cell."""
        if self.of_cells is None:
            return image.ravel()
        index = self.of_cells.ravel()
        return np.bincount(index, image.ravel(), self.count) / np.bincount(index, minlength=self.count)


def _neighbours(index: np.ndarray) -> np.ndarray:
    """Each cell with the one to its east, then each with the one to its south."""
    return np.stack([np.append(index[:, :-1], index[:-1]), np.append(index[:, 1:], index[1:])])


@lru_cache(maxsize=2)
def lattice(shape: tuple[int, int], cell: int) -> Sites:
    """Square sites with four neighbours each."""
    count = shape[0] * shape[1]
    return Sites(count, _neighbours(np.arange(count, dtype=np.int32).reshape(shape)), 4, cell, shape)


def any_graph(count: int, edges: np.ndarray, of_cells: np.ndarray | None = None) -> Sites:
    """Any sites. Those that are not part of one picture are painted as a row."""
    index = np.arange(count)[None] if of_cells is None else of_cells
    return Sites(count, edges, int(np.bincount(edges.ravel(), minlength=1).max()), 1, (len(index), len(index.T)), index)


def regions(index: np.ndarray) -> Sites:
    """Sites of any shape, from the number of each pixel's site. Numbers run from 0 without gaps."""
    count = int(index.max()) + 1
    pairs = _neighbours(index.astype(np.int64))
    low, high = np.sort(pairs[:, pairs[0] != pairs[1]], axis=0)
    edges = np.stack(np.divmod(np.unique(low * count + high), count))
    return any_graph(count, edges, index)
