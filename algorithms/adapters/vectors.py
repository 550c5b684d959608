"""Feature sources as Shapely polygons, with their attributes."""

from dataclasses import dataclass, replace

import numpy as np
from osgeo import gdal
from qgis.core import Qgis, QgsCoordinateTransformContext, QgsFeatureRequest, QgsProcessingFeatureSource, QgsWkbTypes

from ...drf.geojson import stored_features, with_stored_values
from ...drf.ground import Shapes
from ...drf.progress import Progress
from ...drf.tables import Table, object_column, parse_wkb
from .crs import LayerCrs
from .fields import plain_column


@dataclass(frozen=True)
class Features:
    shapes: Shapes
    table: Table


def _with_stored_values(table: Table, keys: list[int], file: str) -> Table:
    """QGIS knows a feature by GDAL's key for it, and may give only some features, in any order."""
    dataset = gdal.OpenEx(file, gdal.OF_VECTOR)
    stored = dict(zip((row.GetFID() for row in dataset.GetLayer(0)), stored_features(file), strict=False))
    return with_stored_values(table, [stored[key] for key in keys if key in stored])


def read_features(
    source: QgsProcessingFeatureSource,
    context: QgsCoordinateTransformContext,
    attributes: bool,
    progress: Progress,
    geojson: str | None = None,
) -> Features:
    """`geojson` is the layer's file, if it is of that format."""
    request, shapes, rows, keys = QgsFeatureRequest(), list[bytes | None](), [], []
    if not attributes:
        request.setNoAttributes()
    # The engine mends invalid polygons, where QGIS would stop at the first.
    for feature in source.getFeatures(request, Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks):
        if not len(shapes) % 5000:
            progress.report(0)
        geometry = feature.geometry()
        if QgsWkbTypes.isCurvedType(geometry.wkbType()):
            geometry.convertToStraightSegment()
        if QgsWkbTypes.hasM(geometry.wkbType()):
            geometry.get().dropMValue()
        shapes.append(bytes(geometry.asWkb()) or None)
        keys.append(feature.id())
        rows.append(feature.attributes() if attributes else [])
    columns, fields = {}, {}
    for number, field in enumerate(source.fields() if attributes else ()):
        fields[field.name()], values = plain_column(field, [row[number] for row in rows])
        columns[field.name()] = object_column(values)
    table = replace(parse_wkb(np.array(shapes, object)), columns=columns, fields=fields)
    if attributes and geojson:
        table = _with_stored_values(table, keys, geojson)
    return Features(Shapes(table.geometries, LayerCrs.of(source.sourceCrs(), context), source.sourceName()), table)
