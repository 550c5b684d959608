"""Whole buildings on the border of an area. Each belongs to the area that holds its middle."""

import copy

import numpy as np
import shapely

#: How far beyond the area the ground is examined at first, in metres. Touching buildings share their walls' lines, so
#: a row of them must be seen far for both districts to draw it alike. Set by judgement.
MARGIN_M = 100.0
#: The same for a model on the encoder, where that would take minutes.
ENCODER_MARGIN_M = 40.0
#: A middle is moved by this, in working pixels, so that one on a border still falls to one side of it.
_NUDGE = np.array([1.0e-4, 1.618e-4])


def _middles(polygons: np.ndarray) -> np.ndarray:
    """Return each polygon's centroid, or a point inside it if the centroid lies outside: (n, 2)."""
    middles = shapely.centroid(polygons)
    outside = ~shapely.contains(polygons, middles)
    middles[outside] = shapely.point_on_surface(polygons[outside])
    return shapely.get_coordinates(middles) + _NUDGE


class Border:
    """Picks an area's own buildings, and notes those that run off the ground examined, so that it can be widened.

    All geometries are in working pixels. A polygon that comes within `reach` of that ground's edge may be cut off.
    """

    def __init__(self, region: shapely.Geometry, raster: shapely.Polygon, reach: float) -> None:
        self._region = copy.copy(region)  # a prepared geometry must stay in one thread
        shapely.prepare(self._region)
        self._raster = raster
        self._reach = reach
        self._edge = shapely.LineString()
        #: The pieces that were cut off in the last scan, and in this one.
        self._sought: np.ndarray | None = None
        self._pieces = np.empty(0, object)
        #: The buildings that were picked, and that those which were cut off may touch.
        self.neighbours = np.empty(0, object)

    def start_scan(self, ground: shapely.Geometry) -> None:
        self._edge = (ground & self._raster).boundary - self._raster.exterior.buffer(self._reach / 100)
        shapely.prepare(self._edge)

    def pick(self, polygons: np.ndarray, top: float) -> np.ndarray:
        """Return a mask of the polygons that are whole and the area's own. None that follows reaches above `top`."""
        wanted = shapely.intersects(self._region, polygons)
        if self._sought is not None:  # the others were picked in an earlier scan
            seeds = shapely.STRtree(shapely.point_on_surface(self._sought))
            wanted &= np.isin(np.arange(len(polygons)), seeds.query(polygons, predicate="contains")[0])
        is_cut = wanted.copy()
        is_cut[wanted] = shapely.dwithin(self._edge, polygons[wanted], self._reach)
        picked = wanted & ~is_cut & shapely.contains_xy(self._region, _middles(polygons))
        self._pieces = np.append(self._pieces, polygons[is_cut])
        earlier = np.append(self.neighbours, polygons[picked])
        is_needed = shapely.bounds(earlier)[:, 3] > top - self._reach
        pieces = self._pieces if self._sought is None else np.append(self._pieces, self._sought)
        is_needed[shapely.STRtree(pieces).query(earlier, predicate="dwithin", distance=self._reach)[0]] = True
        self.neighbours = earlier[is_needed]
        return picked

    def wider_ground(self) -> shapely.Geometry | None:
        """Return the ground for another scan, which reaches their own size beyond the pieces that were cut off."""
        if not len(self._pieces):
            return None
        self._sought = self._pieces
        self._pieces = np.empty(0, object)
        sizes = np.ptp(shapely.bounds(self._sought).reshape(-1, 2, 2), axis=1).max(1)
        around = shapely.buffer(shapely.convex_hull(self._sought), sizes + 2 * self._reach, quad_segs=2)
        return shapely.union_all(around)
