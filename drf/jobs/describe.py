"""The describing job."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import DrfError
from ..geometry.tables import spool_tables
from ..options import (
    DESCRIPTORS,
    GEOTIFF_ENDINGS,
    SUPPORT,
)
from ..progress import SILENT, Progress
from ..runtime.workers import Workers
from ..sites.supports import Support
from .description import Description
from .host import Extent, Figures, File, Host, Overrides, Polygons, Raster, read_limits
from .opening import open_encoder


def describe(
    host: Host,
    raster: Raster,
    output: File | None = None,
    *,
    descriptors: Sequence[str] = DESCRIPTORS.default,
    support: str = SUPPORT.default,
    site_size: int | None = None,
    stride: int | None = None,
    near_infrared: bool = False,
    polygons: Polygons | None = None,
    area: Polygons | None = None,
    extent: Extent | None = None,
    image: File | None = None,
    crs: str | None = None,
    bands: Sequence[int] | None = None,
    pixel_size: float | None = None,
    workers: int | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Measure texture and colour, as the fields of sites or of `polygons`, or as the bands of an `image`.

    An `output` that ends in `.tif` is taken as the image.

    Returns
    -------
    Result
        `count`, the number of polygons, if there is a layer, and `bands` if there is an image.

    Raises
    ------
    DrfError
        If a polygon is over 1.5 km across, an input cannot be read, or an output cannot be written.

    Examples
    --------
    >>> from drf import api
    >>> described = api.describe("ortho.tif", polygons="buildings.gpkg", descriptors=["statistics"])
    >>> "blue_mean" in described.columns
    True
    """
    if output and not image and Path(output).suffix.lower() in GEOTIFF_ENDINGS:
        image = output
        output = None
    as_layer = bool(output) or not image
    if polygons is not None and not as_layer:
        raise DrfError("The descriptors of polygons go into a vector file (OUTPUT), not a GeoTIFF.")
    limits = read_limits(host, area, extent)
    source = host.raster(raster, Overrides(crs, bands, pixel_size), limits)
    chosen_support = Support.from_name(support, site_size, stride)
    if image and chosen_support.superpixels and "encoder" in descriptors:
        raise DrfError("A raster of the encoder's 768 values for every pixel is too large. Ask only for the layer.")
    description = Description(source, descriptors, chosen_support, limits, near_infrared)
    layer = None if polygons is None else host.layer(polygons)
    write = None
    if layer:
        write = host.layer_output(output, layer.shapes.crs, layer.table)
    elif as_layer:
        write = host.layer_output(output, source.info.crs, None)
    encoder = open_encoder(host, progress) if "encoder" in descriptors else None
    description.use_encoder(encoder, for_polygons=layer is not None)
    figures: Figures = {}
    # The image's share of the progress bar: none, half or all.
    image_share = bool(image) / (bool(image) + as_layer)
    if image:
        with host.raster_output(image, description.image) as write_window:
            for window, values in description.as_image(Workers(workers), progress.part(0, image_share)):
                write_window(window, values)
        figures["bands"] = len(description.image.bands)
    progress = progress.part(image_share, 1)
    if write and layer:
        figures["count"] = write([description.of_polygons(layer.shapes, Workers(workers), progress)])
    elif write:
        with spool_tables(description.as_sites(Workers(workers), progress)) as tables:
            figures["count"] = write(tables)
    return figures
