"""Rings cut into straight walls. Points and directions are complex numbers, and all rings go together."""

from dataclasses import dataclass, fields

import numpy as np
import shapely

from ..arrays import first_of_runs


def sums(index: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    return np.bincount(index, values.real, count) + 1j * np.bincount(index, values.imag, count)


def unit(values: np.ndarray) -> np.ndarray:
    return values / (np.abs(values) + 1e-300)


def successors(ring: np.ndarray) -> np.ndarray:
    """For items listed ring by ring, the position of the next one around the same ring."""
    starts = np.flatnonzero(first_of_runs(ring))
    following = np.arange(1, len(ring) + 1)
    following[np.roll(starts, -1) - 1] = starts
    return following


@dataclass(frozen=True)
class Walls:
    ring: np.ndarray
    start: np.ndarray
    end: np.ndarray
    #: The length of the stretch of outline that the wall stands for, and that stretch's centre.
    weight: np.ndarray
    centre: np.ndarray
    #: Σ (point - centre)² along the stretch. Its square root lies along the line that fits best.
    moment: np.ndarray
    direction: np.ndarray

    def __getitem__(self, which: np.ndarray) -> "Walls":
        return Walls(*(getattr(self, each.name)[which] for each in fields(self)))

    @property
    def length(self) -> np.ndarray:
        return np.abs(self.end - self.start)


def _from_a_corner(rings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rings' points, closed, each ring starting at its farthest point, which simplifying always keeps."""
    coordinates, ring = shapely.get_coordinates(rings, return_index=True)
    points, sizes = coordinates.view(complex)[:, 0], np.bincount(ring)
    starts = np.cumsum(sizes) - sizes
    distance = np.abs(points - (np.add.reduceat(points, starts) / sizes)[ring])
    farthest = np.flatnonzero(distance == np.maximum.reduceat(distance, starts)[ring])
    shift = farthest[first_of_runs(ring[farthest])] - 2 * starts
    return points[starts[ring] + (np.arange(len(ring)) + shift[ring]) % (sizes - 1)[ring]], ring


def fit_walls(rings: np.ndarray, tolerances: np.ndarray) -> Walls:
    """Douglas-Peucker finds the corners, and each stretch between two gets its least-squares line."""
    points, ring = _from_a_corner(rings)
    # Heights pass through simplifying, so they can carry each point's position in the list.
    lines = shapely.linestrings(points.real, points.imag, np.arange(len(points)), indices=ring)
    simplified = shapely.simplify(lines, tolerances, preserve_topology=False)
    corners = shapely.get_coordinates(simplified, include_z=True)[:, 2].astype(int)
    local = points - np.repeat(points[corners], np.diff(corners, append=len(points)))
    steps = np.diff(points, append=0)
    lengths, middles = np.abs(steps), local + steps / 2
    real = np.flatnonzero(np.diff(ring[corners]) == 0)
    weight, first, second = (
        np.add.reduceat(values, corners)[real]
        for values in (lengths, lengths * middles, lengths * (middles * middles + steps * steps / 12))
    )
    start, end = points[corners[real]], points[corners[real + 1]]
    offset = first / (weight + 1e-300)
    moment = second - first * offset
    direction = unit(np.sqrt(moment))
    direction *= np.where((direction.conj() * (end - start)).real < 0, -1, 1)
    return Walls(ring[corners[real]], start, end, weight, start + offset, moment, direction)
