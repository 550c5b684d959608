"""What has to be read from the input layers before the run, on the thread that they belong to."""

from pathlib import Path

from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsDataSourceUri,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVariantUtils,
    QgsVectorLayer,
)

from ...drf.errors import DrfError
from ...drf.geometry.geojson import WGS84, WGS84_WITH_HEIGHTS, is_geojson
from ...drf.geometry.layer_files import check_shapefile, crs_beside_dxf
from ...drf.imagery.files import check_raw_raster, with_nested_files
from ...drf.imagery.source import RasterInfo
from ...drf.output.formats import DATABASES
from .rasters import LayerSource
from .vectors import LayerOrigin
from .web import WebSource


def is_given(parameters: dict, name: str) -> bool:
    return not QgsVariantUtils.isNull(parameters.get(name)) and parameters[name] != ""


def _gdal_files(path: str) -> list[str]:
    return gdal.OpenEx(path).GetFileList() or []


def database_table(provider: str, uri: str) -> tuple[str, ...] | None:
    """Return what tells one table on a database server from another. None for a layer that is no such table."""
    parts = QgsDataSourceUri(uri)
    if provider == "ogr" or not parts.table():
        return None
    return provider, parts.service(), parts.host(), parts.port(), parts.database(), parts.schema(), parts.table()


class Inputs:
    """The inputs of one run: its rasters as sources, and the files and tables that no output may replace."""

    def __init__(self, algorithm: QgsProcessingAlgorithm, parameters: dict, context: QgsProcessingContext) -> None:
        self.rasters: dict[str, LayerSource | WebSource] = {}
        #: The files that the inputs are made of. A layer within a file is written as `path|layername=NAME`.
        self.files: list[str] = []
        self.tables: list[tuple[str, ...]] = []
        #: By parameter: what a vector layer's file holds beyond what QGIS reads from it.
        self.origins: dict[str, LayerOrigin] = {}
        for definition in algorithm.parameterDefinitions():
            name = definition.name()
            kind = definition.type()
            value = parameters.get(name)
            if kind == "file" and is_given(parameters, name):
                self.files.append(algorithm.parameterAsFile(parameters, name, context))
            elif kind == "source":
                # The layer itself, whatever features of it are selected.
                whole = value.source if isinstance(value, QgsProcessingFeatureSourceDefinition) else value
                layer = algorithm.parameterAsVectorLayer({name: whole}, name, context)
                if layer:
                    self._add_vector(name, layer)
            elif kind == "raster" and is_given(parameters, name):
                layer = algorithm.parameterAsRasterLayer(parameters, name, context)
                if layer is None or not layer.isValid():
                    raise DrfError(f"Cannot open {value} as a raster.")
                self._add_raster(name, layer, context)
            elif kind in ("crs", "extent") and is_given(parameters, name):
                # A CRS loses its definition when the thread that first asked for it ends, as a task's thread does.
                # So it is first asked for here, on the main thread.
                ask_for_crs = algorithm.parameterAsCrs if kind == "crs" else algorithm.parameterAsExtentCrs
                ask_for_crs(parameters, name, context)

    def _add_vector(self, name: str, layer: QgsVectorLayer) -> None:
        server_table = database_table(layer.providerType(), layer.source())
        if server_table:
            self.tables.append(server_table)
        parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        path = parts.get("path")
        if not path:
            return
        check_shapefile(path)
        if is_geojson(path):
            # GDAL reports a 3D CRS for GeoJSON with heights, but GeoJSON's CRS is plain WGS 84.
            crs = QgsCoordinateReferenceSystem(WGS84) if layer.crs().authid() == WGS84_WITH_HEIGHTS else None
            self.origins[name] = LayerOrigin(path, layer.isModified(), crs)
        elif not layer.crs().isValid():
            wkt = crs_beside_dxf(path)
            if wkt:
                self.origins[name] = LayerOrigin(crs=QgsCoordinateReferenceSystem.fromWkt(wkt))
        table = parts.get("layerName")
        if not table and path.lower().endswith(DATABASES):
            database = gdal.OpenEx(path, gdal.OF_VECTOR)
            table = database.GetLayer(parts.get("layerId") or 0).GetName()
        self.files.append(f"{path}|layername={table or ''}")

    def _add_raster(self, name: str, layer: QgsRasterLayer, context: QgsProcessingContext) -> None:
        # Web layers give finished pictures, not bands of values.
        rendered = layer.dataProvider().dataType(1) in (Qgis.DataType.ARGB32, Qgis.DataType.ARGB32_Premultiplied)
        source_class = WebSource if rendered else LayerSource
        source = source_class(layer, context.transformContext())
        self.rasters[name] = source
        path = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source()).get("path")
        if path and path.lower().endswith(DATABASES):
            # This name matches no vector layer, so outputs may be added to the file but cannot replace it.
            self.files.append(f"{path}|layername={layer.source()}")
        elif path and not rendered and Path(path).is_file():
            self._add_raster_file(path, source.info)

    def _add_raster_file(self, path: str, info: RasterInfo) -> None:
        dataset = gdal.OpenEx(path)
        if not dataset:
            return
        self.files += with_nested_files(dataset.GetFileList(), _gdal_files)
        bands = map(dataset.GetRasterBand, range(1, dataset.RasterCount + 1))
        bits_per_pixel = sum(gdal.GetDataTypeSize(band.DataType) for band in bands)
        check_raw_raster(path, dataset.GetDriver().ShortName, info, bits_per_pixel // 8)
