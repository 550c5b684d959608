"""The cells that were found, as a sparse list. Work on it follows the buildings, not the raster's size."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ..arrays import dilate, first_of_runs, sigmoid
from ..geometry.windows import Window
from .adjacency import COLUMN_BITS, ROW, components, look_up
from .edges import Edges, find_edges

#: The kind of a cell inside a building.
CORE = 1
#: The kind of a building's cell that lies on a wall.
RIM = 2
#: The kind of a no-data cell near a building.
NO_DATA = 3


def _keys_at(points: np.ndarray) -> np.ndarray:
    return np.floor(points.imag).astype(np.int64) * ROW + np.floor(points.real).astype(np.int64)


@dataclass(frozen=True)
class Cells:
    """One entry per cell in each array, row by row."""

    #: Row · `ROW` + column, sorted.
    keys: np.ndarray
    #: `CORE`, `RIM` or `NO_DATA`.
    kinds: np.ndarray
    #: The probability of each cell, then of its four neighbours: (n, 5). NaN where there is no data.
    probabilities: np.ndarray
    brightness: np.ndarray
    #: The picture's edge at each cell near an outline: its vote, and its place from the cell's corner, in cells.
    #: Shaped (n, 2), as complex numbers.
    edges: np.ndarray

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, which: np.ndarray) -> "Cells":
        index = np.flatnonzero(which) if which.dtype == bool else which
        return Cells(*(getattr(self, field.name).take(index, axis=0) for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence["Cells"]) -> "Cells":
        """Join lists of cells into one that is sorted."""
        cells = cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))
        return cells[np.argsort(cells.keys, kind="stable")]

    @property
    def rows(self) -> np.ndarray:
        return self.keys >> COLUMN_BITS

    @property
    def columns(self) -> np.ndarray:
        return self.keys & (ROW - 1)

    def edges_at(self, points: np.ndarray) -> Edges:
        """Return the picture's edges at points of a traced outline, each of which lies between two cells' centres."""
        before, after = (_keys_at(points + by * (1 + 1j)) for by in (-0.4999, 0.4999))
        index = look_up(self.keys, before)
        missing = np.flatnonzero(index < 0)
        index[missing] = look_up(self.keys, after[missing])
        votes, offsets = self.edges.take(index, axis=0).T
        keys = self.keys[index]
        return Edges(votes * (index >= 0), (keys & (ROW - 1)) + 1j * (keys >> COLUMN_BITS) + offsets)


@dataclass(frozen=True)
class CellImages:
    """A model's results, as images with one value per cell."""

    found: np.ndarray
    #: True for a cell that lies on a wall, where a coupling is weak.
    walls: np.ndarray
    #: NaN where there is no data.
    log_odds: np.ndarray
    #: The brightness, as bytes.
    brightness: np.ndarray
    #: The same per pixel, if the picture's edges are wanted.
    picture: np.ndarray | None = None

    @classmethod
    def of_mask(cls, found: np.ndarray) -> "CellImages":
        """Return images that hold only a mask, for tracing it."""
        return cls(found, found, np.zeros(found.shape, np.float32), np.zeros(found.shape, np.uint8))


def _edges(
    picture: np.ndarray, cell: int, corners: np.ndarray, is_inside: np.ndarray, is_rim: np.ndarray
) -> np.ndarray:
    """Return `Cells.edges`. `is_inside` says of each cell's four neighbours whether they were found."""
    edges = np.zeros((len(corners), 2), np.complex64)
    east, south, west, north = is_inside.T.view(np.int8)
    near = np.flatnonzero(is_rim | (east & south & west & north == 0))
    # The outline runs along the sides that face open ground.
    outward = (west - east)[near] + 1j * (north - south)[near]
    found = find_edges(picture, (corners[near] + (1 + 1j + outward) / 2) * cell)
    edges[near, 0] = found.votes
    edges[near, 1] = found.points / cell - corners[near]
    return edges


def gather_cells(images: CellImages, outer: Window, core: Window, reach: int) -> Cells:
    """List the found cells within `core`, and the no-data within `reach` cells of those. The images cover `outer`.

    That no-data may lie outside `core`, since the block that holds it may have no picture, and so see no building.
    """
    # The images get a border of one cell, so that every listed cell has four neighbours.
    padded = np.zeros(np.add(images.found.shape, 2), bool)
    listed = padded[1:-1, 1:-1]
    in_core = core.slices(outer)
    listed[in_core] = images.found[in_core]
    no_data = np.isnan(images.log_odds)
    if no_data.any():
        listed |= no_data & dilate(listed, reach)
    index = np.flatnonzero(padded)
    width = images.found.shape[1] + 2
    with_neighbours = index[:, None] + [0, 1, width, -1, -width]
    probabilities = sigmoid(np.pad(images.log_odds, 1, constant_values=np.nan).take(with_neighbours))
    core_or_rim = CORE + np.pad(images.walls, 1).take(index)
    kinds = np.where(np.isnan(probabilities[:, 0]), NO_DATA, core_or_rim).astype(np.uint8)
    row, column = np.divmod(index, width)
    keys = (row + (outer.top - 1)) * ROW + column + (outer.left - 1)
    if images.picture is None:
        edges = np.zeros((len(keys), 2), np.complex64)
    else:
        is_inside = np.pad(images.found, 1).take(with_neighbours[:, 1:])
        cell = len(images.picture) // len(images.found)
        edges = _edges(images.picture, cell, column - 1 + 1j * (row - 1), is_inside, kinds == RIM)
    return Cells(keys, kinds, probabilities, np.pad(images.brightness, 1).take(index), edges)


def group_nearby(cells: Cells, gap: int) -> np.ndarray:
    """Return a group label per cell, the same for any two within `gap` cells of each other.

    Groups are the 8-connected components on a grid `gap` times coarser, so cells under 2 · `gap` apart may be linked.
    """
    coarse_keys = cells.rows // gap * ROW + cells.columns // gap
    starts_run = first_of_runs(coarse_keys)
    coarse, coarse_of_run = np.unique(coarse_keys[starts_run], return_inverse=True)
    # East, south-west, south and south-east: each link is needed only once.
    linked = np.array([look_up(coarse, coarse + step) for step in (1, ROW - 1, ROW, ROW + 1)])
    exists = linked >= 0
    labels = components(len(coarse), np.nonzero(exists)[1], linked[exists])
    run_of_cell = np.cumsum(starts_run) - 1
    return labels[coarse_of_run][run_of_cell]
