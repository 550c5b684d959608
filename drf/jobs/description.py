"""Descriptors as an image, or as attributes of superpixels or of any polygons."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from .. import descriptors
from ..arrays import reduce_cells
from ..errors import DrfError
from ..geometry.ground import Shapes, centres
from ..geometry.polygons import clip, overlapping_pairs, polygon_parts, rasterize_window
from ..geometry.tables import Table
from ..geometry.windows import WINDOW, Window
from ..imagery.ortho import Ortho, Picture
from ..imagery.radiometry import RGB
from ..imagery.source import Source
from ..models.descriptors import Describer
from ..models.model import Card
from ..outlines.objects import outline_regions
from ..output.rasters import RasterPlan
from ..progress import SILENT, Progress
from ..runtime.workers import ALL_CORES, Workers
from ..sites.graph import lattice
from ..sites.supports import Cut, Support

#: In working pixels: the widest polygon that can be described.
WIDEST = 3000


class Description:
    def __init__(
        self,
        source: Source,
        families: Sequence[str],
        support: Support,
        areas: Sequence[Shapes] = (),
        near_infrared: bool = False,
    ) -> None:
        self.ortho = Ortho(source, Card().pixel_size, (*RGB, "nir") if near_infrared else RGB, areas)
        windows, rng = self._blocks(WINDOW, 32), np.random.default_rng(0)
        samples = [self.ortho.read(windows[index]) for index in rng.permutation(len(windows))[:24]]
        if not any(each.valid.any() for each in samples):
            raise DrfError(f"{self.ortho.name} holds almost only no-data here. Give an area that has imagery.")
        self._describer = Describer(support, tuple(families), descriptors.learn(families, samples, rng))
        self._names = tuple(self._describer.describe(samples[0].padded(self._describer.layout.unit))[1])
        self._cells = Window.around(self.ortho.region).in_cells(support.stride)
        self.image = RasterPlan.of_cells(
            self.ortho.grid.transform, self.ortho.crs, self._cells, support.stride, self._names
        )

    def _blocks(self, side: int, unit: int) -> list[Window]:
        return [window for row in self.ortho.blocks(side, unit) for window in row]

    def _read(self, window: Window) -> tuple[Window, Picture]:
        outer = window.expand(self._describer.layout.margin)
        return outer, self.ortho.read(outer)

    def _image_block(self, window: Window) -> tuple[Window, np.ndarray]:
        outer, picture = self._read(window)
        sites, columns, _ = self._describer.describe(picture)
        core = window.in_cells(sites.cell).intersection(self._cells)
        inner = core.slices(outer.in_cells(sites.cell))
        bands = np.array([sites.paint(values)[inner] for values in columns.values()], np.float32)
        bands[:, ~reduce_cells(np.logical_or, picture.valid, sites.cell)[inner]] = np.nan
        return core.relative_to(self._cells), bands

    def as_image(
        self, workers: Workers = ALL_CORES, progress: Progress = SILENT
    ) -> Iterator[tuple[Window, np.ndarray]]:
        """The blocks of `image`."""
        layout = self._describer.layout
        return workers.map(self._image_block, self._blocks(layout.block, layout.unit), progress)

    def _site_block(self, window: Window) -> Table:
        outer, picture = self._read(window)
        sites, columns, _ = self._describer.describe(picture)
        core = window.in_cells(sites.cell)
        index = np.where(
            reduce_cells(np.logical_or, picture.valid, sites.cell), sites.paint(np.arange(sites.count)), -1
        )
        polygons, numbers = outline_regions(index[core.slices(outer.in_cells(sites.cell))], core, sites.cell)
        polygons, owners = polygon_parts(clip(polygons, self.ortho.region))
        return Table(
            self.ortho.to_crs(polygons),
            {name: values[numbers[owners]].astype(float) for name, values in columns.items()},
        )

    def as_sites(self, workers: Workers = ALL_CORES, progress: Progress = SILENT) -> Iterator[Table]:
        """Batches of the sites as polygons. One that crosses a block border comes in parts."""
        layout = self._describer.layout
        return workers.map(self._site_block, self._blocks(layout.block, layout.unit), progress)

    def _of_disjoint(self, polygons: np.ndarray) -> np.ndarray:
        window = Window.around(shapely.box(*shapely.total_bounds(polygons))).expand(4)
        picture, count = self.ortho.read(window), len(polygons)
        cut = Cut(
            lattice((1, count), 1), rasterize_window(polygons, window), count + 1, 1, lambda values, _: values[1:]
        )
        view = descriptors.View(picture, cut, self._describer.learned)
        features = descriptors.stack_features(descriptors.columns(self._describer.families, view))
        return np.where(view.counts[0] > 0, features, np.nan)

    def of_polygons(self, shapes: Shapes, workers: Workers = ALL_CORES, progress: Progress = SILENT) -> Table:
        """A row per polygon, describing the pixels inside it; NaN where it holds none."""
        polygons = clip(self.ortho.to_grid(shapes), self.ortho.region)
        batches = _disjoint_batches(polygons, self.ortho.grid.metres)
        features = np.full((len(polygons), len(self._names)), np.nan)
        described = workers.map(self._of_disjoint, [polygons[rows] for rows in batches], progress)
        for values, rows in zip(described, batches, strict=True):
            features[rows] = values
        # A polygon has no surroundings to compare with, so only the finest scale means anything.
        named = zip(self._names, features.T, strict=True)
        columns = {name[:-2]: values for name, values in named if name.endswith("_1") and name != "alignment_1"}
        return Table(shapes.polygons, columns, np.arange(len(polygons)))


def _disjoint_batches(polygons: np.ndarray, metres: float) -> list[np.ndarray]:
    """The indices of the polygons, in batches that lie close together and do not overlap."""
    present = np.flatnonzero(~shapely.is_empty(polygons))
    polygons = polygons[present]
    if np.ptp(shapely.bounds(polygons).reshape(-1, 2, 2), axis=1).max(initial=0) > WIDEST:
        raise DrfError(f"A polygon is over {WIDEST * metres:,.0f} m across, the limit for describing. Split it.")
    layers = np.zeros(len(polygons), int)
    for later, earlier in zip(*overlapping_pairs(polygons), strict=True):
        layers[later] = max(layers[later], layers[earlier] + 1)
    batch = np.unique(np.column_stack([centres(polygons) // (2 * WINDOW), layers]), axis=0, return_inverse=True)[
        1
    ].ravel()
    return np.split(present[np.argsort(batch, kind="stable")], np.cumsum(np.bincount(batch)))[:-1]
