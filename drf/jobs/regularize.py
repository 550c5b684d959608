"""The regularising job: straight walls and right angles for any polygon layer."""

import numpy as np
import shapely

from ..geometry.ground import Shapes, centres, ground_frames
from ..geometry.polygons import gather_parts, keep_non_polygons, polygon_parts, repair_polygons
from ..geometry.tables import Table
from ..options import (
    TOLERANCE,
)
from ..outlines.regularising import meeting_pairs, regularise, trim_overlaps
from ..progress import SILENT, Progress
from .host import Figures, File, Host, Polygons


def _each_moved(polygons: np.ndarray, matrices: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Each polygon taken from its origin `before`, through its own matrix, to its origin `after`."""
    points, index = shapely.get_coordinates(polygons, return_index=True)
    moved = np.einsum("nij,nj->ni", matrices[index], points - before[index]) + after[index]
    return shapely.set_coordinates(polygons.copy(), moved)


def regularize_shapes(shapes: Shapes, tolerance: float, progress: Progress = SILENT) -> Table:
    """A row for each of `shapes`. Those that did not overlap still do not. What is no polygon is copied."""
    parts, owners = polygon_parts(repair_polygons(shapes.polygons))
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
        result = trim_overlaps(result, smaller[were_apart], drawn[larger[were_apart]])
    # A sliver that its neighbours have swallowed keeps its old shape, and they make room for it.
    lost = np.flatnonzero(shapely.is_empty(result))
    index, other = shapely.STRtree(parts[lost]).query(result, predicate="intersects")
    result = trim_overlaps(result, index, parts[lost][other])
    result[lost] = parts[lost]
    count = len(shapes.polygons)
    return Table(
        keep_non_polygons(repair_polygons(gather_parts(result, owners, count)), shapes.polygons), {}, np.arange(count)
    )


def regularize(
    host: Host,
    polygons: Polygons,
    output: File | None = None,
    *,
    tolerance: float = TOLERANCE.default,
    progress: Progress = SILENT,
) -> Figures:
    """Give polygons straight walls and right angles, and keep their attributes.

    Returns
    -------
    Result
        `count`, the number of features.

    Raises
    ------
    DrfError
        If an input cannot be read, an option is out of range, or an output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> import shapely
    >>> ragged = shapely.Polygon([(0, 0), (6, 0.3), (12, 0), (12, 9), (0, 9)])
    >>> len(api.regularize(ragged).polygons[0].exterior.coords) - 1
    4
    """
    layer = host.layer(polygons)
    write = host.layer_output(output, layer.shapes.crs, layer.table)
    return {"count": write([regularize_shapes(layer.shapes, tolerance, progress.part(0, 0.8))])}
