"""Telling black or white fill from deep shadows and saturated roofs, which have the very same values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import dilate, enlarge, reduce_cells
from ..geometry.windows import Window

CELL = 4
#: Fill that is not flagged, or is white, must run along this much of the raster's edge, or be large.
EDGE_METRES = 40
#: No roof or shadow stays perfectly blank for this far.
LONGEST_METRES = 300
#: A component that enters a window no farther stays within the margin of context, where it does no harm.
_HARMLESS_METRES = 20


@dataclass(frozen=True)
class Blank:
    """Pixels of one colour, black or white, that may be fill."""

    pixels: np.ndarray
    #: Pixels near enough to that colour to be fill that JPEG has blurred; None if it is stored exactly.
    fringe: np.ndarray | None
    #: From this area on, a component is fill wherever it lies.
    fill_m2: float


def solid_cells(pixels: np.ndarray) -> np.ndarray:
    padding = [(0, -length % CELL) for length in pixels.shape]
    return reduce_cells(np.logical_and, np.pad(pixels, padding, "edge") if np.any(padding) else pixels, CELL)


def find_fill(
    blank: Blank, window: Window, raster: Window, metres: float, known: np.ndarray | None = None
) -> tuple[np.ndarray | None, bool]:
    """The pixels of `window` that are fill, and whether a wider window might show more of them to be.

    `metres` is the size of a pixel. The window's corner lies on a multiple of `CELL`. `known` marks
    cells that are fill, whatever the window shows.
    """
    cells = solid_cells(blank.pixels)
    metres *= CELL
    edge_needed = min(EDGE_METRES, min(raster.shape) / CELL * metres / 4)
    sides: list[Any] = [np.s_[0], np.s_[:, 0], np.s_[-1], np.s_[:, -1]]
    # A component that matters is large, or reaches a side and has a good many cells near it.
    depth = math.ceil(_HARMLESS_METRES / metres) + 1
    bands = (cells[:depth], cells[:, :depth], cells[::-1][:depth], cells[:, ::-1][:, :depth])
    near_sides = sum(band.sum() for band, side in zip(bands, sides, strict=True) if cells[side].any())
    if (
        known is None
        and cells.sum() * metres**2 < blank.fill_m2
        and near_sides * metres < min(_HARMLESS_METRES, edge_needed)
    ):
        return None, False
    from scipy import ndimage  # slow to import, and most rasters never get here

    components, count = ndimage.label(cells)
    outer, inner = np.zeros((2, count + 1))
    for side, ours, rasters in zip(sides, window, raster, strict=True):
        (outer if ours == rasters else inner)[:] += np.bincount(components[side], minlength=count + 1)
    spans = np.array([0] + [max(s.stop - s.start for s in box) for box in ndimage.find_objects(components)])
    areas = np.bincount(components[cells], minlength=count + 1) * metres**2
    fill = (outer * metres >= edge_needed) | (areas >= blank.fill_m2) | (spans * metres >= LONGEST_METRES)
    if known is not None:
        fill[components[known]] = True
    fill[0] = False
    undecided = bool((~fill & (inner > 0) & (spans * metres > _HARMLESS_METRES)).any())
    if not fill.any():
        return None, undecided
    reach, candidates = (1, blank.pixels) if blank.fringe is None else (3, blank.fringe)
    rows, columns = blank.pixels.shape
    return enlarge(dilate(fill[components], reach), CELL)[:rows, :columns] & candidates, undecided
