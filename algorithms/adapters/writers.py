"""Writing images with what QGIS ships. Failures are OSError, as `Publication.file` expects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from osgeo import gdal
from qgis.PyQt.QtGui import QImage

from ...drf.geometry.windows import Window
from ...drf.output.rasters import CREATION_OPTIONS, JPEG_QUALITY, RasterPlan
from .gdal_calls import checked

#: Writes are gathered up to this size, since each flush compresses again the tiles that it touches. Set by judgement.
_BYTES_PER_FLUSH = 8_000_000


def _read_back(path: Path) -> str:
    """Decode every tile, and return the CRS. GDAL writes the last tiles on closing, where it reports no failure."""
    written = gdal.Open(str(path))
    if written is None:
        raise RuntimeError("the file is incomplete")
    for band in map(written.GetRasterBand, range(1, written.RasterCount + 1)):
        height = band.GetBlockSize()[1]
        for top in range(0, band.YSize, height):
            band.Checksum(0, top, band.XSize, min(height, band.YSize - top))
            band.FlushCache()
    return written.GetProjection()


@contextmanager
def write_raster(path: Path, plan: RasterPlan) -> Iterator[Callable[[Window, np.ndarray], None]]:
    """Give a function that writes (bands, rows, columns) to a window of a GeoTIFF."""
    pending: list[tuple[Window, bytes]] = []

    def write_window(window: Window, data: bytes) -> None:
        out.WriteRaster(window.left, window.top, *window.shape[::-1], data)

    def flush() -> None:
        """Write out what is pending. In GDAL's cache, tiles would pile up, and other threads could push them out."""
        for window, data in pending:
            checked(partial(write_window, window, data))
        pending.clear()
        for number in range(1, len(plan.bands) + 1):
            checked(out.GetRasterBand(number).FlushCache)

    def write(window: Window, values: np.ndarray) -> None:
        pending.append((window, values.astype("f4").tobytes()))
        if sum(len(data) for _, data in pending) >= _BYTES_PER_FLUSH:
            flush()

    options = [f"{name}={value}" for name, value in CREATION_OPTIONS.items()]
    driver = gdal.GetDriverByName("GTiff")
    out = checked(lambda: driver.Create(str(path), *plan.shape[::-1], len(plan.bands), gdal.GDT_Float32, options))
    try:
        out.SetGeoTransform(plan.transform[:2, [2, 0, 1]].ravel().tolist())
        out.SetProjection(plan.crs.wkt if plan.crs else "")
        for number, name in enumerate(plan.bands, 1):
            out.GetRasterBand(number).SetDescription(name)
            out.GetRasterBand(number).SetNoDataValue(float("nan"))
        yield write
        flush()
        checked(lambda: out.FlushCache())
    finally:
        out = None
    plan.complete_crs(path, checked(partial(_read_back, path)))


def write_jpeg(path: Path, pixels: np.ndarray) -> None:
    """Write bytes shaped (rows, columns, 3)."""
    rows, columns = pixels.shape[:2]
    data = pixels.tobytes()  # the image does not copy it
    image = QImage(data, columns, rows, 3 * columns, QImage.Format.Format_RGB888)
    if not image.save(str(path), "JPEG", JPEG_QUALITY):
        raise OSError("the picture could not be saved")
