from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drf.field.field import Field
from drf.field.inference import icm, logistic, marginals, min_cut
from drf.sites.graph import any_graph, lattice, regions

seeds = st.integers(0, 10**6)


def random_field(seed, tree=False, scale=1.0):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 10))
    pairs = [(int(rng.integers(j)), j) for j in range(1, count)]
    if not tree:
        pairs = [(i, j) for j in range(count) for i in range(j) if rng.random() < 0.4]
    edges = np.array(pairs, int).reshape(-1, 2).T
    sites = any_graph(count, edges)
    return Field(sites, rng.normal(0, 2, count) * scale, rng.exponential(0.5, len(pairs)) * scale)


def log_odds(field, labels):
    signs = np.where(labels, 1, -1)
    return (
        signs @ field.association / 2
        + (signs[..., field.sites.edges[0]] * signs[..., field.sites.edges[1]]) @ field.coupling
    )


def all_labellings(field):
    return np.array(list(product([False, True], repeat=field.sites.count)))


@given(seeds, st.sampled_from([1e-4, 1, 1e9]))
def test_the_cut_is_the_best_of_all_labellings(seed, scale):
    field = random_field(seed, scale=scale)
    assert log_odds(field, min_cut(field)) == pytest.approx(log_odds(field, all_labellings(field)).max(), rel=1e-5)


@given(seeds)
def test_marginals_are_exact_on_trees(seed):
    field = random_field(seed, tree=True)
    weights = np.exp(log_odds(field, all_labellings(field)))
    assert marginals(field) == pytest.approx(weights @ all_labellings(field) / weights.sum(), abs=1e-3)


def test_marginals_are_close_on_a_grid_with_loops():
    rng = np.random.default_rng(0)
    field = Field(lattice((3, 4), 1), rng.normal(0, 1, 12), rng.uniform(0, 0.3, 17))
    weights = np.exp(log_odds(field, all_labellings(field)))
    assert marginals(field) == pytest.approx(weights @ all_labellings(field) / weights.sum(), abs=0.01)


@given(seeds)
def test_no_single_change_improves_icm(seed):
    field = random_field(seed)
    labels = icm(field)
    assert log_odds(field, labels) >= log_odds(field, labels ^ np.eye(len(labels), dtype=bool)).max()
    assert log_odds(field, labels) >= log_odds(field, logistic(field))


@given(seeds, st.integers(1, 9), st.integers(1, 9))
def test_a_lattice_is_cut_and_walled_like_any_other_graph(seed, rows, columns):
    rng, sites = np.random.default_rng(seed), lattice((rows, columns), 1)
    potentials = rng.normal(0, 3, sites.count), rng.uniform(0, 0.5, sites.edges.shape[1]), 0.1
    square, listed = Field(sites, *potentials), Field(any_graph(sites.count, sites.edges), *potentials)
    assert (min_cut(square) == min_cut(listed)).all()
    assert (square.on_walls() == listed.on_walls()).all()


def test_couplings_fill_a_hole_in_a_roof():
    association = np.full((5, 5), 3.0)
    association[2, 2] = -1
    field = Field(lattice((5, 5), 1), association.ravel(), np.full(40, 0.2))
    assert (logistic(field).sum(), min_cut(field).sum()) == (24, 25)


def test_regions_have_each_pair_of_neighbours_once():
    sites = regions(np.array([[0, 0, 1], [2, 2, 1], [2, 2, 3]]))
    assert sites.edges.T.tolist() == [[0, 1], [0, 2], [1, 2], [1, 3], [2, 3]]
