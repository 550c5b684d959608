"""Learning logistic potentials by penalised pseudo-likelihood, with cross-validated settings.

Given its neighbours, a site's log-odds is w·h_i + 2 Σ_j x_j v·μ_ij. That is linear in (w, v), so the fit is
ridge logistic regression, with a Gaussian prior of standard deviation τ on v. `potentials.Basis` gives h and μ.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse import csr_matrix

from ..arrays import sigmoid
from ..progress import Progress
from ..runtime.blas import matmul
from ..sites.graph import Sites
from .field import Field
from .inference import min_cut
from .potentials import Basis

#: The number of parts that cross-validation cuts the training sites into.
FOLDS = 3
# Cross-validation chooses one value from each of the next three. Penalties are prior precisions per training site.
#: The penalties on w, strongest first.
ASSOCIATION_PENALTIES = (3e-2, 5e-3, 8e-4)
#: The penalties on v, strongest first. Times the number of sites, each is 1 / τ².
INTERACTION_PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1)
#: The operating points: log-odds that are added to the association.
OFFSETS = np.arange(-1.0, 2.6, 0.25)

# The remaining numbers were set by judgement.
#: Offsets within this much IoU of the best count as tied.
_IOU_TIE = 1e-3
#: The prior precision of the bias, which leaves it all but free.
_BIAS_PRECISION = 1e-2
#: The most sites that are fitted, which bounds the design matrix.
_MAX_FITTED_SITES = 100_000
#: The Hessian is summed over this many sites at a time, to bound memory and to notice a cancel.
_HESSIAN_BATCH = 4096
#: The most steps of Newton's method.
_MAX_NEWTON_STEPS = 30
#: It stops once step · gradient, twice the expected fall of the loss, is under this share of the loss.
_NEWTON_TOLERANCE = 2e-3
#: How often a step that does not lower the loss may be halved.
_MAX_HALVINGS = 20


@dataclass(frozen=True)
class Graph:
    """All training sites as one graph, with no edges between examples."""

    sites: Sites
    #: Shaped (sites, features).
    features: np.ndarray
    #: Per site: +1, -1, or 0 where the label is not known.
    labels: np.ndarray
    #: Per site: the cross-validation fold that it belongs to.
    folds: np.ndarray


@dataclass(frozen=True)
class Fit:
    """The learned potentials, and the results of cross-validation."""

    basis: Basis
    #: w, with the operating point in its bias.
    association: np.ndarray
    #: v.
    interaction: np.ndarray
    #: The chosen standard deviation of the prior on v.
    tau: float
    #: The cross-validated site IoU for each τ that was tried.
    scores: dict[float, float]
    #: Each site's label from the fit that did not see it.
    held_out: np.ndarray


@dataclass(frozen=True)
class _Trial:
    """The result of cross-validating one pair of penalties."""

    iou: float
    offset: float
    #: Per fold: the weights that were fitted without it.
    fold_weights: list[np.ndarray]


def loss_and_gradient(
    weights: np.ndarray, design: np.ndarray, positive: np.ndarray, precision: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the negative log pseudo-likelihood plus the prior's penalty, and its gradient. See `newton`."""
    log_odds = matmul(design, weights.astype(design.dtype))
    log_loss = np.logaddexp(0, np.where(positive, -log_odds, log_odds)).sum(dtype=float)
    penalty = precision @ weights**2 / 2
    gradient = matmul(sigmoid(log_odds) - positive, design) + precision * weights
    return log_loss + penalty, gradient


def _hessian(weights: np.ndarray, design: np.ndarray, precision: np.ndarray, progress: Progress) -> np.ndarray:
    hessian = np.diag(precision)
    for start in range(0, len(design), _HESSIAN_BATCH):
        progress.report(0)  # lets the user cancel
        rows = design[start : start + _HESSIAN_BATCH]
        probability = sigmoid(matmul(rows, weights.astype(rows.dtype)))
        rows = rows * np.sqrt(probability * (1 - probability))[:, None]
        hessian += matmul(rows.T, rows)
    return hessian


def newton(
    weights: np.ndarray, design: np.ndarray, positive: np.ndarray, precision: np.ndarray, progress: Progress
) -> np.ndarray:
    """Return the weights of a ridge logistic regression, by Newton's method from `weights`.

    `design` is shaped (samples, weights), `positive` is each sample's class, and `precision` is that of each weight's
    Gaussian prior.
    """
    loss, gradient = loss_and_gradient(weights, design, positive, precision)
    for _ in range(_MAX_NEWTON_STEPS):
        hessian = _hessian(weights, design, precision, progress)
        step = lu_solve(lu_factor(hessian), gradient)  # NumPy's own solver is slow where it has no LAPACK
        if step @ gradient < _NEWTON_TOLERANCE * loss:
            return weights - step
        for _ in range(_MAX_HALVINGS):
            new_loss, gradient = loss_and_gradient(weights - step, design, positive, precision)
            if new_loss < loss:
                break
            step /= 2
        weights = weights - step
        loss = new_loss
    return weights


def _neighbour_labels(graph: Graph) -> csr_matrix:
    """Return a matrix shaped (sites, edges), with 2 x_j wherever an edge joins site i to a neighbour j."""
    edges = graph.sites.edges
    edge_count = edges.shape[1]
    edge_numbers = np.tile(np.arange(edge_count), 2)
    values = 2 * graph.labels[edges[::-1].ravel()]
    return csr_matrix((values, (edges.ravel(), edge_numbers)), (graph.sites.count, edge_count), np.float32)


class _Regression:
    """The pseudo-likelihood as a logistic regression, whose weights are w followed by v."""

    def __init__(self, graph: Graph, quadratic: bool, rng: np.random.Generator) -> None:
        self.graph = graph
        known = np.flatnonzero(graph.labels)
        sample = np.sort(rng.permutation(known)[:_MAX_FITTED_SITES])
        self.basis = Basis.fitted(graph.features[sample], quadratic)
        self.scaled, self.components = self.basis.reduce(graph.features)
        self.edge_terms = self.basis.of_edges(self.components, graph.sites.edges)
        site_terms = self.basis.of_sites(self.scaled[sample], self.components[sample])
        neighbour_terms = _neighbour_labels(graph)[sample] @ self.edge_terms
        self.design = np.hstack([site_terms, neighbour_terms])
        self.positive = graph.labels[sample] > 0
        self.folds = graph.folds[sample]
        #: The length of w, and so the index at which v starts.
        self.split = site_terms.shape[1]

    def fit(
        self, start: np.ndarray, left_out: int | None, penalties: tuple[float, float], progress: Progress
    ) -> np.ndarray:
        """Return the weights fitted without the fold `left_out`, under the `penalties` on w and on v."""
        rows = slice(None) if left_out is None else self.folds != left_out
        positive = self.positive[rows]
        in_association = np.arange(len(start)) < self.split
        precision = np.where(in_association, *penalties) * max(1, len(positive))
        precision[0] = _BIAS_PRECISION
        return newton(start, self.design[rows], positive, precision, progress)

    def held_out_field(self, fold_weights: list[np.ndarray]) -> Field:
        """Return a field in which each fold's potentials come from the fit that left it out."""
        weights = np.array(fold_weights, np.float32)
        associations = [self.basis.association(self.scaled, self.components, w) for w in weights[:, : self.split]]
        couplings = matmul(weights[:, self.split :], self.edge_terms.T)
        site_folds = self.graph.folds
        edge_folds = site_folds[self.graph.sites.edges[0]]
        association = np.choose(site_folds, associations)
        coupling = np.choose(edge_folds, couplings).clip(0)
        return Field(self.graph.sites, association, coupling)

    def score(self, field: Field) -> tuple[float, float]:
        """Return the best site IoU of the minimum cut, and the median of the offsets that reach it."""
        truth = self.graph.labels > 0
        known = self.graph.labels != 0
        ious = []
        for offset in OFFSETS:
            found = min_cut(field.shifted(offset)) & known
            ious.append((found & truth).sum() / max(1, (found | truth).sum()))
        tied = OFFSETS[np.array(ious) >= max(ious) - _IOU_TIE]
        return max(ious), float(np.median(tied))


def learn(graph: Graph, quadratic: bool, rng: np.random.Generator, progress: Progress) -> Fit:
    """Choose the penalties and the operating point by cross-validation, then fit on all folds.

    The penalty on w is chosen first, under the strongest penalty on v. Each fit starts from an earlier one's weights.
    """
    regression = _Regression(graph, quadratic, rng)
    trials: dict[tuple[float, float], _Trial] = {}
    # The two searches share one trial, and the final fit takes its place in this count.
    stages = len(ASSOCIATION_PENALTIES) + len(INTERACTION_PENALTIES)

    def cross_validate(penalties: tuple[float, float], starts: list[np.ndarray]) -> list[np.ndarray]:
        """Add a trial to `trials`, and return its weights."""
        stage = progress.part(len(trials) / stages, (len(trials) + 1) / stages)
        fitted = [regression.fit(start, fold, penalties, stage) for fold, start in enumerate(starts)]
        iou, offset = regression.score(regression.held_out_field(fitted))
        trials[penalties] = _Trial(iou, offset, fitted)
        return fitted

    def best_penalties() -> tuple[float, float]:
        return max(trials, key=lambda penalties: trials[penalties].iou)

    fold_weights = [np.zeros(regression.design.shape[1])] * FOLDS
    for penalty in ASSOCIATION_PENALTIES:
        fold_weights = cross_validate((penalty, INTERACTION_PENALTIES[0]), fold_weights)
    association_penalty, _ = best_penalties()
    fold_weights = trials[best_penalties()].fold_weights
    for penalty in INTERACTION_PENALTIES[1:]:
        fold_weights = cross_validate((association_penalty, penalty), fold_weights)
    _, interaction_penalty = best_penalties()
    best = trials[best_penalties()]

    start = np.mean(best.fold_weights, axis=0)
    last_stage = progress.part(1 - 1 / stages, 1)
    weights = regression.fit(start, None, best_penalties(), last_stage).astype(np.float32)
    weights[0] += best.offset
    taus = {penalty: (penalty * len(regression.positive)) ** -0.5 for penalty in INTERACTION_PENALTIES}
    return Fit(
        basis=regression.basis,
        association=weights[: regression.split],
        interaction=weights[regression.split :],
        tau=taus[interaction_penalty],
        scores={tau: trials[association_penalty, penalty].iou for penalty, tau in taus.items()},
        held_out=min_cut(regression.held_out_field(best.fold_weights).shifted(best.offset)),
    )
