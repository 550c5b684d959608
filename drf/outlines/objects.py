"""Whole buildings from found cells: separated, traced, drawn in the chosen style, and described."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import shapely

from ..geometry.polygons import affine
from ..geometry.windows import Window
from ..options import TOLERANCE
from .adjacency import connected, neighbours
from .cells import VOID, CellImages, Cells, gather_cells
from .proposals import FEATURES, merge_regions
from .regularising import regularise
from .separating import separate
from .tracing import trace

#: Regularising moves no outline this far.
REACH_M = 6.0
_SMALLEST_HOLE_M2 = 8.0
#: Sites any larger show built-up ground, which has no walls to straighten.
_LARGEST_SITE_WITH_WALLS_M = 2.5


@dataclass(frozen=True)
class Objects:
    polygons: np.ndarray
    #: One row of `FEATURES` per polygon, from which a model scores it as a whole.
    features: np.ndarray
    #: The no-data that polygons may reach onto.
    voids: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["Objects"]) -> "Objects":
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))


def _trace_components(cells: Cells, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The connected components of cells of equal value, along their sides, and each cell's component."""
    if not len(cells):
        return np.empty(0, object), np.empty(0, int)
    near = neighbours(cells.keys)
    numbers = connected(np.where(values[near] == values, near, -1), np.ones(len(cells), bool))
    return trace(cells, near, numbers, None, 0), numbers


def outline_regions(index: np.ndarray, window: Window, cell: int) -> tuple[np.ndarray, np.ndarray]:
    """The components of equal index in an image of the cells of `window`, in working pixels, and the index of each.

    Cells with a negative index belong to none.
    """
    listed = index >= 0
    cells, values = gather_cells(CellImages.of_mask(listed), window, window, 0), index[listed]
    polygons, numbers = _trace_components(cells, values)
    return affine(polygons, np.diag([cell, cell, 1])), values[np.unique(numbers, return_index=True)[1]]


def draw_objects(
    cells: Cells, style: str, level: float, cell: int, pixel_metres: float, merging: tuple[float, ...] = ()
) -> Objects:
    """Valid polygons in working pixels, which may still overlap each other and no-data a little."""
    metres, to_pixels = cell * pixel_metres, np.diag([cell, cell, 1])
    void = cells[cells.kinds == VOID]
    voids, cells = (
        affine(_trace_components(void, void.kinds)[0], to_pixels),
        cells[cells.kinds != VOID] if len(void) else cells,
    )
    if not len(cells):
        return Objects(np.empty(0, object), np.empty((0, len(FEATURES))), voids)
    near = neighbours(cells.keys)
    numbers, regions = merge_regions(cells, near, separate(cells, near, metres), metres, np.array(merging))
    traced = trace(cells, near, numbers, None if style == "sites" else level, _SMALLEST_HOLE_M2 / metres**2)
    if style == "regularised" and metres <= _LARGEST_SITE_WITH_WALLS_M:
        polygons = regularise(traced, TOLERANCE.default / metres)
    else:
        polygons = traced if style == "sites" else shapely.simplify(traced, 0.1)
    return Objects(affine(polygons, to_pixels), regions.features, voids)
