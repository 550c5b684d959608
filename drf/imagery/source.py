"""What the engine needs from a raster. Sources supply pixels and a `RasterInfo`, and decide nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..geometry.ground import Crs, Shapes
from ..geometry.polygons import affine, as_array
from ..geometry.windows import Window
from ..runtime.lasting_threads import on_lasting_thread

#: GDAL settings without which a truncated file reads as if it were whole. GDAL 3.10 loses the errors of the threads
#: that it starts for a VRT's sheets.
STRICT_READING = {"GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE", "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO", "VRT_NUM_THREADS": "1"}
#: The size of GDAL's block cache. It can be small, since a job reads each pixel about once. Set by judgement.
CACHE_BYTES = 32_000_000


@dataclass(frozen=True)
class Band:
    #: One of red, green, blue, nir, grey, palette, alpha and mask; anything else means that it is not known.
    role: str
    #: Closed ranges of values that are flagged as no-data.
    no_data: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class RasterInfo:
    """A raster's metadata, with the user's overrides."""

    name: str
    shape: tuple[int, int]
    #: 3 × 3, from (column, row) to the CRS.
    transform: np.ndarray
    crs: Crs | None
    dtype: np.dtype
    bands: tuple[Band, ...]
    #: In a mosaic: the pixel size of the coarsest sheet, as a multiple of the mosaic's own.
    coarsest_ratio: float = 1.0
    #: Stored in strips of the full width, which must be decoded whole.
    striped: bool = False
    #: Red, green, blue and alpha per value of a palette band.
    palette: np.ndarray | None = None
    #: The bands, counted from 0, that the user chose as red, green and blue.
    rgb_bands: tuple[int, ...] | None = None
    #: A web layer, whose transparent pixels may be a tile that failed to load.
    remote: bool = False
    #: A pixel's side in metres, if the user gave it instead of letting the CRS say.
    pixel_size: float | None = None


class Source(Protocol):
    @property
    def info(self) -> RasterInfo: ...

    def read(self, window: Window, step: int, bands: Sequence[int]) -> np.ndarray:
        """Return pixels shaped (bands, rows, columns), taking one in `step` each way.

        `window` is in the coordinates of that thinned raster, so its row 1 is the raster's row `step`.

        It is called from several threads at once, and raises `DrfError` if the pixels cannot be read.
        """


class NorthUpSource:
    """A source transposed and flipped to lie as near north-up as it can, so that storage order changes no result."""

    def __init__(self, source: Source) -> None:
        self._source = source
        info = source.info
        transform = info.transform
        rows, columns = info.shape
        self._transposed = abs(transform[0, 1]) > abs(transform[0, 0])
        if self._transposed:
            transform = transform[:, [1, 0, 2]]
            rows, columns = columns, rows
        # Each is -1 if that axis is stored in reverse.
        self._row_direction = -1 if transform[1, 1] > 0 else 1
        self._column_direction = -1 if transform[0, 0] < 0 else 1
        flip = np.array(
            [
                [self._column_direction, 0, columns if self._column_direction < 0 else 0],
                [0, self._row_direction, rows if self._row_direction < 0 else 0],
                [0, 0, 1],
            ]
        )
        self.info = replace(
            info,
            shape=(rows, columns),
            striped=info.striped and not self._transposed,
            transform=transform @ flip,
        )

    def read(self, window: Window, step: int, bands: Sequence[int]) -> np.ndarray:
        rows, columns = (length // step for length in self.info.shape)
        top, left, bottom, right = window
        if self._row_direction < 0:
            top, bottom = rows - bottom, rows - top
        if self._column_direction < 0:
            left, right = columns - right, columns - left
        stored = Window(left, top, right, bottom) if self._transposed else Window(top, left, bottom, right)
        pixels = on_lasting_thread(self._source.read, stored, step, bands)
        if self._transposed:
            pixels = pixels.swapaxes(1, 2)
        return np.ascontiguousarray(pixels[:, :: self._row_direction, :: self._column_direction])


def band_role(interpretation: str, description: str | None) -> str:
    """Return a band's role, from GDAL's colour interpretation or else from the band's name."""
    roles = {"red": "red", "green": "green", "blue": "blue", "nir": "nir", "near infrared": "nir"}
    band_name = (description or "").strip().lower()
    return roles.get(interpretation) or roles.get(band_name) or interpretation


def footprint(info: RasterInfo) -> Shapes:
    """Return the raster's outline, in its CRS."""
    outline = as_array(Window(0, 0, *info.shape).box)
    return Shapes(affine(outline, info.transform), info.crs, info.name)
