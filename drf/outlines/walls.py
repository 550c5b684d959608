"""Straight walls: fitted to stretches of rings, brought into line with the neighbours', and joined at corners."""

from dataclasses import dataclass, fields, replace

import numpy as np
import shapely

from ..arrays import highest_per_group
from .adjacency import components
from .chain import ACROSS, CURVED, OBLIQUE, Stretches
from .coverage import ROUNDING
from .directions import closeness, peaks
from .edges import Edges
from .rings import TINY, Rings, successors, sum_by, unit_vectors

#: Walls are parallel if the sine of the angle between them is smaller.
_PARALLEL_SINE = 1e-6

# The numbers below were set by judgement, and some compared on the training scenes. Lengths are in metres.

#: The picture's direction counts as much as walls with this second moment, in m³: those of a house of 20 × 20 m.
_PICTURE_MOMENT = 3000
#: What the picture's edges count for in a wall's position, against the outline.
_EDGE_WEIGHT = 3.0
#: An oblique wall is turned onto its building's second direction if that moves its ends by less than this.
_WING_MAX_SHIFT = 0.7

#: Walls in a row merge if they differ by less than this angle and lie less than this far apart sideways.
_MERGE_MAX_TURN = np.radians(4)
_MERGE_MAX_OFFSET = 0.45

#: Two buildings' walls that face each other are one party wall within this angle and this distance.
_PARTY_MAX_TURN = np.radians(12)
_PARTY_MAX_OFFSET = 0.8
#: They must run side by side for this share of the shorter.
_PARTY_MIN_SHARE = 0.3
#: Two buildings' walls that continue each other are one front within this distance.
_FRONT_MAX_OFFSET = 0.4
#: Only walls whose stretches come this near are compared.
_NEAR = 1.5

#: A blunt corner is a wall that is shorter than this, and cuts off less than this area.
_TIP_MAX_LENGTH = 3.0
_TIP_MAX_M2 = 2.0
#: How far a corner at an oblique wall may lie from the outline.
_CORNER_MAX_DISTANCE = 3.0
#: A shorter step between two walls at an angle is drawn as a single point.
_MIN_STEP = 0.05


@dataclass(frozen=True)
class Walls:
    """One entry per wall in each array, ring by ring. A wall is the line fitted to a stretch of an outline."""

    #: The index of the wall's ring.
    ring: np.ndarray
    #: The ends of the stretch.
    start: np.ndarray
    end: np.ndarray
    #: The length of the stretch that runs the wall's way.
    weight: np.ndarray
    #: A point on the wall.
    centre: np.ndarray
    #: A unit vector along the wall, pointing from its start towards its end.
    direction: np.ndarray

    def __getitem__(self, which: np.ndarray) -> "Walls":
        return Walls(*(getattr(self, field.name)[which] for field in fields(self)))

    def local(self, points: np.ndarray) -> np.ndarray:
        """Return a point per wall in that wall's frame: along it from its centre, and sideways."""
        return (points - self.centre) * self.direction.conj()

    def project(self, points: np.ndarray) -> np.ndarray:
        """Return the point on each wall's line that is nearest to the given one."""
        return self.centre + self.local(points).real * self.direction

    def crossings(self, others: "Walls") -> tuple[np.ndarray, np.ndarray]:
        """Return where each wall's line crosses that of the other, and a mask of those that are parallel instead."""
        sine = (self.direction.conj() * others.direction).imag
        parallel = np.abs(sine) < _PARALLEL_SINE
        return self.centre + others.local(self.centre).imag / np.where(parallel, 1, sine) * self.direction, parallel


def _squared_wings(directions: np.ndarray, chords: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Turn oblique walls onto their building's second direction, where they are near to it."""
    lengths = np.abs(chords)
    second = peaks(owners, directions**4 * lengths**2, owners.max(initial=0) + 1)[owners]
    turns = np.angle(second * directions.conj() ** 4) / 4
    return directions * np.exp(1j * turns * (np.abs(turns) * lengths / 2 < _WING_MAX_SHIFT))


def fit_walls(rings: Rings, stretches: Stretches, axes: np.ndarray, groups: np.ndarray, edges: Edges) -> Walls:
    """Return the line of each stretch. `axes` are the rings' main directions, which each of `groups` turns as one."""
    first, last, kinds = stretches
    ring = rings.ring[first]
    chords = rings.points[last] - rings.points[first]
    wall = np.arange(len(first)).repeat(np.diff(first, append=len(rings.ring)))
    is_square = kinds <= ACROSS
    directions = np.where(is_square, axes[ring] * np.where(kinds == ACROSS, 1j, 1), unit_vectors(chords))
    # A stretch takes in half of each blunt corner. Those parts run another way, and should not pull the wall inwards.
    cosines = (rings.segments * directions.conj()[wall]).real / (rings.lengths + TINY)
    weights = rings.lengths * (cosines**2) ** 2
    weight = np.add.reduceat(weights, first) + TINY
    centres = np.add.reduceat(weights * rings.midpoints, first) / weight
    moments = np.add.reduceat(weights * (rings.midpoints - centres[wall]) ** 2, first)

    # Long walls give their direction better than the picture does.
    joint = sum_by(groups[ring], is_square * moments * directions.conj() ** 2)
    has_picture = np.bincount(groups[rings.ring], np.abs(edges.votes)) > 0
    turns = np.exp(0.5j * np.angle(joint + _PICTURE_MOMENT * has_picture))
    directions = np.where(is_square, directions * turns[groups[ring]], np.exp(0.5j * np.angle(moments)))
    directions = np.where(kinds == CURVED, unit_vectors(chords), directions)
    directions *= np.where((directions.conj() * chords).real < 0, -1, 1)
    oblique = np.flatnonzero(kinds == OBLIQUE)
    directions[oblique] = _squared_wings(directions[oblique], chords[oblique], rings.owners[ring[oblique]])

    centres += rings.points[rings.starts][ring]
    pulls = _EDGE_WEIGHT * weights * np.abs(edges.votes) * closeness(edges.votes, (directions**4)[wall])
    centres += np.add.reduceat(pulls * (edges.points - centres[wall]), first) / (weight + np.add.reduceat(pulls, first))
    return Walls(ring, rings.points[first], rings.points[last], weight, centres, directions)


def merge_collinear(walls: Walls) -> Walls:
    """Merge walls that follow each other on nearly one line."""
    following = successors(walls.ring)
    next_walls = walls[following]
    parallel = (next_walls.direction * walls.direction.conj()).real > np.cos(_MERGE_MAX_TURN)
    near = np.abs(walls.local(next_walls.project(walls.end)).imag) < _MERGE_MAX_OFFSET
    ends_run = ~(parallel & near) | (following <= np.arange(len(following)))
    starts = np.flatnonzero(np.roll(ends_run, 1))
    weight = np.add.reduceat(walls.weight, starts)
    centre = np.add.reduceat(walls.weight * walls.centre, starts) / weight
    direction = unit_vectors(np.add.reduceat(walls.weight * walls.direction, starts))
    return replace(walls[starts], end=walls.end[ends_run], weight=weight, centre=centre, direction=direction)


def drop_needless(walls: Walls) -> Walls:
    """Drop the steps that turned out too shallow, and the short walls that only blunt an acute corner."""
    following = successors(walls.ring)
    before = walls[np.argsort(following)]
    after = walls[following]
    tips, parallel = before.crossings(after)
    lengths = np.abs(walls.end - walls.start)
    is_blunt = (lengths < _TIP_MAX_LENGTH) & (lengths * np.abs(walls.local(tips).imag) / 2 < _TIP_MAX_M2)
    runs_on = (before.direction * after.direction.conj()).real > 0
    is_shallow = runs_on & (np.abs(before.local(after.centre).imag) < _MERGE_MAX_OFFSET) & (lengths < _TIP_MAX_LENGTH)
    is_needless = np.where(parallel, is_shallow, is_blunt)
    return walls[~is_needless | is_needless[following]]


def _on_one_line(walls: Walls, first: np.ndarray, second: np.ndarray) -> Walls:
    """Put linked walls on one line, with the direction of the longest. One that would move too far stays."""
    lines = components(len(walls.ring), first, second)
    leaders = walls[highest_per_group(lines, walls.weight.round(6))][lines]
    sideways = np.bincount(lines, walls.weight * leaders.local(walls.centre).imag) / np.bincount(lines, walls.weight)
    common = replace(leaders, centre=leaders.centre + 1j * leaders.direction * sideways[lines])
    centre = common.project(walls.centre)
    direction = common.direction * np.sign((walls.direction * common.direction.conj()).real)
    moves = np.abs(centre - walls.centre) < _PARTY_MAX_OFFSET
    centre = np.where(moves, centre, walls.centre)
    return replace(walls, centre=centre, direction=np.where(moves, direction, walls.direction))


def align_neighbours(walls: Walls, owners: np.ndarray, pairs: np.ndarray, square: bool) -> Walls:
    """Give touching polygons one line for each party wall, and for each front. `owners` are the walls' polygons.

    With `square`, no wall is turned for that.
    """
    touching = np.flatnonzero(np.isin(owners, pairs))
    ends = np.column_stack([walls.start[touching], walls.end[touching]])
    lows = np.array([ends.real.min(1), ends.imag.min(1)]) - _NEAR / 2
    highs = np.array([ends.real.max(1), ends.imag.max(1)]) + _NEAR / 2
    boxes = shapely.box(*lows, *highs)
    first, second = touching[shapely.STRtree(boxes).query(boxes)]
    count = owners.max() + 1
    are_neighbours = np.isin(owners[first] * count + owners[second], pairs.min(0) * count + pairs.max(0))
    first = first[are_neighbours]
    second = second[are_neighbours]
    one = walls[first]
    other = walls[second]

    turn = other.direction * one.direction.conj()
    parallel = np.abs(turn.imag) < _PARALLEL_SINE
    overlap_start = np.maximum(one.local(one.start).real, one.local(other.end).real)
    overlap_end = np.minimum(one.local(one.end).real, one.local(other.start).real)
    middle = one.centre + one.direction * (overlap_start + overlap_end) / 2
    shorter = np.minimum(np.abs(one.end - one.start), np.abs(other.end - other.start))
    is_party_wall = (
        (turn.real < -np.cos(_PARTY_MAX_TURN))
        & (overlap_end - overlap_start > _PARTY_MIN_SHARE * shorter)
        & (np.abs(other.local(middle).imag) < _PARTY_MAX_OFFSET)
        & (parallel | (not square))
    )
    is_front = (
        parallel
        & (turn.real > 0)
        & (np.minimum(np.abs(one.end - other.start), np.abs(one.start - other.end)) < _NEAR)
        & (np.abs(one.local(other.centre).imag) < _FRONT_MAX_OFFSET)
    )
    linked = is_party_wall | is_front
    return _on_one_line(walls, first[linked], second[linked])


def corners(walls: Walls) -> tuple[np.ndarray, np.ndarray]:
    """Return the points where each wall meets the next, and the ring of each point.

    Walls that would meet far from the outline, or never, get a step between them.
    """
    next_walls = walls[successors(walls.ring)]
    turn = walls.direction.conj() * next_walls.direction
    intersection, parallel = walls.crossings(next_walls)
    is_right_angle = np.abs(turn.real) < _PARALLEL_SINE
    meets = is_right_angle | ((np.abs(intersection - walls.end) < _CORNER_MAX_DISTANCE) & ~parallel)
    step_start = walls.project(walls.end)
    step_end = next_walls.project(walls.end)
    has_step = ~meets & (np.abs(step_end - step_start) > np.where(parallel, ROUNDING, _MIN_STEP))
    runs_on = parallel & ~has_step & (turn.real > 0)
    # Each wall gives one point, unless the next runs on along its line, and a second if it ends in a step.
    points = np.column_stack([np.where(meets, intersection, step_start), step_end])
    used = np.column_stack([~runs_on, has_step])
    return points[used], walls.ring.repeat(used.sum(1))
