"""The density job: how many buildings, and how much built ground, per zone or grid cell."""

import math

import numpy as np
import shapely

from ..arrays import first_of_runs
from ..errors import DrfError
from ..geometry.antimeridian import bounds_across_antimeridian, wrap_longitudes
from ..geometry.ground import Shapes, area_scales, areas_m2, ground_jacobians
from ..geometry.polygons import explode_dissolved, keep_non_polygons, remove_overlaps, repair_polygons
from ..geometry.tables import Table
from ..options import (
    CELL_SHAPE,
    CELL_SIZE,
)
from ..progress import SILENT, Progress
from .host import Figures, File, Host, Polygons, read_shapes

# The numbers below were set by judgement.

#: The largest grid, which bounds the memory.
MAX_CELLS = 1_000_000
#: A projection's scale error under this is ignored, so that cells fall on round coordinates.
_IGNORED_SCALE_ERROR = 0.002
#: How many pairs of a zone and a building are processed between two reports of progress.
_BATCH_SIZE = 2000

#: A cell's corners around its centre. They lie on a lattice of whole units, so that neighbours share them exactly.
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
_HEXAGON = np.array([(0, -2), (1, -1), (1, 1), (0, 2), (-1, 1), (-1, -1)])


def grid_cells(buildings: Shapes, size: float, shape: str) -> Shapes:
    """Return cells over the buildings' extent, from the top left, `size` metres from side to side at its middle."""
    if not (shapely.get_num_coordinates(buildings.polygons) > 0).any():
        return Shapes(np.empty(0, object), buildings.crs)
    geographic = buildings.crs and buildings.crs.geographic
    wrapped_bounds = bounds_across_antimeridian(buildings.polygons) if geographic else None
    bounds = shapely.total_bounds(buildings.polygons).reshape(2, 2) if wrapped_bounds is None else wrapped_bounds
    frame = ground_jacobians(bounds.mean(0)[None], buildings.crs)[0]
    metres_per_crs_unit = np.linalg.norm(frame, axis=0)
    metres_per_crs_unit[np.abs(metres_per_crs_unit - 1) < _IGNORED_SCALE_ERROR] = 1

    # Pairs below are (x, y). `pitch` is the distance between columns and between rows, in lattice units.
    if shape == "hexagon":
        corners = _HEXAGON
        units_per_size = (2, 2 * math.sqrt(3))
        pitch = np.array([2, 3])
        stagger = 1  # odd rows are shifted by a unit, so the grid needs one more cell on each side
    else:
        corners = _SQUARE
        units_per_size = (2, 2)
        pitch = np.array([2, 2])
        stagger = 0
    unit = size / metres_per_crs_unit / units_per_size
    first = np.floor(bounds[0] / unit / pitch) - stagger
    last = np.ceil(bounds[1] / unit / pitch) + stagger
    if np.prod(last - first) > MAX_CELLS:
        raise DrfError(f"Cells of {size:g} m would number over {MAX_CELLS:,} here. Choose a larger size.")
    rows, columns = (axis.ravel() for axis in np.mgrid[last[1] - 1 : first[1] - 1 : -1, first[0] : last[0]])
    centres = np.column_stack([columns, rows]) * pitch + 1
    centres[:, 0] += rows % 2 * stagger
    cells = shapely.polygons((centres[:, None] + corners) * unit)
    cells = cells[shapely.intersects(cells, shapely.box(*bounds.ravel()))]
    return Shapes(cells if wrapped_bounds is None else wrap_longitudes(cells), buildings.crs)


def _built_areas(zones: np.ndarray, buildings: np.ndarray, scales: np.ndarray, progress: Progress) -> np.ndarray:
    """Return the m² of each zone under `buildings`, which do not overlap. `scales` convert their areas to m²."""
    zone, building = shapely.STRtree(buildings).query(zones, predicate="intersects")
    areas = shapely.area(buildings)[building]
    for pairs in progress.slices(len(zone), _BATCH_SIZE):
        pair_zones = zones[zone[pairs]]
        pair_buildings = buildings[building[pairs]]
        crossing = ~shapely.contains_properly(pair_zones, pair_buildings)
        areas[pairs][crossing] = shapely.area(shapely.intersection(pair_zones[crossing], pair_buildings[crossing]))
    return np.bincount(zone, areas * scales[building], len(zones)).astype(float)


def _assign_to_zones(zones: np.ndarray, buildings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return index pairs of a zone and a building that counts there, by a point inside the building.

    A point on the border of several zones counts in the first of them.
    """
    points = shapely.point_on_surface(buildings)
    zone, building = shapely.STRtree(points).query(zones, predicate="intersects")
    counted = shapely.contains_properly(zones[zone], points[building])
    on_border = np.flatnonzero(~counted)
    _, first_per_building = np.unique(building[on_border], return_index=True)
    counted[on_border[first_per_building]] = True
    return zone[counted], building[counted]


def _median_per_zone(values: np.ndarray, zone: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the median of each zone's values, or NaN if it has none. `counts` says how many each has."""
    order = np.lexsort((values, zone))
    sorted_values = values[order]
    starts = np.flatnonzero(first_of_runs(zone[order]))
    occupied = counts > 0
    lower_middle = sorted_values[starts + (counts[occupied] - 1) // 2]
    upper_middle = sorted_values[starts + counts[occupied] // 2]
    medians = np.full(len(counts), np.nan)
    medians[occupied] = (lower_middle + upper_middle) / 2
    return medians


def count_per_zone(buildings: Shapes, zones: Shapes, progress: Progress = SILENT) -> Table:
    """Return a row per zone, in the zones' CRS. Ground under overlapping buildings counts once."""
    crs = zones.crs or buildings.crs
    footprints, _ = explode_dissolved(buildings.to_crs(crs))
    zone_polygons = repair_polygons(zones.polygons)
    shapely.prepare(zone_polygons)
    scales = area_scales(footprints, crs)
    built_m2 = _built_areas(zone_polygons, remove_overlaps(footprints), scales, progress)
    zone, building = _assign_to_zones(zone_polygons, footprints)
    if len(footprints) and not len(building):
        progress.warn("No building lies in any zone. Check the position and CRS of both layers.")
    if len(building) > len(np.unique(building)):
        progress.warn("Some zones overlap. Each counts all its buildings, so the totals count some twice.")
    footprint_m2 = shapely.area(footprints) * scales
    counts = np.bincount(zone, minlength=len(zone_polygons))
    zone_m2 = areas_m2(zone_polygons, crs)
    divisor = np.where(zone_m2 > 0, zone_m2, np.nan)
    columns = {
        "count": counts,
        "built_m2": built_m2,
        "coverage": built_m2 / divisor,
        "per_km2": counts * 1e6 / divisor,
        "median_m2": _median_per_zone(footprint_m2[building], zone, counts),
        "zone_m2": zone_m2,
    }
    return Table(keep_non_polygons(zone_polygons, zones.polygons), columns, np.arange(len(zone_polygons)))


def _totals(table: Table) -> dict[str, float]:
    built_m2 = float(table.columns["built_m2"].sum())
    zone_m2 = float(table.columns["zone_m2"].sum())
    coverage = built_m2 / zone_m2 if zone_m2 else 0.0
    return {"count": int(table.columns["count"].sum()), "built_m2": built_m2, "coverage": coverage}


def density(
    host: Host,
    buildings: Polygons,
    output: File | None = None,
    *,
    zones: Polygons | None = None,
    cell_size: float = CELL_SIZE.default,
    cell_shape: str = CELL_SHAPE.default,
    progress: Progress = SILENT,
) -> Figures:
    """Count buildings and built ground per zone, or else per cell of a grid.

    Returns
    -------
    Result
        The totals over all zones: `count`, `built_m2`, and `coverage` from 0 to 1.

    Raises
    ------
    DrfError
        If there would be over a million cells, an input cannot be read, or the output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> import shapely
    >>> houses = [shapely.box(0, 0, 10, 10), shapely.box(20, 0, 30, 10)]
    >>> api.density(houses, zones=shapely.box(0, 0, 100, 10))
    {'count': 2, 'built_m2': 200.0, 'coverage': 0.2}
    """
    shapes = read_shapes(host, buildings)
    layer = None if zones is None else host.layer(zones)
    zone_shapes = layer.shapes if layer else grid_cells(shapes, cell_size, cell_shape)
    write = host.layer_output(output, zone_shapes.crs or shapes.crs, layer.table if layer else None)
    table = count_per_zone(shapes, zone_shapes, progress.part(0, 0.9))
    write([table])
    return _totals(table)
