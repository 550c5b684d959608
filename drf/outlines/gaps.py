"""Closing the gaps that regularising opens between polygons which met."""

import numpy as np
import shapely

from ..geometry.assessment import covered_shares
from ..geometry.polygons import as_array, largest_parts, polygon_parts
from .coverage import ROUNDING

#: Where along a shared wall `rejoin` looks for a gap.
_WALL_SAMPLES = np.linspace(0.05, 0.95, 7)


def rejoin(polygons: np.ndarray, pairs: np.ndarray, walls: np.ndarray, widest: float) -> np.ndarray:
    """Fill the gaps that have opened between pairs, from `by_rank`, which met along the lines `walls`.

    A gap goes to the polygon that yields, as far as it is narrower than `widest`.
    """
    lines, pair = shapely.get_parts(shapely.line_merge(walls), return_index=True)
    yielding, firm = pairs[:, pair]
    samples = shapely.line_interpolate_point(lines[:, None], _WALL_SAMPLES, normalized=True)
    on_firm = shapely.get_point(shapely.shortest_line(shapely.boundary(polygons[firm, None]), samples), 0)
    has_opened = (shapely.distance(on_firm, polygons[yielding, None]) > ROUNDING).any(1)
    result = polygons.copy()
    tree = shapely.STRtree(polygons)
    for line, one, other in zip(lines[has_opened], yielding[has_opened], firm[has_opened], strict=True):
        around = shapely.union_all(result[[one, other, *tree.query(line, predicate="dwithin", distance=widest)]])
        closed = around.buffer(widest / 2, join_style="mitre").buffer(-widest / 2 - ROUNDING, join_style="mitre")
        gaps = polygon_parts(as_array(closed - around))[0]
        is_between = shapely.dwithin(gaps[:, None], result[[one, other]], 2 * ROUNDING).all(1)
        gaps = gaps[is_between & shapely.dwithin(gaps, line, widest / 2)]
        # Slightly larger, so that no hair is left between a gap and the polygon.
        filled = shapely.union_all([result[one], *shapely.buffer(gaps, 100 * ROUNDING, join_style="mitre")])
        result[one] = largest_parts(shapely.simplify(as_array(filled), 1000 * ROUNDING))[0]
    return result


def fill_new_holes(polygons: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Give each hole of a coverage that `originals` mostly covered to the polygon that borders on it the most."""
    rings, owners = shapely.get_rings(polygon_parts(as_array(shapely.union_all(polygons)))[0], return_index=True)
    holes = shapely.polygons(rings[1:][np.diff(owners) == 0])
    holes = holes[covered_shares(holes, originals) > 0.5]
    result = polygons.copy()
    tree = shapely.STRtree(polygons)
    for hole in holes:
        near = tree.query(hole, predicate="intersects")
        if shapely.touches(polygons[near], hole).all():  # and so no polygon stands in it
            longest = near[shapely.length(shapely.intersection(polygons[near], hole)).argmax()]
            result[longest] |= hole
    return result
