"""Whole buildings from found cells: separated, traced, drawn in the chosen style, and described."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ..geometry.polygons import scaled
from ..geometry.windows import Window
from .adjacency import connected, neighbours
from .cells import NO_DATA, CellImages, Cells, gather_cells
from .edges import Edges
from .proposals import FEATURES, Regions, merge_regions
from .regularising import Squaring, regularise
from .separating import separate
from .tracing import trace

# The numbers below were set by judgement.

#: An upper bound on how far regularising moves an outline.
REACH_M = 6.0
#: Smaller holes in a building are filled.
_MIN_HOLE_M2 = 8.0
#: See `Drawing.shows_buildings`.
_MAX_BUILDING_CELL_M = 2.5
#: The Douglas-Peucker distance for smooth outlines, in cells.
_SMOOTH_SIMPLIFICATION = 0.1


@dataclass(frozen=True)
class Objects:
    """Drawn buildings, in working pixels."""

    polygons: np.ndarray
    #: One row of `FEATURES` per polygon, from which a model scores it as a whole.
    features: np.ndarray
    #: The outlines of the no-data nearby, onto which the polygons may still reach.
    no_data: np.ndarray

    def __getitem__(self, which: np.ndarray) -> "Objects":
        return Objects(self.polygons[which], self.features[which], self.no_data)

    @classmethod
    def concatenate(cls, parts: Sequence["Objects"]) -> "Objects":
        return cls(
            np.concatenate([part.polygons for part in parts]),
            np.concatenate([part.features for part in parts]),
            np.concatenate([part.no_data for part in parts]),
        )


def _trace_components(cells: Cells, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a polygon along the cells' sides per connected component of equal value, and each cell's component."""
    if not len(cells):
        return np.empty(0, object), np.empty(0, int)
    adjacent = neighbours(cells.keys)
    adjacent_and_equal = np.where(values[adjacent] == values, adjacent, -1)
    labels = connected(adjacent_and_equal, np.ones(len(cells), bool))
    return trace(cells, adjacent, labels, level=None, min_hole_cells=0), labels


def outline_regions(index: np.ndarray, window: Window, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a polygon, in working pixels, per connected component of equal index, and the index of each.

    `index` is an image of the cells of `window`, which measure `cell` pixels. Negative values are left out.
    """
    listed = index >= 0
    cells = gather_cells(CellImages.of_mask(listed), window, window, 0)
    values = index[listed]
    polygons, labels = _trace_components(cells, values)
    _, first_cells = np.unique(labels, return_index=True)
    return scaled(polygons, cell), values[first_cells]


def outline_mask(mask: np.ndarray, window: Window, cell: int) -> np.ndarray:
    """Return a polygon, in working pixels, per connected component of a mask over the cells of `window`."""
    return outline_regions(mask - 1, window, cell)[0]


@dataclass(frozen=True)
class Drawing:
    """How found cells become polygons."""

    #: A choice of the `outline` option.
    style: str
    #: The probability whose contour is traced.
    level: float
    #: A cell's side in pixels, and a pixel's in metres.
    cell: int
    pixel_metres: float
    #: The model's weights for `merge_regions`.
    merging: tuple[float, ...] = ()
    squaring: Squaring = Squaring.USUALLY
    #: Whether attached buildings stay one block.
    as_blocks: bool = False

    @property
    def cell_metres(self) -> float:
        return self.cell * self.pixel_metres

    @property
    def shows_buildings(self) -> bool:
        """Whether its cells are fine enough for single buildings. Larger ones show built-up ground."""
        return self.cell_metres <= _MAX_BUILDING_CELL_M

    @property
    def has_walls(self) -> bool:
        return self.style == "regularised" and self.shows_buildings

    def buildings(self, cells: Cells, adjacent: np.ndarray) -> tuple[np.ndarray, Regions]:
        """Return each found cell's building, from 0 without gaps, and their regions."""
        if self.as_blocks:
            labels = connected(adjacent, np.ones(len(cells), bool))
        else:
            labels = separate(cells, adjacent, self.cell_metres)
        return merge_regions(cells, adjacent, labels, self.cell_metres, np.array(self.merging))

    def _with_walls(self, polygons: np.ndarray, cells: Cells, pairs: np.ndarray) -> np.ndarray:
        metres = self.cell_metres

        def find_edges(points: np.ndarray) -> Edges:
            edges = cells.edges_at(points / metres)
            return Edges(edges.votes, edges.points * metres)

        return scaled(regularise(scaled(polygons, metres), pairs, find_edges, self.squaring), 1 / metres)

    def draw(self, cells: Cells) -> Objects:
        """Return valid polygons in working pixels, which may still overlap each other and no-data a little."""
        no_data_cells = cells[cells.kinds == NO_DATA]
        no_data = scaled(_trace_components(no_data_cells, no_data_cells.kinds)[0], self.cell)
        if len(no_data_cells):
            cells = cells[cells.kinds != NO_DATA]
        if not len(cells):
            return Objects(np.empty(0, object), np.empty((0, len(FEATURES))), no_data)
        adjacent = neighbours(cells.keys)
        labels, regions = self.buildings(cells, adjacent)
        level = None if self.style == "sites" else self.level
        polygons = trace(cells, adjacent, labels, level, _MIN_HOLE_M2 / self.cell_metres**2)
        if self.has_walls:
            polygons = self._with_walls(polygons, cells, regions.pairs)
        elif self.style != "sites":
            polygons = shapely.simplify(polygons, _SMOOTH_SIMPLIFICATION)
        return Objects(scaled(polygons, self.cell), regions.features, no_data)
