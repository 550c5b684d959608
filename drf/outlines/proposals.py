"""Regions as objects: described by appearance and shape, scored as wholes, and merged where the whole is better.

All features come from sums over cells, so the proposal to join two regions costs one addition.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import first_of_runs, logit, sigmoid
from .adjacency import components, outer_sides
from .cells import CORE, Cells

FEATURES = (
    *("bias", "log-odds", "rim log-odds", "core share", "brightness deviation"),
    *("log area", "log area squared", "fill", "elongation", "share of sides that touch others"),
)
_ROUNDS = 2


@dataclass(frozen=True)
class Regions:
    #: A row of sums per region. The last two count its outer sides, and those of them that touch another region.
    sums: np.ndarray
    #: The regions that touch, shaped (2, pairs), and how many cell sides each pair shares.
    pairs: np.ndarray
    shared: np.ndarray
    metres: float

    @classmethod
    def of(cls, cells: Cells, near: np.ndarray, numbers: np.ndarray, metres: float) -> "Regions":
        count, rim, probability, brightness = (
            numbers.max() + 1,
            cells.kinds != CORE,
            cells.probabilities[:, 0],
            cells.brightness / 32,
        )
        x, y = ((each - each[0]).astype(float) for each in (cells.columns, cells.rows))
        facing, cell = outer_sides(near, numbers)
        own, beside = numbers[cell], near[facing, cell]
        # Summing along runs first leaves a tenth as many values to scatter.
        runs = np.flatnonzero(first_of_runs(numbers))
        terms = (
            np.ones_like(x),
            probability,
            rim,
            probability * rim,
            brightness,
            brightness * brightness,
            x,
            y,
            x * x,
            x * y,
            y * y,
        )
        sums = [np.bincount(numbers[runs], np.add.reduceat(each, runs, dtype=float), count) for each in terms]
        sums += [np.bincount(each, minlength=count).astype(float) for each in (own, own[beside >= 0])]
        once = (beside >= 0) & (facing < 2)
        return cls(
            np.column_stack(sums),
            *_tallied(np.array([own[once], numbers[beside[once]]]), np.ones(once.sum()), count),
            metres,
        )

    def regroup(self, numbers: np.ndarray) -> "Regions":
        """With each region in the new one of that number."""
        count, pairs = numbers.max() + 1, numbers[self.pairs]
        inner = pairs[0] == pairs[1]
        sums = np.zeros((count, self.sums.shape[1]))
        np.add.at(sums, numbers, self.sums)
        sums[:, -2:] -= 2 * np.bincount(pairs[0, inner], self.shared[inner], count)[:, None]
        return Regions(sums, *_tallied(pairs[:, ~inner], self.shared[~inner], count), self.metres)

    @property
    def features(self) -> np.ndarray:
        """A row of `FEATURES` per region."""
        return _features(self.sums, self.metres)

    @property
    def features_of_pairs(self) -> np.ndarray:
        sums = self.sums[self.pairs].sum(0)
        sums[:, -2:] -= 2 * self.shared[:, None]
        return _features(sums, self.metres)


def _tallied(pairs: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs, whichever way round they are given, and the summed weight of each."""
    keys, index = np.unique(pairs.min(0).astype(np.int64) * count + pairs.max(0), return_inverse=True)
    return np.array(np.divmod(keys, count)), np.bincount(index, weights)


def _features(sums: np.ndarray, metres: float) -> np.ndarray:
    count, (probability, rim, rim_probability, brightness, brightness2, x, y, xx, xy, yy, sides, touching) = (
        sums[:, 0],
        (sums[:, 1:] / sums[:, :1]).T,
    )
    across, down, mixed = xx - x * x + 1 / 12, yy - y * y + 1 / 12, xy - x * y
    spread = np.sqrt(np.maximum(across * down - mixed * mixed, 1 / 144))
    size = np.log(count * metres**2 / 100).clip(max=4)
    appearance = (
        logit(probability),
        logit((rim_probability * count + 0.5) / (rim * count + 1)),
        1 - rim,
        np.sqrt(np.abs(brightness2 - brightness * brightness)),
    )
    # A rectangle at any angle has a fill of 1.
    shape = (size, size * size, count / (12 * spread), np.log((across + down) / (2 * spread)), touching / sides)
    return np.column_stack([np.ones(len(count)), *appearance, *shape])


def merge_regions(
    cells: Cells, near: np.ndarray, numbers: np.ndarray, metres: float, weights: np.ndarray
) -> tuple[np.ndarray, Regions]:
    """Join neighbours whose union is likelier to be one whole building than the two are to be one each.

    `weights` on the features give those log-odds. Without any, nothing is joined.
    """
    regions = Regions.of(cells, near, numbers, metres)
    for _ in range(_ROUNDS if len(weights) else 0):
        gains = sigmoid(regions.features_of_pairs @ weights) - sigmoid(regions.features @ weights)[regions.pairs].sum(0)
        if not (gains > 0).any():
            break
        # Each region takes at most its best partner in a round.
        ends, pair = regions.pairs.ravel(), np.tile(np.arange(len(gains)), 2)
        order = np.lexsort((-gains[pair], ends))
        mutual = np.bincount(pair[order][first_of_runs(ends[order])], minlength=len(gains)) == 2
        renumbering = components(len(regions.sums), *regions.pairs[:, mutual & (gains > 0)])
        numbers, regions = renumbering[numbers], regions.regroup(renumbering)
    return numbers, regions
