"""Kumar and Hebert's features of gradient orientation ("Man-Made Structure Detection in Natural Images", 2003).

Departures from the paper: the moments are logarithms, without which learning stalls, and the right angle
is also sought among the three highest peaks, as Denton and Selover did.
"""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from ..runtime.blas import matmul
from ._view import View

BINS = 50
TOP_PEAKS = 3
_SLOPES = 2048
#: Rows at a time, so that the temporary arrays stay in the cache.
_STRIP = 32


def _bins_of_slopes() -> np.ndarray:
    """x / (|x| + |y|) falls steadily with the angle, so a table of it replaces the slow arc tangent."""
    x = np.linspace(-1, 1, _SLOPES + 1)
    return (np.rint(np.arctan2(1 - np.abs(x), x) / np.pi * BINS) % BINS).astype(np.uint8)


def _smoothing() -> np.ndarray:
    apart = (np.arange(BINS)[:, None] - np.arange(BINS) + BINS // 2) % BINS - BINS // 2
    weights = np.exp(-0.5 * (apart / 0.7) ** 2) * (np.abs(apart) <= 3)
    return (weights / weights.sum(0)).astype(np.float32)


_BIN_OF_SLOPE, _SMOOTHING = _bins_of_slopes(), _smoothing()


@dataclass(frozen=True)
class Orientations:
    #: Gradient magnitude by direction over 180°, per 256 pixels: (sites, BINS).
    histogram: np.ndarray
    #: The angles of the highest local maxima: (TOP_PEAKS, sites). The first stands in for missing ones.
    peaks: np.ndarray


def _gradients(padded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's bin and magnitude, by a derivative of a Gaussian with σ near 0.5."""
    across, down = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
    x = 0.39 * across[1:-1] + 0.055 * (across[2:] + across[:-2])
    y = 0.39 * down[:, 1:-1] + 0.055 * (down[:, 2:] + down[:, :-2])
    slope = x / np.copysign(np.abs(x) + np.abs(y) + 1e-9, y)
    return _BIN_OF_SLOPE.take((slope * (_SLOPES / 2) + (_SLOPES / 2 + 0.5)).astype(np.intp)), np.sqrt(x * x + y * y)


def _peaks(histogram: np.ndarray) -> np.ndarray:
    heights = histogram * ((histogram >= np.roll(histogram, 1, 1)) & (histogram > np.roll(histogram, -1, 1)))
    sites, peaks = np.arange(len(histogram)), [heights.argmax(1)]
    while len(peaks) < TOP_PEAKS:
        heights[sites, peaks[-1]] = 0
        highest = heights.argmax(1)
        peaks.append(np.where(heights[sites, highest] > 0, highest, peaks[0]))
    return np.array(peaks, np.float32) * np.float32(np.pi / BINS)


def orientations(view: View) -> list[Orientations]:
    padded = np.pad(view.grey, 1, "edge")
    bins, magnitudes = np.empty(view.grey.shape, np.uint8), np.empty(view.grey.shape)
    for top in range(0, len(bins), _STRIP):
        bins[top : top + _STRIP], magnitudes[top : top + _STRIP] = _gradients(padded[top : top + _STRIP + 2])
    smoothed = [matmul(each, 256 * _SMOOTHING) for each in view.histograms(bins, BINS, magnitudes)]
    return [Orientations(each, _peaks(each)) for each in smoothed]


def describe(view: View) -> dict[str, np.ndarray]:
    columns, scales = {}, view.shared(orientations)
    ones = np.ones(BINS, np.float32)
    for scale, each in enumerate(scales, 1):
        mean = matmul(each.histogram, ones) / BINS
        heaved = np.maximum(each.histogram - mean[:, None], 0)
        sines = [np.abs(np.sin(one - other)) for one, other in combinations(each.peaks, 2)]
        columns[f"gradient_{scale}"] = np.log1p(mean)
        columns[f"peakedness_{scale}"] = np.log1p(
            matmul(heaved * heaved * heaved, ones) / (matmul(heaved, ones) + 1e-6)
        )
        columns[f"right_angle_{scale}"] = sines[0]
        columns[f"best_right_angle_{scale}"] = np.max(sines, axis=0)
    for scale, (finer, coarser) in enumerate(pairwise(scales), 1):
        columns[f"alignment_{scale}"] = np.abs(np.cos(2 * (finer.peaks[0] - coarser.peaks[0])))
    return columns
