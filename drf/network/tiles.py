"""A layer's output, kept only for some tiles of 4 × 4 cells, so that work and memory follow the buildings."""

from dataclasses import dataclass, replace

import numpy as np

TILE = 4


def grid_shape(shape: tuple[int, ...], side: int = TILE) -> tuple[int, int]:
    """How many squares of `side` cover so many rows and columns."""
    return -(-shape[0] // side), -(-shape[1] // side)


def buffer_size(count: int, width: int) -> int:
    """How many values it takes to keep so many tiles."""
    return TILE * TILE * (1 + count) * width


@dataclass(frozen=True)
class Tiles:
    #: Shaped (4, 4, tiles, channels), so that each place in a tile is one matrix. Tile 0 is all zeros.
    values: np.ndarray
    #: The number of each tile, and a ring around them. It is 0 in that ring, and for tiles that are not kept.
    numbers: np.ndarray
    #: The row and the column of each tile from 1 on: (2, tiles).
    places: np.ndarray
    #: In cells.
    shape: tuple[int, int]

    @classmethod
    def blank(cls, shape: tuple[int, int], width: int, dtype: np.dtype, chosen: np.ndarray | None = None) -> "Tiles":
        """Room for all tiles, or for the `chosen` ones."""
        chosen = np.ones(grid_shape(shape), bool) if chosen is None else chosen
        places, numbers = np.array(chosen.nonzero()), np.zeros(np.add(grid_shape(shape), 2), np.intp)
        count = places.shape[1]
        numbers[1:-1, 1:-1][chosen] = np.arange(1, count + 1)
        return cls(np.empty(0), numbers, places, shape).blank_in(np.empty(buffer_size(count, width), dtype))

    @classmethod
    def of(cls, image: np.ndarray) -> "Tiles":
        """All of an image shaped (rows, columns, channels)."""
        tiles, (down, across) = cls.blank(image.shape[:2], image.shape[2], image.dtype), grid_shape(image.shape)
        padded = np.pad(image, [(0, -image.shape[0] % TILE), (0, -image.shape[1] % TILE), (0, 0)])
        tiles.computed[:] = (
            padded.reshape(down, TILE, across, TILE, -1).transpose(1, 3, 0, 2, 4).reshape(TILE, TILE, down * across, -1)
        )
        return tiles

    @property
    def computed(self) -> np.ndarray:
        return self.values[:, :, 1:]

    def blank_in(self, memory: np.ndarray) -> "Tiles":
        """The same tiles, with as many channels as fit in a flat array."""
        values = memory.reshape(TILE, TILE, 1 + self.places.shape[1], -1)
        values[:, :, 0] = 0
        return replace(self, values=values)

    def under(self, other: "Tiles", batch: slice) -> np.ndarray:
        """The values for a batch of the tiles of a layer of the same shape, which keeps no tiles that this lacks."""
        if other.values.shape == self.values.shape:
            return self.computed[:, :, batch]
        rows, columns = other.places
        return self.values.take(self.numbers[rows[batch] + 1, columns[batch] + 1], axis=2, mode="clip")

    def clear_overhang(self) -> None:
        """The last tiles can reach past the picture's edge, where a convolution must find zeros."""
        if rows := self.shape[0] % TILE:
            self.computed[rows:, :, self.places[0] == self.shape[0] // TILE] = 0
        if columns := self.shape[1] % TILE:
            self.computed[:, columns:, self.places[1] == self.shape[1] // TILE] = 0

    def addresses(self, places: np.ndarray, step: int, offsets: range) -> np.ndarray:
        """Where cell `step` · place + offset is kept, for each offset down and across: (offsets, offsets, places).

        A `step` shorter than a tile takes offsets below it. Cells past the ring get the address of any other.
        """
        count, across = self.values.shape[2], self.numbers.shape[1]
        tile, cell = np.divmod(np.array(offsets)[:, None] + TILE, TILE)
        within = (TILE * cell[:, None] + cell) * count
        if step < TILE:
            places, corners = np.divmod(step * places, TILE)
            within = within + np.array([TILE * count, count]) @ corners
        firsts = max(1, step // TILE) * np.array([across, 1]) @ places
        found = self.numbers.take(firsts + (across * tile[:, None] + tile), mode="clip")
        found += within
        return found

    def take(self, addresses: np.ndarray, out: np.ndarray) -> np.ndarray:
        return self.values.reshape(-1, self.values.shape[3]).take(addresses, axis=0, out=out, mode="clip")

    def planes(self, unfold: int = 1) -> np.ndarray:
        """An image shaped (channels, rows, columns), with the channels of each cell spread over `unfold`² cells."""
        side, count = TILE * unfold, self.values.shape[2]
        spread = self.values.reshape(TILE, TILE, count, unfold, unfold, -1).transpose(5, 0, 3, 2, 1, 4)
        lines = np.ascontiguousarray(spread).reshape(-1, side * count, side)
        image = lines.take(self.numbers[1:-1, None, 1:-1] + count * np.arange(side)[:, None], axis=1, mode="clip")
        return image.reshape(len(lines), side * len(image[0]), -1)[
            :, : self.shape[0] * unfold, : self.shape[1] * unfold
        ]
