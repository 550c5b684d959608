"""Straight walls and right angles where an outline and the picture show them. Other shapes stay as they are."""

from collections.abc import Callable
from enum import Enum, auto

import numpy as np
import shapely

from ..geometry.polygons import largest_parts
from .chain import cut_into_walls
from .coverage import ROUNDING
from .directions import main_directions
from .edges import Edges
from .rings import TINY, Rings
from .walls import align_neighbours, corners, drop_needless, fit_walls, merge_collinear

#: Takes points on outlines, in metres, and returns the picture's edges there.
EdgeFinder = Callable[[np.ndarray], Edges]

#: An outline's points must be about this close together, in metres, since each segment counts as its midpoint.
_POINT_SPACING_M = 0.7
#: A polygon that is far larger than any building gets no more than this many.
_MAX_ADDED_POINTS = 20_000
_NO_PAIRS = np.empty((2, 0), int)
_BOX_CORNERS = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2

# The numbers below were set by judgement. Lengths are in metres.

#: A ring's walls are rejected if they change its area by this share.
_MAX_AREA_CHANGE = 0.3
#: A ring that is thinner than this, as area over perimeter, then becomes a rectangle. Any other is only simplified.
_MAX_BOX_THICKNESS = 1.5
#: The Douglas-Peucker distance for that.
_FALLBACK_SIMPLIFICATION = 0.45

#: A round building has at least this radius.
_ROUND_MIN_RADIUS = 2.5
#: Its distance from its centre varies by less than this share of the radius. That of a square varies by 0.11.
_ROUND_MAX_DEVIATION = 0.045
#: It is drawn with at least this many corners, so a hexagon or an octagon is not round.
_ROUND_MIN_CORNERS = 10
#: The picture's edges around it agree on a direction less than this, from 0 to 1.
_ROUND_MAX_AGREEMENT = 0.35
#: With `Squaring.IF_SEEN`, a ring gets walls only if they agree more than this.
_SEEN_MIN_AGREEMENT = 0.6
#: The Douglas-Peucker distance for one that does not.
_FREE_SIMPLIFICATION = 0.1
#: How far a circle's sides lie from it at most.
_CIRCLE_ERROR = 0.1


class Squaring(Enum):
    """How readily outlines get right angles."""

    ALWAYS = auto()
    #: Unless the outline clearly has another shape. This suits buildings.
    USUALLY = auto()
    #: Only where the picture's edges show them. This suits other targets.
    IF_SEEN = auto()


def _build_rings(points: np.ndarray, ring: np.ndarray, count: int) -> np.ndarray:
    """Return `count` linear rings from points and the ring of each; None for a ring with under three points."""
    usable = (np.bincount(ring, minlength=count) >= 3)[ring]
    rings = np.full(count, None)
    if usable.any():
        shapely.linearrings(points[usable].real, points[usable].imag, indices=ring[usable], out=rings)
    return rings


def _centres(rings: Rings) -> np.ndarray:
    """Return the mean of each ring's outline, from its first point."""
    return rings.total(rings.lengths * rings.midpoints) / rings.total(rings.lengths)


def _circles(rings: Rings, agreement: np.ndarray) -> np.ndarray:
    """Return a circle of the same area for each ring that is round, as tanks and silos are, and None for the rest."""
    radii = np.sqrt(np.abs(rings.areas) / np.pi)
    centres = _centres(rings)
    errors = np.abs(rings.midpoints - centres[rings.ring]) - radii[rings.ring]
    deviations = np.sqrt(rings.total(rings.lengths * errors**2) / rings.total(rings.lengths))
    is_round = (radii > _ROUND_MIN_RADIUS) & (deviations < _ROUND_MAX_DEVIATION * radii)
    is_round &= (deviations < _FALLBACK_SIMPLIFICATION) & (agreement < _ROUND_MAX_AGREEMENT)
    turns = np.abs((rings.segments * np.roll(rings.segments, 1).conj()).imag)
    is_round &= np.bincount(rings.ring, turns > ROUNDING) >= _ROUND_MIN_CORNERS
    sides = is_round * 4 * np.ceil(np.pi / 4 * np.sqrt(radii / (2 * _CIRCLE_ERROR))).astype(int)
    ring = np.arange(len(sides)).repeat(sides)
    steps = 2 * np.pi / sides[ring]
    angles = steps * (np.arange(len(ring)) - (np.cumsum(sides) - sides)[ring])
    around = radii[ring] * np.sqrt(steps / np.sin(steps)) * np.exp(1j * angles)
    return _build_rings((rings.points[rings.starts] + centres)[ring] + around, ring, len(sides))


def _boxes(rings: Rings, axes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return, for the rings whose numbers are `wanted`, a rectangle along its axis with its area and proportions."""
    in_frame = rings.points * axes.conj()[rings.ring]
    lows, highs = (
        np.array([pick.reduceat(part, rings.starts)[wanted] for part in (in_frame.real, in_frame.imag)])
        for pick in (np.minimum, np.maximum)
    )
    x, y = (lows + highs)[..., None] / 2
    extents = highs - lows
    width, depth = (extents * np.sqrt(np.abs(rings.areas[wanted]) / (extents.prod(0) + TINY)))[..., None]
    points = (x + width * _BOX_CORNERS.real + 1j * (y + depth * _BOX_CORNERS.imag)) * axes[wanted, None]
    return shapely.linearrings(np.dstack([points.real, points.imag]))


def regularise(
    polygons: np.ndarray,
    pairs: np.ndarray = _NO_PAIRS,
    find_edges: EdgeFinder | None = None,
    squaring: Squaring = Squaring.USUALLY,
) -> np.ndarray:
    """Return a valid polygon for each valid, single polygon. All are in metres, and as if `densified`.

    `pairs`, shaped (2, n), are the polygons that touch.

    >>> wobbly = shapely.Polygon([(0, 0), (10, 0.2), (20, 0), (20, 10), (10, 9.8), (0, 10)])
    >>> shapely.bounds(regularise(densified(np.array([wobbly])))).round(1).tolist()
    [[0.0, 0.1, 20.0, 9.9]]
    """
    if not len(polygons):
        return polygons
    square = squaring is Squaring.ALWAYS
    rings = Rings.of(polygons)
    edges = find_edges(rings.points) if find_edges else Edges(np.zeros_like(rings.points), rings.points)
    axes, groups = (each[rings.owners] for each in main_directions(rings, edges.votes, pairs))
    stretches = cut_into_walls(rings, axes, edges.votes, square)
    walls = merge_collinear(drop_needless(fit_walls(rings, stretches, axes, groups, edges)))
    if pairs.size:
        walls = align_neighbours(walls, rings.owners[walls.ring], pairs, square)
    drawn = _build_rings(*corners(walls), len(axes))

    areas = np.abs(rings.areas)
    failed = ~(np.abs(shapely.area(shapely.polygons(drawn)) - areas) < _MAX_AREA_CHANGE * areas)
    is_thin = (areas < _MAX_BOX_THICKNESS * rings.total(rings.lengths)) | square
    if (failed & is_thin).any():
        drawn[failed & is_thin] = _boxes(rings, axes, np.flatnonzero(failed & is_thin))
    originals = shapely.get_rings(polygons)
    drawn[failed & ~is_thin] = shapely.simplify(originals[failed & ~is_thin], _FALLBACK_SIMPLIFICATION)
    agreement = np.abs(rings.total(edges.votes)) / (rings.total(np.abs(edges.votes)) + TINY)
    if squaring is Squaring.IF_SEEN:
        unseen = agreement < _SEEN_MIN_AGREEMENT
        drawn[unseen] = shapely.simplify(originals[unseen], _FREE_SIMPLIFICATION)
    if not square:
        circles = _circles(rings, agreement)
        drawn = np.where(shapely.is_missing(circles), drawn, circles)
    result = shapely.polygons(drawn, indices=rings.owners)
    # Walls that cross leave small loops, which are dropped.
    invalid = np.flatnonzero(~shapely.is_valid(result))
    result[invalid] = largest_parts(shapely.make_valid(result[invalid]))
    lost = invalid[shapely.area(result[invalid]) < (1 - _MAX_AREA_CHANGE) * shapely.area(polygons[invalid])]
    result[lost] = shapely.simplify(polygons[lost], _FALLBACK_SIMPLIFICATION)
    return result


def densified(polygons: np.ndarray) -> np.ndarray:
    """Return polygons in metres with the points that `regularise` needs."""
    return shapely.segmentize(polygons, np.maximum(_POINT_SPACING_M, shapely.length(polygons) / _MAX_ADDED_POINTS))
