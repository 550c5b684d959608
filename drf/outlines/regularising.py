"""Straight walls and right angles where an outline is near them; round and oblique shapes stay as they are.

Points and directions are complex numbers, so `a * b.conj()` has the angle from `b` to `a`: its real part is their dot
product, and its imaginary part their cross product. The fourth power of a direction is the same after any quarter turn.
"""

from dataclasses import replace

import numpy as np
import shapely

from ..arrays import first_of_runs
from ..geometry.polygons import polygon_parts, repair_polygons, subtract
from .walls import Walls, fit_walls, successors, sum_by, unit_vectors

_QUARTER_TURNS = np.array([1, 1j, -1, -1j])
#: Walls are parallel if the sine of the angle between them is smaller.
_PARALLEL_SINE = 1e-9

# The numbers below were set by judgement. Lengths are in multiples of the tolerance.

#: The shares of the tolerance with which regularising is tried, in turn.
_ATTEMPT_SHARES = (1, 0.6)
#: The Douglas-Peucker distance that finds the corners.
_CORNER_SIMPLIFICATION = 0.5
#: The Douglas-Peucker distance for a round building.
_ROUND_SIMPLIFICATION = 0.1
#: The Douglas-Peucker distance for a polygon on which every attempt failed.
_FALLBACK_SIMPLIFICATION = 0.3
#: A ring's tolerance is capped at the sum of these multiples of area / perimeter and of √area.
_CAP_PER_THICKNESS = 0.45
_CAP_PER_SIDE = 0.07

#: Only a ring with more area than a square of this side can have curves.
_CURVE_MIN_SIDE = 10
#: Along a curve, each wall turns from the one before by less than this.
_CURVE_MAX_TURN = np.radians(50)
#: Along a curve, the lengths of two neighbouring walls differ by less than this share of their sum.
_CURVE_MAX_LENGTH_DIFFERENCE = 0.4

#: A wall is turned onto a main direction by less than this angle.
_SNAP_MAX_TURN = np.radians(35)
#: Turning a wall moves its ends by less than this.
_SNAP_MAX_SHIFT = 1.05
#: A shorter oblique wall is a corner that was cut.
_MIN_OBLIQUE_LENGTH = 4.0
#: Only longer walls can set a building's second main direction.
_MIN_WING_LENGTH = 1.5 * _MIN_OBLIQUE_LENGTH

#: Neighbouring walls merge if they differ by less than this angle and lie less than this far apart sideways.
_MERGE_MAX_TURN = np.radians(6)
_MERGE_MAX_OFFSET = 0.8
#: How far a corner may lie from the outline.
_CORNER_MAX_DISTANCE = 2.0
#: A shorter step between two walls is drawn as a single point.
_MIN_STEP = 0.05

#: A regularised ring is rejected if its area changed by this share.
_MAX_AREA_CHANGE = 0.15
#: It is also rejected if its area changed as much as by moving the whole outline this far.
_MAX_MEAN_SHIFT = 0.3

#: A round building has more area than a circle of this radius.
_ROUND_MIN_RADIUS = 2
#: Its compactness, 4π · area / perimeter², exceeds this.
_ROUND_MIN_COMPACTNESS = 0.85
#: It fills more than this share of its enclosing circle. A square with blunt corners fills 0.8.
_ROUND_MIN_FILL = 0.86


def _on_curves(walls: Walls, in_large_ring: np.ndarray) -> np.ndarray:
    """Return which walls belong to a curve: a run of walls of similar length that each turn a little, the same way."""
    following = successors(walls.ring)
    preceding = np.argsort(following)
    turn = np.angle(walls.direction[following] * walls.direction.conj())
    length = walls.length
    similar_length = np.abs(length - length[following]) < _CURVE_MAX_LENGTH_DIFFERENCE * (length + length[following])
    gentle_turn = (np.abs(turn) < _CURVE_MAX_TURN) & similar_length
    inside_curve = gentle_turn & gentle_turn[preceding] & (turn * turn[preceding] > 0) & in_large_ring
    # It takes two such walls in a row. The wall at either end belongs to the curve too.
    inside_curve &= inside_curve[following] | inside_curve[preceding]
    return inside_curve | inside_curve[following] | inside_curve[preceding]


def _snapped_directions(
    walls: Walls, owner: np.ndarray, voters: np.ndarray, tolerance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each wall's direction along or across its building's main one, and whether it is near enough to snap.

    `owner` is each wall's building. The walls in the mask `voters` set the main direction, long ones most.
    """
    length = walls.length
    fourth_power = walls.direction**4
    main = unit_vectors(sum_by(owner, voters * length**3 * fourth_power))
    for _ in range(2):  # mean shift, so that two wings at an angle give the larger one's direction, not a blend
        agreement = (1 + (fourth_power * main[owner].conj()).real) / 2
        main = unit_vectors(sum_by(owner, voters * length**2 * agreement**4 * fourth_power))
    axis = np.exp(0.25j * np.angle(main))[owner]
    quarter_turns = np.rint(np.angle(walls.direction * axis.conj()) / (np.pi / 2)).astype(int)
    target = axis * _QUARTER_TURNS[quarter_turns & 3]
    turn = np.abs(np.angle(walls.direction * target.conj()))
    end_shift = length / 2 * np.sin(turn)
    snaps = (turn < _SNAP_MAX_TURN) & (end_shift < _SNAP_MAX_SHIFT * tolerance) & (main[owner] != 0)
    # Refine the main direction by least squares over the walls that snap.
    joint_moment = sum_by(owner, (snaps & voters) * walls.moment * target.conj() ** 2)
    correction = np.exp(0.5j * np.angle(joint_moment))
    return target * correction[owner], snaps


def _square_walls(walls: Walls, owner: np.ndarray, tolerance: np.ndarray, curved: np.ndarray) -> Walls:
    """Turn walls onto each building's two main directions, and drop the short ones: cut corners and small jogs."""
    oblique = ~curved
    direction = walls.direction
    length = walls.length
    # The walls that the first main direction leaves oblique vote for a second.
    for min_voter_length in (0, _MIN_WING_LENGTH):
        voters = oblique & (length > min_voter_length * tolerance)
        target, snaps = _snapped_directions(walls, owner, voters, tolerance)
        direction = np.where(oblique & snaps, target, direction)
        oblique = oblique & ~snaps
    min_length = tolerance * np.where(oblique, _MIN_OBLIQUE_LENGTH, 1)
    return replace(walls, direction=direction)[curved | (length > min_length)]


def _merge_collinear(walls: Walls, ring_tolerances: np.ndarray) -> Walls:
    """Merge neighbouring walls that lie on nearly one line."""
    following = successors(walls.ring)
    parallel = (walls.direction[following] * walls.direction.conj()).real > np.cos(_MERGE_MAX_TURN)
    offset = np.abs(((walls.centre[following] - walls.centre) * walls.direction.conj()).imag)
    joins_next = parallel & (offset < _MERGE_MAX_OFFSET * ring_tolerances[walls.ring])
    last_in_ring = following <= np.arange(len(following))
    ends_run = ~joins_next | last_in_ring
    starts = np.flatnonzero(np.roll(ends_run, 1))
    weight = np.add.reduceat(walls.weight, starts)
    centre = np.add.reduceat(walls.weight * walls.centre, starts) / weight
    direction = unit_vectors(np.add.reduceat(walls.weight * walls.direction, starts))
    return replace(walls[starts], end=walls.end[ends_run], weight=weight, centre=centre, direction=direction)


def _corners(walls: Walls, ring_tolerances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points where each wall meets the next, and the ring of each point.

    Walls that would meet far from the outline, or never, get a step between them.
    """
    tolerance = ring_tolerances[walls.ring]
    next_walls = walls[successors(walls.ring)]
    on_outline = (walls.end + next_walls.start) / 2
    sine = (walls.direction.conj() * next_walls.direction).imag
    parallel = np.abs(sine) < _PARALLEL_SINE
    to_next_line = ((next_walls.centre - walls.centre).conj() * next_walls.direction).imag
    along_wall = to_next_line / np.where(parallel, _PARALLEL_SINE, sine)
    intersection = walls.centre + along_wall * walls.direction
    meets = (np.abs(intersection - on_outline) < _CORNER_MAX_DISTANCE * tolerance) & ~parallel
    step_start = walls.project(on_outline)
    step_end = next_walls.project(on_outline)
    has_step = ~meets & (np.abs(step_end - step_start) > _MIN_STEP * tolerance)
    # Each wall gives one point, and a second if it ends in a step.
    points = np.column_stack([np.where(meets, intersection, step_start), step_end])
    used = np.column_stack([np.ones_like(meets), has_step])
    return points[used], walls.ring.repeat(used.sum(1))


def _build_rings(points: np.ndarray, ring: np.ndarray, count: int) -> np.ndarray:
    """Return `count` linear rings from points and the ring of each; None for a ring with under three points."""
    usable = (np.bincount(ring, minlength=count) >= 3)[ring]
    rings = np.full(count, None)
    if usable.any():
        shapely.linearrings(points[usable].real, points[usable].imag, indices=ring[usable], out=rings)
    return rings


def _are_round(filled: np.ndarray, areas: np.ndarray, perimeters: np.ndarray, tolerance: float) -> np.ndarray:
    """Return which polygons nearly fill their enclosing circle, as tanks and silos do."""
    large = areas > np.pi * (_ROUND_MIN_RADIUS * tolerance) ** 2
    compact = 4 * np.pi * areas > _ROUND_MIN_COMPACTNESS * perimeters**2
    # That circle is slow to find, so first rule out what its lower bound, from the bounding box, can.
    min_radii = np.ptp(shapely.bounds(filled).reshape(-1, 2, 2), axis=1).max(1) / 2
    is_round = large & compact & (areas > _ROUND_MIN_FILL * np.pi * min_radii**2)
    radii = shapely.minimum_bounding_radius(filled[is_round])
    is_round[is_round] = areas[is_round] > _ROUND_MIN_FILL * np.pi * radii**2
    return is_round


def _try_regularising(polygons: np.ndarray, tolerance: float) -> np.ndarray:
    """Return regularised polygons, with None where the result is invalid or a ring's area changed too much."""
    rings, owners = shapely.get_rings(polygons, return_index=True)
    filled = shapely.polygons(rings)
    areas = shapely.area(filled)
    perimeters = shapely.length(rings)
    # Cap the tolerance for small rings.
    cap = _CAP_PER_THICKNESS * areas / perimeters + _CAP_PER_SIDE * np.sqrt(areas)
    ring_tolerances = np.minimum(tolerance, cap)

    walls = fit_walls(rings, _CORNER_SIMPLIFICATION * ring_tolerances)
    curved = _on_curves(walls, in_large_ring=areas[walls.ring] > (_CURVE_MIN_SIDE * tolerance) ** 2)
    walls = _square_walls(walls, owners[walls.ring], ring_tolerances[walls.ring], curved)
    if len(walls.ring):
        points, ring = _corners(_merge_collinear(walls, ring_tolerances), ring_tolerances)
        drawn = _build_rings(points, ring, len(rings))
    else:
        drawn = np.full(len(rings), None)

    area_change = np.abs(shapely.area(shapely.polygons(drawn)) - areas)
    fits = area_change < np.minimum(_MAX_AREA_CHANGE * areas, _MAX_MEAN_SHIFT * tolerance * perimeters)
    is_round = _are_round(filled, areas, perimeters, tolerance)
    drawn[~fits] = rings[~fits]
    drawn[is_round] = shapely.get_exterior_ring(shapely.simplify(filled[is_round], _ROUND_SIMPLIFICATION * tolerance))
    result = shapely.polygons(drawn, indices=owners)
    has_failed_ring = np.bincount(owners, ~(fits | is_round)) > 0
    result[has_failed_ring | ~shapely.is_valid(result)] = None
    return result


def regularise(polygons: np.ndarray, tolerance: float) -> np.ndarray:
    """Return a valid polygon for each valid, single polygon, with its walls moved by about `tolerance` at most.

    >>> wobbly = shapely.Polygon([(0, 0), (10, 0.2), (20, 0), (20, 10), (10, 9.8), (0, 10)])
    >>> shapely.bounds(regularise(np.array([wobbly]), 1.0)).round(1).tolist()
    [[0.0, 0.1, 20.0, 9.9]]
    """
    result = polygons.copy()
    remaining = np.arange(len(polygons))
    for share in _ATTEMPT_SHARES:
        if len(remaining):
            result[remaining] = _try_regularising(polygons[remaining], share * tolerance)
            remaining = remaining[shapely.is_missing(result[remaining])]
    result[remaining] = shapely.simplify(polygons[remaining], _FALLBACK_SIMPLIFICATION * tolerance)
    return result


def intersecting_pairs(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the smaller and the larger polygon of each pair that intersects, sorted by the first."""
    first, second = shapely.STRtree(polygons).query(polygons)
    area_rank = np.argsort(np.argsort(shapely.area(polygons), kind="stable"))
    smaller_first = area_rank[first] < area_rank[second]
    smaller = first[smaller_first]
    larger = second[smaller_first]
    intersect = shapely.intersects(polygons[smaller], polygons[larger])
    return smaller[intersect], larger[intersect]


def trim_overlaps(polygons: np.ndarray, index: np.ndarray, cutters: np.ndarray) -> np.ndarray:
    """Subtract each cutter from the polygon that `index` pairs it with. Of one that splits, keep the largest part."""
    polygons = subtract(polygons, index, cutters)
    split = np.flatnonzero(shapely.get_type_id(polygons) != shapely.GeometryType.POLYGON)
    parts, owners = polygon_parts(repair_polygons(polygons[split]))
    order = np.lexsort((-shapely.area(parts), owners))
    largest = order[first_of_runs(owners[order])]
    polygons[split[owners[largest]]] = parts[largest]
    return polygons
