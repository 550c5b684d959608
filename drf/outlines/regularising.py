"""Straight walls and right angles where an outline is near them; round and oblique shapes stay as they are."""

from dataclasses import replace

import numpy as np
import shapely

from ..arrays import first_of_runs
from ..geometry.polygons import polygon_parts, repair_polygons, subtract
from .walls import Walls, fit_walls, successors, sums, unit

_QUARTER_TURNS = np.array([1, 1j, -1, -1j])
_MOST_TURN = np.radians(35)
#: In tolerances: how far turning a wall may move its ends.
_SWING = 1.05
#: In tolerances: a shorter oblique wall is a corner that was cut.
_SHORTEST_OBLIQUE = 4.0
#: In tolerances: how far a corner may lie from the outline.
_CORNER_REACH = 2.0


def _on_curves(walls: Walls, long_ring: np.ndarray) -> np.ndarray:
    """Runs of walls of like length that each turn a little, the same way."""
    following = successors(walls.ring)
    preceding = np.argsort(following)
    turn = np.angle(walls.direction[following] * walls.direction.conj())
    length = walls.length
    gentle = (np.abs(turn) < np.radians(50)) & (np.abs(length - length[following]) < 0.4 * (length + length[following]))
    bent = gentle & gentle[preceding] & (turn * turn[preceding] > 0) & long_ring
    bent &= bent[following] | bent[preceding]
    return bent | bent[following] | bent[preceding]


def _snap(walls: Walls, owner: np.ndarray, voters: np.ndarray, tolerance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each wall's direction along or across its building's main one, and whether the wall is near enough to it."""
    length, fourth = walls.length, walls.direction**4
    main = unit(sums(owner, voters * length**3 * fourth))
    for _ in range(2):  # mean shift, so that two wings at an angle give the larger one's direction, not a blend
        agreement = (1 + (fourth * main[owner].conj()).real) / 2
        main = unit(sums(owner, voters * length**2 * agreement**4 * fourth))
    axis = np.exp(0.25j * np.angle(main))[owner]
    target = axis * _QUARTER_TURNS[np.rint(np.angle(walls.direction * axis.conj()) / (np.pi / 2)).astype(int) & 3]
    turn = np.abs(np.angle(walls.direction * target.conj()))
    near = (turn < _MOST_TURN) & (length / 2 * np.sin(turn) < _SWING * tolerance) & (main[owner] != 0)
    correction = np.exp(0.5j * np.angle(sums(owner, (near & voters) * walls.moment * target.conj() ** 2)))
    return target * correction[owner], near


def _squared(walls: Walls, owner: np.ndarray, tolerance: np.ndarray, curved: np.ndarray) -> Walls:
    """Walls turned to each building's two main directions, less the cut corners and the jogs."""
    free, direction, length = ~curved, walls.direction, walls.length
    for shortest_voter in (0, 1.5 * _SHORTEST_OBLIQUE):
        target, near = _snap(walls, owner, free & (length > shortest_voter * tolerance), tolerance)
        direction, free = np.where(free & near, target, direction), free & ~near
    return replace(walls, direction=direction)[curved | (length > tolerance * np.where(free, _SHORTEST_OBLIQUE, 1))]


def _merged(walls: Walls, tolerances: np.ndarray) -> Walls:
    """Neighbours that lie on nearly one line become one wall."""
    following = successors(walls.ring)
    along = (walls.direction[following] * walls.direction.conj()).real > np.cos(np.radians(6))
    jog = np.abs(((walls.centre[following] - walls.centre) * walls.direction.conj()).imag)
    ends = ~(along & (jog < 0.8 * tolerances[walls.ring])) | (following <= np.arange(len(following)))
    starts = np.flatnonzero(np.roll(ends, 1))
    weight = np.add.reduceat(walls.weight, starts)
    centre, direction = (np.add.reduceat(walls.weight * each, starts) for each in (walls.centre, walls.direction))
    return replace(walls[starts], end=walls.end[ends], weight=weight, centre=centre / weight, direction=unit(direction))


def _corners(walls: Walls, tolerances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each wall meets the next. Walls that would meet far away, or never, get a step between them."""
    after = walls[successors(walls.ring)]
    joint = (walls.end + after.start) / 2
    sine = (walls.direction.conj() * after.direction).imag
    distance = ((after.centre - walls.centre).conj() * after.direction).imag / np.where(np.abs(sine) < 1e-9, 1e-9, sine)
    meeting = walls.centre + distance * walls.direction
    meets = (np.abs(meeting - joint) < _CORNER_REACH * tolerances[walls.ring]) & (np.abs(sine) >= 1e-9)
    leaving, arriving = (
        each.centre + ((joint - each.centre) * each.direction.conj()).real * each.direction for each in (walls, after)
    )
    used = np.column_stack([np.ones_like(meets), ~meets & (np.abs(arriving - leaving) > 0.05 * tolerances[walls.ring])])
    return np.column_stack([np.where(meets, meeting, leaving), arriving])[used], walls.ring.repeat(used.sum(1))


def _attempt(polygons: np.ndarray, tolerance: float) -> np.ndarray:
    """Regularised polygons; None where the result is invalid or strays."""
    rings, owners = shapely.get_rings(polygons, return_index=True)
    discs = shapely.polygons(rings)
    areas, perimeters = shapely.area(discs), shapely.length(rings)
    # A hut is drawn as closely, for its size, as a house.
    tolerances = np.minimum(tolerance, 0.45 * areas / perimeters + 0.07 * np.sqrt(areas))
    walls = fit_walls(rings, 0.5 * tolerances)
    curved = _on_curves(walls, areas[walls.ring] > (10 * tolerance) ** 2)
    walls = _squared(walls, owners[walls.ring], tolerances[walls.ring], curved)
    points, ring = _corners(_merged(walls, tolerances), tolerances) if len(walls.ring) else (walls.start, walls.ring)
    enough = np.bincount(ring, minlength=len(rings)) >= 3
    points, ring = points[enough[ring]], ring[enough[ring]]
    drawn = np.full(len(rings), None)
    if len(ring):
        shapely.linearrings(points.real, points.imag, indices=ring, out=drawn)
    fits = np.abs(shapely.area(shapely.polygons(drawn)) - areas) < np.minimum(
        0.15 * areas, 0.3 * tolerance * perimeters
    )
    round_ = _are_round(discs, areas, perimeters, tolerance)
    drawn[~fits] = rings[~fits]
    drawn[round_] = shapely.get_exterior_ring(shapely.simplify(discs[round_], 0.1 * tolerance))
    result = shapely.polygons(drawn, indices=owners)
    result[(np.bincount(owners, ~(fits | round_)) > 0) | ~shapely.is_valid(result)] = None
    return result


def _are_round(discs: np.ndarray, areas: np.ndarray, perimeters: np.ndarray, tolerance: float) -> np.ndarray:
    """Tanks and silos: they fill their enclosing circle, of which a square with blunt corners fills 0.8."""
    round_ = (areas > np.pi * (2 * tolerance) ** 2) & (4 * np.pi * areas > 0.85 * perimeters**2)
    # That circle is slow to find, and never smaller than the bounding box is long.
    round_ &= areas > 0.86 * np.pi * (np.ptp(shapely.bounds(discs).reshape(-1, 2, 2), axis=1).max(1) / 2) ** 2
    round_[round_] = areas[round_] > 0.86 * np.pi * shapely.minimum_bounding_radius(discs[round_]) ** 2
    return round_


def regularise(polygons: np.ndarray, tolerance: float) -> np.ndarray:
    """A valid polygon for each valid, single polygon, with its walls moved by about `tolerance` at most.

    >>> wobbly = shapely.Polygon([(0, 0), (10, 0.2), (20, 0), (20, 10), (10, 9.8), (0, 10)])
    >>> shapely.bounds(regularise(np.array([wobbly]), 1.0)).round(1).tolist()
    [[0.0, 0.1, 20.0, 9.9]]
    """
    result, todo = polygons.copy(), np.arange(len(polygons))
    for share in (1, 0.6):
        if len(todo):
            result[todo] = _attempt(polygons[todo], share * tolerance)
            todo = todo[shapely.is_missing(result[todo])]
    result[todo] = shapely.simplify(polygons[todo], 0.3 * tolerance)
    return result


def meeting_pairs(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The polygons that meet a larger one, in order, and those larger ones."""
    index, other = shapely.STRtree(polygons).query(polygons)
    rank = np.argsort(np.argsort(shapely.area(polygons), kind="stable"))
    index, other = index[rank[index] < rank[other]], other[rank[index] < rank[other]]
    meeting = shapely.intersects(polygons[index], polygons[other])
    return index[meeting], other[meeting]


def trim_overlaps(polygons: np.ndarray, index: np.ndarray, cutters: np.ndarray) -> np.ndarray:
    """Single polygons less their paired cutters. Slivers that this cuts off are dropped."""
    polygons = subtract(polygons, index, cutters)
    split = np.flatnonzero(shapely.get_type_id(polygons) != shapely.GeometryType.POLYGON)
    parts, owners = polygon_parts(repair_polygons(polygons[split]))
    order = np.lexsort((-shapely.area(parts), owners))
    largest = order[first_of_runs(owners[order])]
    polygons[split[owners[largest]]] = parts[largest]
    return polygons
