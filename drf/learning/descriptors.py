"""Training a descriptor model on examples."""

import math
from collections.abc import Sequence

import numpy as np

from .. import descriptors
from ..arrays import reduce_cells
from ..errors import DrfError
from ..field.learning import FOLDS, Graph, learn
from ..geometry.scores import Overlap
from ..labels.site_files import LABEL_SITE
from ..models.descriptors import Describer, DescriptorModel
from ..models.model import Card
from ..progress import Progress
from ..runtime.workers import Workers, one_blas_thread
from ..sites.graph import Sites, any_graph
from ..sites.supports import Support
from .examples import Example, TrainingResult

_MOST_SITES = 200_000
#: A large site counts as a structure if this much of it is covered; a small one needs half.
_TOUCHED = 0.2


def site_labels(example: Example, sites: Sites) -> np.ndarray:
    """+1, -1, or 0 where most of the site is not known."""
    known, covered = (
        sites.mean(reduce_cells(np.add, mask.astype(np.float32), sites.cell)) / sites.cell**2
        for mask in (example.known, example.known & (example.instances > 0))
    )
    needed = _TOUCHED if sites.cell >= LABEL_SITE and not example.coarse else 0.5
    return np.where(known > 0.5, np.where(covered >= needed * known, 1, -1), 0).astype(np.int8)


def _part(describer: Describer, example: Example, most: int, seed: int) -> tuple[np.ndarray, ...]:
    """Features, labels, edges and sideways positions of at most `most` labelled sites that lie together."""
    example = example.padded(describer.layout.unit)
    sites, columns, _ = describer.describe(example.picture)
    labels = site_labels(example, sites)
    rows, across = (sites.mean(each) for each in np.indices(sites.shape))
    kept = np.flatnonzero(labels)
    if len(kept) > most:
        rng = np.random.default_rng(seed)
        middle = rng.choice(np.flatnonzero(labels > 0) if seed % 2 and labels.max() > 0 else kept)
        distance = np.maximum(np.abs(rows[kept] - rows[middle]), np.abs(across[kept] - across[middle]))
        kept = np.sort(kept[np.argsort(distance, kind="stable")[:most]])
    position = np.full(sites.count, -1)
    position[kept] = np.arange(len(kept))
    edges = position[sites.edges]
    features = descriptors.stack_features({name: values[kept] for name, values in columns.items()})
    return features, labels[kept], edges[:, (edges >= 0).all(0)], across[kept]


def _joined(parts: Sequence[tuple[np.ndarray, ...]]) -> Graph:
    features, labels, edges, positions = zip(*parts, strict=True)
    starts = np.cumsum([0, *map(len, labels)])
    all_edges = np.hstack([each + start for each, start in zip(edges, starts, strict=False)])
    if len(parts) >= 4 * FOLDS:
        folds = np.repeat(np.arange(len(parts)) % FOLDS, np.diff(starts))
    else:  # too few examples to hold whole ones out, so each is cut into strips
        ranks = [np.argsort(np.argsort(each, kind="stable")) * FOLDS // max(1, len(each)) for each in positions]
        folds = np.concatenate([(each + number) % FOLDS for number, each in enumerate(ranks)])
    return Graph(any_graph(int(starts[-1]), all_edges), np.vstack(features), np.concatenate(labels), folds)


def train_descriptors(
    examples: list[Example],
    card: Card,
    support: Support,
    families: Sequence[str],
    quadratic: bool,
    seed: int,
    workers: Workers,
    progress: Progress,
) -> TrainingResult:
    rng = np.random.default_rng(seed)
    with one_blas_thread:
        learned = descriptors.learn(families, [each.picture for each in examples], rng)
    describer, most = Describer(support, tuple(families), learned), _MOST_SITES // len(examples)

    def part(number: int) -> tuple[np.ndarray, ...]:
        return _part(describer, examples[number], most, seed + number)

    graph = _joined(list(workers.map(part, range(len(examples)), progress.part(0, 0.2))))
    if min((graph.labels > 0).sum(), (graph.labels < 0).sum()) < FOLDS:
        raise DrfError("The sites hold one class only, or nearly. Label more ground, or choose smaller sites.")
    with one_blas_thread:
        fit = learn(graph, quadratic, rng, progress.part(0.2, 1))
    after = Overlap.of(fit.held_out, graph.labels > 0)
    if after.iou < 0.1:
        progress.warn(f"The model's cross-validated IoU is only {after.iou:.2f}. Give it more labels.")
    return TrainingResult(
        model=DescriptorModel(card, describer, fit.basis, fit.association, fit.interaction),
        before=None,
        after=after,
        axes=("log₁₀ τ", "cross-validated site IoU"),
        curve=[(math.log10(tau), score) for tau, score in fit.scores.items()],
        remarks=[f"{FOLDS}-fold cross-validation over {graph.sites.count:,} sites chose τ = {fit.tau:.2g}."],
    )
