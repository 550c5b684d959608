"""Spectral indices, as mean and standard deviation: excess green, warmth, saturation, and NDVI with near-infrared."""

import numpy as np

from ._view import View

#: Added to each denominator, so that noise in deep shadow does not pass for colour. Set by judgement.
_COLOUR_OFFSET = 8


def describe(view: View) -> dict[str, np.ndarray]:
    """Return each index's mean and standard deviation, per scale."""
    red, green, blue, *nir = (band.astype(np.float32) for band in view.subsampled.bands.values())
    brightest = np.maximum(np.maximum(red, green), blue)
    darkest = np.minimum(np.minimum(red, green), blue)
    indices = {
        "excess_green": (2 * green - red - blue) / (red + green + blue + _COLOUR_OFFSET),
        "warmth": (red - blue) / (red + blue + _COLOUR_OFFSET),
        "saturation": (brightest - darkest) / (brightest + _COLOUR_OFFSET),
    }
    if nir:
        indices["ndvi"] = (nir[0] - red) / (nir[0] + red + _COLOUR_OFFSET)
    columns = {}
    for name, values in indices.items():
        for scale, (mean, deviation) in enumerate(view.subsampled.moments(values), 1):
            columns[f"{name}_mean_{scale}"] = mean
            columns[f"{name}_deviation_{scale}"] = deviation
    return columns
