"""Running a job on QGIS's layers."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import shapely
from qgis.core import QgsApplication, QgsProcessingAlgorithm, QgsProcessingContext, QgsProcessingFeedback

from ...drf.errors import Cancelled, DrfError
from ...drf.geometry.ground import Shapes
from ...drf.geometry.polygons import as_array
from ...drf.geometry.tables import Table
from ...drf.imagery.grid import SITE_GRID
from ...drf.imagery.source import Source
from ...drf.jobs import job_function
from ...drf.jobs.host import Layer, LayerWriter, Overrides
from ...drf.output.formats import check_ending
from ...drf.output.paths import check_outputs
from ...drf.output.publication import Publication
from ...drf.output.rasters import RasterPlan, RasterWriter, open_raster_draft
from ...drf.progress import Progress
from ...drf.runtime.declarations import Job, Kind
from ...drf.runtime.signals import on_termination
from .arguments import job_arguments
from .crs import LayerCrs
from .destinations import Destination
from .download import fetch_encoder
from .inputs import Inputs, database_table
from .styles import Styler, style_of
from .vectors import LayerOrigin, read_layer
from .web import WebSource
from .writers import write_jpeg, write_raster

#: How many of the latest runs' stylers are kept alive. Set by judgement.
_KEPT_STYLERS = 1000
#: QGIS calls a post-processor after the run, and only while Python still holds it.
_stylers: deque[Styler] = deque(maxlen=_KEPT_STYLERS)
#: Writing a layer reports up to this share, so that the bar is full only when all is published.
_WRITING_ENDS = 0.99


class QgisHost:
    """See `drf.jobs.host.Host`. Creating it refuses outputs that cannot be written, or would replace an input."""

    write_jpeg = staticmethod(write_jpeg)
    fetch_encoder = staticmethod(fetch_encoder)

    def __init__(
        self,
        job: Job,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        inputs: Inputs,
    ) -> None:
        self.outputs = Publication()
        self._job = job
        self._algorithm = algorithm
        self._parameters = parameters
        self._context = context
        self._feedback = feedback
        self._inputs = inputs
        self._progress = Progress(self._report, feedback.pushInfo, feedback.pushWarning)
        self._arguments = job_arguments(job, algorithm, parameters, context)
        #: By parameter: the outputs that are plain files or folders, and those that are layers.
        self._paths: dict[str, str] = {}
        self._destinations: dict[str, Destination] = {}
        #: By parameter, for each layer that was written: what gives its address once it is published, and its CRS.
        self._written: dict[str, tuple[Callable[[], str], LayerCrs | None]] = {}
        check_outputs(self._output_files(), inputs.files)

    def _output_files(self) -> list[str]:
        """Find where each output goes, and return the files that they will replace."""
        files = []
        for option in self._job.options:
            if option.name not in self._arguments:
                continue
            if option.kind is Kind.LAYER_OUTPUT:
                destination = Destination.of(self._parameters[option.key], option.title, self._context)
                self._check_is_no_input(destination)
                self._destinations[option.key] = destination
                if destination.replaces_file:
                    files.append(destination.uri)
            elif option.kind in (Kind.RASTER_OUTPUT, Kind.FILE_OUTPUT, Kind.FOLDER_OUTPUT):
                self._paths[option.key] = self._arguments[option.name]
                if option.endings:
                    check_ending(self._paths[option.key], option.endings)
                    files.append(self._paths[option.key])
        return files

    def _check_is_no_input(self, destination: Destination) -> None:
        table = database_table(destination.provider, destination.uri)
        if destination.mapping is None and table in self._inputs.tables:
            raise DrfError(f"The output {destination.name} would overwrite an input. Choose another name.")

    def _report(self, done: float) -> None:
        self._feedback.setProgress(max(self._feedback.progress(), 100 * done))
        if QgsApplication.platform() == "qgis_process":
            QgsApplication.processEvents()  # it notices Ctrl-C only here
        if self._feedback.isCanceled():
            raise Cancelled

    def raster(
        self, name: str, overrides: Overrides, limits: Sequence[Shapes], resolution: float | None = None
    ) -> Source:
        source = self._inputs.rasters[name]
        if isinstance(source, WebSource):
            source.place(limits, resolution or SITE_GRID.coarsest, self._feedback)
        else:
            source.info = replace(source.info, pixel_size=overrides.pixel_size or None)
        return source

    def layer(self, name: str, attributes: bool = True) -> Layer:
        source = self._algorithm.parameterAsSource(self._parameters, name, self._context)
        if source is None:
            raise DrfError(self._algorithm.invalidSourceError(self._parameters, name))
        origin = self._inputs.origins.get(name, LayerOrigin())
        return read_layer(source, self._context.transformContext(), attributes, self._progress, origin)

    def extent(self, name: str) -> Shapes:
        extent = self._algorithm.parameterAsExtent(self._parameters, name, self._context)
        crs = self._algorithm.parameterAsExtentCrs(self._parameters, name, self._context)
        box = shapely.box(extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum())
        return Shapes(as_array(box), LayerCrs.of(crs, self._context.transformContext()), "the extent")

    def crs(self, name: str) -> LayerCrs | None:
        crs = self._algorithm.parameterAsCrs(self._parameters, name, self._context)
        return LayerCrs.of(crs, self._context.transformContext())

    def layer_output(self, name: str | None, crs: LayerCrs | None, source: Table | None = None) -> LayerWriter:
        if name is None:
            raise DrfError("Choose where the polygons go (OUTPUT).")
        layer = self._destinations[name].open(crs, source, self._context, self._progress.part(0, _WRITING_ENDS))
        self._written[name] = (layer.address, crs)
        return partial(layer.write, outputs=self.outputs)

    def raster_output(self, path: str | Path, plan: RasterPlan) -> RasterWriter:
        return open_raster_draft(path, plan, write_raster, self.outputs)

    def run(self) -> dict[str, Any]:
        """Do the job and publish its outputs. Return their addresses, and the job's figures."""
        # In the desktop, signals are QGIS's own business.
        headless = QgsApplication.platform() == "qgis_process"
        cancel_on_signal = on_termination(lambda _: self._feedback.cancel()) if headless else nullcontext()
        with cancel_on_signal, self.outputs:
            figures = job_function(self._job.name)(self, **self._arguments, progress=self._progress)
        results: dict[str, Any] = {
            each.name.upper(): each.default for each in self._job.figures if each.default is not None
        }
        results |= {name.upper(): value for name, value in figures.items()}
        for name, path in self._paths.items():
            results[name] = path
            self._style(name, path)
        for name, (address, crs) in self._written.items():
            results[name] = address()
            self._load_if_asked(name, results[name])
            self._style(name, results[name], crs, self._destinations[name].encoding)
        return results

    def _load_if_asked(self, name: str, address: str) -> None:
        value = self._parameters[name]
        project = getattr(value, "destinationProject", None)
        if project:
            title = value.destinationName or self._destinations[name].name
            self._context.addLayerToLoadOnCompletion(address, QgsProcessingContext.LayerDetails(title, project, name))

    def _style(self, name: str, address: str, crs: LayerCrs | None = None, encoding: str = "UTF-8") -> None:
        style = style_of(self._job.name, name)
        if style and self._context.willLoadLayerOnCompletion(address):
            _stylers.append(Styler(style, crs, encoding))
            self._context.layerToLoadOnCompletionDetails(address).setPostProcessor(_stylers[-1])
