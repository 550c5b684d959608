"""One run of an algorithm: its inputs, and its outputs, which are published together when the run has succeeded."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsProcessingContext

from ...drf.errors import DrfError
from ...drf.output.formats import GEOTIFF, HTML, MODEL, check_ending
from ...drf.output.paths import check_outputs
from ...drf.output.publication import Publication
from ...drf.rasters import RasterPlan, RasterWriter, drafted_raster
from ...drf.runtime.signals import on_termination
from ...drf.tables import Table
from .destinations import Destination
from .inputs import Inputs, database_table
from .styles import Style, Styler
from .vectors import Features
from .writers import write_raster

#: QGIS calls a post-processor after the run, and only while Python still holds it.
_stylers: deque[Styler] = deque(maxlen=1000)


class Call(Inputs):
    """Creating it refuses outputs that cannot be written or would overwrite an input."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.outputs = Publication()
        #: The outputs that are plain files or folders.
        self.files: dict[str, Path] = {}
        self._destinations: dict[str, Destination] = {}
        #: For each layer output: what gives its address once it is published, its style and its CRS.
        self._written: dict[str, tuple[Callable[[], str], Style, Any]] = {}
        self._results: dict[str, Any] = {}
        checked: list[str | Path] = []
        for definition in self.algorithm.destinationParameterDefinitions():
            if self.given(definition.name()):
                checked += self._add_layer(definition) if definition.type() == "sink" else self._add_file(definition)
        check_outputs(checked, self.layers.files)

    def _add_layer(self, definition: Any) -> list[str]:
        destination = Destination.of(self.parameters[definition.name()], definition.description(), self.context)
        self._destinations[definition.name()] = destination
        if destination.mapping is None and database_table(destination.provider, destination.uri) in self.layers.tables:
            raise DrfError(f"The output {destination.name} would overwrite an input. Choose another name.")
        return [destination.uri] if destination.replaces_file else []

    def _add_file(self, definition: Any) -> list[Path]:
        name, raster = definition.name(), definition.type() == "rasterDestination"
        resolve = self.algorithm.parameterAsOutputLayer if raster else self.algorithm.parameterAsFileOutput
        self._results[name] = resolve(self.parameters, name, self.context)
        self.files[name] = Path(self._results[name])
        if definition.type() == "folderDestination":
            return []
        check_ending(self.files[name], GEOTIFF if raster else HTML if name == "REPORT" else MODEL)
        return [self.files[name]]

    def run(self, perform: Callable[["Call"], dict[str, Any]]) -> dict[str, Any]:
        """Do the job and publish its outputs. Return their addresses, and the job's figures."""
        # In the desktop, signals are QGIS's own business.
        headless = QgsApplication.platform() == "qgis_process"
        with on_termination(lambda _: self.feedback.cancel()) if headless else nullcontext(), self.outputs:
            figures = perform(self)
        for name, (address, style, crs) in self._written.items():
            self._results[name] = address()
            value = self.parameters[name]
            if project := getattr(value, "destinationProject", None):
                title = value.destinationName or self._destinations[name].name
                details = QgsProcessingContext.LayerDetails(title, project, name)
                self.context.addLayerToLoadOnCompletion(self._results[name], details)
            self._style(self._results[name], style, crs, self._destinations[name].encoding)
        return self._results | {name.upper(): value for name, value in figures.items()}

    def _style(self, address: str, style: Style | None, crs: Any = None, encoding: str = "UTF-8") -> None:
        if style and self.context.willLoadLayerOnCompletion(address):
            _stylers.append(Styler(style, crs, encoding))
            self.context.layerToLoadOnCompletionDetails(address).setPostProcessor(_stylers[-1])

    def layer_writer(
        self, name: str, crs: Any, style: Style, source: Features | None = None
    ) -> Callable[[Iterable[Table]], int]:
        """Check a layer output before the work, and return the function that writes it and counts its rows.

        Rows keep their attributes in `source`. Nothing is written if the output was not asked for.
        """
        if name not in self._destinations:
            return lambda _: 0
        layer = self._destinations[name].open(
            crs, source.table if source else None, self.context, self.progress.part(0, 0.99)
        )
        self._written[name] = (layer.address, style, crs)
        return partial(layer.write, outputs=self.outputs)

    def raster_writer(self, name: str, plan: RasterPlan, style: Style | None = None) -> RasterWriter | None:
        """None if it was not asked for."""
        if name not in self.files:
            return None
        self._style(self._results[name], style)
        return drafted_raster(self.files[name], plan, write_raster, self.outputs)
