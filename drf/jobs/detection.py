"""Detection, which several jobs share: blocks of imagery become fields, labelled cells and then polygons."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import shapely

from ..arrays import logit, reduce_cells, sigmoid
from ..errors import DrfError
from ..field.inference import min_cut
from ..geometry.ground import Crs, Shapes
from ..geometry.polygons import affine, as_array, cells_within, clip, polygon_parts, repair_polygons
from ..geometry.tables import Table, spool_tables
from ..geometry.windows import Window
from ..imagery.ortho import Ortho, Picture
from ..imagery.source import Source
from ..models.model import Model
from ..options import MIN_AREA, OUTLINE, THRESHOLD
from ..outlines.cells import CellImages, Cells, gather_cells
from ..outlines.objects import REACH_M, Objects, draw_objects, outline_regions
from ..outlines.stitching import Stitcher, split_at_border
from ..outlines.trimming import Trimmer
from ..output.rasters import RasterPlan, RasterWriter
from ..progress import SILENT, Progress
from ..runtime.workers import ALL_CORES, Workers

#: Takes a block's place on `Detection.image`, and its probability and brightness per cell (NaN off data).
Watcher = Callable[[Window, np.ndarray, np.ndarray], object]


@dataclass(frozen=True)
class Settings:
    threshold: float = THRESHOLD.default
    min_area: float = MIN_AREA.default
    outline: str = OUTLINE.default


DEFAULTS = Settings()


@dataclass(frozen=True)
class _Block:
    finished: Objects
    unfinished: Cells
    seen: bool
    unexamined: np.ndarray
    images: tuple[np.ndarray, np.ndarray] | None


def label_cells(
    model: Model, picture: Picture, usable: np.ndarray, threshold: float, core: Window | None = None
) -> CellImages:
    """The most probable labelling of a picture. Only cells whose pixels are all `usable` can be found."""
    cell = model.layout.cell
    void = ~reduce_cells(np.logical_and, usable, cell)
    green = picture.pixels[..., 1].astype(np.min_scalar_type(255 * cell**2))
    brightness = (reduce_cells(np.add, green, cell) // cell**2).astype(np.uint8)
    if void.all():
        return CellImages(~void, ~void, np.full(void.shape, np.nan, np.float32), brightness)
    field = model.field(picture, -float(logit(threshold)), core)
    paint = field.sites.paint
    found = paint(min_cut(field)) & ~void
    log_odds = paint(field.association) + np.float32(logit(threshold))
    log_odds[void] = np.nan
    return CellImages(found, paint(field.on_walls()), log_odds, brightness)


class Detection:
    """One model on one raster. Creating it checks the input; `run` does the work."""

    def __init__(
        self,
        source: Source,
        model: Model,
        settings: Settings = DEFAULTS,
        areas: Sequence[Shapes] = (),
        target: Crs | None = None,
    ) -> None:
        self.model, self.settings = model, settings
        self.ortho = Ortho(source, model.card.pixel_size, model.card.channels, areas)
        if target and not self.ortho.crs:
            raise DrfError(f"{self.ortho.name} has no CRS to convert from. Assign one, or leave the target CRS out.")
        #: Of the polygons.
        self.crs = target or self.ortho.crs
        self._cell = model.layout.cell
        self._reach = max(1, round(REACH_M / (self._cell * model.card.pixel_size)))
        self._with_images = False
        self.image_window = Window.around(self.ortho.region).in_cells(self._cell)
        self._region_in_cells = affine(self.ortho.region, np.diag([1 / self._cell, 1 / self._cell, 1]))
        # Blocks reach past the region by different amounts, so buildings are cut off at one distance from it, far
        # enough that the cut seldom sways their walls.
        around = shapely.simplify(self._region_in_cells, self._reach / 4).buffer(3 * self._reach, quad_segs=2)
        self._surroundings = around & self.image_window.box
        #: The probability image, with a pixel per cell.
        self.image = RasterPlan.of_cells(
            self.ortho.grid.transform, self.ortho.crs, self.image_window, self._cell, ("probability",)
        )
        #: After `run`: the ground, in the raster's CRS, for which a web layer gave no picture.
        self.unexamined = Table(np.empty(0, object), {"area_m2": np.empty(0)})

    def run(
        self, workers: Workers = ALL_CORES, progress: Progress = SILENT, watch: Watcher | None = None
    ) -> Iterator[Table]:
        """Batches of polygons, with `id`, `area_m2` and `confidence`. There is at least one."""
        count = 0
        for table in self._batches(workers, progress, watch):
            yield Table(table.geometries, {"id": np.arange(len(table)) + count + 1, **table.columns})
            count += len(table)

    @contextmanager
    def run_and_spool(
        self, workers: Workers, progress: Progress, image: RasterWriter | None
    ) -> Iterator[Iterator[Table]]:
        """Run to the end, with the probability written to `image` and that closed, then give the polygons."""
        with ExitStack() as writing:
            write = writing.enter_context(image) if image else None
            watch = None if write is None else lambda window, probability, _: write(window, probability[None])
            with spool_tables(self.run(workers, progress, watch)) as tables:
                writing.close()
                yield tables

    def _batches(self, workers: Workers, progress: Progress, watch: Watcher | None) -> Iterator[Table]:
        layout, self._with_images = self.model.layout, watch is not None
        ground = affine(self._surroundings, np.diag([self._cell, self._cell, 1]))
        rows = self.ortho.blocks(layout.block, layout.unit, ground)
        windows = [window for row in rows for window in row]
        next_tops = [min(window.top for window in row) / self._cell for row in rows[1:]] + [math.inf]
        # Where the next block of its row begins, and the next row, in cells.
        onward = [
            (left, top)
            for row, top in zip(rows, next_tops, strict=True)
            for left in [*(window.left / self._cell for window in row[1:]), math.inf]
        ]
        stitcher, trimmer, seen, unexamined = Stitcher(), Trimmer(), False, list[shapely.Polygon]()
        blocks = workers.map(self._examine, windows, progress)
        for block, window, (next_column, next_row) in zip(blocks, windows, onward, strict=True):
            trimmer.add(block.finished)
            for cells in stitcher.add(block.unfinished, next_column, next_row):
                trimmer.add(self._drawn(cells))
            seen |= block.seen
            unexamined.extend(block.unexamined)
            if watch and block.images:
                watch(self._core(window).relative_to(self.image_window), *block.images)
            if next_column == math.inf:
                yield self._placed(*trimmer.release((stitcher.first_row(next_row) - self._reach) * self._cell))
        self._report_gaps(seen, unexamined, progress)

    def _report_gaps(self, seen: bool, unexamined: list[shapely.Geometry], progress: Progress) -> None:
        name = self.ortho.name
        if not seen and self.ortho.remote:
            raise DrfError(f"No imagery could be read from {name}. Check the connection, and that it covers the area.")
        if not seen:
            progress.warn(f"{name} holds only no-data in the area examined.")
        missing = shapely.union_all(unexamined) & self.ortho.region
        ground = self.ortho.to_crs(polygon_parts(as_array(missing))[0])
        self.unexamined = Table(ground, {"area_m2": self.ortho.areas_m2(ground)})
        if len(ground):
            area, outline = self.unexamined.columns["area_m2"].sum(), shapely.multipolygons(ground).wkt
            progress.warn(
                f"{area:,.0f} m² were not examined, because {name} gave no imagery there. "
                f"That ground may hold buildings. Its outline: {outline:.2000}"
            )

    def _core(self, window: Window) -> Window:
        return window.in_cells(self._cell).intersection(self.image_window)

    def _examine(self, window: Window) -> _Block:
        layout, raster = self.model.layout, self.ortho.grid.window
        outer = window.expand(layout.margin).intersection(Window.around(raster.box, layout.unit))
        picture = self.ortho.read(outer)
        # A cell that only overhangs the raster's edge is whole; the polygons are clipped there.
        usable = np.ones_like(picture.valid)
        on_raster = outer.intersection(raster).slices(outer)
        usable[on_raster] = picture.valid[on_raster]
        images = label_cells(self.model, picture, usable, self.settings.threshold, window.relative_to(outer))
        outer, core = outer.in_cells(self._cell), self._core(window)
        inner = core.slices(outer)
        images.found[inner] = cells_within(images.found[inner], core, self._surroundings)
        cells = gather_cells(images, outer, core, self._reach)
        finished, unfinished = split_at_border(cells, core)
        void = np.isnan(images.log_odds[inner])
        unexamined = outline_regions(void - 1, core, self._cell)[0] if self.ortho.remote else np.empty(0, object)
        watched = (
            (self._probability(images.log_odds[inner], core), images.brightness[inner]) if self._with_images else None
        )
        return _Block(self._drawn(finished), unfinished, not void.all(), unexamined, watched)

    def _probability(self, log_odds: np.ndarray, core: Window) -> np.ndarray:
        probability = (sigmoid(log_odds) * 256).round() / 256  # few levels compress well
        probability[~cells_within(np.ones(core.shape, bool), core, self._region_in_cells)] = np.nan
        return probability

    def _drawn(self, cells: Cells) -> Objects:
        settings, merging = self.settings, self.model.card.merging
        return draw_objects(cells, settings.outline, settings.threshold, self._cell, self.ortho.grid.metres, merging)

    def _placed(self, polygons: np.ndarray, features: np.ndarray) -> Table:
        """On the caller's thread, since workers end and so must not transform coordinates: see `lasting_threads`."""
        settings, card = self.settings, self.model.card
        polygons, owners = polygon_parts(clip(polygons, self.ortho.region))
        in_crs = self.ortho.to_crs(polygons)
        # Rounding in the move can make a ring that only just cleared itself touch.
        moved = Shapes(in_crs, self.ortho.crs, self.ortho.name).to_crs(self.crs)
        # A building that the antimeridian cuts stays one row.
        whole = shapely.get_type_id(moved) == shapely.GeometryType.MULTIPOLYGON
        moved = repair_polygons(moved)
        final, index = polygon_parts(moved[~whole])
        final = np.append(final, moved[whole])
        index = np.append(np.flatnonzero(~whole)[index], np.flatnonzero(whole))
        confidence = sigmoid(features @ card.confidence)[owners][index]
        areas = self.ortho.areas_m2(in_crs)[index]
        areas *= shapely.area(final) / np.bincount(index, shapely.area(final))[index]
        table = Table(final, {"area_m2": areas.round(2), "confidence": confidence.round(3)})
        # Whoever lowers the threshold wants the doubtful objects too.
        least = card.least_confidence if settings.threshold >= 0.5 else 0
        return table[(areas >= max(settings.min_area, 0.01)) & (confidence >= least)]
