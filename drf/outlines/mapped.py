"""Telling which found buildings a map has already."""

import numpy as np
import shapely

from ..geometry.assessment import shared_areas

_ROUNDING_PIXELS = 1e-5

# The numbers below were set by judgement.

#: A building is mapped if the map covers this share of it.
_COVERED_SHARE = 0.5
#: So it is if a record of about its size covers this share, since maps often lie a few metres off the roofs.
_SHIFTED_SHARE = 0.25
_MAX_SIZE_RATIO = 1.6
#: What is left of a building beside the map must be this wide somewhere, in metres. Less is eaves, or an offset.
_MIN_WIDTH_M = 3.0


def are_mapped(polygons: np.ndarray, records: shapely.STRtree, pixel_metres: float) -> np.ndarray:
    """Return which polygons are among the `records`, or add only a rim to them. All are in working pixels."""
    near = records.geometries[np.unique(records.query(polygons)[1])]
    index, record, common = shared_areas(polygons, near)
    areas = shapely.area(polygons)
    sizes = np.array([areas[index], shapely.area(near[record])])
    is_shifted = (common > _SHIFTED_SHARE * sizes[0]) & (sizes.max(0) < _MAX_SIZE_RATIO * sizes.min(0))
    mapped = np.zeros(len(polygons), bool)
    mapped[index[is_shifted]] = True
    for doubtful in np.flatnonzero(~mapped & (np.bincount(index, common, len(polygons)) > _SHIFTED_SHARE * areas)):
        left = polygons[doubtful] - shapely.union_all(near[record[index == doubtful]])
        is_covered = left.area < (1 - _COVERED_SHARE) * areas[doubtful]
        mapped[doubtful] = is_covered or left.buffer(-_MIN_WIDTH_M / 2 / pixel_metres).is_empty
    return mapped


def on_records(polygons: np.ndarray, records: shapely.STRtree, from_pixels: np.ndarray) -> np.ndarray:
    """Give polygons the very coordinates of the records that they meet, which the way through working pixels rounds."""
    index, record = records.query(polygons)
    if not len(index):
        return polygons
    meeting, groups = np.unique(index, return_inverse=True)
    snapped = polygons.copy()
    near = shapely.geometrycollections(records.geometries[record], indices=groups)
    snapped[meeting] = shapely.snap(polygons[meeting], near, _ROUNDING_PIXELS * np.abs(from_pixels[:2, :2]).max())
    return snapped
