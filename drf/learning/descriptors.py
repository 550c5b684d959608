"""Training a descriptor model on examples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import descriptors
from ..arrays import reduce_cells
from ..encoder.encoder import Encoder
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

# These numbers were set by judgement.
#: The most sites that are taken from all examples together, which bounds memory.
_MAX_SITES = 200_000
#: The same with the encoder, which adds 768 features.
_MAX_ENCODER_SITES = 60_000
#: A site of `LABEL_SITE` pixels or more is a structure if this share of it is covered. A smaller one needs half.
_LARGE_SITE_COVER = 0.2
#: With fewer examples per fold than this, each example is cut into strips, one for each fold.
_MIN_EXAMPLES_PER_FOLD = 4
#: A cross-validated IoU under this gives a warning.
_POOR_IOU = 0.1
#: The share of the progress bar that describing the examples takes.
_DESCRIBING_PROGRESS = 0.2
#: The same with the encoder, which is slow.
_ENCODING_PROGRESS = 0.7


@dataclass(frozen=True)
class _SiteSample:
    """Labelled sites from one example."""

    features: np.ndarray
    labels: np.ndarray
    #: The edges among these sites, which are numbered from 0: (2, edges).
    edges: np.ndarray
    #: The column of each site's centre, in cells.
    columns: np.ndarray


def _share_per_site(mask: np.ndarray, sites: Sites) -> np.ndarray:
    """Return the share of each site that a pixel mask covers."""
    pixels_per_cell = reduce_cells(np.add, mask.astype(np.float32), sites.cell)
    return sites.mean(pixels_per_cell) / sites.cell**2


def site_labels(example: Example, sites: Sites) -> np.ndarray:
    """Return each site's label: +1 for a structure, -1 for background, or 0 unless most of the site is known."""
    known = _share_per_site(example.known, sites)
    covered = _share_per_site(example.known_structures, sites)
    min_cover = _LARGE_SITE_COVER if sites.cell >= LABEL_SITE and not example.is_site_grid else 0.5
    labels = np.where(covered >= min_cover * known, 1, -1)
    return np.where(known > 0.5, labels, 0).astype(np.int8)


def _sample_sites(describer: Describer, example: Example, max_sites: int, seed: int) -> _SiteSample:
    """Return an example's labelled sites, or the `max_sites` nearest to a random one, so that they keep their edges."""
    example = example.padded(describer.layout.unit)
    sites, named_features, _ = describer.describe(example.picture)
    labels = site_labels(example, sites)
    rows, columns = (sites.mean(coordinate) for coordinate in np.indices(sites.shape))
    kept = np.flatnonzero(labels)
    if len(kept) > max_sites:
        # Seeds are consecutive, so every second example is centred on a structure.
        on_structure = seed % 2 and labels.max() > 0
        candidates = np.flatnonzero(labels > 0) if on_structure else kept
        centre = np.random.default_rng(seed).choice(candidates)
        distance = np.maximum(np.abs(rows[kept] - rows[centre]), np.abs(columns[kept] - columns[centre]))
        nearest = np.argsort(distance, kind="stable")[:max_sites]
        kept = np.sort(kept[nearest])
    new_numbers = np.full(sites.count, -1)
    new_numbers[kept] = np.arange(len(kept))
    edges = new_numbers[sites.edges]
    both_kept = (edges >= 0).all(0)
    features = descriptors.stack_features({name: values[kept] for name, values in named_features.items()})
    return _SiteSample(features, labels[kept], edges[:, both_kept], columns[kept])


def _assign_folds(samples: Sequence[_SiteSample]) -> np.ndarray:
    """Return each site's cross-validation fold: by example, or by north-south strip if there are few examples."""
    if len(samples) >= _MIN_EXAMPLES_PER_FOLD * FOLDS:
        site_counts = [len(sample.labels) for sample in samples]
        return np.repeat(np.arange(len(samples)) % FOLDS, site_counts)
    folds = []
    for number, sample in enumerate(samples):
        rank_from_west = np.argsort(np.argsort(sample.columns, kind="stable"))
        strip = rank_from_west * FOLDS // max(1, len(sample.columns))
        folds.append((strip + number) % FOLDS)
    return np.concatenate(folds)


def _join_samples(samples: Sequence[_SiteSample]) -> Graph:
    """Return the sites of all samples as one graph."""
    starts = np.cumsum([0, *(len(sample.labels) for sample in samples)])
    edges = np.hstack([sample.edges + start for sample, start in zip(samples, starts, strict=False)])
    return Graph(
        sites=any_graph(int(starts[-1]), edges),
        features=np.vstack([sample.features for sample in samples]),
        labels=np.concatenate([sample.labels for sample in samples]),
        folds=_assign_folds(samples),
    )


def train_descriptors(
    examples: list[Example],
    card: Card,
    support: Support,
    families: Sequence[str],
    encoder: Encoder | None,
    quadratic: bool,
    seed: int,
    workers: Workers,
    progress: Progress,
) -> TrainingResult:
    """Train a descriptor model from scratch, and return it with its cross-validated scores."""
    rng = np.random.default_rng(seed)
    with one_blas_thread:
        learned = descriptors.learn(families, [example.picture for example in examples], rng)
    describer = Describer(support, tuple(families), learned, encoder)
    sites_per_example = (_MAX_ENCODER_SITES if encoder else _MAX_SITES) // len(examples)

    def sample(number: int) -> _SiteSample:
        return _sample_sites(describer, examples[number], sites_per_example, seed + number)

    describing = _ENCODING_PROGRESS if encoder else _DESCRIBING_PROGRESS
    samples = workers.map(sample, range(len(examples)), progress.part(0, describing))
    graph = _join_samples(list(samples))
    rarer_class_count = min((graph.labels > 0).sum(), (graph.labels < 0).sum())
    if rarer_class_count < FOLDS:
        raise DrfError("The sites hold one class only, or nearly. Label more ground, or choose smaller sites.")
    with one_blas_thread:
        fit = learn(graph, quadratic, rng, progress.part(describing, 1))
    after = Overlap.of(fit.held_out, graph.labels > 0)
    if after.iou < _POOR_IOU:
        progress.warn(f"The model's cross-validated IoU is only {after.iou:.2f}. Give it more labels.")
    return TrainingResult(
        model=DescriptorModel(card, describer, fit.basis, fit.association, fit.interaction),
        before=None,
        after=after,
        axes=("log₁₀ τ", "cross-validated site IoU"),
        curve=[(math.log10(tau), score) for tau, score in fit.scores.items()],
        remarks=[f"{FOLDS}-fold cross-validation over {graph.sites.count:,} sites chose τ = {fit.tau:.2g}."],
    )
