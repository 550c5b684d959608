"""Array-wide helpers for Shapely polygons."""

import copy

import numpy as np
import shapely

from ..arrays import first_of_runs, highest_per_group
from .windows import Window

EMPTY = shapely.Polygon()
#: A feature with more parts is taken for a dissolved layer, not for a building with annexes. Set by judgement.
_MAX_BUILDING_PARTS = 8
#: Clipping splits its work in two only with at least so many polygons, and vertices in the limit. Set by judgement.
_MIN_POLYGONS_TO_SPLIT = 8
_MIN_VERTICES_TO_SPLIT = 200
#: The DE-9IM pattern of two geometries whose interiors share some area.
_INTERIORS_OVERLAP = "2********"


def as_array(*geometries: shapely.Geometry) -> np.ndarray:
    array = np.empty(len(geometries), object)
    array[:] = geometries
    return array


def _single_parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points, lines and polygons in any nesting of collections, and the index that each came from."""
    parts = geometries
    owners = np.arange(len(geometries))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, index = shapely.get_parts(parts, return_index=True)
        owners = owners[index]
    return parts, owners


def polygon_parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the single polygons in any geometries, and their owners: the index that each came from."""
    parts, owners = _single_parts(geometries)
    kept = (shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)
    return parts[kept], owners[kept]


def gather_parts(parts: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """Return a polygon, a multipolygon or an empty polygon for each of `count` owners. It undoes `polygon_parts`."""
    gathered = np.full(count, EMPTY, object)
    alone = np.bincount(owners, minlength=count)[owners] == 1
    gathered[owners[alone]] = parts[alone]
    if not alone.all():
        shapely.multipolygons(parts[~alone], indices=owners[~alone], out=gathered)
    return gathered


def largest_parts(geometries: np.ndarray) -> np.ndarray:
    """Return the largest polygon in each geometry, or an empty one."""
    parts, owners = polygon_parts(geometries)
    largest = highest_per_group(owners, shapely.area(parts))
    return gather_parts(parts[largest], owners[largest], len(geometries))


def as_multipolygons(geometries: np.ndarray) -> np.ndarray:
    """Return the geometries, with each single polygon made a multipolygon."""
    is_polygon = shapely.get_type_id(geometries) == shapely.GeometryType.POLYGON
    single = np.flatnonzero(is_polygon & ~shapely.is_empty(geometries))
    promoted = geometries.copy()
    if len(single):
        shapely.multipolygons(geometries[single], indices=single, out=promoted)
    return promoted


def keep_non_polygons(results: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Return `results`, but the original wherever that has no area, or has points or lines in it."""
    parts, owners = _single_parts(originals)
    kept = shapely.is_empty(results)
    kept[owners[shapely.get_dimensions(parts) < 2]] = True
    return np.where(kept, originals, results)


def repair_polygons(geometries: np.ndarray) -> np.ndarray:
    """Return each geometry as a valid 2D polygon or multipolygon, which is empty if it had no area."""
    geometries = shapely.force_2d(geometries)
    broken = np.flatnonzero(~shapely.is_valid(geometries))
    if len(broken):
        # Parts are repaired one by one, since parts that overlap would otherwise cancel each other.
        parts, owners = polygon_parts(geometries[broken])
        parts, index = polygon_parts(shapely.make_valid(parts))
        repaired = gather_parts(parts, owners[index], len(broken))
        geometries[broken] = [shapely.union_all(shapely.get_parts(each)) for each in repaired]
    return gather_parts(*polygon_parts(geometries), len(geometries))


def explode_dissolved(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return valid buildings, and the index of the geometry that each came from.

    A few parts are one building with annexes. Many are a dissolved layer, and count one by one.
    """
    # They are taken apart first, since the repair would join parts that share a wall.
    parts, owners = polygon_parts(geometries)
    dissolved = np.bincount(owners)[owners] > _MAX_BUILDING_PARTS
    starts = first_of_runs(owners) | dissolved
    buildings = repair_polygons(gather_parts(parts, np.cumsum(starts) - 1, starts.sum()))
    has_area = ~shapely.is_empty(buildings)
    return buildings[has_area], owners[starts][has_area]


def has_polygons(geometries: np.ndarray) -> bool:
    return bool(len(polygon_parts(geometries)[0]))


def _part_in(box: shapely.Polygon, limit: shapely.Geometry) -> shapely.Geometry:
    """Return the area of `limit` that lies in `box`, without the lines and points where they only touch."""
    parts, owners = polygon_parts(as_array(limit & box))
    return gather_parts(parts, owners, 1)[0]


def _intersections(polygons: np.ndarray, limit: shapely.Geometry) -> np.ndarray:
    """Return the intersection of each polygon with `limit`.

    The polygons are halved recursively by position, so that each meets only the nearby part of a detailed limit.
    """
    if len(polygons) < _MIN_POLYGONS_TO_SPLIT or shapely.get_num_coordinates(limit) < _MIN_VERTICES_TO_SPLIT:
        return shapely.intersection(polygons, limit)
    corners = shapely.bounds(polygons)[:, :2]
    longer_axis = np.ptp(corners, axis=0).argmax()
    result = polygons.copy()
    for half in np.array_split(np.argsort(corners[:, longer_axis]), 2):
        box = shapely.box(*shapely.total_bounds(polygons[half]))
        result[half] = _intersections(polygons[half], _part_in(box, limit))
    return result


def clip(polygons: np.ndarray, limit: shapely.Geometry) -> np.ndarray:
    """Return the part of each polygon within `limit`. Only those on its border are intersected with it."""
    limit = copy.copy(limit)  # a prepared geometry must not be shared between threads
    shapely.prepare(limit)
    clipped = polygons.copy()
    not_inside = np.flatnonzero(~shapely.contains_properly(limit, polygons))
    crossing = not_inside[shapely.intersects(limit, polygons[not_inside])]
    clipped[not_inside] = EMPTY
    parts, owners = polygon_parts(_intersections(polygons[crossing], limit))
    clipped[crossing] = gather_parts(parts, owners, len(crossing))
    return clipped


def subtract(polygons: np.ndarray, index: np.ndarray, cutters: np.ndarray) -> np.ndarray:
    """Take each of `cutters` out of the polygon that `index`, which is sorted, pairs it with."""
    polygons = polygons.copy()
    while len(index):
        # Each round takes one cutter out of every polygon that still has any.
        first = first_of_runs(index)
        polygons[index[first]] = shapely.difference(polygons[index[first]], cutters[first])
        index = index[~first]
        cutters = cutters[~first]
    return polygons


def subtract_all(polygons: np.ndarray, cutters: np.ndarray) -> np.ndarray:
    """Return what is left of each polygon outside all of `cutters`."""
    index, other = shapely.STRtree(cutters).query(polygons, predicate="intersects")
    return subtract(polygons, index, cutters[other])


def overlapping_pairs(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted indices of polygons that share area with an earlier one, and those of the earlier ones."""
    index, other = shapely.STRtree(polygons).query(polygons)
    is_earlier = other < index
    index = index[is_earlier]
    other = other[is_earlier]
    overlapping = shapely.relate_pattern(polygons[index], polygons[other], _INTERIORS_OVERLAP)
    return index[overlapping], other[overlapping]


def remove_overlaps(polygons: np.ndarray) -> np.ndarray:
    """Return each polygon without what earlier ones cover, so that their areas add up."""
    index, other = overlapping_pairs(polygons)
    return subtract(polygons, index, polygons[other])


def affine(geometries: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the geometries, transformed by a 3 × 3 affine matrix."""
    return shapely.transform(geometries, lambda points: points @ matrix[:2, :2].T + matrix[:2, 2])


def scaled(geometries: np.ndarray, factor: float) -> np.ndarray:
    """Return the geometries with every coordinate multiplied by `factor`."""
    return shapely.transform(geometries, lambda points: points * factor)


def rasterize_polygons(polygons: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return, per pixel, 1 + the index of the last polygon that holds its centre, or 0.

    The polygons' coordinates are (column, row).
    """
    numbers = np.zeros(shape, np.int32)
    height, width = shape
    bounds = np.nan_to_num(shapely.bounds(polygons))
    boxes = bounds.round().clip(0, (width, height, width, height)).astype(int)
    for number, (polygon, box) in enumerate(zip(polygons, boxes, strict=True), 1):
        left, top, right, bottom = box
        x = np.arange(left, right) + 0.5
        y = np.arange(top, bottom)[:, None] + 0.5
        inside = shapely.intersects_xy(polygon, x, y)
        numbers[top:bottom, left:right][inside] = number
    return numbers


def rasterize_window(polygons: np.ndarray, window: Window) -> np.ndarray:
    """Return `rasterize_polygons` for one window, of polygons in the whole raster's (column, row)."""
    return rasterize_polygons(affine(polygons, np.linalg.inv(window.from_pixels)), window.shape)


def cells_within(cells: np.ndarray, window: Window, limit: shapely.Geometry) -> np.ndarray:
    """Return the boolean mask `cells` of a window, without the cells whose centres lie outside `limit`."""
    part = _part_in(window.box, limit)
    if part.contains(window.box.buffer(-0.5)):
        return cells
    shapely.prepare(part)
    rows, columns = cells.nonzero()
    inside = cells.copy()
    inside[cells] = shapely.intersects_xy(part, columns + (window.left + 0.5), rows + (window.top + 0.5))
    return inside
