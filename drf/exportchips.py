"""Cutting random chips with site labels, in the layout that `drf train-chips` reads."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import shapely
from scipy import ndimage

from .chips import format_labels, touched_sites
from .errors import DrfError
from .ground import Shapes
from .imagery.ortho import GREY, Ortho
from .imagery.source import Source
from .imagery.windows import WINDOW, Window
from .labels import UNKNOWN, Labels
from .learning.examples import LABEL_SITE
from .models.model import Card
from .polygons import affine, burn
from .progress import SILENT, Progress
from .staging import staged

MOST_CHIPS = 10_000
_TRIES_PER_CHIP = 200
_LEAST_VALID = 0.75


def _placements(ground: shapely.Geometry, rotate: bool, rng: np.random.Generator) -> Iterator[np.ndarray | None]:
    """Matrices from a chip's pixels to working pixels; None for each try that does not fit in `ground`."""
    bounds, square = np.reshape(ground.bounds, (2, 2)), Window(0, 0, WINDOW, WINDOW).box
    roomy = ground.buffer(0.5)
    shapely.prepare(roomy)
    while True:
        angle = rng.uniform(0, 2 * np.pi) if rotate else 0
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        centre = bounds[0] + WINDOW / 2 + rng.random(2) * (bounds[1] - bounds[0] - WINDOW)
        corner = centre - turn @ [WINDOW / 2, WINDOW / 2]
        matrix = np.vstack(
            [np.column_stack([turn, corner if rotate else (corner / LABEL_SITE).round() * LABEL_SITE]), [0, 0, 1]]
        )
        yield matrix if roomy.contains(affine(square, matrix)) else None


def _chips(
    ortho: Ortho, labels: Labels, count: int, rotate: bool, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray] | None]:
    polygons, classes = ortho.to_grid(labels.shapes), labels.classes
    tree, ground = shapely.STRtree(polygons), ortho.region
    if labels.coarse:
        ground &= shapely.union_all(shapely.set_precision(polygons[classes != UNKNOWN], 0.01))
    if ground.is_empty:
        return
    placements = _placements(ground, rotate, np.random.default_rng(seed))
    for _, matrix in zip(range(count * _TRIES_PER_CHIP), placements, strict=False):
        if matrix is None:
            continue
        window = Window.around(affine(Window(0, 0, WINDOW, WINDOW).box, matrix)).grown(1)
        picture, to_window = ortho.read(window), np.linalg.inv(window.from_pixels) @ matrix
        centres = (
            np.tensordot(to_window[:2, :2], np.indices((WINDOW, WINDOW))[::-1] + 0.5, 1).T + to_window[:2, 2] - 0.5
        ).T
        valid = ndimage.map_coordinates(picture.valid, centres[::-1], order=0)
        near = tree.query(window.box)
        near = near[np.argsort(classes[near], kind="stable")]
        of_pixels = np.append(0, classes[near])[burn(affine(polygons[near], np.linalg.inv(matrix)), valid.shape)]
        if valid.mean() < _LEAST_VALID or (of_pixels == UNKNOWN).any():
            yield None
            continue
        bands = [
            ndimage.map_coordinates(band, centres[::-1], order=1, cval=GREY)
            for band in np.moveaxis(picture.pixels, 2, 0)
        ]
        yield np.dstack(bands), touched_sites((of_pixels > 0) & valid)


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
    with staged(folder / "000.jpg") as first:
        for chip in _chips(ortho, labels, count, rotate, seed):
            progress.report(done / count)
            if chip is not None:
                write_jpeg(first.with_name(f"{done:03}.jpg"), chip[0])
                first.with_name(f"{done:03}.txt").write_text(format_labels(chip[1]))
                done += 1
            if done == count:
                return
        side = WINDOW * ortho.grid.metres * (2**0.5 if rotate else 1)
        raise DrfError(f"Only {done} of {count} chips fit. They need labelled imagery at least {side:.0f} m across.")
