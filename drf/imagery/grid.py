"""The working grid: square pixels of about the model's size on the ground, along the raster's own axes."""

import math
from dataclasses import dataclass, replace

import numpy as np
import shapely

from ..errors import DrfError
from ..geometry.ground import ground_jacobians
from ..geometry.windows import Window
from .source import RasterInfo

# The numbers below were set by judgement.

#: The largest raster pixel that is accepted.
MAX_PIXEL_METRES = 2.0
#: The factor by which a pixel may exceed that limit, to allow for a projection's scale error.
_SCALE_ALLOWANCE = 1.02
#: The smallest raster pixel that is accepted. A smaller one suggests a wrong CRS.
MIN_PIXEL_METRES = 0.002
#: The scale at the raster's centre serves for any area whose own scale is within this share of it.
_SCALE_TOLERANCE = 0.05
#: Resampling ratios are rounded to this many steps between one power of two and the next.
_STEPS_PER_OCTAVE = 12
#: A grid that is tied to the ground repeats after this many pixels: a multiple of every model's windows and blocks.
GROUND_PERIOD = 7168
#: The CRS's origin is rounded down to a raster pixel's corner after adding this. Real rasters lie a whole, a half or
#: another simple fraction of a pixel from that origin, where rounding errors would tip the result either way.
_ANCHOR_ROUNDING = 0.4714
#: Generous limits on a working pixel and on the zoom, which only serve to catch a damaged model file.
_WORKING_METRES = (0.01, 100)
_MAX_ZOOM = 4


@dataclass(frozen=True)
class GridRule:
    """How a model wants its working grid. By default that is the grid of site labels and chips."""

    #: The limits on the side of a working pixel, in metres. Between them it follows the imagery.
    finest: float = 0.5
    coarsest: float = 0.5
    #: Working pixels per pixel of the imagery, each way, between those limits.
    zoom: float = 1.0
    #: Whether the grid starts at the CRS's origin, so that all crops and sheets share it, or at the raster's corner.
    on_ground: bool = False

    def __post_init__(self) -> None:
        least, most = _WORKING_METRES
        if not (least <= self.finest <= self.coarsest <= most and 1 <= self.zoom <= _MAX_ZOOM):
            raise ValueError("its working grid is out of range")

    def metres(self, imagery_metres: float) -> float:
        """Return the side of a working pixel for imagery with pixels of that side.

        >>> [GridRule(0.3, 0.5).metres(each) for each in (0.1, 0.4, 1.0)]
        [0.3, 0.4, 0.5]
        """
        return min(max(imagery_metres / self.zoom, self.finest), self.coarsest)

    def fixed_at(self, metres: float | None) -> "GridRule":
        """Return the rule with working pixels of one size for all imagery, or as it is for None."""
        return self if metres is None else replace(self, finest=metres, coarsest=metres)


SITE_GRID = GridRule()


@dataclass(frozen=True)
class Grid:
    """How the working pixels relate to a raster's own pixels and to its CRS."""

    #: One raster pixel in `step` is read each way. Those read are the samples.
    step: int
    #: The whole raster, in samples.
    samples: Window
    #: Samples per working pixel, down and across.
    ratios: tuple[float, float]
    #: Where the raster's top and left edges lie, in working pixels.
    corner: tuple[float, float]
    #: 3 × 3, from working (column, row) to the CRS.
    transform: np.ndarray
    #: The side of a working pixel on the ground.
    metres: float
    #: The side that the rule asked for, which `metres` is near.
    target_metres: float

    @property
    def sample_metres(self) -> float:
        """The distance between samples on the ground."""
        return self.metres / math.sqrt(math.prod(self.ratios))

    @property
    def outline(self) -> shapely.Polygon:
        """The raster's edge, in working pixels."""
        top, left = self.corner
        height, width = np.divide(self.samples.shape, self.ratios)
        return shapely.box(left, top, left + width, top + height)

    @property
    def to_samples(self) -> np.ndarray:
        """The matrix from working pixels to samples."""
        return _from_working(self.ratios, self.corner)

    @property
    def window(self) -> Window:
        """The whole raster, in working pixels."""
        return Window.around(self.outline)


def _from_working(ratios: tuple[float, float], corner: tuple[float, float]) -> np.ndarray:
    """Return the matrix from working pixels to finer ones, which start at `corner` and number `ratios` to each."""
    down, across = ratios
    top, left = corner
    return np.array([[across, 0, -left * across], [0, down, -top * down], [0, 0, 1]])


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


def _corner_on_ground(info: RasterInfo, ratios: tuple[float, float]) -> tuple[float, float]:
    """Return the raster's top and left edges, in working pixels from the CRS's origin, modulo `GROUND_PERIOD`.

    That origin is moved to a corner of the raster's pixels, so that a ratio of 1 needs no resampling.
    """
    column, row, _ = np.floor(np.linalg.inv(info.transform)[:, 2] + _ANCHOR_ROUNDING)
    top, left = np.round(-np.array([row, column]) / ratios, 6) % GROUND_PERIOD
    return float(top), float(left)


def working_grid(info: RasterInfo, raster_metres: np.ndarray, rule: GridRule) -> Grid:
    """Return the grid that a rule asks for. `raster_metres` is a raster pixel's height and width."""
    coarsest = raster_metres.max() * info.coarsest_ratio
    finest = raster_metres.min()
    if coarsest > MAX_PIXEL_METRES * _SCALE_ALLOWANCE:
        raise DrfError(
            f"The pixels of {info.name} measure up to {coarsest:.3g} m, which is too coarse to show buildings. "
            f"Use imagery of {MAX_PIXEL_METRES:g} m or finer, or correct the CRS if that size is wrong."
        )
    if finest < MIN_PIXEL_METRES:
        raise DrfError(f"The pixels of {info.name} measure {finest:.2g} m. Correct its CRS or the pixel size.")
    target_metres = rule.metres(math.sqrt(raster_metres.prod()))
    # Raster pixels per working pixel.
    down, across = (_round_ratio(target_metres / side) for side in raster_metres)
    # Two to four samples each way average nearly as well as all would, and overviews can supply them.
    step = max(1, min(int(min(down, across) / 2), *info.shape))
    corner = _corner_on_ground(info, (down, across)) if rule.on_ground else (0.0, 0.0)
    return Grid(
        step=step,
        samples=Window(0, 0, info.shape[0] // step, info.shape[1] // step),
        ratios=(down / step, across / step),
        corner=corner,
        transform=info.transform @ _from_working((down, across), corner),
        metres=math.sqrt(down * across * raster_metres.prod()),
        target_metres=target_metres,
    )
