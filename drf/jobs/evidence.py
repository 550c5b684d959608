"""What a detection saw, kept as images on disk, and looking it up under polygons."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import shapely

from ..errors import DrfError
from ..geometry.ground import Shapes
from ..geometry.polygons import affine, repair_polygons
from ..geometry.tables import Table
from ..geometry.windows import Window
from ..output.rasters import RasterPlan
from ..progress import Progress
from ..runtime.workers import Workers
from .detection import Detection

_LATTICE = 6


@contextmanager
def scratch_image(shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Zeroed bytes shaped (2, rows, columns), backed by a temporary file."""
    with tempfile.TemporaryFile() as file:
        try:
            # Written out in full, since a mapped page that finds the disk full kills the process.
            for _ in range(2 * shape[0]):
                file.write(bytes(shape[1]))
            file.flush()
        except OSError as error:
            raise DrfError(f"Cannot write to {tempfile.gettempdir()}: {error}. Free some space there.") from error
        yield np.asarray(np.memmap(file, np.uint8, "r+", shape=(2, *shape)))


@dataclass(frozen=True)
class Evidence:
    plan: RasterPlan
    #: Per cell: the probability as 1 to 255, or 0 where there is no data; and the brightness.
    image: np.ndarray
    #: The side of a cell on the ground.
    metres: float
    found: Table

    def in_cells(self, shapes: Shapes) -> np.ndarray:
        return repair_polygons(affine(shapes.to_crs(self.plan.crs), np.linalg.inv(self.plan.transform)))

    def at(self, columns: np.ndarray, rows: np.ndarray, planes: slice = slice(None)) -> np.ndarray:
        """The bytes of some planes of `image` at points of any shape; 0 off the image."""
        height, width = self.plan.shape
        columns, rows = np.floor(columns).astype(np.intp), np.floor(rows).astype(np.intp)
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return self.image.reshape(2, -1)[planes].take(rows * width + columns, axis=1, mode="clip") * inside

    def probability(self, points: np.ndarray) -> np.ndarray:
        """The probability at (column, row) points of any leading shape; NaN off the data."""
        return PROBABILITIES[self.at(points[..., 0], points[..., 1], slice(1))[0]]


PROBABILITIES = np.append(np.nan, np.linspace(0, 1, 255)).astype(np.float32)


@contextmanager
def gather_evidence(detection: Detection, workers: Workers, progress: Progress) -> Iterator[Evidence]:
    with scratch_image(detection.image.shape) as image:

        def keep(window: Window, probability: np.ndarray, brightness: np.ndarray) -> None:
            rows, columns = window.slices(Window(0, 0, *detection.image.shape))
            image[:, rows, columns] = np.nan_to_num(probability * 254 + 1.5), brightness

        found = Table.concatenate(detection.run(workers, progress, keep))
        yield Evidence(detection.image, image, detection.ortho.grid.metres * detection.model.layout.cell, found)


@dataclass(frozen=True)
class Probes:
    """Points spread over each of some polygons, none of which is empty."""

    points: np.ndarray
    owners: np.ndarray

    @classmethod
    def inside(cls, polygons: np.ndarray) -> "Probes":
        low, high = shapely.bounds(polygons).reshape(-1, 2, 1, 2).swapaxes(0, 1)
        lattice = low + (high - low) * (np.indices((_LATTICE, _LATTICE)).reshape(2, -1).T + 0.5) / _LATTICE
        shapely.prepare(polygons)
        inside = shapely.contains_xy(polygons[:, None], lattice[..., 0], lattice[..., 1])
        shapely.destroy_prepared(polygons)
        missed = ~inside.any(1)
        lattice[missed, 0], inside[missed, 0] = (
            shapely.get_coordinates(shapely.point_on_surface(polygons[missed])),
            True,
        )
        return cls(lattice[inside], inside.nonzero()[0])

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean per polygon of a value per point."""
        return np.bincount(self.owners, values) / np.bincount(self.owners)


def shifts(reach: int) -> np.ndarray:
    """All whole steps up to `reach` long, the shortest first."""
    steps = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    lengths = np.hypot(*steps.T)
    return steps[np.argsort(lengths, kind="stable")][: (lengths <= reach + 0.3).sum()]


def best_shift(evidence: Evidence, probes: Probes, reach_m: float) -> np.ndarray:
    """The one shift, in cells, that lays the probes best on what was seen. A few polygons seldom justify any."""
    if not len(probes.points):
        return np.zeros(2)
    points, candidates = probes.points[:: len(probes.points) // 20_000 + 1], shifts(round(reach_m / evidence.metres))
    fits = np.array([np.nan_to_num(evidence.probability(points + shift)).mean() for shift in candidates])
    return candidates[np.argmax(fits - 0.3 / (probes.owners[-1] + 1) * candidates.any(1))]
