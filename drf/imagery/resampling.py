"""From samples to working pixels: an area average when shrinking, linear interpolation when enlarging."""

import numpy as np

_CHUNK = 24
_STRIP = 8 * _CHUNK


class Axis:
    """The weights that make working pixels `start` to `end` along one axis, in short dense chunks."""

    def __init__(self, start: int, end: int, ratio: float, available: int) -> None:
        reach, count = max(ratio, 1) / 2, -(-(end - start) // _CHUNK)
        positions = np.minimum(start + np.arange(count * _CHUNK), end - 1).reshape(count, _CHUNK, 1)
        centres = np.minimum((positions + 0.5) * ratio, available - 0.5)
        firsts = np.floor(centres[:, 0, 0] - reach).clip(0).astype(int)
        lasts = np.ceil(centres[:, -1, 0] + reach).clip(max=available).astype(int)
        edges = firsts[:, None, None] + np.arange((lasts - firsts).max())
        overlap = (np.minimum(edges + 1, centres + reach) - np.maximum(edges, centres - reach)).clip(0) * (
            edges < available
        )
        weights = (overlap / overlap.sum(2, keepdims=True)).astype(np.float32)
        #: The samples that are needed.
        self.first, self.last = int(firsts[0]), int(lasts[-1])
        self.chunks = [
            (slice(first - self.first, last - self.first), each[:, : last - first])
            for first, last, each in zip(firsts.tolist(), lasts.tolist(), weights, strict=True)
        ]


def resample(planes: np.ndarray, down: Axis, across: Axis, out: np.ndarray) -> None:
    """Fill `out`, bytes shaped (rows, columns, bands), from bytes shaped (bands, rows, columns)."""
    tall = np.empty((_STRIP // _CHUNK, _CHUNK, planes.shape[2]), np.float32)
    both = np.empty((_STRIP, len(across.chunks), _CHUNK), np.float32)
    sideways = [(samples, weights.T.copy()) for samples, weights in across.chunks]
    for top in range(0, len(out), _STRIP):
        strip = out[top : top + _STRIP]
        rows, result = tall.reshape(_STRIP, -1)[: len(strip)], both[: len(strip)]
        for band, plane in enumerate(planes):
            for (samples, weights), part in zip(down.chunks[top // _CHUNK :], tall, strict=False):
                np.matmul(weights, plane[samples].astype(np.float32), out=part)
            for number, (samples, weights) in enumerate(sideways):
                np.matmul(rows[:, samples], weights, out=result[:, number])
            # Just under a half, so that rounding errors cannot tip the frequent exact halves either way.
            result += 0.4995
            strip[..., band] = result.reshape(len(strip), -1)[:, : out.shape[1]]
