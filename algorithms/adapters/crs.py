"""Coordinate systems through QGIS."""

from dataclasses import dataclass, field

import numpy as np
import shapely
from osgeo import osr
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCoordinateTransformContext,
    QgsCsException,
    QgsGeometry,
    QgsUnitTypes,
)

from ...drf.geometry.ground import without_axis_order
from ...drf.runtime.lasting_threads import on_lasting_thread
from .gdal_calls import checked


def _spatial_reference(text: str) -> osr.SpatialReference:
    system = osr.SpatialReference()
    system.SetFromUserInput(text)
    return system


@dataclass(frozen=True)
class LayerCrs:
    """See `drf.geometry.ground.Crs`."""

    crs: QgsCoordinateReferenceSystem
    context: QgsCoordinateTransformContext = field(compare=False)

    @classmethod
    def of(cls, crs: QgsCoordinateReferenceSystem, context: QgsCoordinateTransformContext) -> "LayerCrs | None":
        """Wrap a CRS of QGIS, or return None if it is invalid or stands for no CRS."""
        if crs.isValid() and crs.authid() and not crs.toWkt():
            # Another algorithm's temporary layer, whose definition QGIS emptied when that task's thread ended.
            wkt = _spatial_reference(crs.authid()).ExportToWkt(["FORMAT=WKT2"])
            crs = on_lasting_thread(QgsCoordinateReferenceSystem.fromWkt, wkt)
        # A GeoPackage must name some CRS, so GDAL makes one up for a layer that has none.
        return cls(crs, context) if crs.isValid() and not crs.description().startswith("Undefined ") else None

    @property
    def wkt(self) -> str:
        return self.crs.toWkt(Qgis.CrsWktVariant.PreferredGdal)

    @property
    def wkt1(self) -> str:
        return self.crs.toWkt(Qgis.CrsWktVariant.Wkt1Gdal) or self.wkt

    @property
    def code(self) -> str:
        return "" if self.crs.authid().startswith("USER") else self.crs.authid()

    @property
    def geographic(self) -> bool:
        return self.crs.isGeographic()

    @property
    def local_unit(self) -> float | None:
        if self.crs.type() != Qgis.CrsType.Engineering:
            return None
        return QgsUnitTypes.fromUnitToUnitFactor(self.crs.mapUnits(), Qgis.DistanceUnit.Meters)

    def is_defined_by(self, text: str) -> bool:
        def compare() -> bool:
            ours = _spatial_reference(self.wkt)
            other = _spatial_reference(text)
            if ours.IsSame(other, ["IGNORE_DATA_AXIS_TO_SRS_AXIS_MAPPING=YES"]):
                return True
            ours = _spatial_reference(without_axis_order(ours.ExportToWkt()))
            other = _spatial_reference(without_axis_order(other.ExportToWkt()))
            return bool(ours.IsSame(other))

        try:
            return bool(text) and checked(compare)
        except OSError:
            return False

    def project(self, points: np.ndarray, target: "LayerCrs | None") -> np.ndarray:
        target_crs = target.crs if target else self.crs.toGeographicCrs()
        transform = QgsCoordinateTransform(self.crs, target_crs, self.context)
        transform.setBallparkTransformsAreAppropriate(target is None)
        if not len(points) or not transform.isValid():
            return np.full(points.shape, np.nan)
        # As one line, all the points go through in one call. The last is repeated, since a line needs two.
        line = QgsGeometry()
        line.fromWkb(shapely.linestrings(np.vstack([points, points[-1:]])).wkb)
        try:
            line.transform(transform)
        except QgsCsException:
            return np.full(points.shape, np.nan)
        return shapely.get_coordinates(shapely.from_wkb(bytes(line.asWkb())))[:-1]
