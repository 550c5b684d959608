"""Rectangles of pixels, and the blocks of windows that a raster is cut into."""

from typing import NamedTuple

import numpy as np
import shapely

from ..arrays import round_up

#: The side, in pixels, of the windows that the working grid is cut into. Blocks are made of whole windows. Not tuned.
WINDOW = 256


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, the ends not included."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, geometry: shapely.Geometry, unit: int = 1) -> "Window":
        """Return the smallest window with corners on multiples of `unit` that holds a geometry in (column, row)."""
        left, top, right, bottom = geometry.bounds
        return cls(int(top // unit * unit), int(left // unit * unit), round_up(bottom, unit), round_up(right, unit))

    @property
    def shape(self) -> tuple[int, int]:
        return max(0, self.bottom - self.top), max(0, self.right - self.left)

    @property
    def box(self) -> shapely.Polygon:
        return shapely.box(self.left, self.top, self.right, self.bottom)

    @property
    def from_pixels(self) -> np.ndarray:
        """The matrix from the window's own pixels to those of the raster."""
        return np.array([[1.0, 0, self.left], [0, 1, self.top], [0, 0, 1]])

    def expand(self, margin: int) -> "Window":
        return Window(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def intersection(self, other: "Window") -> "Window":
        return Window(
            max(self.top, other.top),
            max(self.left, other.left),
            min(self.bottom, other.bottom),
            min(self.right, other.right),
        )

    def in_cells(self, side: int) -> "Window":
        """Return the window of the cells, of `side` pixels each, that this one touches."""
        # Negating twice rounds the division up.
        bottom = -(-self.bottom // side)
        right = -(-self.right // side)
        return Window(self.top // side, self.left // side, bottom, right)

    def relative_to(self, outer: "Window") -> "Window":
        return Window(self.top - outer.top, self.left - outer.left, self.bottom - outer.top, self.right - outer.left)

    def slices(self, outer: "Window") -> tuple[slice, slice]:
        """Return where this window lies in an array that covers `outer`."""
        top, left, bottom, right = self.relative_to(outer)
        return slice(top, max(top, bottom)), slice(left, max(left, right))


def blocks(region: shapely.Geometry, side: int, unit: int) -> list[list[Window]]:
    """Return rows of blocks of at most about `side` that cover `region`, with corners on multiples of `unit`.

    Each block is made of whole windows, and shrunk to the part of the region that it holds. Their borders lie on
    multiples of their side, so a place has the same context whatever the region.
    """
    window_side = round_up(WINDOW, unit)
    side = max(1, side // window_side) * window_side
    bounds = Window.around(region, side)
    lefts = np.arange(bounds.left, bounds.right, side)
    plan = []
    for top in range(bounds.top, bounds.bottom, side):
        strip = shapely.intersection(region, shapely.box(bounds.left, top, bounds.right, top + side))
        parts = shapely.intersection(strip, shapely.box(lefts, top, lefts + side, top + side))
        plan.append([Window.around(part, unit) for part in parts if part.area > 0])
    return [row for row in plan if row]
