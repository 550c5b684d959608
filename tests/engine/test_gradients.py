import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate

from drf.field.learning import loss_and_gradient, newton
from drf.field.potentials import Basis
from drf.network.architecture import LAYERS, Layer, check_layers, kernel_shapes
from drf.network.losses import site_loss, touch_loss
from drf.network.passes import apply, backward, forward
from drf.network.targets import targets
from drf.network.tiles import Tiles
from drf.progress import SILENT


def assert_gradient(loss, values, gradient, rng):
    direction = rng.standard_normal(values.shape)
    slope = (loss(values + 1e-7 * direction) - loss(values - 1e-7 * direction)) / 2e-7
    assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-3, abs=1e-7)


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 40), st.integers(1, 9))
def test_winograd_is_a_convolution(rows, columns, before, after):
    rng = np.random.default_rng(rows)
    x, kernel, bias = rng.random((rows, columns, before)), rng.random((3, 3, before, after)), rng.random(after)
    out = np.dstack(apply(Layer(after), Tiles.of(x), kernel, bias, Tiles.blank(x.shape[:2], after, x.dtype)).planes())
    padded = np.pad(x, ((1, 1), (1, 1), (0, 0)))
    assert np.allclose(out, np.dstack([correlate(padded, kernel[..., k], "valid") for k in range(after)]) + bias)


def test_folding_moves_cells_into_channels_and_back():
    x, same = np.arange(8.0).reshape(2, 4, 1), (np.eye(4)[None, None], np.zeros(4))
    folded = apply(Layer(4, size=1, fold=2), Tiles.of(x), *same, Tiles.blank((1, 2), 4, x.dtype))
    assert np.dstack(folded.planes()).tolist() == [[[0, 1, 4, 5], [2, 3, 6, 7]]]
    unfolded = apply(Layer(1, size=1, unfold=2), folded, *same, Tiles.blank((2, 4), 1, x.dtype))
    assert unfolded.planes().tolist() == folded.planes(2).tolist() == [x[..., 0].tolist()]


@given(st.integers(1, 11), st.integers(1, 11), st.sampled_from([2, 4, 8]))
def test_any_fold_takes_the_cells_under_each_cell(rows, columns, by):
    x = np.random.default_rng(rows).random((rows * by, columns * by, 1))
    same, out = (np.eye(by * by)[None, None], np.zeros(by * by)), Tiles.blank((rows, columns), by * by, x.dtype)
    assert apply(Layer(by * by, size=1, fold=by), Tiles.of(x), *same, out).planes(by).tolist() == [x[..., 0].tolist()]
    assert out.values.sum() == pytest.approx(x.sum())


SHARED_SKIP = (Layer(4, size=1, fold=4), Layer(4, skip=0), Layer(4, skip=0), LAYERS[-1])


@pytest.mark.parametrize("layers", [LAYERS, SHARED_SKIP])
def test_every_weight_of_the_network_has_the_right_gradient(layers):
    check_layers(layers)
    rng = np.random.default_rng(0)
    shapes = [part for shape in kernel_shapes(layers) for part in (shape, shape[3:])]
    weights = [rng.normal(0, np.prod(shape[:3]) ** -0.5, shape) for shape in shapes]
    pixels, tape = rng.integers(0, 256, (64, 32, 3), np.uint8), []
    outputs = forward(layers, weights, pixels, tape)
    wanted, counted = rng.random((2, *outputs.shape))
    gradients = backward(layers, weights, pixels, tape, site_loss(outputs, wanted, counted)[1])
    for number, gradient in enumerate(gradients):

        def loss(changed, number=number):
            return site_loss(
                forward(layers, [*weights[:number], changed, *weights[number + 1 :]], pixels), wanted, counted
            )[0]

        assert_gradient(loss, weights[number], gradient, rng)


def test_the_loss_for_coarse_labels_has_the_right_gradient():
    rng = np.random.default_rng(0)
    association, (wanted, weights) = rng.normal(0, 2, (16, 24)), rng.random((2, 2, 3))
    gradient = touch_loss(association, wanted, weights, 8)[1]
    assert_gradient(lambda each: touch_loss(each, wanted, weights, 8)[0], association, gradient, rng)


def test_pseudo_likelihood_has_the_right_gradient_and_newton_finds_its_minimum():
    rng = np.random.default_rng(0)
    design, true = rng.standard_normal((20_000, 4)), np.array([1, -2, 0.5, 0])
    problem = (design, design @ true + rng.logistic(size=len(design)) > 0, np.full(4, 0.5))
    assert_gradient(
        lambda each: loss_and_gradient(each, *problem)[0], -true, loss_and_gradient(-true, *problem)[1], rng
    )
    assert newton(np.zeros(4), *problem, SILENT) == pytest.approx(true, abs=0.08)


@pytest.mark.parametrize("quadratic", [False, True])
def test_the_association_is_the_weights_times_the_basis(quadratic):
    rng = np.random.default_rng(0)
    features = rng.random((50, 6), np.float32)
    basis = Basis.fitted(features, quadratic)
    expanded = basis.of_sites(*basis.reduce(features))
    weights = rng.random(expanded.shape[1], np.float32)
    assert expanded.shape[1] == 7 + 21 * quadratic
    assert basis.association(*basis.reduce(features), weights) == pytest.approx(expanded @ weights, abs=1e-4)


def test_couplings_are_taught_to_vanish_at_outlines_and_most_at_party_walls():
    numbers = np.tile([0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 0], (2, 1))
    wanted, weights = targets(numbers, np.ones(numbers.shape, bool))
    assert wanted[0].T.tolist() == [[0, 0, 1, 1, 1, 0.5], [0, 1, 0, 1, 1, 1], [0] * 6]
    assert weights[0, :, 1].tolist() == [1, 1, 1, 4, 1, 1]
