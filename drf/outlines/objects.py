"""Whole buildings from found cells: separated, traced, drawn in the chosen style, and described."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ..geometry.polygons import affine
from ..geometry.windows import Window
from ..options import TOLERANCE
from .adjacency import connected, neighbours
from .cells import NO_DATA, CellImages, Cells, gather_cells
from .proposals import FEATURES, merge_regions
from .regularising import regularise
from .separating import separate
from .tracing import trace

# The numbers below were set by judgement.

#: An upper bound on how far regularising moves an outline.
REACH_M = 6.0
#: Smaller holes in a building are filled.
_MIN_HOLE_M2 = 8.0
#: Larger cells show built-up ground, which has no walls to straighten.
_MAX_CELL_WITH_WALLS_M = 2.5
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
    return affine(polygons, np.diag([cell, cell, 1])), values[first_cells]


def outline_mask(mask: np.ndarray, window: Window, cell: int) -> np.ndarray:
    """Return a polygon, in working pixels, per connected component of a mask over the cells of `window`."""
    return outline_regions(mask - 1, window, cell)[0]


def draw_objects(
    cells: Cells, style: str, level: float, cell: int, pixel_metres: float, merging: tuple[float, ...] = ()
) -> Objects:
    """Return valid polygons in working pixels, which may still overlap each other and no-data a little.

    `style` is a choice of the `outline` option, `level` the probability whose contour is traced, `cell` a cell's side
    in pixels, and `merging` the model's weights for `merge_regions`.
    """
    cell_metres = cell * pixel_metres
    to_pixels = np.diag([cell, cell, 1])
    no_data_cells = cells[cells.kinds == NO_DATA]
    no_data = affine(_trace_components(no_data_cells, no_data_cells.kinds)[0], to_pixels)
    if len(no_data_cells):
        cells = cells[cells.kinds != NO_DATA]
    if not len(cells):
        return Objects(np.empty(0, object), np.empty((0, len(FEATURES))), no_data)
    adjacent = neighbours(cells.keys)
    labels = separate(cells, adjacent, cell_metres)
    labels, regions = merge_regions(cells, adjacent, labels, cell_metres, np.array(merging))
    polygons = trace(cells, adjacent, labels, None if style == "sites" else level, _MIN_HOLE_M2 / cell_metres**2)
    if style == "regularised" and cell_metres <= _MAX_CELL_WITH_WALLS_M:
        polygons = regularise(polygons, TOLERANCE.default / cell_metres)
    elif style != "sites":
        polygons = shapely.simplify(polygons, _SMOOTH_SIMPLIFICATION)
    return Objects(affine(polygons, to_pixels), regions.features, no_data)
