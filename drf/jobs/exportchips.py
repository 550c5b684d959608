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
from ..imagery.grid import SITE_GRID
from ..imagery.ortho import GREY, Ortho
from ..labels.layers import UNKNOWN, Labels, choose_labels
from ..labels.site_files import LABEL_SITE, format_labels, majority_per_site, touched_sites
from ..learning.examples import NO_STRUCTURE
from ..options import (
    CHIP_COUNT,
    SEED,
)
from ..progress import SILENT, Progress
from .host import Figures, File, Host, Overrides, Polygons, Raster, read_limits

#: The value of a structure that counts, in a label file.
_STRUCTURE = 1
#: The value of any other structure.
_OTHER_STRUCTURE = 2

# The numbers below were set by judgement.

#: How many random placements are tried for each chip asked for, before the job gives up.
_TRIES_PER_CHIP = 200
#: The share of a chip that must have imagery.
_MIN_VALID_SHARE = 0.75
#: How far a chip may overhang the labelled ground, in working pixels.
_MAX_OVERHANG = 0.5
#: A site grid's squares are snapped to this precision, in working pixels, so that they dissolve without gaps.
_SNAP_PRECISION = 0.01


def _placements(ground: shapely.Geometry, rotate: bool, rng: np.random.Generator) -> Iterator[np.ndarray | None]:
    """Yield random matrices from a chip's pixels to working pixels; None for each try that does not fit in `ground`."""
    parts, _ = polygon_parts(as_array(ground))
    area_shares = shapely.area(parts) / ground.area
    chip = Window(0, 0, WINDOW, WINDOW).box
    allowed = ground.buffer(_MAX_OVERHANG)
    shapely.prepare(allowed)
    while len(parts):
        part = rng.choice(parts, p=area_shares)
        low, high = np.reshape(part.bounds, (2, 2))
        angle = rng.uniform(0, 2 * np.pi) if rotate else 0
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        centre = low + WINDOW / 2 + rng.random(2) * (high - low - WINDOW)
        corner = centre - rotation @ [WINDOW / 2, WINDOW / 2]
        if not rotate:  # the chip's sites then coincide with those of a site grid
            corner = (corner / LABEL_SITE).round() * LABEL_SITE
        matrix = np.vstack([np.column_stack([rotation, corner]), [0, 0, 1]])
        yield matrix if allowed.contains(affine(chip, matrix)) else None


class _ChipCutter:
    """Cuts chips, with their site labels, from an orthophoto and label polygons."""

    def __init__(self, ortho: Ortho, labels: Labels) -> None:
        self.ortho = ortho
        self.is_site_grid = labels.is_site_grid
        self.polygons, owners = polygon_parts(ortho.to_grid(labels.shapes))
        values = labels.classes if labels.others is None else np.where(labels.others, _OTHER_STRUCTURE, labels.classes)
        self.values = values[owners]
        self.tree = shapely.STRtree(self.polygons)
        in_region = self.tree.query(ortho.region, predicate="intersects")
        if not (self.values[in_region] > 0).any():
            raise DrfError(NO_STRUCTURE)

    @property
    def labelled_ground(self) -> shapely.Geometry:
        """The whole region, or for a site grid its labelled squares, in working pixels."""
        if not self.is_site_grid:
            return self.ortho.region
        squares = shapely.set_precision(self.polygons[self.values != UNKNOWN], _SNAP_PRECISION)
        return self.ortho.region & shapely.union_all(squares)

    def _rasterize_labels(self, matrix: np.ndarray, window: Window) -> np.ndarray:
        """Return the label of each pixel of the chip that `matrix` places within `window`; 0 off all polygons."""
        nearby = self.tree.query(window.box)
        # Structures that count are drawn last, on top of any others.
        nearby = nearby[np.argsort(self.values[nearby] == _STRUCTURE, kind="stable")]
        in_chip = affine(self.polygons[nearby], np.linalg.inv(matrix))
        polygon_numbers = rasterize_polygons(in_chip, (WINDOW, WINDOW))
        return np.append(np.intp(0), self.values[nearby])[polygon_numbers]

    def cut(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return a chip's pixels and site labels; None if too much of it has no imagery, or any of it no label."""
        window = Window.around(affine(Window(0, 0, WINDOW, WINDOW).box, matrix)).expand(1)
        picture = self.ortho.read(window)
        to_window = np.linalg.inv(window.from_pixels) @ matrix
        # From (column, row, 1) at the centres of the chip's pixels to the (row, column) indices that SciPy takes.
        centres = np.vstack([np.indices((WINDOW, WINDOW))[::-1] + 0.5, np.ones((1, WINDOW, WINDOW))])
        coordinates = np.tensordot(to_window[1::-1], centres, 1) - 0.5
        valid = ndimage.map_coordinates(picture.valid, coordinates, order=0)
        values = self._rasterize_labels(matrix, window)
        if valid.mean() < _MIN_VALID_SHARE or (values == UNKNOWN).any():
            return None
        planes = np.moveaxis(picture.pixels, 2, 0)
        pixels = np.dstack([ndimage.map_coordinates(plane, coordinates, order=1, cval=GREY) for plane in planes])
        # A site grid's squares already stand for all that touches them.
        per_site = majority_per_site if self.is_site_grid else touched_sites
        has_structure = per_site((values == _STRUCTURE) & valid)
        has_any_structure = per_site((values > 0) & valid)
        return pixels, np.where(has_structure, _STRUCTURE, _OTHER_STRUCTURE * has_any_structure)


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
    source = host.raster(raster, Overrides(crs, bands, pixel_size), limits)
    ortho = Ortho(source, SITE_GRID, areas=limits)
    chosen = choose_labels(layer.table, layer.shapes.crs, layer.shapes.name, field, positive or ())
    cutter = _ChipCutter(ortho, chosen)
    placements = _placements(cutter.labelled_ground, rotate, np.random.default_rng(seed))
    done = 0
    # Files written beside the first one's draft are published with it.
    with host.outputs.file(Path(output, "000.jpg")) as first_draft:
        for matrix in islice(placements, count * _TRIES_PER_CHIP):
            progress.report(done / count)
            chip = None if matrix is None else cutter.cut(matrix)
            if chip:
                pixels, site_labels = chip
                host.write_jpeg(first_draft.with_name(f"{done:03}.jpg"), pixels)
                first_draft.with_name(f"{done:03}.txt").write_text(format_labels(site_labels))
                done += 1
            if done == count:
                return {"count": count}
    needed_m = WINDOW * ortho.grid.metres * (2**0.5 if rotate else 1)
    raise DrfError(f"Only {done} of {count} chips fit. They need labelled imagery at least {needed_m:.0f} m across.")
