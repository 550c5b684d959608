"""From samples to working pixels: an area average when shrinking, linear interpolation when enlarging."""

import math

import numpy as np

_CHUNK = 24


class Axis:
    """The weights that make working pixels `start` to `end` along one axis, in short dense chunks."""

    def __init__(self, start: int, end: int, ratio: float, available: int) -> None:
        self.length, reach = end - start, max(ratio, 1) / 2
        centres = np.minimum((np.arange(start, end) + 0.5) * ratio, available - 0.5)
        #: The samples that are needed.
        self.first = max(0, math.floor(centres[0] - reach))
        self.last = min(available, math.ceil(centres[-1] + reach))
        self.chunks: list[tuple[slice, slice, np.ndarray]] = []
        for offset in range(0, self.length, _CHUNK):
            near = centres[offset : offset + _CHUNK, None]
            first, last = max(0, math.floor(near[0, 0] - reach)), min(available, math.ceil(near[-1, 0] + reach))
            edges = np.arange(first, last)
            overlap = (np.minimum(edges + 1, near + reach) - np.maximum(edges, near - reach)).clip(0)
            weights = (overlap / overlap.sum(1, keepdims=True)).astype(np.float32)
            self.chunks.append((slice(offset, offset + _CHUNK), slice(first - self.first, last - self.first), weights))


def resample(planes: np.ndarray, down: Axis, across: Axis, out: np.ndarray) -> None:
    """Fill `out`, bytes shaped (rows, columns, bands), from bytes shaped (bands, rows, columns)."""
    chunks_per_strip = 4
    tall = np.empty((chunks_per_strip * _CHUNK, planes.shape[2]), np.float32)
    both = np.empty((len(tall), across.length), np.float32)
    for number in range(0, len(down.chunks), chunks_per_strip):
        strip = out[number * _CHUNK :][: len(tall)]
        for band, plane in enumerate(planes):
            for position, (_, samples, weights) in enumerate(down.chunks[number : number + chunks_per_strip]):
                np.matmul(weights, plane[samples].astype(np.float32), out=tall[position * _CHUNK :][: len(weights)])
            for columns, samples, weights in across.chunks:
                np.matmul(tall[: len(strip), samples], weights.T, out=both[: len(strip), columns])
            # Just under a half, so that rounding errors cannot tip the frequent exact halves either way.
            both[: len(strip)] += 0.4995
            strip[..., band] = both[: len(strip)]
