"""The working grid: square pixels of about the model's size on the ground, along the raster's own axes."""

import math
from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import DrfError
from ..geometry.ground import ground_jacobians
from ..geometry.windows import Window
from .source import RasterInfo

# The numbers below were set by judgement.

#: The largest raster pixel that is accepted, in working pixels.
MAX_ENLARGEMENT = 4
#: The factor by which a pixel may exceed that limit, to allow for a projection's scale error.
_SCALE_ALLOWANCE = 1.02
#: The smallest raster pixel that is accepted. A smaller one suggests a wrong CRS.
MIN_PIXEL_METRES = 0.002
#: The scale at the raster's centre serves for any area whose own scale is within this share of it.
_SCALE_TOLERANCE = 0.05
#: Resampling ratios are rounded to this many steps between one power of two and the next.
_STEPS_PER_OCTAVE = 12


@dataclass(frozen=True)
class Grid:
    """How the working pixels relate to a raster's own pixels and to its CRS."""

    #: One raster pixel in `step` is read each way. Those read are the samples.
    step: int
    #: The whole raster, in samples.
    samples: Window
    #: Samples per working pixel, down and across.
    ratios: tuple[float, float]
    #: 3 × 3, from working (column, row) to the CRS.
    transform: np.ndarray
    #: The side of a working pixel on the ground.
    metres: float

    @property
    def sample_metres(self) -> float:
        """The distance between samples on the ground."""
        return self.metres / math.sqrt(math.prod(self.ratios))

    @property
    def outline(self) -> shapely.Polygon:
        """The raster's edge, in working pixels."""
        return shapely.box(0, 0, self.samples.right / self.ratios[1], self.samples.bottom / self.ratios[0])

    @property
    def window(self) -> Window:
        """The whole raster, in working pixels."""
        return Window.around(self.outline)


def pixel_metres(info: RasterInfo, near: np.ndarray) -> np.ndarray:
    """Return a raster pixel's height and width in metres: at the centre, or at `near` if the scale there differs."""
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
    frames = ground_jacobians(np.array([centre, near]), info.crs)
    at_centre, at_near = np.linalg.norm(frames @ info.transform[:2, :2], axis=1)[:, ::-1]
    return at_centre if np.allclose(at_centre, at_near, rtol=_SCALE_TOLERANCE) else at_near


def _round_ratio(ratio: float) -> float:
    """Round a resampling ratio, so that the same pixels get the same grid under any CRS."""
    quantum = 2 ** math.floor(math.log2(ratio)) / _STEPS_PER_OCTAVE
    return round(ratio / quantum) * quantum


def working_grid(info: RasterInfo, raster_metres: np.ndarray, target_metres: float) -> Grid:
    """Return the grid with pixels of about `target_metres`. `raster_metres` is a raster pixel's height and width."""
    coarsest = raster_metres.max() * info.coarsest_ratio
    finest = raster_metres.min()
    limit = MAX_ENLARGEMENT * target_metres
    if coarsest > limit * _SCALE_ALLOWANCE:
        raise DrfError(
            f"The pixels of {info.name} measure up to {coarsest:.3g} m, which is too coarse to show buildings. "
            f"Use imagery of {limit:g} m or finer, or correct the CRS if that size is wrong."
        )
    if finest < MIN_PIXEL_METRES:
        raise DrfError(f"The pixels of {info.name} measure {finest:.2g} m. Correct its CRS or the pixel size.")
    # Raster pixels per working pixel.
    down, across = (_round_ratio(target_metres / side) for side in raster_metres)
    # Two to four samples each way average nearly as well as all would, and overviews can supply them.
    step = max(1, min(int(min(down, across) / 2), *info.shape))
    return Grid(
        step=step,
        samples=Window(0, 0, info.shape[0] // step, info.shape[1] // step),
        ratios=(down / step, across / step),
        transform=info.transform @ np.diag([across, down, 1]),
        metres=math.sqrt(down * across * raster_metres.prod()),
    )
