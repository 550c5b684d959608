"""Keeping some labelled ground out of a network's training, and scoring on it."""

from dataclasses import replace

import numpy as np

from ..arrays import reduce_cells
from ..field.inference import min_cut
from ..geometry.scores import Overlap
from ..labels.site_files import majority_per_site, touched_sites
from ..models.network import NetworkModel
from ..models.pixels import sites_to_pixels
from ..network.architecture import STRIDE
from .examples import Example

#: One part in so many is held out.
HELD_OUT = 8


def hold_out(examples: list[Example]) -> tuple[list[Example], list[Example]]:
    """The examples to learn from and those to score on. They share pictures, but no labelled ground."""
    side = 320 if len(examples) >= 3 * HELD_OUT else 64
    cells = []
    for number, example in enumerate(examples):
        padded = example.padded(side)
        known, built = (
            reduce_cells(np.add, each.astype(int), side)
            for each in (padded.known, padded.known & (padded.instances > 0))
        )
        cells += [(-built[place], number, *place) for place in zip(*known.nonzero(), strict=True)]
    held = [np.zeros_like(each.known) for each in examples]
    # In order of built area, so that both parts get their share of structures.
    for _, number, row, column in sorted(cells)[min(HELD_OUT // 2, max(1, len(cells) // 2)) :: HELD_OUT]:
        held[number][row * side : (row + 1) * side, column * side : (column + 1) * side] = True
    pairs = list(zip(examples, held, strict=True))
    learning = [replace(each, known=each.known & ~mask, ground=each.ground & ~mask) for each, mask in pairs]
    return learning, [replace(each, known=each.known & mask) for each, mask in pairs if mask.any()]


def scores(model: NetworkModel, examples: list[Example], offsets: tuple[float, ...] = (0.0,)) -> list[Overlap]:
    """For each offset on the association: by pixels, or by sites where the labels are sites."""
    totals = [Overlap()] * len(offsets)
    for example in examples:
        field = model.field(example.picture.padded(STRIDE))
        for number, offset in enumerate(offsets):
            found = sites_to_pixels(field, min_cut(field.shifted(offset)), example.picture) & example.known
            true = (example.instances > 0) & example.known
            if example.coarse:
                found, true = touched_sites(found) & majority_per_site(example.known), majority_per_site(true)
            totals[number] += Overlap.of(found, true)
    return totals
