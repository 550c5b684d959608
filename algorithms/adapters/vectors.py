"""Feature sources as Shapely polygons."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from qgis.core import (
    Qgis,
    QgsCoordinateTransformContext,
    QgsFeatureRequest,
    QgsFields,
    QgsProcessingFeatureSource,
    QgsVariantUtils,
    QgsWkbTypes,
)

from ...drf.ground import Shapes
from ...drf.progress import Progress
from ...drf.tables import Table
from .crs import LayerCrs


@dataclass(frozen=True)
class Features:
    shapes: Shapes
    fields: QgsFields
    attributes: list[list[Any]]

    @property
    def table(self) -> Table:
        columns = {
            name: np.array(
                [None if QgsVariantUtils.isNull(row[index]) else str(row[index]) for row in self.attributes], object
            )
            for index, name in enumerate(self.fields.names())
        }
        return Table(self.shapes.polygons, columns)


def read_features(
    source: QgsProcessingFeatureSource, context: QgsCoordinateTransformContext, attributes: bool, progress: Progress
) -> Features:
    request, shapes, rows = QgsFeatureRequest(), list[bytes | None](), []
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
        rows.append(feature.attributes() if attributes else [])
    polygons = shapely.from_wkb(np.array(shapes, object), on_invalid="ignore")
    return Features(
        Shapes(polygons, LayerCrs.of(source.sourceCrs(), context), source.sourceName()), source.fields(), rows
    )
