"""A layer's output, kept only for some tiles of 4 × 4 cells, so that time and memory grow with the built-up area."""

from dataclasses import dataclass, replace

import numpy as np

#: The side of a tile, in cells: what one Winograd F(4 × 4, 3 × 3) product gives.
TILE = 4


def grid_shape(shape: tuple[int, ...], side: int = TILE) -> tuple[int, int]:
    """Return how many squares of `side`, down and across, cover an array of `shape`."""
    return -(-shape[0] // side), -(-shape[1] // side)


def buffer_size(count: int, width: int) -> int:
    """Return the number of values in `count` tiles of `width` channels, and in tile 0."""
    return TILE * TILE * (1 + count) * width


@dataclass(frozen=True)
class Tiles:
    """A sparse image. Computed tiles are numbered from 1, and tile 0 stands for all the others."""

    #: Shaped (4, 4, 1 + tiles, channels), so that each position within a tile is one matrix. Tile 0 is all zeros.
    values: np.ndarray
    #: The number of each tile in the grid of tiles, with a border of zeros one tile wide.
    numbers: np.ndarray
    #: The row and the column of each computed tile in the grid of tiles: (2, tiles).
    places: np.ndarray
    #: The image's rows and columns, in cells.
    shape: tuple[int, int]

    @classmethod
    def blank(cls, shape: tuple[int, int], width: int, dtype: np.dtype, chosen: np.ndarray | None = None) -> "Tiles":
        """Return uninitialised tiles of `width` channels: all of them, or those in the mask `chosen`."""
        if chosen is None:
            chosen = np.ones(grid_shape(shape), bool)
        places = np.array(chosen.nonzero())
        count = places.shape[1]
        numbers = np.zeros(np.add(grid_shape(shape), 2), np.intp)
        numbers[1:-1, 1:-1][chosen] = np.arange(1, count + 1)
        memory = np.empty(buffer_size(count, width), dtype)
        return cls(np.empty(0), numbers, places, shape).blank_in(memory)

    @classmethod
    def of(cls, image: np.ndarray) -> "Tiles":
        """Return all the tiles of an image shaped (rows, columns, channels)."""
        rows, columns, channels = image.shape
        down, across = grid_shape(image.shape)
        padded = np.pad(image, [(0, -rows % TILE), (0, -columns % TILE), (0, 0)])
        by_position = padded.reshape(down, TILE, across, TILE, -1).transpose(1, 3, 0, 2, 4)
        tiles = cls.blank((rows, columns), channels, image.dtype)
        tiles.computed[:] = by_position.reshape(TILE, TILE, down * across, -1)
        return tiles

    @property
    def computed(self) -> np.ndarray:
        """A view of `values` without tile 0."""
        return self.values[:, :, 1:]

    def blank_in(self, memory: np.ndarray) -> "Tiles":
        """Return uninitialised tiles at the same places, stored in a flat array whose size sets their channels."""
        values = memory.reshape(TILE, TILE, 1 + self.places.shape[1], -1)
        values[:, :, 0] = 0
        return replace(self, values=values)

    def values_at(self, other: "Tiles", batch: slice) -> np.ndarray:
        """Return the values at a batch of `other`'s tiles. It must have the same shape, and no tile that this lacks."""
        if other.values.shape == self.values.shape:
            return self.computed[:, :, batch]
        rows, columns = other.places
        numbers = self.numbers[rows[batch] + 1, columns[batch] + 1]
        return self.values.take(numbers, axis=2, mode="clip")

    def clear_overhang(self) -> None:
        """Zero the cells of the last tiles that lie past the picture's edge, where a convolution must find zeros."""
        last_row, rows_inside = divmod(self.shape[0], TILE)
        if rows_inside:
            self.computed[rows_inside:, :, self.places[0] == last_row] = 0
        last_column, columns_inside = divmod(self.shape[1], TILE)
        if columns_inside:
            self.computed[:, columns_inside:, self.places[1] == last_column] = 0

    def addresses(self, places: np.ndarray, step: int, offsets: range) -> np.ndarray:
        """Return the index for `take` of cell `step` · place + offset: (offsets down, offsets across, places).

        If `step` is less than a tile, the offsets must be less than `step`. Cells beyond the border of `numbers`
        get an arbitrary address.
        """
        count = self.values.shape[2]
        tiles_across = self.numbers.shape[1]
        # Adding a tile allows for the border of `numbers`.
        tile_offsets, cell_offsets = np.divmod(np.array(offsets)[:, None] + TILE, TILE)
        # An address is (row in the tile · TILE + column in the tile) · count + the tile's number.
        within_tile = (TILE * cell_offsets[:, None] + cell_offsets) * count
        if step < TILE:
            places, first_cells = np.divmod(step * places, TILE)
            within_tile = within_tile + np.array([TILE * count, count]) @ first_cells
        first_tiles = max(1, step // TILE) * np.array([tiles_across, 1]) @ places
        flat_offsets = tiles_across * tile_offsets[:, None] + tile_offsets
        addresses = self.numbers.take(first_tiles + flat_offsets, mode="clip")
        addresses += within_tile
        return addresses

    def take(self, addresses: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Fill and return `out` with the channels of the cells at `addresses`."""
        cells = self.values.reshape(-1, self.values.shape[3])
        return cells.take(addresses, axis=0, out=out, mode="clip")

    def planes(self, unfold: int = 1) -> np.ndarray:
        """Return a dense image shaped (channels, rows, columns), after unfolding each cell into `unfold`² cells."""
        side = TILE * unfold
        count = self.values.shape[2]
        unfolded = self.values.reshape(TILE, TILE, count, unfold, unfold, -1).transpose(5, 0, 3, 2, 1, 4)
        # A line is one row of one tile. Per channel, they are ordered by that row, and then by tile.
        lines = np.ascontiguousarray(unfolded).reshape(-1, side * count, side)
        line_numbers = self.numbers[1:-1, None, 1:-1] + count * np.arange(side)[:, None]
        image = lines.take(line_numbers, axis=1, mode="clip")
        image = image.reshape(len(lines), side * len(line_numbers), -1)
        return image[:, : self.shape[0] * unfold, : self.shape[1] * unfold]
