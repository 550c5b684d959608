"""What a job needs from the interface that runs it. `drf.io` implements it for files, and the plugin for QGIS."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from ..geometry.ground import Crs, Shapes
from ..geometry.tables import Table
from ..imagery.source import Source
from ..output.publication import Publication
from ..output.rasters import RasterPlan, RasterWriter
from ..progress import Progress

# A job only passes these on to its host. From QGIS they are the names of parameters.
File: TypeAlias = str | Path
#: A path, a folder of map sheets, a list of either, or an opened raster.
Raster: TypeAlias = File | Sequence[File] | Source
#: A path, Shapely geometries, or anything with `__geo_interface__`.
Polygons: TypeAlias = Any
Extent: TypeAlias = Sequence[float] | np.ndarray

#: The numbers that a job reports, by name.
Figures: TypeAlias = dict[str, float]
#: Writes batches of rows as one layer, and returns their number.
LayerWriter: TypeAlias = Callable[[Iterable[Table]], int]


@dataclass(frozen=True)
class Overrides:
    """What the user says about a raster, in place of what its file says."""

    crs: str | None = None
    bands: Sequence[int] | None = None
    pixel_size: float | None = None


@dataclass(frozen=True)
class Layer:
    """A polygon layer that has been read."""

    shapes: Shapes
    #: The same geometries, with their attributes if those were asked for.
    table: Table


class Host(Protocol):
    """Opens a job's inputs and outputs."""

    #: Publishes all drafts together, once the job has returned.
    outputs: Publication

    def raster(
        self, raster: Raster, overrides: Overrides, limits: Sequence[Shapes], resolution: float | None = None
    ) -> Source:
        """Open a raster. A web layer gets its grid from `limits`, which bound the ground, and from `resolution`."""

    def layer(self, polygons: Polygons, attributes: bool = True) -> Layer: ...

    def extent(self, extent: Extent) -> Shapes: ...

    def crs(self, crs: str) -> Crs | None: ...

    def layer_output(self, output: File | None, crs: Crs | None, source: Table | None = None) -> LayerWriter:
        """Check an output before the work. Its rows will keep the attributes that they have in `source`."""

    def raster_output(self, path: File, plan: RasterPlan) -> RasterWriter: ...

    def write_jpeg(self, path: Path, pixels: np.ndarray) -> None: ...

    def fetch_encoder(self, progress: Progress) -> Path:
        """See `drf.encoder.weights.Fetch`."""


def read_shapes(host: Host, polygons: Polygons) -> Shapes:
    """Return a layer's geometries, without reading its attributes."""
    return host.layer(polygons, attributes=False).shapes


def read_limits(host: Host, area: Polygons | None, extent: Extent | None = None) -> list[Shapes]:
    """Return whichever of the area and the extent were given. A job works where all of them overlap."""
    limits = [] if area is None else [read_shapes(host, area)]
    return limits if extent is None else [*limits, host.extent(extent)]
