"""The cells that were found, as a sparse list. Work on it follows the buildings, not the raster's size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import dilate, first_of_runs, sigmoid
from ..geometry.windows import Window
from .adjacency import ROW, components, look_up

#: Inside a building; on a wall; no-data near a building.
CORE, RIM, VOID = 1, 2, 3


@dataclass(frozen=True)
class Cells:
    keys: np.ndarray  # sorted
    kinds: np.ndarray
    #: The probability of each cell, then of its four neighbours: (n, 5). NaN where there is no data.
    probabilities: np.ndarray
    brightness: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, which: np.ndarray) -> "Cells":
        index = np.flatnonzero(which) if which.dtype == bool else which
        return Cells(
            self.keys[index], self.kinds[index], self.probabilities.take(index, axis=0), self.brightness[index]
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Cells"]) -> "Cells":
        cells = cls(
            *(
                np.concatenate([getattr(part, name) for part in parts])
                for name in ("keys", "kinds", "probabilities", "brightness")
            )
        )
        return cells[np.argsort(cells.keys, kind="stable")]

    @property
    def rows(self) -> np.ndarray:
        return self.keys >> 32

    @property
    def columns(self) -> np.ndarray:
        return self.keys & (ROW - 1)


@dataclass(frozen=True)
class CellImages:
    found: np.ndarray
    walls: np.ndarray
    #: NaN where there is no data.
    log_odds: np.ndarray
    #: The brightness, as bytes.
    brightness: np.ndarray

    @classmethod
    def of_mask(cls, found: np.ndarray) -> "CellImages":
        return cls(found, found, np.zeros(found.shape, np.float32), np.zeros(found.shape, np.uint8))


def gather_cells(images: CellImages, outer: Window, core: Window, reach: int) -> Cells:
    """The found cells within `core` of images that cover `outer`, with the no-data within `reach` of them."""
    found, log_odds = images.found, images.log_odds
    void = np.isnan(log_odds)
    wanted = np.zeros(np.add(found.shape, 2), bool)
    rows, columns = core.slices(outer)
    listed = found | (void & dilate(found, reach)) if void.any() else found
    wanted[1:-1, 1:-1][rows, columns] = listed[rows, columns]
    index, width = np.flatnonzero(wanted), found.shape[1] + 2
    probabilities = sigmoid(
        np.pad(log_odds, 1, constant_values=np.nan).take(index[:, None] + [0, 1, width, -1, -width])
    )
    row, column = np.divmod(index, width)
    kinds = np.where(np.isnan(probabilities[:, 0]), VOID, CORE + np.pad(images.walls, 1).take(index)).astype(np.uint8)
    return Cells(
        (row + (outer.top - 1)) * ROW + column + (outer.left - 1),
        kinds,
        probabilities,
        np.pad(images.brightness, 1).take(index),
    )


def groups(cells: Cells, gap: int) -> np.ndarray:
    """A number per cell, the same for any two within `gap` cells. Linked cells are under 2 · `gap` apart."""
    keys = cells.rows // gap * ROW + cells.columns // gap
    starts = first_of_runs(keys)
    coarse, of_runs = np.unique(keys[starts], return_inverse=True)
    near = np.array([look_up(coarse, coarse + step) for step in (1, ROW - 1, ROW, ROW + 1)])
    return components(len(coarse), np.nonzero(near >= 0)[1], near[near >= 0])[of_runs][np.cumsum(starts) - 1]
