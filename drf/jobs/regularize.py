"""The regularising job: straight walls and right angles for any polygon layer."""

import numpy as np
import shapely

from ..geometry.ground import Crs, Shapes, centres, ground_jacobians
from ..geometry.polygons import gather_parts, keep_non_polygons, polygon_parts, repair_polygons
from ..geometry.tables import Table
from ..options import (
    TOLERANCE,
)
from ..outlines.regularising import intersecting_pairs, regularise, trim_overlaps
from ..progress import SILENT, Progress
from .host import Figures, File, Host, Polygons

# The numbers below were set by judgement.

#: Two polygons count as apart if they overlap by no more than this share of the smaller.
_NEGLIGIBLE_OVERLAP = 0.01
#: How many polygons are regularised between two reports of progress.
_POLYGONS_PER_BATCH = 5000
#: How many pairs are trimmed between two reports of progress.
_PAIRS_PER_BATCH = 3000


def _transform_each(
    polygons: np.ndarray, matrices: np.ndarray, old_origins: np.ndarray, new_origins: np.ndarray
) -> np.ndarray:
    """Apply to each polygon its own 2 × 2 matrix about its old origin, and move that to its new origin."""
    points, owner = shapely.get_coordinates(polygons, return_index=True)
    moved = np.einsum("nij,nj->ni", matrices[owner], points - old_origins[owner]) + new_origins[owner]
    return shapely.set_coordinates(polygons.copy(), moved)


def _regularize_on_ground(polygons: np.ndarray, crs: Crs | None, tolerance: float) -> np.ndarray:
    """Regularise each polygon in metres around its own centre. One that comes back invalid keeps its shape."""
    origins = centres(polygons)
    zeros = 0 * origins
    to_metres = ground_jacobians(origins, crs)
    in_metres = regularise(_transform_each(polygons, to_metres, origins, zeros), tolerance)
    in_crs = _transform_each(in_metres, np.linalg.inv(to_metres), zeros, origins)
    return np.where(shapely.is_valid(in_crs), in_crs, polygons)


def _remove_new_overlaps(drawn: np.ndarray, originals: np.ndarray, progress: Progress) -> np.ndarray:
    """Trim the smaller of any two drawn polygons that overlap although their originals did not."""
    all_smaller, all_larger = intersecting_pairs(drawn)
    result = drawn.copy()
    for pairs in progress.slices(len(all_smaller), _PAIRS_PER_BATCH):
        smaller = all_smaller[pairs]
        larger = all_larger[pairs]
        overlap = shapely.area(shapely.intersection(originals[smaller], originals[larger]))
        were_apart = overlap <= _NEGLIGIBLE_OVERLAP * shapely.area(originals[smaller])
        result = trim_overlaps(result, smaller[were_apart], drawn[larger[were_apart]])
    # A sliver that was trimmed away entirely keeps its original shape, and its neighbours are trimmed instead.
    vanished = np.flatnonzero(shapely.is_empty(result))
    slivers = originals[vanished]
    neighbour, sliver = shapely.STRtree(slivers).query(result, predicate="intersects")
    result = trim_overlaps(result, neighbour, slivers[sliver])
    result[vanished] = slivers
    return result


def regularize_shapes(shapes: Shapes, tolerance: float, progress: Progress = SILENT) -> Table:
    """Return a row for each of `shapes`, regularised to `tolerance` metres.

    Polygons that did not overlap still do not. Geometries that are not polygons are copied.
    """
    parts, owners = polygon_parts(repair_polygons(shapes.polygons))
    drawn = parts.copy()
    for rows in progress.part(0, 0.7).slices(len(parts), _POLYGONS_PER_BATCH):
        drawn[rows] = _regularize_on_ground(parts[rows], shapes.crs, tolerance)
    trimmed = _remove_new_overlaps(drawn, parts, progress.part(0.7, 1))
    count = len(shapes.polygons)
    polygons = repair_polygons(gather_parts(trimmed, owners, count))
    return Table(keep_non_polygons(polygons, shapes.polygons), {}, np.arange(count))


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
    table = regularize_shapes(layer.shapes, tolerance, progress.part(0, 0.8))
    return {"count": write([table])}
