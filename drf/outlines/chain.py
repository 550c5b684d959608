"""Cutting rings into walls: the most probable labelling of a semi-Markov random field along each ring.

Each stretch of a ring is a wall along the building's main direction, one across it, an oblique wall or a curve. Its
energy is the squared distance from the outline to its best line or arc, summed along it, plus a price for its kind.
The Viterbi algorithm finds the least total, for all rings at once.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import first_of_runs
from .rings import TINY, Rings, unit_vectors

#: The kinds of wall.
ALONG, ACROSS, OBLIQUE, CURVED = range(4)
#: The most pieces in one stretch. Time goes with it, and a longer wall is joined up later.
_MAX_PIECES = 20

# The numbers below were set by judgement, and some compared on the training scenes. Energies are in m³.

#: A wall is made of whole pieces, which are straight within this.
_PIECE_TOLERANCE_M = 0.25
#: With right angles only, a piece has at most this many points.
_POINTS_PER_STEP = 5
#: The price of any wall. A wall of 12 m gets a step in its middle when that is about 1 m deep.
_WALL = 1.5
#: What an oblique wall costs more, and a curve.
_OBLIQUE = 9.0
_CURVE = 10.0
#: A stretch that is this long and this straight was drawn as a line, not traced, so it costs less to believe it.
_MIN_DRAWN_M = 3
_DRAWN_DEVIATION_M = 0.005
_DRAWN_OBLIQUE = 0.5
#: What both cost more per metre.
_PER_METRE = 0.15
#: What a metre of the picture's edge gives for the oblique wall or the square one, whichever it runs along.
_PICTURE = 1.0
#: A shorter stretch is no curve, and a smaller ring has none.
_MIN_CURVE_M = 15
_MIN_CURVED_RING_M2 = 250
#: A stretch that fits no line or arc better than this is not made longer, since cutting it would pay.
_HOPELESS = 12


class Stretches(NamedTuple):
    """One entry per wall in each array, ring by ring. A curve is a run of short walls."""

    #: The positions of its first and last points.
    first: np.ndarray
    last: np.ndarray
    kinds: np.ndarray


def _moments(rings: Rings, first: np.ndarray, axes: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Return, per piece and in its building's frame, the integrals of 1, z, |z|², z², |z|²z, |z|⁴ and the votes."""
    to_frame = axes.conj()
    z = rings.midpoints * to_frame[rings.ring]
    square = z.real**2 + z.imag**2
    terms = (1, z, square, z * z, square * z, square * square, votes)
    sums = np.array([np.add.reduceat(rings.lengths * term, first) for term in terms])
    sums[-1] *= to_frame[rings.ring[first]] ** 4
    return sums


def _arc_energies(sums: np.ndarray) -> np.ndarray:
    """Return the squared distance to the best circle, summed along each stretch, by Kåsa's algebraic fit (1976)."""
    length = sums[0].real
    z, square, zz, cubic, quartic = sums[1:6] / length
    # The means of the same terms, with z measured from the stretch's centre.
    centre_square = np.abs(z) ** 2
    spread = square.real - centre_square
    skew = zz - z * z
    third = cubic - zz * z.conj() - 2 * z * spread
    fourth = quartic.real - 4 * (cubic * z.conj()).real + 2 * (zz * z.conj() ** 2).real
    fourth += centre_square * (4 * square.real - 3 * centre_square)
    centre = (spread * third - skew * third.conj()) / np.maximum(spread**2 - np.abs(skew) ** 2, 1e-6)
    residual = fourth - spread**2 - 2 * (third * centre.conj()).real
    return length * np.abs(residual) / (4 * (np.abs(centre) ** 2 + spread))


def _energies(sums: np.ndarray, may_curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each stretch's energy as each kind of wall, shaped (stretches, kinds), and its least squared distance."""
    length = sums[0].real + TINY
    spread = sums[2].real - np.abs(sums[1]) ** 2 / length
    skew = sums[3] - sums[1] ** 2 / length
    misfit = (spread - np.abs(skew)) / 2
    support = (sums[6] * (unit_vectors(skew).conj() ** 2 - 1)).real
    energies = np.full((len(length), 4), np.inf)
    energies[:, ALONG] = (spread - skew.real) / 2
    energies[:, ACROSS] = (spread + skew.real) / 2
    is_drawn = (length > _MIN_DRAWN_M) & (misfit < _DRAWN_DEVIATION_M**2 * length)
    energies[:, OBLIQUE] = (
        misfit + np.where(is_drawn, _DRAWN_OBLIQUE, _OBLIQUE) + _PER_METRE * length - _PICTURE * support
    )
    if len(long := np.flatnonzero(may_curve & (length > _MIN_CURVE_M))):
        misfit[long] = _arc_energies(sums[:, long])
        against = _PICTURE * sums[6, long].real.clip(0)
        energies[long, CURVED] = misfit[long] + _CURVE + _PER_METRE * length[long] + against
    # Rounded, so that a tie is broken in the same way wherever a building lies.
    return energies.round(4) + _WALL, misfit


def _energy_table(moments: np.ndarray, positions: np.ndarray, may_curve: np.ndarray) -> np.ndarray:
    """Return the energies of all stretches, shaped (last piece, kinds, pieces before that one)."""
    table = np.full((len(positions), 4, _MAX_PIECES), np.inf, np.float32)
    lasts = np.arange(len(positions))
    sums = moments
    for before in range(_MAX_PIECES):
        table[lasts, :, before], misfit = _energies(sums, may_curve[lasts])
        grows = np.flatnonzero((positions[lasts] > before) & (misfit < _HOPELESS))
        if not len(grows):
            break
        lasts = lasts[grows]
        sums = sums.take(grows, axis=1) + moments.take(lasts - before - 1, axis=1)
    return table


def _viterbi(table: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, per piece, whether a wall starts with it, and the kind of that wall."""
    count, kind_count, span_count = table.shape
    # Two parallel walls in a row need a step between them.
    transitions = np.diag([_WALL, _WALL, 0, 0]).astype(np.float32)
    # Per piece and kind: the least energy up to the piece's end, and that before a wall which starts with it.
    ending = np.empty((count, kind_count), np.float32)
    spans = np.empty((count, kind_count), int)
    padded = np.zeros((span_count - 1 + count, kind_count), np.float32)
    entering = padded[span_count - 1 :]
    entering_by_span = sliding_window_view(padded, span_count, axis=0)[..., ::-1]
    is_last = np.roll(positions, -1) == 0
    pieces = np.flatnonzero(positions == 0)
    # Where the totals of each ring and kind start, when they are flattened.
    firsts = span_count * np.arange(len(pieces) * kind_count).reshape(-1, kind_count)
    while len(pieces):
        totals = table[pieces] + entering_by_span[pieces]
        best = totals.argmin(2)
        least = totals.ravel()[firsts[: len(pieces)] + best]
        spans[pieces] = best
        ending[pieces] = least
        goes_on = ~is_last[pieces]
        pieces = pieces[goes_on] + 1
        entering[pieces] = (least[goes_on].T[..., None] + transitions[:, None]).min(0)

    starts_wall = np.zeros(count, bool)
    kinds = np.zeros(count, int)
    pieces = np.flatnonzero(is_last)
    kind = ending[pieces].argmin(1)
    while len(pieces):
        pieces = pieces - spans[pieces, kind]
        starts_wall[pieces] = True
        kinds[pieces] = kind
        goes_on = positions[pieces] > 0
        pieces = pieces[goes_on] - 1
        kind = (ending[pieces] + transitions[kind[goes_on]]).argmin(1)
    return starts_wall, kinds[starts_wall][np.cumsum(starts_wall) - 1]


def cut_into_walls(rings: Rings, axes: np.ndarray, votes: np.ndarray, square: bool) -> Stretches:
    """Return the walls of all rings. `axes` are their main directions, and `votes` the picture's, per point.

    With `square`, every wall runs along or across the main direction.
    """
    first, last = rings.pieces(_PIECE_TOLERANCE_M)
    if square:  # a long oblique piece must be able to become steps
        is_break = (np.arange(len(rings.ring)) - rings.starts[rings.ring]) % _POINTS_PER_STEP == 0
        is_break[first] = True
        is_break[last] = True
        first, last = rings.between(np.flatnonzero(is_break))
    starts_ring = first_of_runs(rings.ring[first])
    positions = np.arange(len(first)) - np.flatnonzero(starts_ring)[np.cumsum(starts_ring) - 1]
    may_curve = np.abs(rings.areas[rings.ring[first]]) > _MIN_CURVED_RING_M2
    table = _energy_table(_moments(rings, first, axes, votes), positions, may_curve)
    if square:
        table[:, OBLIQUE:] = np.inf
    starts_wall, kinds = _viterbi(table, positions)
    starts_wall |= kinds == CURVED
    return Stretches(first[starts_wall], last[np.roll(starts_wall, -1)], kinds[starts_wall])
