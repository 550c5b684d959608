"""One run of an algorithm: its inputs, and its outputs, which are published only when whole."""

from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from qgis.core import QgsCoordinateReferenceSystem, QgsProcessingContext, QgsProcessingException

from ...drf.errors import DrfError
from ...drf.ground import check_crs_fits
from ...drf.rasters import RasterPlan, RasterWriter
from ...drf.staging import check_outputs, staged
from ...drf.tables import Table
from .destinations import LayerFile
from .inputs import Inputs
from .styles import Style, Styler
from .vectors import Features
from .writers import write_features, write_raster

#: QGIS calls a post-processor after the run, and only while Python still holds it.
_stylers: deque[Styler] = deque(maxlen=1000)


class Call(Inputs):
    """Creating it refuses outputs that cannot be written or would overwrite an input."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        #: The outputs that are plain files or folders.
        self.files: dict[str, Path] = {}
        self._layer_files: dict[str, LayerFile] = {}
        self._results: dict[str, Any] = {}
        algorithm, checked = self.algorithm, []
        for definition in algorithm.destinationParameterDefinitions():
            name, kind = definition.name(), definition.type()
            if not self.given(name):
                continue
            if kind == "sink":
                if file := LayerFile.of(self.parameters[name], self.context):
                    self._layer_files[name] = file
                continue
            resolve = (
                algorithm.parameterAsOutputLayer if kind == "rasterDestination" else algorithm.parameterAsFileOutput
            )
            self._results[name] = resolve(self.parameters, name, self.context)
            self.files[name] = Path(self._results[name])
            checked += [] if kind == "folderDestination" else [self.files[name]]
        layers = [f"{file.path}|layername={file.table or ''}" for file in self._layer_files.values()]
        check_outputs([*checked, *layers], self.layers.files)

    def check_crs(self, name: str, crs: Any) -> None:
        if name in self._layer_files:
            check_crs_fits(str(self._layer_files[name].path), crs)

    def _style(self, address: str, style: Style | None) -> None:
        if style and self.context.willLoadLayerOnCompletion(address):
            _stylers.append(Styler(style))
            self.context.layerToLoadOnCompletionDetails(address).setPostProcessor(_stylers[-1])

    def publish(
        self, name: str, tables: Iterable[Table], crs: Any, style: Style, source: Features | None = None
    ) -> int:
        """Write a layer output if it was asked for, and return its number of rows."""
        if not self.given(name):
            return 0
        self.check_crs(name, crs)
        value, file = self.parameters[name], self._layer_files.get(name)

        def write(destination: Any) -> tuple[int, int]:
            def create_sink(fields: Any, kind: Any) -> Any:
                system = crs.crs if crs else QgsCoordinateReferenceSystem()
                arguments = ({name: destination}, name, self.context, fields, kind, system)
                try:
                    sink, self._results[name] = self.algorithm.parameterAsSink(*arguments)
                except QgsProcessingException as error:
                    raise OSError(error) from error
                return sink

            return write_features(create_sink, tables, source, self.progress.part(0.97, 1))

        if file is None:
            try:
                count, _ = write(value)
            except OSError as error:
                raise DrfError(f"Cannot write {name}: {error}") from error
        else:
            with staged(file.path) as draft:
                count, shapes = write(file.sink_for(draft))
                file.check_whole(draft, shapes)
            self._results[name] = file.address(file.path)
            if project := getattr(value, "destinationProject", None):
                details = QgsProcessingContext.LayerDetails(value.destinationName or file.layer, project, name)
                self.context.addLayerToLoadOnCompletion(self._results[name], details)
        self._style(self._results[name], style)
        return count

    def raster_writer(
        self, name: str, plan: RasterPlan, published: ExitStack, style: Style | None = None
    ) -> RasterWriter | None:
        """The file is put in place with `published`. None if it was not asked for."""
        if name not in self.files:
            return None
        self._style(self._results[name], style)
        return write_raster(published.enter_context(staged(self.files[name])), plan)

    def results(self, **figures: float) -> dict[str, Any]:
        return self._results | {name.upper(): value for name, value in figures.items()}
