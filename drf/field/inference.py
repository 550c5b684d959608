"""Labelling a field: each site alone, iterated conditional modes, the minimum cut, and belief propagation.

After Kumar and Hebert, "Discriminative Random Fields", IJCV 68(2), 2006. Each function returns one value
per site, and works on any graph.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

from ..arrays import sigmoid
from .field import Field

#: SciPy takes 32-bit integer capacities, so the largest is scaled to this.
_LARGEST_CAPACITY = 2**20


def neighbour_sums(edges: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Σ_j weight_ij · value_j, for each site i."""
    first, second = edges
    count = len(values)
    return np.bincount(first, weights * values[second], count) + np.bincount(second, weights * values[first], count)


def logistic(field: Field) -> np.ndarray:
    return field.association > 0


def icm(field: Field) -> np.ndarray:
    """A labelling that no single change improves."""
    labels = np.where(field.association > 0, 1.0, -1.0)
    first, second = field.sites.edges
    rank = np.random.default_rng(0).permutation(field.sites.count)
    while True:
        log_odds = field.association + 2 * neighbour_sums(field.sites.edges, field.coupling, labels)
        flips = log_odds * labels < 0
        if not flips.any():
            return labels > 0
        # Neighbours that flipped together could undo each other for ever.
        rivals = flips[first] & flips[second]
        flips[np.where(rank[first] < rank[second], first, second)[rivals]] = False
        labels[flips] *= -1


def min_cut(field: Field) -> np.ndarray:
    """The most probable labelling, exactly (to a millionth of the largest potential).

    A site whose association outweighs all its couplings keeps its sign, and passes its pull on to its
    neighbours. That settles nearly all sites, and only the rest go to the maximum flow.
    """
    labels = field.association > 0
    sites = np.flatnonzero(np.abs(field.association) <= 2 * field.sites.degree * field.coupling.max(initial=0))
    # +1 or -1 once a site is settled, and 0 until then.
    signs = labels.view(np.int8) * np.int8(2) - np.int8(1)
    signs[sites] = 0
    others, capacity = field.sites.around(sites, field.coupling)
    pull, capacity = field.association[sites], 2 * capacity
    while len(sites):
        around = signs.take(others)
        pull = pull + (capacity * around).sum(0)
        capacity *= around == 0
        settled = np.abs(pull) >= capacity.sum(0)
        if settled.mean() < 0.05:
            position = np.empty(len(signs), np.int32)
            position[sites] = np.arange(len(sites))
            linked = np.flatnonzero(capacity)
            arcs = np.array([linked % len(sites), position[others.take(linked)]])
            signs[sites] = _source_side(pull, arcs, capacity.take(linked))
            break
        signs[sites] = np.where(pull > 0, np.int8(1), np.int8(-1)) * settled
        free = np.flatnonzero(~settled)
        sites, pull, others, capacity = (each.take(free, axis=-1) for each in (sites, pull, others, capacity))
    return signs > 0


def _source_side(pull: np.ndarray, arcs: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    """`arcs` holds each edge in both directions."""
    count = len(pull)
    source, sink, sites = count, count + 1, np.arange(count)
    tails = np.concatenate([arcs[0], np.where(pull > 0, source, sites)])
    heads = np.concatenate([arcs[1], np.where(pull > 0, sites, sink)])
    capacities = np.concatenate([capacity, np.abs(pull)], dtype=float)
    whole = np.rint(capacities * (_LARGEST_CAPACITY / capacities.max())).astype(np.int32)
    graph = csr_matrix((whole, (tails.astype(np.int32), heads.astype(np.int32))), (count + 2, count + 2))
    residual = graph - maximum_flow(graph, source, sink).flow
    reached = np.zeros(count + 2, bool)
    reached[breadth_first_order(residual > 0, source, return_predecessors=False)] = True
    return reached[:count]


def marginals(field: Field, rounds: int = 100) -> np.ndarray:
    """Each site's probability by damped loopy belief propagation, which is exact on a tree."""
    senders, receivers = field.sites.edges, field.sites.edges[::-1]
    strength = np.tanh(field.coupling.astype(float)).clip(max=1 - 1e-12)
    messages, beliefs = np.zeros(senders.shape), field.association.astype(float)
    for _ in range(rounds):
        change = 2 * np.arctanh(strength * np.tanh((beliefs[senders] - messages[::-1]) / 2)) - messages
        messages += 0.7 * change
        beliefs = field.association + np.bincount(receivers.ravel(), messages.ravel(), field.sites.count)
        if np.abs(change).max(initial=0) < 1e-4:
            break
    return sigmoid(beliefs)


INFERENCE: dict[str, Callable[[Field], np.ndarray]] = {
    "logistic": logistic,
    "icm": icm,
    "min-cut": min_cut,
    "belief-propagation": lambda field: marginals(field) > 0.5,
}
