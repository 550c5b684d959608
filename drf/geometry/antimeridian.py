"""Cutting polygons where another CRS tears the world apart, which is usually at 180° of longitude."""

from collections.abc import Callable

import numpy as np
import shapely

from .polygons import gather_parts, polygon_parts, repair_polygons

Projection = Callable[[np.ndarray], np.ndarray]

#: A polygon that has been torn is at least this wide: in degrees, and in the units of a projected CRS.
_TORN_DEGREES = 90
_TORN_UNITS = 1e6
#: They narrow a tear down to a billionth of the side that crosses it.
_BISECTIONS = 30
#: Half the gap that a cut leaves, as a share of the perimeter. It keeps each part clear of the other side.
_GAP = 1e-7


def _crossings(polygon: shapely.Polygon, project: Projection, least_jump: float) -> np.ndarray:
    """Return the points at which the outline of a polygon jumps when it is projected."""
    ring = shapely.get_coordinates(polygon.exterior)
    x = project(ring)[:, 0]
    sides = np.flatnonzero(np.abs(np.diff(x)) > least_jump)
    if not len(sides):
        return ring[:0]
    starts, ends = ring[sides], ring[sides + 1]
    start_x, end_x = x[sides], x[sides + 1]
    for _ in range(_BISECTIONS):
        middles = (starts + ends) / 2
        middle_x = project(middles)[:, 0]
        before = np.abs(middle_x - start_x) < np.abs(middle_x - end_x)
        starts[before], start_x[before] = middles[before], middle_x[before]
        ends[~before], end_x[~before] = middles[~before], middle_x[~before]
    # A side that is merely long no longer jumps.
    return starts[np.abs(end_x - start_x) > least_jump]


def _cut(polygon: shapely.Polygon, project: Projection, least_jump: float) -> shapely.Geometry:
    points = _crossings(polygon, project, least_jump)
    if len(points) < 2:
        return polygon
    along = np.argsort(points[:, np.ptp(points, axis=0).argmax()])
    return polygon - shapely.linestrings(points[along]).buffer(_GAP * polygon.length, quad_segs=2)


def split_at_antimeridian(polygons: np.ndarray, moved: np.ndarray, project: Projection, geographic: bool) -> np.ndarray:
    """Return `moved`, which is `polygons` after `project`, with a part on each side for those that were torn."""
    least_jump = _TORN_DEGREES if geographic else _TORN_UNITS
    bounds = shapely.bounds(moved)
    wide = np.flatnonzero(bounds[:, 2] - bounds[:, 0] > least_jump)
    for row in wide:
        parts = polygon_parts(repair_polygons(polygons[row : row + 1]))[0]
        cut = [_cut(part, project, least_jump) for part in parts]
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
    result[beyond] = split_at_antimeridian(polygons[beyond], shapely.transform(polygons[beyond], _wrap), _wrap, True)
    return result


def bounds_across_antimeridian(polygons: np.ndarray) -> np.ndarray | None:
    """Return the corners of a box that reaches past 180°, if polygons in degrees lie on both sides of that."""
    points = shapely.get_coordinates(polygons)
    turned = np.column_stack([points[:, 0] % 360, points[:, 1]])
    if np.ptp(points[:, 0]) <= 180 or np.ptp(turned[:, 0]) > _TORN_DEGREES:
        return None
    return np.array([turned.min(0), turned.max(0)])
