"""Raster files through rasterio."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.vrt import WarpedVRT

from ..errors import DrfError
from ..geometry.windows import Window
from ..imagery.files import check_raw_raster, with_nested_files
from ..imagery.source import STRICT_READING, Band, RasterInfo, band_role
from ..output.rasters import CREATION_OPTIONS, JPEG_QUALITY, RasterPlan
from .crs import parse_crs
from .gdal_errors import gdal_errors_as_os_errors
from .read_write_lock import cache_lock


def _as_rasterio(window: Window, step: int = 1) -> tuple[tuple[int, int], tuple[int, int]]:
    return (window.top * step, window.bottom * step), (window.left * step, window.right * step)


def open_dataset(path: str) -> rasterio.DatasetReader:
    """Open a raster. One that is placed by ground control points is warped to a regular grid."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            dataset = rasterio.open(path)
            placed_by_points = dataset.transform.is_identity and dataset.gcps[1]
            return WarpedVRT(dataset, src_crs=dataset.gcps[1]) if placed_by_points else dataset
    except RasterioError as error:
        raise DrfError(f"Cannot open {path} as a raster: {error}") from error


def _bands(dataset: rasterio.DatasetReader) -> tuple[Band, ...]:
    """Describe the dataset's bands, followed by its mask if it has one."""
    bands = []
    for colour, description, no_data in zip(dataset.colorinterp, dataset.descriptions, dataset.nodatavals, strict=True):
        no_data_ranges = () if no_data is None else ((no_data, no_data),)
        bands.append(Band(band_role(colour.name, description), no_data_ranges))
    if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
        bands.append(Band("mask"))
    return tuple(bands)


class FileSource:
    """A raster that GDAL can open. It can be pickled, so Dask workers that see the same path can read it."""

    def __init__(self, path: str) -> None:
        dataset = open_dataset(path)
        self._path = path
        #: Open datasets that no thread is reading.
        self._idle = [dataset]
        self._lock = threading.Lock()
        if not dataset.count:
            raise DrfError(f"{path} holds several rasters. Name one of: {', '.join(dataset.subdatasets)}")
        bands = _bands(dataset)
        colours = dataset.colormap(1) if bands[0].role == "palette" else None
        #: Whether it has no georeference.
        self.unplaced = dataset.transform.is_identity
        #: The files that make up the raster.
        self.files = with_nested_files(dataset.files or [path], lambda vrt: open_dataset(vrt).files)
        self.info = RasterInfo(
            name=path,
            shape=dataset.shape,
            # QGIS puts a raster without a georeference below the origin.
            transform=np.diag([1.0, -1, 1]) if self.unplaced else np.reshape(dataset.transform, (3, 3)),
            crs=None if self.unplaced else parse_crs(dataset.crs),
            dtype=np.dtype(dataset.dtypes[0].replace("complex_int16", "complex64")),
            bands=bands,
            striped=dataset.block_shapes[0][1] == dataset.width,
            palette=np.array([colours[value] for value in range(len(colours))], np.uint8) if colours else None,
        )
        check_raw_raster(path, dataset.driver, self.info, dataset.count * self.info.dtype.itemsize)

    def __getstate__(self) -> tuple[str, RasterInfo]:
        return self._path, self.info

    def __setstate__(self, state: tuple[str, RasterInfo]) -> None:
        self._path, self.info = state
        self._idle = []
        self._lock = threading.Lock()

    def read(self, window: Window, step: int, bands: Sequence[int]) -> np.ndarray:
        """Return every `step`th pixel as (bands, rows, columns). `window` counts in those, and a mask comes last."""
        # A dataset serves one thread at a time, and the warning filter in opening one is not thread-safe.
        with self._lock:
            dataset = self._idle.pop() if self._idle else open_dataset(self._path)
        pixels = np.empty((len(bands), *window.shape), self.info.dtype)
        stored = [band + 1 for band in bands if band < dataset.count]
        try:
            with cache_lock.reading(), rasterio.Env(**STRICT_READING):
                if stored:
                    dataset.read(stored, window=_as_rasterio(window, step), out=pixels[: len(stored)])
                if len(stored) < len(bands):
                    masks = dataset.read_masks([1], window=_as_rasterio(window, step), out_shape=(1, *window.shape))
                    pixels[-1:] = masks > 0
        except RasterioError as error:
            cause = error.__cause__ or error
            raise DrfError(f"Cannot read {self.info.name}: it is damaged or incomplete ({cause}).") from error
        self._idle.append(dataset)
        return pixels


@contextmanager
def write_raster(path: Path, plan: RasterPlan) -> Iterator[Callable[[Window, np.ndarray], None]]:
    """Give a function that writes a window of a GeoTIFF. Failures are OSError, as `Publication.file` expects."""
    profile: dict[str, Any] = {
        "height": plan.shape[0],
        "width": plan.shape[1],
        "count": len(plan.bands),
        "transform": rasterio.Affine(*plan.transform[:2].ravel()),
        "crs": plan.crs and plan.crs.wkt,
    }

    def write(window: Window, values: np.ndarray) -> None:
        with cache_lock.writing():
            out.write(values, window=_as_rasterio(window))

    with gdal_errors_as_os_errors():
        with rasterio.open(path, "w", "GTiff", dtype="float32", nodata=np.nan, **profile, **CREATION_OPTIONS) as out:
            out.descriptions = plan.bands
            yield write
        # GDAL writes the last tiles on closing, where it reports no failure. So every tile is read back.
        with rasterio.open(path) as written:
            for band in written.indexes:
                written.checksum(band)
            plan.complete_crs(path, written.crs.to_wkt() if written.crs else "")


def write_jpeg(path: Path, pixels: np.ndarray) -> None:
    """Write bytes shaped (rows, columns, 3)."""
    rows, columns, bands = pixels.shape
    with gdal_errors_as_os_errors(), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        with rasterio.open(path, "w", "JPEG", columns, rows, bands, dtype="uint8", QUALITY=JPEG_QUALITY) as out:
            out.write(np.moveaxis(pixels, 2, 0))
