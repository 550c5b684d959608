"""The rings of many polygons as one list of points.

Points and directions are complex numbers, so `a * b.conj()` has the angle from `b` to `a`: its real part is their dot
product, and its imaginary part their cross product. The fourth power of a direction is the same after any quarter turn.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from ..arrays import first_of_runs

#: Added to a divisor that may be zero.
TINY = 1e-30


def complex_points(geometries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the geometries' points, and the geometry of each."""
    coordinates, owners = shapely.get_coordinates(geometries, return_index=True)
    return coordinates.view(complex)[:, 0], owners


def sum_by(index: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    """Return the sum of the complex values that have each index."""
    return np.bincount(index, values.real, count) + 1j * np.bincount(index, values.imag, count)


def unit_vectors(values: np.ndarray) -> np.ndarray:
    """Scale complex values to a length of 1. Zero stays zero."""
    return values / (np.abs(values) + TINY)


def successors(ring: np.ndarray) -> np.ndarray:
    """Return, for items listed ring by ring, the position of the next one around the same ring."""
    starts = np.flatnonzero(first_of_runs(ring))
    lasts = np.roll(starts, -1) - 1
    following = np.arange(1, len(ring) + 1)
    following[lasts] = starts
    return following


@dataclass(frozen=True)
class Rings:
    """Each ring starts at a sure corner, and repeats it at its end. Its polygon lies on the side of positive angles."""

    points: np.ndarray
    #: The ring of each point.
    ring: np.ndarray
    #: The polygon of each ring. A polygon's shell comes before its holes.
    owners: np.ndarray

    @classmethod
    def of(cls, polygons: np.ndarray) -> "Rings":
        """Take single polygons apart."""
        rings, owners = shapely.get_rings(polygons, return_index=True)
        points, ring = complex_points(rings)
        sizes = np.bincount(ring)
        starts = np.cumsum(sizes) - sizes
        means = np.add.reduceat(points, starts) / sizes
        # The point that is farthest from the mean is a corner. Rounding keeps a tie from depending on the position.
        distance = np.abs(points - means[ring]).round(6)
        farthest = np.flatnonzero(distance == np.maximum.reduceat(distance, starts)[ring])
        corner = farthest[first_of_runs(ring[farthest])] - starts
        sense = np.where(shapely.is_ccw(rings) == first_of_runs(owners), 1, -1)
        # A closed ring has one distinct point less than its size.
        position = (corner[ring] + sense[ring] * (np.arange(len(ring)) - starts[ring])) % (sizes - 1)[ring]
        return cls(points[starts[ring] + position], ring, owners)

    @cached_property
    def starts(self) -> np.ndarray:
        """The position of each ring's first point."""
        return np.flatnonzero(first_of_runs(self.ring))

    @cached_property
    def segments(self) -> np.ndarray:
        """The step from each point to the next, which is 0 at a ring's end."""
        steps = np.diff(self.points, append=0)
        steps[np.roll(self.starts, -1) - 1] = 0
        return steps

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.abs(self.segments)

    @cached_property
    def midpoints(self) -> np.ndarray:
        """The middle of each segment, measured from its ring's first point, which keeps powers of it small."""
        return self.points - self.points[self.starts][self.ring] + self.segments / 2

    def total(self, values: np.ndarray) -> np.ndarray:
        """Return, per ring, the sum of values that are given per point."""
        return np.add.reduceat(values, self.starts)

    @cached_property
    def areas(self) -> np.ndarray:
        """The area of each ring, which is negative for a hole."""
        return self.total((self.midpoints.conj() * self.segments).imag) / 2

    @cached_property
    def _lines(self) -> np.ndarray:
        # Z values pass through simplifying, so they can carry each point's position in the list.
        return shapely.linestrings(self.points.real, self.points.imag, np.arange(len(self.ring)), indices=self.ring)

    def pieces(self, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and the last point of each piece that is straight within `tolerance`."""
        # Less for a thin ring, which would collapse.
        tolerances = np.minimum(tolerance, np.abs(self.areas) / self.total(self.lengths))
        simplified = shapely.simplify(self._lines, tolerances, preserve_topology=False)
        return self.between(shapely.get_coordinates(simplified, include_z=True)[:, 2].astype(int))

    def between(self, breaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and the last point of each piece between sorted points, which include every ring's ends."""
        within_ring = np.flatnonzero(np.diff(self.ring[breaks]) == 0)
        return breaks[within_ring], breaks[within_ring + 1]
