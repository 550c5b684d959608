"""Writing tables and images with what QGIS ships. Failures are OSError, as `staged` expects."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from osgeo import gdal
from qgis.core import Qgis, QgsFeature, QgsFeatureSink, QgsField, QgsFields, QgsGeometry
from qgis.PyQt.QtCore import QMetaType
from qgis.PyQt.QtGui import QImage

from ...drf.imagery.windows import Window
from ...drf.progress import Progress
from ...drf.rasters import CREATION_OPTIONS, RasterPlan
from ...drf.tables import Table, kept_names
from .vectors import Features

_TYPES = {"i": QMetaType.Type.Int, "f": QMetaType.Type.Double, "O": QMetaType.Type.QString}
#: A tile is compressed again by each flush that touches it.
_BYTES_PER_FLUSH = 8_000_000


def _fields(table: Table, kept: QgsFields) -> QgsFields:
    fields = QgsFields()
    for field, name in zip(kept.toList(), kept_names(kept.names(), table.columns), strict=True):
        renamed = QgsField(field)
        renamed.setName(name)
        fields.append(renamed)
    for name, values in table.columns.items():
        fields.append(QgsField(name, _TYPES[values.dtype.kind]))
    return fields


def _features(table: Table, source: Features | None, multipart: bool) -> Iterator[QgsFeature]:
    columns = [
        (np.ma.masked_invalid(each) if each.dtype.kind == "f" else each).tolist() for each in table.columns.values()
    ]
    origins = table.origins.tolist() if table.origins is not None else [-1] * len(table)
    nulls = [None] * len(source.fields) if source else []
    shapes = np.where(shapely.is_empty(table.geometries), b"", shapely.to_wkb(table.geometries))
    for wkb, origin, *values in zip(shapes, origins, *columns, strict=True):
        feature, geometry = QgsFeature(), QgsGeometry()
        if wkb:
            geometry.fromWkb(wkb)
            if multipart:
                geometry.convertToMultiType()
        feature.setGeometry(geometry)
        feature.setAttributes((source.attributes[origin] if source and origin >= 0 else nulls) + values)
        yield feature


def write_features(
    create_sink: Callable[[QgsFields, Qgis.WkbType], Any],
    tables: Iterable[Table],
    source: Features | None,
    progress: Progress,
) -> tuple[int, int]:
    """Write and close a sink, and count the rows and those with a shape. Rows keep their attributes in `source`."""
    batches, count, shapes = iter(tables), 0, 0
    first = next(batches)
    kind = Qgis.WkbType.MultiPolygon if first.multipart else Qgis.WkbType.Polygon
    sink = create_sink(_fields(first, source.fields if source else QgsFields()), kind)
    try:
        for table in chain([first], batches):
            for rows in progress.slices(len(table), 2000):
                if not sink.addFeatures(
                    list(_features(table[rows], source, first.multipart)), QgsFeatureSink.Flag.FastInsert
                ):
                    raise OSError(sink.lastError())
            count, shapes = count + len(table), shapes + table.shapes
        sink.flushBuffer()
    finally:
        del sink  # which closes the file, even while a traceback holds this frame
    return count, shapes


@contextmanager
def write_raster(path: Path, plan: RasterPlan) -> Iterator[Callable[[Window, np.ndarray], None]]:
    def checked(action: Callable[[], Any]) -> Any:
        """Whether GDAL raises is a setting of the whole process, which is not ours to change."""
        gdal.ErrorReset()
        try:
            result = action()
        except RuntimeError as error:
            raise OSError(error) from error.with_traceback(None)
        finally:
            del action  # which would keep the file open from a traceback, as would GDAL's own frames
        if gdal.GetLastErrorType() >= gdal.CE_Failure:
            raise OSError(gdal.GetLastErrorMsg())
        return result

    pending: list[tuple[Window, bytes]] = []

    def flush() -> None:
        """Tiles must not linger in GDAL's cache, where they would pile up, and other threads could push them out."""
        for at, data in pending:
            checked(partial(out.WriteRaster, at.left, at.top, *at.shape[::-1], data))
        pending.clear()
        for number in range(1, len(plan.bands) + 1):
            checked(out.GetRasterBand(number).FlushCache)

    def write(window: Window, values: np.ndarray) -> None:
        pending.append((window, values.astype("f4").tobytes()))
        if sum(len(data) for _, data in pending) >= _BYTES_PER_FLUSH:
            flush()

    options = [f"{name}={value}" for name, value in CREATION_OPTIONS.items()]
    driver = gdal.GetDriverByName("GTiff")
    out = checked(lambda: driver.Create(str(path), *plan.shape[::-1], len(plan.bands), gdal.GDT_Float32, options))
    try:
        out.SetGeoTransform(plan.transform[:2, [2, 0, 1]].ravel().tolist())
        out.SetProjection(plan.crs.wkt if plan.crs else "")
        for number, name in enumerate(plan.bands, 1):
            out.GetRasterBand(number).SetDescription(name)
            out.GetRasterBand(number).SetNoDataValue(float("nan"))
        yield write
        flush()
        checked(lambda: out.FlushCache())
    finally:
        out = None
    # GDAL writes the last tiles on closing, where it reports no failure.
    written = checked(lambda: gdal.Open(str(path)))
    for band in map(written.GetRasterBand, range(1, len(plan.bands) + 1)):
        (rows, columns), height = plan.shape, band.GetBlockSize()[1]
        for top in range(0, rows, height):
            checked(partial(band.Checksum, 0, top, columns, min(height, rows - top)))
            band.FlushCache()


def write_jpeg(path: Path, pixels: np.ndarray) -> None:
    data, (rows, columns) = pixels.tobytes(), pixels.shape[:2]
    if not QImage(data, columns, rows, 3 * columns, QImage.Format.Format_RGB888).save(str(path), "JPEG", 95):
        raise OSError("the picture could not be saved")
