"""The one graph type that every support gives: sites, and the edges between neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Sites:
    """Sites and their edges. Make them with `lattice`, `regions` or `any_graph`.

    A lattice stores neither. Each cell is a site, numbered row by row. Its edges are those from each site to the east,
    followed by those from each site to the south.
    """

    count: int
    #: The side in pixels of the cells that sites are made of.
    cell: int
    #: The rows and columns of cells.
    shape: tuple[int, int]
    #: The site of each cell. None for a lattice.
    site_of_cells: np.ndarray | None = None
    #: The edges. None for a lattice.
    listed_edges: np.ndarray | None = None

    @cached_property
    def edges(self) -> np.ndarray:
        """The two sites of each edge, shaped (2, edges). Each pair of neighbours is there once."""
        if self.listed_edges is not None:
            return self.listed_edges
        return _adjacent_pairs(np.arange(self.count).reshape(self.shape))

    @property
    def degree(self) -> int:
        """The most edges that one site has."""
        return 4 if self.listed_edges is None else len(self._edge_ends)

    @cached_property
    def _edge_ends(self) -> np.ndarray:
        """The indices at which each site occurs in the flattened `edges`, padded with -1: (degree, count)."""
        order = np.argsort(self.edges.ravel(), kind="stable")
        sites = self.edges.ravel()[order]
        occurrence = np.arange(len(sites)) - np.searchsorted(sites, sites)
        ends = np.full((occurrence.max(initial=0) + 1, self.count), -1)
        ends[occurrence, sites] = order
        return ends

    def around(self, sites: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the neighbours of some sites, and the `weights` of the edges to them, each shaped (degree, sites).

        A site with fewer neighbours is padded with itself, at a weight of 0.
        """
        if not len(weights):
            return sites[None], np.zeros((1, len(sites)), weights.dtype)
        if self.listed_edges is None:
            return self._around_in_lattice(sites, weights)
        ends = self._edge_ends.take(sites, axis=1)
        neighbours = np.where(ends < 0, sites, self.listed_edges[::-1].take(ends))
        return neighbours, weights.take(ends % len(weights)) * (ends >= 0)

    def _around_in_lattice(self, sites: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute `around` from the sites' numbers, since listing a lattice's edges for every block is too slow."""
        rows, columns = self.shape
        row = sites // columns
        column = sites - row * columns
        east_edge = sites - row  # each row has one such edge fewer than it has sites
        south_edge = sites + rows * (columns - 1)
        # In the order east, south, west, north.
        exists = np.array([column < columns - 1, row < rows - 1, column > 0, row > 0])
        neighbours = sites + np.array([[1], [columns], [-1], [-columns]]) * exists
        edge_numbers = np.array([east_edge, south_edge, east_edge - 1, south_edge - columns])
        return neighbours, weights.take(edge_numbers, mode="clip") * exists

    def touched_by(self, chosen: np.ndarray) -> np.ndarray:
        """Return a mask of the sites at either end of the edges in the mask `chosen`."""
        touched = np.zeros(self.count, bool)
        if self.listed_edges is not None:
            touched[self.listed_edges[:, chosen]] = True
            return touched
        rows, columns = self.shape
        east_count = rows * (columns - 1)
        to_east = chosen[:east_count].reshape(rows, columns - 1)
        to_south = chosen[east_count:].reshape(rows - 1, columns)
        image = touched.reshape(rows, columns)  # a view
        image[:, :-1] |= to_east
        image[:, 1:] |= to_east
        image[:-1] |= to_south
        image[1:] |= to_south
        return touched

    def paint(self, values: np.ndarray) -> np.ndarray:
        """Return an image with a value per cell, from a value per site."""
        if self.site_of_cells is None:
            return values.reshape(*self.shape, *values.shape[1:])
        return values[self.site_of_cells]

    def mean(self, image: np.ndarray) -> np.ndarray:
        """Return the mean per site of an image with a value per cell."""
        if self.site_of_cells is None:
            return image.ravel()
        sites = self.site_of_cells.ravel()
        return np.bincount(sites, image.ravel(), self.count) / np.bincount(sites, minlength=self.count)


def _adjacent_pairs(image: np.ndarray) -> np.ndarray:
    """Return each value with the one to its east, then each with the one to its south: (2, pairs)."""
    first = np.append(image[:, :-1], image[:-1])
    second = np.append(image[:, 1:], image[1:])
    return np.stack([first, second])


def lattice(shape: tuple[int, int], cell: int) -> Sites:
    """Return rows and columns of square sites, `cell` pixels wide, with up to four neighbours each."""
    return Sites(shape[0] * shape[1], cell, shape)


def any_graph(count: int, edges: np.ndarray, site_of_cells: np.ndarray | None = None) -> Sites:
    """Return sites with the given edges, and cells of one pixel. Without `site_of_cells`, they form a single row."""
    if site_of_cells is None:
        site_of_cells = np.arange(count)[None]
    rows, columns = site_of_cells.shape
    return Sites(count, 1, (rows, columns), site_of_cells, edges)


def regions(site_of_pixels: np.ndarray) -> Sites:
    """Return sites of any shape, from the number of each pixel's site. Numbers run from 0 without gaps."""
    count = int(site_of_pixels.max()) + 1
    pairs = _adjacent_pairs(site_of_pixels.astype(np.int64))
    low, high = np.sort(pairs[:, pairs[0] != pairs[1]], axis=0)
    # Each pair is packed into one integer, to drop the repeats.
    distinct = np.unique(low * count + high)
    edges = np.stack(np.divmod(distinct, count))
    return any_graph(count, edges, site_of_pixels)
