"""What a raster output looks like, whoever writes it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from .ground import Crs
from .imagery.ortho import Ortho
from .imagery.windows import Window

CREATION_OPTIONS = {"TILED": "YES", "COMPRESS": "DEFLATE", "ZLEVEL": "1", "BIGTIFF": "IF_SAFER", "INTERLEAVE": "BAND"}

#: Opens a file, and gives the function that writes (bands, rows, columns) to a window of it.
RasterWriter = AbstractContextManager[Callable[[Window, np.ndarray], None]]


@dataclass(frozen=True)
class RasterPlan:
    """A GeoTIFF of 32-bit floats with named bands, and NaN for no-data."""

    shape: tuple[int, int]
    transform: np.ndarray
    crs: Crs | None
    bands: tuple[str, ...]

    @classmethod
    def of_cells(cls, ortho: Ortho, cells: Window, side: int, bands: tuple[str, ...]) -> "RasterPlan":
        """With a pixel per cell of `side` working pixels."""
        return cls(cells.shape, ortho.grid.transform @ np.diag([side, side, 1]) @ cells.from_pixels, ortho.crs, bands)
