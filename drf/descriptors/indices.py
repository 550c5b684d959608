"""Spectral indices, as mean and standard deviation: excess green, warmth, saturation, and NDVI with near-infrared."""

import numpy as np

from ._view import View

#: Added to each denominator, so that noise in deep shadow does not pass for colour.
_DARK = 8


def describe(view: View) -> dict[str, np.ndarray]:
    red, green, blue, *nir = (band.astype(np.float32) for band in view.thinned.bands.values())
    brightest = np.maximum(np.maximum(red, green), blue)
    indices = {
        "excess_green": (2 * green - red - blue) / (red + green + blue + _DARK),
        "warmth": (red - blue) / (red + blue + _DARK),
        "saturation": (brightest - np.minimum(np.minimum(red, green), blue)) / (brightest + _DARK),
    }
    if nir:
        indices["ndvi"] = (nir[0] - red) / (nir[0] + red + _DARK)
    return {
        f"{name}_{moment}_{scale}": column
        for name, values in indices.items()
        for scale, pair in enumerate(view.thinned.moments(values), 1)
        for moment, column in zip(("mean", "deviation"), pair, strict=True)
    }
