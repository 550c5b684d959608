"""Descriptors as an image, or as attributes of superpixels or of any polygons."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely

from .. import descriptors
from ..arrays import reduce_cells
from ..encoder.encoder import Encoder
from ..errors import DrfError
from ..geometry.ground import Shapes, centres
from ..geometry.polygons import clip, overlapping_pairs, polygon_parts, rasterize_window
from ..geometry.tables import Table
from ..geometry.windows import WINDOW, Window
from ..imagery.grid import SITE_GRID
from ..imagery.ortho import Ortho, Picture
from ..imagery.radiometry import RGB
from ..imagery.source import Source
from ..models.descriptors import Describer
from ..network.architecture import PATCH
from ..outlines.objects import outline_regions
from ..output.rasters import RasterPlan
from ..progress import SILENT, Progress
from ..runtime.workers import ALL_CORES, Workers
from ..sites.graph import lattice
from ..sites.supports import Cut, Support

# The numbers below were set by judgement. Lengths are in working pixels.

#: The widest polygon that can be described, since each is read whole.
MAX_POLYGON_WIDTH = 3000
#: How many random windows the descriptor families learn from, as `words` does its vocabulary.
_SAMPLE_WINDOWS = 24
#: The corners of those windows lie on multiples of this.
_SAMPLE_UNIT = 32
#: The context that is read around polygons, for the descriptors' filters.
_POLYGON_MARGIN = 4
#: Polygons whose centres lie in one square of this side are read together.
_BATCH_SIDE = 2 * WINDOW

#: How the name of a descriptor ends at its finest scale.
_FINEST_SCALE = "_1"


class Description:
    """Some descriptor families on one raster. Creating it checks the input and learns what the families need."""

    def __init__(
        self,
        source: Source,
        families: Sequence[str],
        support: Support,
        areas: Sequence[Shapes] = (),
        near_infrared: bool = False,
    ) -> None:
        channels = (*RGB, "nir") if near_infrared else RGB
        self.ortho = Ortho(source, SITE_GRID, channels, areas)
        windows = self._blocks(WINDOW, _SAMPLE_UNIT)
        rng = np.random.default_rng(0)
        chosen = rng.permutation(len(windows))[:_SAMPLE_WINDOWS]
        samples = [self.ortho.read(windows[index]) for index in chosen]
        if not any(sample.valid.any() for sample in samples):
            raise DrfError(f"{self.ortho.name} holds almost only no-data here. Give an area that has imagery.")
        self._describer = Describer(support, tuple(families), descriptors.learn(families, samples, rng))
        _, columns, _ = self._describer.describe(samples[0].padded(self._describer.layout.unit))
        self._names = tuple(columns)
        self._image_window = Window.around(self.ortho.region).in_cells(support.stride)
        #: The descriptor image, with a pixel per cell and a band per descriptor.
        self.image = RasterPlan.of_cells(
            self.ortho.grid.transform, self.ortho.crs, self._image_window, support.stride, self._names
        )

    def use_encoder(self, encoder: Encoder | None, for_polygons: bool) -> None:
        """Give it the encoder, if its families need that. Until then, their tokens are 0."""
        if encoder and for_polygons:
            encoder = Encoder(encoder.path, WINDOW // PATCH)
        self._describer = replace(self._describer, encoder=encoder)

    def _blocks(self, side: int, unit: int) -> list[Window]:
        return [block for row in self.ortho.blocks(side, unit) for block in row]

    def _read_with_margin(self, block: Window) -> tuple[Window, Picture]:
        outer = block.expand(self._describer.layout.margin)
        return outer, self.ortho.read(outer)

    def _block_as_image(self, block: Window) -> tuple[Window, np.ndarray]:
        outer, picture = self._read_with_margin(block)
        sites, columns, _ = self._describer.describe(picture)
        core = block.in_cells(sites.cell).intersection(self._image_window)
        in_core = core.slices(outer.in_cells(sites.cell))
        bands = np.array([sites.paint(values)[in_core] for values in columns.values()], np.float32)
        has_data = reduce_cells(np.logical_or, picture.valid, sites.cell)
        bands[:, ~has_data[in_core]] = np.nan
        return core.relative_to(self._image_window), bands

    def as_image(
        self, workers: Workers = ALL_CORES, progress: Progress = SILENT
    ) -> Iterator[tuple[Window, np.ndarray]]:
        """Yield each block's window in `image`, and its values shaped (bands, rows, columns)."""
        layout = self._describer.layout
        return workers.map(self._block_as_image, self._blocks(layout.block, layout.unit), progress)

    def _block_as_sites(self, block: Window) -> Table:
        outer, picture = self._read_with_margin(block)
        sites, columns, _ = self._describer.describe(picture)
        core = block.in_cells(sites.cell)
        in_core = core.slices(outer.in_cells(sites.cell))
        has_data = reduce_cells(np.logical_or, picture.valid, sites.cell)
        site_of_cell = np.where(has_data, sites.paint(np.arange(sites.count)), -1)
        outlines, site_of_outline = outline_regions(site_of_cell[in_core], core, sites.cell)
        polygons, owners = polygon_parts(clip(outlines, self.ortho.region))
        site_of_polygon = site_of_outline[owners]
        attributes = {name: values[site_of_polygon].astype(float) for name, values in columns.items()}
        return Table(self.ortho.to_crs(polygons), attributes)

    def as_sites(self, workers: Workers = ALL_CORES, progress: Progress = SILENT) -> Iterator[Table]:
        """Yield batches of the sites as polygons. One that crosses a block border comes in parts."""
        layout = self._describer.layout
        return workers.map(self._block_as_sites, self._blocks(layout.block, layout.unit), progress)

    def _describe_disjoint(self, polygons: np.ndarray) -> np.ndarray:
        """Return the features, shaped (polygons, names), of polygons in working pixels that do not overlap."""
        window = Window.around(shapely.box(*shapely.total_bounds(polygons))).expand(_POLYGON_MARGIN)
        if self._describer.encoder:
            # A token sees all of its window. With fixed windows, it does not depend on the other polygons.
            window = Window.around(window.box, WINDOW)
        picture = self.ortho.read(window)
        count = len(polygons)
        # Each polygon is a site. Rasterising numbers them from 1, so pooling drops number 0, the background.
        sites = lattice((1, count), 1)
        cut = Cut(sites, rasterize_window(polygons, window), count + 1, 1, lambda values, _: values[1:])
        view = self._describer.view(picture, cut)
        features = descriptors.stack_features(descriptors.columns(self._describer.families, view))
        return np.where(view.counts[0] > 0, features, np.nan)

    def of_polygons(self, shapes: Shapes, workers: Workers = ALL_CORES, progress: Progress = SILENT) -> Table:
        """Return a row per polygon that describes the pixels inside it; NaN where it holds none."""
        polygons = clip(self.ortho.to_grid(shapes), self.ortho.region)
        batches = _disjoint_batches(polygons, self.ortho.grid.metres)
        features = np.full((len(polygons), len(self._names)), np.nan)
        described = workers.map(self._describe_disjoint, [polygons[rows] for rows in batches], progress)
        for values, rows in zip(described, batches, strict=True):
            features[rows] = values
        # A polygon has no coarser scales, so only the finest is kept, without the alignment between scales.
        columns = {
            name.removesuffix(_FINEST_SCALE): values
            for name, values in zip(self._names, features.T, strict=True)
            if name.endswith(_FINEST_SCALE) and name != "alignment_1"
        }
        return Table(shapes.polygons, columns, np.arange(len(polygons)))


def _disjoint_batches(polygons: np.ndarray, pixel_metres: float) -> list[np.ndarray]:
    """Return the indices of the polygons that are not empty, in batches that lie close together and do not overlap."""
    not_empty = np.flatnonzero(~shapely.is_empty(polygons))
    polygons = polygons[not_empty]
    extents = np.ptp(shapely.bounds(polygons).reshape(-1, 2, 2), axis=1)
    if extents.max(initial=0) > MAX_POLYGON_WIDTH:
        limit_m = MAX_POLYGON_WIDTH * pixel_metres
        raise DrfError(f"A polygon is over {limit_m:,.0f} m across, the limit for describing. Split it.")
    # Each polygon gets a higher level than all the earlier ones that it overlaps.
    levels = np.zeros(len(polygons), int)
    for later, earlier in zip(*overlapping_pairs(polygons), strict=True):
        levels[later] = max(levels[later], levels[earlier] + 1)
    keys = np.column_stack([centres(polygons) // _BATCH_SIDE, levels])
    batch = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    by_batch = not_empty[np.argsort(batch, kind="stable")]
    batch_ends = np.cumsum(np.bincount(batch))
    return np.split(by_batch, batch_ends)[:-1]
