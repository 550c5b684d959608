"""Each building's main direction, from the picture's edges and from its outline. Neighbours share theirs."""

import numpy as np

from ..runtime.blas import matmul
from .adjacency import components
from .rings import TINY, Rings, sum_by, unit_vectors

# The numbers below were set by judgement, and some compared on the training scenes.

#: The bins of a histogram of directions, which spans a quarter turn.
_BINS = 45
#: The deviation, in degrees, of the von Mises kernel that smooths it.
_SMOOTHING_DEGREES = 6.0
#: What a metre of the outline counts for, against one of a perfect edge in the picture.
_OUTLINE_WEIGHT = 0.04
#: The outline votes by pieces that are straight within this, which spans the stairs of a traced mask.
_CHORD_TOLERANCE_M = 0.8
#: Touching buildings share a direction if theirs differ by less than this, from each other and from the shared one.
_SHARED_DEGREES = 6.0

_BIN_VOTES = np.exp(2j * np.pi * (np.arange(_BINS) + 0.5) / _BINS)


def closeness(votes: np.ndarray, main: np.ndarray) -> np.ndarray:
    """Return from 1 down to 0 how near each direction is to a main one, or across it. Both are fourth powers."""
    cosines = unit_vectors(votes * main.conj()).real
    return np.exp((cosines - 1) / np.radians(4 * _SMOOTHING_DEGREES) ** 2)


def peaks(groups: np.ndarray, votes: np.ndarray, count: int) -> np.ndarray:
    """Return, per group, the sum of the votes near the peak of their histogram. Votes are fourth powers."""
    bins = np.floor(np.angle(votes) * (_BINS / (2 * np.pi))).astype(int) % _BINS
    histograms = np.bincount(groups * _BINS + bins, np.abs(votes), count * _BINS).reshape(count, _BINS)
    smoothed = matmul(histograms, closeness(_BIN_VOTES[:, None], _BIN_VOTES))
    main = _BIN_VOTES[smoothed.round(6).argmax(1)]
    return sum_by(groups, votes * closeness(votes, main[groups]), count)


def _sharing(mains: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return a group per building. Those in a group touch, and have about one direction."""

    def are_alike(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.abs(np.angle(one * other.conj(), deg=True)) / 4 < _SHARED_DEGREES

    groups = components(len(mains), *pairs[:, are_alike(*mains[pairs])])
    # Along a curved street the direction drifts, though each house is like the next.
    follows = are_alike(mains, sum_by(groups, mains)[groups])
    return components(len(mains), *pairs[:, (groups[pairs[0]] == groups[pairs[1]]) & follows[pairs].all(0)])


def main_directions(rings: Rings, votes: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a unit vector along each polygon's main walls, and a group for those that share it.

    `votes` are the picture's, per point. `pairs`, shaped (2, n), are the polygons that touch.
    """
    first, last = rings.pieces(_CHORD_TOLERANCE_M)
    chords = rings.points[last] - rings.points[first]
    owners = rings.owners[rings.ring]
    count = owners[-1] + 1
    perimeters = np.bincount(owners, rings.lengths)
    # A long piece's direction is surer.
    chord_votes = unit_vectors(chords) ** 4 * np.abs(chords) ** 1.5
    shares = perimeters / (np.bincount(owners[first], np.abs(chord_votes), count) + TINY)
    chord_votes *= _OUTLINE_WEIGHT * shares[owners[first]]
    mains = peaks(np.append(owners, owners[first]), np.append(votes * rings.lengths, chord_votes), count)
    groups = _sharing(mains, pairs)
    return np.exp(0.25j * np.angle(sum_by(groups, mains)))[groups], groups
