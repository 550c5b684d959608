"""Logistic potentials on descriptors: scaling, PCA, and the linear or quadratic bases."""

from dataclasses import dataclass

import numpy as np

from ..runtime.blas import matmul

#: How many principal components have their products in the association's basis.
COMPONENTS = 32
#: How many components the interaction sees, and how many of those have their products in its basis.
PAIR_COMPONENTS, PAIR_PRODUCTS = 12, 4
#: In standard deviations. Products of features far outside the training range would swamp all else.
_FARTHEST = 4


def _products(values: np.ndarray) -> np.ndarray:
    return np.hstack([values[:, [first]] * values[:, first:] for first in range(values.shape[1])])


@dataclass(frozen=True, eq=False)
class Basis:
    mean: np.ndarray
    deviation: np.ndarray
    #: From scaled features to principal components: (features, components).
    axes: np.ndarray
    quadratic: bool

    @classmethod
    def fitted(cls, features: np.ndarray, quadratic: bool) -> "Basis":
        mean, deviation = features.mean(0, dtype=float), features.std(0, dtype=float)
        deviation = np.where(deviation > 1e-5, deviation, 1)
        scaled = ((features - mean) / deviation).clip(-_FARTHEST, _FARTHEST)
        variances, axes = np.linalg.eigh(matmul(scaled.T, scaled) / len(scaled))
        whitened = (axes / np.sqrt(variances.clip(0) + 0.1))[:, ::-1][:, :COMPONENTS]
        return cls(mean.astype(np.float32), deviation.astype(np.float32), whitened.astype(np.float32), quadratic)

    def reduce(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scaled features and their principal components."""
        scaled = ((features - self.mean) / self.deviation).clip(-_FARTHEST, _FARTHEST)
        return scaled, matmul(scaled, self.axes)

    def of_sites(self, scaled: np.ndarray, components: np.ndarray) -> np.ndarray:
        """h: a bias, the features, and perhaps the products of their components."""
        return np.hstack([np.ones_like(scaled[:, :1]), scaled, *([_products(components)] if self.quadratic else [])])

    def association(self, scaled: np.ndarray, components: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """w·h, as a quadratic form, which spares building h."""
        linear = weights[0] + matmul(scaled, weights[1 : 1 + scaled.shape[1]])
        if not self.quadratic:
            return linear
        form = np.zeros((components.shape[1],) * 2, np.float32)
        form[np.triu_indices(len(form))] = weights[1 + scaled.shape[1] :]
        return linear + np.einsum("ij,ij->i", matmul(components, form), components)

    def of_edges(self, components: np.ndarray, edges: np.ndarray) -> np.ndarray:
        """μ = [1, |f_i - f_j|, f_i + f_j], which is the same from either end, as an orthophoto has no up."""
        products = [_products(components[:, :PAIR_PRODUCTS]) / 4] if self.quadratic else []
        first, second = np.hstack([components[:, :PAIR_COMPONENTS], *products]).take(edges, axis=0)
        return np.hstack([np.ones_like(first[:, :1]), np.abs(first - second) / 4, (first + second) / 4])
