"""An orthophoto as models see it: bytes on the working grid, with a mask of where there is a picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import DrfError
from ..geometry.ground import Shapes, areas_m2
from ..geometry.polygons import affine, as_array, has_polygons, polygon_parts, repair_polygons
from ..geometry.windows import WINDOW, Window, blocks
from .collars import CELL, LONGEST_METRES, Blank, find_fill
from .grid import SITE_GRID, GridRule, pixel_metres, working_grid
from .radiometry import RGB, choose_radiometry, no_data_mask
from .resampling import Axis, resample
from .source import NorthUpSource, Source, footprint
from .strips import Strips

#: What stands in for no-data. The network takes it as zero.
GREY = 128

# The numbers below were set by judgement.

#: A block's side is halved if its samples would take more memory than this.
_MAX_BYTES_PER_READ = 64e6
#: A working pixel is valid if no-data makes up less of it than this, out of 255.
_NO_DATA_SHARE_LIMIT = 3
#: A byte this near to 0 or 255 counts as black or white.
_BLANK_TOLERANCE = 3
#: Beside fill, a byte this near to 0 or 255 is fill that JPEG has blurred.
_FRINGE_TOLERANCE = 32
#: The areas from which a black or white component is fill, by whether its value is flagged as no-data.
#: Smaller ones are shadows and roofs.
_FLAGGED_BLACK_FILL_M2 = 25
_FLAGGED_WHITE_FILL_M2 = 10_000
_UNFLAGGED_BLACK_FILL_M2 = 2500
_UNFLAGGED_WHITE_FILL_M2 = 40_000


@dataclass(frozen=True)
class Picture:
    """The pixels of a window of the working grid."""

    #: Bytes shaped (rows, columns, channels).
    pixels: np.ndarray
    #: False on no-data: (rows, columns).
    valid: np.ndarray
    #: The encoder's tokens, where they are kept for training: (rows, columns, channels), by patch.
    tokens: np.ndarray | None = None

    def padded(self, unit: int, at_least: int = 0) -> "Picture":
        """Return a copy, padded with no-data at the bottom and right to a multiple of `unit` pixels, or `at_least`."""
        padding = [(0, max(-length % unit, at_least - length)) for length in self.valid.shape]
        pixels = np.pad(self.pixels, [*padding, (0, 0)], constant_values=GREY)
        tokens = self.tokens
        if tokens is not None:
            patch = len(self.valid) // len(tokens)
            tokens = np.pad(tokens, [*(np.array(padding) // patch), (0, 0)])
        return Picture(pixels, np.pad(self.valid, padding), tokens)


class Ortho:
    """Reads windows of the working grid from a source."""

    def __init__(
        self,
        source: Source,
        rule: GridRule = SITE_GRID,
        channels: Sequence[str] = RGB,
        areas: Sequence[Shapes] = (),
    ) -> None:
        self.source: Source = NorthUpSource(source)
        info = self.source.info
        self.name = info.name
        self.crs = info.crs
        self.remote = info.remote
        ground = footprint(info).polygons[0]
        for area in areas:
            ground = self._part_within(ground, area)
        centre = shapely.get_coordinates(ground.centroid)[0]
        self.grid = working_grid(info, pixel_metres(info, centre), rule)
        #: The ground to work on, in working pixels: the raster, or its part within all of `areas`.
        self.region = self.grid.outline
        if areas:
            ground_in_pixels = affine(ground, np.linalg.inv(self.grid.transform))
            self.region &= repair_polygons(as_array(ground_in_pixels))[0]
        self.radiometry = choose_radiometry(self.source, self.grid.step, channels, 1 / self.grid.sample_metres)
        # Each band is read once, even if it serves several channels.
        self._bands = list(dict.fromkeys(self.radiometry.channels + self.radiometry.masks))
        if info.striped:
            self.source = Strips(self.source, self._samples_near_region(), self.grid.step, self._bands)

    def _samples_near_region(self) -> Window:
        """Return the window of samples that blocks over the region can need, with their margins."""
        in_pixels = Window.around(self.region).expand(2 * WINDOW).box
        in_samples = affine(as_array(in_pixels), self.grid.to_samples)[0]
        return Window.around(in_samples).intersection(self.grid.samples)

    def _part_within(self, ground: shapely.Geometry, area: Shapes) -> shapely.Geometry:
        """Return the part of `ground`, in the raster's CRS, that lies within `area`. Refuse an area that misses it."""
        if not has_polygons(area.polygons):
            raise DrfError(f"There are no polygons in {area.name}. Draw or select some, or leave the area out.")
        inside = ground & shapely.union_all(area.near(footprint(self.source.info)))
        if not inside.area:
            raise DrfError(f"The area ({area.name}) lies outside {self.name}. Check its position and both CRSs.")
        return shapely.multipolygons(polygon_parts(as_array(inside))[0])

    def to_grid(self, shapes: Shapes) -> np.ndarray:
        """Return a user's polygons, made valid and in working pixels."""
        in_crs = shapes.near(footprint(self.source.info))
        return repair_polygons(affine(in_crs, np.linalg.inv(self.grid.transform)))

    def to_crs(self, geometries: np.ndarray) -> np.ndarray:
        """Convert geometries from working pixels to the raster's CRS."""
        return affine(geometries, self.grid.transform)

    def areas_m2(self, in_crs: np.ndarray) -> np.ndarray:
        """Return the ground areas of polygons in the raster's CRS, by the user's pixel size if one was given."""
        if self.source.info.pixel_size:
            return shapely.area(in_crs) * self.grid.metres**2 / abs(np.linalg.det(self.grid.transform))
        return areas_m2(in_crs, self.crs)

    def blocks(self, side: int, unit: int, ground: shapely.Geometry | None = None) -> list[list[Window]]:
        """Return rows of blocks of up to `side`² pixels over `ground` or the region, with corners on `unit`s.

        The blocks depend neither on the number of workers nor on how the raster is stored, so nor do the results.
        """
        bytes_per_pixel = len(self.radiometry.channels) * self.source.info.dtype.itemsize * math.prod(self.grid.ratios)
        if side**2 * bytes_per_pixel > _MAX_BYTES_PER_READ:
            side //= 2
        return blocks(ground or self.region, side, unit)

    def read(self, window: Window) -> Picture:
        """Return any window of the working grid. What lies off the raster is not valid."""
        pixels = np.full((*window.shape, len(self.radiometry.channels)), GREY, np.uint8)
        valid = np.zeros(window.shape, bool)
        inside = window.intersection(self.grid.window)
        if 0 in inside.shape:
            return Picture(pixels, valid)
        grid = self.grid
        down = Axis(inside.top, inside.bottom, grid.ratios[0], grid.samples.bottom, grid.corner[0])
        across = Axis(inside.left, inside.right, grid.ratios[1], grid.samples.right, grid.corner[1])
        planes, no_data = self._read_samples(Window(down.first, across.first, down.last, across.last))
        if no_data.all():
            return Picture(pixels, valid)
        on_raster = inside.slices(window)
        resample(planes, down, across, pixels[on_raster])
        valid[on_raster] = True
        if no_data.any():
            no_data_share = np.empty((*inside.shape, 1), np.uint8)
            resample(no_data[None] * np.uint8(255), down, across, no_data_share)
            valid[on_raster] = no_data_share[..., 0] < _NO_DATA_SHARE_LIMIT
            for channel in np.moveaxis(pixels, 2, 0):
                np.copyto(channel, GREY, where=~valid)
        return Picture(pixels, valid)

    def _read_samples(self, needed: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return a window of samples as bytes shaped (channels, rows, columns), and its no-data, fill included."""
        raster = self.grid.samples
        metres = self.grid.sample_metres
        window = Window.around(needed.box, CELL).intersection(raster)
        planes, no_data, blanks = self._decode(window, self.grid.step)
        fills = [find_fill(blank, window, raster, metres) for blank in blanks]
        if any(undecided for _, undecided in fills):
            known_fill = self._fill_from_overview(window)
            fills = [find_fill(blank, window, raster, metres, known_fill) for blank in blanks]
        for fill, _ in fills:
            if fill is not None:
                no_data |= fill
        rows, columns = needed.slices(window)
        return planes[:, rows, columns], no_data[rows, columns]

    def _fill_from_overview(self, window: Window) -> np.ndarray:
        """Return, per cell of `window`, whether it is fill in a much wider window with pixels of about a metre."""
        samples = self.grid.samples
        decimation = min(math.ceil(1 / self.grid.sample_metres), *samples.shape)
        overview = Window(0, 0, samples.bottom // decimation, samples.right // decimation)
        metres = self.grid.sample_metres * decimation
        surroundings = window.in_cells(decimation).expand(round(LONGEST_METRES / metres))
        wide = Window.around(surroundings.box, CELL).intersection(overview)
        _, _, blanks = self._decode(wide, self.grid.step * decimation)
        is_fill = np.zeros(wide.shape, bool)
        for blank in blanks:
            fill, _ = find_fill(blank, wide, overview, metres)
            if fill is not None:
                is_fill |= fill
        rows = np.arange(window.top, window.bottom, CELL) // decimation - wide.top
        columns = np.arange(window.left, window.right, CELL) // decimation - wide.left
        return is_fill.take(rows, 0, mode="clip").take(columns, 1, mode="clip")

    def _decode(self, window: Window, step: int) -> tuple[np.ndarray, np.ndarray, list[Blank]]:
        """Return bytes shaped (channels, rows, columns), what is certainly no-data, and the blanks that may be fill."""
        info = self.source.info
        channels = self.radiometry.channels
        stored = self.source.read(window, step, self._bands)
        if tuple(self._bands[: len(channels)]) == channels:
            raw = stored[: len(channels)]  # a view, which saves a copy
        else:
            raw = stored[[self._bands.index(band) for band in channels]]

        no_data = np.zeros(window.shape, bool)
        for band in self.radiometry.masks:
            no_data |= stored[self._bands.index(band)] == 0
        if raw.dtype.kind == "f":
            no_data |= ~np.isfinite(raw).all(0)
        flagged = no_data_mask(raw, info, channels)
        if info.palette is not None:
            flagged |= info.palette[:, 3].take(raw[0], mode="clip") == 0  # transparent entries

        planes = self.radiometry.to_bytes(raw)
        darkest = planes[:3].min(0)
        brightest = planes[:3].max(0)
        if self.radiometry.stretch is None:
            black = brightest <= _BLANK_TOLERANCE
            white = darkest >= 255 - _BLANK_TOLERANCE
        else:  # a stretch clips shadows and roofs too, so check the stored values as well
            black = (brightest == 0) & (raw <= 0).all(0)
            white = (darkest == 255) & (raw[0] == raw[2])
        if no_data.any():
            for mask in (black, white, flagged):
                mask &= ~no_data

        blanks = []
        if flagged.any():
            # A no-data value that is black or white also occurs in shadows and roofs. Any other always counts.
            flagged_black = flagged & (brightest == 0)
            flagged_white = flagged & (darkest == 255)
            no_data |= flagged & ~flagged_black & ~flagged_white
            blanks.append(Blank(flagged_black, None, _FLAGGED_BLACK_FILL_M2))
            blanks.append(Blank(flagged_white, None, _FLAGGED_WHITE_FILL_M2))
        if black.any():
            blanks.append(Blank(black, brightest <= _FRINGE_TOLERANCE, _UNFLAGGED_BLACK_FILL_M2))
        if white.any():
            blanks.append(Blank(white, darkest >= 255 - _FRINGE_TOLERANCE, _UNFLAGGED_WHITE_FILL_M2))
        return planes, no_data, blanks
