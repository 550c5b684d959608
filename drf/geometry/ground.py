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

_SEMI_MAJOR, _ECCENTRICITY_SQUARED = 6378137.0, 0.00669437999014  # WGS 84


class Crs(Protocol):
    """A coordinate reference system, backed by QGIS or by rasterio. Equal systems compare equal."""

    @property
    def wkt(self) -> str: ...

    @property
    def wkt1(self) -> str:
        """In the older dialect that `.prj` files have, where the system can be written in it."""

    @property
    def code(self) -> str:
        """Such as EPSG:32633; empty for a custom system."""

    @property
    def geographic(self) -> bool: ...

    @property
    def local_unit(self) -> float | None:
        """Metres per unit of a site grid that is not tied to the Earth; None for any other system."""

    def is_defined_by(self, text: str) -> bool:
        """Whether WKT or a code gives this same system, whatever its name and the order of its axes."""

    def project(self, points: np.ndarray, target: Any) -> np.ndarray:
        """(n, 2) points in `target`, or as longitude and latitude if that is None. Failures are not finite."""


@dataclass(frozen=True)
class Shapes:
    """Polygons and their CRS. Without a CRS they are taken to be in that of the data they go with."""

    polygons: np.ndarray
    crs: Crs | None
    name: str = "the polygons"

    def __post_init__(self) -> None:
        if not (shapely.get_dimensions(self.polygons) == 2).any() and shapely.get_num_coordinates(self.polygons).any():
            raise DrfError(f"There are only points or lines in {self.name}. Give a polygon layer.")

    def to_crs(self, target: Crs | None) -> np.ndarray:
        source = self.crs
        if source is None or target is None or source == target or not len(self.polygons):
            return self.polygons
        project = partial(source.project, target=target)
        moved = shapely.transform(self.polygons, project)
        if not np.isfinite(shapely.get_coordinates(moved)).all():
            raise DrfError(f"The coordinates of {self.name} do not fit their CRS. Assign the right CRS.")
        return split_at_antimeridian(self.polygons, moved, project, target.geographic)

    def near(self, ground: "Shapes") -> np.ndarray:
        """Valid polygons in the CRS of `ground`, without what lies far from it and might not fit that CRS."""
        polygons = repair_polygons(self.polygons)
        if self.crs is None or ground.crs is None or self.crs == ground.crs:
            return polygons
        outline = shapely.segmentize(ground.polygons, shapely.length(ground.polygons) / 64)
        corners = ground.crs.project(shapely.get_coordinates(outline), self.crs)
        if np.isfinite(corners).all():
            low, high = corners.min(0), corners.max(0)
            polygons = clip(polygons, shapely.box(*(2 * low - high), *(2 * high - low)))
            # A long side is not straight in another CRS.
            long = shapely.length(polygons) > (high - low).max()
            polygons[long] = shapely.segmentize(polygons[long], (high - low).max() / 32)
        return repair_polygons(Shapes(polygons, self.crs, self.name).to_crs(ground.crs))


def without_axis_order(wkt: str) -> str:
    """Return WKT 1 without the axes and codes that say whether north or east comes first. Files put east first."""
    return re.sub(r',AXIS\["[^"]*",(NORTH|EAST)\]|,AUTHORITY\[[^]]*\]', "", wkt)


def ground_frames(points: np.ndarray, crs: Crs | None) -> np.ndarray:
    """At each point, the 2 × 2 matrix that turns a small step in `crs` into metres east and north.

    Without a CRS, a unit is a metre.
    """
    if crs is None or crs.local_unit or not len(points):
        return np.tile(np.eye(2) * ((crs and crs.local_unit) or 1), (len(points), 1, 1))
    step = 1e-5 if crs.geographic else 1.0
    probes = (points + np.array([[[0, 0]], [[step, 0]], [[0, step]]])).reshape(-1, 2)
    angles = np.radians(crs.project(probes, None)).reshape(3, -1, 2)
    if not (np.isfinite(angles).all() and (np.abs(angles[..., 1]) <= np.pi / 2).all()):
        raise DrfError("The coordinates do not fit the layer's CRS. Assign the right CRS.")
    turns = (angles[1:] - angles[0] + np.pi) % (2 * np.pi) - np.pi
    latitude = angles[0, :, 1]
    flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    radii = np.stack([np.cos(latitude) / flattening**0.5, (1 - _ECCENTRICITY_SQUARED) / flattening**1.5], -1)
    return (turns * radii * _SEMI_MAJOR / step).transpose(1, 2, 0)


def centres(geometries: np.ndarray) -> np.ndarray:
    """The middle of each bounding box."""
    return shapely.bounds(geometries).reshape(-1, 2, 2).mean(1)


def area_scales(geometries: np.ndarray, crs: Crs | None) -> np.ndarray:
    """Square metres per square unit at each geometry."""
    scales = np.ones(len(geometries))
    present = ~shapely.is_empty(geometries)
    scales[present] = np.abs(np.linalg.det(ground_frames(centres(geometries[present]), crs)))
    return scales


def areas_m2(geometries: np.ndarray, crs: Crs | None) -> np.ndarray:
    parts, owners = polygon_parts(geometries)
    return np.bincount(owners, shapely.area(parts) * area_scales(parts, crs), len(geometries)).astype(float)
