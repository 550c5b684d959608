"""Regions as objects: described by appearance and shape, scored as wholes, and merged where the whole is better.

All features come from sums over cells, so the proposal to join two regions costs one addition.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import first_of_runs, highest_per_group, logit, sigmoid
from .adjacency import SOUTH, components, outer_sides
from .cells import CORE, Cells

FEATURES = (
    "bias",
    "log-odds",
    "rim log-odds",
    "core share",
    "brightness deviation",
    "log area",
    "log area squared",
    "fill",
    "elongation",
    "share of sides that touch others",
)
#: The variance of a coordinate within one cell.
_CELL_VARIANCE = 1 / 12

# The numbers below were set by judgement. Models' weights were learned on features with these scales.

#: The unit of brightness, in grey levels.
_BRIGHTNESS_UNIT = 32
#: The area whose "log area" is zero.
_AREA_UNIT_M2 = 100
#: The cap on "log area", which is reached at about 5,500 m².
_MAX_LOG_AREA = 4
#: How often pairs are merged. Two rounds can join up to four regions.
_MERGE_ROUNDS = 2


@dataclass(frozen=True)
class Regions:
    """The sums that describe labelled regions of cells, and which regions touch."""

    #: A row of sums per region. The last two count its outer sides, and those of them that touch another region.
    sums: np.ndarray
    #: The regions that touch, shaped (2, pairs).
    pairs: np.ndarray
    #: How many cell sides each pair shares.
    shared_sides: np.ndarray
    cell_metres: float

    @classmethod
    def of(cls, cells: Cells, adjacent: np.ndarray, labels: np.ndarray, cell_metres: float) -> "Regions":
        """Sum over the cells of each label. Labels run from 0 without gaps."""
        count = labels.max() + 1
        rim = cells.kinds != CORE
        probability = cells.probabilities[:, 0]
        brightness = cells.brightness / _BRIGHTNESS_UNIT
        # Measured from the first cell, which keeps the squares small.
        x, y = ((coordinate - coordinate[0]).astype(float) for coordinate in (cells.columns, cells.rows))
        appearance_terms = (probability, rim, probability * rim, brightness, brightness * brightness)
        shape_terms = (x, y, x * x, x * y, y * y)
        # Summing along runs first leaves a tenth as many values to scatter.
        run_starts = np.flatnonzero(first_of_runs(labels))
        sums = []
        for term in (np.ones_like(x), *appearance_terms, *shape_terms):
            per_run = np.add.reduceat(term, run_starts, dtype=float)
            sums.append(np.bincount(labels[run_starts], per_run, count))

        facing, cell = outer_sides(adjacent, labels)
        side_labels = labels[cell]
        neighbour = adjacent[facing, cell]
        touches = neighbour >= 0
        sums.append(np.bincount(side_labels, minlength=count).astype(float))
        sums.append(np.bincount(side_labels[touches], minlength=count).astype(float))
        # Taking only the sides that face east or south counts each shared side once.
        shared = touches & (facing <= SOUTH)
        pair_per_side = np.array([side_labels[shared], labels[neighbour[shared]]])
        pairs, shared_sides = _sum_per_pair(pair_per_side, np.ones(shared.sum()), count)
        return cls(np.column_stack(sums), pairs, shared_sides, cell_metres)

    def regroup(self, new_labels: np.ndarray) -> "Regions":
        """Return the regions that result from merging those with the same new label."""
        count = new_labels.max() + 1
        pairs = new_labels[self.pairs]
        merged = pairs[0] == pairs[1]
        sums = np.zeros((count, self.sums.shape[1]))
        np.add.at(sums, new_labels, self.sums)
        # A side between two merged regions was an outer side of both.
        sums[:, -2:] -= 2 * np.bincount(pairs[0, merged], self.shared_sides[merged], count)[:, None]
        pairs, shared_sides = _sum_per_pair(pairs[:, ~merged], self.shared_sides[~merged], count)
        return Regions(sums, pairs, shared_sides, self.cell_metres)

    @property
    def features(self) -> np.ndarray:
        """A row of `FEATURES` per region."""
        return _features(self.sums, self.cell_metres)

    @property
    def features_of_pairs(self) -> np.ndarray:
        """A row of `FEATURES` for the union of each pair."""
        sums = self.sums[self.pairs].sum(0)
        sums[:, -2:] -= 2 * self.shared_sides[:, None]
        return _features(sums, self.cell_metres)


def _sum_per_pair(pairs: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct pairs of labels under `count`, whichever way round they are given, and each one's weight."""
    keys = pairs.min(0).astype(np.int64) * count + pairs.max(0)
    distinct, index = np.unique(keys, return_inverse=True)
    return np.array(np.divmod(distinct, count)), np.bincount(index, weights)


def _features(sums: np.ndarray, cell_metres: float) -> np.ndarray:
    """Return a row of `FEATURES` for each row of sums."""
    count = sums[:, 0]
    means = (sums[:, 1:] / sums[:, :1]).T
    probability, rim_share, rim_probability, brightness, brightness_squared = means[:5]
    x, y, xx, xy, yy = means[5:10]
    outer, touching = means[10:]

    # One imagined cell with a probability of 0.5 keeps this defined for a region without a rim.
    mean_on_rim = (rim_probability * count + 0.5) / (rim_share * count + 1)
    brightness_deviation = np.sqrt(np.abs(brightness_squared - brightness * brightness))
    appearance = (logit(probability), logit(mean_on_rim), 1 - rim_share, brightness_deviation)

    variance_x = xx - x * x + _CELL_VARIANCE
    variance_y = yy - y * y + _CELL_VARIANCE
    covariance = xy - x * y
    # The geometric mean of the variances along the principal axes, which is at least that of one cell.
    spread = np.sqrt(np.maximum(variance_x * variance_y - covariance * covariance, 1 / 144))
    log_area = np.log(count * cell_metres**2 / _AREA_UNIT_M2).clip(max=_MAX_LOG_AREA)
    fill = count / (12 * spread)  # 1 for a rectangle at any angle
    elongation = np.log((variance_x + variance_y) / (2 * spread))  # 0 for a square
    shape = (log_area, log_area * log_area, fill, elongation, touching / outer)
    return np.column_stack([np.ones(len(count)), *appearance, *shape])


def _mutually_best(pairs: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return, per pair, whether it has the highest gain of all the pairs of both its regions."""
    region = pairs.ravel()
    pair = np.tile(np.arange(len(gains)), 2)
    best_pair_per_region = pair[highest_per_group(region, gains[pair])]
    return np.bincount(best_pair_per_region, minlength=len(gains)) == 2


def merge_regions(
    cells: Cells, adjacent: np.ndarray, labels: np.ndarray, cell_metres: float, weights: np.ndarray
) -> tuple[np.ndarray, Regions]:
    """Merge neighbours whose union is likelier to be one whole building than the two are to be one each.

    `weights` on the features give the log-odds of being one whole building. Without any, nothing is merged.
    Return the cells' new labels, and their regions.
    """
    regions = Regions.of(cells, adjacent, labels, cell_metres)
    for _ in range(_MERGE_ROUNDS if len(weights) else 0):
        together = sigmoid(regions.features_of_pairs @ weights)
        apart = sigmoid(regions.features @ weights)[regions.pairs].sum(0)
        gains = together - apart
        if not (gains > 0).any():
            break
        chosen = _mutually_best(regions.pairs, gains) & (gains > 0)
        new_labels = components(len(regions.sums), *regions.pairs[:, chosen])
        labels = new_labels[labels]
        regions = regions.regroup(new_labels)
    return labels, regions
