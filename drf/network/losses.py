"""The losses that fine-tuning descends, each with its gradient with respect to the network's outputs."""

import numpy as np

from ..arrays import enlarge, reduce_cells, sigmoid

#: Of the Dice terms: the association, and the outlines to the east and south.
DICE_WEIGHTS = (0.6, 0.25, 0.25)
DICE_SMOOTHING = 100
ENTROPY_WEIGHT = 2
_SHARPNESS = 3


def site_loss(logits: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Weighted cross-entropy plus Dice, for arrays shaped (rows, columns, outputs)."""
    probability, scale = sigmoid(logits), ENTROPY_WEIGHT / logits.size
    entropy = (weights * (np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits))) - wanted * logits)).sum()
    ones = np.ones(logits[..., 0].size, logits.dtype)
    overlap = 2 * ones @ (probability * wanted * weights).reshape(len(ones), -1) + DICE_SMOOTHING
    total = ones @ ((probability + wanted) * weights).reshape(len(ones), -1) + DICE_SMOOTHING
    shares = np.array(DICE_WEIGHTS[: logits.shape[2]], logits.dtype)
    dice = shares / total * (overlap / total - 2 * wanted) * probability * (1 - probability)
    return float(scale * entropy + shares @ (1 - overlap / total)), weights * (scale * (probability - wanted) + dice)


def touch_loss(association: np.ndarray, wanted: np.ndarray, weights: np.ndarray, side: int) -> tuple[float, np.ndarray]:
    """For labels that only say whether a square of `side` sites touches a structure.

    The square's log-odds is a soft maximum over its sites, so the network stays free to outline the structure.
    """
    highest = reduce_cells(np.maximum, association, side)
    shares = np.exp(_SHARPNESS * (association - enlarge(highest, side)))
    totals = reduce_cells(np.add, shares, side)
    loss, gradient = site_loss(
        (highest + np.log(totals / 4) / _SHARPNESS)[..., None], wanted[..., None], weights[..., None]
    )
    return loss, shares * enlarge(gradient[..., 0] / totals, side)
