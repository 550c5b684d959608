"""A layer's output, kept only for some tiles of 4 × 4 cells, so that work and memory follow the buildings."""

from dataclasses import dataclass

import numpy as np

TILE = 4


def tiled(shape: tuple[int, ...], side: int = TILE) -> tuple[int, int]:
    """How many tiles cover so many rows and columns."""
    return -(-shape[0] // side), -(-shape[1] // side)


def room(count: int, width: int) -> int:
    """How many values it takes to keep so many tiles."""
    return TILE * TILE * (1 + count) * width


@dataclass(frozen=True)
class Tiles:
    #: Shaped (4, 4, tiles, channels), so that each place in a tile is one matrix. Tile 0 is all zeros.
    values: np.ndarray
    #: The number of each tile, and a ring around them. It is 0 in that ring, and for tiles that are not kept.
    numbers: np.ndarray
    #: The row and the column of each tile from 1 on.
    places: tuple[np.ndarray, ...]
    #: In cells.
    shape: tuple[int, int]

    @classmethod
    def blank(
        cls,
        shape: tuple[int, int],
        width: int,
        dtype: np.dtype,
        chosen: np.ndarray | None = None,
        memory: np.ndarray | None = None,
    ) -> "Tiles":
        """Room for all tiles or the `chosen` ones, in new memory or in a flat array."""
        places = (np.ones(tiled(shape), bool) if chosen is None else chosen).nonzero()
        count, numbers = len(places[0]), np.zeros(np.add(tiled(shape), 2), np.intp)
        numbers[1:-1, 1:-1][places] = np.arange(1, count + 1)
        values = (np.empty(room(count, width), dtype) if memory is None else memory).reshape(TILE, TILE, -1, width)
        values[:, :, 0] = 0
        return cls(values, numbers, places, shape)

    @classmethod
    def of(cls, image: np.ndarray) -> "Tiles":
        """All of an image shaped (rows, columns, channels)."""
        tiles, (down, across) = cls.blank(image.shape[:2], image.shape[2], image.dtype), tiled(image.shape)
        padded = np.pad(image, [(0, -image.shape[0] % TILE), (0, -image.shape[1] % TILE), (0, 0)])
        tiles.computed[:] = (
            padded.reshape(down, TILE, across, TILE, -1).transpose(1, 3, 0, 2, 4).reshape(TILE, TILE, down * across, -1)
        )
        return tiles

    @property
    def computed(self) -> np.ndarray:
        return self.values[:, :, 1:]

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

    def addresses(self, places: tuple[np.ndarray, ...], step: int, offsets: range) -> np.ndarray:
        """Where cell `step` · place + offset is kept, for each offset down and across: (offsets, offsets, places)."""
        rows, columns = (step * each + np.array(offsets)[:, None] + TILE for each in places)
        count, (down, across) = self.values.shape[2], self.numbers.shape
        found = self.numbers.take(
            (np.minimum(rows >> 2, down - 1) * across)[:, None] + np.minimum(columns >> 2, across - 1)
        )
        found += ((rows & 3) * (TILE * count))[:, None]
        found += (columns & 3) * count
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
