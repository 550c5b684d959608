"""Rings cut into straight walls. Points and directions are complex numbers, and all rings are processed together."""

from dataclasses import dataclass, fields

import numpy as np
import shapely

from ..arrays import first_of_runs

#: Added to a divisor that may be zero.
_TINY = 1e-300


def sum_by(index: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    """Return the sum of the complex values that have each index."""
    return np.bincount(index, values.real, count) + 1j * np.bincount(index, values.imag, count)


def unit_vectors(values: np.ndarray) -> np.ndarray:
    """Scale complex values to a length of 1. Zero stays zero."""
    return values / (np.abs(values) + _TINY)


def successors(ring: np.ndarray) -> np.ndarray:
    """Return, for items listed ring by ring, the position of the next one around the same ring."""
    starts = np.flatnonzero(first_of_runs(ring))
    lasts = np.roll(starts, -1) - 1
    following = np.arange(1, len(ring) + 1)
    following[lasts] = starts
    return following


@dataclass(frozen=True)
class Walls:
    """One entry per wall in each array, ring by ring. A wall is the line fitted to a stretch of an outline."""

    #: The index of the wall's ring.
    ring: np.ndarray
    #: The ends of the stretch.
    start: np.ndarray
    end: np.ndarray
    #: The length along the stretch.
    weight: np.ndarray
    #: The centroid of the stretch, through which the wall passes.
    centre: np.ndarray
    #: Σ (point - centre)² along the stretch. Its square root lies along the line that fits best.
    moment: np.ndarray
    #: A unit vector along the wall, pointing from its start towards its end.
    direction: np.ndarray

    def __getitem__(self, which: np.ndarray) -> "Walls":
        return Walls(*(getattr(self, field.name)[which] for field in fields(self)))

    @property
    def length(self) -> np.ndarray:
        return np.abs(self.end - self.start)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return the point on each wall's line that is nearest to the given one."""
        along = ((points - self.centre) * self.direction.conj()).real
        return self.centre + along * self.direction


def _points_from_corner(rings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of the closed rings, and the ring of each.

    Simplifying always keeps a line's first point, so each ring starts at a sure corner: the farthest from its mean.
    """
    coordinates, ring = shapely.get_coordinates(rings, return_index=True)
    points = coordinates.view(complex)[:, 0]
    sizes = np.bincount(ring)
    starts = np.cumsum(sizes) - sizes
    means = np.add.reduceat(points, starts) / sizes
    distance = np.abs(points - means[ring])
    farthest = np.flatnonzero(distance == np.maximum.reduceat(distance, starts)[ring])
    corner_in_ring = farthest[first_of_runs(ring[farthest])] - starts
    # A closed ring repeats its first point, so it has one distinct point less than its size.
    rotated = (np.arange(len(ring)) + (corner_in_ring - starts)[ring]) % (sizes - 1)[ring]
    return points[starts[ring] + rotated], ring


def fit_walls(rings: np.ndarray, tolerances: np.ndarray) -> Walls:
    """Find each ring's corners by Douglas-Peucker, and fit a least-squares line to each stretch between two."""
    points, ring = _points_from_corner(rings)
    # Z values pass through simplifying, so they can carry each point's position in the list.
    lines = shapely.linestrings(points.real, points.imag, np.arange(len(points)), indices=ring)
    simplified = shapely.simplify(lines, tolerances, preserve_topology=False)
    corners = shapely.get_coordinates(simplified, include_z=True)[:, 2].astype(int)
    # The step from one ring's last corner to the next ring's first is no wall.
    stretches = np.flatnonzero(np.diff(ring[corners]) == 0)

    def sum_per_stretch(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, corners)[stretches]

    # Integrate 1, z and z² along each segment, with z measured from the start of its stretch.
    relative = points - np.repeat(points[corners], np.diff(corners, append=len(points)))
    segments = np.diff(points, append=0)
    lengths = np.abs(segments)
    midpoints = relative + segments / 2
    weight = sum_per_stretch(lengths)
    first_moment = sum_per_stretch(lengths * midpoints)
    second_moment = sum_per_stretch(lengths * (midpoints * midpoints + segments * segments / 12))

    start = points[corners[stretches]]
    end = points[corners[stretches + 1]]
    to_centre = first_moment / (weight + _TINY)
    moment = second_moment - first_moment * to_centre
    direction = unit_vectors(np.sqrt(moment))
    points_backward = (direction.conj() * (end - start)).real < 0
    direction *= np.where(points_backward, -1, 1)
    return Walls(ring[corners[stretches]], start, end, weight, start + to_centre, moment, direction)
