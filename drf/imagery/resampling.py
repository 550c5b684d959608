"""From samples to working pixels: an area average when shrinking, linear interpolation when enlarging."""

import numpy as np

from ..runtime.blas import matmul

_CHUNK = 32
_STRIP = 4 * _CHUNK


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
        #: The samples that are needed.
        self.first, self.last = int(firsts[0]), int(lasts[-1])
        #: Those that each chunk takes, counted from `first`, and their weights: (chunks, samples, pixels).
        self.samples = np.minimum(edges[:, 0], self.last - 1) - self.first
        self.weights = np.ascontiguousarray((overlap / overlap.sum(2, keepdims=True)).swapaxes(1, 2), np.float32)
        self.unchanged = ratio == 1 and end <= available

    def transposing(self, lines: np.ndarray, chunks: slice, out: np.ndarray) -> None:
        """Resample down the rows of `lines`, into the rows of `out`, which gets one for each of its columns."""
        taken = lines.take(self.samples[chunks], axis=0, mode="clip").astype(np.float32, copy=False)
        matmul(
            taken.swapaxes(1, 2),
            self.weights[chunks],
            out=out.reshape(len(out), -1, _CHUNK).swapaxes(0, 1)[: len(taken)],
        )


def resample(planes: np.ndarray, down: Axis, across: Axis, out: np.ndarray) -> None:
    """Fill `out`, bytes shaped (rows, columns, bands), from bytes shaped (bands, rows, columns)."""
    turned = np.zeros((planes.shape[2], _STRIP), np.float32)
    result = np.empty((_STRIP, len(across.samples) * _CHUNK), np.float32)
    for band, plane in enumerate(planes):
        if down.unchanged and across.unchanged:
            out[..., band] = plane
            continue
        plane = np.ascontiguousarray(plane)
        for top in range(0, len(out), _STRIP):
            down.transposing(plane, slice(top // _CHUNK, (top + _STRIP) // _CHUNK), turned)
            across.transposing(turned, slice(None), result)
            # Just under a half, so that rounding errors cannot tip the frequent exact halves either way.
            result += 0.4995
            out[top : top + _STRIP, :, band] = result[: len(out) - top, : out.shape[1]]
