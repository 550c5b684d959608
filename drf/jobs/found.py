"""Found polygons as the rows of a layer."""

import numpy as np
import shapely

from ..geometry.ground import Crs, Shapes
from ..geometry.polygons import polygon_parts, repair_polygons
from ..geometry.tables import Table
from ..imagery.ortho import Ortho

#: Smaller polygons are dropped whatever the settings. It is the precision of the `area_m2` field.
_SLIVER_M2 = 0.01


def found_table(
    ortho: Ortho, in_raster_crs: np.ndarray, confidence: np.ndarray, crs: Crs | None, min_area: float
) -> Table:
    """Convert single polygons from the raster's CRS to `crs`, add their fields, and drop the small ones.

    It must run on the job's own thread, since workers end and so must not transform coordinates: see `lasting_threads`.
    """
    converted = Shapes(in_raster_crs, ortho.crs, ortho.name).to_crs(crs)
    # A building that the antimeridian cuts in two stays one feature.
    cut_in_two = shapely.get_type_id(converted) == shapely.GeometryType.MULTIPOLYGON
    # Rounding in the conversion can make a ring touch itself, and the repair can then split its polygon.
    repaired = repair_polygons(converted)
    parts, part_owners = polygon_parts(repaired[~cut_in_two])
    geometries = np.append(parts, repaired[cut_in_two])
    # For each geometry, its position in `in_raster_crs`.
    origins = np.append(np.flatnonzero(~cut_in_two)[part_owners], np.flatnonzero(cut_in_two))
    # The parts of a split polygon share its area on the ground.
    planar_areas = shapely.area(geometries)
    areas = ortho.areas_m2(in_raster_crs)[origins]
    areas *= planar_areas / np.bincount(origins, planar_areas)[origins]
    table = Table(geometries, {"area_m2": areas.round(2), "confidence": confidence[origins].round(3)})
    return table[areas >= max(min_area, _SLIVER_M2)]
