"""What the network is taught: per-site targets and weights from a raster of building numbers."""

import numpy as np

from .architecture import OUTPUTS, SITE

#: How much more an edge between two buildings counts than an ordinary outline.
PARTY_WALL_WEIGHT = 3.0


def site_means(values: np.ndarray) -> np.ndarray:
    """The mean over each site of an array shaped (..., rows, columns)."""
    rows = values[..., ::2, :].astype(np.float32) + values[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / SITE**2


def _per_site(combine: np.ufunc, values: np.ndarray) -> np.ndarray:
    rows = combine(values[..., ::2, :], values[..., 1::2, :])
    return combine(rows[..., ::2], rows[..., 1::2])


def _transposed(values: np.ndarray) -> np.ndarray:
    return values.swapaxes(-1, -2)


def _with_eastern_neighbour(combine: np.ufunc, values: np.ndarray) -> np.ndarray:
    combined = values.copy(order="K")
    combine(values[..., :-1], values[..., 1:], out=combined[..., :-1])
    return combined


def _eastern_outlines(numbers: np.ndarray) -> np.ndarray:
    """Return where an outline runs through a site, through its eastern neighbour, or between the two."""
    changes = np.zeros_like(numbers, bool)
    np.not_equal(numbers[..., :-1], numbers[..., 1:], out=changes[..., :-1])
    rows = changes[..., ::2, :] | changes[..., 1::2, :]
    return _with_eastern_neighbour(np.logical_or, rows[..., ::2]) | rows[..., 1::2]


def _eastern_party_walls(lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """Return where a site and its eastern neighbour hold two buildings, from each site's range of numbers."""
    return _with_eastern_neighbour(np.minimum, lowest) < _with_eastern_neighbour(np.maximum, highest)


def targets(numbers: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Targets and weights, each (..., rows / 2, columns / 2, 3), in the order of the network's outputs.

    `numbers` is 0 off buildings and distinct for each; `known` says where it can be believed.
    The association learns the share of the site that is covered, which places outlines between sites.
    """
    lowest = _per_site(np.minimum, np.where(numbers > 0, numbers, numbers.max()))
    highest = _per_site(np.maximum, numbers)
    wanted = np.empty((*highest.shape, OUTPUTS), np.float32)
    wanted[..., 0] = site_means(numbers > 0)
    wanted[..., 1] = _eastern_outlines(numbers)
    wanted[..., 2] = _transposed(_eastern_outlines(_transposed(numbers)))
    east_walls = _eastern_party_walls(lowest, highest)
    south_walls = _transposed(_eastern_party_walls(_transposed(lowest), _transposed(highest)))
    weights = np.empty_like(wanted)
    is_known = _per_site(np.logical_and, known)
    weights[..., 0] = is_known
    weights[..., 1] = is_known * (1 + np.float32(PARTY_WALL_WEIGHT) * east_walls)
    weights[..., 2] = is_known * (1 + np.float32(PARTY_WALL_WEIGHT) * south_walls)
    return wanted, weights
