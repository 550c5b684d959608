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
    crs: QgsCoordinateReferenceSystem
    context: QgsCoordinateTransformContext = field(compare=False)

    @classmethod
    def of(cls, crs: QgsCoordinateReferenceSystem, context: QgsCoordinateTransformContext) -> "LayerCrs | None":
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
            ours, other = _spatial_reference(self.wkt), _spatial_reference(text)
            if ours.IsSame(other, ["IGNORE_DATA_AXIS_TO_SRS_AXIS_MAPPING=YES"]):
                return True
            ours, other = (_spatial_reference(without_axis_order(each.ExportToWkt())) for each in (ours, other))
            return bool(ours.IsSame(other))

        try:
            return bool(text) and checked(compare)
        except OSError:
            return False

    def project(self, points: np.ndarray, target: "LayerCrs | None") -> np.ndarray:
        transform = QgsCoordinateTransform(self.crs, target.crs if target else self.crs.toGeographicCrs(), self.context)
        transform.setBallparkTransformsAreAppropriate(target is None)
        if not len(points) or not transform.isValid():
            return np.full(points.shape, np.nan)
        # As one line, all the points go through in one call.
        line = QgsGeometry()
        line.fromWkb(shapely.linestrings(np.vstack([points, points[-1:]])).wkb)
        try:
            line.transform(transform)
        except QgsCsException:
            return np.full(points.shape, np.nan)
        return shapely.get_coordinates(shapely.from_wkb(bytes(line.asWkb())))[:-1]
