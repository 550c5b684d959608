"""Small array operations that several stages share."""

import numpy as np

#: `logit` keeps probabilities this far from 0 and 1, so that its result is finite.
_PROBABILITY_MARGIN = 1e-6


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """Return the probability for some log-odds. This form, unlike the one with `exp`, cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def logit(probability: np.ndarray | float) -> np.ndarray:
    """Return the log-odds of a probability."""
    probability = np.clip(probability, _PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN)
    return np.log(probability / (1 - probability))


def dilate(mask: np.ndarray, reach: int) -> np.ndarray:
    """Return a mask that is true within `reach` rows and columns of a true cell."""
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
    rows = values.shape[0] // side
    columns = values.shape[1] // side
    strips = values[: rows * side].reshape(rows, side, *values.shape[1:])
    rows_combined = operation.reduce(strips, axis=1, dtype=values.dtype)[:, : columns * side]
    combined = rows_combined[:, ::side].copy()
    for column in range(1, side):
        operation(combined, rows_combined[:, column::side], out=combined)
    return combined


def enlarge(values: np.ndarray, by: int) -> np.ndarray:
    """Return an image with each value repeated `by` times down and across. For 1, that is `values`, not a copy."""
    return values if by == 1 else values.repeat(by, 1).repeat(by, 0)


def first_of_runs(values: np.ndarray) -> np.ndarray:
    """Return a mask that is true at the first of each run of equal values."""
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return first


def highest_per_group(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the position of the highest value of each group, in the order of the groups. Of equals, the first."""
    order = np.lexsort((-values, groups))
    return order[first_of_runs(groups[order])]


def round_up(number: float, unit: int) -> int:
    """Return the smallest multiple of `unit` that is at least `number`."""
    return int(-(-number // unit) * unit)
