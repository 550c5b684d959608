"""The one graph type that every support gives: sites, and the edges between neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Sites:
    count: int
    #: Sites are made of square cells of `cell` pixels; `shape` counts those.
    cell: int
    shape: tuple[int, int]
    #: The site of each cell, and the edges. None for a `lattice`, where each cell is a site, in reading order.
    of_cells: np.ndarray | None = None
    listed: np.ndarray | None = None

    @cached_property
    def edges(self) -> np.ndarray:
        """The two sites of each edge, shaped (2, edges). Each pair of neighbours is there once."""
        return _neighbours(np.arange(self.count).reshape(self.shape)) if self.listed is None else self.listed

    @property
    def degree(self) -> int:
        """The most edges that one site has."""
        return 4 if self.listed is None else len(self._ends)

    @cached_property
    def _ends(self) -> np.ndarray:
        """Where each site stands in the flattened `edges`, or -1: (degree, count)."""
        order = np.argsort(self.edges.ravel(), kind="stable")
        sites = self.edges.ravel()[order]
        rank = np.arange(len(sites)) - np.searchsorted(sites, sites)
        ends = np.full((rank.max(initial=0) + 1, self.count), -1)
        ends[rank, sites] = order
        return ends

    def around(self, sites: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The neighbours of some sites, and the weights of the edges to them, each shaped (degree, sites).

        A site with fewer neighbours is filled up with itself, at a weight of 0.
        """
        if not len(weights):
            return sites[None], np.zeros((1, len(sites)), weights.dtype)
        if self.listed is None:  # a lattice is too large to list its edges for every block
            rows, columns = self.shape
            row = sites // columns
            column, east, south = sites - row * columns, sites - row, sites + rows * (columns - 1)
            real = np.array([column < columns - 1, row < rows - 1, column > 0, row > 0])
            others = sites + np.array([[1], [columns], [-1], [-columns]]) * real
            return others, weights.take(np.array([east, south, east - 1, south - columns]), mode="clip") * real
        ends = self._ends.take(sites, axis=1)
        return np.where(ends < 0, sites, self.listed[::-1].take(ends)), weights.take(ends % len(weights)) * (ends >= 0)

    def touched_by(self, chosen: np.ndarray) -> np.ndarray:
        """Whether each site has one of the chosen edges."""
        touched = np.zeros(self.count, bool)
        if self.listed is not None:
            touched[self.listed[:, chosen]] = True
            return touched
        image, split = self.paint(touched), self.count - self.shape[0]
        for ends, edges in (((image[:, :-1], image[:, 1:]), chosen[:split]), ((image[:-1], image[1:]), chosen[split:])):
            for end in ends:
                end |= edges.reshape(end.shape)
        return touched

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


def lattice(shape: tuple[int, int], cell: int) -> Sites:
    """Square sites with four neighbours each."""
    return Sites(shape[0] * shape[1], cell, shape)


def any_graph(count: int, edges: np.ndarray, of_cells: np.ndarray | None = None) -> Sites:
    """Any sites. Those that are not part of one picture are painted as a row."""
    index = np.arange(count)[None] if of_cells is None else of_cells
    return Sites(count, 1, (len(index), len(index.T)), index, edges)


def regions(index: np.ndarray) -> Sites:
    """Sites of any shape, from the number of each pixel's site. Numbers run from 0 without gaps."""
    count = int(index.max()) + 1
    pairs = _neighbours(index.astype(np.int64))
    low, high = np.sort(pairs[:, pairs[0] != pairs[1]], axis=0)
    edges = np.stack(np.divmod(np.unique(low * count + high), count))
    return any_graph(count, edges, index)
