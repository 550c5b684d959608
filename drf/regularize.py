"""The regularising job: straight walls and right angles for any polygon layer."""

import numpy as np
import shapely

from .errors import DrfError
from .ground import Shapes, centres, ground_frames
from .outlines.regularising import meeting_pairs, regularise, trimmed
from .polygons import gather_parts, keep_non_polygons, polygon_parts, repaired
from .progress import SILENT, Progress
from .tables import Table


def _each_moved(polygons: np.ndarray, matrices: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Each polygon taken from its origin `before`, through its own matrix, to its origin `after`."""
    points, index = shapely.get_coordinates(polygons, return_index=True)
    moved = np.einsum("nij,nj->ni", matrices[index], points - before[index]) + after[index]
    return shapely.set_coordinates(polygons.copy(), moved)


def regularize(shapes: Shapes, tolerance: float, progress: Progress = SILENT) -> Table:
    """A row for each of `shapes`. Those that did not overlap still do not. What is no polygon is copied."""
    if not 0 < tolerance < np.inf:
        raise DrfError("The tolerance must be a positive number of metres.")
    parts, owners = polygon_parts(repaired(shapes.polygons))
    drawn = parts.copy()
    for rows in progress.part(0, 0.7).slices(len(parts), 5000):
        origins = centres(parts[rows])
        frames = ground_frames(origins, shapes.crs)
        in_metres = regularise(_each_moved(parts[rows], frames, origins, 0 * origins), tolerance)
        back = _each_moved(in_metres, np.linalg.inv(frames), 0 * origins, origins)
        drawn[rows] = np.where(shapely.is_valid(back), back, parts[rows])
    index, other = meeting_pairs(drawn)
    result = drawn.copy()
    for rows in progress.part(0.7, 1).slices(len(index), 3000):
        smaller, larger = index[rows], other[rows]
        overlap = shapely.area(shapely.intersection(parts[smaller], parts[larger]))
        were_apart = overlap <= 0.01 * shapely.area(parts[smaller])
        result = trimmed(result, smaller[were_apart], drawn[larger[were_apart]])
    # A sliver that its neighbours have swallowed keeps its old shape, and they make room for it.
    lost = np.flatnonzero(shapely.is_empty(result))
    index, other = shapely.STRtree(parts[lost]).query(result, predicate="intersects")
    result = trimmed(result, index, parts[lost][other])
    result[lost] = parts[lost]
    count = len(shapes.polygons)
    return Table(
        keep_non_polygons(repaired(gather_parts(result, owners, count)), shapes.polygons), {}, np.arange(count)
    )
