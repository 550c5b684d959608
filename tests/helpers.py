import os
import signal
import subprocess
import time
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import rasterio
import shapely

from drf.geometry.polygons import as_array
from drf.geometry.tables import Table
from drf.io.crs import parse_crs
from drf.io.drivers import write_tables
from drf.io.vectors import read_shapes, read_table
from scripts.town import CRS

WEST, NORTH = 500_000, 5_500_000


def need(present, what):
    """Skip a test for want of a program or of data, or fail it where all are to be installed."""
    if not present:
        (pytest.fail if os.environ.get("DRF_REQUIRE_ALL") else pytest.skip)(f"{what} is not installed")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def signalled_at_work(command, folder, number, **options):
    """Send a job a signal once it has begun its draft of `folder`/p.tif, and return its exit status."""

    def drafts():
        # A glob would list each draft folder, and Windows cannot remove one meanwhile.
        return {each for each in folder.iterdir() if (each / "p.tif").is_file()}

    earlier = drafts()
    with subprocess.Popen(command, **options) as process:
        while process.poll() is None and not drafts() - earlier:
            time.sleep(0.05)
        process.send_signal(number)
        return process.wait(60)


def appending(core, destination, fields):
    """QGIS's output that adds rows to a layer. `fields` gives the source of each of its fields."""
    definition = core.QgsProcessingOutputLayerDefinition(destination)
    mapping = core.QgsRemappingSinkDefinition()
    mapping.setFieldMap({name: core.QgsProperty.fromField(source) for name, source in fields.items()})
    definition.setRemappingDefinition(mapping)
    return definition


def town_box(left, top, right, bottom):
    """In metres from the town's top left corner."""
    return shapely.box(WEST + left, NORTH - bottom, WEST + right, NORTH - top)


def polygons_in(path):
    """In the town's CRS."""
    return read_shapes(path).to_crs(parse_crs(CRS))


def columns_in(path):
    return {name: values for name, values in read_table(path)[0].columns.items() if name != "fid"}


def unmatched_vertices(polygons, distance=1e-7):
    """How many vertices lie on another polygon's outline without being a vertex of it."""
    points, owners = shapely.get_coordinates(polygons, return_index=True)
    vertices = set(zip(owners.tolist(), map(tuple, points.tolist()), strict=True))
    near = shapely.STRtree(shapely.boundary(polygons)).query(shapely.points(points), "dwithin", distance)
    return sum((other, tuple(points[point])) not in vertices for point, other in near.T.tolist())


def iou(one, other, within=None):
    one, other = (shapely.union_all(shapely.make_valid(each)) for each in (one, other))
    if within is not None:
        one, other = one & within, other & within
    return (one & other).area / (one | other).area


def overlap(polygons):
    return shapely.area(polygons).sum() - shapely.union_all(polygons).area


def write_layer(path, polygons, crs=CRS, **columns):
    table = Table(as_array(*polygons), {name: np.asanyarray(values) for name, values in columns.items()})
    write_tables(path, [table], parse_crs(crs))
    return path


def write_raster(path, pixels, transform, crs=CRS, roles=None, mask=None, palette=None, driver="GTiff", **options):
    size = dict(zip(("count", "height", "width"), pixels.shape, strict=True))
    with warnings.catch_warnings(), rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        warnings.simplefilter("ignore")
        with rasterio.open(
            path, "w", driver, dtype=pixels.dtype, crs=crs, transform=transform, **size, **options
        ) as out:
            if roles:
                out.colorinterp = [rasterio.enums.ColorInterp[role] for role in roles.split()]
            if palette:
                out.write_colormap(1, palette)
            out.write(pixels)
            if mask is not None:
                out.write_mask(mask)
    return path


@contextmanager
def disk_full_after(size):
    """Any file that this process writes fails beyond `size` bytes."""
    resource = pytest.importorskip("resource", reason="Windows has no limit on the size of a file")
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
