"""GDAL's vector drivers through the bindings that QGIS ships, for writing layers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from osgeo import gdal, ogr, osr
from qgis.core import QgsCoordinateReferenceSystem, QgsCoordinateTransformContext

from ...drf.output.formats import ALL_FORMATS, SPATIALITE
from ...drf.runtime.lasting_threads import on_lasting_thread
from .crs import LayerCrs
from .gdal_calls import checked, thread_options

_GEOMETRY_TYPES = {
    "Polygon": ogr.wkbPolygon,
    "MultiPolygon": ogr.wkbMultiPolygon,
    "Polygon Z": ogr.wkbPolygon25D,
    "MultiPolygon Z": ogr.wkbMultiPolygon25D,
    "Unknown": ogr.wkbUnknown,
}
#: Before GDAL 3.11, copying in Arrow batches moves every time to UTC.
_ROW_BY_ROW = {"OGR2OGR_USE_ARROW_API": "NO"}


def _creation_options(options: Mapping[str, str]) -> list[str]:
    """Return layer creation options as arguments of ogr2ogr."""
    arguments = []
    for name, value in options.items():
        arguments += ["-lco", f"{name}={value}"]
    return arguments


class OgrDrivers:
    """See `drf.output.layers.Drivers`. A dataset closes when the function that opened it returns."""

    formats = ALL_FORMATS

    def __init__(self, context: QgsCoordinateTransformContext) -> None:
        self._context = context

    @property
    def wgs84(self) -> LayerCrs:
        return LayerCrs(on_lasting_thread(QgsCoordinateReferenceSystem, "EPSG:4326"), self._context)

    def create_geopackage(self, path: Path, layer: str, geometry_type: str, crs: str | None) -> None:
        def create() -> None:
            system = osr.SpatialReference() if crs else None
            if system is not None:
                system.SetFromUserInput(crs)
                system.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
            dataset = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
            if dataset is not None:
                dataset.CreateLayer(layer, system, _GEOMETRY_TYPES[geometry_type])

        checked(create)

    def convert(self, source: Path, target: Path, layer: str, driver: str, options: Mapping[str, str]) -> None:
        def translate() -> None:
            if gdal.GetDriverByName(driver) is None:
                raise RuntimeError(f"this QGIS has no {driver} driver")
            arguments = ["-f", driver, "-nln", layer, "-unsetFid", *_creation_options(options)]
            gdal.VectorTranslate(str(target), str(source), options=arguments)

        # QGIS switches off GDAL's recoding of Shapefiles for the whole process.
        with thread_options({**_ROW_BY_ROW, "SHAPE_ENCODING": options.get("ENCODING", "")}):
            checked(translate)

    def _read(self, path: Path, read: Callable[[ogr.Layer], Any]) -> Any:
        def open_and_read() -> Any:
            dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR)
            if dataset is None or not dataset.GetLayerCount():
                raise RuntimeError("the file is incomplete")
            return read(dataset.GetLayer(0))

        return checked(open_and_read)

    def count_shapes(self, path: Path) -> int:
        return self._read(path, lambda layer: sum(row.GetGeometryRef() is not None for row in layer))

    def read_crs(self, path: Path) -> str | None:
        def wkt_of(layer: ogr.Layer) -> str | None:
            crs = layer.GetSpatialRef()
            return crs and crs.ExportToWkt(["FORMAT=WKT2"])

        return self._read(path, wkt_of)


def _copy_tables(database: gdal.Dataset, drafts: Sequence[Path]) -> None:
    # With "-gt 0" it starts no transaction of its own.
    arguments = ["-overwrite", "-gt", "0", *_creation_options(SPATIALITE.options)]
    for draft in drafts:
        gdal.VectorTranslate(database, str(draft), options=arguments)


@contextmanager
def replacing_tables(path: Path, drafts: Sequence[Path]) -> Iterator[Callable[[], object]]:
    """Do what `drf.output.geopackage.replacing_layers` does, for SpatiaLite. Closing the database rolls back."""
    flags = gdal.OF_VECTOR | gdal.OF_UPDATE | gdal.OF_VERBOSE_ERROR
    database = checked(lambda: gdal.OpenEx(str(path), flags, [SPATIALITE.driver]))
    try:
        checked(lambda: database.StartTransaction())
        with thread_options(_ROW_BY_ROW):
            checked(lambda: _copy_tables(database, drafts))
        yield lambda: checked(lambda: database.CommitTransaction())
    finally:
        database = None
