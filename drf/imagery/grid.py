"""The working grid: square pixels of about the model's size on the ground, along the raster's own axes."""

import math
from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import DrfError
from ..geometry.ground import ground_frames
from ..geometry.windows import Window
from .source import RasterInfo

#: The coarsest raster pixel, in working pixels.
COARSEST = 4
FINEST_METRES = 0.002


@dataclass(frozen=True)
class Grid:
    #: One raster pixel in `step` is read each way. Those read are the samples.
    step: int
    samples: Window
    #: Samples per working pixel, down and across.
    ratios: tuple[float, float]
    #: 3 × 3, from working (column, row) to the CRS.
    transform: np.ndarray
    #: The side of a working pixel on the ground.
    metres: float

    @property
    def sample_metres(self) -> float:
        return self.metres / math.sqrt(math.prod(self.ratios))

    @property
    def outline(self) -> shapely.Polygon:
        """The raster's edge, in working pixels."""
        return shapely.box(0, 0, self.samples.right / self.ratios[1], self.samples.bottom / self.ratios[0])

    @property
    def window(self) -> Window:
        return Window.around(self.outline)


def pixel_metres(info: RasterInfo, near: np.ndarray) -> np.ndarray:
    """A raster pixel's height and width on the ground: at the centre, or at `near` if the scale there differs."""
    if info.pixel_size is not None:
        if not 0 < info.pixel_size < math.inf:
            raise DrfError("The pixel size must be a positive number of metres.")
        return np.full(2, info.pixel_size)
    if info.crs is None:
        raise DrfError(
            f"{info.name} has no CRS, so its scale is unknown. Assign a CRS to it, or give the size of its pixels "
            "in metres (PIXEL_SIZE, or --pixel-size on the command line)."
        )
    centre = (info.transform @ [info.shape[1] / 2, info.shape[0] / 2, 1])[:2]
    frames = ground_frames(np.array([centre, near]), info.crs)
    central, local = np.linalg.norm(frames @ info.transform[:2, :2], axis=1)[:, ::-1]
    return central if np.allclose(central, local, rtol=0.05) else local


def _rounded(ratio: float) -> float:
    """Twelve steps per octave, so that the same pixels get the same grid under any CRS."""
    quantum = 2 ** math.floor(math.log2(ratio)) / 12
    return round(ratio / quantum) * quantum


def working_grid(info: RasterInfo, metres: np.ndarray, wanted: float) -> Grid:
    """The grid with pixels of about `wanted` metres, for a raster whose own measure `metres`."""
    if (coarsest := metres.max() * info.coarsest) > COARSEST * wanted * 1.02:
        raise DrfError(
            f"The pixels of {info.name} measure up to {coarsest:.3g} m, which is too coarse to show buildings. "
            f"Use imagery of {COARSEST * wanted:g} m or finer, or correct the CRS if that size is wrong."
        )
    if metres.min() < FINEST_METRES:
        raise DrfError(f"The pixels of {info.name} measure {metres.min():.2g} m. Correct its CRS or the pixel size.")
    down, across = (_rounded(wanted / each) for each in metres)
    # Two to four samples each way average nearly as well as all would, and overviews can supply them.
    step = max(1, min(int(min(down, across) / 2), *info.shape))
    return Grid(
        step=step,
        samples=Window(0, 0, info.shape[0] // step, info.shape[1] // step),
        ratios=(down / step, across / step),
        transform=info.transform @ np.diag([across, down, 1]),
        metres=math.sqrt(down * across * metres.prod()),
    )
