"""Array-wide helpers for Shapely polygons."""

import copy

import numpy as np
import shapely

from ..arrays import first_of_runs
from .windows import Window

EMPTY = shapely.Polygon()
_MOST_ANNEXES = 8


def as_array(*geometries: shapely.Geometry) -> np.ndarray:
    array = np.empty(len(geometries), object)
    array[:] = geometries
    return array


def _single_parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts, owners = geometries, np.arange(len(geometries))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, index = shapely.get_parts(parts, return_index=True)
        owners = owners[index]
    return parts, owners


def polygon_parts(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The single polygons in any geometries, and the index of the geometry that each came from."""
    parts, owners = _single_parts(geometries)
    kept = (shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)
    return parts[kept], owners[kept]


def gather_parts(parts: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray:
    """The inverse of `polygon_parts`: a polygon, a multipolygon or an empty polygon per owner."""
    gathered = np.full(count, EMPTY, object)
    alone = np.bincount(owners, minlength=count)[owners] == 1
    gathered[owners[alone]] = parts[alone]
    if not alone.all():
        shapely.multipolygons(parts[~alone], indices=owners[~alone], out=gathered)
    return gathered


def as_multipolygons(geometries: np.ndarray) -> np.ndarray:
    """Return the geometries, with each single polygon made a multipolygon."""
    single = np.flatnonzero(
        (shapely.get_type_id(geometries) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(geometries)
    )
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
    """Each geometry as a valid, flat polygon or multipolygon, which is empty if it had no area."""
    geometries = shapely.force_2d(geometries)
    broken = np.flatnonzero(~shapely.is_valid(geometries))
    if len(broken):
        # Parts are mended one by one, since parts that overlap would otherwise cancel each other.
        parts, owners = polygon_parts(geometries[broken])
        parts, index = polygon_parts(shapely.make_valid(parts))
        mended = gather_parts(parts, owners[index], len(broken))
        geometries[broken] = [shapely.union_all(shapely.get_parts(each)) for each in mended]
    return gather_parts(*polygon_parts(geometries), len(geometries))


def explode_dissolved(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Valid buildings, and the index of the geometry that each came from.

    A few parts are one building with annexes. Many are a dissolved layer, and count one by one.
    """
    parts, owners = polygon_parts(repair_polygons(geometries))
    dissolved = np.bincount(owners)[owners] > _MOST_ANNEXES
    starts = first_of_runs(owners) | dissolved
    return gather_parts(parts, np.cumsum(starts) - 1, starts.sum()), owners[starts]


def has_polygons(geometries: np.ndarray) -> bool:
    return bool(len(polygon_parts(geometries)[0]))


def _part_in(box: shapely.Polygon, limit: shapely.Geometry) -> shapely.Geometry:
    return gather_parts(*polygon_parts(as_array(limit & box)), 1)[0]


def _intersections(polygons: np.ndarray, limit: shapely.Geometry) -> np.ndarray:
    """Halving the ground again and again spares each polygon the far parts of a detailed limit."""
    if len(polygons) < 8 or shapely.get_num_coordinates(limit) < 200:
        return shapely.intersection(polygons, limit)
    corners, result = shapely.bounds(polygons)[:, :2], polygons.copy()
    for half in np.array_split(np.argsort(corners[:, np.ptp(corners, axis=0).argmax()]), 2):
        near = _part_in(shapely.box(*shapely.total_bounds(polygons[half])), limit)
        result[half] = _intersections(polygons[half], near)
    return result


def clip(polygons: np.ndarray, limit: shapely.Geometry) -> np.ndarray:
    """What lies within `limit`. Only the polygons on its border pay for an intersection."""
    limit = copy.copy(limit)  # a prepared geometry must not be shared between threads
    shapely.prepare(limit)
    clipped = polygons.copy()
    outer = np.flatnonzero(~shapely.contains_properly(limit, polygons))
    crossing = outer[shapely.intersects(limit, polygons[outer])]
    clipped[outer] = EMPTY
    clipped[crossing] = gather_parts(*polygon_parts(_intersections(polygons[crossing], limit)), len(crossing))
    return clipped


def subtract(polygons: np.ndarray, index: np.ndarray, cutters: np.ndarray) -> np.ndarray:
    """Take each of `cutters` out of the polygon that `index`, which is sorted, pairs it with."""
    polygons = polygons.copy()
    while len(index):
        turn = first_of_runs(index)
        polygons[index[turn]] = shapely.difference(polygons[index[turn]], cutters[turn])
        index, cutters = index[~turn], cutters[~turn]
    return polygons


def subtract_all(polygons: np.ndarray, cutters: np.ndarray) -> np.ndarray:
    """What is left of each polygon outside all of `cutters`."""
    index, other = shapely.STRtree(cutters).query(polygons, predicate="intersects")
    return subtract(polygons, index, cutters[other])


def overlapping_pairs(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The polygons that share some area with an earlier one, in order, and those earlier ones."""
    index, other = shapely.STRtree(polygons).query(polygons)
    index, other = index[other < index], other[other < index]
    overlapping = shapely.relate_pattern(polygons[index], polygons[other], "2********")
    return index[overlapping], other[overlapping]


def remove_overlaps(polygons: np.ndarray) -> np.ndarray:
    """The same ground with none of it covered twice, so that areas add up."""
    index, other = overlapping_pairs(polygons)
    return subtract(polygons, index, polygons[other])


def affine(geometries: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Geometries moved by a 3 × 3 matrix."""
    return shapely.transform(geometries, lambda points: points @ matrix[:2, :2].T + matrix[:2, 2])


def rasterize_polygons(polygons: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Per pixel, 1 + the index of the last polygon that holds its centre, or 0. Coordinates are (column, row)."""
    numbers = np.zeros(shape, np.int32)
    boxes = np.nan_to_num(shapely.bounds(polygons)).round().clip(0, shape[::-1] * 2).astype(int)
    for number, (polygon, (left, top, right, bottom)) in enumerate(zip(polygons, boxes, strict=True), 1):
        inside = shapely.intersects_xy(polygon, np.arange(left, right) + 0.5, np.arange(top, bottom)[:, None] + 0.5)
        numbers[top:bottom, left:right][inside] = number
    return numbers


def rasterize_window(polygons: np.ndarray, window: Window) -> np.ndarray:
    return rasterize_polygons(affine(polygons, np.linalg.inv(window.from_pixels)), window.shape)


def cells_within(cells: np.ndarray, window: Window, limit: shapely.Geometry) -> np.ndarray:
    """Those of the true `cells` of a window whose centres lie in `limit`."""
    part = _part_in(window.box, limit)
    if part.contains(window.box.buffer(-0.5)):
        return cells
    shapely.prepare(part)
    (rows, columns), inside = cells.nonzero(), cells.copy()
    inside[cells] = shapely.intersects_xy(part, columns + (window.left + 0.5), rows + (window.top + 0.5))
    return inside
