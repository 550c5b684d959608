"""Per band: the entropy of the brightness histogram, -Σ p log₂ p."""

import numpy as np

from ._view import View, level_shares

#: Keeps the logarithm of an empty bin finite.
_MIN_SHARE = 1e-9


def describe(view: View) -> dict[str, np.ndarray]:
    """Return the entropy in bits, per band and scale."""
    columns = {}
    for band, per_scale in view.shared(level_shares).items():
        for scale, shares in enumerate(per_scale, 1):
            log_shares = np.log2(np.maximum(shares, _MIN_SHARE))
            columns[f"{band}_entropy_{scale}"] = -(shares * log_shares).sum(0)
    return columns
