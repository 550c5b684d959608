"""Splitting polygons at the seam of another CRS, where x jumps from one edge of the map to the other: usually 180°."""

from collections.abc import Callable

import numpy as np
import shapely

from .polygons import gather_parts, polygon_parts, repair_polygons

Projection = Callable[[np.ndarray], np.ndarray]

#: A projected polygon that is wider than this may cross the seam. Set by judgement, far above any building's width.
_MIN_JUMP_DEGREES = 90
#: The same, in the units of a projected CRS.
_MIN_JUMP_UNITS = 1e6
#: This many halvings locate the seam to a billionth of the side that crosses it.
_BISECTIONS = 30
#: Half the gap that a cut leaves, as a share of the perimeter. It keeps each part clear of the seam. Not tuned.
_HALF_GAP = 1e-7


def _crossings(polygon: shapely.Polygon, project: Projection, min_jump: float) -> np.ndarray:
    """Return the points at which the outline of a polygon jumps when it is projected."""
    ring = shapely.get_coordinates(polygon.exterior)
    x = project(ring)[:, 0]
    sides = np.flatnonzero(np.abs(np.diff(x)) > min_jump)
    if not len(sides):
        return ring[:0]
    starts = ring[sides]
    ends = ring[sides + 1]
    start_x = x[sides]
    end_x = x[sides + 1]
    for _ in range(_BISECTIONS):
        middles = (starts + ends) / 2
        middle_x = project(middles)[:, 0]
        before_seam = np.abs(middle_x - start_x) < np.abs(middle_x - end_x)
        starts[before_seam] = middles[before_seam]
        start_x[before_seam] = middle_x[before_seam]
        ends[~before_seam] = middles[~before_seam]
        end_x[~before_seam] = middle_x[~before_seam]
    # A side that is merely long no longer jumps.
    return starts[np.abs(end_x - start_x) > min_jump]


def _cut(polygon: shapely.Polygon, project: Projection, min_jump: float) -> shapely.Geometry:
    """Return the polygon, still in its own CRS, without a thin strip along the seam."""
    points = _crossings(polygon, project, min_jump)
    if len(points) < 2:
        return polygon
    longer_axis = np.ptp(points, axis=0).argmax()
    seam = shapely.linestrings(points[np.argsort(points[:, longer_axis])])
    return polygon - seam.buffer(_HALF_GAP * polygon.length, quad_segs=2)


def split_at_antimeridian(polygons: np.ndarray, moved: np.ndarray, project: Projection, geographic: bool) -> np.ndarray:
    """Return `moved`, which is `polygons` after `project`, with those that cross the seam split there."""
    min_jump = _MIN_JUMP_DEGREES if geographic else _MIN_JUMP_UNITS
    bounds = shapely.bounds(moved)
    wide = np.flatnonzero(bounds[:, 2] - bounds[:, 0] > min_jump)
    for row in wide:
        parts = polygon_parts(repair_polygons(polygons[row : row + 1]))[0]
        cut = [_cut(part, project, min_jump) for part in parts]
        if any(after is not before for after, before in zip(cut, parts, strict=True)):
            pieces = polygon_parts(np.array(cut, object))[0]
            moved[row] = gather_parts(shapely.transform(pieces, project), np.zeros(len(pieces), int), 1)[0]
    return moved


def _wrap(points: np.ndarray) -> np.ndarray:
    x, y = points.T
    return np.column_stack([np.where(np.abs(x) > 180, (x + 180) % 360 - 180, x), y])


def wrap_longitudes(polygons: np.ndarray) -> np.ndarray:
    """Return polygons in degrees with longitudes from -180 to 180, and with a part on each side if they cross that."""
    beyond = np.abs(shapely.bounds(polygons)[:, ::2]).max(1) > 180
    result = polygons.copy()
    wrapped = shapely.transform(polygons[beyond], _wrap)
    result[beyond] = split_at_antimeridian(polygons[beyond], wrapped, _wrap, geographic=True)
    return result


def bounds_across_antimeridian(polygons: np.ndarray) -> np.ndarray | None:
    """Return the corners of a box that reaches past 180°, if polygons in degrees lie on both sides of that."""
    points = shapely.get_coordinates(polygons)
    from_0_to_360 = np.column_stack([points[:, 0] % 360, points[:, 1]])
    if np.ptp(points[:, 0]) <= 180 or np.ptp(from_0_to_360[:, 0]) > _MIN_JUMP_DEGREES:
        return None
    return np.array([from_0_to_360.min(0), from_0_to_360.max(0)])
