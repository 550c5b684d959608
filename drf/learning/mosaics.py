"""Training batches for the network. Random crops are laid side by side, so that a batch is one picture."""

from dataclasses import dataclass

import numpy as np

from ..arrays import dilate, reduce_cells
from ..imagery.ortho import GREY
from ..labels.site_files import LABEL_SITE
from .examples import Example

CROP = 96
ROWS, COLUMNS = 3, 4
_SEAM = 4


@dataclass(frozen=True)
class Mosaic:
    pixels: np.ndarray
    instances: np.ndarray
    known: np.ndarray
    #: Ground without labels that is not held out either.
    unlabelled: np.ndarray


class Mosaics:
    def __init__(self, examples: list[Example]) -> None:
        self._examples = [each.padded(LABEL_SITE, at_least=CROP) for each in examples]
        odds = []
        for each in self._examples:
            ground, known, built = (
                reduce_cells(np.logical_or, mask, LABEL_SITE)
                for mask in (each.ground, each.known, each.known & (each.instances > 0))
            )
            odds.append(0.1 * ground + known * (1 + 2 * dilate(built, 1)))
        self._columns = [each.shape[1] for each in odds]
        self._starts = np.cumsum([0, *(each.size for each in odds)])
        self._cumulative = np.cumsum(np.concatenate([each.ravel() for each in odds]))

    def _crop(self, rng: np.random.Generator) -> list[np.ndarray]:
        cell = np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1], "right")
        number = int(np.searchsorted(self._starts, cell, "right")) - 1
        example = self._examples[number]
        centre = np.array(divmod(cell - self._starts[number], self._columns[number])) * LABEL_SITE
        corner = (centre + rng.integers(-CROP * 2 // 3, -CROP // 6, 2)).clip(0, np.subtract(example.known.shape, CROP))
        top, left = corner // LABEL_SITE * LABEL_SITE if example.coarse else corner
        turns, mirror = rng.integers(4), rng.choice([-1, 1])
        layers = (example.picture.pixels, example.instances, example.known, example.ground, example.picture.valid)
        pixels, instances, known, ground, valid = (
            np.rot90(each[top : top + CROP, left : left + CROP], turns)[::mirror] for each in layers
        )
        levels = (np.arange(256) / 255) ** np.exp(rng.normal(0, 0.12)) * 255 - GREY
        levels = levels * np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.02, (3, 1))) + GREY + rng.normal(0, 6, (3, 1))
        tables = levels.clip(0, 255).astype(np.uint8)
        pixels = np.dstack([np.where(valid, table.take(pixels[..., band]), GREY) for band, table in enumerate(tables)])
        inner = np.zeros((CROP, CROP), bool)
        inner[_SEAM:-_SEAM, _SEAM:-_SEAM] = True
        return [pixels, instances, known if example.coarse else known & inner, ground & ~known & inner]

    def draw(self, rng: np.random.Generator) -> Mosaic:
        crops = [[self._crop(rng) for _ in range(COLUMNS)] for _ in range(ROWS)]
        return Mosaic(*(np.vstack([np.hstack([crop[layer] for crop in row]) for row in crops]) for layer in range(4)))
