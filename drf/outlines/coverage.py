"""Making polygons a coverage: neighbours meet vertex for vertex, with no overlap or sliver between them."""

import numpy as np
import shapely

from ..arrays import first_of_runs
from ..geometry.polygons import gather_parts, polygon_parts, repair_polygons, subtract_all
from .rings import complex_points, unit_vectors

#: A narrower gap between two buildings, in metres, is closed. Set by judgement.
SLIVER_M = 0.25
#: Points that are closer than this, in the polygons' units, differ only by rounding.
ROUNDING = 1e-6
#: A part that trimming leaves is dropped if it is thinner than this share of the thickest. Set by judgement.
_OFFCUT_THICKNESS = 0.5
#: Two sides are square to each other if the fourth powers of their directions differ by less than this.
_SQUARE_TOLERANCE = 0.01


def near_pairs(polygons: np.ndarray, distance: float) -> np.ndarray:
    """Return the polygons that lie within `distance` of each other, shaped (2, pairs), with the lower index first."""
    bounds = shapely.bounds(polygons).T
    first, second = shapely.STRtree(polygons).query(shapely.box(*(bounds[:2] - distance), *(bounds[2:] + distance)))
    pairs = np.array([first, second])[:, first < second]
    return pairs[:, shapely.dwithin(*polygons[pairs], distance)]


def by_rank(pairs: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the pairs with the lower in rank first, which yields to the other, and sorted by that one."""
    ordered = np.where(ranks[pairs[0]] < ranks[pairs[1]], pairs, pairs[::-1])
    return ordered[:, np.argsort(ordered[0], kind="stable")]


def _unions(polygons: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the union of each run of equal `groups`."""
    starts = first_of_runs(groups)
    run = np.cumsum(starts) - 1
    unions = polygons[starts]
    has_several = np.bincount(run) > 1
    if has_several.any():
        several = has_several[run]
        collections = shapely.geometrycollections(polygons[several], indices=(np.cumsum(has_several) - 1)[run[several]])
        unions[has_several] = shapely.union_all(collections[:, None], axis=1)
    return unions


def _snapped(polygons: np.ndarray, others: np.ndarray, reach: float) -> np.ndarray:
    """Move each polygon's outline onto that of the other wherever the two are within `reach`."""
    coordinates, owners = shapely.get_coordinates(polygons, return_index=True)
    lines = shapely.shortest_line(shapely.boundary(others)[owners], shapely.points(coordinates))
    nearest = shapely.get_coordinates(lines)[::2]
    is_near = np.hypot(*(nearest - coordinates).T) < reach
    moved = shapely.set_coordinates(polygons.copy(), np.where(is_near[:, None], nearest, coordinates))
    # Only true corners attract, and in a fixed order. Where a ring starts, and the vertices along its sides, depend on
    # the blocks.
    corners = shapely.simplify(shapely.normalize(others), ROUNDING / 10, preserve_topology=False)
    return repair_polygons(shapely.snap(shapely.snap(moved, corners, reach), others, ROUNDING))


def _are_square(polygons: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Return which polygons have only sides along their axis or across it."""
    parts, owners = polygon_parts(polygons)
    rings, part = shapely.get_rings(parts, return_index=True)
    points, ring = complex_points(rings)
    sides = np.diff(points) * (np.diff(ring) == 0)
    owners = owners[part[ring[1:]]]
    is_oblique = np.abs(unit_vectors(sides / axes[owners]) ** 4 - 1) > _SQUARE_TOLERANCE
    return np.bincount(owners, is_oblique & (np.abs(sides) > ROUNDING), len(polygons)) == 0


def _without_offcuts(geometries: np.ndarray) -> np.ndarray:
    """Drop the parts of each geometry that are much thinner than its thickest."""
    parts, owners = polygon_parts(geometries)
    thickness = shapely.area(parts) / shapely.length(parts)
    thickest = np.zeros(len(geometries))
    np.maximum.at(thickest, owners, thickness)
    kept = thickness >= _OFFCUT_THICKNESS * thickest[owners]
    return gather_parts(parts[kept], owners[kept], len(geometries))


def _trimmed(polygons: np.ndarray, others: np.ndarray, reach: float) -> np.ndarray:
    """Return each polygon snapped to the other and trimmed by it."""
    snapped = _snapped(polygons, others, reach)
    # With the same vertices on both sides, walls that lie on each other leave no hair behind.
    return _without_offcuts(shapely.difference(snapped, repair_polygons(shapely.snap(others, snapped, ROUNDING))))


def _trimmed_squarely(polygons: np.ndarray, others: np.ndarray, reach: float) -> np.ndarray:
    """Return `_trimmed` where that keeps the right angles. Elsewhere, cut a rectangle out around each overlap."""
    shells = shapely.get_exterior_ring(polygons)
    first, second = (complex_points(shapely.get_point(shells, number))[0] for number in (0, 1))
    axes = unit_vectors(second - first)
    result = _trimmed(polygons, others, reach)
    bent = np.flatnonzero(~_are_square(result, axes))
    result[bent] = _trimmed(polygons[bent], others[bent], ROUNDING)
    for number in bent[~_are_square(result[bent], axes[bent])]:
        polygon = polygons[number, None]
        for overlap in polygon_parts(shapely.intersection(polygon, others[number]))[0]:
            if overlap.area > ROUNDING:
                local = complex_points(overlap)[0] / axes[number]
                box = shapely.box(local.real.min(), local.imag.min(), local.real.max(), local.imag.max())
                corners = complex_points(box)[0] * axes[number]
                polygon = _trimmed(polygon, shapely.polygons([np.column_stack([corners.real, corners.imag])]), ROUNDING)
        result[number] = _trimmed(polygon, others[number, None], ROUNDING)[0]
    return result


def _with_vertices_of(polygons: np.ndarray, others: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return each polygon with the vertices that lie on its sides, from those of `others` in its run of `groups`."""
    vertices = shapely.geometrycollections(others, indices=np.cumsum(first_of_runs(groups)) - 1)
    noded = shapely.snap(polygons, vertices, ROUNDING)
    return np.where(shapely.is_valid(noded), noded, polygons)


def settle(
    polygons: np.ndarray, unsettled: np.ndarray, pairs: np.ndarray, reach: float, square: bool, no_data: np.ndarray
) -> np.ndarray:
    """Fit the polygons in the mask `unsettled` to their neighbours, and keep them off `no_data`.

    `pairs` are from `by_rank`. A polygon is fitted once all that it yields to are, and those only gain vertices.
    Gaps narrower than `reach` are closed, unless that bends a wall and `square` asks for right angles.
    """
    trim = _trimmed_squarely if square else _trimmed
    polygons = polygons.copy()
    unsettled = unsettled.copy()
    while unsettled.any():
        pairs = pairs[:, unsettled[pairs[0]] & ~shapely.is_empty(polygons[pairs[1]])]
        now = unsettled.copy()
        now[pairs[0, unsettled[pairs[1]]]] = False
        yielding, firm = pairs[:, now[pairs[0]]]
        moved = np.unique(yielding)
        if len(moved):
            polygons[moved] = trim(polygons[moved], _unions(polygons[firm], yielding), reach)
        polygons[now] = subtract_all(polygons[now], no_data)
        if len(moved):
            order = np.argsort(firm, kind="stable")
            gaining = np.unique(firm)
            polygons[gaining] = _with_vertices_of(polygons[gaining], polygons[yielding[order]], firm[order])
        unsettled &= ~now
    return polygons
