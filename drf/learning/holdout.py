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

# These numbers were set by judgement.
#: The examples are cut into squares, and one square in so many is held out.
HELD_OUT = 8
#: From this many examples on, whole examples are held out.
_MANY_EXAMPLES = 3 * HELD_OUT
#: The side of the squares in that case, in pixels: a window with its margins.
_LARGE_SQUARE = 320
#: Their side with fewer examples.
_SMALL_SQUARE = 64


def hold_out(examples: list[Example]) -> tuple[list[Example], list[Example]]:
    """Return the examples to learn from and those to score on. They share pictures, but no labelled ground."""
    side = _LARGE_SQUARE if len(examples) >= _MANY_EXAMPLES else _SMALL_SQUARE
    squares = []
    for number, example in enumerate(examples):
        padded = example.padded(side)
        known_area = reduce_cells(np.add, padded.known.astype(int), side)
        built_area = reduce_cells(np.add, padded.known_structures.astype(int), side)
        for row, column in zip(*known_area.nonzero(), strict=True):
            squares.append((-built_area[row, column], number, row, column))
    # The most built-up come first, so that a regular sample gives both parts their share of structures.
    squares.sort()
    first = min(HELD_OUT // 2, max(1, len(squares) // 2))
    masks = [np.zeros_like(example.known) for example in examples]
    for _, number, row, column in squares[first::HELD_OUT]:
        masks[number][row * side : (row + 1) * side, column * side : (column + 1) * side] = True

    training = []
    held_out = []
    for example, mask in zip(examples, masks, strict=True):
        training.append(replace(example, known=example.known & ~mask, ground=example.ground & ~mask))
        if mask.any():
            held_out.append(replace(example, known=example.known & mask))
    return training, held_out


def scores(model: NetworkModel, examples: list[Example], offsets: tuple[float, ...] = (0.0,)) -> list[Overlap]:
    """Return the overlap with the labels for each offset on the association: in pixels, or in sites of a grid."""
    totals = [Overlap()] * len(offsets)
    for example in examples:
        field = model.field(example.picture.padded(STRIDE))
        for number, offset in enumerate(offsets):
            labels = min_cut(field.shifted(offset))
            found = sites_to_pixels(field, labels, example.picture) & example.known
            truth = example.known_structures
            if example.is_site_grid:
                found = touched_sites(found) & majority_per_site(example.known)
                truth = majority_per_site(truth)
            totals[number] += Overlap.of(found, truth)
    return totals
