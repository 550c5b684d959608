"""Per band: mean, standard deviation, range, and energy (Σ p² of the brightness histogram)."""

import numpy as np

from ._view import LEVELS, View, level_shares


def describe(view: View) -> dict[str, np.ndarray]:
    columns, rising = {}, np.arange(1, LEVELS + 1, dtype=np.uint8)[:, None]
    for band, values in view.thinned.bands.items():
        per_scale = zip(view.thinned.moments(values), view.shared(level_shares)[band], strict=True)
        for scale, ((mean, deviation), shares) in enumerate(per_scale, 1):
            present = shares > 0
            span = (present * rising).max(0).astype(np.float32) + (present * rising[::-1]).max(0) - (LEVELS + 1)
            columns[f"{band}_mean_{scale}"] = mean
            columns[f"{band}_deviation_{scale}"] = deviation
            columns[f"{band}_range_{scale}"] = span.clip(0) * (256 // LEVELS)
            columns[f"{band}_energy_{scale}"] = (shares * shares).sum(0)
    return columns
