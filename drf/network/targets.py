"""What the network is taught: per-site targets and weights from a raster of building numbers."""

import numpy as np

from .architecture import SITE

#: How much more an edge between two buildings counts than an ordinary outline.
PARTY_WALL_WEIGHT = 3.0


def site_means(values: np.ndarray) -> np.ndarray:
    """The mean over each site of an array shaped (..., rows, columns)."""
    rows = values[..., ::2, :].astype(np.float32) + values[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / SITE**2


def _eastern_edges(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where an outline runs through a site or its eastern neighbour, and where two buildings meet there."""
    padded = np.concatenate([numbers, numbers[..., -1:], numbers[..., -1:]], axis=-1)
    across = [padded[..., row::2, column::2][..., : numbers.shape[-1] // 2] for row in (0, 1) for column in range(4)]
    outline = np.logical_or.reduce([across[i] != across[i + 1] for i in (0, 1, 2, 4, 5, 6)])
    highest = np.maximum.reduce(across)
    return outline, np.logical_or.reduce([(each > 0) & (each != highest) for each in across])


def targets(numbers: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Targets and weights, each (..., rows / 2, columns / 2, 3), in the order of the network's outputs.

    `numbers` is 0 off buildings and distinct for each; `known` says where it can be believed.
    The association learns the share of the site that is covered, which places outlines between sites.
    """
    east, east_wall = _eastern_edges(numbers)
    south, south_wall = (each.swapaxes(-1, -2) for each in _eastern_edges(numbers.swapaxes(-1, -2)))
    cover = site_means(numbers > 0)
    weights = np.stack([np.ones_like(cover), 1 + PARTY_WALL_WEIGHT * east_wall, 1 + PARTY_WALL_WEIGHT * south_wall], -1)
    return np.stack([cover, east, south], -1), (weights * (site_means(known) == 1)[..., None]).astype(np.float32)
