"""Per band: mean, standard deviation, range, and energy (Σ p² of the brightness histogram)."""

import numpy as np

from ._view import LEVELS, View, level_shares


def _brightness_range(shares: np.ndarray) -> np.ndarray:
    """Return the brightness from the lowest to the highest occupied level, for shares shaped (LEVELS, sites)."""
    occupied = shares > 0
    ranks = np.arange(1, LEVELS + 1, dtype=np.uint8)[:, None]
    highest = (occupied * ranks).max(0).astype(np.float32)
    lowest = LEVELS + 1 - (occupied * ranks[::-1]).max(0)
    return (highest - lowest).clip(0) * (256 // LEVELS)


def describe(view: View) -> dict[str, np.ndarray]:
    """Return the four statistics, per band and scale."""
    columns = {}
    for band, values in view.subsampled.bands.items():
        per_scale = zip(view.subsampled.moments(values), view.shared(level_shares)[band], strict=True)
        for scale, ((mean, deviation), shares) in enumerate(per_scale, 1):
            columns[f"{band}_mean_{scale}"] = mean
            columns[f"{band}_deviation_{scale}"] = deviation
            columns[f"{band}_range_{scale}"] = _brightness_range(shares)
            columns[f"{band}_energy_{scale}"] = (shares * shares).sum(0)
    return columns
