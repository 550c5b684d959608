"""The density job: how many buildings, and how much built ground, per zone or grid cell."""

import math

import numpy as np
import shapely

from ..arrays import first_of_runs
from ..errors import DrfError
from ..geometry.antimeridian import bounds_across_antimeridian, wrap_longitudes
from ..geometry.ground import Shapes, area_scales, areas_m2, ground_frames
from ..geometry.polygons import explode_dissolved, keep_non_polygons, remove_overlaps, repair_polygons
from ..geometry.tables import Table
from ..options import (
    CELL_SHAPE,
    CELL_SIZE,
)
from ..progress import SILENT, Progress
from .host import Figures, File, Host, Polygons, read_shapes

MOST_CELLS = 1_000_000
_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
_HEXAGON = np.array([(0, -2), (1, -1), (1, 1), (0, 2), (-1, 1), (-1, -1)])


def grid_cells(buildings: Shapes, size: float, shape: str) -> Shapes:
    """Cells over the buildings' extent, `size` metres from side to side at its middle."""
    if not (shapely.get_num_coordinates(buildings.polygons) > 0).any():
        return Shapes(np.empty(0, object), buildings.crs)
    across = bounds_across_antimeridian(buildings.polygons) if buildings.crs and buildings.crs.geographic else None
    bounds = shapely.total_bounds(buildings.polygons).reshape(2, 2) if across is None else across
    metres = np.linalg.norm(ground_frames(bounds.mean(0)[None], buildings.crs)[0], axis=0)
    # A projection's own slight scale error is left alone, so that cells fall on round coordinates.
    metres = np.where(np.abs(metres - 1) < 0.002, 1, metres)
    hexagons = shape == "hexagon"
    # Corners lie on a lattice of whole units, so that neighbours share them exactly.
    unit, pitch = size / metres / (2, 2 * math.sqrt(3) if hexagons else 2), np.array([2, 3 if hexagons else 2])
    first, last = np.floor(bounds[0] / unit / pitch) - hexagons, np.ceil(bounds[1] / unit / pitch) + hexagons
    if np.prod(last - first) > MOST_CELLS:
        raise DrfError(f"Cells of {size:g} m would number over {MOST_CELLS:,} here. Choose a larger size.")
    rows, columns = (each.ravel() for each in np.mgrid[last[1] - 1 : first[1] - 1 : -1, first[0] : last[0]])
    middles = np.column_stack([columns, rows]) * pitch + 1 + np.outer(rows % 2 * hexagons, (1, 0))
    cells = shapely.polygons((middles[:, None] + (_HEXAGON if hexagons else _SQUARE)) * unit)
    cells = cells[shapely.intersects(cells, shapely.box(*bounds.ravel()))]
    return Shapes(cells if across is None else wrap_longitudes(cells), buildings.crs)


def _built_areas(zones: np.ndarray, ground: np.ndarray, scales: np.ndarray, progress: Progress) -> np.ndarray:
    zone, building = shapely.STRtree(ground).query(zones, predicate="intersects")
    areas = shapely.area(ground)[building]
    for rows in progress.slices(len(zone), 2000):
        outer, inner = zones[zone[rows]], ground[building[rows]]
        cut = ~shapely.contains_properly(outer, inner)
        areas[rows][cut] = shapely.area(shapely.intersection(outer[cut], inner[cut]))
    return np.bincount(zone, areas * scales[building], len(zones)).astype(float)


def _homes(zones: np.ndarray, buildings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a zone and a building that counts there, by a point inside it. On a border, the first zone has it."""
    points = shapely.point_on_surface(buildings)
    zone, building = shapely.STRtree(points).query(zones, predicate="intersects")
    counted = shapely.contains_properly(zones[zone], points[building])
    on_border = np.flatnonzero(~counted)
    counted[on_border[np.unique(building[on_border], return_index=True)[1]]] = True
    return zone[counted], building[counted]


def count_per_zone(buildings: Shapes, zones: Shapes, progress: Progress = SILENT) -> Table:
    """A row per zone, in the zones' CRS. Ground under overlapping buildings counts once."""
    crs = zones.crs or buildings.crs
    polygons, areas = explode_dissolved(buildings.to_crs(crs))[0], repair_polygons(zones.polygons)
    shapely.prepare(areas)
    scales = area_scales(polygons, crs)
    built = _built_areas(areas, remove_overlaps(polygons), scales, progress)
    zone, building = _homes(areas, polygons)
    if len(polygons) and not len(building):
        progress.warn("No building lies in any zone. Check the position and CRS of both layers.")
    if len(building) > len(np.unique(building)):
        progress.warn("Some zones overlap. Each counts all its buildings, so the totals count some twice.")
    sizes = (shapely.area(polygons) * scales)[building]
    order = np.lexsort((sizes, zone))
    counts, starts = np.bincount(zone, minlength=len(areas)), np.flatnonzero(first_of_runs(zone[order]))
    medians, held = np.full(len(areas), np.nan), counts[counts > 0]
    medians[counts > 0] = (sizes[order][starts + (held - 1) // 2] + sizes[order][starts + held // 2]) / 2
    whole = areas_m2(areas, crs)
    divisor = np.where(whole > 0, whole, np.nan)
    columns = {"count": counts, "built_m2": built, "coverage": built / divisor, "per_km2": counts * 1e6 / divisor}
    return Table(
        keep_non_polygons(areas, zones.polygons),
        {**columns, "median_m2": medians, "zone_m2": whole},
        np.arange(len(areas)),
    )


def _totals(table: Table) -> dict[str, float]:
    built, whole = (float(table.columns[name].sum()) for name in ("built_m2", "zone_m2"))
    return {"count": int(table.columns["count"].sum()), "built_m2": built, "coverage": built / whole if whole else 0.0}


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
    counted_in = layer.shapes if layer else grid_cells(shapes, cell_size, cell_shape)
    write = host.layer_output(output, counted_in.crs or shapes.crs, layer.table if layer else None)
    table = count_per_zone(shapes, counted_in, progress.part(0, 0.9))
    write([table])
    return _totals(table)
