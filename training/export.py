"""Turn trained weights into the `footprints` or `precise` preset."""

import argparse
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch

from drf.field.learning import newton
from drf.geometry.polygons import rasterize_window, scaled
from drf.geometry.windows import Window
from drf.imagery.ortho import Ortho
from drf.jobs.labelling import label_cells
from drf.learning.shortcuts import with_shortcuts
from drf.models.file import choose_model, preset_path, save_model
from drf.models.head import HeadModel
from drf.models.model import Card
from drf.models.network import NetworkModel
from drf.network.architecture import SITE, STRIDE
from drf.outlines.adjacency import neighbours
from drf.outlines.cells import NO_DATA, gather_cells
from drf.outlines.proposals import FEATURES, Regions
from drf.outlines.separating import separate
from drf.progress import SILENT

from .credits import CREDITS
from .crops import Crops
from .encoder import BLOCKS, FED_LAYERS
from .groups import build
from .scenes import DEFAULT_GRID, ENCODER_GRID
from .torch_network import SCOUT
from .validation import JUDGED, strip

# These four were chosen on the validation strips, by the sum of IoU and per-building F1, for an earlier network.
STRENGTH = 0.25
WALL = 0.6
OFFSET = 0.0
LEAST_CONFIDENCE = 0.4
#: The layers that gates read, counted from the last.
GATED_LAYERS = (-7, -6, -4)
#: The shortcuts are fitted on this many crops of this side, which give 100,000 patches.
SHORTCUT_CROPS = 400
SHORTCUT_SIDE = 256
#: Smaller regions are left out when the object scores are fitted.
SMALLEST_REGION_M2 = 8
#: The precision of the prior on the object scores' weights. Not tuned.
RIDGE = 2


def _rounded(weights: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Round to bfloat16, in which they were trained. That leaves zeros, which the file's compression removes."""
    return [torch.from_numpy(each).bfloat16().float().contiguous().numpy() for each in weights]


def footprints(name: str) -> NetworkModel:
    """Return the trained network as a model, with the scout and with gates that are fitted to it."""
    group = build("networks", name)
    network = group["main"]
    card = Card(DEFAULT_GRID, credits=CREDITS)
    model = NetworkModel(card, tuple(network.layers), _rounded(network.export()), STRENGTH, WALL, OFFSET)
    pictures, _, _ = next(Crops(DEFAULT_GRID, taught=True, strictness=0).batches(0, SHORTCUT_CROPS, SHORTCUT_SIDE))
    gated = [len(network.layers) + number for number in GATED_LAYERS]
    return with_shortcuts(model, SCOUT, _rounded(group["scout"].export()), gated, list(pictures))


def precise(name: str) -> HeadModel:
    """Return the trained head as a model, with the object scores of the bundled `footprints`."""
    head = build("head", name)["main"]
    return HeadModel(
        replace(choose_model().card, grid=ENCODER_GRID, credits=CREDITS),
        tuple(head.network.layers),
        _rounded(head.export()),
        STRENGTH,
        WALL,
        OFFSET,
        depths=BLOCKS,
        fed=FED_LAYERS,
    )


def proposals(model: NetworkModel, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Per region and per pair of regions: features, whether it is a single region, on a building, and a match."""
    part = strip(name)
    ortho = Ortho(part.source, model.card.grid, areas=[part.area])
    inner = Window.around(ortho.region)
    outer = Window.around(inner.expand(model.layout.margin).box, STRIDE)
    picture, whole = ortho.read(outer), outer.in_cells(SITE)
    images = label_cells(model, picture, picture.valid, 0.5)
    cells = gather_cells(images, whole, inner.in_cells(SITE), 0)
    cells = cells[cells.kinds != NO_DATA]
    near, metres = neighbours(cells.keys), SITE * ortho.grid.metres
    numbers = separate(cells, near, metres)
    regions = Regions.of(cells, near, numbers, metres)
    truth = rasterize_window(scaled(ortho.to_grid(part.truth), 1 / SITE), inner.in_cells(SITE))
    common = np.zeros((len(regions.sums), truth.max() + 1))
    np.add.at(common, (numbers, truth[cells.rows - inner.top // SITE, cells.columns - inner.left // SITE]), 1)
    common = np.vstack([common, common[regions.pairs].sum(0)])
    sizes = common.sum(1)
    ious = common / (sizes[:, None] + np.bincount(truth.ravel()) - common)
    features, single = (
        np.vstack([regions.features, regions.features_of_pairs]),
        np.arange(len(sizes)) < len(regions.sums),
    )
    kept = sizes * metres**2 >= SMALLEST_REGION_M2
    return features[kept], single[kept], (common[:, 0] < sizes / 2)[kept], (ious[:, 1:].max(1) > 0.5)[kept]


def with_object_scores(model: NetworkModel, scenes: tuple[str, ...] = JUDGED) -> NetworkModel:
    features, single, on_building, matched = map(
        np.concatenate, zip(*(proposals(model, name) for name in scenes), strict=True)
    )

    def fitted(rows: np.ndarray, positive: np.ndarray) -> tuple[float, ...]:
        start = np.zeros(len(FEATURES))
        return tuple(newton(start, features[rows], positive[rows], start + RIDGE, SILENT).round(4).tolist())

    confidence, merging = fitted(single, on_building), fitted(np.ones_like(single), matched)
    return replace(
        model, card=replace(model.card, least_confidence=LEAST_CONFIDENCE, confidence=confidence, merging=merging)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=("footprints", "precise"))
    parser.add_argument("name", help="of the weights")
    args = parser.parse_args()
    model = with_object_scores(footprints(args.name)) if args.preset == "footprints" else precise(args.name)
    save_model(model, preset_path(args.preset))
