"""The parameters of one run of an algorithm, as the engine's types."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsDataSourceUri,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsVariantUtils,
    QgsVectorLayer,
)

from ...drf.choices import PRESETS
from ...drf.detect import Detection, Settings
from ...drf.errors import Cancelled, DrfError
from ...drf.files import check_raw_raster, check_shapefile, crs_beside_dxf, with_nested
from ...drf.geojson import WGS84, WGS84_WITH_HEIGHTS, is_geojson
from ...drf.ground import Shapes
from ...drf.imagery.source import Source
from ...drf.labels import Labels, choose_labels
from ...drf.models.file import choose_model
from ...drf.models.model import Card, Model
from ...drf.output.formats import DATABASES
from ...drf.parallel import Workers
from ...drf.polygons import as_array
from ...drf.progress import Progress
from .crs import LayerCrs
from .rasters import LayerSource
from .vectors import Features, LayerOrigin, read_features
from .web import WebSource


def _given(parameters: dict, name: str) -> bool:
    return not QgsVariantUtils.isNull(parameters.get(name)) and parameters[name] != ""


def _gdal_files(path: str) -> list[str]:
    return gdal.OpenEx(path).GetFileList() or []


def database_table(provider: str, uri: str) -> tuple[str, ...] | None:
    """Return what tells one table on a database server from another. None for a layer that is no such table."""
    parts = QgsDataSourceUri(uri)
    if provider == "ogr" or not parts.table():
        return None
    return provider, parts.service(), parts.host(), parts.port(), parts.database(), parts.schema(), parts.table()


class Layers:
    """What has to be taken from the input layers on their own thread, before the run."""

    def __init__(self, algorithm: QgsProcessingAlgorithm, parameters: dict, context: QgsProcessingContext) -> None:
        self.rasters: dict[str, LayerSource | WebSource] = {}
        #: The files that the inputs are made of, each with its layer if it is a database.
        self.files: list[str] = []
        self.tables: list[tuple[str, ...]] = []
        self.origins: dict[str, LayerOrigin] = {}
        for definition in algorithm.parameterDefinitions():
            name, kind, value = definition.name(), definition.type(), parameters.get(definition.name())
            if kind == "file" and _given(parameters, name):
                self.files.append(algorithm.parameterAsFile(parameters, name, context))
            elif kind == "source":
                whole = value.source if isinstance(value, QgsProcessingFeatureSourceDefinition) else value
                if layer := algorithm.parameterAsVectorLayer({name: whole}, name, context):
                    self._add_vector(name, layer)
            elif kind == "raster":
                layer = algorithm.parameterAsRasterLayer(parameters, name, context)
                if layer is None or not layer.isValid():
                    raise DrfError(f"Cannot open {value} as a raster.")
                self._add_raster(name, layer, context)
            elif kind in ("crs", "extent") and _given(parameters, name):
                # QGIS caches a CRS with the thread that first asks for it, and empties it when that thread ends.
                (algorithm.parameterAsCrs if kind == "crs" else algorithm.parameterAsExtentCrs)(
                    parameters, name, context
                )

    def _add_vector(self, name: str, layer: QgsVectorLayer) -> None:
        if on_server := database_table(layer.providerType(), layer.source()):
            self.tables.append(on_server)
        parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
        if path := parts.get("path"):
            check_shapefile(path)
            if is_geojson(path):
                crs = QgsCoordinateReferenceSystem(WGS84) if layer.crs().authid() == WGS84_WITH_HEIGHTS else None
                self.origins[name] = LayerOrigin(path, layer.isModified(), crs)
            elif not layer.crs().isValid() and (wkt := crs_beside_dxf(path)):
                self.origins[name] = LayerOrigin(crs=QgsCoordinateReferenceSystem.fromWkt(wkt))
            table = parts.get("layerName")
            if not table and path.lower().endswith(DATABASES):
                database = gdal.OpenEx(path, gdal.OF_VECTOR)
                table = database.GetLayer(parts.get("layerId") or 0).GetName()
            self.files.append(f"{path}|layername={table or ''}")

    def _add_raster(self, name: str, layer: QgsRasterLayer, context: QgsProcessingContext) -> None:
        drawn = layer.dataProvider().dataType(1) in (Qgis.DataType.ARGB32, Qgis.DataType.ARGB32_Premultiplied)
        source = self.rasters[name] = (WebSource if drawn else LayerSource)(layer, context.transformContext())
        path = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source()).get("path")
        if path and path.lower().endswith(DATABASES):
            self.files.append(f"{path}|layername={layer.source()}")  # no vector layer can replace a raster table
        elif path and not drawn and Path(path).is_file() and (dataset := gdal.OpenEx(path)):
            self.files += with_nested(dataset.GetFileList(), _gdal_files)
            bits = sum(gdal.GetDataTypeSize(dataset.GetRasterBand(n + 1).DataType) for n in range(dataset.RasterCount))
            check_raw_raster(path, dataset.GetDriver().ShortName, source.facts, bits // 8)


class Inputs:
    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        layers: Layers,
    ) -> None:
        self.algorithm, self.parameters, self.context = algorithm, parameters, context
        self.feedback, self.layers = feedback, layers
        self.progress = Progress(self._report, feedback.pushInfo, feedback.pushWarning)

    def _report(self, done: float) -> None:
        self.feedback.setProgress(max(self.feedback.progress(), 100 * done))
        if QgsApplication.platform() == "qgis_process":
            QgsApplication.processEvents()  # it notices Ctrl-C only here
        if self.feedback.isCanceled():
            raise Cancelled

    def given(self, name: str) -> bool:
        return _given(self.parameters, name)

    def text(self, name: str) -> str:
        return self.algorithm.parameterAsString(self.parameters, name, self.context)

    def names(self, name: str) -> tuple[str, ...]:
        return tuple(self.algorithm.parameterAsEnumStrings(self.parameters, name, self.context))

    def value(self, name: str) -> Any:
        """A switch or a number; None for an optional number that was left empty."""
        algorithm = self.algorithm
        definition = algorithm.parameterDefinition(name)
        if definition.type() == "boolean":
            return algorithm.parameterAsBoolean(self.parameters, name, self.context)
        if not self.given(name) and QgsVariantUtils.isNull(definition.defaultValue()):
            return None
        whole = definition.dataType() == Qgis.ProcessingNumberParameterType.Integer
        return (algorithm.parameterAsInt if whole else algorithm.parameterAsDouble)(self.parameters, name, self.context)

    def crs(self, name: str) -> LayerCrs | None:
        return LayerCrs.of(
            self.algorithm.parameterAsCrs(self.parameters, name, self.context), self.context.transformContext()
        )

    def features(self, name: str, attributes: bool = True) -> Features:
        source = self.algorithm.parameterAsSource(self.parameters, name, self.context)
        if source is None:
            raise DrfError(self.algorithm.invalidSourceError(self.parameters, name))
        context = self.context.transformContext()
        return read_features(source, context, attributes, self.progress, self.layers.origins.get(name, LayerOrigin()))

    def shapes(self, name: str) -> Shapes:
        return self.features(name, attributes=False).shapes

    def optional_shapes(self, name: str) -> Shapes | None:
        return self.shapes(name) if self.given(name) else None

    def labels(self) -> Labels:
        layer, positive = self.features("LABELS"), [each for each in self.text("POSITIVE").split(",") if each.strip()]
        return choose_labels(layer.table, layer.shapes.crs, layer.shapes.name, self.text("FIELD"), positive)

    def areas(self, raster: str = "INPUT") -> list[Shapes]:
        """AREA and EXTENT. An extent that names no CRS is in that of `raster`."""
        areas = [self.shapes("AREA")] if self.given("AREA") else []
        if self.given("EXTENT"):
            extent = self.algorithm.parameterAsExtent(self.parameters, "EXTENT", self.context)
            named = self.algorithm.parameterAsExtentCrs(self.parameters, "EXTENT", self.context)
            crs = LayerCrs.of(named, self.context.transformContext()) or self.layers.rasters[raster].crs
            box = shapely.box(extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum())
            areas.append(Shapes(as_array(box), crs, "the extent"))
        return areas

    def source(self, name: str, areas: Sequence[Shapes], near: Shapes | None = None) -> Source:
        """A web layer is placed on `areas`, or else on the polygons `near`."""
        source = self.layers.rasters[name]
        if isinstance(source, WebSource):
            limits = areas or ([near] if near else [])
            source.place(limits, Card().pixel_size, self.feedback)
        else:
            source.facts = replace(source.facts, pixel_size=self.value("PIXEL_SIZE") or None)
        return source

    @property
    def workers(self) -> Workers:
        return Workers(self.value("WORKERS"))

    def model(self, preset: str = PRESETS[0]) -> Model:
        return choose_model(preset, self.text("MODEL"))

    def settings(self) -> Settings:
        return Settings(self.value("THRESHOLD"), self.value("MIN_AREA"), self.text("OUTLINE"))

    def detection(self, preset: str = PRESETS[0], target: LayerCrs | None = None) -> Detection:
        areas = self.areas()
        return Detection(self.source("INPUT", areas), self.model(preset), self.settings(), areas, target)
