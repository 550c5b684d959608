"""Small array operations that several stages share."""

import numpy as np


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def logit(probability: np.ndarray | float) -> np.ndarray:
    probability = np.clip(probability, 1e-6, 1 - 1e-6)
    return np.log(probability / (1 - probability))


def dilate(mask: np.ndarray, reach: int) -> np.ndarray:
    """True within `reach` rows and columns of a true cell."""
    grown = mask.copy()
    for view in (grown, grown.T):
        for _ in range(reach):
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
    return grown


def reduce_cells(operation: np.ufunc, values: np.ndarray, side: int) -> np.ndarray:
    """Combine each `side` × `side` cell of an image, dropping any partial cells.

    >>> reduce_cells(np.add, np.ones((2, 5), int), 2).tolist()
    [[4, 4]]
    """
    rows, columns = values.shape[0] // side, values.shape[1] // side
    strips = values[: rows * side].reshape(rows, side, *values.shape[1:])
    down = operation.reduce(strips, axis=1, dtype=values.dtype)[:, : columns * side]
    across = down[:, ::side].copy()
    for column in range(1, side):
        operation(across, down[:, column::side], out=across)
    return across


def enlarge(values: np.ndarray, by: int) -> np.ndarray:
    return values if by == 1 else values.repeat(by, 1).repeat(by, 0)


def first_of_runs(values: np.ndarray) -> np.ndarray:
    """True at the first of each run of equal values."""
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return first


def round_up(number: float, unit: int) -> int:
    return int(-(-number // unit) * unit)
