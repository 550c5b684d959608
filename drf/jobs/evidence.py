"""A detection's probability and brightness, kept as images on disk, and sampling them under polygons."""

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

#: The probability that each byte of an evidence image stands for: NaN for 0, then 0 to 1 in 254 steps.
PROBABILITY_OF_BYTE = np.append(np.nan, np.linspace(0, 1, 255)).astype(np.float32)

# The numbers below were set by judgement.

#: A polygon is sampled on a lattice of this many points each way across its bounding box.
_LATTICE_SIDE = 6
#: A shift may exceed its limit by this many cells, which makes the disc of whole-cell shifts rounder.
_SHIFT_ALLOWANCE = 0.3
#: The best shift is chosen on at most this many points.
_MAX_SHIFT_POINTS = 20_000
#: A shift must raise the mean probability by this, divided by the number of polygons, to beat no shift.
_SHIFT_PENALTY = 0.3


@contextmanager
def scratch_image(shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Yield zeroed bytes shaped (2, rows, columns), backed by a temporary file."""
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
    """All that one detection saw."""

    #: The shape and georeference of `image`, which has a pixel per cell.
    plan: RasterPlan
    #: Two planes of bytes: the probability (see `PROBABILITY_OF_BYTE`) and the brightness.
    image: np.ndarray
    #: The side of a cell on the ground.
    cell_metres: float
    #: The detected polygons, in the raster's CRS.
    found: Table

    def in_cells(self, shapes: Shapes) -> np.ndarray:
        """Return polygons, made valid and in the (column, row) of `image`."""
        return repair_polygons(affine(shapes.to_crs(self.plan.crs), np.linalg.inv(self.plan.transform)))

    def bytes_at(self, columns: np.ndarray, rows: np.ndarray, planes: slice = slice(None)) -> np.ndarray:
        """Return the bytes of some planes of `image` at points of any shape; 0 off the image."""
        height, width = self.plan.shape
        columns = np.floor(columns).astype(np.intp)
        rows = np.floor(rows).astype(np.intp)
        inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        flat_planes = self.image.reshape(2, -1)[planes]
        return flat_planes.take(rows * width + columns, axis=1, mode="clip") * inside

    def probability(self, points: np.ndarray) -> np.ndarray:
        """Return the probability at (column, row) points of any leading shape; NaN on no-data and off the image."""
        return PROBABILITY_OF_BYTE[self.bytes_at(points[..., 0], points[..., 1], planes=slice(1))[0]]


@contextmanager
def gather_evidence(detection: Detection, workers: Workers, progress: Progress) -> Iterator[Evidence]:
    """Run a detection and yield its evidence, whose temporary file lasts as long as the context."""
    with scratch_image(detection.image.shape) as image:

        def store(window: Window, probability: np.ndarray, brightness: np.ndarray) -> None:
            rows, columns = window.slices(Window(0, 0, *detection.image.shape))
            # The inverse of PROBABILITY_OF_BYTE. The extra half turns truncating into rounding.
            image[0, rows, columns] = np.nan_to_num(probability * 254 + 1.5)
            image[1, rows, columns] = brightness

        found = Table.concatenate(detection.run(workers, progress, store))
        cell_metres = detection.ortho.grid.metres * detection.model.layout.cell
        yield Evidence(detection.image, image, cell_metres, found)


@dataclass(frozen=True)
class SamplePoints:
    """Points spread over some polygons, at least one in each."""

    #: Shaped (points, 2).
    points: np.ndarray
    #: The polygon of each point, sorted.
    owners: np.ndarray

    @classmethod
    def inside(cls, polygons: np.ndarray) -> "SamplePoints":
        """Return the points of a lattice that lie inside each polygon. None of the polygons may be empty."""
        low, high = shapely.bounds(polygons).reshape(-1, 2, 1, 2).swapaxes(0, 1)
        steps = np.indices((_LATTICE_SIDE, _LATTICE_SIDE)).reshape(2, -1).T + 0.5
        lattice = low + (high - low) * steps / _LATTICE_SIDE  # (polygons, points, 2)
        shapely.prepare(polygons)
        inside = shapely.contains_xy(polygons[:, None], lattice[..., 0], lattice[..., 1])
        shapely.destroy_prepared(polygons)
        # A thin polygon that the lattice misses gets one point.
        missed = ~inside.any(1)
        lattice[missed, 0] = shapely.get_coordinates(shapely.point_on_surface(polygons[missed]))
        inside[missed, 0] = True
        return cls(lattice[inside], inside.nonzero()[0])

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean per polygon of a value per point."""
        return np.bincount(self.owners, values) / np.bincount(self.owners)


def shifts_within(radius: int) -> np.ndarray:
    """Return all shifts by whole cells up to `radius` long, the shortest first: (shifts, 2)."""
    side = 2 * radius + 1
    shifts = np.indices((side, side)).reshape(2, -1).T - radius
    lengths = np.hypot(*shifts.T)
    count = (lengths <= radius + _SHIFT_ALLOWANCE).sum()
    return shifts[np.argsort(lengths, kind="stable")][:count]


def best_shift(evidence: Evidence, samples: SamplePoints, max_shift_m: float) -> np.ndarray:
    """Return the (column, row) shift that gives the points the highest mean probability.

    The fewer the polygons, the more a shift must gain over no shift.
    """
    if not len(samples.points):
        return np.zeros(2)
    points = samples.points[:: len(samples.points) // _MAX_SHIFT_POINTS + 1]
    shifts = shifts_within(round(max_shift_m / evidence.cell_metres))
    means = np.array([np.nan_to_num(evidence.probability(points + shift)).mean() for shift in shifts])
    polygon_count = samples.owners[-1] + 1
    penalties = _SHIFT_PENALTY / polygon_count * shifts.any(1)
    return shifts[np.argmax(means - penalties)]
