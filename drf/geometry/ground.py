"""Coordinate systems, and true lengths and areas on the ground in any of them."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import shapely

from ..errors import DrfError
from .antimeridian import split_at_antimeridian
from .polygons import clip, polygon_parts, repair_polygons

#: The WGS 84 ellipsoid.
_SEMI_MAJOR_METRES = 6378137.0
_ECCENTRICITY_SQUARED = 0.00669437999014
#: The step over which a CRS's scale is measured, in degrees (about a metre) and in the units of a projected CRS.
_STEP_DEGREES = 1e-5
_STEP_UNITS = 1.0
#: A straight side bends in another CRS, so long sides are cut up first: a raster's outline into this many segments,
#: and other polygons into this many per length of the raster. Both are set by judgement.
_OUTLINE_SEGMENTS = 64
_SEGMENTS_PER_EXTENT = 32


class Crs(Protocol):
    """A coordinate reference system, backed by QGIS or by rasterio. Equal systems compare equal."""

    @property
    def wkt(self) -> str: ...

    @property
    def wkt1(self) -> str:
        """The system in WKT 1, the older dialect of `.prj` files, where it can be written in that."""

    @property
    def code(self) -> str:
        """The authority's code, such as EPSG:32633. It is empty for a custom system."""

    @property
    def geographic(self) -> bool: ...

    @property
    def local_unit(self) -> float | None:
        """Metres per unit of a local (engineering) CRS, which is not tied to the Earth. None for any other."""

    def is_defined_by(self, text: str) -> bool:
        """Return whether WKT or a code gives this same system, whatever its name and the order of its axes."""

    def project(self, points: np.ndarray, target: Any) -> np.ndarray:
        """Return (n, 2) points in `target`, or as longitude and latitude if that is None. Failures are not finite."""


@dataclass(frozen=True)
class Shapes:
    """Polygons and their CRS. Without a CRS they are taken to be in that of the data they go with."""

    polygons: np.ndarray
    crs: Crs | None
    name: str = "the polygons"

    def __post_init__(self) -> None:
        has_polygons = (shapely.get_dimensions(self.polygons) == 2).any()
        if not has_polygons and shapely.get_num_coordinates(self.polygons).any():
            raise DrfError(f"There are only points or lines in {self.name}. Give a polygon layer.")

    def to_crs(self, target: Crs | None) -> np.ndarray:
        """Return the polygons in `target`, split where they cross its antimeridian."""
        source = self.crs
        if source is None or target is None or source == target or not len(self.polygons):
            return self.polygons
        project = partial(source.project, target=target)
        moved = shapely.transform(self.polygons, project)
        if not np.isfinite(shapely.get_coordinates(moved)).all():
            raise DrfError(f"The coordinates of {self.name} do not fit their CRS. Assign the right CRS.")
        return split_at_antimeridian(self.polygons, moved, project, target.geographic)

    def near(self, ground: "Shapes") -> np.ndarray:
        """Return valid polygons in the CRS of `ground`, without what lies far from it and might not fit that CRS."""
        polygons = repair_polygons(self.polygons)
        if self.crs is None or ground.crs is None or self.crs == ground.crs:
            return polygons
        outline = shapely.segmentize(ground.polygons, shapely.length(ground.polygons) / _OUTLINE_SEGMENTS)
        points = ground.crs.project(shapely.get_coordinates(outline), self.crs)
        if np.isfinite(points).all():
            low = points.min(0)
            high = points.max(0)
            # The bounding box of `ground`, grown by its own size on every side.
            surroundings = shapely.box(*(2 * low - high), *(2 * high - low))
            polygons = clip(polygons, surroundings)
            extent = (high - low).max()
            long = shapely.length(polygons) > extent
            polygons[long] = shapely.segmentize(polygons[long], extent / _SEGMENTS_PER_EXTENT)
        return repair_polygons(Shapes(polygons, self.crs, self.name).to_crs(ground.crs))


def without_axis_order(wkt: str) -> str:
    """Return WKT 1 without the axes and codes that say whether north or east comes first. Files put east first."""
    return re.sub(r',AXIS\["[^"]*",(NORTH|EAST)\]|,AUTHORITY\[[^]]*\]', "", wkt)


def ground_jacobians(points: np.ndarray, crs: Crs | None) -> np.ndarray:
    """Return, at each of (n, 2) points, the 2 × 2 matrix that turns a small step in `crs` into metres east and north.

    Without a CRS, a unit is a metre.
    """
    if crs is None or crs.local_unit or not len(points):
        metres_per_unit = (crs and crs.local_unit) or 1
        return np.tile(np.eye(2) * metres_per_unit, (len(points), 1, 1))
    step = _STEP_DEGREES if crs.geographic else _STEP_UNITS
    # Each point itself, a step from it along x, and a step along y.
    probes = (points + np.array([[[0, 0]], [[step, 0]], [[0, step]]])).reshape(-1, 2)
    angles = np.radians(crs.project(probes, None)).reshape(3, -1, 2)
    if not (np.isfinite(angles).all() and (np.abs(angles[..., 1]) <= np.pi / 2).all()):
        raise DrfError("The coordinates do not fit the layer's CRS. Assign the right CRS.")
    # Wrapped to ±π, since a step may cross the antimeridian.
    angle_steps = (angles[1:] - angles[0] + np.pi) % (2 * np.pi) - np.pi
    latitude = angles[0, :, 1]
    # The ellipsoid's radii, in semi-major axes. W² is geodesy's usual name for this term.
    w_squared = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    parallel_radius = np.cos(latitude) / w_squared**0.5
    meridian_radius = (1 - _ECCENTRICITY_SQUARED) / w_squared**1.5
    radii = np.stack([parallel_radius, meridian_radius], -1)
    return (angle_steps * radii * _SEMI_MAJOR_METRES / step).transpose(1, 2, 0)


def centres(geometries: np.ndarray) -> np.ndarray:
    """Return the middle of each bounding box, shaped (n, 2)."""
    return shapely.bounds(geometries).reshape(-1, 2, 2).mean(1)


def area_scales(geometries: np.ndarray, crs: Crs | None) -> np.ndarray:
    """Return the square metres per square unit of `crs` at each geometry."""
    scales = np.ones(len(geometries))
    present = ~shapely.is_empty(geometries)
    scales[present] = np.abs(np.linalg.det(ground_jacobians(centres(geometries[present]), crs)))
    return scales


def areas_m2(geometries: np.ndarray, crs: Crs | None) -> np.ndarray:
    """Return the ground area of each geometry, with each part measured at its own place."""
    parts, owners = polygon_parts(geometries)
    return np.bincount(owners, shapely.area(parts) * area_scales(parts, crs), len(geometries)).astype(float)
