"""Finding a raster's collar: black or white fill, which has the same values as deep shadows and saturated roofs.

A connected component of blank pixels is fill if it runs along the raster's edge, is very long, or is large.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import dilate, enlarge, reduce_cells
from ..geometry.windows import Window

# The numbers below were set by judgement. docs/inputs.md states the rules for users.

#: The side, in pixels, of the cells on which components are found.
CELL = 4
#: A component is fill if it runs along this much of the raster's edge.
EDGE_METRES = 40
#: A component is fill if it spans this far, as no roof or shadow stays perfectly blank for so long.
LONGEST_METRES = 300
#: A component that enters a window no farther stays within the margin of context, where it does no harm.
_HARMLESS_METRES = 20
#: How many cells JPEG's blur reaches beyond the fill.
_FRINGE_CELLS = 3

#: The first and last rows and columns of an image, in the order of a `Window`: top, left, bottom, right.
_SIDES: list[Any] = [np.s_[0], np.s_[:, 0], np.s_[-1], np.s_[:, -1]]


@dataclass(frozen=True)
class Blank:
    """Pixels of one colour, black or white, that may be fill."""

    pixels: np.ndarray
    #: Pixels near enough to that colour to be fill that JPEG has blurred; None if it is stored exactly.
    fringe: np.ndarray | None
    #: From this area on, a component is fill wherever it lies.
    fill_m2: float


def _solid_cells(mask: np.ndarray) -> np.ndarray:
    """Return, per cell, whether all of its pixels are true."""
    padding = [(0, -length % CELL) for length in mask.shape]
    if np.any(padding):
        mask = np.pad(mask, padding, "edge")
    return reduce_cells(np.logical_and, mask, CELL)


def _count_near_sides(cells: np.ndarray, depth: int) -> int:
    """Return how many true cells lie within `depth` of the sides that any true cell touches."""
    borders = (cells[:depth], cells[:, :depth], cells[::-1][:depth], cells[:, ::-1][:, :depth])
    return sum(border.sum() for border, side in zip(borders, _SIDES, strict=True) if cells[side].any())


def find_fill(
    blank: Blank, window: Window, raster: Window, pixel_metres: float, known_fill: np.ndarray | None = None
) -> tuple[np.ndarray | None, bool]:
    """Return a mask of the fill in `window` (None if there is none), and whether a wider window might show more.

    The window's corner lies on a multiple of `CELL`. `known_fill` marks cells that are fill, whatever the window shows.
    """
    cells = _solid_cells(blank.pixels)
    cell_metres = pixel_metres * CELL
    # On a small raster, a quarter of the shorter side is enough.
    min_edge_metres = min(EDGE_METRES, min(raster.shape) / CELL * cell_metres / 4)

    # Skip the labelling if no component can be large, or can run far along a side or inward from it.
    near_sides = _count_near_sides(cells, depth=math.ceil(_HARMLESS_METRES / cell_metres) + 1)
    too_small = cells.sum() * cell_metres**2 < blank.fill_m2
    too_short = near_sides * cell_metres < min(_HARMLESS_METRES, min_edge_metres)
    if known_fill is None and too_small and too_short:
        return None, False
    from scipy import ndimage  # slow to import, and most rasters never get here

    components, count = ndimage.label(cells)
    # Per component: its cells on the raster's edge, and on the sides of the window that lie inside the raster.
    on_raster_edge = np.zeros(count + 1)
    on_inner_side = np.zeros(count + 1)
    for side, window_bound, raster_bound in zip(_SIDES, window, raster, strict=True):
        on_side = np.bincount(components[side], minlength=count + 1)
        if window_bound == raster_bound:
            on_raster_edge += on_side
        else:
            on_inner_side += on_side
    spans = [max(axis.stop - axis.start for axis in box) for box in ndimage.find_objects(components)]
    spans_m = np.array([0, *spans]) * cell_metres
    areas_m2 = np.bincount(components[cells], minlength=count + 1) * cell_metres**2

    along_edge = on_raster_edge * cell_metres >= min_edge_metres
    is_fill = along_edge | (areas_m2 >= blank.fill_m2) | (spans_m >= LONGEST_METRES)
    if known_fill is not None:
        is_fill[components[known_fill]] = True
    is_fill[0] = False  # the background
    undecided = bool((~is_fill & (on_inner_side > 0) & (spans_m > _HARMLESS_METRES)).any())
    if not is_fill.any():
        return None, undecided

    # Grow the fill into the cells that it covers only in part, and over its blurred fringe.
    reach = 1 if blank.fringe is None else _FRINGE_CELLS
    candidates = blank.pixels if blank.fringe is None else blank.fringe
    rows, columns = blank.pixels.shape
    near_fill = enlarge(dilate(is_fill[components], reach), CELL)[:rows, :columns]
    return near_fill & candidates, undecided
