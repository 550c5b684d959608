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
#: Once a round settles less than this share of the open sites, the maximum flow takes over. It only affects speed.
_MIN_SETTLED_SHARE = 0.05
#: The share of each update that belief propagation applies, to damp oscillation. Set by judgement.
_MESSAGE_STEP = 0.7
#: Belief propagation stops when no message changes by this many log-odds. Set by judgement.
_MESSAGE_TOLERANCE = 1e-4
#: Just under 1, where arctanh is infinite.
_MAX_TANH = 1 - 1e-12


def neighbour_sums(edges: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return Σ_j weight_ij · value_j for each site i, over its neighbours j."""
    first, second = edges
    count = len(values)
    to_first = np.bincount(first, weights * values[second], count)
    to_second = np.bincount(second, weights * values[first], count)
    return to_first + to_second


def logistic(field: Field) -> np.ndarray:
    """Label each site by its association alone."""
    return field.association > 0


def icm(field: Field) -> np.ndarray:
    """Return a labelling that no change of one site improves, by iterated conditional modes."""
    labels = np.where(field.association > 0, 1.0, -1.0)
    first, second = field.sites.edges
    priority = np.random.default_rng(0).permutation(field.sites.count)
    while True:
        log_odds = field.association + 2 * neighbour_sums(field.sites.edges, field.coupling, labels)
        flips = log_odds * labels < 0
        if not flips.any():
            return labels > 0
        # Neighbours that flipped together could undo each other for ever, so the one of lower priority waits.
        both_flip = flips[first] & flips[second]
        lower_priority = np.where(priority[first] < priority[second], first, second)
        flips[lower_priority[both_flip]] = False
        labels[flips] *= -1


def min_cut(field: Field) -> np.ndarray:
    """Return the most probable labelling, exactly (to a millionth of the largest potential).

    A site whose log-odds outweighs all its couplings keeps its sign whatever its neighbours do. It is settled, and its
    couplings are added to its neighbours' log-odds. Repeating that leaves few sites open for the maximum flow.
    """
    labels = field.association > 0
    coupling_bound = 2 * field.sites.degree * field.coupling.max(initial=0)
    open_sites = np.flatnonzero(np.abs(field.association) <= coupling_bound)
    # +1 or -1 once a site is settled, and 0 while it is open.
    signs = labels.view(np.int8) * np.int8(2) - np.int8(1)
    signs[open_sites] = 0
    # Both are shaped (degree, open sites).
    neighbours, capacity = field.sites.around(open_sites, field.coupling)
    capacity = 2 * capacity
    log_odds = field.association[open_sites]
    while len(open_sites):
        neighbour_signs = signs.take(neighbours)
        log_odds = log_odds + (capacity * neighbour_signs).sum(0)
        capacity *= neighbour_signs == 0
        settled = np.abs(log_odds) >= capacity.sum(0)
        if settled.mean() < _MIN_SETTLED_SHARE:
            # The flow graph's nodes are the open sites, numbered from 0.
            node_of_site = np.empty(len(signs), np.int32)
            node_of_site[open_sites] = np.arange(len(open_sites))
            linked = np.flatnonzero(capacity)
            arcs = np.array([linked % len(open_sites), node_of_site[neighbours.take(linked)]])
            signs[open_sites] = _source_side(log_odds, arcs, capacity.take(linked))
            break
        signs[open_sites] = np.where(log_odds > 0, np.int8(1), np.int8(-1)) * settled
        still_open = np.flatnonzero(~settled)
        open_sites = open_sites.take(still_open)
        log_odds = log_odds.take(still_open)
        neighbours = neighbours.take(still_open, axis=-1)
        capacity = capacity.take(still_open, axis=-1)
    return signs > 0


def _source_side(log_odds: np.ndarray, arcs: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    """Return a mask of the nodes on the source's side of the minimum cut, which are the structures.

    `arcs` is shaped (2, arcs), and holds each edge in both directions.
    """
    count = len(log_odds)
    nodes = np.arange(count)
    source = count
    sink = count + 1
    # A node with positive log-odds gets an arc from the source, and any other an arc to the sink.
    tails = np.concatenate([arcs[0], np.where(log_odds > 0, source, nodes)]).astype(np.int32)
    heads = np.concatenate([arcs[1], np.where(log_odds > 0, nodes, sink)]).astype(np.int32)
    capacities = np.concatenate([capacity, np.abs(log_odds)], dtype=float)
    integer_capacities = np.rint(capacities * (_LARGEST_CAPACITY / capacities.max())).astype(np.int32)
    graph = csr_matrix((integer_capacities, (tails, heads)), (count + 2, count + 2))
    residual = graph - maximum_flow(graph, source, sink).flow
    reached = np.zeros(count + 2, bool)
    reached[breadth_first_order(residual > 0, source, return_predecessors=False)] = True
    return reached[:count]


def marginals(field: Field, rounds: int = 100) -> np.ndarray:
    """Return each site's probability by damped loopy belief propagation, which is exact on a tree."""
    senders = field.sites.edges
    receivers = senders[::-1]
    strength = np.tanh(field.coupling.astype(float)).clip(max=_MAX_TANH)
    # Messages and beliefs are log-odds. Each edge carries a message in each direction.
    messages = np.zeros(senders.shape)
    beliefs = field.association.astype(float)
    for _ in range(rounds):
        without_receiver = beliefs[senders] - messages[::-1]
        change = 2 * np.arctanh(strength * np.tanh(without_receiver / 2)) - messages
        messages += _MESSAGE_STEP * change
        beliefs = field.association + np.bincount(receivers.ravel(), messages.ravel(), field.sites.count)
        if np.abs(change).max(initial=0) < _MESSAGE_TOLERANCE:
            break
    return sigmoid(beliefs)


INFERENCE: dict[str, Callable[[Field], np.ndarray]] = {
    "logistic": logistic,
    "icm": icm,
    "min-cut": min_cut,
    "belief-propagation": lambda field: marginals(field) > 0.5,
}
