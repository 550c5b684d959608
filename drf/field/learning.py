"""Learning logistic potentials by penalised pseudo-likelihood, with cross-validated settings.

Given its neighbours, a site's log-odds is w·h_i + 2 Σ_j x_j v·μ_ij. That is linear in (w, v), so the fit is
ridge logistic regression, with a Gaussian prior of standard deviation τ on v.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from ..arrays import sigmoid
from ..progress import Progress
from ..runtime.blas import matmul
from ..sites.graph import Sites
from .field import Field
from .inference import min_cut
from .potentials import Basis

FOLDS = 3
#: Prior precisions per training site: on the association's weights, and 1 / τ².
RIDGES = (3e-2, 5e-3, 8e-4)
STIFFNESSES = (10.0, 3.0, 1.0, 0.3, 0.1)
OFFSETS = np.arange(-1.0, 2.6, 0.25)
_MOST_ROWS = 100_000
_CHUNK = 4096


@dataclass(frozen=True)
class Graph:
    """All training sites as one graph, of which each example is a separate part."""

    sites: Sites
    features: np.ndarray
    #: +1, -1, or 0 where the label is not known.
    labels: np.ndarray
    folds: np.ndarray


@dataclass(frozen=True)
class Fit:
    basis: Basis
    #: w, with the operating point in its bias, and v.
    association: np.ndarray
    interaction: np.ndarray
    tau: float
    #: The cross-validated site IoU for each τ that was tried.
    scores: dict[float, float]
    #: Each site's label from the fit that did not see it.
    held_out: np.ndarray


def loss_and_gradient(
    weights: np.ndarray, design: np.ndarray, positive: np.ndarray, precision: np.ndarray
) -> tuple[float, np.ndarray]:
    """Of the negative log pseudo-likelihood plus the prior."""
    log_odds = matmul(design, weights.astype(design.dtype))
    loss = np.logaddexp(0, np.where(positive, -log_odds, log_odds)).sum(dtype=float) + precision @ weights**2 / 2
    return loss, matmul(sigmoid(log_odds) - positive, design) + precision * weights


def _hessian(weights: np.ndarray, design: np.ndarray, precision: np.ndarray, progress: Progress) -> np.ndarray:
    hessian = np.diag(precision)
    for start in range(0, len(design), _CHUNK):
        progress.report(0)
        rows = design[start : start + _CHUNK]
        probability = sigmoid(matmul(rows, weights.astype(rows.dtype)))
        rows = rows * np.sqrt(probability * (1 - probability))[:, None]
        hessian += matmul(rows.T, rows)
    return hessian


def newton(
    weights: np.ndarray, design: np.ndarray, positive: np.ndarray, precision: np.ndarray, progress: Progress
) -> np.ndarray:
    loss, gradient = loss_and_gradient(weights, design, positive, precision)
    for _ in range(30):
        step = np.linalg.solve(_hessian(weights, design, precision, progress), gradient)
        if step @ gradient < 2e-3 * loss:
            return weights - step
        for _ in range(20):
            trial, gradient = loss_and_gradient(weights - step, design, positive, precision)
            if trial < loss:
                break
            step /= 2
        weights, loss = weights - step, trial
    return weights


class _Problem:
    def __init__(self, graph: Graph, quadratic: bool, rng: np.random.Generator) -> None:
        self.graph = graph
        known = np.flatnonzero(graph.labels)
        rows = np.sort(rng.permutation(known)[:_MOST_ROWS])
        self.basis = Basis.fitted(graph.features[rows], quadratic)
        self.scaled, self.components = self.basis.reduce(graph.features)
        edges = graph.sites.edges
        self.pairs = self.basis.of_edges(self.components, edges)
        ends = (edges.ravel(), np.tile(np.arange(edges.shape[1]), 2))
        votes = csr_matrix(
            (2 * graph.labels[edges[::-1].ravel()], ends), (graph.sites.count, edges.shape[1]), np.float32
        )
        self.design = np.hstack(
            [self.basis.of_sites(self.scaled[rows], self.components[rows]), votes[rows] @ self.pairs]
        )
        self.positive, self.folds = graph.labels[rows] > 0, graph.folds[rows]
        self.split = self.design.shape[1] - self.pairs.shape[1]

    def fit(
        self, start: np.ndarray, fold: int | None, ridge: float, stiffness: float, progress: Progress
    ) -> np.ndarray:
        rows = slice(None) if fold is None else self.folds != fold
        positive = self.positive[rows]
        precision = np.where(np.arange(len(start)) < self.split, ridge, stiffness) * max(1, len(positive))
        precision[0] = 1e-2
        return newton(start, self.design[rows], positive, precision, progress)

    def held_out_field(self, fits: list[np.ndarray]) -> Field:
        """Each fold's potentials come from the fit that left it out."""
        folds, weights = self.graph.folds, np.array(fits, np.float32)
        association = [self.basis.association(self.scaled, self.components, each[: self.split]) for each in weights]
        coupling = np.choose(folds[self.graph.sites.edges[0]], matmul(weights[:, self.split :], self.pairs.T))
        return Field(self.graph.sites, np.choose(folds, association), coupling.clip(0))

    def score(self, field: Field) -> tuple[float, float]:
        """The best site IoU of the minimum cut, and the offset that gives it."""
        truth, known = self.graph.labels > 0, self.graph.labels != 0
        found = [min_cut(field.shifted(offset)) & known for offset in OFFSETS]
        ious = [(each & truth).sum() / max(1, (each | truth).sum()) for each in found]
        tied = OFFSETS[np.array(ious) >= max(ious) - 1e-3]
        return max(ious), float(np.median(tied))


def learn(graph: Graph, quadratic: bool, rng: np.random.Generator, progress: Progress) -> Fit:
    """Choose the ridge with the interaction held stiff, then τ and the operating point, and fit on everything."""
    problem = _Problem(graph, quadratic, rng)
    trials: dict[tuple[float, float], tuple[float, float, list[np.ndarray]]] = {}
    planned = len(RIDGES) + len(STIFFNESSES)

    def attempt(ridge: float, stiffness: float, fits: list[np.ndarray]) -> list[np.ndarray]:
        step = progress.part(len(trials) / planned, (len(trials) + 1) / planned)
        fits = [problem.fit(start, fold, ridge, stiffness, step) for fold, start in enumerate(fits)]
        trials[ridge, stiffness] = (*problem.score(problem.held_out_field(fits)), fits)
        return fits

    def best() -> tuple[float, float]:
        return max(trials, key=lambda settings: trials[settings][0])

    fits = [np.zeros(problem.design.shape[1])] * FOLDS
    for ridge in RIDGES:
        fits = attempt(ridge, STIFFNESSES[0], fits)
    ridge, fits = best()[0], trials[best()][2]
    for stiffness in STIFFNESSES[1:]:
        fits = attempt(ridge, stiffness, fits)
    _, offset, fits = trials[best()]
    weights = problem.fit(np.mean(fits, axis=0), None, *best(), progress.part(1 - 1 / planned, 1)).astype(np.float32)
    weights[0] += offset
    taus = {each: (each * len(problem.positive)) ** -0.5 for each in STIFFNESSES}
    scores = {tau: trials[ridge, stiffness][0] for stiffness, tau in taus.items()}
    held_out = min_cut(problem.held_out_field(fits).shifted(offset))
    return Fit(problem.basis, weights[: problem.split], weights[problem.split :], taus[best()[1]], scores, held_out)
