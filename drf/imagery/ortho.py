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
from .grid import pixel_metres, working_grid
from .radiometry import RGB, choose_radiometry, no_data_mask
from .resampling import Axis, resample
from .source import NorthUpSource, Source, footprint
from .strips import Strips

#: What stands in for no-data. The network takes it as zero.
GREY = 128
_MOST_BYTES_PER_READ = 32e6
#: A small raster is cut into blocks down to this side, so that it too keeps several cores busy.
_SMALL_BLOCK = 768


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray  # bytes, (rows, columns, channels)
    valid: np.ndarray  # (rows, columns)

    def padded(self, unit: int, at_least: int = 0) -> "Picture":
        """Grown with no-data to a multiple of `unit` pixels."""
        padding = [(0, max(-length % unit, at_least - length)) for length in self.valid.shape]
        return Picture(np.pad(self.pixels, [*padding, (0, 0)], constant_values=GREY), np.pad(self.valid, padding))


class Ortho:
    """Reads windows of the working grid from a source.

    `wanted` is the model's pixel size.
    `region` is the ground to work on, in working pixels: the raster, or its part within all of `areas`.
    """

    def __init__(
        self,
        source: Source,
        wanted: float,
        channels: Sequence[str] = RGB,
        areas: Sequence[Shapes] = (),
    ) -> None:
        self.source: Source = NorthUpSource(source)
        info = self.source.info
        self.name, self.crs, self.remote = info.name, info.crs, info.remote
        ground = footprint(info).polygons[0]
        for area in areas:
            ground = self._part_within(ground, area)
        self.grid = working_grid(info, pixel_metres(info, shapely.get_coordinates(ground.centroid)[0]), wanted)
        self.region = self.grid.outline
        if areas:
            self.region &= repair_polygons(as_array(affine(ground, np.linalg.inv(self.grid.transform))))[0]
        self.radiometry = choose_radiometry(self.source, self.grid.step, channels, 1 / self.grid.sample_metres)
        self._bands = list(dict.fromkeys(self.radiometry.channels + self.radiometry.masks))
        if info.striped:
            down, across = self.grid.ratios
            reach = affine(as_array(Window.around(self.region).expand(2 * WINDOW).box), np.diag([across, down, 1]))
            span = Window.around(reach[0]).intersection(self.grid.samples)
            self.source = Strips(self.source, span, self.grid.step, self._bands)

    def _part_within(self, ground: shapely.Geometry, area: Shapes) -> shapely.Geometry:
        if not has_polygons(area.polygons):
            raise DrfError(f"There are no polygons in {area.name}. Draw or select some, or leave the area out.")
        inside = ground & shapely.union_all(area.near(footprint(self.source.info)))
        if not inside.area:
            raise DrfError(f"The area ({area.name}) lies outside {self.name}. Check its position and both CRSs.")
        return shapely.multipolygons(polygon_parts(as_array(inside))[0])

    def to_grid(self, shapes: Shapes) -> np.ndarray:
        """Users' polygons, valid and in working pixels."""
        return repair_polygons(affine(shapes.near(footprint(self.source.info)), np.linalg.inv(self.grid.transform)))

    def to_crs(self, geometries: np.ndarray) -> np.ndarray:
        return affine(geometries, self.grid.transform)

    def areas_m2(self, in_crs: np.ndarray) -> np.ndarray:
        if self.source.info.pixel_size:
            return shapely.area(in_crs) * self.grid.metres**2 / abs(np.linalg.det(self.grid.transform))
        return areas_m2(in_crs, self.crs)

    def blocks(self, side: int, unit: int, ground: shapely.Geometry | None = None) -> list[list[Window]]:
        """Rows of blocks of up to `side`² pixels over `ground` or the region. The number of workers has no say."""
        info = self.source.info
        bands = len(self.radiometry.channels) + len(self.radiometry.masks)
        per_pixel = bands * info.dtype.itemsize * math.prod(self.grid.ratios)
        shared_out = max(_SMALL_BLOCK**2, self.region.area / 8)
        pixels = int(min(side**2, _MOST_BYTES_PER_READ / per_pixel, shared_out))
        height = math.isqrt(pixels)
        if info.striped:  # wide, low blocks decode each strip the fewest times
            height = min(height, max(2 * WINDOW, pixels // Window.around(self.region, WINDOW).shape[1]))
        return blocks(ground or self.region, (height, pixels // height), unit)

    def read(self, window: Window) -> Picture:
        """Any window of the working grid. What lies off the raster is not valid."""
        pixels = np.full((*window.shape, len(self.radiometry.channels)), GREY, np.uint8)
        valid = np.zeros(window.shape, bool)
        inside = window.intersection(self.grid.window)
        if 0 in inside.shape:
            return Picture(pixels, valid)
        down = Axis(inside.top, inside.bottom, self.grid.ratios[0], self.grid.samples.bottom)
        across = Axis(inside.left, inside.right, self.grid.ratios[1], self.grid.samples.right)
        planes, missing = self._samples(Window(down.first, across.first, down.last, across.last))
        if missing.all():
            return Picture(pixels, valid)
        where = inside.slices(window)
        resample(planes, down, across, pixels[where])
        valid[where] = True
        if missing.any():
            share = np.empty((*inside.shape, 1), np.uint8)
            resample(missing[None] * np.uint8(255), down, across, share)
            valid[where] = share[..., 0] < 3
            for channel in np.moveaxis(pixels, 2, 0):
                np.copyto(channel, GREY, where=~valid)
        return Picture(pixels, valid)

    def _samples(self, needed: Window) -> tuple[np.ndarray, np.ndarray]:
        """Bytes shaped (channels, rows, columns), and where there is no picture."""
        raster, metres = self.grid.samples, self.grid.sample_metres
        window = Window.around(needed.box, CELL).intersection(raster)
        planes, missing, blanks = self._decode(window, self.grid.step)
        fills = [find_fill(blank, window, raster, metres) for blank in blanks]
        if any(undecided for _, undecided in fills):
            known = self._fill_seen_from_afar(window)
            fills = [find_fill(blank, window, raster, metres, known) for blank in blanks]
        for fill, _ in fills:
            if fill is not None:
                missing |= fill
        rows, columns = needed.slices(window)
        return planes[:, rows, columns], missing[rows, columns]

    def _fill_seen_from_afar(self, window: Window) -> np.ndarray:
        """Per cell of `window`, whether a wide, coarse look takes it for fill."""
        samples = self.grid.samples
        thinning = min(math.ceil(1 / self.grid.sample_metres), *samples.shape)
        raster, metres = (
            Window(0, 0, samples.bottom // thinning, samples.right // thinning),
            self.grid.sample_metres * thinning,
        )
        wide = Window.around(window.in_cells(thinning).expand(round(LONGEST_METRES / metres)).box, CELL).intersection(
            raster
        )
        filled = np.zeros(wide.shape, bool)
        for blank in self._decode(wide, self.grid.step * thinning)[2]:
            if (fill := find_fill(blank, wide, raster, metres)[0]) is not None:
                filled |= fill
        rows = np.arange(window.top, window.bottom, CELL) // thinning - wide.top
        columns = np.arange(window.left, window.right, CELL) // thinning - wide.left
        return filled.take(rows, 0, mode="clip").take(columns, 1, mode="clip")

    def _decode(self, window: Window, step: int) -> tuple[np.ndarray, np.ndarray, list[Blank]]:
        """Bytes, what is certainly no-data, and what may be."""
        info, channels, masks = self.source.info, self.radiometry.channels, self.radiometry.masks
        bands = self._bands
        stored = self.source.read(window, step, bands)
        raw = (
            stored[: len(channels)]
            if tuple(bands[: len(channels)]) == channels
            else stored[[*map(bands.index, channels)]]
        )
        missing = np.zeros(window.shape, bool)
        for mask in masks:
            missing |= stored[bands.index(mask)] == 0
        if raw.dtype.kind == "f":
            missing |= ~np.isfinite(raw).all(0)
        marked = no_data_mask(raw, info, channels)
        if info.palette is not None:
            marked |= info.palette[:, 3].take(raw[0], mode="clip") == 0
        planes = self.radiometry.to_bytes(raw)
        darkest, brightest = planes[:3].min(0), planes[:3].max(0)
        if self.radiometry.stretch is None:
            black, white = brightest <= 3, darkest >= 252
        else:  # a stretch clips shadows and roofs too, so ask the stored values
            black, white = (brightest == 0) & (raw <= 0).all(0), (darkest == 255) & (raw[0] == raw[2])
        if missing.any():
            black, white, marked = black & ~missing, white & ~missing, marked & ~missing
        blanks = []
        if marked.any():
            dark, light = marked & (brightest == 0), marked & (darkest == 255)
            missing |= marked & ~dark & ~light
            blanks += [Blank(dark, None, fill_m2=25), Blank(light, None, fill_m2=10000)]
        if black.any():
            blanks.append(Blank(black, brightest <= 32, fill_m2=2500))
        if white.any():
            blanks.append(Blank(white, darkest >= 223, fill_m2=40000))
        return planes, missing, blanks
