"""Per band: the entropy of the brightness histogram, -Σ p log₂ p."""

import numpy as np

from ._view import View, level_shares


def describe(view: View) -> dict[str, np.ndarray]:
    return {
        f"{band}_entropy_{scale}": -(shares * np.log2(np.maximum(shares, 1e-9))).sum(0)
        for band, per_scale in view.shared(level_shares).items()
        for scale, shares in enumerate(per_scale, 1)
    }
