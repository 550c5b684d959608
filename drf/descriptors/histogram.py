"""Per band: the share of pixels in each of eight brightness bins, at the two finer scales."""

import numpy as np

from ._view import View, level_shares

BINS = 8


def describe(view: View) -> dict[str, np.ndarray]:
    return {
        f"{band}_bin{number}_{scale}": share
        for band, per_scale in view.shared(level_shares).items()
        for scale, shares in enumerate(per_scale[:2], 1)
        for number, share in enumerate(shares.reshape(BINS, -1, shares.shape[1]).sum(1), 1)
    }
