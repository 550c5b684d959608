"""Detection, which several jobs share: blocks of imagery become fields, labelled cells and then polygons."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import shapely

from ..arrays import sigmoid
from ..errors import DrfError
from ..geometry.ground import Crs, Shapes
from ..geometry.polygons import as_array, cells_within, clip, polygon_parts, scaled
from ..geometry.tables import Table, spool_tables
from ..geometry.windows import Window
from ..imagery.ortho import Ortho, Picture
from ..imagery.source import Source, footprint
from ..models.head import HeadModel
from ..models.model import Model
from ..options import MIN_AREA, OUTLINE, THRESHOLD
from ..outlines.adjacency import neighbours
from ..outlines.cells import CellImages, Cells, gather_cells
from ..outlines.coverage import ROUNDING, SLIVER_M
from ..outlines.mapped import are_mapped, on_records
from ..outlines.objects import REACH_M, Drawing, Objects, outline_mask
from ..outlines.regularising import Squaring
from ..outlines.stitching import Stitcher, next_block_starts, split_at_border
from ..outlines.trimming import Trimmer
from ..output.rasters import RasterPlan, RasterWriter
from ..progress import SILENT, Progress
from ..runtime.workers import ALL_CORES, Workers
from .borders import ENCODER_MARGIN_M, MARGIN_M, Border
from .expected_time import announce_time
from .found import found_table
from .labelling import label_cells

#: Takes a block's window in `Detection.image`, and its probability (NaN on no-data) and brightness per cell.
ImageCallback = Callable[[Window, np.ndarray, np.ndarray], object]

# The numbers below were set by judgement.

#: How far outside the region buildings are cut off, in units of `REACH_M`: so far that it seldom moves their walls.
_CUT_OFF_REACHES = 3
#: The probability image is rounded to this many steps, since few distinct values compress well.
_PROBABILITY_STEPS = 256


@dataclass(frozen=True)
class Settings:
    """The user's options for a detection, as `drf.options` describes them."""

    threshold: float = THRESHOLD.default
    min_area: float = MIN_AREA.default
    outline: str = OUTLINE.default
    resolution: float | None = None
    right_angles: bool = False
    merge_attached: bool = False
    clip: bool = True


DEFAULTS = Settings()


@dataclass(frozen=True)
class _BlockResult:
    """What a worker returns for one block."""

    #: The buildings that lie wholly inside the block.
    objects: Objects
    #: The cells of buildings that may continue in another block.
    border_cells: Cells
    has_data: bool
    #: The ground for which a web layer gave no picture, in working pixels.
    unexamined: np.ndarray
    #: The probability and brightness per cell, if they were asked for.
    images: tuple[np.ndarray, np.ndarray] | None


@dataclass
class _Examined:
    """What the blocks have shown so far of where there is imagery."""

    has_data: bool = False
    #: The ground for which a web layer gave no picture, in working pixels.
    gaps: list[shapely.Polygon] = field(default_factory=list)


def _drawing(model: Model, settings: Settings, pixel_metres: float) -> Drawing:
    squaring = Squaring.USUALLY if model.card.buildings else Squaring.IF_SEEN
    return Drawing(
        settings.outline,
        settings.threshold,
        model.layout.cell,
        pixel_metres,
        model.card.merging,
        Squaring.ALWAYS if settings.right_angles else squaring,
        settings.merge_attached,
    )


class Detection:
    """One model on one raster. Creating it checks the input; `run` does the work."""

    def __init__(
        self,
        source: Source,
        model: Model,
        settings: Settings = DEFAULTS,
        areas: Sequence[Shapes] = (),
        target: Crs | None = None,
        keep: Shapes | None = None,
    ) -> None:
        self.model = model
        self.settings = settings
        self.ortho = Ortho(source, model.card.grid.fixed_at(settings.resolution), model.card.channels, areas)
        if target and not self.ortho.crs:
            raise DrfError(f"{self.ortho.name} has no CRS to convert from. Assign one, or leave the target CRS out.")
        #: The CRS of the polygons.
        self.crs = target or self.ortho.crs
        self._cell = model.layout.cell
        self._reach_cells = max(1, round(REACH_M / (self._cell * self.ortho.grid.target_metres)))
        self._drawing = _drawing(model, settings, self.ortho.grid.metres)
        self._has_areas = bool(areas)
        self._clips = settings.clip or not areas or not self._drawing.shows_buildings
        records = np.empty(0, object) if keep is None else polygon_parts(keep.near(footprint(source.info)))[0]
        #: The polygons that are mapped already: in the raster's CRS, and in working pixels.
        self._records = shapely.STRtree(records)
        self._kept = polygon_parts(self.ortho.to_grid(Shapes(records, None)))[0]
        #: The cells that `image` covers.
        self.image_window = Window.around(self.ortho.region).in_cells(self._cell)
        self._region_in_cells = scaled(self.ortho.region, 1 / self._cell)
        #: The probability image, with a pixel per cell.
        self.image = RasterPlan.of_cells(
            self.ortho.grid.transform, self.ortho.crs, self.image_window, self._cell, ("probability",)
        )
        #: After `run`: the ground, in the raster's CRS, for which a web layer gave no picture.
        self.unexamined = Table(np.empty(0, object), {"area_m2": np.empty(0)})

    def run(
        self, workers: Workers = ALL_CORES, progress: Progress = SILENT, on_images: ImageCallback | None = None
    ) -> Iterator[Table]:
        """Yield at least one batch of polygons, with `id`, `area_m2` and `confidence`."""
        count = 0
        for table in self._batches(workers, progress, on_images):
            ids = np.arange(len(table)) + count + 1
            yield Table(table.geometries, {"id": ids, **table.columns})
            count += len(table)

    @contextmanager
    def run_and_spool(
        self, workers: Workers, progress: Progress, image: RasterWriter | None
    ) -> Iterator[Iterator[Table]]:
        """Run to the end, writing the probability to `image`. Then close that, and yield the batches of polygons."""
        with ExitStack() as open_image:
            write = open_image.enter_context(image) if image else None
            on_images = None if write is None else lambda window, probability, _: write(window, probability[None])
            with spool_tables(self.run(workers, progress, on_images)) as tables:
                open_image.close()
                yield tables

    def _first_ground(self) -> shapely.Geometry:
        """Return the ground on which buildings are sought, in working pixels.

        Blocks reach past the region by different amounts. Cutting buildings off at one distance from it keeps the
        result independent of the blocks.
        """
        reach = self._reach_cells * self._cell
        simplified = shapely.simplify(self.ortho.region, reach / 4)
        if self._clips:
            return simplified.buffer(_CUT_OFF_REACHES * reach, quad_segs=2) & scaled(self.image_window.box, self._cell)
        margin_m = ENCODER_MARGIN_M if isinstance(self.model, HeadModel) else MARGIN_M
        return simplified.buffer(margin_m / self.ortho.grid.target_metres + reach, quad_segs=2)

    def _batches(self, workers: Workers, progress: Progress, on_images: ImageCallback | None) -> Iterator[Table]:
        """Yield the region's polygons, and at last those that reach far beyond it."""
        outline = self.ortho.grid.outline
        border = None if self._clips else Border(self.ortho.region, outline, self._reach_cells * self._cell)
        ground = self._first_ground()
        kept = self._kept
        examined = _Examined()
        while ground is not None:
            if border:
                border.start_scan(ground)
            for polygons, features, top in self._scan(ground, kept, examined, workers, progress, on_images):
                picked = border.pick(polygons, top) if border else slice(None)
                yield self._to_table(polygons[picked], features[picked])
            if not border:
                break
            ground = border.wider_ground()
            kept = np.append(self._kept, border.neighbours)
            progress = progress.part(1, 1)
            on_images = None
        self._report_gaps(examined.has_data, examined.gaps, progress)

    def _scan(
        self,
        ground: shapely.Geometry,
        kept: np.ndarray,
        examined: _Examined,
        workers: Workers,
        progress: Progress,
        on_images: ImageCallback | None,
    ) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """Yield, after each row of blocks, the finished polygons, their features, and `Trimmer.top`."""
        layout = self.model.layout
        ground &= Window.around(self.ortho.grid.outline, self._cell).box
        rows = self.ortho.blocks(layout.block, layout.unit, ground)
        blocks = [block for row in rows for block in row]
        if isinstance(self.model, HeadModel) and not examined.has_data:
            announce_time(self.model, self._read, blocks, workers, progress)
        next_starts = next_block_starts(rows, self._cell)
        drawing = self._drawing
        stitcher = Stitcher(lambda cells: drawing.buildings(cells, neighbours(cells.keys))[0])
        reach = ROUNDING if drawing.style == "sites" else SLIVER_M / drawing.pixel_metres
        trimmer = Trimmer(reach, drawing.has_walls and self.settings.right_angles, kept)
        records = shapely.STRtree(kept)

        def add(objects: Objects) -> None:
            trimmer.add(objects[~are_mapped(objects.polygons, records, drawing.pixel_metres)] if len(kept) else objects)

        detect = partial(self._detect_in_block, scaled(ground, 1 / self._cell), on_images is not None)
        results = workers.map(detect, blocks, progress)
        for result, block, (next_column, next_row) in zip(results, blocks, next_starts, strict=True):
            add(result.objects)
            for cells in stitcher.add(result.border_cells, next_column, next_row):
                add(self._draw(cells))
            examined.has_data |= result.has_data
            examined.gaps.extend(result.unexamined)
            if on_images and result.images:
                on_images(self._imaged_cells(block).relative_to(self.image_window), *result.images)
            row_ends = next_column == math.inf
            if row_ends:
                # No polygon that is still to come can reach above this row of working pixels.
                horizon = (stitcher.first_pending_row(next_row) - self._reach_cells) * self._cell
                yield *trimmer.release(horizon), trimmer.top

    def _report_gaps(self, has_data: bool, unexamined: list[shapely.Geometry], progress: Progress) -> None:
        """Set `unexamined` and warn of ground without imagery. Refuse a web layer that gave none at all."""
        name = self.ortho.name
        if not has_data and self.ortho.remote:
            raise DrfError(f"No imagery could be read from {name}. Check the connection, and that it covers the area.")
        if not has_data:
            progress.warn(f"{name} holds only no-data in the area examined.")
        in_region = shapely.union_all(unexamined) & self.ortho.region
        gaps = self.ortho.to_crs(polygon_parts(as_array(in_region))[0])
        areas = self.ortho.areas_m2(gaps)
        self.unexamined = Table(gaps, {"area_m2": areas})
        if len(gaps):
            outline = shapely.multipolygons(gaps).wkt
            progress.warn(
                f"{areas.sum():,.0f} m² were not examined, because {name} gave no imagery there. "
                f"That ground may hold buildings. Its outline: {outline:.2000}"
            )

    def _imaged_cells(self, block: Window) -> Window:
        """Return the window of a block's own cells in `image`."""
        return block.in_cells(self._cell).intersection(self.image_window)

    def _with_margin(self, block: Window) -> Window:
        layout = self.model.layout
        return block.expand(layout.margin).intersection(Window.around(self.ortho.grid.outline, layout.unit))

    def _read(self, block: Window) -> Picture:
        return self.ortho.read(self._with_margin(block))

    def _label(self, block: Window) -> tuple[CellImages, Window]:
        """Return the labelling of a block with its margin, and the window of those cells."""
        with_margin = self._with_margin(block)
        picture = self._read(block)
        # Pixels off the raster count as usable, so a cell that overhangs its edge is kept. Polygons are clipped later.
        usable = np.ones_like(picture.valid)
        on_raster = with_margin.intersection(self.ortho.grid.window).slices(with_margin)
        usable[on_raster] = picture.valid[on_raster]
        images = label_cells(self.model, picture, usable, self.settings.threshold, block.relative_to(with_margin))
        if self._drawing.has_walls:
            images = replace(images, picture=np.ascontiguousarray(picture.pixels[..., 1]))
        return images, with_margin.in_cells(self._cell)

    def polygons_around(self, block: Window) -> np.ndarray:
        """Return the polygons that one block shows by itself, margin included, in the raster's CRS."""
        images, outer = self._label(block)
        return self.ortho.to_crs(self._draw(gather_cells(images, outer, outer, 0)).polygons)

    def _detect_in_block(self, ground: shapely.Geometry, with_images: bool, block: Window) -> _BlockResult:
        """Read and label one block, and draw what lies on `ground`, which is in cells. This runs on a worker."""
        images, outer = self._label(block)
        core = block.in_cells(self._cell).intersection(Window.around(ground))
        in_core = core.slices(outer)
        images.found[:] = cells_within(images.found, outer, ground)
        cells = gather_cells(images, outer, core, self._reach_cells)
        inner_cells, border_cells = split_at_border(cells, core)
        no_data = np.isnan(images.log_odds[in_core])
        unexamined = np.empty(0, object)
        if self.ortho.remote:
            unexamined = outline_mask(no_data, core, self._cell)
        core_images = None
        imaged = self._imaged_cells(block)
        if with_images and 0 not in imaged.shape:
            in_image = imaged.slices(outer)
            core_images = (self._probability(images.log_odds[in_image], imaged), images.brightness[in_image])
        return _BlockResult(self._draw(inner_cells), border_cells, not no_data.all(), unexamined, core_images)

    def _probability(self, log_odds: np.ndarray, core: Window) -> np.ndarray:
        """Return the rounded probability of the cells of `core`, with NaN outside the region."""
        probability = (sigmoid(log_odds) * _PROBABILITY_STEPS).round() / _PROBABILITY_STEPS
        if self._has_areas:  # otherwise the only cells outside are those that overhang the raster's edge
            in_region = cells_within(np.ones(core.shape, bool), core, self._region_in_cells)
            probability[~in_region] = np.nan
        return probability

    def _draw(self, cells: Cells) -> Objects:
        """Draw the cells, and drop the doubtful objects, unless the user has lowered the threshold to get those."""
        card = self.model.card
        objects = self._drawing.draw(cells)
        least_confidence = card.least_confidence if self.settings.threshold >= 0.5 else 0
        return objects[sigmoid(objects.features @ card.confidence) >= least_confidence]

    def _to_table(self, polygons: np.ndarray, features: np.ndarray) -> Table:
        clipped, owners = polygon_parts(clip(polygons, self.ortho.region if self._clips else self.ortho.grid.outline))
        confidence = sigmoid(features[owners] @ self.model.card.confidence)
        in_raster_crs = on_records(self.ortho.to_crs(clipped), self._records, self.ortho.grid.transform)
        return found_table(self.ortho, in_raster_crs, confidence, self.crs, self.settings.min_area)
