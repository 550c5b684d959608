"""Logistic potentials on descriptors: scaling, PCA, and the linear or quadratic bases."""

from dataclasses import dataclass

import numpy as np

from ..runtime.blas import matmul

# These numbers were set by judgement. Saved models rely on the last four staying as they are.
#: How many principal components have their products in the association's basis.
COMPONENTS = 32
#: A feature with no more than this standard deviation counts as constant, and is not scaled.
_MIN_DEVIATION = 1e-5
#: Added to each component's variance before whitening, so that weak components are not amplified into noise.
_WHITENING_FLOOR = 0.1
#: How many components are in the interaction's basis.
PAIR_COMPONENTS = 12
#: How many of those also have their products there.
PAIR_PRODUCTS = 4
#: The interaction's terms are divided by this, and its products twice, to keep them near the size of its bias.
_PAIR_DIVISOR = 4
#: Features are clipped at so many standard deviations. Products of outliers would swamp all other terms.
_CLIP_SIGMAS = 4


def _products(values: np.ndarray) -> np.ndarray:
    """Return the product of each pair of columns, squares included, in the order of `np.triu_indices`."""
    return np.hstack([values[:, [first]] * values[:, first:] for first in range(values.shape[1])])


def _standardise(features: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    return ((features - mean) / deviation).clip(-_CLIP_SIGMAS, _CLIP_SIGMAS)


@dataclass(frozen=True, eq=False)
class Basis:
    """Turns features into the terms that the potentials are linear in: h per site, and μ per edge."""

    #: The mean and the standard deviation of each feature, over the training sites.
    mean: np.ndarray
    deviation: np.ndarray
    #: From scaled features to whitened principal components: (features, components).
    axes: np.ndarray
    #: Whether the terms include products of components.
    quadratic: bool

    @classmethod
    def fitted(cls, features: np.ndarray, quadratic: bool) -> "Basis":
        """Return the basis for training features shaped (sites, features)."""
        mean = features.mean(0, dtype=float)
        deviation = features.std(0, dtype=float)
        deviation = np.where(deviation > _MIN_DEVIATION, deviation, 1)
        scaled = _standardise(features, mean, deviation)
        variances, axes = np.linalg.eigh(matmul(scaled.T, scaled) / len(scaled))
        whitened = axes / np.sqrt(variances.clip(0) + _WHITENING_FLOOR)
        strongest = whitened[:, ::-1][:, :COMPONENTS]  # eigh puts the weakest first
        return cls(mean.astype(np.float32), deviation.astype(np.float32), strongest.astype(np.float32), quadratic)

    def reduce(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the scaled features and their principal components, each with a row per site."""
        scaled = _standardise(features, self.mean, self.deviation)
        return scaled, matmul(scaled, self.axes)

    def of_sites(self, scaled: np.ndarray, components: np.ndarray) -> np.ndarray:
        """Return h, with a row per site: a bias, the features, and if quadratic the products of their components."""
        terms = [np.ones_like(scaled[:, :1]), scaled]
        if self.quadratic:
            terms.append(_products(components))
        return np.hstack(terms)

    def association(self, scaled: np.ndarray, components: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return w·h per site. It is computed as a quadratic form, so that the large h need not be built."""
        first_product = 1 + scaled.shape[1]
        linear = weights[0] + matmul(scaled, weights[1:first_product])
        if not self.quadratic:
            return linear
        count = components.shape[1]
        form = np.zeros((count, count), np.float32)
        form[np.triu_indices(count)] = weights[first_product:]
        return linear + np.einsum("ij,ij->i", matmul(components, form), components)

    def of_edges(self, components: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """Return μ = [1, |f_i - f_j|, f_i + f_j], with a row per edge, where f holds a site's first components.

        Unlike the papers' μ, it is the same from either end, since no direction is special in an orthophoto.
        """
        site_terms = [components[:, :PAIR_COMPONENTS]]
        if self.quadratic:
            site_terms.append(_products(components[:, :PAIR_PRODUCTS]) / _PAIR_DIVISOR)
        first, second = np.hstack(site_terms).take(edges, axis=0)
        bias = np.ones_like(first[:, :1])
        differences = np.abs(first - second) / _PAIR_DIVISOR
        sums = (first + second) / _PAIR_DIVISOR
        return np.hstack([bias, differences, sums])
