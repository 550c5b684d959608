"""Cutting random chips with site labels, in the layout that `drf train-chips` reads."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import shapely
from scipy import ndimage

from ..errors import DrfError
from ..geometry.polygons import affine, as_array, polygon_parts, rasterize_polygons
from ..geometry.windows import WINDOW, Window
from ..imagery.ortho import GREY, Ortho
from ..labels.layers import UNKNOWN, Labels, choose_labels
from ..labels.site_files import LABEL_SITE, format_labels, majority_per_site, touched_sites
from ..learning.examples import NO_STRUCTURE
from ..models.model import Card
from ..options import (
    CHIP_COUNT,
    SEED,
)
from ..progress import SILENT, Progress
from .host import Figures, File, Host, Overrides, Polygons, Raster, read_limits

_TRIES_PER_CHIP = 200
_LEAST_VALID = 0.75


def _placements(ground: shapely.Geometry, rotate: bool, rng: np.random.Generator) -> Iterator[np.ndarray | None]:
    """Matrices from a chip's pixels to working pixels; None for each try that does not fit in `ground`."""
    parts, square = polygon_parts(as_array(ground))[0], Window(0, 0, WINDOW, WINDOW).box
    roomy, odds = ground.buffer(0.5), shapely.area(parts) / ground.area
    shapely.prepare(roomy)
    while len(parts):
        low, high = np.reshape(rng.choice(parts, p=odds).bounds, (2, 2))
        angle = rng.uniform(0, 2 * np.pi) if rotate else 0
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        corner = low + WINDOW / 2 + rng.random(2) * (high - low - WINDOW) - turn @ [WINDOW / 2, WINDOW / 2]
        corner = corner if rotate else (corner / LABEL_SITE).round() * LABEL_SITE
        matrix = np.vstack([np.column_stack([turn, corner]), [0, 0, 1]])
        yield matrix if roomy.contains(affine(square, matrix)) else None


class _Cutter:
    def __init__(self, ortho: Ortho, labels: Labels) -> None:
        self.ortho, self.coarse = ortho, labels.coarse
        self.polygons, owners = polygon_parts(ortho.to_grid(labels.shapes))
        self.values = (labels.classes if labels.others is None else np.where(labels.others, 2, labels.classes))[owners]
        self.tree = shapely.STRtree(self.polygons)
        if not (self.values[self.tree.query(ortho.region, predicate="intersects")] > 0).any():
            raise DrfError(NO_STRUCTURE)

    @property
    def ground(self) -> shapely.Geometry:
        if not self.coarse:
            return self.ortho.region
        return self.ortho.region & shapely.union_all(shapely.set_precision(self.polygons[self.values != UNKNOWN], 0.01))

    def cut(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """A chip's pixels and site labels; None if too much of it has no imagery, or any of it no label."""
        window = Window.around(affine(Window(0, 0, WINDOW, WINDOW).box, matrix)).expand(1)
        picture, to_window = self.ortho.read(window), np.linalg.inv(window.from_pixels) @ matrix
        centres = np.vstack([np.indices((WINDOW, WINDOW))[::-1] + 0.5, np.ones((1, WINDOW, WINDOW))])
        places = np.tensordot(to_window[1::-1], centres, 1) - 0.5
        valid = ndimage.map_coordinates(picture.valid, places, order=0)
        near = self.tree.query(window.box)
        near = near[np.argsort(self.values[near] == 1, kind="stable")]
        values = np.append(0, self.values[near])[
            rasterize_polygons(affine(self.polygons[near], np.linalg.inv(matrix)), valid.shape)
        ]
        if valid.mean() < _LEAST_VALID or (values == UNKNOWN).any():
            return None
        bands = [
            ndimage.map_coordinates(band, places, order=1, cval=GREY) for band in np.moveaxis(picture.pixels, 2, 0)
        ]
        # A site grid's squares already stand for all that touches them.
        marked = majority_per_site if self.coarse else touched_sites
        return np.dstack(bands), np.where(marked((values == 1) & valid), 1, 2 * marked((values > 0) & valid))


def exportchips(
    host: Host,
    raster: Raster,
    labels: Polygons,
    output: File,
    *,
    area: Polygons | None = None,
    count: int = CHIP_COUNT.default,
    rotate: bool = False,
    field: str | None = None,
    positive: Collection[object] | None = None,
    seed: int = SEED.default,
    crs: str | None = None,
    bands: Sequence[int] | None = None,
    pixel_size: float | None = None,
    progress: Progress = SILENT,
) -> Figures:
    """Cut random chips of 256 × 256 pixels, as NNN.jpg with their site labels in NNN.txt.

    All structures in the area must be labelled.

    Returns
    -------
    Result
        `count`, the number of chips.

    Raises
    ------
    DrfError
        If the folder holds chips already, too few fit on the labelled ground, or an input cannot be read.

    Examples
    --------
    >>> from drf import api
    >>> api.exportchips("ortho.tif", "buildings.gpkg", "chips", count=3)
    {'count': 3}
    """
    if any(path.stem.isdigit() for path in Path(output).glob("*.*")):
        raise DrfError(f"{output} already holds chips. Choose an empty folder, so that none is overwritten.")
    layer = host.layer(labels)
    limits = read_limits(host, area)
    ortho = Ortho(host.raster(raster, Overrides(crs, bands, pixel_size), limits), Card().pixel_size, areas=limits)
    cutter = _Cutter(ortho, choose_labels(layer.table, layer.shapes.crs, layer.shapes.name, field, positive or ()))
    placements = _placements(cutter.ground, rotate, np.random.default_rng(seed))
    done = 0
    with host.outputs.file(Path(output, "000.jpg")) as first:
        for matrix in islice(placements, count * _TRIES_PER_CHIP):
            progress.report(done / count)
            if matrix is not None and (chip := cutter.cut(matrix)):
                pixels, site_labels = chip
                host.write_jpeg(first.with_name(f"{done:03}.jpg"), pixels)
                first.with_name(f"{done:03}.txt").write_text(format_labels(site_labels))
                done += 1
            if done == count:
                return {"count": count}
    side = WINDOW * ortho.grid.metres * (2**0.5 if rotate else 1)
    raise DrfError(f"Only {done} of {count} chips fit. They need labelled imagery at least {side:.0f} m across.")
