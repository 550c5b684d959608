"""The losses that fine-tuning minimises, each with its gradient with respect to the network's outputs."""

import numpy as np

from ..arrays import enlarge, reduce_cells, sigmoid

# These numbers were set by judgement. The preset's training shares the first three.
#: The weights of the Dice terms: the association, and the outlines to the east and to the south.
DICE_WEIGHTS = (0.6, 0.25, 0.25)
#: In sites. It is added above and below the Dice ratio, to steady it in batches with few buildings.
DICE_SMOOTHING = 100
#: The weight of the mean cross-entropy.
ENTROPY_WEIGHT = 2
#: The factor on the log-odds in the soft maximum (log-sum-exp). The higher, the nearer to a true maximum.
_SOFT_MAXIMUM_SHARPNESS = 3
#: Where this many sites have equal log-odds and the rest far less, the soft maximum is that log-odds.
_SOFT_MAXIMUM_SITES = 4


def site_loss(logits: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the weighted cross-entropy plus Dice loss, and its gradient. Arrays are (rows, columns, outputs)."""
    probability = sigmoid(logits)
    softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
    entropy = (weights * (softplus - targets * logits)).sum()
    entropy_scale = ENTROPY_WEIGHT / logits.size

    # One Dice ratio per output. A product with ones sums over the sites.
    site_count = logits[..., 0].size
    ones = np.ones(site_count, logits.dtype)
    overlap = 2 * ones @ (probability * targets * weights).reshape(site_count, -1) + DICE_SMOOTHING
    total = ones @ ((probability + targets) * weights).reshape(site_count, -1) + DICE_SMOOTHING
    dice = overlap / total
    dice_weights = np.array(DICE_WEIGHTS[: logits.shape[2]], logits.dtype)
    dice_gradient = dice_weights / total * (dice - 2 * targets) * probability * (1 - probability)

    loss = float(entropy_scale * entropy + dice_weights @ (1 - dice))
    gradient = weights * (entropy_scale * (probability - targets) + dice_gradient)
    return loss, gradient


def touch_loss(
    association: np.ndarray, targets: np.ndarray, weights: np.ndarray, side: int
) -> tuple[float, np.ndarray]:
    """Return the loss and its gradient for labels that only say whether a patch touches a structure.

    `association` has a value per site; `targets` and `weights` have one per patch of `side` × `side` sites.
    A patch's log-odds is a soft maximum over its sites, so the network stays free to outline the structure.
    """
    highest = reduce_cells(np.maximum, association, side)
    exponentials = np.exp(_SOFT_MAXIMUM_SHARPNESS * (association - enlarge(highest, side)))
    totals = reduce_cells(np.add, exponentials, side)
    soft_maximum = highest + np.log(totals / _SOFT_MAXIMUM_SITES) / _SOFT_MAXIMUM_SHARPNESS
    loss, patch_gradient = site_loss(soft_maximum[..., None], targets[..., None], weights[..., None])
    return loss, exponentials * enlarge(patch_gradient[..., 0] / totals, side)
