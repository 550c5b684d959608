"""What a raster output looks like, whoever writes it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np

from ..geometry.ground import Crs
from ..geometry.windows import Window
from .publication import Publication

#: Of exported chips, from 1 to 100. Set by judgement.
JPEG_QUALITY = 95
#: GDAL's options for a GeoTIFF. Level 1 is the fastest compression.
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
    def of_cells(
        cls, grid: np.ndarray, crs: Crs | None, cells: Window, side: int, bands: tuple[str, ...]
    ) -> "RasterPlan":
        """Return a plan with a pixel per cell of `side` working pixels. `grid` is the transform of those pixels."""
        return cls(cells.shape, grid @ np.diag([side, side, 1]) @ cells.from_pixels, crs, bands)

    def complete_crs(self, path: Path, stored: str) -> None:
        """Put the CRS in the sidecar that GDAL prefers, if `stored`, which the GeoTIFF gave back, is another."""
        if self.crs and not self.crs.is_defined_by(stored):
            text = f"<PAMDataset><SRS>{escape(self.crs.wkt)}</SRS></PAMDataset>"
            path.with_name(f"{path.name}.aux.xml").write_text(text, "utf-8")


@contextmanager
def open_raster_draft(
    path: str | Path, plan: RasterPlan, open_writer: Callable[[Path, RasterPlan], RasterWriter], outputs: Publication
) -> Iterator[Callable[[Window, np.ndarray], None]]:
    """Open a draft of the raster, for `outputs` to publish."""
    with outputs.file(path) as draft, open_writer(draft, plan) as write:
        yield write
