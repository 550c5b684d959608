"""GDAL's vector drivers through pyogrio, for writing layers."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyogrio.errors
import pyogrio.raw
import pyogrio.util
from rasterio.crs import CRS

from ..geometry.ground import Crs
from ..geometry.tables import Table
from ..output.formats import COMMON_FORMATS
from ..output.layers import LayerFile
from .crs import FileCrs
from .vectors import stored_crs


@contextmanager
def _as_os_errors(draft: Path) -> Iterator[None]:
    """Raise pyogrio's failures on `draft` as OSError, and silence its warnings of what is checked elsewhere."""
    if pyogrio.util.vsi_path(str(draft)) != str(draft):
        raise OSError(f"pyogrio misreads the name of the temporary folder {draft.parent.parent}. Set TMPDIR to another")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "'crs' was not provided|Normalized/laundered field name|Layer name .* adjusted"
            )
            yield
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(error) from error


class PyogrioDrivers:
    """See `output.layers.Drivers`."""

    formats = COMMON_FORMATS

    @property
    def wgs84(self) -> Crs:
        return FileCrs(CRS.from_epsg(4326))

    def create_geopackage(self, path: Path, layer: str, geometry_type: str, crs: str | None) -> None:
        with _as_os_errors(path):
            nothing = np.empty(0, object)
            pyogrio.raw.write(path, nothing, [], [], layer=layer, driver="GPKG", geometry_type=geometry_type, crs=crs)

    def convert(self, source: Path, target: Path, layer: str, driver: str, options: Mapping[str, str]) -> None:
        with _as_os_errors(target), pyogrio.raw.open_arrow(source, datetime_as_string=True) as (meta, rows):
            geometry = {name: meta[name] for name in ("geometry_name", "geometry_type", "crs")}
            pyogrio.raw.write_arrow(rows, target, layer, driver, layer_options=dict(options), **geometry)

    def count_shapes(self, path: Path) -> int:
        with _as_os_errors(path):
            _, bounds = pyogrio.read_bounds(path)
            return int(np.isfinite(bounds[0]).sum())

    def read_crs(self, path: Path) -> str | None:
        with _as_os_errors(path):
            return stored_crs(path, pyogrio.read_info(path)["crs"])


DRIVERS = PyogrioDrivers()


def write_tables(path: str | Path, tables: Iterable[Table], crs: Crs | None) -> int:
    """Write one or more tables as a layer, by default named after the file, and return its number of rows."""
    return LayerFile(path, crs, DRIVERS).publish(tables)
