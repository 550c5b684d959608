"""Running a job on files and on polygons in memory, for the Python API and the command."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import shapely

from ..errors import DrfError
from ..geometry.ground import Crs, Shapes
from ..geometry.polygons import as_array
from ..geometry.tables import Table
from ..imagery.source import Source
from ..jobs import job_function
from ..jobs.host import Extent, File, Layer, LayerWriter, Overrides, Polygons, Raster
from ..output.formats import check_ending
from ..output.layers import LayerFile
from ..output.paths import check_outputs
from ..output.publication import Publication
from ..output.rasters import RasterPlan, RasterWriter, open_raster_draft
from ..progress import Progress
from ..runtime.declarations import Job, Kind, check_value
from .crs import parse_crs
from .drivers import DRIVERS
from .hub import fetch_encoder
from .memory import Result, layer_of
from .mosaic import open_raster
from .rasters import FileSource, write_jpeg, write_raster
from .vectors import read_table


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


class FileHost:
    """See `jobs.host.Host`. Creating it refuses outputs that cannot be written, or would replace an input."""

    write_jpeg = staticmethod(write_jpeg)
    fetch_encoder = staticmethod(fetch_encoder)

    def __init__(self, job: Job, arguments: Mapping[str, Any], progress: Progress) -> None:
        self.outputs = Publication()
        self.result = Result()
        self._progress = progress
        self._output_files = []
        input_files = []
        for option in job.options:
            value = arguments.get(option.name)
            if option.kind in (Kind.LAYER, Kind.FILE) and _is_path(value):
                input_files.append(value)
            elif option.kind in (Kind.LAYER_OUTPUT, Kind.RASTER_OUTPUT, Kind.FILE_OUTPUT) and value:
                self._output_files.append(value)
        check_outputs(self._output_files, input_files)
        for option in job.options:
            if option.kind in (Kind.RASTER_OUTPUT, Kind.FILE_OUTPUT):
                check_ending(arguments.get(option.name), option.endings)

    def raster(
        self, raster: Raster, overrides: Overrides, limits: Sequence[Shapes], resolution: float | None = None
    ) -> Source:
        if not isinstance(raster, FileSource):
            raster = open_raster(raster, overrides.crs, overrides.bands, overrides.pixel_size or None)  # type: ignore
        elif overrides != Overrides():
            raise DrfError("The raster is open already. Give its crs, bands and pixel_size to open_raster.")
        check_outputs(self._output_files, raster.files)
        return raster

    def layer(self, polygons: Polygons, attributes: bool = True) -> Layer:
        if not _is_path(polygons):
            return layer_of(polygons, attributes)
        table, crs = read_table(polygons, attributes)
        return Layer(Shapes(table.geometries, crs, str(polygons)), table)

    def extent(self, extent: Extent) -> Shapes:
        return Shapes(as_array(shapely.box(*extent)), None, "the extent")

    def crs(self, crs: str) -> Crs | None:
        return parse_crs(crs)

    def layer_output(self, output: File | None, crs: Crs | None, source: Table | None = None) -> LayerWriter:
        if output is None:
            return partial(self.result.hold, crs=crs, source=source)
        layer = LayerFile(output, crs, DRIVERS, source, progress=self._progress)
        return partial(layer.write, outputs=self.outputs)

    def raster_output(self, path: File, plan: RasterPlan) -> RasterWriter:
        return open_raster_draft(path, plan, write_raster, self.outputs)


def run_job(job: Job, given: Mapping[str, Any], progress: Progress) -> Result:
    """Check the options, do the job and publish its outputs. An option that is None counts as not given."""
    arguments = {}
    for option in job.options:
        if given.get(option.name) is not None:
            arguments[option.name] = check_value(option, given[option.name], option.name)
        elif option.required and option.kind is not Kind.LAYER_OUTPUT:
            raise DrfError(f"{job.name} needs its {option.name}.")
    host = FileHost(job, arguments, progress)
    with host.outputs:
        host.result.update(job_function(job.name)(host, **arguments, progress=progress))
    return host.result
