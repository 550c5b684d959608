"""Feature sources as Shapely polygons, with their attributes."""

from dataclasses import dataclass, replace

import numpy as np
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeatureRequest,
    QgsProcessingFeatureSource,
    QgsWkbTypes,
)

from ...drf.geometry.geojson import parse_features, with_stored_ids, with_stored_values
from ...drf.geometry.ground import Shapes
from ...drf.geometry.tables import Table, object_column, parse_wkb
from ...drf.jobs.host import Layer
from ...drf.progress import Progress
from .crs import LayerCrs
from .fields import plain_column

#: Features that are read between two chances to cancel. Not tuned.
_FEATURES_PER_REPORT = 5000


@dataclass(frozen=True)
class LayerOrigin:
    """What a layer's file holds beyond what QGIS reads from it."""

    #: The layer's file, if it is GeoJSON.
    geojson: str | None = None
    edited: bool = False
    #: In place of the layer's own.
    crs: QgsCoordinateReferenceSystem | None = None


def _with_stored_values(table: Table, keys: list[int], origin: LayerOrigin) -> Table:
    """Return the table, corrected by what its GeoJSON file stores. An edited layer takes only the ids from that.

    QGIS knows a feature by GDAL's key for it, and may give only some features, in any order.
    """
    dataset = gdal.OpenEx(origin.geojson, gdal.OF_VECTOR, open_options=["NATIVE_DATA=YES"])
    texts = {row.GetFID(): row.GetNativeData() for row in dataset.GetLayer(0)}
    features = []
    for key in keys:
        parsed = parse_features(texts.get(key) or "{}")
        features.append(parsed[0] if parsed else {})
    if origin.edited:
        return with_stored_ids(table, features)
    return with_stored_values(table, features)


def read_layer(
    source: QgsProcessingFeatureSource,
    context: QgsCoordinateTransformContext,
    attributes: bool,
    progress: Progress,
    origin: LayerOrigin,
) -> Layer:
    """Return a source's features. Curves become straight segments, and M values are dropped."""
    shapes: list[bytes | None] = []
    rows = []
    keys = []
    request = QgsFeatureRequest()
    if not attributes:
        request.setNoAttributes()
    # The engine repairs invalid polygons, where QGIS would stop at the first.
    for feature in source.getFeatures(request, Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks):
        if not len(shapes) % _FEATURES_PER_REPORT:
            progress.report(0)
        geometry = feature.geometry()
        if QgsWkbTypes.isCurvedType(geometry.wkbType()):
            geometry.convertToStraightSegment()
        if QgsWkbTypes.hasM(geometry.wkbType()):
            geometry.get().dropMValue()
        shapes.append(bytes(geometry.asWkb()) or None)
        keys.append(feature.id())
        rows.append(feature.attributes() if attributes else [])
    columns = {}
    fields = {}
    for number, field in enumerate(source.fields() if attributes else ()):
        fields[field.name()], values = plain_column(field, [row[number] for row in rows])
        columns[field.name()] = object_column(values)
    table = replace(parse_wkb(np.array(shapes, object)), columns=columns, fields=fields)
    if attributes and origin.geojson:
        table = _with_stored_values(table, keys, origin)
    crs = source.sourceCrs() if origin.crs is None else origin.crs
    return Layer(Shapes(table.geometries, LayerCrs.of(crs, context), source.sourceName()), table)
