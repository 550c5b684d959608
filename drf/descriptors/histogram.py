"""Per band: the share of pixels in each of eight brightness bins, at the two finer scales."""

import numpy as np

from ._view import View, level_shares

#: Set by judgement. It must divide `_view.LEVELS`, whose bins are merged into these.
BINS = 8


def describe(view: View) -> dict[str, np.ndarray]:
    """Return the share of pixels per band, bin and scale."""
    columns = {}
    for band, per_scale in view.shared(level_shares).items():
        for scale, shares in enumerate(per_scale[:2], 1):
            merged = shares.reshape(BINS, -1, shares.shape[1]).sum(1)
            for number, share in enumerate(merged, 1):
                columns[f"{band}_bin{number}_{scale}"] = share
    return columns
