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
    unsure = np.abs(field.association) <= 2 * field.sites.degree * field.coupling.max(initial=0)
    kept = field.sites.edges_at(unsure)
    edges, capacity = field.sites.edges.take(kept, axis=1), 2.0 * field.coupling[kept]
    involved = np.zeros(field.sites.count, bool)
    involved[edges] = True
    sites, edges = _renumbered(involved, edges)
    pull = field.association[sites].astype(float)
    while len(sites):
        strength = np.bincount(edges[0], capacity, len(sites)) + np.bincount(edges[1], capacity, len(sites))
        settled = np.abs(pull) >= strength
        if settled.mean() < 0.05:
            labels[sites] = _source_side(pull, edges, capacity)
            break
        labels[sites[settled]] = pull[settled] > 0
        pull += neighbour_sums(edges, capacity, np.where(pull > 0, 1.0, -1.0) * settled)
        kept = np.flatnonzero(~(settled[edges[0]] | settled[edges[1]]))
        free, edges = _renumbered(~settled, edges.take(kept, axis=1))
        sites, pull, capacity = sites[free], pull[free], capacity[kept]
    return labels


def _renumbered(chosen: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chosen sites, and edges among them as positions in that list."""
    sites = np.flatnonzero(chosen)
    position = np.empty(len(chosen), np.intp)
    position[sites] = np.arange(len(sites))
    return sites, position.take(edges)


def _source_side(pull: np.ndarray, edges: np.ndarray, capacity: np.ndarray) -> np.ndarray:
    count = len(pull)
    source, sink, sites = count, count + 1, np.arange(count)
    tails = np.concatenate([edges[0], edges[1], np.where(pull > 0, source, sites)])
    heads = np.concatenate([edges[1], edges[0], np.where(pull > 0, sites, sink)])
    capacities = np.concatenate([capacity, capacity, np.abs(pull)])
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
