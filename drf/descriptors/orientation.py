"""Kumar and Hebert's features of gradient orientation ("Man-Made Structure Detection in Natural Images", 2003).

Departures from the paper: the moments are logarithms, without which learning stalls, and the right angle
is also sought among the three highest peaks, as Denton and Selover did.
"""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from ..runtime.blas import matmul
from ._view import View

#: The histogram's bins over 180°. On the papers' pictures, 50 detected 16 points more than 18 in a prototype.
BINS = 50
#: How many peaks are searched for a right angle, as in Denton and Selover's variant.
TOP_PEAKS = 3
#: The standard deviation in bins of the Gaussian that smooths the histogram, as in the papers.
_SMOOTHING_SIGMA = 0.7
#: That Gaussian is cut off beyond this many bins, where it is negligible.
_SMOOTHING_RADIUS = 3
#: Histograms are scaled to this many pixels: the papers' site of 16 × 16.
_REFERENCE_PIXELS = 256
# The 3 × 3 derivative of a Gaussian with σ near 0.5 px, as weights on three parallel central differences.
_CENTRE_WEIGHT = 0.39
_SIDE_WEIGHT = 0.055
#: The steps in the table that replaces the arc tangent: about 40 to a bin.
_TABLE_STEPS = 2048
#: Gradients are computed for this many rows at a time, so that the temporary arrays stay in the cache.
_STRIP_ROWS = 32
# These prevent division by zero on flat ground.
_GRADIENT_EPSILON = 1e-9
_MOMENT_EPSILON = 1e-6


def _bin_table() -> np.ndarray:
    """Return the bin for each pseudo-angle x / (|x| + |y|), from -1 to 1.

    That falls steadily as the angle grows, so the table can replace the slow arc tangent.
    """
    x = np.linspace(-1, 1, _TABLE_STEPS + 1)
    angles = np.arctan2(1 - np.abs(x), x)
    return (np.rint(angles / np.pi * BINS) % BINS).astype(np.uint8)


def _smoothing_matrix() -> np.ndarray:
    """Return the matrix that smooths a histogram with a Gaussian, wrapping around at 180°."""
    bins = np.arange(BINS)
    distance = (bins[:, None] - bins + BINS // 2) % BINS - BINS // 2
    weights = np.exp(-0.5 * (distance / _SMOOTHING_SIGMA) ** 2) * (np.abs(distance) <= _SMOOTHING_RADIUS)
    return (weights / weights.sum(0)).astype(np.float32)


_BIN_TABLE = _bin_table()
_SMOOTHING = _smoothing_matrix()


@dataclass(frozen=True)
class Orientations:
    """The gradient directions around each site, at one scale."""

    #: Gradient magnitude by direction over 180°, per 256 pixels: (sites, BINS).
    histogram: np.ndarray
    #: The angles in radians of the highest local maxima: (TOP_PEAKS, sites). The first stands in for missing ones.
    peaks: np.ndarray


def _gradients(padded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's direction bin and gradient magnitude, for a grey image with a border of one pixel."""
    across = padded[:, 2:] - padded[:, :-2]
    down = padded[2:] - padded[:-2]
    x = _CENTRE_WEIGHT * across[1:-1] + _SIDE_WEIGHT * (across[2:] + across[:-2])
    y = _CENTRE_WEIGHT * down[:, 1:-1] + _SIDE_WEIGHT * (down[:, 2:] + down[:, :-2])
    # The sign of y gives opposite gradients the same pseudo-angle.
    pseudo_angle = x / np.copysign(np.abs(x) + np.abs(y) + _GRADIENT_EPSILON, y)
    middle = _TABLE_STEPS / 2
    table_index = (pseudo_angle * middle + (middle + 0.5)).astype(np.intp)
    return _BIN_TABLE.take(table_index), np.sqrt(x * x + y * y)


def _peaks(histogram: np.ndarray) -> np.ndarray:
    """Return `Orientations.peaks` for histograms shaped (sites, BINS)."""
    is_peak = (histogram >= np.roll(histogram, 1, 1)) & (histogram > np.roll(histogram, -1, 1))
    heights = histogram * is_peak
    sites = np.arange(len(histogram))
    peaks = [heights.argmax(1)]
    while len(peaks) < TOP_PEAKS:
        heights[sites, peaks[-1]] = 0
        highest = heights.argmax(1)
        peaks.append(np.where(heights[sites, highest] > 0, highest, peaks[0]))
    return np.array(peaks, np.float32) * np.float32(np.pi / BINS)


def orientations(view: View) -> list[Orientations]:
    """Return the smoothed histograms of gradient direction and their peaks, per scale."""
    padded = np.pad(view.grey, 1, "edge")
    bins = np.empty(view.grey.shape, np.uint8)
    magnitudes = np.empty(view.grey.shape)
    for top in range(0, len(bins), _STRIP_ROWS):
        bottom = top + _STRIP_ROWS
        bins[top:bottom], magnitudes[top:bottom] = _gradients(padded[top : bottom + 2])
    smoothing = _REFERENCE_PIXELS * _SMOOTHING
    smoothed = [matmul(histogram, smoothing) for histogram in view.histograms(bins, BINS, magnitudes)]
    return [Orientations(histogram, _peaks(histogram)) for histogram in smoothed]


def describe(view: View) -> dict[str, np.ndarray]:
    """Return four features per scale, and the alignment of the highest peak between consecutive scales."""
    columns = {}
    per_scale = view.shared(orientations)
    ones = np.ones(BINS, np.float32)  # a product with these sums over the bins
    for scale, directions in enumerate(per_scale, 1):
        mean = matmul(directions.histogram, ones) / BINS
        excess = np.maximum(directions.histogram - mean[:, None], 0)
        # The papers' "heaved central-shift moment" of order 2.
        moment = matmul(excess * excess * excess, ones) / (matmul(excess, ones) + _MOMENT_EPSILON)
        sines = [np.abs(np.sin(one - other)) for one, other in combinations(directions.peaks, 2)]
        columns[f"gradient_{scale}"] = np.log1p(mean)
        columns[f"peakedness_{scale}"] = np.log1p(moment)
        columns[f"right_angle_{scale}"] = sines[0]
        columns[f"best_right_angle_{scale}"] = np.max(sines, axis=0)
    for scale, (finer, coarser) in enumerate(pairwise(per_scale), 1):
        columns[f"alignment_{scale}"] = np.abs(np.cos(2 * (finer.peaks[0] - coarser.peaks[0])))
    return columns
