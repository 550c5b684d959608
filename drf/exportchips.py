"""Cutting random chips with site labels, in the layout that `drf train-chips` reads."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import shapely
from scipy import ndimage

from .chips import format_labels, mostly, touched_sites
from .errors import DrfError
from .ground import Shapes
from .imagery.ortho import GREY, Ortho
from .imagery.source import Source
from .imagery.windows import WINDOW, Window
from .labels import UNKNOWN, Labels
from .learning.examples import LABEL_SITE, NO_STRUCTURE
from .models.model import Card
from .output.publication import staged
from .polygons import affine, as_array, burn, polygon_parts
from .progress import SILENT, Progress

MOST_CHIPS = 10_000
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
        window = Window.around(affine(Window(0, 0, WINDOW, WINDOW).box, matrix)).grown(1)
        picture, to_window = self.ortho.read(window), np.linalg.inv(window.from_pixels) @ matrix
        centres = np.vstack([np.indices((WINDOW, WINDOW))[::-1] + 0.5, np.ones((1, WINDOW, WINDOW))])
        places = np.tensordot(to_window[1::-1], centres, 1) - 0.5
        valid = ndimage.map_coordinates(picture.valid, places, order=0)
        near = self.tree.query(window.box)
        near = near[np.argsort(self.values[near] == 1, kind="stable")]
        values = np.append(0, self.values[near])[burn(affine(self.polygons[near], np.linalg.inv(matrix)), valid.shape)]
        if valid.mean() < _LEAST_VALID or (values == UNKNOWN).any():
            return None
        bands = [
            ndimage.map_coordinates(band, places, order=1, cval=GREY) for band in np.moveaxis(picture.pixels, 2, 0)
        ]
        # A site grid's squares already stand for all that touches them.
        marked = mostly if self.coarse else touched_sites
        return np.dstack(bands), np.where(marked((values == 1) & valid), 1, 2 * marked((values > 0) & valid))


def export_chips(
    source: Source,
    labels: Labels,
    area: Shapes | None,
    folder: Path,
    write_jpeg: Callable[[Path, np.ndarray], None],
    count: int = 100,
    rotate: bool = False,
    seed: int = 0,
    progress: Progress = SILENT,
) -> None:
    """Write `count` pairs of NNN.jpg and NNN.txt. All structures in the area must be labelled."""
    if not 1 <= count <= MOST_CHIPS or seed < 0:
        raise DrfError(f"The number of chips must be 1 to {MOST_CHIPS:,}, and the seed at least 0.")
    if any(path.stem.isdigit() for path in folder.glob("*.*")):
        raise DrfError(f"{folder} already holds chips. Choose an empty folder, so that none is overwritten.")
    ortho, done = Ortho(source, Card().pixel_size, areas=[area] if area else []), 0
    cutter = _Cutter(ortho, labels)
    with staged(folder / "000.jpg") as first:
        for matrix in islice(_placements(cutter.ground, rotate, np.random.default_rng(seed)), count * _TRIES_PER_CHIP):
            progress.report(done / count)
            if matrix is not None and (chip := cutter.cut(matrix)):
                write_jpeg(first.with_name(f"{done:03}.jpg"), chip[0])
                first.with_name(f"{done:03}.txt").write_text(format_labels(chip[1]))
                done += 1
            if done == count:
                return
        side = WINDOW * ortho.grid.metres * (2**0.5 if rotate else 1)
        raise DrfError(f"Only {done} of {count} chips fit. They need labelled imagery at least {side:.0f} m across.")
